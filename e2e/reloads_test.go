package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

func TestReloadKeepsCardsAndFetchesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	steady, down, changed := startScripted(t, plainCard, nil), startScripted(t, plainCard, nil), startScripted(t, plainCard, nil)
	common := basicAuth + nest("card", "refresh 1h") + declare("a/steady", steady) + declare("a/down", down)
	g := startGateway(t, common+declare("a/changed", changed))
	g.awaitPublished("a/steady", "a/down", "a/changed")
	down.stop()
	before, fetches := get(t, g.base("a/down")), len(steady.cardFetches())

	for i := range 3 {
		name := fmt.Sprint("Edition ", i)
		changed.setCard(cardFor(name, "$URL"))
		g.reload(common + declare("a/changed", changed, nest("card", fmt.Sprint("header X-Key ", i))))
		wantEqual(t, "catalog", g.catalogued(), "a/changed a/down a/steady")
		after := get(t, g.base("a/down")).wantStatus(http.StatusOK)
		for _, validator := range []string{"ETag", "Last-Modified"} {
			wantEqual(t, validator, after.Header.Get(validator), before.Header.Get(validator))
		}
		g.awaitCardNamed("a/changed", name)
	}
	wantEqual(t, "fetches of the unchanged card", len(steady.cardFetches()), fetches)
}

func TestStreamOutlastsTheGracePeriodOfAReload(t *testing.T) {
	t.Parallel()
	agent := startAgent(t, exampleagent.Options{})
	g := newGateway(t)
	g.Global = "grace_period 10ms"
	g.start(basicAuth + declare(echoAgent, agent))
	client := g.client(echoAgent, owner)
	task, stream := startWaiting(t, client)
	g.reload(basicAuth + declare(echoAgent, agent))
	g.awaitLog("server graceful shutdown", "timeout")
	_, err := client.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: task.TaskID})
	check(t, err)
	stream.until(a2a.TaskStateCanceled)
}

func TestFailedReloadChangesNothing(t *testing.T) {
	t.Parallel()
	kept, removed := startAgent(t, exampleagent.Options{}), startAgent(t, exampleagent.Options{})
	common := basicAuth + nest("card", "refresh 1h")
	g := startGateway(t, common+declare(echoAgent, kept)+declare("demo/removed", removed))
	waiting := map[string]*eventStream{}
	tasks := map[string]a2a.TaskInfo{}
	for _, name := range []string{echoAgent, "demo/removed"} {
		tasks[name], waiting[name] = startWaiting(t, g.client(name, owner))
		g.refreshed(name) // its card is stored by now
	}
	card := get(t, g.base(echoAgent)).Body

	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer func() { _ = taken.Close() }()
	_, takenPort, _ := strings.Cut(taken.Addr().String(), ":")
	stranger := startScripted(t, cardFor("Stranger", "$URL"), nil)
	next := common + declare(echoAgent, stranger) + declare("demo/removed", removed, "disabled")

	wantContains(t, "failure to provision", g.load(g.caddyfile(next+"signing_key missing.pem")).Body, "error", "missing.pem")
	for range 16 { // apps start in any order, and ours must get to be before the HTTP app
		wantContains(t, "failure to start", g.load(g.caddyfile(next)+"http://:"+takenPort+" {\nrespond ok\n}\n").Body, "address already in use")
	}

	wantEqual(t, "requests to the upstream of the failed config", len(stranger.requests()), 0)
	wantEqual(t, "log entries about a withdrawal", len(g.logs("agent disabled")), 0)
	eventually(t, "the old catalog", func() bool { return g.catalogued() == "demo/echo demo/removed" })
	for name, stream := range waiting {
		wantEqual(t, name, g.apiStatus(name).State, "published")
		_, err := g.client(name, owner).CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: tasks[name].TaskID})
		check(t, err)
		stream.until(a2a.TaskStateCanceled)
	}
	kept.stop()
	g.stop()
	g.restart()
	wantEqual(t, "the stored card", awaitCard(t, g.base(echoAgent)).Body, card)
}

