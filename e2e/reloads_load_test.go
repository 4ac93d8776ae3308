package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// tickingAgent answers a send with the task that its text names. A stream gets
// that task, and then one numbered event for each tick.
type tickingAgent struct {
	ticks []chan struct{}
}

func newTickingAgent(ticks int) tickingAgent {
	a := tickingAgent{make([]chan struct{}, ticks)}
	for i := range a.ticks {
		a.ticks[i] = make(chan struct{})
	}
	return a
}

func tickEvent(id string, tick int) string {
	return fmt.Sprintf(`data: {"jsonrpc":"2.0","id":1,"result":{"artifactUpdate":{"taskId":%q,"contextId":%[1]q,"artifact":{"artifactId":"a","parts":[{"text":"%d"}]}}}}`+"\n\n", id, tick)
}

func firstTickEvent(id string) string {
	return `data: {"jsonrpc":"2.0","id":1,"result":` + taskResult(id, id) + "}\n\n"
}

func (a tickingAgent) serve(w http.ResponseWriter, r *http.Request) {
	var call struct {
		Params struct {
			Message struct{ Parts [1]struct{ Text string } }
		}
	}
	_ = json.NewDecoder(r.Body).Decode(&call) // the client checks the id
	id := call.Params.Message.Parts[0].Text
	if r.Header.Get("X-A2A-Method") != "SendStreamingMessage" {
		writeJSON(w, `{"jsonrpc":"2.0","id":1,"result":`+taskResult(id, id)+"}")
		return
	}
	writeStream(w, firstTickEvent(id))
	for i, tick := range a.ticks {
		select {
		case <-tick:
			writeStream(w, tickEvent(id, i))
		case <-r.Context().Done():
			return
		}
	}
}

// strictCaller hides nothing: it sends each request once, and notes those that
// got no response at all.
type strictCaller struct {
	t         *testing.T
	transport *http.Transport
	serial    atomic.Int64

	answered, dropped sync.Map // by the Request-Number header
}

// post returns the request's number, which is also its text, and the response.
// After a dropped connection it tries again under a new number.
func (c *strictCaller) post(url, method string, params func(id string) string) (string, *http.Response) {
	for c.t.Context().Err() == nil {
		id := fmt.Sprint("n", c.serial.Add(1))
		r := newRequest(c.t, http.MethodPost, url, rpcBody(method, params(id)), owner, v1, header("Request-Number", id))
		r.GetBody = nil // or net/http would send some again by itself
		response, err := c.transport.RoundTrip(r)
		if err == nil {
			c.answered.Store(id, true)
			return id, response
		}
		c.dropped.Store(id, true)
	}
	return "", &http.Response{Body: http.NoBody}
}

func (c *strictCaller) wantResult(url, method string, params func(id string) string) string {
	id, response := c.post(url, method, params)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK || !strings.Contains(string(body), `"result"`) {
		c.t.Errorf("%s %s: status %d, %v: %s", method, id, response.StatusCode, err, body)
	}
	return id
}

func countEntries(m *sync.Map) (n int) {
	for range m.Range {
		n++
	}
	return n
}

// footprint returns the gateway's goroutines, with their stacks, and its open
// descriptors, or zero where the system does not list them.
func (g *gateway) footprint() (goroutines, descriptors int, stacks string) {
	g.t.Helper()
	stacks = get(g.t, "http://"+g.AdminAddr+"/debug/pprof/goroutine?debug=1", header("Connection", "close")).wantStatus(http.StatusOK).Body
	_, err := fmt.Sscanf(stacks, "goroutine profile: total %d", &goroutines)
	check(g.t, err)
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", g.process.cmd.Process.Pid))
	if !errors.Is(err, os.ErrNotExist) {
		check(g.t, err)
	}
	return goroutines, len(files), stacks
}

func TestReloadsUnderLoadLoseNothing(t *testing.T) {
	t.Parallel()
	var http1, http2 http.Protocols
	http1.SetHTTP1(true)
	http2.SetUnencryptedHTTP2(true)
	for name, protocols := range map[string]*http.Protocols{"HTTP1": &http1, "HTTP2": &http2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			reloadUnderLoad(t, protocols)
		})
	}
}

