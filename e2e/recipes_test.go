package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/golang-jwt/jwt/v5"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

const (
	recipesDir    = "../examples/recipes"
	invoicesAgent = "billing/invoices"
	ticketsAgent  = "support/tickets"
)

// fiveWaysIn is every version and binding.
var fiveWaysIn = []exampleagent.Interface{
	exampleagent.JSONRPC.At("/rpc"), exampleagent.REST.At("/rest"), exampleagent.GRPC,
	exampleagent.JSONRPC03.At("/rpc03"), exampleagent.REST03.At("/rest03"),
}

// recipe is one file of recipesDir, and a gateway to run it on.
type recipe struct {
	*gateway
	file string
}

var recipeTests = map[string]func(*testing.T, recipe){
	"browser":             testBrowserRecipe,
	"client-certificates": testClientCertificatesRecipe,
	"deny-method":         testDenyMethodRecipe,
	"forward-auth":        testForwardAuthRecipe,
	"mixed-callers":       testMixedCallersRecipe,
	"mutual-tls":          testMutualTLSRecipe,
	"oidc-roles":          testOIDCRolesRecipe,
	"rate-limit":          testRateLimitRecipe,
	"teams":               testTeamsRecipe,
	"token-exchange":      testTokenExchangeRecipe,
}

func TestRecipes(t *testing.T) {
	t.Parallel()
	entries, err := os.ReadDir(recipesDir)
	check(t, err)
	manual, err := os.ReadFile("../docs/policy.md")
	check(t, err)
	found := 0
	for _, entry := range entries {
		if entry.IsDir() {
			continue
		}
		found++
		name := strings.TrimSuffix(entry.Name(), ".caddyfile")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			exercise := recipeTests[name]
			if exercise == nil {
				t.Fatal("this recipe has no test in recipeTests")
			}
			wantContains(t, "docs/policy.md", string(manual), "("+recipesDir+"/"+entry.Name()+")")
			file, err := filepath.Abs(filepath.Join(recipesDir, entry.Name()))
			check(t, err)
			exercise(t, recipe{newGateway(t), file})
		})
	}
	wantEqual(t, "recipes", found, len(recipeTests))
}

// run starts the recipe as it is, below global options that keep Caddy on
// loopback and away from ACME. env must replace every address in the recipe.
func (r recipe) run(env ...string) {
	r.t.Helper()
	r.Global, r.Env = "auto_https off", append([]string{"GATEWAY_URL=" + r.URL}, env...)
	r.startCaddyfile(r.globalOptions() + fmt.Sprintf("import %q\n", r.file))
}

func startTaskMaker(t testing.TB) *testAgent {
	t.Helper()
	return startScripted(t, plainCard, answerWithNewTasks)
}

func testOIDCRolesRecipe(t *testing.T, r recipe) {
	issuer, invoices, tickets := startIssuer(t), startTaskMaker(t), startTaskMaker(t)
	r.run("ISSUER="+issuer.URL, "INVOICES_URL="+invoices.URL, "TICKETS_URL="+tickets.URL)
	r.awaitPublished(invoicesAgent, ticketsAgent)
	with := func(roles ...string) http.Header {
		return bearer(issuer.token("u", jwt.MapClaims{"realm_access": map[string]any{"roles": roles}}))
	}

	r.sayHello(invoicesAgent, with("other", "billing")).wantResult()
	r.sayHello(ticketsAgent, with("support")).wantResult()
	tickets.wantNoCalls(t, func() { r.sayHello(ticketsAgent, with("billing")).wantStatus(http.StatusForbidden) })
	invoices.wantNoCalls(t, func() {
		r.sayHello(invoicesAgent).wantStatus(http.StatusUnauthorized)
		for _, caller := range []http.Header{with("support"), with("billing-intern"), with("not billing"), bearer(issuer.token("u", nil))} {
			wantContains(t, "denial", r.sayHello(invoicesAgent, caller).wantStatus(http.StatusForbidden).rpcError().Message, "needs the billing role")
		}
	})
}

