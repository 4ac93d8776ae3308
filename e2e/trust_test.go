package e2e

import (
	"crypto"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2acrypto"
	"github.com/go-jose/go-jose/v4"
)

// cardKey is an agent's key, which signs as the Go SDK does.
type cardKey struct {
	id      string
	private crypto.Signer
}

func newCardKey(t testing.TB, id string) cardKey { return cardKey{id, newAgentKey(t)} }

func (k cardKey) sign(t testing.TB, card string) string {
	t.Helper()
	signer, err := a2acrypto.NewSigner(a2acrypto.SignerConfig{PrivateKey: k.private, KeyID: k.id})
	check(t, err)
	signature, err := signer.Sign(t.Context(), []byte(card))
	check(t, err)
	encoded, err := json.Marshal(signature)
	check(t, err)
	return fmt.Sprintf(`{"signatures":[%s],%s`, encoded, card[1:])
}

func jwksOfCardKeys(t testing.TB, keys ...cardKey) string {
	t.Helper()
	set := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{}}
	for _, key := range keys {
		set.Keys = append(set.Keys, jose.JSONWebKey{Key: key.private.Public(), KeyID: key.id})
	}
	text, err := json.Marshal(set)
	check(t, err)
	return string(text)
}

// cardKeyServer serves a JWKS over https, or 503 while it has none.
type cardKeyServer struct {
	URL      string
	jwks     atomic.Value
	requests atomic.Int64
}

// startCardKeyServer makes g, which has not started, trust the server's certificate.
func startCardKeyServer(t testing.TB, g *gateway, jwks string) *cardKeyServer {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE is read on Linux only")
	}
	keys := new(cardKeyServer)
	keys.jwks.Store(jwks)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		keys.requests.Add(1)
		if body := keys.jwks.Load().(string); body != "" {
			writeJSON(w, body)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	keys.URL = server.URL + "/keys?token=query-secret"
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	g.Env = append(g.Env, "SSL_CERT_FILE="+g.writeFile("roots.pem", string(certificate)))
	return keys
}

func (g *gateway) awaitCardNamed(agent, name string) {
	g.t.Helper()
	eventually(g.t, "the card "+name, func() bool { return strings.Contains(get(g.t, g.base(agent)).Body, `"`+name+`"`) })
}

// wantWithheldFor waits until the agent is withheld, and checks the reason.
func (g *gateway) wantWithheldFor(agent string, reason ...string) {
	g.t.Helper()
	entry := g.awaitLog(`"agent withheld"`, `"`+agent+`"`)
	wantContains(g.t, "the reason", fmt.Sprint(entry["reason"]), reason...)
	get(g.t, g.base(agent)).wantStatus(http.StatusServiceUnavailable)
}

// cardFileAgent declares an agent that is never called, with its card in a file.
func cardFileAgent(name, file string, settings ...string) string {
	return nest("agent "+name+" 127.0.0.1:1", "ownership {\nscope "+name+"\n}", nest("card", append(settings, "file "+file)...))
}

func TestSignedFixturesVerifyAndAlteredOnesDoNot(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	root, err := filepath.Abs("testdata/signed-cards")
	check(t, err)
	files, err := filepath.Glob(root + "/*/*.*.json")
	check(t, err)
	block := basicAuth + "signing_key " + g.newSigningKey("gateway.pem")
	var agents []string
	for _, file := range files {
		if parts := strings.Split(filepath.Base(file), "."); parts[1] != "jwks" {
			agent := filepath.Base(filepath.Dir(file)) + "/" + strings.Join(parts[:len(parts)-1], "-")
			block += cardFileAgent(agent, file, "trust "+filepath.Join(filepath.Dir(file), parts[1]+".jwks.json"))
			agents = append(agents, agent)
		}
	}
	wantEqual(t, "fixtures", len(agents), 33+15)
	g.start(block)
	for _, agent := range agents {
		t.Run(agent, func(t *testing.T) {
			switch g := g.in(t); {
			case agent == "signed/bearer-js" || agent == "signed/oauth-js":
				g.wantWithheldFor(agent, "leaves out a security scheme")
			case strings.HasPrefix(agent, "altered/"):
				g.wantWithheldFor(agent, "signature")
			default:
				entry := g.awaitLog(`"agent":"`+agent+`"`, `"msg":"agent `)
				if entry["msg"] != "agent published" {
					t.Fatal(entry)
				}
				body := get(t, g.base(agent)).wantStatus(http.StatusOK).Body
				wantLacks(t, "the card", body, "gateway.example")
				g.wantGoVerifies(agent)
			}
		})
	}
}

