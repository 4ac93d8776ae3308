package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

// apiStatus is an agent's status, by the names that the manual gives.
type apiStatus struct {
	Agent, URL, State, Reason, Remedy string
	LastFetch, LastSuccess            string
	Card                              struct{ Name, Served, Signature string }
	LastChange                        struct {
		Event   string
		Details []string
	}
	Interfaces  []struct{ Binding, Version string }
	Calls       map[string]int
	OpenStreams int
}

func (g *gateway) apiStatus(agent string) (status apiStatus) {
	g.t.Helper()
	g.admin(http.MethodGet, "/a2a/agents/"+agent, "").wantStatus(http.StatusOK).decode(&status)
	return status
}

func (g *gateway) refreshed(agent string) (status apiStatus) {
	g.t.Helper()
	g.admin(http.MethodPost, "/a2a/agents/"+agent+"/refresh", "").wantStatus(http.StatusOK).decode(&status)
	return status
}

func TestStatusShowsEveryState(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	edited, stale := startAgent(t, exampleagent.Options{}), startAgent(t, exampleagent.Options{})
	g.start(basicAuth + nest("card", "refresh 1h", "header X-Key card-secret") +
		declare("a/edited", edited) +
		declare("a/verbatim", startAgent(t, exampleagent.Options{URL: g.base("a/verbatim"), SigningKey: newAgentKey(t)})) +
		declare("b/stale", stale) +
		declare("b/withheld", startAgent(t, exampleagent.Options{SigningKey: newAgentKey(t)})) +
		declare("c/disabled", newAgent(t), "disabled") +
		declare("c/pending", newAgent(t)))
	g.awaitPublished("a/edited", "a/verbatim", "b/stale")
	stale.stop()
	for _, agent := range []string{"b/stale", "b/withheld", "c/pending"} {
		g.refreshed(agent)
	}

	var list struct{ Agents []apiStatus }
	all := g.admin(http.MethodGet, "/a2a/agents", "").wantStatus(http.StatusOK)
	all.decode(&list)
	wantLacks(t, "the list", all.Body, "card-secret")
	var summary []string
	for _, s := range list.Agents {
		summary = append(summary, strings.Join(strings.Fields(fmt.Sprintln(s.Agent, s.State, s.Card.Served, s.Card.Signature)), " "))
		wantEqual(t, s.Agent+" URL", s.URL, g.base(s.Agent)+"/")
		wantEqual(t, s.Agent+" has a reason and a remedy", s.Reason != "" && s.Remedy != "", s.State != "published")
		wantEqual(t, s.Agent+" has a last fetch", s.LastFetch != "", s.State != "disabled")
	}
	wantEqual(t, "agents", strings.Join(summary, "\n"), `a/edited published edited unsigned
a/verbatim published verbatim unchecked
b/stale stale edited unsigned
b/withheld withheld unchecked
c/disabled disabled
c/pending pending`)
	wantContains(t, "remedy", g.apiStatus("b/withheld").Remedy, "drop_signature")

	client := g.client("a/edited", owner)
	task, _ := startWaiting(t, client)
	wantOwnedBy(t, task.TaskID, client, g.client("a/edited", other))
	eventually(t, "the calls to be counted", func() bool {
		s := g.apiStatus("a/edited")
		return fmt.Sprint(s.Calls["ok"], s.Calls["refused"], s.OpenStreams, s.Interfaces) == "1 1 1 [{jsonrpc 1.0}]"
	})

	wantContains(t, "unknown agent", g.admin(http.MethodGet, "/a2a/agents/a/none", "").wantStatus(http.StatusNotFound).Body, "a/none")
	g.admin(http.MethodPost, "/a2a/agents/c/disabled/refresh", "").wantStatus(http.StatusConflict)
	g.admin(http.MethodGet, "/a2a/agents/a/edited/refresh", "").wantStatus(http.StatusMethodNotAllowed)
	wantLacks(t, "the public site", get(t, g.URL+"/a2a/agents", owner).wantStatus(http.StatusNotFound).Body, "a/edited")
}

