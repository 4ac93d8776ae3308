package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

// a2aCommand runs "caddy a2a", requires an exit code, and returns all output.
func (g *gateway) a2aCommand(exitCode int, args ...string) string {
	g.t.Helper()
	result := g.cli(append([]string{"a2a"}, args...)...)
	if result.ExitCode != exitCode {
		g.t.Fatalf("caddy a2a %v ended with %d, want %d:\n%s", args, result.ExitCode, exitCode, result.Output)
	}
	return result.Output
}

func TestAgentsAndCheckCommands(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	odd := strings.Replace(plainCard, `"1.0"}`, `"1.0"},{"url":"\u001b[2J","protocolBinding":"SOAP"}`, 1)
	good := basicAuth + declare("demo/good", startScripted(t, odd, nil)) + declare("demo/off", newAgent(t), "disabled")
	bad := good + declare("demo/signed", startAgent(t, exampleagent.Options{SigningKey: newAgentKey(t)})) + declare("demo/down", newAgent(t))
	g.writeFile("Caddyfile.good", g.caddyfile(good))
	g.writeFile("Caddyfile.bad", g.caddyfile(bad))

	wantContains(t, "with no server", g.a2aCommand(1, "agents"), g.AdminAddr)
	wantContains(t, "check", g.a2aCommand(0, "check", "--config", "Caddyfile.good"), "demo/good", "published")
	if _, err := os.Stat(filepath.Join(g.Dir, "data", "caddy", "a2a")); err == nil {
		t.Error("check created the store")
	}

	g.start(bad)
	g.refreshed("demo/good")
	g.refreshed("demo/signed")
	for _, output := range []string{g.a2aCommand(0, "agents"), g.a2aCommand(1, "check", "--config", "Caddyfile.bad")} {
		wantContains(t, "output", output, g.base("demo/good"), "demo/signed is withheld", "drop_signature", "demo/down is pending", "demo/good has a warning")
		wantLacks(t, "output", output, "\x1b[2J")
	}
	for _, command := range []string{"agents", "check"} {
		var list struct{ Agents []apiStatus }
		check(t, json.Unmarshal([]byte(g.cli("a2a", command, "--json").Stdout), &list))
		wantEqual(t, "agents in JSON", len(list.Agents), 4)
	}
	g.a2aCommand(1, "agnets")
}

func TestAddAndRemoveCommands(t *testing.T) {
	t.Parallel()
	g, agent := newGateway(t), startAgent(t, exampleagent.Options{})
	// One gateway on two ports, below a route, and a second gateway.
	secondPort, elsewhere := "http://"+reserveAddr(t), "http://"+reserveAddr(t)
	g.startCaddyfile(g.globalOptions() +
		nest(g.URL+", "+secondPort, nest("route", nest("a2a", "public_url "+g.URL, "max_reply 1PB", basicAuth))) +
		nest(elsewhere, nest("a2a", "id partners", "public_url "+elsewhere, "anonymous")))

	wantContains(t, "an ambiguous add", g.a2aCommand(1, "add", echoAgent, agent.URL), "--gateway", g.URL+"/a2a", elsewhere+"/a2a")
	add := func(exitCode int, name, url string) string {
		return g.a2aCommand(exitCode, "add", name, url, "--gateway", g.URL+"/a2a")
	}
	wantContains(t, "add", add(0, echoAgent, agent.URL), g.base(echoAgent), "reload from a Caddyfile replaces", "agent demo/echo "+agent.URL)
	send(t, g.client(echoAgent, owner), "hello")
	get(t, secondPort+"/a2a/demo/echo").wantStatus(http.StatusOK)
	get(t, elsewhere+"/a2a/demo/echo").wantStatus(http.StatusNotFound)

	wantContains(t, "twice", add(1, echoAgent, agent.URL), "exists already")
	wantContains(t, "bad name", add(1, "demo/Bad", agent.URL+"/x"), `nothing was changed: agent demo/Bad: the name "Bad" must be`)
	wantContains(t, "no namespace", add(1, "echo", agent.URL), "<namespace>/<name>")
	g.a2aCommand(0, "add", "partner/echo", agent.URL+"/partner", "--gateway", "partners")

	wantContains(t, "remove", g.a2aCommand(0, "remove", echoAgent), "reload from a Caddyfile replaces")
	for _, origin := range []string{g.URL, secondPort} {
		get(t, origin+"/a2a/demo/echo").wantStatus(http.StatusNotFound)
	}
	wantContains(t, "remove twice", g.a2aCommand(1, "remove", echoAgent), "no agent demo/echo")
	g.apiStatus("partner/echo")
}

func TestAddKeepsAConcurrentEdit(t *testing.T) {
	t.Parallel()
	g, _ := startEcho(t, "")
	// Between the command's read and its write, somebody else adds an agent.
	var once sync.Once
	theirs := fmt.Sprintf(`{"upstream":%q}`, newAgent(t).URL)
	between := startScripted(t, "", func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			once.Do(func() { g.admin(http.MethodPut, "/id/a2a/namespaces/demo/agents/theirs", theirs) })
		}
		body, _ := io.ReadAll(r.Body)
		answer := do(t, r.Method, "http://"+g.AdminAddr+r.URL.Path, string(body), http.Header{"If-Match": r.Header["If-Match"]})
		g.awaitHandover()
		w.Header()["Etag"] = answer.Header["Etag"]
		w.WriteHeader(answer.Status)
		_, _ = io.WriteString(w, answer.Body)
	})

	g.a2aCommand(0, "add", "demo/ours", newAgent(t).URL, "--address", between.Addr)
	g.apiStatus("demo/theirs")
	g.apiStatus("demo/ours")
}

func TestKeygenMakesASigningKey(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	type keySet struct{ Keys []struct{ Kid, X, D string } }
	var printed, served keySet
	check(t, json.Unmarshal([]byte(g.cli("a2a", "keygen", "key.pem").Stdout), &printed))
	info, err := os.Stat(filepath.Join(g.Dir, "key.pem"))
	check(t, err)
	wantEqual(t, "file mode", info.Mode().Perm(), 0o600)
	wantContains(t, "a second run", g.a2aCommand(1, "keygen", "key.pem"), "exists")
	g.writeFile("second.pem", g.cli("a2a", "keygen").Stdout)

	g.start(basicAuth + "signing_key key.pem second.pem")
	get(t, g.URL+"/a2a/_jwks").wantStatus(http.StatusOK).decode(&served)
	wantEqual(t, "keys served", len(served.Keys), 2)
	wantEqual(t, "the printed key", printed.Keys[0], served.Keys[0])
	wantEqual(t, "its private part", printed.Keys[0].D, "")
}