func testDenyMethodRecipe(t *testing.T, r recipe) {
	issuer, agent := startIssuer(t), startAgent(t, exampleagent.Options{Interfaces: fiveWaysIn})
	r.run("ISSUER="+issuer.URL, "INVOICES_URL="+agent.URL, "INVOICES_GRPC=h2c://"+agent.Addr)
	user, operator := bearer(issuer.token("u", nil)), bearer(issuer.token("u", jwt.MapClaims{"roles": []string{"operator"}}))

	for _, via := range fiveWaysIn {
		t.Run(via.String(), func(t *testing.T) {
			starter := r.in(t).client(invoicesAgent, user)
			task, _ := startWaiting(t, starter)
			cancel := &a2a.CancelTaskRequest{ID: task.TaskID}
			client := newClient(t, r.base(invoicesAgent), user, via)
			check(t, getTask(t, client, task.TaskID))
			agent.wantNoCalls(t, func() {
				if _, err := client.CancelTask(t.Context(), cancel); err == nil {
					t.Error("the cancel succeeded")
				}
			})
			// Only the role differs, so it was the rule that stopped the call.
			canceled, err := newClient(t, r.base(invoicesAgent), operator, via).CancelTask(t.Context(), cancel)
			check(t, err)
			wantEqual(t, "state", canceled.Status.State, a2a.TaskStateCanceled)
		})
	}
	base := r.base(invoicesAgent)
	for _, denied := range []reply{
		rpc(t, base, "CancelTask", idParams("x"), user),
		do(t, http.MethodPost, base, rpcBody("tasks/cancel", idParams("x")), user),
		do(t, http.MethodPost, base+"/tasks/x:cancel", "{}", user, v1),
		do(t, http.MethodPost, base+"/v1/tasks/x:cancel", "{}", user),
	} {
		wantContains(t, "denial", denied.wantStatus(http.StatusForbidden).Body, "only operators may cancel")
	}
}

func testForwardAuthRecipe(t *testing.T, r recipe) {
	service := startScripted(t, "", func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("Authorization") {
		case "Bearer secret-of-ann":
			w.Header().Set("X-User", "ann")
		case "Bearer nameless":
		default:
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "sign in first", http.StatusUnauthorized)
		}
	})
	agent := startTaskMaker(t)
	r.run("AUTH_URL="+service.URL, "INVOICES_URL="+agent.URL)
	r.awaitPublished(invoicesAgent)

	r.sayHello(invoicesAgent, bearer("secret-of-ann"), header("X-User", "bob")).wantResult()
	wantEqual(t, "principal", agent.lastCall(t).Header.Get("X-A2A-Principal"), "ann")
	wantLacks(t, "what the agent saw", fmt.Sprint(agent.requests()), "secret-of-ann", "bob")
	asked := service.lastCall(t)
	wantEqual(t, "the service's request", asked.Method+" "+asked.Path+" "+asked.Body, "GET /check ")

	agent.wantNoCalls(t, func() {
		denied := r.sayHello(invoicesAgent).wantStatus(http.StatusUnauthorized)
		wantEqual(t, "challenge", denied.Header.Get("WWW-Authenticate"), "Bearer")
		wantEqual(t, "message", denied.rpcError().Message, "sign in first")
		r.sayHello(invoicesAgent, bearer("nameless"), header("X-User", "ann")).wantStatus(http.StatusUnauthorized)
		service.stop()
		down := r.sayHello(invoicesAgent, bearer("secret-of-ann")).wantStatus(http.StatusBadGateway)
		wantLacks(t, "the answer with the service down", down.Body, service.Addr)
	})
}

func testTokenExchangeRecipe(t *testing.T, r recipe) {
	issuer, service, agent := startIssuer(t), startScripted(t, "", exchangeTokens(3600)), startTaskMaker(t)
	r.run("ISSUER="+issuer.URL, "TOKEN_URL="+service.URL, "EXCHANGE_SECRET="+exchangeSecret, "INVOICES_URL="+agent.URL)
	r.awaitPublished(invoicesAgent)

	token := issuer.token("u", nil)
	r.sayHello(invoicesAgent, bearer(token)).wantResult()
	wantEqual(t, "the agent's token", agent.lastCall(t).Header.Get("Authorization"), "Bearer urn:agent:billing/invoices.1")
	wantLacks(t, "what the agent saw", fmt.Sprint(agent.requests()), token, exchangeSecret)
	wantLacks(t, "the config", r.admin(http.MethodGet, "/config/", "").wantStatus(http.StatusOK).Body, exchangeSecret)
}

