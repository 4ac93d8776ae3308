package e2e

import (
	"bufio"
	"crypto/ecdsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

// jsSDK is a release of @a2a-js/sdk.
type jsSDK string

const (
	jsSDK13 jsSDK = "1.3"
	jsSDK03 jsSDK = "0.3"
)

// requireNode returns the path of node, once the packages in js/ are installed.
func requireNode(t testing.TB) string {
	t.Helper()
	node := requireTool(t, "node")
	for _, name := range []string{"@a2a-js/sdk", "playwright-core"} {
		if _, err := os.Stat("js/node_modules/" + name); err != nil {
			skipUnlessCI(t, name+" is not installed: run `npm ci --prefix e2e/js`")
		}
	}
	return node
}

// startNode runs a server in js/ until the test ends, and returns its URL.
func startNode(t testing.TB, script string, args ...string) string {
	t.Helper()
	var output syncBuffer
	cmd := exec.Command(requireNode(t), append([]string{"js/" + script}, args...)...)
	cmd.Stderr = &output
	_, err := cmd.StdinPipe() // the script exits when this closes, however the test process ends
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // "signal: killed"
		if text := output.String(); t.Failed() {
			t.Logf("end of the output of %s:\n%s", script, text[max(0, len(text)-2000):])
		}
	})

	printed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(stdout).ReadString('\n') // empty if the script has exited
		printed <- strings.TrimSpace(line)
	}()
	address := receive(t, script+" to listen", printed)
	if address == "" {
		t.Fatalf("%s did not start", script)
	}
	return address
}

// startJSAgent starts js/agent.js, with JSON-RPC at /rpc and REST at /rest. The
// testAgent records each request and passes it on as it came.
func startJSAgent(t testing.TB, sdk jsSDK) *testAgent {
	t.Helper()
	agent := newAgent(t)
	target, err := url.Parse(startNode(t, "agent.js", string(sdk), agent.URL))
	check(t, err)
	agent.serve(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: httpClient.Transport,
		ErrorLog:  log.New(io.Discard, "", 0),
	})
	return agent
}

// jsDriver is the URL of js/driver.js, which serves any number of clients at once.
type jsDriver string

func startJSDriver(t testing.TB) jsDriver {
	t.Helper()
	return jsDriver(startNode(t, "driver.js"))
}

// jsClient says how the driver builds a client, which it does anew for each call.
type jsClient struct {
	SDK         jsSDK                 `json:"sdk"`
	Binding     a2a.TransportProtocol `json:"binding"`
	Base        string                `json:"base"` // without a final slash; the only origin that the client reaches
	Credentials http.Header           `json:"credentials"`
	// JWKS, if set, is the URL of the keys with which SDK 1.3's verifier must
	// accept the card before the call is made.
	JWKS string `json:"jwks,omitempty"`
	// VerifyRaw verifies the card as served, not as the SDK's resolver returns
	// it. The two differ for a card with security schemes.
	VerifyRaw bool `json:"verifyRaw,omitempty"`
}

type jsRequest struct {
	Client jsClient `json:"client"`
	Call   sdkCall  `json:"call"`
}

func (d jsDriver) client(t testing.TB, client jsClient) sdkClient {
	return func(call sdkCall) (result sdkResult) {
		t.Helper()
		request, err := json.Marshal(jsRequest{client, call})
		check(t, err)
		do(t, http.MethodPost, string(d), string(request)).wantStatus(http.StatusOK).decode(&result)
		return result
	}
}

func TestJSClientVerifiesAVerbatimCard(t *testing.T) {
	t.Parallel()
	driver, g, key := startJSDriver(t), newGateway(t), newAgentKey(t)
	agent := startAgent(t, exampleagent.Options{URL: g.base(echoAgent), SigningKey: key})
	g.start(basicAuth + declare(echoAgent, agent))
	g.awaitPublished(echoAgent)

	sendTrusting := func(key *ecdsa.PrivateKey, raw bool) sdkResult {
		point, err := key.PublicKey.Bytes()
		check(t, err)
		encode := base64.RawURLEncoding.EncodeToString
		keys := startScripted(t, "", func(w http.ResponseWriter, _ *http.Request) {
			writeJSON(w, fmt.Sprintf(`{"keys":[{"kid":%q,"kty":"EC","crv":"P-256","x":%q,"y":%q}]}`,
				exampleagent.KeyID, encode(point[1:33]), encode(point[33:])))
		})
		return driver.client(t, jsClient{
			SDK: jsSDK13, Binding: a2a.TransportProtocolJSONRPC, Base: g.base(echoAgent), Credentials: owner, JWKS: keys.URL, VerifyRaw: raw,
		})(sdkCall{Op: sdkSend, Text: "hello"})
	}
	for _, raw := range []bool{false, true} {
		wantEqual(t, "with the agent's key", sendTrusting(key, raw).String(), "completed hello")
		wantContains(t, "with another key", sendTrusting(newAgentKey(t), raw).Error, "No valid signatures")
	}
}
