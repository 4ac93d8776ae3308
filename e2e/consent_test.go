package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

func TestConsentAbsentGivenAndRevoked(t *testing.T) {
	t.Parallel()
	const home, guest = "billing/invoices", "support/invoices"
	agent := startAgent(t, exampleagent.Options{})
	config := func(namespaces string) string {
		scope := nest("ownership", "scope invoices")
		return basicAuth + "reserve " + agent.Addr + " " + namespaces + declare(home, agent, scope) + declare(guest, agent, scope)
	}
	g := startGateway(t, config("billing"))
	wantWithdrawn := func(task a2a.TaskID) {
		t.Helper()
		wantEqual(t, "catalog", g.catalogued(), home)
		get(t, g.base(guest)+cardPath).wantStatus(http.StatusNotFound)
		agent.wantNoCalls(t, func() {
			wantLacks(t, "refusal", g.sayHello(guest, owner).wantStatus(http.StatusNotFound).Body, agent.Addr)
			rpc(t, g.base(guest), "GetTask", idParams(task), owner).wantStatus(http.StatusNotFound)
		})
	}

	homeClient := g.client(home, owner)
	homeTask, homeStream := startWaiting(t, homeClient)
	wantWithdrawn(homeTask.TaskID)
	g.awaitLog(guest, "reserved for other namespaces", "add support")

	g.reload(config("billing support"))
	guestClient := g.client(guest, owner)
	wantEqual(t, "catalog", g.catalogued(), home+" "+guest)
	guestTask, guestStream := startWaiting(t, guestClient)

	// The stream's own config is two reloads old when consent goes.
	g.reload(config("support billing"))
	wantEqual(t, "open streams", g.apiStatus(guest).OpenStreams, 1)
	g.reload(config("billing"))
	if events, _ := guestStream.rest(); len(events) > 0 {
		t.Errorf("the withdrawn agent's stream went on with %v", events)
	}
	wantWithdrawn(guestTask.TaskID)
	_, err := homeClient.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: homeTask.TaskID})
	check(t, err)
	homeStream.until(a2a.TaskStateCanceled)

	g.reload(config("billing support"))
	wantOwnedBy(t, guestTask.TaskID, g.client(guest, owner), g.client(guest, other))
}

func TestConsentCoversEveryWayToNameAnUpstream(t *testing.T) {
	t.Parallel()
	reserved, free := startTaskMaker(t), startTaskMaker(t)
	port := strings.TrimPrefix(reserved.Addr, "127.0.0.1:")
	guests := map[string]string{
		"same":        "reverse_proxy " + reserved.Addr,
		"by-name":     "reverse_proxy LOCALHOST:" + port,
		"replica":     "reverse_proxy " + free.Addr + " " + reserved.Addr,
		"grpc":        "reverse_proxy " + free.Addr + "\nendpoint grpc h2c://" + reserved.Addr,
		"per-request": "reverse_proxy 127.0.0.1:{http.request.header.Port}",
		"dynamic":     nest("reverse_proxy", "dynamic a localhost "+port),
	}
	// No agent has a scope: one without consent must not fail the owners' load.
	block := basicAuth + "reserve 127.0.0.1:0" + port + " billing" + declare(invoicesAgent, reserved) + declare("guest/free", free)
	for name, upstream := range guests {
		block += nest("agent guest/"+name, upstream)
	}
	g := startGateway(t, block)
	g.awaitPublished(invoicesAgent, "guest/free")
	g.admin(http.MethodPut, "/id/a2a/namespaces/guest/agents/range",
		`{"reverse_proxy":{"upstreams":[{"dial":"`+reserved.Addr+"-"+port+`"}]}}`).wantStatus(http.StatusOK)
	guests["range"] = ""

	wantEqual(t, "catalog", g.catalogued(), invoicesAgent+" guest/free")
	reserved.wantNoCalls(t, func() {
		for name := range guests {
			wantEqual(t, name, g.sayHello("guest/"+name, owner, header("Port", port)).Status, http.StatusNotFound)
		}
	})
}

func TestATeamCannotGiveItselfConsent(t *testing.T) {
	t.Parallel()
	agent := startTaskMaker(t)
	g := startGateway(t, basicAuth+"reserve "+agent.Addr+" billing\nreserve "+agent.Addr+" billing support"+
		declare(invoicesAgent, agent)+declare(ticketsAgent, agent))
	g.awaitPublished(invoicesAgent)
	g.sayHello(ticketsAgent, owner).wantStatus(http.StatusNotFound)
}