func TestTrustRefusesWhatNoPinnedKeySigned(t *testing.T) {
	t.Parallel()
	g, good, stranger := newGateway(t), newCardKey(t, "good"), newCardKey(t, "good")
	strangers := startCardKeyServer(t, g, jwksOfCardKeys(t, stranger))
	secret := []byte("0123456789abcdef0123456789abcdef")
	// compact is in canonical form, and so is its own payload.
	compact := func(agent string) string { return `{"name":"N","skills":[],"url":"` + g.base(agent) + `"}` }
	signWith := func(card string, algorithm jose.SignatureAlgorithm, key any, options *jose.SignerOptions) string {
		signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, options)
		check(t, err)
		signed, err := signer.Sign([]byte(card))
		check(t, err)
		text, err := signed.DetachedCompactSerialize()
		check(t, err)
		protected, signature, _ := strings.Cut(text, "..")
		return fmt.Sprintf(`{"signatures":[{"protected":%q,"signature":%q}],%s`, protected, signature, card[1:])
	}
	cases := map[string]struct{ card, reason string }{
		"good":      {signWith(compact("demo/good"), jose.ES256, good.private, nil), ""},
		"unsigned":  {compact("demo/unsigned"), "not signed"},
		"other-key": {stranger.sign(t, compact("demo/other-key")), "another key"},
		"other-id":  {newCardKey(t, "new").sign(t, compact("demo/other-id")), `"new"`},
		"jku":       {signWith(compact("demo/jku"), jose.ES256, stranger.private, new(jose.SignerOptions).WithHeader("jku", strangers.URL)), "verifies"},
		"jwk":       {signWith(compact("demo/jwk"), jose.ES256, stranger.private, &jose.SignerOptions{EmbedJWK: true}), "verifies"},
		"symmetric": {signWith(compact("demo/symmetric"), jose.HS256, secret, nil), "EdDSA algorithm"},
		"none":      {`{"signatures":[{"protected":"eyJhbGciOiJub25lIn0","signature":""}],` + compact("demo/none")[1:], "EdDSA algorithm"},
		"repeated":  {`{"name":"First",` + good.sign(t, compact("demo/repeated"))[1:], "repeats a key"},
		"deep":      {good.sign(t, `{"x":`+strings.Repeat("[", 64)+strings.Repeat("]", 64)+","+compact("demo/deep")[1:]), "64 levels"},
		"many":      {strings.Replace(good.sign(t, compact("demo/many")), "[", "["+strings.Repeat("{},", 16), 1), "more than 16"},
	}
	symmetric, err := json.Marshal(jose.JSONWebKey{Key: secret})
	check(t, err)
	keys := strings.Replace(jwksOfCardKeys(t, good), "[", "["+string(symmetric)+`,{"kty":"future"},`, 1)
	block := basicAuth + nest("card", "drop_signature", "trust "+g.writeFile("keys.json", keys))
	for name, c := range cases {
		block += cardFileAgent("demo/"+name, g.writeFile(name+".json", c.card))
	}
	g.start(block)
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if c.reason == "" {
				wantEqual(t, "verbatim", awaitCard(t, g.base("demo/"+name)).Body, c.card)
			} else {
				g.in(t).wantWithheldFor("demo/"+name, c.reason)
			}
		})
	}
	wantEqual(t, "requests to the jku", strangers.requests.Load(), 0)
}

