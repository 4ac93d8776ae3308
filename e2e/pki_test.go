package e2e

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

// issueCertificate returns a certificate for loopback servers and for clients,
// signed by ca. Without one, it returns a new CA.
func issueCertificate(t testing.TB, name string, ca *tls.Certificate) *tls.Certificate {
	t.Helper()
	key := newAgentKey(t)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: ca == nil, BasicConstraintsValid: true,
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	check(t, err)
	leaf, err := x509.ParseCertificate(der)
	check(t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func poolOfCA(ca *tls.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.Leaf)
	return pool
}

// writeCertificate writes name.crt and name.key.
func (g *gateway) writeCertificate(name string, certificate *tls.Certificate) {
	g.t.Helper()
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	check(g.t, err)
	g.writeFile(name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})))
	g.writeFile(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

// tlsCaller makes requests to one loopback address over TLS.
type tlsCaller struct {
	t      testing.TB
	client *http.Client
}

// newTLSCaller shows certificate, if there is one, whichever CAs the server names.
func newTLSCaller(t testing.TB, addr string, serverCA, certificate *tls.Certificate) tlsCaller {
	config := &tls.Config{RootCAs: poolOfCA(serverCA), MinVersion: tls.VersionTLS13}
	if certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	}
	// No connection is kept, since a reload would drop it.
	transport := &http.Transport{TLSClientConfig: config, DisableKeepAlives: true, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}}
	return tlsCaller{t, &http.Client{Transport: transport, Timeout: patience}}
}

func (c tlsCaller) try(method, url, body string, headers ...http.Header) (reply, error) {
	response, err := c.client.Do(newRequest(c.t, method, url, body, append(headers, v1)...))
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(text), c.t}, err
}

func (c tlsCaller) rpc(url, method, params string, headers ...http.Header) reply {
	c.t.Helper()
	got, err := c.try(http.MethodPost, url, rpcBody(method, params), headers...)
	check(c.t, err)
	return got
}

func (c tlsCaller) awaitCard(url string) {
	c.t.Helper()
	eventually(c.t, "a card at "+url, func() bool {
		got, err := c.try(http.MethodGet, url, "")
		check(c.t, err)
		return got.Status == http.StatusOK
	})
}

func (c tlsCaller) wantNoConnection(what, url string) {
	c.t.Helper()
	if got, err := c.try(http.MethodPost, url, rpcBody("SendMessage", sendParams("x"))); err == nil {
		c.t.Errorf("%s: got status %d, want a failed handshake", what, got.Status)
	}
}

// runWithTLS runs a recipe that verifies clients. It returns their CA, and a way
// to call with a certificate or with nil.
func (r recipe) runWithTLS(env ...string) (clientCA *tls.Certificate, with func(*tls.Certificate) tlsCaller) {
	r.t.Helper()
	siteCA, clientCA := issueCertificate(r.t, "site CA", nil), issueCertificate(r.t, "client CA", nil)
	r.writeCertificate("site", issueCertificate(r.t, "site", siteCA))
	r.writeCertificate("clients-ca", clientCA)
	// With client_auth, Caddy wants the host in SNI, which cannot be an address.
	r.URL = "https://" + strings.Replace(r.Addr, "127.0.0.1", "localhost", 1)
	r.run(env...)
	return clientCA, func(certificate *tls.Certificate) tlsCaller { return newTLSCaller(r.t, r.Addr, siteCA, certificate) }
}

// lookalikeCertificate has the names of a good one, from another CA.
func lookalikeCertificate(t testing.TB, name string) *tls.Certificate {
	t.Helper()
	return issueCertificate(t, name, issueCertificate(t, "client CA", nil))
}

