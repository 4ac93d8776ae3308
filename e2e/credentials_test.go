package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

func TestCredentialsModes(t *testing.T) {
	t.Parallel()
	const sessionCookie = "session=1"
	modes := []struct {
		name, setting string
		options       exampleagent.Options
		caller        http.Header
		want          http.Header
	}{
		{"default", "", exampleagent.Options{}, owner, nobody},
		{"none", "credentials none", exampleagent.Options{}, bearer("token"), nobody},
		{"bearer", "credentials bearer", exampleagent.Options{BearerToken: "token"}, bearer("token"), bearer("token")},
		{"bearer-not-basic", "credentials bearer", exampleagent.Options{}, owner, nobody},
		{"passthrough", "credentials passthrough", exampleagent.Options{}, owner,
			header("Authorization", owner.Get("Authorization"), "Cookie", sessionCookie)},
		{"static-env", `credentials static Authorization "Bearer {env.AGENT_TOKEN}"`,
			exampleagent.Options{BearerToken: "secret-from-env"}, owner, bearer("secret-from-env")},
		{"static-file", "credentials static X-Api-Key {file.key.txt}", exampleagent.Options{APIKey: "secret-from-file"},
			header("Authorization", "Bearer token", "X-Api-Key", "the caller's"), header("X-Api-Key", "secret-from-file")},
	}
	g := newGateway(t)
	g.Env = []string{"AGENT_TOKEN=secret-from-env"}
	g.writeFile("key.txt", "secret-from-file\r\n")
	block := nest("authenticate", "vars user caller") + "principal {vars.user}"
	agents := map[string]*testAgent{}
	for _, mode := range modes {
		agents[mode.name] = startAgent(t, mode.options)
		block += declare("demo/"+mode.name, agents[mode.name], mode.setting)
	}
	g.start(block)

	for _, mode := range modes {
		t.Run(mode.name, func(t *testing.T) {
			caller := mode.caller.Clone()
			caller.Set("Cookie", sessionCookie)
			send(t, g.in(t).client("demo/"+mode.name, caller), "hello")
			got := agents[mode.name].lastCall(t).Header
			for _, name := range []string{"Authorization", "Cookie", "X-Api-Key"} {
				wantEqual(t, name, strings.Join(got.Values(name), ","), mode.want.Get(name))
			}
		})
	}
	g.awaitLog(`"warn"`, "demo/static-env", "static")
	wantLacks(t, "the log", g.logText(), "secret-from-")
}

func TestAgentThatAsksForCredentialsGetsAWarning(t *testing.T) {
	t.Parallel()
	g := frontAgent(t, startAgent(t, exampleagent.Options{BearerToken: "token"}), "")
	g.awaitLog(`"warn"`, echoAgent, "credentials")
	got := g.sayHello(echoAgent, owner).wantStatus(http.StatusUnauthorized)
	wantContains(t, "challenge", got.Header.Get("WWW-Authenticate"), "Bearer")
}
