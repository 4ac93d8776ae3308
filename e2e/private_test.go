package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
)

const apiCatalogPath = "/.well-known/api-catalog"

func TestPrivateDiscovery(t *testing.T) {
	t.Parallel()
	issuer := startIssuer(t)
	agent := func(name string, settings ...string) string {
		return declare(name, startScripted(t, cardFor("Secret name", "$URL"), answerWithNewTasks), settings...)
	}
	g := startGateway(t, "discovery private"+nest("authenticate", issuer.directive())+agent(echoAgent, "default")+
		agent("demo/anonymous", "anonymous")+agent("demo/doorless", "anonymous", "authenticate off")+
		agent("demo/basic", basicAuth)+declare("demo/down", newAgent(t)))
	token := bearer(issuer.token("u", nil))
	g.awaitPublished("demo/basic") // or the catalog could change between two requests
	pointer := regexp.MustCompile(`^Bearer .*resource_metadata="([^"]+)"`)

	for _, url := range []string{
		g.base(echoAgent), g.base(echoAgent) + "/", g.base(echoAgent) + cardPath, g.base(echoAgent) + "/.well-known/agent.json",
		g.URL + cardPath, g.URL + "/.well-known/agent.json", g.base("demo/anonymous") + cardPath,
		g.base("demo/doorless"), g.base("demo/doorless") + cardPath, g.URL + apiCatalogPath,
	} {
		t.Run(strings.TrimPrefix(url, g.URL), func(t *testing.T) {
			shown := awaitCard(t, url, token)
			wantContains(t, "body", shown.Body, "Secret name")
			wantContains(t, "Cache-Control", shown.Header.Get("Cache-Control"), "private")
			wantContains(t, "Vary", strings.Join(shown.Header.Values("Vary"), ","), "Authorization", "Cookie")
			cached := header("If-None-Match", shown.Header.Get("ETag"))
			get(t, url, token, cached).wantStatus(http.StatusNotModified)

			do(t, http.MethodHead, url, "").wantStatus(http.StatusUnauthorized)
			for _, stranger := range []http.Header{nobody, bearer("wrong"), owner, cached} {
				denied := get(t, url, stranger).wantStatus(http.StatusUnauthorized)
				wantLacks(t, "denial", denied.Body, "Secret name")
				wantEqual(t, "ETag", denied.Header.Get("ETag"), "")
				wantContains(t, "exposed headers", denied.Header.Get("Access-Control-Expose-Headers"), "WWW-Authenticate")
				challenge := pointer.FindStringSubmatch(denied.Header.Get("WWW-Authenticate"))
				if challenge == nil {
					t.Fatalf("no metadata in %q", denied.Header.Get("WWW-Authenticate"))
				}
				wantContains(t, "metadata", get(t, challenge[1]).wantStatus(http.StatusOK).Body, `"resource":"`+url+`"`, issuer.URL)
			}
			preflightFrom(t, "https://any.example", http.MethodGet, url)
		})
	}

	// A card is behind its own agent's door, and so is whether it is published.
	get(t, g.base("demo/basic"), owner).wantStatus(http.StatusOK)
	get(t, g.base("demo/basic"), token).wantStatus(http.StatusUnauthorized)
	get(t, g.base("demo/down")).wantStatus(http.StatusUnauthorized)
	get(t, g.base("demo/down"), token).wantStatus(http.StatusServiceUnavailable)
	g.sayHello("demo/anonymous").wantResult()
	send(t, g.client(echoAgent, token), "hello")
}

func TestPrivateDiscoveryWithoutADoorShowsNothing(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "discovery private\nanonymous"+declare(echoAgent, startTaskMaker(t)))
	eventually(t, "the agent to take calls", func() bool { return g.sayHello(echoAgent).Status == http.StatusOK })
	get(t, g.base(echoAgent)).wantStatus(http.StatusUnauthorized)
	get(t, g.URL+apiCatalogPath).wantStatus(http.StatusUnauthorized)
}

// preflightFrom asks as a browser does, without credentials.
func preflightFrom(t testing.TB, origin, method, url string) http.Header {
	t.Helper()
	const wanted = "a2a-version,authorization,content-type"
	got := do(t, http.MethodOptions, url, "", header("Origin", origin, "Access-Control-Request-Method", method, "Access-Control-Request-Headers", wanted))
	got.wantStatus(http.StatusNoContent)
	wantContains(t, "allowed methods", got.Header.Get("Access-Control-Allow-Methods"), method)
	wantEqual(t, "allowed headers", got.Header.Get("Access-Control-Allow-Headers"), wanted)
	return got.Header
}

func TestPreflightOpensDiscoveryButNotCalls(t *testing.T) {
	t.Parallel()
	const origin, allowOrigin = "https://any.example", "Access-Control-Allow-Origin"
	g, agent := startEcho(t, "")
	base := g.base(echoAgent)
	agent.wantNoCalls(t, func() {
		for _, url := range []string{base, base + cardPath, g.URL + apiCatalogPath} {
			wantEqual(t, "GET "+url, preflightFrom(t, origin, http.MethodGet, url).Get(allowOrigin), "*")
		}
		for _, url := range []string{base, base + "/message:send"} {
			wantEqual(t, "POST "+url, preflightFrom(t, origin, http.MethodPost, url).Get(allowOrigin), "")
		}
	})
	// A browser would reuse the grant for the card to POST to the same URL.
	granted := preflightFrom(t, origin, http.MethodGet, base)
	wantEqual(t, "max age", granted.Get("Access-Control-Max-Age"), "0")
	wantEqual(t, "methods", granted.Get("Access-Control-Allow-Methods"), "GET, HEAD")
	wantEqual(t, "on a call", g.sayHello(echoAgent, owner, header("Origin", origin)).wantResult().Header.Get(allowOrigin), "")
}

func testBrowserRecipe(t *testing.T, r recipe) {
	const app, elsewhere = "https://app.example.com", "https://elsewhere.example"
	allowed := func(h http.Header) string { return strings.Join(h.Values("Access-Control-Allow-Origin"), ",") }
	issuer := startIssuer(t)
	agent := startScripted(t, plainCard, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*") // not the agent's to give
		answerWithNewTasks(w, r)
	})
	r.run("ISSUER="+issuer.URL, "INVOICES_URL="+agent.URL)
	base, token, fromApp := r.base(invoicesAgent), bearer(issuer.token("u", nil)), header("Origin", app)

	wantEqual(t, "card", allowed(awaitCard(t, base, token, fromApp).Header), app)
	get(t, base, fromApp).wantStatus(http.StatusUnauthorized)
	wantEqual(t, "preflight", allowed(preflightFrom(t, app, http.MethodPost, base)), app)
	wantEqual(t, "preflight of a delete", allowed(preflightFrom(t, app, http.MethodDelete, base+"/tasks/t/pushNotificationConfigs/c")), app)
	wantEqual(t, "call", allowed(r.sayHello(invoicesAgent, token, fromApp).wantResult().Header), app)
	denied := r.sayHello(invoicesAgent, fromApp).wantStatus(http.StatusUnauthorized).Header
	wantEqual(t, "401", allowed(denied), app)
	wantContains(t, "exposed headers", denied.Get("Access-Control-Expose-Headers"), "WWW-Authenticate")

	wantEqual(t, "another origin's preflight", allowed(preflightFrom(t, elsewhere, http.MethodPost, base)), "")
	wantEqual(t, "another origin's call", allowed(r.sayHello(invoicesAgent, token, header("Origin", elsewhere)).wantResult().Header), "")
}
