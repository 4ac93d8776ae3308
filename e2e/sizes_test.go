package e2e

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

const mebibyte = 1 << 20

func paddedTo(size int, text string) string { return text + strings.Repeat(" ", size-len(text)) }

func TestBodyDeclaredTooLargeIsNeverAskedFor(t *testing.T) {
	t.Parallel()
	g, _ := startEcho(t, "max_body 4KiB")
	g.beginUpload(owner, 4097, "Expect: 100-continue").answer(t).wantStatus(http.StatusRequestEntityTooLarge)
}

func TestAgentsErrorPassesUpToOneMebibyte(t *testing.T) {
	t.Parallel()
	g := frontAgent(t, startScripted(t, plainCard, func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.Header.Get("Size"))
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, paddedTo(size, `{"jsonrpc":"2.0","id":1,"error":{"code":-32005,"message":"no pictures"}}`))
	}), "")
	for size, want := range map[int]string{mebibyte: "no pictures", mebibyte + 1: "the agent answered 400"} {
		got := g.sayHello(echoAgent, owner, header("Size", strconv.Itoa(size))).wantStatus(http.StatusBadRequest)
		wantContains(t, "the message", got.rpcError().Message, want)
	}
}

func TestCardMayHaveOneMebibyteOfUTF8(t *testing.T) {
	t.Parallel()
	agent, fetcher := startScripted(t, plainCard, nil), startCardFetcher(t)
	g, card := frontAgent(t, agent, nest("card", "refresh 1h")), agent.servedCard()
	agent.setCard(paddedTo(mebibyte, card))
	wantEqual(t, "state at the limit", g.refreshed(echoAgent).State, "published")
	fetcher.askForCard("found", agent.URL)

	for _, c := range []struct{ card, cause string }{
		{paddedTo(mebibyte+1, card), "larger than 1 MiB"},
		{strings.Replace(card, "Scripted", "Caf\xe9", 1), "not UTF-8"},
		{inUTF16LE(card), "not UTF-8"},
	} {
		agent.setCard(c.card)
		wantContains(t, "the reason", g.refreshed(echoAgent).Reason, c.cause)
		wantContains(t, "fetch-card's warnings", fetcher.askForCard("no_card", agent.URL).warningText(), c.cause)
	}

	keys := g.writeFile("keys.json", paddedTo(mebibyte+1, jwksOfCardKeys(t, newCardKey(t, "k"))))
	refused := g.load(g.caddyfile(basicAuth + declare(echoAgent, agent, nest("card", "trust "+keys))))
	wantContains(t, "a large key set", refused.wantStatus(http.StatusBadRequest).Body, "larger than 1 MiB")
}

func TestHugeCardIsNotReadToItsEnd(t *testing.T) {
	t.Parallel()
	const mebibytes = 100 // far more than sockets hold
	for name, fetch := range map[string]func(*testing.T, *testAgent){
		"card cache": func(t *testing.T, agent *testAgent) { startGateway(t, basicAuth+declare(echoAgent, agent)) },
		"fetch-card": func(t *testing.T, agent *testAgent) { startCardFetcher(t).askForCard("no_card", agent.URL) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sent := make(chan int, 1)
			fetch(t, startScripted(t, "", func(w http.ResponseWriter, _ *http.Request) {
				n, filler := 0, paddedTo(mebibyte, "")
				for ; n < mebibytes; n++ {
					if _, err := io.WriteString(w, filler); err != nil {
						break
					}
				}
				select {
				case sent <- n:
				default:
				}
			}))
			if n := receive(t, "the agent to stop sending", sent); n == mebibytes {
				t.Errorf("the gateway took all %d MiB", n)
			}
		})
	}
}

func TestTaskOfAReplyOverMaxReplyIsStillOwned(t *testing.T) {
	t.Parallel()
	g := frontAgent(t, startScripted(t, plainCard, func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, rpcResult(r, `{"task":{"id":"large","contextId":"c","metadata":{"a":"`+paddedTo(mebibyte, "")+`"}}}`))
	}), "max_reply 64KiB")
	wantContains(t, "the error", g.sayHello(echoAgent, owner).wantStatus(http.StatusBadGateway).rpcError().Message, "max_reply")
	rpc(t, g.base(echoAgent), "CancelTask", idParams("large"), owner).wantResult()
	wantEqual(t, "another user's cancel", rpc(t, g.base(echoAgent), "CancelTask", idParams("large"), other).rpcError().Code, rpcTaskNotFound)
}
