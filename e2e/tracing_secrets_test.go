package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

// wantUnrecorded stops the gateway, so that it has written everything, and
// looks for secrets in its log, metrics and spans.
func wantUnrecorded(t *testing.T, g *gateway, spans *spanCollector, secrets ...string) {
	t.Helper()
	metrics := g.admin(http.MethodGet, "/metrics", "").Body
	g.stop()
	for _, record := range []struct{ name, text, sign string }{
		{"log", g.logText(), "upstream roundtrip"},
		{"log", g.logText(), `"a2a":{`},
		{"metrics", metrics, "caddy_a2a_calls_total"},
		{"spans", spans.raw(), "a2a.task.id"},
	} {
		wantContains(t, "the "+record.name, record.text, record.sign)
		for _, secret := range secrets {
			if i := strings.Index(record.text, secret); i >= 0 {
				t.Errorf("%q is in the %s: %q", secret, record.name, record.text[max(0, i-500):min(len(record.text), i+200)])
			}
		}
	}
}

func newTalkativeGateway(t *testing.T) (*gateway, *spanCollector) {
	t.Helper()
	g := newGateway(t)
	g.Global, g.Site = "debug\nmetrics", "log"
	return g, collectSpans(g)
}

func TestContentAndCredentialsAreNeverRecorded(t *testing.T) {
	t.Parallel()
	const private = "PRIVATE-"
	g, spans := newTalkativeGateway(t)
	g.Env = append(g.Env, "KEY="+private+"key", "EXCHANGE_SECRET="+private+"client")
	// These agents repeat the caller's words in what they get wrong.
	faulty := startScripted(t, plainCard, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "session="+private+"cookie")
		switch r.Header.Get("X-Fault") {
		case "status":
			http.Error(w, private+"trace", http.StatusInternalServerError)
		case "garbled":
			writeJSON(w, private+"text")
		case "error":
			writeJSON(w, `{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"`+private+`text"}}`)
		case "state":
			writeJSON(w, rpcResult(r, strings.Replace(taskResult("task", "context"), "TASK_STATE_WORKING", private+"text", 1)))
		}
	})
	tokens := startScripted(t, "", func(w http.ResponseWriter, r *http.Request) {
		if subject := r.FormValue("subject_token"); strings.HasSuffix(subject, "denied") {
			http.Error(w, `{"error":"invalid_grant","error_description":"`+subject+`"}`, http.StatusBadRequest)
			return
		}
		writeJSON(w, `{"access_token":"`+private+`exchanged","token_type":"bearer","expires_in":60}`)
	})
	anyBearer := nest("authenticate", "vars user caller") + "principal {vars.user}"
	g.start(isolationBlock(startAgent(t, exampleagent.Options{Interfaces: pushInterfaces, Push: true})) +
		declare("demo/faulty", faulty, "credentials passthrough", nest("card", "header X-Card-Key {env.KEY}")) +
		declare("demo/static", startAgent(t, exampleagent.Options{APIKey: private + "key"}), "credentials static X-Api-Key {env.KEY}", nest("card", "header X-Api-Key {env.KEY}")) +
		declare("demo/bearer", startAgent(t, exampleagent.Options{}), anyBearer, "credentials bearer") +
		declare("demo/exchange", startAgent(t, exampleagent.Options{}), anyBearer,
			nest("credentials exchange", "token_url "+tokens.URL, "client_id gateway", "client_secret {env.EXCHANGE_SECRET}")))
	g.awaitPublished("demo/faulty")

	receiver := startReceiver(t)
	for _, via := range pushInterfaces {
		client, request := newClient(t, g.base(echoAgent), owner, via), message(private+"text")
		request.Message.Metadata = map[string]any{private + "name": private + "value"}
		request.Config = &a2a.SendMessageConfig{PushConfig: &a2a.PushConfig{URL: receiver.URL + "/" + private + "path", Token: private + "token"}}
		task := sendRequest(t, client, request)
		wantEqual(t, "the echo", artifactText(task), private+"text")
		check(t, getTask(t, client, task.ID))
		openStream(t, client.SendStreamingMessage(t.Context(), message(private+"text"))).until(a2a.TaskStateCompleted)
	}
	for _, agent := range []string{"demo/bearer", "demo/exchange"} {
		send(t, g.client(agent, bearer(private+"bearer")), private+"text")
	}
	send(t, g.client("demo/static", owner), private+"text")
	g.sayHello("demo/exchange", bearer(private+"denied")).wantStatus(http.StatusForbidden)
	g.sayHello(echoAgent, bearer(private+"wrong")).wantStatus(http.StatusUnauthorized)
	g.sayHello(echoAgent, basic("owner", private+"wrong")).wantStatus(http.StatusUnauthorized)
	for _, fault := range []string{"status", "garbled", "error", "state"} {
		rpc(t, g.base("demo/faulty"), "SendMessage", sendParams(private+"text"), owner, header("X-Fault", fault, "Cookie", "session="+private+"cookie"))
	}
	wantEqual(t, "the faulty agent's calls", len(faulty.calls()), 4)
	for _, body := range []string{private + "text", rpcBody(private+"method", "{}"), rpcBody("SendMessage", `{"message":"`+private+`text"}`)} {
		do(t, http.MethodPost, g.base(echoAgent), body, owner).rpcError()
	}
	wantUnrecorded(t, g, spans, private, password, strings.TrimPrefix(owner.Get("Authorization"), "Basic "))
}

