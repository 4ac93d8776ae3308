package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

// manySchemesCard is a 0.3 card whose first usable requirement is the API key.
const manySchemesCard = `{"name":"Many schemes {env.HOME} {$HOME}\n}\nimport x <<EOF", "description":"{file./etc/hostname}", "version":"1",
"protocolVersion":"0.3.0", "url":"$URL/rpc", "preferredTransport":"JSONRPC", "capabilities":{"streaming":true},
"defaultInputModes":["text/plain"], "defaultOutputModes":["text/plain"], "skills":[],
"securitySchemes":{
 "key":{"type":"apiKey", "in":"header", "name":"X-Api-Key"}, "query":{"type":"apiKey", "in":"query", "name":"key"},
 "oauth":{"type":"oauth2", "flows":{
  "authorizationCode":{"authorizationUrl":"https://idp.example/a", "tokenUrl":"https://idp.example/t", "scopes":{}},
  "clientCredentials":{"tokenUrl":"https://idp.example/t", "scopes":{"read":"Read"}}}}},
"security":[{"query":[]}, {"key":[], "oauth":[]}, {"key":[]}, {"oauth":["read"]}]}`

// registerBothWays registers a suggestion from its Caddyfile and then from its
// JSON, with secret in each of its variables, and runs call after each.
func registerBothWays(t *testing.T, g *gateway, entrance string, f fetchedCard, secret string, call func(agent string)) {
	t.Helper()
	suggestion := f.SuggestedAgent
	for _, name := range suggestion.Env {
		g.Env = append(g.Env, name+"="+secret)
	}
	g.stop()
	g.start(entrance + suggestion.Caddyfile)
	call("default/" + suggestion.Name)

	// A new process and a new name, so that no card carries over.
	g.stop()
	g.start(entrance)
	g.admin(http.MethodPut, "/id/a2a/namespaces/put/agents/"+suggestion.Name, string(suggestion.JSON)).wantStatus(http.StatusOK)
	eventually(t, "the new config to answer", func() bool {
		// The server that Caddy is replacing may still accept a connection, and drop it.
		response, err := httpClient.Get(g.base("put/" + suggestion.Name))
		if err != nil {
			return false
		}
		defer func() { _ = response.Body.Close() }()
		_, err = io.Copy(io.Discard, response.Body) // so that the client keeps this connection
		return err == nil && response.StatusCode == http.StatusOK
	})
	call("put/" + suggestion.Name)
}

func TestSuggestionsGiveAnAgentThatCanBeCalled(t *testing.T) {
	t.Parallel()
	const secret, anyCaller = "the-secret", "principal {http.request.header.X-User} trusted\n"
	withToken := header("X-User", "owner", "Authorization", "Bearer "+secret)
	legacy := []exampleagent.Interface{exampleagent.JSONRPC03.At("/rpc")}
	for name, c := range map[string]struct {
		options       exampleagent.Options
		card          string
		version, kind string
		entrance      string
		caller        http.Header
	}{
		"1.0":         {exampleagent.Options{}, "", "1.0", "none", basicAuth, owner},
		"1.0 API key": {exampleagent.Options{APIKey: secret}, "", "1.0", "apiKey", basicAuth, owner},
		"1.0 bearer":  {exampleagent.Options{BearerToken: secret}, "", "1.0", "bearer", anyCaller, withToken},
		"0.3 API key": {exampleagent.Options{APIKey: secret, Interfaces: legacy}, manySchemesCard, "0.3", "apiKey", basicAuth, owner},
		"0.3 OAuth": {
			exampleagent.Options{BearerToken: secret, Interfaces: legacy}, strings.Replace(manySchemesCard, `{"key":[]}, `, "", 1),
			"0.3", "oauth2", anyCaller, withToken,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, agent := startCardFetcher(t), startAgent(t, c.options)
			if c.card != "" {
				agent.setCard(c.card)
			}
			f := g.askForCard("found", agent.URL)
			wantEqual(t, "version and kind", f.DetectedVersion+" "+f.SuggestedAgent.Auth.Kind, c.version+" "+c.kind)
			wantLacks(t, "the config", f.SuggestedAgent.Caddyfile+string(f.SuggestedAgent.JSON), "HOME", "<<", "{file.")
			registerBothWays(t, g, c.entrance, f, secret, func(name string) {
				awaitCard(t, g.base(name))
				var client sdkClient
				if c.version == "0.3" { // the later SDK refuses any scheme with several flows
					client = go03SDKClient(t, g.base(name), c.caller)
				} else {
					client = goSDKClient(t, g.base(name), c.caller, exampleagent.JSONRPC)
				}
				wantContains(t, "the reply", client(sdkCall{Op: sdkSend, Text: "hello"}).String(), "completed", "hello")
			})
		})
	}
}

