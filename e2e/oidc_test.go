package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

// startBehind fronts a scripted agent with directives as the authenticate block.
func startBehind(t testing.TB, directives string, agentSettings ...string) (*gateway, *testAgent) {
	t.Helper()
	agent := startTaskMaker(t)
	g := startGateway(t, nest("authenticate", directives)+declare(echoAgent, agent, agentSettings...))
	g.awaitPublished(echoAgent)
	return g, agent
}

func TestOIDCRefusesBadTokens(t *testing.T) {
	t.Parallel()
	issuer, stranger := startIssuer(t), startIssuer(t)
	g, agent := startBehind(t, issuer.directive("audience second"))
	for _, audience := range []any{testAudience, []string{"elsewhere", "second"}} {
		g.sayHello(echoAgent, bearer(issuer.token("user-1", jwt.MapClaims{"aud": audience}))).wantResult()
	}
	wantEqual(t, "principal", agent.lastCall(t).Header.Get("X-A2A-Principal"), issuer.URL+"#user-1")

	signed := func(method jwt.SigningMethod, key any, kind ...string) string {
		token := jwt.NewWithClaims(method, issuer.claims("user-1", nil))
		token.Header["typ"] = append(kind, "at+jwt")[0]
		token.Header["kid"] = issuer.provider.Keypair.Kid
		text, err := token.SignedString(key)
		check(t, err)
		return text
	}
	g.sayHello(echoAgent, bearer(signed(jwt.SigningMethodRS256, issuer.provider.Keypair.PrivateKey))).wantResult()
	publicKey, err := x509.MarshalPKIXPublicKey(issuer.provider.Keypair.PublicKey)
	check(t, err)
	good, theirs := strings.Split(issuer.token("user-1", nil), "."), strings.Split(issuer.token("user-2", nil), ".")
	agent.wantNoCalls(t, func() {
		for name, c := range map[string]struct{ token, cause string }{
			"expired":        {issuer.token("u", jwt.MapClaims{"exp": time.Now().Add(-time.Second).Unix()}), "expired"},
			"no expiry":      {issuer.token("u", jwt.MapClaims{"exp": nil}), "expiry"},
			"not yet valid":  {issuer.token("u", jwt.MapClaims{"nbf": time.Now().Add(4 * time.Minute).Unix()}), "not valid yet"},
			"wrong audience": {issuer.token("u", jwt.MapClaims{"aud": "agents2"}), "audience"},
			"no audience":    {issuer.token("u", jwt.MapClaims{"aud": nil}), "audience"},
			"no subject":     {issuer.token("", nil), "subject"},
			"wrong issuer":   {stranger.token("u", nil), "another issuer"},
			"borrowed name":  {stranger.token("u", jwt.MapClaims{"iss": issuer.URL}), "signature"},
			"altered":        {good[0] + "." + theirs[1] + "." + good[2], "signature"},
			"unsigned":       {signed(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType), "asymmetric"},
			"HMAC, DER key":  {signed(jwt.SigningMethodHS256, publicKey), "asymmetric"},
			"HMAC, PEM key":  {signed(jwt.SigningMethodHS256, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: publicKey})), "asymmetric"},
			"a logout token": {signed(jwt.SigningMethodRS256, issuer.provider.Keypair.PrivateKey, "logout+jwt"), "not an access token"},
			"bound to a key": {issuer.token("u", jwt.MapClaims{"cnf": map[string]string{"jkt": "x"}}), "cnf"},
			"opaque":         {"not-a-jwt", "JWT"},
		} {
			got := g.sayHello(echoAgent, bearer(c.token))
			wantEqual(t, name, got.Status, http.StatusUnauthorized)
			wantContains(t, name, got.Header.Get("WWW-Authenticate"), "Bearer ", `error="invalid_token"`, c.cause)
			wantLacks(t, name, got.Body+g.logText(), c.token)
		}
		two := header("Authorization", "Bearer "+strings.Join(good, "."), "Authorization", "Bearer other")
		wantContains(t, "two headers", g.sayHello(echoAgent, two).wantStatus(http.StatusBadRequest).Header.Get("WWW-Authenticate"), "invalid_request")
	})
	wantEqual(t, "requests to the unknown issuer", len(stranger.requests()), 0)
}

