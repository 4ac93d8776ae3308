package e2e

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
)

// startTLSReceiver returns a receiver, and its URL behind a certificate from ca.
func startTLSReceiver(t testing.TB, ca *tls.Certificate) (receiver *testAgent, url string) {
	t.Helper()
	receiver = startReceiver(t)
	server := httptest.NewUnstartedServer(receiver)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{*issueCertificate(t, "webhook", ca)}, MinVersion: tls.VersionTLS12}
	server.StartTLS()
	t.Cleanup(server.Close)
	return receiver, server.URL + hookPath
}

// Go does not take its roots from SSL_CERT_FILE on every system.
func TestRelayDeliversOverTLSOnlyToATrustedCertificate(t *testing.T) {
	t.Parallel()
	agent, ca, g := startNamingAgent(t), issueCertificate(t, "webhook CA", nil), newGateway(t)
	g.writeCertificate("roots", ca)
	g.Env = []string{"SSL_CERT_FILE=" + filepath.Join(g.Dir, "roots.crt"), "SSL_CERT_DIR=" + t.TempDir()}
	g.start(relayBlock + declare(echoAgent, agent))
	g.awaitPublished(echoAgent)

	trusted, url := startTLSReceiver(t, ca)
	registerWebhook(g, agent, "trusted", url).notify("trusted", "trusted").wantStatus(http.StatusNoContent)
	delivery := trusted.lastCall(t)
	wantEqual(t, "the path", delivery.Path, hookPath)
	wantEqual(t, "the payload", delivery.Body, notification("trusted", "trusted"))
	wantEqual(t, "the client's token", delivery.Header.Get("A2A-Notification-Token"), hookToken)

	impostor, url := startTLSReceiver(t, issueCertificate(t, "webhook CA", nil))
	impostor.wantNoCalls(t, func() {
		registerWebhook(g, agent, "untrusted", url).notify("untrusted", "untrusted").wantStatus(http.StatusBadGateway)
	})
	g.awaitLog("push notification not delivered", "unknown authority")
	wantLacks(t, "the log", g.logText(), "client-secret")
}
