package oidc

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
)

func TestOldKeysAreReplacedBeforeUse(t *testing.T) {
	// One document serves as both the issuer's metadata and its key set.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"issuer":"http://%s","jwks_uri":"http://%[1]s","keys":[]}`, r.Host)
	}))
	defer server.Close()
	i := &issuer{url: server.URL}
	keysAfterIdling := func() int {
		i.last.Store(&attempt{at: time.Now().Add(-keysMaxAge - time.Second), keys: &keySet{keys: make([]jose.JSONWebKey, 1)}})
		last, err := i.current(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return len(last.keys.keys)
	}
	if n := keysAfterIdling(); n != 0 {
		t.Errorf("%d keys are in use after the issuer withdrew all", n)
	}
	server.Close()
	if n := keysAfterIdling(); n != 1 {
		t.Errorf("%d keys are in use while the issuer is down, want the last one", n)
	}
}
