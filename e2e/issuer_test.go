package e2e

import (
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"
)

const testAudience = "agents"

// testIssuer is an OpenID provider on loopback, with a key of its own.
type testIssuer struct {
	*testAgent
	URL string

	mu       sync.Mutex
	provider *mockoidc.MockOIDC
}

func startIssuer(t testing.TB) *testIssuer {
	t.Helper()
	provider, err := mockoidc.NewServer(nil)
	check(t, err)
	i := &testIssuer{testAgent: newAgent(t), provider: provider}
	provider.ClientID, provider.Server = testAudience, &http.Server{Addr: i.Addr} // the server only gives it its address
	i.URL = provider.Issuer()
	i.rotate()

	mux := http.NewServeMux()
	mux.HandleFunc(mockoidc.DiscoveryEndpoint, provider.Discovery)
	mux.HandleFunc(mockoidc.JWKSEndpoint, provider.JWKS)
	mux.HandleFunc(mockoidc.AuthorizationEndpoint, provider.Authorize)
	mux.HandleFunc(mockoidc.TokenEndpoint, provider.Token)
	i.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.mu.Lock()
		defer i.mu.Unlock()
		mux.ServeHTTP(w, r)
	}))
	return i
}

// rotate replaces the issuer's key.
func (i *testIssuer) rotate() {
	keypair, err := mockoidc.RandomKeypair(2048)
	check(i.t, err)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.provider.Keypair = keypair
}

// directive returns a2a_oidc for this issuer, with more settings.
func (i *testIssuer) directive(settings ...string) string {
	return nest("a2a_oidc "+i.URL, append(settings, "audience "+testAudience)...)
}

// claims returns those of a good token. A nil value in changes removes a claim.
func (i *testIssuer) claims(subject string, changes jwt.MapClaims) jwt.MapClaims {
	claims := jwt.MapClaims{"iss": i.URL, "sub": subject, "aud": testAudience, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return claims
}

// token returns a token that the issuer signed.
func (i *testIssuer) token(subject string, changes jwt.MapClaims) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	token, err := i.provider.Keypair.SignJWT(i.claims(subject, changes))
	check(i.t, err)
	return token
}

// grant posts to the token endpoint, as the provider's one client.
func (i *testIssuer) grant(form url.Values) (accessToken, refreshToken string) {
	form.Set("client_id", i.provider.ClientID)
	form.Set("client_secret", i.provider.ClientSecret)
	var tokens struct {
		Access  string `json:"access_token"`
		Refresh string `json:"refresh_token"`
	}
	do(i.t, http.MethodPost, i.provider.TokenEndpoint(), form.Encode(), header("Content-Type", "application/x-www-form-urlencoded")).
		wantStatus(http.StatusOK).decode(&tokens)
	return tokens.Access, tokens.Refresh
}

// signIn goes through the authorization code flow.
func (i *testIssuer) signIn(subject string) (accessToken, refreshToken string) {
	i.provider.QueueUser(&mockoidc.MockUser{Subject: subject})
	query := url.Values{"client_id": {testAudience}, "response_type": {"code"}, "scope": {"openid"}, "state": {"s"}, "redirect_uri": {i.URL}}
	back, err := url.Parse(get(i.t, i.provider.AuthorizationEndpoint()+"?"+query.Encode()).wantStatus(http.StatusFound).Header.Get("Location"))
	check(i.t, err)
	return i.grant(url.Values{"grant_type": {"authorization_code"}, "code": {back.Query().Get("code")}})
}

func (i *testIssuer) keyFetches() (n int) {
	for _, r := range i.requests() {
		if strings.HasSuffix(r.Path, mockoidc.JWKSEndpoint) {
			n++
		}
	}
	return n
}
