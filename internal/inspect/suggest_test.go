package inspect

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/caddya2a/caddy-a2a/internal/jsonobj"
)

func wantAuth(t *testing.T, result Result, want string) {
	t.Helper()
	got, err := json.Marshal(result.SuggestedAgent.Auth)
	if err != nil {
		t.Fatal(err)
	}
	wantJSON(t, got, want)
}

const allSchemes = `"securitySchemes":{"key":{"type":"apiKey","in":"header","name":"X-Key"},"query":{"type":"apiKey","in":"query","name":"k"},
"jwt":{"type":"http","scheme":"Bearer"},"basic":{"type":"http","scheme":"basic"},"digest":{"type":"http","scheme":"digest"},"cert":{"type":"mutualTLS"},
"oidc":{"type":"openIdConnect","openIdConnectUrl":"https://agent.example/oidc"}},`

func TestTheFirstRequirementThatOneSettingMeets(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		security, auth, line string
		warnings             []string
	}{
		{`[{"jwt":[]}]`, `{"kind":"bearer","schemes":["jwt"],"header":"Authorization","scopes":[]}`, "credentials exchange", nil},
		{`[{"oidc":["openid"]}]`, `{"kind":"openIdConnect","schemes":["oidc"],"header":"Authorization","urls":{"openIdConnectUrl":"https://agent.example/oidc"},"scopes":["openid"]}`, "credentials bearer\n", nil},
		{`[{"basic":[]}]`, `{"kind":"basic","schemes":["basic"],"header":"Authorization","scopes":[]}`, `credentials static Authorization "Basic {env.A2A_AGENT_EXAMPLE_`, nil},
		{`[{"cert":[]}]`, `{"kind":"mutualTLS","schemes":["cert"],"scopes":[],"mutualTls":true}`, "tls_client_auth client.crt client.key", nil},
		{`[{"cert":[],"key":[]}]`, `{"kind":"apiKey","schemes":["cert","key"],"header":"X-Key","scopes":[],"mutualTls":true}`, "tls_client_auth", nil},
		{`[{"key":[],"jwt":[]},{"query":[]},{"key":[]},{"jwt":[]}]`, `{"kind":"apiKey","schemes":["key"],"header":"X-Key","scopes":[]}`, "credentials static X-Key {env.A2A_",
			[]string{`["key" "jwt"]: it needs more than one`, `goes in "query"`, `also accepts ["jwt"]`}},
		{`[{"digest":[]},{"ghost":[]}]`, `{"kind":"unsupported","scopes":[]}`, "credentials none", []string{`"digest"`, `"ghost" is not a scheme`}},
		{`[{},{"jwt":[]}]`, `{"kind":"none","scopes":[]}`, "credentials none", []string{`also accepts ["jwt"]`}},
		{`[]`, `{"kind":"apiKey","schemes":["key"],"header":"X-Key","scopes":[]}`, "credentials static", []string{"requires none"}},
		{`[],"skills":[{"security":[{"jwt":[]}]}]`, `{"kind":"none","scopes":[]}`, "credentials none", []string{"only skills"}},
	} {
		result := mustRead(t, card03(allSchemes+`"security":`+c.security))
		wantAuth(t, result, c.auth)
		wantWarnings(t, result, c.warnings...)
		if !strings.Contains(result.SuggestedAgent.Caddyfile, c.line) {
			t.Errorf("%s: no %q in\n%s", c.security, c.line, result.SuggestedAgent.Caddyfile)
		}
	}
}

func TestWarningsAboutWhereThingsGo(t *testing.T) {
	t.Parallel()
	oidc := func(address string) string {
		return card03(fmt.Sprintf(`"securitySchemes":{"o":{"type":"openIdConnect","openIdConnectUrl":%q}},"security":[{"o":[]}]`, address))
	}
	wantWarnings(t, mustRead(t, oidc("https://AGENT.example./x")))
	wantWarnings(t, mustRead(t, oidc("http://agent.example/x")), "does not use https")
	for _, host := range []string{"10.0.0.1", "[::ffff:127.0.0.1]", "localhost", "idp.internal", "0x7f.1"} {
		wantWarnings(t, mustRead(t, oidc("https://"+host)), "private address")
	}
	if result := mustRead(t, oidc("https://idp.example")); !warned(result, "another host") || warned(result, "private") {
		t.Errorf("got %q", result.Warnings)
	}
	if result := mustRead(t, oidc("javascript:alert(1)")); !warned(result, "not a plain https URL") || result.SuggestedAgent.Auth.URLs != nil {
		t.Errorf("got %q and %v", result.Warnings, result.SuggestedAgent.Auth.URLs)
	}
	plain := Request{BaseURL: "http://agent.example", Headers: map[string]string{"X-Key": "k"}}
	wantWarnings(t, served(t, plain, card03(allSchemes+`"security":[{"jwt":[],"cert":[]}]`)),
		"headers were sent over plain http", "would be sent over plain http", "tls_client_auth", `another host, "https://agent.example"`)
	wantWarnings(t, mustRead(t, card03(`"signatures":[{"protected":"p"}]`)), "would be withheld", "drop_signature")
	wantWarnings(t, mustRead(t, card03(`"preferredTransport":"GRPC"`)), "would be withheld", "the interface at")
}

