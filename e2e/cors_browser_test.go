package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

func TestPagesOfOtherOriginsInABrowser(t *testing.T) {
	t.Parallel()
	chromium, node := requireTool(t, "chromium"), requireNode(t)
	startOrigin := func() string {
		return startScripted(t, "", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "<!doctype html><title>Page</title>")
		}).URL
	}
	application, issuer := startOrigin(), startIssuer(t)
	agent := startAgent(t, exampleagent.Options{Interfaces: []exampleagent.Interface{exampleagent.JSONRPC.At("/rpc"), exampleagent.REST.At("/rest")}})
	file, err := filepath.Abs(recipesDir + "/browser.caddyfile")
	check(t, err)
	r, token := recipe{newGateway(t), file}, issuer.token("ann", nil)
	r.run("ISSUER="+issuer.URL, "INVOICES_URL="+agent.URL, "APP_ORIGIN="+application)
	awaitCard(t, r.base(invoicesAgent), bearer(token))
	// Only the browser stands between a page and this gateway's agent.
	unguarded := startGateway(t, "anonymous"+declare(echoAgent, agent))
	awaitCard(t, unguarded.base(echoAgent))

	scene, err := json.Marshal(map[string]string{"chromium": chromium, "token": token,
		"recipe": r.URL, "open": unguarded.URL, "application": application, "elsewhere": startOrigin()})
	check(t, err)
	if output, err := exec.CommandContext(t.Context(), node, "js/cors.js", string(scene)).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	var seen []string
	for _, call := range agent.calls() {
		seen = append(seen, call.Header.Get("X-A2A-Method"))
		wantEqual(t, "principal", call.Header.Get("X-A2A-Principal"), issuer.URL+"#ann")
	}
	wantEqual(t, "calls", fmt.Sprint(seen), "[SendMessage GetTask SendStreamingMessage]")
}
