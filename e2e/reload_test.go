package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

func TestOwnershipSurvivesReloadsAndKill(t *testing.T) {
	t.Parallel()
	g, agent := startEcho(t, "")
	client, intruder := g.client(echoAgent, owner), g.client(echoAgent, other)
	var tasks []*a2a.Task

	for _, upset := range []func(){
		func() { g.reload(basicAuth + "max_body 1MiB" + declare(echoAgent, agent)) },
		func() { g.kill(); g.restart() },
		func() { g.stop(); g.restart() },
	} {
		tasks = append(tasks, send(t, client, "hello"))
		upset()
		g.awaitPublished(echoAgent)
		for _, task := range tasks {
			wantOwnedBy(t, task.ID, client, intruder)
			_, err := intruder.SendMessage(t.Context(), messageIn("", task.ContextID, "hello"))
			wantError(t, "joining the context", err, a2a.ErrTaskNotFound)
		}
	}
}

func TestSendInFlightDuringAReloadIsBound(t *testing.T) {
	t.Parallel()
	arrived, reloaded := make(chan struct{}), make(chan struct{})
	agent := startScripted(t, plainCard, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-A2A-Method") == "SendMessage" {
			close(arrived)
			<-reloaded
		}
		writeJSON(w, rpcResult(r, taskResult("t", "c")))
	})
	g := frontAgent(t, agent, "")
	client := g.client(echoAgent, owner)
	sent := make(chan error, 1)
	go func() {
		_, err := client.SendMessage(t.Context(), message("hello"))
		sent <- err
	}()
	receive(t, "the send to arrive", arrived)
	g.reload(basicAuth + declare(echoAgent, agent))
	close(reloaded)
	check(t, receive(t, "the reply", sent))
	rpc(t, g.base(echoAgent), "GetTask", idParams("t"), owner).wantResult()
}

func TestValidateBesideARunningServer(t *testing.T) {
	t.Parallel()
	g, agent := startEcho(t, "")
	client := g.client(echoAgent, owner)
	task := send(t, client, "hello")
	requests := len(agent.requests())

	result := g.cli("validate", "--config", "Caddyfile")
	wantEqual(t, "exit code", result.ExitCode, 0)
	wantContains(t, "output", result.Output, "Valid configuration")
	wantEqual(t, "requests to the agent", len(agent.requests()), requests)
	wantOwnedBy(t, task.ID, client, g.client(echoAgent, other))
}

func TestAdminAPIAddsAndRemovesAnAgent(t *testing.T) {
	t.Parallel()
	g, _ := startEcho(t, "")
	client := g.client(echoAgent, owner)
	task, stream := startWaiting(t, client)
	added := startAgent(t, exampleagent.Options{})
	const path = "/id/a2a/namespaces/team/agents/added"

	g.admin(http.MethodPut, path, fmt.Sprintf(`{"upstream":%q}`, added.URL)).wantStatus(http.StatusOK)
	_, addedStream := startWaiting(t, g.client("team/added", owner))
	wantEqual(t, "catalog", g.catalogued(), "demo/echo team/added")
	g.sayHello("team/added").wantStatus(http.StatusUnauthorized)

	refused := g.admin(http.MethodPut, "/id/a2a/namespaces/team/agents/Bad_Name", fmt.Sprintf(`{"upstream":%q}`, newAgent(t).URL))
	wantContains(t, "refusal", refused.Body, "error", "Bad_Name")
	g.sayHello("team/added", owner).wantResult()

	g.admin(http.MethodDelete, path, "").wantStatus(http.StatusOK)
	wantEqual(t, "catalog", g.catalogued(), echoAgent)
	eventually(t, "calls to be refused", func() bool { return g.sayHello("team/added", owner).Status == http.StatusNotFound })
	if _, err := addedStream.rest(); errors.Is(err, context.DeadlineExceeded) {
		t.Error("the removed agent's stream stayed open")
	}

	_, err := client.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: task.TaskID})
	check(t, err)
	stream.until(a2a.TaskStateCanceled)
}

func TestAbandonedSendDoesNotHoldUpAnExit(t *testing.T) {
	t.Parallel()
	g, agent := startEcho(t, "")
	conn, err := net.Dial("tcp", g.Addr)
	check(t, err)
	check(t, newRequest(t, http.MethodPost, g.base(echoAgent), rpcBody("SendMessage", sendParams("wait")), owner, v1).Write(conn))
	eventually(t, "the send to arrive", func() bool { return len(agent.calls()) > 0 })
	check(t, conn.Close())
	g.stop()
}