func testClientCertificatesRecipe(t *testing.T, r recipe) {
	agent := startAgent(t, exampleagent.Options{})
	ca, with := r.runWithTLS("INVOICES_URL=" + agent.URL)
	base, ann := r.base(invoicesAgent), with(issueCertificate(t, "ann", ca))
	ann.awaitCard(base)

	task := idParams(ann.rpc(base, "SendMessage", sendParams("hello")).sentTask())
	wantEqual(t, "principal", agent.lastCall(t).Header.Get("X-A2A-Principal"), "CN=ann")
	renewed := with(issueCertificate(t, "ann", ca))
	renewed.rpc(base, "GetTask", task).wantResult()
	agent.wantNoCalls(t, func() {
		wantEqual(t, "another subject's GetTask", with(issueCertificate(t, "bob", ca)).rpc(base, "GetTask", task).rpcError().Code, rpcTaskNotFound)
		with(nil).wantNoConnection("without a certificate", base)
		with(lookalikeCertificate(t, "ann")).wantNoConnection("from another CA", base)
	})
}

func testMixedCallersRecipe(t *testing.T, r recipe) {
	issuer, tickets, invoices, faq := startIssuer(t), startTaskMaker(t), startTaskMaker(t), startTaskMaker(t)
	ca, with := r.runWithTLS("ISSUER="+issuer.URL, "TICKETS_URL="+tickets.URL, "INVOICES_URL="+invoices.URL, "FAQ_URL="+faq.URL)
	plain, machine, token := with(nil), with(issueCertificate(t, "robot", ca)), bearer(issuer.token("ann", nil))

	for _, c := range []struct {
		name  string
		agent *testAgent
		// The principals of a stranger, a token and a certificate; empty for a 401.
		want [3]string
	}{
		{ticketsAgent, tickets, [3]string{"", issuer.URL + "#ann", ""}},
		{invoicesAgent, invoices, [3]string{"", "", "CN=robot"}},
		{"support/faq", faq, [3]string{"(anonymous)", "(anonymous)", "(anonymous)"}},
	} {
		plain.awaitCard(r.base(c.name))
		for i, want := range c.want {
			call := func() reply {
				return []tlsCaller{plain, plain, machine}[i].rpc(r.base(c.name), "SendMessage", sendParams("x"), []http.Header{nobody, token, nobody}[i])
			}
			if want == "" {
				c.agent.wantNoCalls(t, func() { call().wantStatus(http.StatusUnauthorized) })
				continue
			}
			call().wantResult()
			wantEqual(t, c.name+" principal", c.agent.lastCall(t).Header.Get("X-A2A-Principal"), want)
		}
	}
	with(lookalikeCertificate(t, "robot")).wantNoConnection("from another CA", r.base(invoicesAgent))
}

func testMutualTLSRecipe(t *testing.T, r recipe) {
	agentCA, gatewayCA := issueCertificate(t, "agent CA", nil), issueCertificate(t, "gateway CA", nil)
	server := httptest.NewUnstartedServer(nil)
	addr := server.Listener.Addr().String()
	agent, err := exampleagent.New(exampleagent.Options{URL: "https://" + addr})
	check(t, err)
	server.Config.Handler, server.Config.ErrorLog = agent, log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{*issueCertificate(t, "invoices", agentCA)},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: poolOfCA(gatewayCA), MinVersion: tls.VersionTLS12,
	}
	server.StartTLS()
	t.Cleanup(server.Close)

	issuer := startIssuer(t)
	r.writeCertificate("agents-ca", agentCA)
	r.writeCertificate("gateway", issueCertificate(t, "gateway", gatewayCA))
	r.run("ISSUER="+issuer.URL, "INVOICES_URL="+server.URL)
	user := bearer(issuer.token("u", nil))
	client := r.client(invoicesAgent, user)
	check(t, getTask(t, client, send(t, client, "hello").ID))
	newTLSCaller(t, addr, agentCA, nil).wantNoConnection("going round the gateway", server.URL)

	// The gateway checks the agent too, and a reload reads the files again.
	r.writeCertificate("agents-ca", issueCertificate(t, "agent CA", nil))
	wantEqual(t, "exit code of reload", r.cli("reload", "--force", "--config", "Caddyfile").ExitCode, 0)
	r.sayHello(invoicesAgent, user).wantStatus(http.StatusBadGateway)
}
