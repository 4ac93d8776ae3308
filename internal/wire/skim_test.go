package wire

import (
	"math/rand/v2"
	"regexp"
	"testing"
)

func TestQuietEventsEndAtAnEventBoundary(t *testing.T) {
	const quiet, status = "data: {\"a\":1}\n\n", "data: {\"state\":\"x\"}\n\n"
	for _, test := range []struct{ skipped, rest string }{
		{quiet + quiet, ""},
		{quiet, "data: {\n"},
		{quiet, status + quiet},
		{quiet, "event: error\ndata: {\"error\":{}}\n\n"},
		{quiet, "data: {\"error\":{}}\n\n: ping\n\ndata: [DONE]\n\n"},
		{"data: {}\r\n\r\n", "data: {}\r\n\r"},
		{"", "data: {\ndata: \"state\":1}\n\n"},
		{"", "data: {}\r\r"},
	} {
		if got := QuietEvents([]byte(test.skipped + test.rest)); got != len(test.skipped) {
			t.Errorf("QuietEvents(%q) = %d, want %d", test.skipped+test.rest, got, len(test.skipped))
		}
	}
}

func TestFirstTellingKeyAgreesWithARegularExpression(t *testing.T) {
	key := regexp.MustCompile(`(?i)"(state|error)"`)
	pieces := []string{`"`, `"`, "state", "error", "State", "ERROR", `Update"`, `"status"`, "stat", "rror", "x", "\x02", "é", "\n"}
	random := rand.New(rand.NewPCG(1, 2))
	found := 0
	for range 50_000 {
		var text []byte
		for range random.IntN(16) {
			text = append(text, pieces[random.IntN(len(pieces))]...)
		}
		want := len(text)
		if match := key.FindIndex(text); match != nil {
			want = match[0]
			found++
		}
		if got := firstTellingKey(text); got != want {
			t.Fatalf("firstTellingKey(%q) = %d, want %d", text, got, want)
		}
	}
	if found < 1000 {
		t.Errorf("only %d of the texts hold a key", found)
	}
}