func testTeamsRecipe(t *testing.T, r recipe) {
	// On loopback, billing's hosts are two paths of one address.
	issuer, tickets, billing := startIssuer(t), startTaskMaker(t), startTaskMaker(t)
	r.run("ISSUER="+issuer.URL, "BILLING_HOSTS="+billing.Addr,
		"INVOICES_URL="+billing.URL, "REFUNDS_URL="+billing.URL+"/refunds", "TICKETS_URL="+tickets.URL)
	r.awaitPublished(invoicesAgent, ticketsAgent)
	wantEqual(t, "catalog", r.catalogued(), invoicesAgent+" "+ticketsAgent)
	r.awaitLog("support/refunds", "reserved")

	user, accountant := bearer(issuer.token("u", nil)), bearer(issuer.token("a", jwt.MapClaims{"groups": []string{"finance"}}))
	r.sayHello(ticketsAgent, user).wantResult()
	r.sayHello(invoicesAgent, accountant).wantResult()
	billing.wantNoCalls(t, func() {
		r.sayHello(invoicesAgent, user).wantStatus(http.StatusForbidden)
		r.sayHello("support/refunds", accountant).wantStatus(http.StatusNotFound)
	})
}

func TestMisspeltPlaceholderFailsTheLoad(t *testing.T) {
	t.Parallel()
	g, agent := startEcho(t, "")
	deny := func(block, matcher string) string { return nest(block, "@no "+matcher, "error @no 403") }
	for _, c := range []struct{ slip, settings string }{
		{"{http.a2a.methd}", deny("policy", "expression `{http.a2a.methd} == 'CancelTask'`")},
		{"{http.a2a.Method}", deny("policy", "vars {http.a2a.Method} CancelTask")},
		{"{a2a.method}", deny("policy", "not vars {a2a.method} GetTask")},
		{"{http.request.a2a.method}", deny("policy", "vars_regexp {http.request.a2a.method} ^Cancel")},
		{"{http.a2a_method}", deny("policy", "vars {http.a2a_method} CancelTask")},
		{"{http.a2a.user}", nest("policy", nest("rate_limit", nest("zone z", "key {http.a2a.user}", "events 1", "window 1m")))},
		{"{http.a2a.task}", nest("policy", nest("handle", "request_header X-Task {http.a2a.task}"))},
		// Spelt well, but not known before the body is read.
		{"{http.a2a.method}", deny("authenticate", "vars {http.a2a.method} CancelTask")},
	} {
		for _, block := range []string{
			c.settings + declare(echoAgent, agent),
			nest("namespace demo", c.settings) + declare(echoAgent, agent),
			declare(echoAgent, agent, c.settings),
		} {
			wantContains(t, "error", g.load(g.caddyfile(block)).wantStatus(http.StatusBadRequest).Body, "no placeholder "+c.slip, "Caddyfile:")
		}
	}
	asJSON := g.admin(http.MethodPut, "/id/a2a/policy",
		`[{"match":[{"vars":{"{http.a2a.methd}":["CancelTask"]}}],"handle":[{"handler":"error","status_code":403}]}]`)
	wantContains(t, "error for JSON", asJSON.Body, "no placeholder {http.a2a.methd}")
	g.sayHello(echoAgent, owner).wantResult()
}

func TestSiteMatchersRunBeforeThePlaceholdersAreSet(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.Site = "@send vars {http.a2a.method} SendMessage\nheader @send X-Site matched"
	g.start(basicAuth + nest("policy", "header @send X-Policy matched") + declare(echoAgent, startTaskMaker(t)))
	g.awaitPublished(echoAgent)
	got := g.sayHello(echoAgent, owner).wantResult().Header
	wantEqual(t, "in the site", got.Get("X-Site"), "")
	wantEqual(t, "in policy", got.Get("X-Policy"), "matched")
}

func TestAgentSeesNoSecretOnAnyBinding(t *testing.T) {
	t.Parallel()
	agent := startAgent(t, exampleagent.Options{Interfaces: fiveWaysIn})
	g := startGateway(t, basicAuth+declare(echoAgent, agent, "endpoint grpc h2c://"+agent.Addr,
		"credentials bearer", nest("card", "header X-Card-Key card-secret")))
	caller := header("Authorization", owner.Get("Authorization"), "X-A2A-Principal", "forged", "X-A2A-Role", "forged", "X_A2A_Agent", "forged")
	for _, via := range fiveWaysIn {
		client := newClient(t, g.base(echoAgent), caller, via)
		check(t, getTask(t, client, send(t, client, "hello").ID))
		wantEqual(t, via.String()+" principal", agent.lastCall(t).Header.Get("X-A2A-Principal"), "owner")
	}
	wantContains(t, "card fetches", fmt.Sprint(agent.cardFetches()), "card-secret")
	wantLacks(t, "calls", fmt.Sprint(agent.calls()), "card-secret")
	wantLacks(t, "requests", fmt.Sprint(agent.requests()), "forged", password, strings.TrimPrefix(owner.Get("Authorization"), "Basic "))
}
