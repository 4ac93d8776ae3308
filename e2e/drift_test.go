package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"go.uber.org/zap"
)

func init() { caddy.RegisterModule(driftRecorder{}) }

// driftRecorder is an event handler that logs what it gets.
type driftRecorder struct{}

func (driftRecorder) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "events.handlers.drift_recorder", New: func() caddy.Module { return new(driftRecorder) }}
}

func (*driftRecorder) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	return nil
}

func (*driftRecorder) Handle(_ context.Context, event caddy.Event) error {
	if strings.HasPrefix(event.Name(), "a2a_") {
		caddy.Log().Info("recorded event", zap.String("event", event.Name()), zap.Any("data", event.Data))
	}
	return nil
}

func TestDriftIsLoggedAndEmitted(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.Global = nest("events", "on * drift_recorder")
	agent := startTaskMaker(t)
	block := func(setting string) string {
		return basicAuth + declare(echoAgent, agent, nest("card", "refresh 20ms", setting))
	}
	seen := 0
	wantNext := func(name string, parts ...string) {
		t.Helper()
		eventually(t, name, func() bool { return len(g.logs("recorded event")) > seen })
		entry := g.logs("recorded event")[seen]
		seen++
		wantEqual(t, "event", fmt.Sprint(entry["event"]), name)
		wantContains(t, name, fmt.Sprint(entry["data"]), append(parts, "agent:"+echoAgent)...)
	}
	current := plainCard
	change := func(old, next string) {
		current = strings.Replace(current, old, next, 1)
		agent.setCard(current)
	}
	g.start(block(""))
	g.awaitPublished(echoAgent)

	// Neither layout nor a reload is a change: the first event is the skill's.
	var members map[string]any
	check(t, json.Unmarshal([]byte(plainCard), &members))
	indented, err := json.MarshalIndent(members, "", "\t")
	check(t, err)
	agent.setCard(string(indented))
	eventually(t, "the new layout", func() bool { return strings.Contains(get(t, g.base(echoAgent)).Body, "\t") })
	g.reload(block(""))

	change(`"skills":[]`, `"skills":[{"id":"pay\nout","name":"Pay"}]`)
	wantNext("a2a_card_changed", "areas:[skills]", `skills: added "pay\nout"`)
	g.awaitLog("card changed", echoAgent, "skills: added")
	change(`"streaming":true`, `"streaming":false`)
	wantNext("a2a_card_changed", "areas:[capabilities]", `changed "streaming"`)
	change(`"$URL"`, `"$URL/v2"`)
	wantNext("a2a_card_changed", "areas:[interfaces]", `added "JSONRPC 1.0 `+agent.URL+`/v2"`, "removed")
	change(`"version"`, `"securitySchemes":{"jwt":{"httpAuthSecurityScheme":{"scheme":"Bearer"}}},"version"`)
	wantNext("a2a_card_changed", "areas:[security]", `added "scheme jwt"`)

	change(`"version"`, `"signatures":[{"protected":"e30","signature":"AA"}],"version"`)
	wantNext("a2a_card_changed", "signature: added")
	wantNext("a2a_agent_withheld", "break the signature", "drop_signature")
	g.reload(block(""))
	// Apps start in any order, and no order may lose an event.
	for range 4 {
		g.reload(block("drop_signature"))
		wantNext("a2a_agent_restored")
		g.reload(block("verbatim"))
		wantNext("a2a_agent_withheld", "verbatim")
	}
	g.reload(block("drop_signature"))
	wantNext("a2a_agent_restored")
	change("Scripted.", "Stored.")
	wantNext("a2a_card_changed", "areas:[other]", "description")
	fetches := len(agent.cardFetches())
	eventually(t, "the card to be stored", func() bool { return len(agent.cardFetches()) > fetches })

	g.stop()
	change(`"Pay"`, `"Pay more"`)
	g.restart()
	seen = 0
	wantNext("a2a_card_changed", "skills: changed")
}