func TestReloadKeepsAStoreThatWorks(t *testing.T) {
	t.Parallel()
	g, agent := startEcho(t, "")
	client := g.client(echoAgent, owner)
	task := send(t, client, "hello")
	g.Global = nest("a2a", "store file "+g.writeFile("no-directory", "text")+"/store")
	wantContains(t, "the refusal", g.load(g.caddyfile(basicAuth+declare(echoAgent, agent))).Body, "opening the new ownership store")
	eventually(t, "the old config to serve alone", func() bool { return getTask(t, client, task.ID) == nil })
}

func TestCutoverFromObserveToEnforce(t *testing.T) {
	t.Parallel()
	agent := startAgent(t, exampleagent.Options{})
	direct := newClient(t, agent.URL, nobody, exampleagent.JSONRPC)
	read, continued := send(t, direct, "hello"), send(t, direct, "state input-required")

	g := frontAgent(t, agent, "ownership observe")
	client, intruder := g.client(echoAgent, owner), g.client(echoAgent, other)
	check(t, getTask(t, client, read.ID))
	g.awaitLog("ownership would refuse this call", string(read.ID))
	sendRequest(t, client, messageIn(continued.ID, continued.ContextID, "hello"))
	fresh := send(t, client, "hello")

	g.reload(basicAuth + declare(echoAgent, agent))
	eventually(t, "ownership to be enforced", func() bool { return getTask(t, intruder, fresh.ID) != nil })
	wantOwnedBy(t, fresh.ID, client, intruder)
	wantOwnedBy(t, continued.ID, client, intruder)
	wantError(t, "a task that was only read", getTask(t, client, read.ID), a2a.ErrTaskNotFound)
}

func TestWithdrawalEndsStreamsOfEveryConfig(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"removed", "disabled"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			interfaces := []exampleagent.Interface{exampleagent.JSONRPC, exampleagent.REST.At("/rest"), exampleagent.JSONRPC03.At("/old")}
			agent := startAgent(t, exampleagent.Options{Interfaces: interfaces})
			others := basicAuth + declare("demo/stays", startAgent(t, exampleagent.Options{}))
			g := startGateway(t, others+declare(echoAgent, agent))
			bystander := g.client("demo/stays", owner)
			stays, staying := startWaiting(t, bystander)
			var streams []*eventStream
			var task a2a.TaskInfo
			for _, via := range interfaces {
				var stream *eventStream
				task, stream = startWaiting(t, newClient(t, g.base(echoAgent), owner, via))
				streams = append(streams, stream)
				g.reload(others + declare(echoAgent, agent))
			}

			if how == "removed" {
				g.reload(others)
			} else {
				g.reload(others + declare(echoAgent, agent, "disabled"))
			}
			for i, stream := range streams {
				_, err := stream.rest()
				wantContains(t, "the end of the stream on "+interfaces[i].String(), fmt.Sprint(err), "withdrawn")
			}
			_, err := bystander.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: stays.TaskID})
			check(t, err)
			staying.until(a2a.TaskStateCanceled)

			g.reload(others + declare(echoAgent, agent))
			wantOwnedBy(t, task.TaskID, g.client(echoAgent, owner), g.client(echoAgent, other))
			startWaiting(t, g.client(echoAgent, owner))
		})
	}
}

func TestWithdrawalCutsAnEventThatNeverEnds(t *testing.T) {
	t.Parallel()
	agent := startHalfEventAgent(t, nil)
	g := newGateway(t)
	g.Site = "log"
	g.start(basicAuth + declare(echoAgent, agent))
	body := g.openHalfEvent()
	g.reload(basicAuth + declare(echoAgent, agent, "disabled"))
	_, err := io.ReadAll(body)
	wantError(t, "the end of the stream", err, io.ErrUnexpectedEOF)
	wantContains(t, "the access log", fmt.Sprint(g.awaitLog("http.log.access", "SendStreamingMessage")), "withdrawn")
}
