package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

const aliasWarning = "go to the same upstream path"

func TestOneAgentUnderTwoBasePathsKeepsItsContextsApart(t *testing.T) {
	t.Parallel()
	agent := startAgent(t, exampleagent.Options{Interfaces: []exampleagent.Interface{exampleagent.JSONRPC.At("/rpc"), exampleagent.REST.At("/rest")}})
	block := func(first, second string) string {
		return basicAuth + nest("agent demo/rpc "+agent.URL+"/rpc", first) + nest("agent demo/rest "+agent.URL+"/rest", second)
	}
	scope := func(name string) string { return nest("ownership", "scope "+name) }
	g := startGateway(t, block("", ""))
	g.awaitPublished("demo/rpc", "demo/rest")
	g.awaitLog(aliasWarning, "demo/rpc", "demo/rest", "scope")
	wantContains(t, "check", g.a2aCommand(0, "check"), aliasWarning)
	sendIn := func(name, context string, user http.Header) error {
		_, err := g.client(name, user).SendMessage(t.Context(), messageIn("", context, "hello"))
		return err
	}

	for _, settings := range [][2]string{{"", ""}, {scope("demo/rpc"), ""}, {"", scope("demo/rest")}} {
		g.reload(block(settings[0], settings[1]))
		for name, alias := range map[string]string{"demo/rpc": "demo/rest", "demo/rest": "demo/rpc"} {
			wantContains(t, "status", g.admin(http.MethodGet, "/a2a/agents/"+name, "").Body, aliasWarning)
			context := send(t, g.client(name, owner), "hello").ContextID
			wantError(t, "the owner's next send", sendIn(name, context, owner), nil)
			agent.wantNoCalls(t, func() {
				wantError(t, "another user, under the other name", sendIn(alias, context, other), a2a.ErrTaskNotFound)
			})
		}
	}

	g.reload(block(scope("one"), scope("one")))
	wantError(t, "an invented context in a shared scope", sendIn("demo/rpc", "invented", owner), nil)
	wantError(t, "another user in that context", sendIn("demo/rest", "invented", other), a2a.ErrTaskNotFound)
	g.reload(block(scope("first"), scope("second")))
	wantError(t, "an invented context in a scope of its own", sendIn("demo/rest", "invented", other), nil)
	wantLacks(t, "status", g.admin(http.MethodGet, "/a2a/agents", "").Body, aliasWarning)
}

func TestAnAliasComesAndGoesWithTheCard(t *testing.T) {
	t.Parallel()
	host := startScripted(t, "", nil)
	own := func(name string) string { return cardFor(name, host.URL+"/"+name) }
	host.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			writeJSON(w, own("a"))
		} else {
			answerWithNewTasks(w, r)
		}
	}))
	host.setCard(own("b"))
	g := startGateway(t, basicAuth+"agent demo/a "+host.URL+"/a\n"+nest("agent demo/b "+host.URL+"/b", nest("card", "path "+cardPath)))
	g.awaitPublished("demo/a", "demo/b")
	invent := func() reply {
		return rpc(t, g.base("demo/b"), "SendMessage", sendParams("x", `"contextId":"`+a2a.NewContextID()+`"`), owner)
	}

	invent().wantResult()
	host.setCard(strings.Replace(own("b"), `/b"`, `/a/"`, 1))
	g.refreshed("demo/b")
	wantEqual(t, "while its card leads to the other agent", invent().rpcError().Code, rpcTaskNotFound)
	host.setCard(own("b"))
	g.refreshed("demo/b")
	invent().wantResult()
}

func TestOneGRPCServiceUnderTwoNamesIsAnAlias(t *testing.T) {
	t.Parallel()
	service := startScripted(t, plainCard, answerGRPCAsTold)
	g := startGateway(t, basicAuth+declare(echoAgent, service, grpcEndpoint(service))+
		declare("demo/twin", startScripted(t, plainCard, nil), grpcEndpoint(service)))
	g.awaitPublished(echoAgent, "demo/twin")
	g.grpcCall("SendMessage", pbFrame(pbEchoTenant, pbMessage()), owner, grpcAnswer(pbFrame(pbTask("t")))).wantOK()
	service.wantNoCalls(t, func() {
		joined := g.grpcCall("SendMessage", pbFrame(pbField(1, "demo/twin"), pbMessage(pbField(2, "context-t"))), other)
		wantEqual(t, "another user, under the other name", joined.Reason, "TASK_NOT_FOUND")
	})
}
