package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

func TestSDKClientRunsATaskThroughItsLife(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	agents := map[string]*testAgent{
		"demo/own":      startAgent(t, exampleagent.Options{}),
		"demo/verbatim": startAgent(t, exampleagent.Options{URL: g.base("demo/verbatim")}),
	}
	g.start(basicAuth + "agent demo/own " + agents["demo/own"].URL + "\nagent demo/verbatim " + agents["demo/verbatim"].URL)

	for name := range agents {
		t.Run(name, func(t *testing.T) {
			client := g.in(t).client(name, owner)
			wantEqual(t, "echo", artifactText(send(t, client, "hello")), "hello")

			events, err := openStream(t, client.SendStreamingMessage(t.Context(), message("count 3"))).rest()
			check(t, err)
			if len(events) != 6 || stateOf(events[5]) != a2a.TaskStateCompleted {
				t.Fatalf("want submitted, working, three artifacts and completed, got %v", events)
			}

			question := send(t, client, "state input-required")
			wantEqual(t, "state", question.Status.State, a2a.TaskStateInputRequired)
			answered := sendRequest(t, client, messageIn(question.ID, question.ContextID, "blue"))
			wantEqual(t, "task", answered.ID, question.ID)
			wantEqual(t, "state", answered.Status.State, a2a.TaskStateCompleted)

			followUp := messageIn("", question.ContextID, "and then?")
			followUp.Message.ReferenceTasks = []a2a.TaskID{question.ID}
			wantEqual(t, "context", sendRequest(t, client, followUp).ContextID, question.ContextID)

			running, stream := startWaiting(t, client)
			task, err := client.GetTask(t.Context(), &a2a.GetTaskRequest{ID: running.TaskID})
			check(t, err)
			wantEqual(t, "state", task.Status.State, a2a.TaskStateWorking)
			watcher := openStream(t, client.SubscribeToTask(t.Context(), &a2a.SubscribeToTaskRequest{ID: running.TaskID}))
			watcher.until(a2a.TaskStateWorking)
			_, err = client.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: running.TaskID})
			check(t, err)
			stream.until(a2a.TaskStateCanceled)
			watcher.until(a2a.TaskStateCanceled)

			_, err = client.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: answered.ID})
			wantError(t, "the agent's own error", err, a2a.ErrTaskNotCancelable)
		})
	}
}

func TestTaskStaysOwnedInEveryState(t *testing.T) {
	t.Parallel()
	g, _ := startEcho(t, "")
	client, intruder := g.client(echoAgent, owner), g.client(echoAgent, other)
	for name, state := range map[string]a2a.TaskState{
		"input-required": a2a.TaskStateInputRequired,
		"auth-required":  a2a.TaskStateAuthRequired,
		"failed":         a2a.TaskStateFailed,
		"rejected":       a2a.TaskStateRejected,
		"canceled":       a2a.TaskStateCanceled,
		"completed":      a2a.TaskStateCompleted,
	} {
		task := send(t, client, "state "+name)
		wantEqual(t, "state", task.Status.State, state)
		wantOwnedBy(t, task.ID, client, intruder)
	}
}

func TestLargeArtifactsArriveIntact(t *testing.T) {
	t.Parallel()
	g, _ := startEcho(t, "")
	client := g.client(echoAgent, owner)
	const size, rows = 3 << 20, 50_000

	task := send(t, client, fmt.Sprint("file ", size))
	if !bytes.Equal(task.Artifacts[0].Parts[0].Raw(), exampleagent.File(size)) {
		t.Error("the file was changed")
	}
	wantOwnedBy(t, task.ID, client, g.client(echoAgent, other))

	stream := openStream(t, client.SendStreamingMessage(t.Context(), message(fmt.Sprint("data ", rows))))
	stream.until(a2a.TaskStateWorking)
	table := stream.next().(*a2a.TaskArtifactUpdateEvent).Artifact.Parts[0].Data().(map[string]any)
	wantEqual(t, "rows", len(table["rows"].([]any)), rows)
	stream.until(a2a.TaskStateCompleted)
}

func TestBodiesPassUntouched(t *testing.T) {
	t.Parallel()
	const answer = "{ \"result\" : {\"task\":{\"contextId\":\"c\",\"x\":1.50,\"id\":\"t\\u002d1\"}},\r\n\"id\":\"\\u0061\", \"jsonrpc\":\"2.0\"}\n"
	agent := startScripted(t, plainCard, func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, answer) })
	g := frontAgent(t, agent, "")

	// A user's own payload may hold what a protocol object may not.
	const request = `{"params":{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"data":{"a":1,"a":2,"taskId":"x","n":1e400}}]}},
		"method":"SendMessage", "id":"\u0061", "jsonrpc":"2.0"}`
	got := do(t, http.MethodPost, g.base(echoAgent), request, owner, v1).wantStatus(http.StatusOK)
	wantEqual(t, "request", agent.lastCall(t).Body, request)
	wantEqual(t, "reply", got.Body, answer)
	rpc(t, g.base(echoAgent), "GetTask", idParams("t-1"), owner).wantResult()
}
