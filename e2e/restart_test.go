package e2e

import (
	"net/http"
	"testing"
)

func TestLastGoodCardSurvivesARestart(t *testing.T) {
	t.Parallel()
	agent := startScripted(t, cardFor("First", "$URL"), func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.Error(w, "the card endpoint is down", http.StatusInternalServerError)
			return
		}
		answerWithNewTasks(w, r)
	})
	g := frontAgent(t, agent, "")
	task := g.sayHello(echoAgent, owner).sentTask()
	agent.setCard(cardFor("Last good", "$URL"))
	g.refreshed(echoAgent)
	card := get(t, g.base(echoAgent))
	wantContains(t, "the card", card.Body, "Last good")
	agent.setCard("")
	restartWith := func(block string) apiStatus {
		g.kill()
		g.start(basicAuth + block)
		return g.refreshed(echoAgent)
	}

	wantEqual(t, "state", restartWith(declare(echoAgent, agent)).State, "stale")
	restored := get(t, g.base(echoAgent))
	wantEqual(t, "the card", restored.Body, card.Body)
	wantEqual(t, "ETag", restored.Header.Get("ETag"), card.Header.Get("ETag"))
	wantEqual(t, "catalog", g.catalogued(), echoAgent)
	g.sayHello(echoAgent, owner).wantResult()
	get(t, g.URL+"/a2a/_ready").wantStatus(http.StatusOK)

	keys := g.writeFile("keys.json", jwksOfCardKeys(t, newCardKey(t, "k")))
	for _, rule := range []string{"verbatim", "trust " + keys} {
		wantEqual(t, "state under "+rule, restartWith(declare(echoAgent, agent, nest("card", rule))).State, "withheld")
		get(t, g.base(echoAgent)).wantStatus(http.StatusServiceUnavailable)
		g.sayHello(echoAgent, owner).wantStatus(http.StatusServiceUnavailable)
		rpc(t, g.base(echoAgent), "GetTask", idParams(task), owner).wantResult()
	}

	wantEqual(t, "state with another upstream", restartWith(declare(echoAgent, newAgent(t))).State, "pending")

	g.PublicURL = "https://moved.example"
	restartWith(declare(echoAgent, agent))
	moved := get(t, g.base(echoAgent)).wantStatus(http.StatusOK).Body
	wantContains(t, "the card under a new public_url", moved, "https://moved.example/a2a/demo/echo")
	wantLacks(t, "the card under a new public_url", moved, g.Addr, agent.Addr)

	agent.setCard(cardFor("Back", "$URL"))
	g.awaitCardNamed(echoAgent, "Back")
}
