package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
)

func TestOIDCPassesOverKeysThatProveNothing(t *testing.T) {
	t.Parallel()
	strong, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	check(t, err)
	useless := []jose.JSONWebKey{
		{KeyID: "weak", Key: weak.Public()},
		{KeyID: "private", Key: strong},
		{KeyID: "encryption", Key: strong.Public(), Use: "enc"},
	}
	var published atomic.Value
	publish := func(keys ...jose.JSONWebKey) { published.Store(jose.JSONWebKeySet{Keys: slices.Concat(useless, keys)}) }
	publish(jose.JSONWebKey{KeyID: "good", Key: strong.Public()})
	issuer := &testIssuer{testAgent: newAgent(t)}
	issuer.URL = issuer.testAgent.URL
	mux := http.NewServeMux()
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":"%[1]s/keys"}`, issuer.URL)
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(published.Load()) })
	issuer.serve(mux)
	g := startGateway(t, nest("authenticate", issuer.directive())+declare(echoAgent, startTaskMaker(t)))
	g.awaitPublished(echoAgent)

	sendSignedBy := func(id string, key *rsa.PrivateKey) int {
		token := jwt.NewWithClaims(jwt.SigningMethodRS256, issuer.claims("u", nil))
		token.Header["kid"] = id
		signed, err := token.SignedString(key)
		check(t, err)
		return rpc(t, g.base(echoAgent), "SendMessage", sendParams("x"), bearer(signed)).Status
	}
	wantEqual(t, "a good key", sendSignedBy("good", strong), http.StatusOK)
	wantEqual(t, "a 1024-bit key", sendSignedBy("weak", weak), http.StatusUnauthorized)
	wantEqual(t, "a key published with its private part", sendSignedBy("private", strong), http.StatusUnauthorized)
	wantEqual(t, "a key for encryption", sendSignedBy("encryption", strong), http.StatusUnauthorized)

	publish(slices.Repeat([]jose.JSONWebKey{{KeyID: "next", Key: strong.Public()}}, 200)...)
	wantEqual(t, "a key among very many", sendSignedBy("next", strong), http.StatusOK)
	wantEqual(t, "the key that they replaced", sendSignedBy("good", strong), http.StatusUnauthorized)

	stranger, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	after := func(others int) []jose.JSONWebKey {
		return append(slices.Repeat([]jose.JSONWebKey{{KeyID: "other", Key: stranger.Public()}}, others), jose.JSONWebKey{KeyID: "last", Key: strong.Public()})
	}
	publish(after(20)...)
	wantEqual(t, "the 21st key, named", sendSignedBy("last", strong), http.StatusOK)
	wantEqual(t, "the 21st key, unnamed", sendSignedBy("", strong), http.StatusUnauthorized)
	publish(after(19)...)
	wantEqual(t, "the 20th key, unnamed", sendSignedBy("", strong), http.StatusOK)

	publish()
	wantEqual(t, "with no usable key", sendSignedBy("weak", weak), http.StatusUnauthorized)
	g.awaitLog("no usable key", issuer.URL)

	publish(after(3000)...)
	wantEqual(t, "with a JWKS past the limit", sendSignedBy("last", strong), http.StatusServiceUnavailable)
	g.awaitLog("its answer is larger than 1 MiB")
}