func TestSuggestionsFindTheCardAgain(t *testing.T) {
	t.Parallel()
	for request, want := range map[[2]string]string{
		{"HTTPS://Agent.Example:443/a/"}:              `"upstream":"https://agent.example:443/a"`,
		{"https://bücher.example"}:                    `"upstream":"https://xn--bcher-kva.example"`,
		{"http://[::1]/{env.X}`"}:                     `"upstream":"http://[::1]/%7Benv.X%7D%60"`,
		{agentURL + "/a", "{$X}/c"}:                   `"upstream":"https://agent.example/a","card":{"path":"/a/%7B$X%7D/c"}`,
		{agentURL + "/cards/c.json"}:                  `"upstream":"https://agent.example","card":{"path":"/cards/c.json"}`,
		{agentURL + "/a/.well-known/agent-card.json"}: `"upstream":"https://agent.example/a"`,
		{agentURL + "/a/.well-known/agent.json"}:      `"upstream":"https://agent.example/a","card":{"path":"/a/.well-known/agent.json"}`,
	} {
		result := served(t, Request{BaseURL: request[0], Path: request[1]}, card03(""))
		wantJSON(t, result.SuggestedAgent.JSON, `{"credentials":{"mode":"none"},`+want+`}`)
	}
}

func TestCardTextNeverReachesAConfig(t *testing.T) {
	t.Parallel()
	const withKey = `"name":%s,"description":%[1]s,"url":%[1]s,"securitySchemes":{%[1]s:{"type":"apiKey","in":"header","name":%s}},"security":[{%[1]s:[%[1]s]}]`
	clean := mustRead(t, card03(fmt.Sprintf(withKey, `"A"`, `"X-Key"`))).SuggestedAgent
	for _, hostile := range []string{
		"{env.HOME}", "{$HOME}", "{file./etc/passwd}", "<<EOF\nx\nEOF", "`x", "#x", "x\n}\nimport y", `x" "y`, `x\`, "{", "x\u2028y",
		"Host", "X-A2A-Principal", "x_a2a.principal", "Content-Type", strings.Repeat("a-", 100),
	} {
		quoted := jsonobj.Quote(hostile)
		got := mustRead(t, card03(fmt.Sprintf(withKey, quoted, `"X-Key"`))).SuggestedAgent
		if !regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`).MatchString(got.Name) {
			t.Errorf("%q gave the name %q", hostile, got.Name)
		}
		if got.Caddyfile != strings.Replace(clean.Caddyfile, "/a ", "/"+got.Name+" ", 1) || string(got.JSON) != string(clean.JSON) {
			t.Errorf("%q changed the config:\n%s%s", hostile, got.Caddyfile, got.JSON)
		}
		got = mustRead(t, card03(fmt.Sprintf(withKey, `"A"`, quoted))).SuggestedAgent
		if got.Auth.Kind != AuthUnsupported || got.Caddyfile != "agent default/a https://agent.example {\n\tcredentials none\n}\n" {
			t.Errorf("the header name %q gave\n%s", hostile, got.Caddyfile)
		}
	}
}

func TestAgentsNeverShareAVariable(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	for _, base := range []string{"https://a-b.example", "https://a.b.example", "https://a.b.example/c", "https://a.b.example:8443"} {
		seen[served(t, Request{BaseURL: base}, card03(allSchemes+`"security":[{"key":[]}]`)).SuggestedAgent.Env[0]] = true
	}
	if len(seen) != 4 {
		t.Errorf("got %v", seen)
	}
}

func TestChallengeScheme(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{
		`Bearer realm="inner"`: "Bearer", "Negotiate": "Negotiate", `Basic, Bearer`: "Basic", "SCRAM-SHA-256 abc==": "SCRAM-SHA-256",
		`realm="inner"`: "", `realm ="inner"`: "", "<script>": "", "": "", strings.Repeat("a", 33): "", "db.internal says no": "",
	} {
		if got := challengeScheme(value); got != want {
			t.Errorf("%q: got %q, want %q", value, got, want)
		}
	}
}
