package e2e

import (
	"context"
	"net/http"
	"testing"

	a2a03 "github.com/a2aproject/a2a-go/a2a"
	client03 "github.com/a2aproject/a2a-go/a2aclient"
	server03 "github.com/a2aproject/a2a-go/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2a"
)

// shelf03 is a shelf behind the 0.3 SDK's JSON-RPC transport, the only one with tasks/list.
type shelf03 struct {
	server03.RequestHandler
	shelf
}

func taskAs03(task *a2a.Task) *a2a03.Task {
	return &a2a03.Task{ID: a2a03.TaskID(task.ID), ContextID: task.ContextID, Status: a2a03.TaskStatus{State: a2a03.TaskStateCompleted}}
}

func (s *shelf03) OnSendMessage(_ context.Context, params *a2a03.MessageSendParams) (a2a03.SendMessageResult, error) {
	return taskAs03(s.add(params.Message.ID)), nil
}

func (s *shelf03) OnListTasks(ctx context.Context, r *a2a03.ListTasksRequest) (*a2a03.ListTasksResponse, error) {
	page, err := s.ListTasks(ctx, &a2a.ListTasksRequest{PageSize: r.PageSize, PageToken: r.PageToken})
	if err != nil {
		return nil, err
	}
	old := &a2a03.ListTasksResponse{TotalSize: page.TotalSize, NextPageToken: page.NextPageToken}
	for _, task := range page.Tasks {
		old.Tasks = append(old.Tasks, taskAs03(task))
	}
	return old, nil
}

func TestListOnJSONRPC03(t *testing.T) {
	t.Parallel()
	s := new(shelf03)
	const card = `{"name":"Old","protocolVersion":"0.3.0","url":"$URL","preferredTransport":"JSONRPC","skills":[]}`
	g := frontAgent(t, startScripted(t, card, server03.NewJSONRPCHandler(s).ServeHTTP), "")
	as := func(user http.Header) client03.Transport {
		return client03.NewJSONRPCTransport(g.base(echoAgent), &http.Client{Transport: caller{g.Addr, user}, Timeout: patience})
	}
	for range 5 {
		for name, user := range map[string]http.Header{"owner": owner, "other": other} {
			message := &a2a03.Message{ID: name, Role: a2a03.MessageRoleUser, Parts: a2a03.ContentParts{a2a03.TextPart{Text: "hello"}}}
			_, err := as(user).SendMessage(t.Context(), &a2a03.MessageSendParams{Message: message})
			check(t, err)
		}
		s.addStrangers(60, "stranger")
	}

	var ids []a2a.TaskID
	request := a2a03.ListTasksRequest{PageSize: 2}
	for _, total := range []int{3, 5, 5} {
		page, err := as(owner).ListTasks(t.Context(), &request)
		check(t, err)
		wantEqual(t, "total_size", page.TotalSize, total)
		wantEqual(t, "page_size", page.PageSize, 2)
		for _, task := range page.Tasks {
			ids = append(ids, a2a.TaskID(task.ID))
		}
		request.PageToken = page.NextPageToken
	}
	wantEqual(t, "the last token", request.PageToken, "")
	wantSameList(t, "tasks", ids, s.idsWith("owner"))
}
