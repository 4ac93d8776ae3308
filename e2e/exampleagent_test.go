package e2e

import (
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

// The control for the ownership tests: without the gateway, a second user gets in.
func TestBareAgentLetsAnyoneAtATask(t *testing.T) {
	t.Parallel()
	all := []exampleagent.Interface{exampleagent.JSONRPC, exampleagent.REST, exampleagent.GRPC, exampleagent.JSONRPC03, exampleagent.REST03}
	for _, tenant := range []string{"", "team"} {
		agent := startAgent(t, exampleagent.Options{Interfaces: all, Tenant: tenant})
		for _, via := range all {
			t.Run(via.String()+" "+tenant, func(t *testing.T) {
				task, stream := startWaiting(t, newClient(t, agent.URL, owner, via))
				intruder := newClient(t, agent.URL, other, via)
				check(t, getTask(t, intruder, task.TaskID))
				_, err := intruder.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: task.TaskID})
				check(t, err)
				stream.until(a2a.TaskStateCanceled)
				wantEqual(t, "echo", artifactText(sendRequest(t, intruder, messageIn("", task.ContextID, "count 3"))), "123")
			})
		}
	}
}
