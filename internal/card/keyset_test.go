package card

import (
	"slices"
	"strings"
	"testing"

	"github.com/caddya2a/caddy-a2a/internal/jsonobj"
)

func TestAKeySetHasAtMostAHundredKeys(t *testing.T) {
	_, public, err := GenerateKey()
	if err != nil {
		t.Fatal(err)
	}
	key := must(ParseKeySet(public)).keys[0].text
	parse := func(keys int) error {
		_, err := ParseKeySet(jsonobj.Object{{Name: "keys", Value: jsonobj.Array(slices.Repeat([][]byte{key}, keys))}}.Bytes())
		return err
	}
	if err := parse(100); err != nil {
		t.Errorf("100 keys: %v", err)
	}
	if err := parse(101); err == nil || !strings.Contains(err.Error(), "more than 100 keys") {
		t.Errorf("101 keys: %v", err)
	}
}
