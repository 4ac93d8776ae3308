package e2e

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2acrypto"
	"github.com/go-jose/go-jose/v4"

	"github.com/caddya2a/caddy-a2a/internal/card"
	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

// newSigningKey writes a key for signing_key, and returns its path.
func (g *gateway) newSigningKey(name string) string {
	g.t.Helper()
	private, _, err := card.GenerateKey()
	check(g.t, err)
	return g.writeFile(name, string(private))
}

func (g *gateway) jwksURL() string { return g.URL + "/a2a/_jwks" }

// goVerifier is the Go SDK's, with the gateway's JWKS as its only source of keys.
func (g *gateway) goVerifier() *a2acrypto.Verifier {
	return a2acrypto.NewVerifier(a2acrypto.VerifierConfig{KeyResolver: a2acrypto.NewJWKSKeyResolver(httpClient, []string{g.jwksURL()})})
}

func (g *gateway) goVerifies(body string) error {
	var signed struct{ Signatures []a2a.AgentCardSignature }
	if err := json.Unmarshal([]byte(body), &signed); err != nil || len(signed.Signatures) == 0 {
		return fmt.Errorf("no signatures in %s", body)
	}
	return g.goVerifier().Verify(g.t.Context(), []byte(body), &signed.Signatures[0])
}

func (g *gateway) wantGoVerifies(agent string) {
	g.t.Helper()
	check(g.t, g.goVerifies(awaitCard(g.t, g.base(agent)).Body))
}

func TestClientsVerifyAResignedCardAndCallThrough(t *testing.T) {
	t.Parallel()
	g, key := newGateway(t), cardKey{exampleagent.KeyID, newAgentKey(t)}
	block := basicAuth + "signing_key " + g.newSigningKey("gateway.pem") + nest("card", "trust "+g.writeFile("keys.json", jwksOfCardKeys(t, key)))
	for name, setting := range map[string]string{"plain": "", "basic": nest("card", "security basic")} {
		block += declare("demo/"+name, startAgent(t, exampleagent.Options{Name: "Météo <&> 天気", SigningKey: key.private}), setting)
	}
	g.start(block)
	g.awaitPublished("demo/plain", "demo/basic")

	t.Run("Go", func(t *testing.T) {
		for _, agent := range []string{"demo/plain", "demo/basic"} {
			resolved, err := (&agentcard.Resolver{Verifier: g.goVerifier()}).Resolve(t.Context(), g.base(agent))
			check(t, err)
			wantEqual(t, "signed", len(resolved.Signatures) > 0, true) // the resolver lets an unsigned card pass
			client, err := a2aclient.NewFromCard(t.Context(), resolved, a2aclient.WithJSONRPCTransport(&http.Client{Transport: caller{g.Addr, owner}}))
			check(t, err)
			wantEqual(t, "answer", artifactText(send(t, client, "hello")), "hello")
		}
	})
	t.Run("JavaScript", func(t *testing.T) {
		driver := startJSDriver(t)
		call := func(agent, jwks string, raw bool) sdkResult {
			return driver.client(t, jsClient{
				SDK: jsSDK13, Binding: a2a.TransportProtocolJSONRPC, Base: g.base(agent), Credentials: owner, JWKS: jwks, VerifyRaw: raw,
			})(sdkCall{Op: sdkSend, Text: "hello"})
		}
		wantEqual(t, "resolved", call("demo/plain", g.jwksURL(), false).String(), "completed hello")
		wantEqual(t, "as served", call("demo/basic", g.jwksURL(), true).String(), "completed hello")
		// The SDK's resolver drops the schemes, and the gateway signs no card without them.
		wantContains(t, "resolved, with a scheme", call("demo/basic", g.jwksURL(), false).Error, "No valid signatures")
		agents := startScripted(t, "", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, jwksOfCardKeys(t, key)) })
		wantContains(t, "with the agent's key", call("demo/plain", agents.URL, false).Error, "No valid signatures")
	})
}

func TestResigningNeedsBothTrustAndAKey(t *testing.T) {
	t.Parallel()
	g, key := newGateway(t), newCardKey(t, "agent")
	trust := "trust " + g.writeFile("keys.json", jwksOfCardKeys(t, key))
	signed, verbatim := g.writeFile("signed", key.sign(t, cardFor("Own", "http://127.0.0.1:1"))), cardFor("Verbatim", g.base("demo/verbatim"))
	agents := cardFileAgent("demo/trusted", signed, trust) + cardFileAgent("demo/unchecked", signed) +
		cardFileAgent("demo/dropped", signed, "drop_signature") + cardFileAgent("demo/verbatim", g.writeFile("verbatim", verbatim), "security bearer")
	g.start(basicAuth + agents)
	g.wantWithheldFor("demo/trusted", "break the signature")
	wantLacks(t, "without a key", awaitCard(t, g.base("demo/dropped")).Body, "signatures")
	get(t, g.jwksURL()).wantStatus(http.StatusNotFound)

	g.reload(basicAuth + "signing_key " + g.newSigningKey("gateway.pem") + agents)
	g.wantGoVerifies("demo/trusted")
	g.wantGoVerifies("demo/dropped")
	g.wantWithheldFor("demo/unchecked", "break the signature")
	wantEqual(t, "verbatim", awaitCard(t, g.base("demo/verbatim")).Body, verbatim)
	g.awaitLog("card warning", "demo/verbatim", "does not apply to a verbatim card")
}