func TestRefreshFetchesAtOnce(t *testing.T) {
	t.Parallel()
	agent := startScripted(t, plainCard, nil)
	g := frontAgent(t, agent, nest("card", "refresh 1h"))
	agent.setCard(strings.Replace(plainCard, `"skills":[]`, `"skills":[{"id":"translate","name":"Translate"}]`, 1))
	status := g.refreshed(echoAgent)
	wantContains(t, "last change", fmt.Sprint(status.LastChange), "changed", "translate")
	wantContains(t, "served card", get(t, g.base(echoAgent)).Body, "translate")
}

func TestOperatorAdoptsAndReleasesATask(t *testing.T) {
	t.Parallel()
	agent := startAgent(t, exampleagent.Options{})
	task := send(t, newClient(t, agent.URL, nobody, exampleagent.JSONRPC), "state input-required")
	g := frontAgent(t, agent, "")
	client, intruder := g.client(echoAgent, owner), g.client(echoAgent, other)
	ownerPath := func(kind, id string) string {
		return "/a2a/agents/demo/echo/" + kind + "/" + url.PathEscape(id) + "/owner"
	}
	taskPath, contextPath := ownerPath("tasks", string(task.ID)), ownerPath("contexts", strings.ToUpper(task.ContextID))
	principalAt := func(path string) string {
		var record struct{ Principal string }
		g.admin(http.MethodGet, path, "").wantStatus(http.StatusOK).decode(&record)
		return record.Principal
	}

	wantError(t, "a task from before the gateway", getTask(t, client, task.ID), a2a.ErrTaskNotFound)
	g.admin(http.MethodGet, taskPath, "").wantStatus(http.StatusNotFound)
	for _, path := range []string{taskPath, contextPath} {
		g.admin(http.MethodPut, path, `{"principal":"owner"}`).wantStatus(http.StatusOK)
		wantEqual(t, "owner", principalAt(path), "owner")
	}
	wantOwnedBy(t, task.ID, client, intruder)
	_, err := intruder.SendMessage(t.Context(), messageIn("", task.ContextID, "hello"))
	wantError(t, "joining the adopted context", err, a2a.ErrTaskNotFound)
	sendRequest(t, client, messageIn(task.ID, task.ContextID, "go on"))

	g.admin(http.MethodPut, taskPath, `{"principal":"other"}`).wantStatus(http.StatusOK)
	wantOwnedBy(t, task.ID, intruder, client)
	wantContains(t, "released record", g.admin(http.MethodDelete, taskPath, "").wantStatus(http.StatusOK).Body, `"other"`)
	wantError(t, "a released task", getTask(t, intruder, task.ID), a2a.ErrTaskNotFound)
	g.admin(http.MethodDelete, taskPath, "").wantStatus(http.StatusNotFound)
	for _, change := range []string{`"from":"","to":"owner"`, `"from":"owner","to":"other"`, `"from":"other","to":""`} {
		g.awaitLog("owner changed", string(task.ID), change, "remote_addr")
	}

	sendRequest(t, client, messageIn("", "team/a b", "hello"))
	wantEqual(t, "owner of an id with a slash", principalAt(ownerPath("contexts", "team/a b")), "owner")
	for body, cause := range map[string]string{`{}`: "not empty", `{"principal":"a||b"}`: "not empty", `{"principal":"josé"}`: "jos%C3%A9", `{"principal":1}`: "number"} {
		wantContains(t, body, g.admin(http.MethodPut, taskPath, body).wantStatus(http.StatusUnprocessableEntity).Body, cause, `"field":"principal"`)
	}
	for _, body := range []string{`{"owner":"x"}`, `{"principal":"a"}{}`, "\uFEFF" + `{"principal":"a"}`, ""} {
		g.admin(http.MethodPut, taskPath, body).wantStatus(http.StatusBadRequest)
	}
	g.admin(http.MethodGet, taskPath, "").wantStatus(http.StatusNotFound)
}

func TestManagementAPIWithoutAGateway(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.startCaddyfile(g.globalOptions())
	wantContains(t, "list", g.admin(http.MethodGet, "/a2a/agents", "").wantStatus(http.StatusOK).Body, `"agents":[]`)
	g.admin(http.MethodGet, "/a2a/agents/a/b/tasks/t/owner", "").wantStatus(http.StatusNotFound)
	wantContains(t, "add", g.cli("a2a", "add", "a/b", g.URL).Output, "no a2a handler")
	wantContains(t, "check", g.cli("a2a", "check").Output, "no a2a gateway")
}