func TestTrustFollowsKeyRotation(t *testing.T) {
	t.Parallel()
	for _, source := range []string{"file", "url"} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			g, old, next := newGateway(t), newCardKey(t, "old"), newCardKey(t, "next")
			location := filepath.Join(g.Dir, "keys.json")
			offer := func(jwks string) { check(t, os.Rename(g.writeFile("keys.new", jwks), location)) }
			if source == "url" {
				server := startCardKeyServer(t, g, "")
				location, offer = server.URL, func(jwks string) { server.jwks.Store(jwks) }
			}
			offer(jwksOfCardKeys(t, old))
			agent := startScripted(t, old.sign(t, cardFor("Old", g.base(echoAgent))), answerWithNewTasks)
			g.start(basicAuth + declare(echoAgent, agent, nest("card", "refresh 50ms", "trust "+location)))
			g.awaitCardNamed(echoAgent, "Old")

			offer(jwksOfCardKeys(t, old, next))
			agent.setCard(next.sign(t, cardFor("Next", g.base(echoAgent))))
			g.awaitLog("card changed", `now by key \"next\"`)
			wantEqual(t, "times withheld", len(g.logs("agent withheld")), 0)
			task := g.sayHello(echoAgent, owner).sentTask()

			offer(jwksOfCardKeys(t, old))
			g.wantWithheldFor(echoAgent, `"next"`)
			g.sayHello(echoAgent, owner).wantStatus(http.StatusServiceUnavailable)
			rpc(t, g.base(echoAgent), "GetTask", idParams(task), owner).wantResult()

			offer(jwksOfCardKeys(t, next))
			g.awaitCardNamed(echoAgent, "Next")
			agent.stop() // a revocation counts while the agent is down, too
			offer(jwksOfCardKeys(t))
			eventually(t, "the revocation", func() bool { return get(t, g.base(echoAgent)).Status == http.StatusServiceUnavailable })
		})
	}
}

func TestAgentsShareTrustedKeysAndANewKeyIsFetchedAtOnce(t *testing.T) {
	t.Parallel()
	g, old, next := newGateway(t), newCardKey(t, "old"), newCardKey(t, "next")
	server := startCardKeyServer(t, g, jwksOfCardKeys(t, old))
	block := basicAuth + nest("card", "refresh 1h", "trust "+server.URL)
	var agents []string
	for i := range 10 {
		agents = append(agents, fmt.Sprint("demo/a", i))
		block += cardFileAgent(agents[i], g.writeFile(fmt.Sprint(i), old.sign(t, cardFor("Old", g.base(agents[i])))))
	}
	g.start(block)
	g.awaitPublished(agents...)
	g.reload(block + cardFileAgent("demo/more", g.writeFile("more", old.sign(t, cardFor("More", g.base("demo/more"))))))
	g.awaitPublished("demo/more")
	wantEqual(t, "fetches of the keys", server.requests.Load(), 1)

	server.jwks.Store(jwksOfCardKeys(t, old, next))
	g.writeFile("0", next.sign(t, cardFor("Next", g.base(agents[0]))))
	g.reload(block)
	g.awaitCardNamed(agents[0], "Next")
	wantEqual(t, "fetches of the keys", server.requests.Load(), 2)
}