func reloadUnderLoad(t *testing.T, protocols *http.Protocols) {
	const reloads, streams, callers = 100, 200, 4
	ticker := newTickingAgent(reloads)
	agent := startScripted(t, plainCard, ticker.serve)
	block := basicAuth + nest("card", "refresh 1h") + declare(echoAgent, agent)
	g := newGateway(t)
	g.Site = "respond /plain `{\"result\":0}`"
	g.start(block)
	g.awaitPublished(echoAgent)
	g.reload(block)
	goroutines, descriptors, _ := g.footprint()
	fetches := len(agent.cardFetches())

	transport := &http.Transport{Protocols: protocols, MaxIdleConnsPerHost: 2 * callers}
	calls, control := &strictCaller{t: t, transport: transport}, &strictCaller{t: t, transport: transport}
	text := func(id string) string { return sendParams(id) }
	var working sync.WaitGroup
	t.Cleanup(working.Wait)
	var events atomic.Int64
	watch := func() {
		id, response := calls.post(g.base(echoAgent), "SendStreamingMessage", text)
		body := bufio.NewReader(response.Body)
		_, err := body.Peek(1)
		check(t, err)
		working.Go(func() {
			defer func() { _ = response.Body.Close() }()
			var want strings.Builder
			want.WriteString(firstTickEvent(id))
			for tick := range reloads {
				want.WriteString(tickEvent(id, tick))
			}
			got, err := io.ReadAll(body)
			if err != nil || string(got) != want.String() {
				t.Errorf("stream %s: %v, with %d of %d bytes", id, err, len(got), want.Len())
			}
			events.Add(int64(strings.Count(string(got), "\n\n")))
		})
	}
	for range streams {
		watch()
	}

	load, stopLoad := context.WithCancel(t.Context())
	defer stopLoad()
	for range callers {
		working.Go(func() {
			for load.Err() == nil {
				task := calls.wantResult(g.base(echoAgent), "SendMessage", text)
				calls.wantResult(g.base(echoAgent), "GetTask", func(string) string { return idParams(task) })
				control.wantResult(g.URL+"/plain", "GetTask", idParams)
			}
		})
	}
	for i := range reloads {
		watch() // so that every config has a stream
		g.reload(block + fmt.Sprint("max_streams ", 1000+i))
		get(t, g.base(echoAgent)).wantStatus(http.StatusOK)
		close(ticker.ticks[i])
	}
	stopLoad()
	working.Wait()

	arrived := agent.calls()
	for _, call := range arrived {
		if _, dropped := calls.dropped.Load(call.Header.Get("Request-Number")); dropped {
			t.Errorf("a request that got no response reached the agent: %s", call.Body)
		}
	}
	wantEqual(t, "calls that reached the agent", len(arrived), countEntries(&calls.answered))
	wantEqual(t, "card fetches", len(agent.cardFetches()), fetches)
	t.Logf("%d events; %d calls answered and %d dropped unread; without a2a, %d answered and %d dropped", events.Load(),
		len(arrived), countEntries(&calls.dropped), countEntries(&control.answered), countEntries(&control.dropped))

	transport.CloseIdleConnections()
	g.reload(block) // as before the baseline, which has no idle connection to the agent
	const slack = 3 // the measuring connection, and timers that happen to run
	var nowGoroutines, nowDescriptors int
	var stacks string
	defer func() {
		t.Logf("goroutines: %d, then %d; descriptors: %d, then %d", goroutines, nowGoroutines, descriptors, nowDescriptors)
		if t.Failed() {
			t.Logf("%.4000s", stacks)
		}
	}()
	eventually(t, "goroutines and descriptors to return to their baseline", func() bool {
		nowGoroutines, nowDescriptors, stacks = g.footprint()
		return nowGoroutines <= goroutines+slack && nowDescriptors <= descriptors+slack
	})
}