func TestRelayedNotificationsAndTheirCredentialsAreNeverRecorded(t *testing.T) {
	t.Parallel()
	const private = "PRIVATE-"
	g, spans := newTalkativeGateway(t)
	agent := startAgent(t, exampleagent.Options{Push: true})
	g.start(basicAuth + nest("webhooks", "allow 127.0.0.1", "relay") + declare(echoAgent, agent))
	secrets := []string{private}
	for outcome, status := range map[string]int{"ok": http.StatusOK, "undelivered": http.StatusGone} {
		receiver := startScripted(t, "", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, private+"answer", status) })
		request := message(private + "text")
		request.Config = &a2a.SendMessageConfig{PushConfig: &a2a.PushConfig{
			URL: receiver.URL + "/" + private + "path?" + private + "query", Token: private + "token",
			Auth: &a2a.PushAuthInfo{Scheme: "Bearer", Credentials: private + "credentials"},
		}}
		task := sendRequest(t, g.client(echoAgent, owner), request)
		spans.awaitCall("PushNotification", task.ID).wantLinkTo(t, spans.awaitCall("SendMessage", task.ID))
		g.awaitLog("handled push notification", string(task.ID), `"principal":"owner"`, `"outcome":"`+outcome+`"`)

		var forwarded struct{ Params a2a.SendMessageRequest }
		reply{Body: agent.lastCall(t).Body, t: t}.decode(&forwarded)
		callback := forwarded.Params.Config.PushConfig
		if callback.Token != "" {
			secrets = append(secrets, callback.Token)
		}
		if callback.Auth != nil {
			secrets = append(secrets, callback.Auth.Credentials)
		}
	}
	if len(secrets) == 1 {
		t.Fatal("the agent got no credential for its callback")
	}
	wantUnrecorded(t, g, spans, secrets...)
}

// Caddy hides only the standard credential headers. This is the filter that
// docs/telemetry.md gives for others.
func TestLogFilterHidesAnAPIKeyHeader(t *testing.T) {
	t.Parallel()
	g, spans := newTalkativeGateway(t)
	g.Global += nest("log default", nest("format filter", "request>headers>X-Api-Key delete"))
	g.start(basicAuth + declare(echoAgent, startAgent(t, exampleagent.Options{})))
	g.awaitPublished(echoAgent)
	spans.awaitCall("SendMessage", g.sayHello(echoAgent, owner, header("X-Api-Key", "PRIVATE-key")).sentTask())
	wantUnrecorded(t, g, spans, "PRIVATE-")
}