func TestKeyServerThatIsDownIsAPassingFault(t *testing.T) {
	t.Parallel()
	g, old, next := newGateway(t), newCardKey(t, "old"), newCardKey(t, "next")
	server := startCardKeyServer(t, g, "")
	agent := startScripted(t, old.sign(t, cardFor("First", g.base(echoAgent))), answerWithNewTasks)
	trusting := func(url string) string {
		return basicAuth + declare(echoAgent, agent, nest("card", "refresh 50ms", "trust "+url))
	}
	wantServed := func(name string) {
		t.Helper()
		seen := len(agent.cardFetches())
		eventually(t, "two more refreshes", func() bool { return len(agent.cardFetches()) >= seen+6 })
		wantContains(t, "the card", get(t, g.base(echoAgent)).wantStatus(http.StatusOK).Body, name)
		g.sayHello(echoAgent, owner).wantResult()
		wantLacks(t, "the log", g.logText(), "agent withheld", "query-secret")
	}

	g.start(trusting(server.URL))
	g.awaitLog("agent pending", "status 503")
	get(t, g.base(echoAgent)).wantStatus(http.StatusServiceUnavailable)
	server.jwks.Store(jwksOfCardKeys(t, old))
	g.awaitCardNamed(echoAgent, "First")

	server.jwks.Store("<html>maintenance</html>")
	g.awaitLog("agent stale", "not a JWKS")
	agent.setCard(old.sign(t, cardFor("Second", g.base(echoAgent))))
	g.awaitCardNamed(echoAgent, "Second") // the cached keys verify it
	agent.setCard(next.sign(t, cardFor("Third", g.base(echoAgent))))
	wantServed("Second")
	g.reload(trusting(server.URL) + "max_streams 5")
	wantServed("Second")
	g.stop()
	g.restart()
	wantServed("Second")

	// Keys from one place do not vouch for a card under another.
	g.reload(trusting(server.URL + "&other"))
	get(t, g.base(echoAgent)).wantStatus(http.StatusServiceUnavailable)
	g.stop()
	g.restart()
	g.awaitLog("trust", "not a JWKS")
	get(t, g.base(echoAgent)).wantStatus(http.StatusServiceUnavailable)
	server.jwks.Store(jwksOfCardKeys(t, next))
	g.awaitCardNamed(echoAgent, "Third")
}

func TestMistakesInTrustFailTheLoad(t *testing.T) {
	t.Parallel()
	g := startGateway(t, basicAuth)
	key := g.newSigningKey("key.pem")
	for setting, cause := range map[string]string{
		nest("card", "trust http://127.0.0.1:1/keys"):                       "https URL",
		nest("card", "trust missing.json"):                                  "missing.json",
		nest("card", "trust "+key):                                          "not a JWKS",
		nest("card", "trust "+g.writeFile("empty", jwksOfCardKeys(t))):      "no public key",
		nest("card", "security digest"):                                     "digest",
		nest("card", "security oidc"):                                       "needs an issuer",
		nest("card", "security oidc issuer.example"):                        "https URL",
		"signing_key missing.pem":                                           "missing.pem",
		"signing_key " + g.writeFile("oct", `{"kty":"oct","k":"c2VjcmV0"}`): "private key",
		"signing_key " + key + " " + key:                                    "two keys",
	} {
		refusal := g.load(g.caddyfile(basicAuth + setting + "\nagent demo/a 127.0.0.1:1")).wantStatus(http.StatusBadRequest)
		wantContains(t, setting, refusal.Body, cause)
		wantLacks(t, setting, refusal.Body, "c2VjcmV0")
	}
}

func TestRevokedKeyStaysRevokedAfterARestart(t *testing.T) {
	t.Parallel()
	g, key := newGateway(t), newCardKey(t, "key")
	server := startCardKeyServer(t, g, jwksOfCardKeys(t, key))
	agent := startScripted(t, key.sign(t, cardFor("Signed", g.base(echoAgent))), answerWithNewTasks)
	g.start(basicAuth + declare(echoAgent, agent, nest("card", "refresh 1h", "trust "+server.URL)))
	wantEqual(t, "at first", g.refreshed(echoAgent).State, "published")
	server.jwks.Store(`{"keys":null}`)
	wantEqual(t, "once revoked", g.refreshed(echoAgent).State, "withheld")

	server.jwks.Store("")
	g.stop()
	g.restart()
	wantEqual(t, "with the key server down", g.refreshed(echoAgent).State, "pending")
}
