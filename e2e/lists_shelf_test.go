package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	a2agrpc "github.com/a2aproject/a2a-go/v2/a2agrpc/v1"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"google.golang.org/grpc"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

// listInterfaces are those that have ListTasks.
var listInterfaces = []exampleagent.Interface{exampleagent.JSONRPC, exampleagent.REST, exampleagent.GRPC, exampleagent.REST03}

// shelf is an agent behind the SDK's transports that only keeps finished
// tasks, much faster than the SDK's store. It lists everybody's, newest first,
// and like the official servers it has a task id in each page token.
type shelf struct {
	a2asrv.RequestHandler
	// pageSize, when set, replaces the size that a request asks for.
	pageSize func(asked int) int

	mu    sync.Mutex
	tasks []*a2a.Task // oldest first
}

const shelfTokenPrefix = "shelf-at-"

// add keeps a task. The gateway knows it only if it came through SendMessage.
func (s *shelf) add(text string) *a2a.Task {
	s.mu.Lock()
	defer s.mu.Unlock()
	task := &a2a.Task{
		ID: a2a.TaskID(fmt.Sprintf("task-%05d", len(s.tasks))), ContextID: fmt.Sprintf("context-%05d", len(s.tasks)),
		Status:    a2a.TaskStatus{State: a2a.TaskStateCompleted},
		Artifacts: []*a2a.Artifact{{ID: "a", Parts: a2a.ContentParts{a2a.NewTextPart(text)}}},
	}
	s.tasks = append(s.tasks, task)
	return task
}

// addStrangers keeps tasks that are no caller's.
func (s *shelf) addStrangers(count int, text string) {
	for range count {
		s.add(text)
	}
}

// idsWith returns the tasks that hold text, in the order of a list.
func (s *shelf) idsWith(text string) (ids []a2a.TaskID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, task := range slices.Backward(s.tasks) {
		if artifactText(task) == text {
			ids = append(ids, task.ID)
		}
	}
	return ids
}

// pad makes a task larger by its metadata, which the SDK encodes in one pass. A
// part takes several, and the race detector makes each of them slow.
func (s *shelf) pad(id a2a.TaskID, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	task := s.tasks[slices.IndexFunc(s.tasks, func(task *a2a.Task) bool { return task.ID == id })]
	task.Metadata = map[string]any{"pad": strings.Repeat("x", size)}
}

// forget loses every task, and so every page token.
func (s *shelf) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tasks = nil
}

func (s *shelf) SendMessage(_ context.Context, r *a2a.SendMessageRequest) (a2a.SendMessageResult, error) {
	return s.add(r.Message.Parts[0].Text()), nil
}

func (s *shelf) ListTasks(_ context.Context, r *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := len(s.tasks) - 1
	if r.PageToken != "" {
		id := a2a.TaskID(strings.TrimPrefix(r.PageToken, shelfTokenPrefix))
		if at = slices.IndexFunc(s.tasks, func(task *a2a.Task) bool { return task.ID == id }); at < 0 {
			return nil, fmt.Errorf("%w: no such page: %s", a2a.ErrInvalidParams, r.PageToken)
		}
	}
	page := &a2a.ListTasksResponse{TotalSize: len(s.tasks), PageSize: r.PageSize}
	if s.pageSize != nil {
		page.PageSize = s.pageSize(r.PageSize)
	}
	for ; at >= 0 && len(page.Tasks) < page.PageSize; at-- {
		page.Tasks = append(page.Tasks, s.tasks[at])
	}
	if at >= 0 {
		page.NextPageToken = shelfTokenPrefix + string(s.tasks[at].ID)
	}
	return page, nil
}

// start serves the shelf on listInterfaces.
func (s *shelf) start(t testing.TB) *testAgent {
	t.Helper()
	agent := startAgent(t, exampleagent.Options{Interfaces: listInterfaces}) // for its card
	grpcServer := grpc.NewServer()
	a2agrpc.NewHandler(s).RegisterWith(grpcServer)
	mux := http.NewServeMux()
	mux.Handle("/{$}", a2asrv.NewJSONRPCHandler(s))
	mux.Handle("/lf.a2a.v1.A2AService/", grpcServer)
	mux.Handle("/v1/", a2av0.NewRESTHandler(s))
	mux.Handle("/", a2asrv.NewRESTHandler(s))
	agent.serve(mux)
	return agent
}

// front publishes the shelf as echoAgent, with more gateway settings.
func (s *shelf) front(t testing.TB, settings string) (*gateway, *testAgent) {
	t.Helper()
	agent := s.start(t)
	g := startGateway(t, basicAuth+settings+declareWithGRPC(agent))
	g.awaitPublished(echoAgent)
	return g, agent
}

// shelve has owner and other take turns to send count tasks each, which hold their names.
func shelve(t testing.TB, g *gateway, count int) {
	t.Helper()
	for range count {
		rpc(t, g.base(echoAgent), "SendMessage", sendParams("owner"), owner).wantResult()
		rpc(t, g.base(echoAgent), "SendMessage", sendParams("other"), other).wantResult()
	}
}

// listClient is the SDK's client, and the interface that it uses.
type listClient struct {
	*a2aclient.Client
	via exampleagent.Interface
}

func newListClient(t testing.TB, base string, user http.Header, via exampleagent.Interface) listClient {
	t.Helper()
	return listClient{newClient(t, base, user, via), via}
}

// wantTotal passes over 0.3, whose Go client drops totalSize. Raw requests check it there.
func (c listClient) wantTotal(t testing.TB, page *a2a.ListTasksResponse, want int) {
	t.Helper()
	if c.via != exampleagent.REST03 {
		wantEqual(t, "totalSize", page.TotalSize, want)
	}
}

// onEveryListInterface runs test in turn, with a way to get a user's client.
func onEveryListInterface(t *testing.T, g *gateway, test func(t *testing.T, as func(http.Header) listClient)) {
	t.Helper()
	for _, via := range listInterfaces {
		t.Run(via.String(), func(t *testing.T) {
			test(t, func(user http.Header) listClient { return newListClient(t, g.base(echoAgent), user, via) })
		})
	}
}

func listPage(t testing.TB, client listClient, request a2a.ListTasksRequest) *a2a.ListTasksResponse {
	t.Helper()
	page, err := client.ListTasks(t.Context(), &request)
	check(t, err)
	return page
}

func listedIDs(page *a2a.ListTasksResponse) (ids []a2a.TaskID) {
	for _, task := range page.Tasks {
		ids = append(ids, task.ID)
	}
	return ids
}

// listThrough pages to the end of a gateway's list, and checks each totalSize.
// It returns the tasks, and how many each page had.
func listThrough(t testing.TB, client listClient, request a2a.ListTasksRequest) (ids []a2a.TaskID, sizes []int) {
	t.Helper()
	for range 1000 {
		page := listPage(t, client, request)
		ids, sizes = append(ids, listedIDs(page)...), append(sizes, len(page.Tasks))
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			client.wantTotal(t, page, len(ids))
			return ids, sizes
		}
		client.wantTotal(t, page, len(ids)+1)
	}
	t.Fatal("the list does not end")
	return nil, nil
}

func wantSameList[T comparable](t testing.TB, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %d, want %d:\n%.600s\n%.600s", what, len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}
