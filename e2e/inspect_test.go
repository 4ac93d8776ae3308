package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
)

func TestInspectNeedsNoServer(t *testing.T) {
	t.Parallel()
	g, agent := newGateway(t), startScripted(t, manySchemesCard, nil)
	result := g.cli("a2a", "inspect", agent.URL)
	wantEqual(t, "the exit code", result.ExitCode, 0)
	wantContains(t, "the output", result.Stdout, "Many schemes", "A2A 0.3", "JSONRPC 0.3 "+agent.URL+"/rpc", "streaming", "apiKey",
		"is split into", "\nagent default/many-schemes-", "\tcredentials static X-Api-Key {env.A2A_127_0_0_1_", "Set in Caddy's environment: A2A_")

	var printed, answered any
	check(t, json.Unmarshal([]byte(g.cli("a2a", "inspect", "--json", agent.URL).Stdout), &printed))
	check(t, json.Unmarshal([]byte(startCardFetcher(t).askForCard("found", agent.URL).body), &answered))
	got, err := json.Marshal(printed)
	check(t, err)
	want, err := json.Marshal(answered)
	check(t, err)
	wantEqual(t, "--json", string(got), string(want))
}

func TestInspectTakesAPathAndHeadersAndSaysWhyItFailed(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.Env = []string{"CARD_TOKEN=s3cret"}
	agent := startScripted(t, "", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/card":
			http.NotFound(w, r)
		case r.Header.Get("Authorization") != "Bearer s3cret, too":
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
		default:
			writeJSON(w, plainCard)
		}
	})
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{agent.URL, "--path", "/card", "--header", "Authorization: Bearer {env.CARD_TOKEN}, too"}, 0, "\t\tpath /card\n"},
		{[]string{agent.URL, "--path", "/card"}, 1, "asks for Bearer credentials"},
		{[]string{agent.URL}, 1, cardPath + ": status 404"},
		{[]string{agent.URL, "--json"}, 1, `"outcome": "no_card"`},
		{[]string{newAgent(t).URL}, 1, "connection refused"},
		{[]string{agent.URL, "--path", "../s3cret"}, 1, "--path must have no .."},
		{[]string{agent.URL, "-H", "s3cret"}, 1, "'Name: value'"},
	} {
		result := g.cli(append([]string{"a2a", "inspect"}, c.args...)...)
		wantEqual(t, "the exit code of "+strings.Join(c.args, " "), result.ExitCode, c.code)
		wantContains(t, "the output", result.Output, c.want)
		wantLacks(t, "the output", result.Output, "s3cret")
	}
}

func TestInspectKeepsACardFromActingOnTheTerminal(t *testing.T) {
	t.Parallel()
	const hostile = `x\u001b[2J\r\nagent evil ` + "\u009b\u202e\x7f\U000e0041"
	agent := startScripted(t, strings.ReplaceAll(`{"name":"@","description":"@","version":"@","url":"@","preferredTransport":"@","skills":[{"id":"@","name":"@"}],
		"securitySchemes":{"@":{"type":"openIdConnect","openIdConnectUrl":"@"}},"security":[{"@":["@"]}]}`, "@", hostile), nil)
	g := newGateway(t)
	text, encoded := g.cli("a2a", "inspect", agent.URL), g.cli("a2a", "inspect", "--json", agent.URL)
	for _, result := range []cliResult{text, encoded} {
		wantEqual(t, "the exit code", result.ExitCode, 0)
		wantLacks(t, "the output", result.Stdout, "\x1b", "\r", "\nagent evil", "\u009b", "\u202e", "\x7f", "\U000e0041")
	}
	var answer struct{ Card struct{ Name string } }
	check(t, json.Unmarshal([]byte(encoded.Stdout), &answer))
	wantEqual(t, "the name in --json", answer.Card.Name, "x\x1b[2J\r\nagent evil \u009b\u202e\x7f\U000e0041")
}