func TestOIDCChallengeLeadsToMetadata(t *testing.T) {
	t.Parallel()
	issuer := startIssuer(t)
	agent := startAgent(t, exampleagent.Options{Interfaces: []exampleagent.Interface{exampleagent.JSONRPC, exampleagent.REST}})
	g := startGateway(t, nest("authenticate", issuer.directive("require_scope a2a.invoke"))+
		declare(echoAgent, agent)+declare("demo/basic", startScripted(t, plainCard, nil), basicAuth))
	g.awaitPublished(echoAgent, "demo/basic")

	for _, called := range []string{g.base(echoAgent), g.base(echoAgent) + "/", g.base(echoAgent) + "/message:send"} {
		challenge := do(t, http.MethodPost, called, "{}", v1).wantStatus(http.StatusUnauthorized).Header.Get("WWW-Authenticate")
		wantLacks(t, "challenge without a token", challenge, "error")
		pointer := regexp.MustCompile(`^Bearer .*resource_metadata="([^"]+)"`).FindStringSubmatch(challenge)
		if pointer == nil {
			t.Fatalf("no metadata in %q", challenge)
		}
		wantEqual(t, "metadata", get(t, pointer[1]).wantStatus(http.StatusOK).Body,
			fmt.Sprintf(`{"resource":%q,"authorization_servers":[%q],"scopes_supported":["a2a.invoke"],"bearer_methods_supported":["header"]}`, called, issuer.URL))
	}
	wantLacks(t, "an agent without OIDC", get(t, g.URL+"/.well-known/oauth-protected-resource/a2a/demo/basic").Body, issuer.URL)

	for _, scopes := range []jwt.MapClaims{{"scope": "openid a2a.invoke"}, {"scp": []string{"a2a.invoke"}}, {"scp": "a2a.invoke"}} {
		g.sayHello(echoAgent, bearer(issuer.token("u", scopes))).wantResult()
	}
	agent.wantNoCalls(t, func() {
		for _, scopes := range []jwt.MapClaims{nil, {"scope": "a2a.invoker a2a"}} {
			challenge := g.sayHello(echoAgent, bearer(issuer.token("u", scopes))).wantStatus(http.StatusForbidden).Header.Get("WWW-Authenticate")
			wantContains(t, "challenge", challenge, `error="insufficient_scope"`, `scope="a2a.invoke"`)
		}
	})
}

func TestOIDCIdentityIsIssuerAndSubject(t *testing.T) {
	t.Parallel()
	first, second := startIssuer(t), startIssuer(t)
	g := startGateway(t, nest("authenticate", nest("a2a_oidc "+first.URL+" "+second.URL, "audience "+testAudience))+
		declare(echoAgent, startAgent(t, exampleagent.Options{})))
	token, refreshToken := first.signIn("user-1")
	task := send(t, g.client(echoAgent, bearer(token)), "hello")

	first.provider.AccessTTL *= 2 // or a refresh within the second would give the same token
	refreshed, _ := first.grant(url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refreshToken}})
	wantEqual(t, "the token is new", refreshed != token, true)
	namesake, _ := second.signIn("user-1")
	wantOwnedBy(t, task.ID, g.client(echoAgent, bearer(refreshed)), g.client(echoAgent, bearer(namesake)))
}

func TestOIDCClaimsInPolicy(t *testing.T) {
	t.Parallel()
	issuer := startIssuer(t)
	g, agent := startBehind(t, issuer.directive("claim email", "claim_list roles resource_access.my.app.roles", "claim_list groups https://example.com/groups"),
		nest("policy",
			`@denied expression !("admin" in {http.auth.user.roles}) || "banned" in {http.auth.user.groups} || "readonly" in {http.auth.user.scopes}`,
			"error @denied 403",
			`request_header X-Seen "{http.auth.user.email}/{http.auth.user.roles}/{http.auth.user.subject}"`))
	roles := func(roles any) map[string]any { return map[string]any{"my.app": map[string]any{"roles": roles}} }
	admin := roles([]string{"reader", "admin"})

	for name, c := range map[string]struct {
		claims jwt.MapClaims
		status int
	}{
		"a nested list":        {jwt.MapClaims{"resource_access": admin}, http.StatusOK},
		"one role as text":     {jwt.MapClaims{"resource_access": roles("admin")}, http.StatusOK},
		"near misses":          {jwt.MapClaims{"resource_access": roles([]string{"administrator", "not admin", "Admin"})}, http.StatusForbidden},
		"no claim":             {nil, http.StatusForbidden},
		"a claim named by URL": {jwt.MapClaims{"resource_access": admin, "https://example.com/groups": []string{"banned"}}, http.StatusForbidden},
		"a scope":              {jwt.MapClaims{"resource_access": admin, "scope": "openid readonly"}, http.StatusForbidden},
		"a longer scope":       {jwt.MapClaims{"resource_access": admin, "scope": "readonly2"}, http.StatusOK},
		"a list for text":      {jwt.MapClaims{"resource_access": admin, "email": []string{"a"}}, http.StatusUnauthorized},
	} {
		wantEqual(t, name, g.sayHello(echoAgent, bearer(issuer.token("u", c.claims))).Status, c.status)
	}
	g.sayHello(echoAgent, bearer(issuer.token("u", jwt.MapClaims{"resource_access": admin, "email": "{env.HOME}"}))).wantResult()
	wantEqual(t, "claims as text", agent.lastCall(t).Header.Get("X-Seen"), "{env.HOME}/reader admin/u")
}

func TestOIDCFollowsRotationAndOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	issuer := startIssuer(t)
	issuer.stop()
	g, _ := startBehind(t, issuer.directive())
	status := func(token string) int { return g.sayHello(echoAgent, bearer(token)).Status }
	old := issuer.token("u", nil)

	down := g.sayHello(echoAgent, bearer(old)).wantStatus(http.StatusServiceUnavailable)
	wantLacks(t, "the answer", down.Body+down.Header.Get("WWW-Authenticate"), issuer.Addr, "Bearer")
	g.awaitLog("fetching the keys", issuer.URL, "directive_failed")
	issuer.serve(nil)
	eventually(t, "the issuer to be found", func() bool { return status(old) == http.StatusOK })

	issuer.rotate()
	wantEqual(t, "the new key, at once", status(issuer.token("u", nil)), http.StatusOK)
	wantEqual(t, "a cached token of the withdrawn key", status(old), http.StatusUnauthorized)

	before := issuer.keyFetches()
	started := time.Now()
	var forgers sync.WaitGroup
	for range 40 {
		forgers.Go(func() { wantEqual(t, "forged", status(old), http.StatusUnauthorized) })
	}
	forgers.Wait()
	if fetches := issuer.keyFetches() - before; float64(fetches) > time.Since(started).Seconds()+2 {
		t.Errorf("forged tokens caused %d fetches, more than one a second", fetches)
	}

	unseen := issuer.token("somebody new", nil)
	issuer.stop()
	g.reload(nest("authenticate", issuer.directive()) + declare(echoAgent, startTaskMaker(t)))
	wantEqual(t, "a known key during the outage, after a reload", status(unseen), http.StatusOK)
	issuer.rotate()
	wantEqual(t, "an unknown key during the outage", status(issuer.token("u", nil)), http.StatusServiceUnavailable)
}

func TestOIDCCacheEndsWithTheToken(t *testing.T) {
	t.Parallel()
	issuer := startIssuer(t)
	g, _ := startBehind(t, issuer.directive())
	var token string
	var expiry time.Time
	eventually(t, "a short token to be accepted", func() bool {
		expiry = time.Now().Add(2 * time.Second).Truncate(time.Second)
		token = issuer.token("u", jwt.MapClaims{"exp": expiry.Unix()})
		return g.sayHello(echoAgent, bearer(token)).Status == http.StatusOK
	})
	eventually(t, "its expiry", func() bool { return time.Now().After(expiry) })
	g.sayHello(echoAgent, bearer(token)).wantStatus(http.StatusUnauthorized)
}

func TestOIDCAndExchangeMistakesFailTheLoad(t *testing.T) {
	t.Parallel()
	g := startGateway(t, basicAuth)
	oidc := func(issuer string, lines ...string) string {
		return nest("authenticate", nest("a2a_oidc "+issuer, lines...))
	}
	exchange := func(lines ...string) string {
		return basicAuth + nest("agent demo/a "+g.URL, nest("credentials exchange", lines...))
	}
	for block, cause := range map[string]string{
		oidc(g.URL):                                                                "audience",
		oidc("localhost", "audience a"):                                            "https URL",
		oidc(g.URL+"#x", "audience a"):                                             "fragment",
		oidc(g.URL, "audience a", "claim id sub"):                                  "free name",
		oidc(g.URL+"/.well-known/openid-configuration", "audience a"):              "iss claim",
		oidc(g.URL, "audience a", `require_scope "a b"`):                           "separate values",
		exchange("token_url " + g.URL):                                             "client_id",
		exchange("token_url "+g.URL, "client_id a", "audience {http.a2a.agnet}"):   "placeholders",
		exchange("token_url "+g.URL, "client_id a", "client_secret {env.NOT_SET}"): "NOT_SET",
	} {
		wantContains(t, block, g.load(g.caddyfile(block)).wantStatus(http.StatusBadRequest).Body, cause)
	}
}
