package e2e

import (
	"net/http"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

func TestMaxStreams(t *testing.T) {
	t.Parallel()
	agent, second := startAgent(t, exampleagent.Options{}), startAgent(t, exampleagent.Options{})
	block := basicAuth + "max_streams 2" + declare(echoAgent, agent) + declare("demo/second", second)
	g := startGateway(t, block)
	client := g.client(echoAgent, owner)
	task, ending := startWaiting(t, client)
	kept, leaving := startWaiting(t, g.client("demo/second", owner))

	wantFull := func() {
		t.Helper()
		second.wantNoCalls(t, func() {
			for method, params := range map[string]string{"SendStreamingMessage": sendParams("hello"), "SubscribeToTask": idParams(kept.TaskID)} {
				refused := rpc(t, g.base("demo/second"), method, params, owner).wantStatus(http.StatusTooManyRequests)
				wantContains(t, method, refused.rpcError().Message, "max_streams")
				wantEqual(t, "Retry-After", refused.Header.Get("Retry-After"), "1")
			}
		})
	}
	takeFreedPlace := func() {
		t.Helper()
		eventually(t, "a place for a stream", func() bool {
			response := open(t, newRequest(t, http.MethodPost, g.base("demo/second"), rpcBody("SubscribeToTask", idParams(kept.TaskID)), v1, owner)) // open until the test ends
			return response.StatusCode == http.StatusOK
		})
		wantFull()
	}
	wantFull()
	send(t, client, "a call that is no stream")
	startWaiting(t, g.client(echoAgent, other))

	g.reload(block)
	wantFull()

	// Both streams are the earlier config's. The agent ends one, the client the other.
	_, err := client.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: task.TaskID})
	check(t, err)
	_, err = ending.rest()
	check(t, err)
	takeFreedPlace()
	leaving.hangUp()
	takeFreedPlace()
}

func TestFailedStreamsGiveTheirPlaceBack(t *testing.T) {
	t.Parallel()
	g, agent := startEcho(t, "max_streams 1")
	for range 2 {
		wantEqual(t, "an unknown task", rpc(t, g.base(echoAgent), "SubscribeToTask", idParams("unknown"), owner).rpcError().Code, rpcTaskNotFound)
	}
	agent.stop()
	for range 2 {
		rpc(t, g.base(echoAgent), "SendStreamingMessage", sendParams("hello"), owner).wantStatus(http.StatusBadGateway)
	}
}
