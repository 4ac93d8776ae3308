package e2e

import (
	"net/http"
	"testing"
)

func TestHandleResponseCannotSendACallOn(t *testing.T) {
	t.Parallel()
	agent := startScripted(t, plainCard, nil)
	block := func(directives ...string) string {
		return basicAuth + nest("agent "+echoAgent, nest("reverse_proxy "+agent.URL, "@gone status 404", nest("handle_response @gone", directives...)))
	}
	g := startGateway(t, block(`respond "try later" 503`))
	g.awaitPublished(echoAgent)
	g.sayHello(echoAgent, owner).wantStatus(http.StatusServiceUnavailable)

	fallback := "reverse_proxy " + newAgent(t).URL
	for _, directive := range []string{fallback, nest("route", nest("handle /x", fallback)), "invoke fallback"} {
		refusal := g.load(g.caddyfile(block(directive)) + nest("&(fallback)", fallback)).wantStatus(http.StatusBadRequest)
		wantContains(t, "error", refusal.Body, "handle_response", "Caddyfile:")
	}
}

func TestASecondBlockForOneURLIsWarnedOf(t *testing.T) {
	t.Parallel()
	const warning = "several a2a blocks"
	g, first, second := newGateway(t), startTaskMaker(t), startTaskMaker(t)
	block := func(name string, agent *testAgent) string {
		return nest("a2a", "public_url "+g.URL, basicAuth, declare(name, agent))
	}
	g.startCaddyfile(g.globalOptions() + nest(g.URL+", http://"+reserveAddr(t), block(echoAgent, first)))
	wantLacks(t, "log of one block on two ports", g.logText(), warning)

	g.load(g.globalOptions() + nest(g.URL, block(echoAgent, first), block("demo/hidden", second))).wantStatus(http.StatusOK)
	g.awaitLog(warning, g.URL)
	wantContains(t, "the hidden agent's status", g.admin(http.MethodGet, "/a2a/agents/demo/hidden", "").Body, warning)
	wantLacks(t, "the first agent's status", g.admin(http.MethodGet, "/a2a/agents/"+echoAgent, "").Body, warning)
}

// A blank context id folds to nothing, which an import would refuse.
func TestNoBlankIDIsStored(t *testing.T) {
	t.Parallel()
	g := frontAgent(t, startScripted(t, plainCard, func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, rpcResult(r, taskResult("t", " \u00a0")))
	}), "")
	wantContains(t, "an agent's blank id", g.sayHello(echoAgent, owner).wantStatus(http.StatusBadGateway).Body, "blank")
	for _, kind := range []string{"tasks", "contexts"} {
		assigned := g.admin(http.MethodPut, "/a2a/agents/"+echoAgent+"/"+kind+"/%20/owner", `{"principal":"owner"}`)
		wantContains(t, "an operator's blank id", assigned.wantStatus(http.StatusUnprocessableEntity).Body, "blank")
	}
	wantEqual(t, "export", g.cli("a2a", "export").Stdout, "")
}
