package e2e

import (
	"bufio"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

func TestEachEventIsFlushedUnchanged(t *testing.T) {
	t.Parallel()
	update := `{"jsonrpc":"2.0","id":1,"result":{"statusUpdate":{"taskId":"t","contextId":"c","status":{"state":"TASK_STATE_WORKING"}}}}`
	events := []string{
		": keep-alive\n\n",
		"id: 1\r\nevent: message\r\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\r\ndata: \"result\":" + taskResult("t", "c") + "}\r\n\r\n",
		"data:" + update + "\n\n",
		": keep-alive\n\n",
		"data: " + update + strings.Repeat(" ", 100_000) + "\n\n",
		"data: " + update + "\r\n\r\n",
	}
	// The agent sends an event only when the client has read the one before.
	read := make(chan struct{}, 1)
	agent := startScripted(t, plainCard, func(w http.ResponseWriter, r *http.Request) {
		for _, event := range events {
			writeStream(w, event)
			select {
			case <-read:
			case <-r.Context().Done():
				return
			}
		}
	})
	g := newGateway(t)
	g.Site = nest("encode gzip", "minimum_length 1")
	g.start(basicAuth + declare(echoAgent, agent))
	g.awaitPublished(echoAgent)

	for _, encoding := range []string{"identity", "gzip"} {
		for _, body := range []string{rpcBody("SendStreamingMessage", sendParams("hello")), rpcBody("SubscribeToTask", idParams("t"))} {
			response := open(t, newRequest(t, http.MethodPost, g.base(echoAgent), body, owner, v1, header("Accept-Encoding", encoding)))
			wantContains(t, "type", response.Header.Get("Content-Type"), "text/event-stream")
			var stream io.Reader = response.Body
			if response.Header.Get("Content-Encoding") == "gzip" {
				var err error
				stream, err = gzip.NewReader(stream)
				check(t, err)
			}
			for _, event := range events {
				got := make([]byte, len(event))
				_, err := io.ReadFull(stream, got)
				check(t, err)
				wantEqual(t, "event", string(got), event)
				read <- struct{}{}
			}
			rest, err := io.ReadAll(stream)
			check(t, err)
			wantEqual(t, "bytes after the last event", string(rest), "")
		}
	}
}

func TestAgentThatCompressesOnRequestStillHasOwners(t *testing.T) {
	t.Parallel()
	agent := startScripted(t, plainCard, func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Accept-Encoding"), "br") {
			answerWithNewTasks(w, r)
			return
		}
		w.Header().Set("Content-Encoding", "br")
		writeJSON(w, "bytes that the gateway cannot read")
	})
	g := frontAgent(t, agent, "")
	task := g.sayHello(echoAgent, owner, header("Accept-Encoding", "br, gzip")).sentTask()
	rpc(t, g.base(echoAgent), "GetTask", idParams(task), owner).wantResult()
}

func TestKeepAlivesReachTheClient(t *testing.T) {
	t.Parallel()
	g := frontAgent(t, startAgent(t, exampleagent.Options{KeepAlive: 20 * time.Millisecond}), "")
	response := open(t, newRequest(t, http.MethodPost, g.base(echoAgent), rpcBody("SendStreamingMessage", sendParams("wait")), owner, v1))
	lines := bufio.NewScanner(response.Body)
	for seen := 0; seen < 3; {
		if !lines.Scan() {
			t.Fatalf("the stream ended: %v", lines.Err())
		}
		if lines.Text() == ": keep-alive" {
			seen++
		}
	}
}

func TestHangingUpOnABoundStreamReleasesTheAgent(t *testing.T) {
	t.Parallel()
	released := make(chan struct{})
	agent := startScripted(t, plainCard, func(w http.ResponseWriter, r *http.Request) {
		writeStream(w, "data: "+rpcResult(r, taskResult("t", "c"))+"\n\n")
		<-r.Context().Done()
		close(released)
	})
	_, stream := startWaiting(t, frontAgent(t, agent, "").client(echoAgent, owner))
	stream.hangUp()
	receive(t, "the agent's request to end", released)
}
