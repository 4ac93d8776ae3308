package e2e

import (
	"flag"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
)

var crashRounds = flag.Int("crash-rounds", 3, "how often TestKillLosesNoID kills the gateway")

func TestKillLosesNoID(t *testing.T) {
	t.Parallel()
	agent := startScripted(t, plainCard, func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("X-A2A-Method") {
		case "SendStreamingMessage":
			writeStream(w, "data: "+rpcResult(r, taskResult(string(a2a.NewTaskID()), a2a.NewContextID()))+"\n\n")
		default:
			answerWithNewTasks(w, r)
		}
	})
	g := frontAgent(t, agent, "")
	client := g.client(echoAgent, owner)
	random := rand.New(rand.NewPCG(1, 2))
	var all []a2a.TaskInfo
	for range *crashRounds {
		all = append(all, sendUntilKilled(t, g, client, 20+random.Int64N(80))...)
		g.restart()
		g.awaitPublished(echoAgent)
	}

	// A lost record stays lost, so one look at the end covers every round.
	for _, ids := range all {
		rpc(t, g.base(echoAgent), "GetTask", idParams(ids.TaskID), owner).wantResult()
		joined := rpc(t, g.base(echoAgent), "SendMessage", sendParams("hello", `"contextId":"`+ids.ContextID+`"`), other)
		wantEqual(t, "another user's send in the context", joined.rpcError().Code, rpcTaskNotFound)
	}
	t.Logf("%d kills lost none of %d task ids and %[2]d context ids", *crashRounds, len(all))
}

// sendUntilKilled returns the ids that clients got. The client that gets the
// last of count kills the gateway at once, while the others are in mid-call.
func sendUntilKilled(t *testing.T, g *gateway, client *a2aclient.Client, count int64) (got []a2a.TaskInfo) {
	t.Helper()
	var mu sync.Mutex
	var killed atomic.Bool
	note := func(event a2a.Event, err error) bool {
		if err != nil {
			if !killed.Load() {
				t.Errorf("before the kill: %v", err)
			}
			return false
		}
		mu.Lock()
		defer mu.Unlock()
		if got = append(got, event.TaskInfo()); int64(len(got)) == count {
			killed.Store(true)
			wantError(t, "kill", g.process.cmd.Process.Kill(), nil)
		}
		return true
	}
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for ok := true; ok; {
				ok = note(client.SendMessage(t.Context(), message("hello")))
			}
		})
		senders.Go(func() {
			for {
				for event, err := range client.SendStreamingMessage(t.Context(), message("hello")) {
					if !note(event, err) {
						return
					}
				}
			}
		})
	}
	senders.Wait()
	_ = g.process.wait(t) // "signal: killed"
	return got
}