func TestSigningKeysRotateAndKeepETags(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	p521, err := ecdsa.GenerateKey(elliptic.P521(), rand.Reader)
	check(t, err)
	sec1, err := x509.MarshalECPrivateKey(p521)
	check(t, err)
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	_, edKey, err := ed25519.GenerateKey(rand.Reader)
	check(t, err)
	jwk, err := json.Marshal(jose.JSONWebKey{Key: edKey, KeyID: "named"})
	check(t, err)
	first, agent := g.newSigningKey("first.pem"), cardFileAgent(echoAgent, g.writeFile("card", cardFor("Own", "http://127.0.0.1:1")))

	g.start(basicAuth + "signing_key " + first + agent)
	before := awaitCard(t, g.base(echoAgent))
	g.reload(basicAuth + "signing_key " + first + " " + g.newSigningKey("second.pem") + agent)
	wantEqual(t, "ETag after a reload", get(t, g.base(echoAgent)).Header.Get("ETag"), before.Header.Get("ETag"))
	g.stop()
	g.restart()
	wantEqual(t, "ETag after a restart", awaitCard(t, g.base(echoAgent)).Header.Get("ETag"), before.Header.Get("ETag"))

	for id, key := range map[string]string{
		`"alg":"ES512"`: string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: sec1})),
		`"alg":"RS256"`: string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(rsaKey)})),
		`"kid":"named"`: string(jwk),
	} {
		g.reload(basicAuth + "signing_key " + g.writeFile("next", key) + " " + first + agent)
		jwks := get(t, g.jwksURL()).Body
		wantContains(t, "JWKS", jwks, id)
		wantLacks(t, "JWKS", jwks, `"d":`, `"p":`)
		wantEqual(t, "signed anew", get(t, g.base(echoAgent)).Body != before.Body, true)
		g.wantGoVerifies(echoAgent)
		check(t, g.goVerifies(before.Body))
	}
	g.reload(basicAuth + "signing_key next" + agent)
	wantEqual(t, "the retired key's card is refused", g.goVerifies(before.Body) != nil, true)
}

func TestEditedCardDescribesTheGatewaysSecurity(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	current, legacy := []exampleagent.Interface{exampleagent.JSONRPC, exampleagent.REST}, []exampleagent.Interface{exampleagent.JSONRPC03, exampleagent.REST03}
	cases := map[string]struct {
		setting    string
		interfaces []exampleagent.Interface
		want       string
	}{
		"basic":  {"basic", current, "Basic"},
		"bearer": {"bearer", legacy, "Bearer"},
		"oidc":   {"oidc https://issuer.example/realm/", append(current, legacy...), "https://issuer.example/realm/.well-known/openid-configuration"},
	}
	block := basicAuth + cardFileAgent("demo/skills", g.writeFile("card", `{"name":"N","url":"http://127.0.0.1:1","authentication":{"schemes":["own"]},
		"skills":[{"id":"s","security":[{"own":[]}],"security_requirements":[{"schemes":{"own":{}}}]}]}`), "security basic")
	for name, c := range cases {
		agent := startAgent(t, exampleagent.Options{Interfaces: c.interfaces, APIKey: "key", ExtendedCard: true})
		block += declare("demo/"+name, agent, "credentials static "+exampleagent.APIKeyHeader+" key", nest("card", "security "+c.setting))
	}
	g.start(block)
	wantLacks(t, "a card with security on skills", awaitCard(t, g.base("demo/skills")).Body, "own")
	for name, c := range cases {
		for _, via := range c.interfaces {
			t.Run(name+"/"+via.String(), func(t *testing.T) {
				client := newClient(t, g.base("demo/"+name), owner, via)
				wantLacks(t, "the card", get(t, g.base("demo/"+name)).Body, exampleagent.APIKeyHeader)
				extended, err := client.GetExtendedAgentCard(t.Context(), &a2a.GetExtendedAgentCardRequest{})
				check(t, err)
				wantEqual(t, "schemes", len(extended.SecuritySchemes), 1)
				wantContains(t, "the scheme", fmt.Sprint(extended.SecuritySchemes[a2a.SecuritySchemeName(name)]), c.want)
				wantEqual(t, "requirements", fmt.Sprint(extended.SecurityRequirements), "[map["+name+":[]]]")
			})
		}
	}
}

func TestExtendedCardIsVerifiedAndResigned(t *testing.T) {
	t.Parallel()
	g, key := newGateway(t), newCardKey(t, "agent")
	agent := startScripted(t, "", func(w http.ResponseWriter, r *http.Request) { writeJSON(w, rpcResult(r, r.Header.Get("Card"))) })
	own := strings.ReplaceAll(cardFor("Extended", agent.URL), "\n", "")
	agent.setCard(key.sign(t, own))
	g.start(basicAuth + "signing_key " + g.newSigningKey("gateway.pem") + declare(echoAgent, agent, nest("card", "trust "+g.writeFile("keys.json", jwksOfCardKeys(t, key)))))
	g.awaitPublished(echoAgent)
	extended := func(body string) reply {
		return rpc(t, g.base(echoAgent), "GetExtendedAgentCard", "{}", owner, header("Card", body))
	}

	var envelope struct{ Result json.RawMessage }
	extended(key.sign(t, own)).wantResult().decode(&envelope)
	wantLacks(t, "the extended card", string(envelope.Result), agent.Addr)
	check(t, g.goVerifies(string(envelope.Result)))
	for _, refused := range []string{own, newCardKey(t, "agent").sign(t, own), strings.Replace(key.sign(t, own), "Extended", "Altered", 1)} {
		extended(refused).wantStatus(http.StatusBadGateway)
	}
}