func TestASuggestionKeepsTheCardsPathAndHeaders(t *testing.T) {
	t.Parallel()
	g := startCardFetcher(t)
	agent := startScripted(t, "", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/{$HOME}/{env.HOME}" && r.Header.Get("X-Card-Key") == "the-secret":
			writeJSON(w, strings.Replace(cardFor("Hidden", ""), `"skills"`, `"securitySchemes":{"b":{"httpAuthSecurityScheme":{"scheme":"Basic"}}},"skills"`, 1))
		case r.URL.Path == "/{$HOME}" && r.Header.Get("Authorization") == "Basic the-secret":
			answerWithNewTasks(w, r)
		default:
			http.NotFound(w, r)
		}
	})
	f := g.askForCard("found", agent.URL+"/{$HOME}", `"path":"{env.HOME}"`, `"headers":{"X-Card-Key":"the-secret","A2A-Version":"1.0","#x":"y"}`)
	wantContains(t, "the warnings", f.warningText(), `leaves out the header "A2a-Version"`, `leaves out the header "#x"`)
	registerBothWays(t, g, basicAuth, f, "the-secret", func(name string) { send(t, g.client(name, owner), "hello") })
}

func TestASuggestionForMutualTLS(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE is for Linux")
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/a"+cardPath:
			writeJSON(w, strings.Replace(cardFor("Mutual", "https://"+r.Host+"/a"), `"skills"`,
				`"securitySchemes":{"m":{"mtlsSecurityScheme":{}}},"securityRequirements":[{"schemes":{"m":{"list":[]}}}],"skills"`, 1))
		case len(r.TLS.PeerCertificates) > 0:
			answerWithNewTasks(w, r)
		default:
			http.Error(w, "no certificate", http.StatusForbidden)
		}
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	check(t, err)

	g := newGateway(t)
	g.writeFile("client.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	g.Env = []string{"SSL_CERT_FILE=" + g.writeFile("client.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))}
	g.Global = nest("a2a", nest("fetch_card", "allow 127.0.0.1"))
	g.start(basicAuth)
	f := g.askForCard("found", server.URL+"/a")
	wantEqual(t, "kind and warnings", f.SuggestedAgent.Auth.Kind+f.warningText(), "mutualTLS")
	registerBothWays(t, g, basicAuth, f, "", func(name string) {
		g.awaitPublished(name)
		g.sayHello(name, owner).wantResult()
	})
}

// The gateway and the suggestion each have a list of headers that a config may not set.
func TestASuggestionLoadsWhateverHeaderTheCardNames(t *testing.T) {
	t.Parallel()
	g, agent := startCardFetcher(t), startScripted(t, "", nil)
	for _, name := range strings.Fields(`Host Range If-Match A2A-Version x.a2a.agent Content-Type Grpc-Encoding X-HTTP-Method X-Original-URL X_Rewrite_Url
		Transfer.Encoding Cookie import {$HOME} <<EOF #x`) {
		quoted, err := json.Marshal(name)
		check(t, err)
		agent.setCard(strings.Replace(manySchemesCard, `"X-Api-Key"`, string(quoted), 1))
		caddyfile := g.caddyfile(basicAuth + g.askForCard("found", agent.URL).SuggestedAgent.Caddyfile)
		adapted := do(t, http.MethodPost, "http://"+g.AdminAddr+"/adapt", caddyfile, header("Content-Type", "text/caddyfile"))
		wantEqual(t, fmt.Sprintf("%s (%.200s)", name, adapted.Body), adapted.Status, http.StatusOK)
	}
}
