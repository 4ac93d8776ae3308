package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

var writeStore = flag.String("write-store", "", "keep a store written by this version as testdata/stores/`name`")

const (
	keptStores = "testdata/stores"

	// keptWebhookAddr is sealed into the kept stores, so it cannot change. It is
	// outside the ports of reserveAddr and those that systems hand out.
	keptWebhookAddr = "127.0.0.1:31417"

	// A stored card is tied to its upstream. This one is relative to the
	// gateway's directory, and so the same everywhere.
	keptCardAgent = "\nagent kept/card {\nreverse_proxy unix/card.sock\n}\n"
)

// keptSecrets is what clients and the agent were given when a store was written.
type keptSecrets struct {
	PageToken          string `json:"page_token"`
	CallbackID         string `json:"callback_id"`
	CallbackCredential string `json:"callback_credential"`
}

// startKeptAgent names tasks and contexts after the header Task, and lists
// them on two pages.
func startKeptAgent(t testing.TB) *testAgent {
	return startScripted(t, plainCard, func(w http.ResponseWriter, r *http.Request) {
		result := rpcResult(r, "%s")
		body, _ := io.ReadAll(r.Body) // it is in memory
		switch {
		case strings.Contains(string(body), "agents-own-token"):
			result = fmt.Sprintf(result, `{"tasks":[{"id":"foreign"},{"id":"second"}]}`)
		case strings.Contains(string(body), "ListTasks"):
			result = fmt.Sprintf(result, `{"tasks":[{"id":"first"}],"nextPageToken":"agents-own-token"}`)
		default:
			result = fmt.Sprintf(result, taskResult(r.Header.Get("Task"), "Context-"+r.Header.Get("Task")))
		}
		writeJSON(w, result)
	})
}

func startOnKeptStore(g *gateway, agent *testAgent) {
	g.Global = fileStoreAt(g.storeDir(), "retention 73000d")
	g.start(relayBlock + declare(echoAgent, agent) + keptCardAgent)
	g.awaitReadiness(http.StatusOK)
}

// writeKeptStore puts a new store, and its secrets, in dir.
func writeKeptStore(t *testing.T, dir string) {
	g, agent := newGateway(t), startKeptAgent(t)
	socket, err := net.Listen("unix", filepath.Join(g.Dir, "card.sock"))
	check(t, err)
	server := exampleagent.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, cardFor("Kept card", "http://localhost"))
	}))
	go func() { _ = server.Serve(socket) }()
	defer func() { _ = server.Close() }()
	startOnKeptStore(g, agent)
	g.awaitPublished("kept/card")

	rpc(t, g.base(echoAgent), "SendMessage", sendWithWebhook("http://"+keptWebhookAddr+hookPath), owner, header("Task", "first")).wantResult()
	given := callbackIn(t, agent.lastCall(t).Body)
	g.stop()
	g.restart() // so that there are records in a table, and in a log
	g.awaitReadiness(http.StatusOK)
	g.sayHello(echoAgent, owner, header("Task", "second")).wantResult()
	g.sayHello(echoAgent, other, header("Task", "foreign")).wantResult()
	var page struct {
		Result struct{ NextPageToken string }
	}
	rpc(t, g.base(echoAgent), "ListTasks", `{"pageSize":1}`, owner).wantResult().decode(&page)
	g.stop()

	secrets, err := json.MarshalIndent(keptSecrets{page.Result.NextPageToken, path.Base(given.url), given.credential}, "", "\t")
	check(t, err)
	check(t, os.CopyFS(filepath.Join(dir, "store"), os.DirFS(g.storeDir()))) // which overwrites nothing
	check(t, os.WriteFile(filepath.Join(dir, "given.json"), append(secrets, '\n'), 0o600))
}

// Every release must open the stores that earlier ones wrote: add stores, and
// never change one.
func TestKeptStoresStillOpen(t *testing.T) {
	t.Parallel()
	if *writeStore != "" {
		writeKeptStore(t, filepath.Join(keptStores, *writeStore))
	}

	for _, file := range storeFiles(t, keptStores, "*/given.json") {
		dir := filepath.Dir(file)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var given keptSecrets
			content, err := os.ReadFile(file)
			check(t, err)
			check(t, json.Unmarshal(content, &given))
			g, agent := newGateway(t), startKeptAgent(t)
			check(t, os.CopyFS(g.storeDir(), os.DirFS(filepath.Join(dir, "store"))))
			startOnKeptStore(g, agent)
			base := g.base(echoAgent)

			for task, callers := range map[string][2]http.Header{"first": {owner, other}, "second": {owner, other}, "foreign": {other, owner}} {
				inContext := sendParams("hello", `"contextId":"Context-`+task+`"`)
				agent.wantNoCalls(t, func() {
					wantEqual(t, "another user's GetTask", rpc(t, base, "GetTask", idParams(task), callers[1]).rpcError().Code, rpcTaskNotFound)
					wantEqual(t, "another user's send", rpc(t, base, "SendMessage", inContext, callers[1]).rpcError().Code, rpcTaskNotFound)
				})
				rpc(t, base, "GetTask", idParams(task), callers[0]).wantResult()
				rpc(t, base, "SendMessage", inContext, callers[0], header("Task", task)).wantResult()
			}

			wantContains(t, "the card of the agent that is down", get(t, g.base("kept/card"), owner).wantStatus(http.StatusOK).Body, "Kept card", g.base("kept/card"))

			next := fmt.Sprintf(`{"pageToken":%q}`, given.PageToken)
			page := rpc(t, base, "ListTasks", next, owner).wantResult().Body
			wantContains(t, "the next page", page, `"second"`, `"totalSize":2`)
			wantLacks(t, "the next page", page, `"first"`, `"foreign"`)
			wantEqual(t, "the token from another user", rpc(t, base, "ListTasks", next, other).rpcError().Code, rpcInvalidParams)

			// Another test process may have the port, so it is waited for and held briefly.
			receiver := &testAgent{t: t, Addr: keptWebhookAddr}
			defer receiver.stop()
			receiver.serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			relayed := callback{t, g.URL + "/a2a/_push/" + given.CallbackID, given.CallbackCredential}
			relayed.notify("second", "Context-second").wantStatus(http.StatusForbidden)
			relayed.notify("first", "Context-first").wantStatus(http.StatusNoContent)
			delivered := receiver.lastCall(t)
			wantEqual(t, "the webhook's path and token", delivered.Path+" "+delivered.Header.Get("A2A-Notification-Token"), hookPath+" "+hookToken)
		})
	}
}
