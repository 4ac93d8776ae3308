package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// Caddy itself would close these connections after two minutes, which is longer than patience.
func TestConnectionsAreKeptOnlyForAnAgentThatIsCalled(t *testing.T) {
	t.Parallel()
	var opened, closed atomic.Int32
	agent := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			writeJSON(w, cardFor("Quiet", "http://"+r.Host))
			return
		}
		answerWithNewTasks(w, r)
	}))
	agent.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			opened.Add(1)
		case http.StateClosed:
			closed.Add(1)
		default:
		}
	}
	agent.Start()
	t.Cleanup(agent.Close)
	allClosed := func() bool { return closed.Load() == opened.Load() }

	block := basicAuth + nest("card", "refresh 1h") + "agent " + echoAgent + " " + agent.URL
	g := startGateway(t, block)
	g.awaitPublished(echoAgent)
	eventually(t, "the first fetch's connection to close", allClosed)

	// net/http may drop a connection for reasons of its own, so once is enough.
	eventually(t, "a call's connection to outlast a fetch", func() bool {
		g.sayHello(echoAgent, owner).wantResult()
		before := opened.Load()
		g.refreshed(echoAgent)
		g.sayHello(echoAgent, owner).wantResult()
		return opened.Load() == before
	})
	g.refreshed(echoAgent)
	g.refreshed(echoAgent)
	eventually(t, "the connections to close after two fetches with no call between", allClosed)

	g.sayHello(echoAgent, owner).wantResult()
	g.reload(block)
	eventually(t, "the old config's connections to close", allClosed)
}
