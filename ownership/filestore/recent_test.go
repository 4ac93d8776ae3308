package filestore

import "testing"

func TestRecentKeepsNothingThatAWriteOvertook(t *testing.T) {
	var r recent
	stored, loads := "old", 0
	get := func(meanwhile func()) string {
		value, err := r.get("key", func(string) ([]byte, error) {
			loads++
			defer meanwhile()
			return []byte(stored), nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return string(value)
	}
	get(func() {
		stored = "new"
		r.forget("key")
	})
	for range 3 {
		if got := get(func() {}); got != "new" {
			t.Fatalf("got %q after the write", got)
		}
	}
	if loads != 2 {
		t.Errorf("the store was read %d times, want 2", loads)
	}
}
