package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

func TestExtendedCardLeadsToTheGateway(t *testing.T) {
	t.Parallel()
	all := []exampleagent.Interface{exampleagent.JSONRPC, exampleagent.REST, exampleagent.JSONRPC03, exampleagent.REST03}
	g := frontAgent(t, startAgent(t, exampleagent.Options{Interfaces: all, ExtendedCard: true}), "")
	for _, via := range all {
		t.Run(via.String(), func(t *testing.T) {
			card, err := newClient(t, g.base(echoAgent), owner, via).GetExtendedAgentCard(t.Context(), &a2a.GetExtendedAgentCardRequest{})
			check(t, err)
			wantEqual(t, "the extra skill", card.Skills[len(card.Skills)-1].ID, "extended")
			wantEqual(t, "has interfaces", len(card.SupportedInterfaces) > 0, true)
			for _, iface := range card.SupportedInterfaces {
				wantEqual(t, "URL", iface.URL, g.base(echoAgent))
			}
		})
	}
}

func TestExtendedCardGoesThroughTheRulesOnEveryCall(t *testing.T) {
	t.Parallel()
	// The agent answers with the card that the test puts in a header.
	agent := startScripted(t, plainCard, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "public, max-age=600")
		w.Header().Set("ETag", `"same"`)
		writeJSON(w, rpcResult(r, r.Header.Get("Card")))
	})
	g := frontAgent(t, agent, "")
	base := g.base(echoAgent)
	extended := func(card string) reply {
		return rpc(t, base, "GetExtendedAgentCard", "{}", owner, header("Card", strings.ReplaceAll(card, "\n", "")))
	}
	signed := func(card string) string { return `{"signatures":[{"protected":"e30","signature":"AA"}],` + card[1:] }

	for _, name := range []string{"First", "Second"} {
		got := extended(cardFor(name, agent.URL)).wantResult()
		wantContains(t, "edited", got.Body, name, base)
		wantLacks(t, "edited", got.Body, agent.Addr)
		wantEqual(t, "caching", got.Header.Get("Cache-Control")+got.Header.Get("ETag"), "no-store")
	}
	wantLacks(t, "the public card", get(t, base).Body, "First", "Second")

	verbatim := strings.ReplaceAll(signed(cardFor("Verbatim", base)), "\n", "")
	wantContains(t, "verbatim", extended(verbatim).wantResult().Body, verbatim)

	more := strings.Replace(cardFor("More", agent.URL), `"1.0"}`, `"1.0"},{"url":"`+agent.URL+`","protocolBinding":"HTTP+JSON","protocolVersion":"1.0"}`, 1)
	wantLacks(t, "an interface that calls would not match", extended(more).wantResult().Body, "HTTP+JSON")

	for _, card := range []string{signed(cardFor("Signed", agent.URL)), `{"url":"` + agent.URL + `"}`} {
		wantLacks(t, "refusal", extended(card).wantStatus(http.StatusBadGateway).Body, agent.Addr)
	}
	g.awaitLog("call failed", "drop_signature")
	agent.wantNoCalls(t, func() { rpc(t, base, "GetExtendedAgentCard", "{}").wantStatus(http.StatusUnauthorized) })
}

func TestAgentWithoutAnExtendedCardSaysSoItself(t *testing.T) {
	t.Parallel()
	g, _ := startEcho(t, "")
	const notConfigured = -32007
	wantEqual(t, "code", rpc(t, g.base(echoAgent), "GetExtendedAgentCard", "{}", owner).rpcError().Code, notConfigured)
}
