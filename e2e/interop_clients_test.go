package e2e

import (
	"cmp"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"testing"

	a2a03 "github.com/a2aproject/a2a-go/a2a"
	a2aclient03 "github.com/a2aproject/a2a-go/a2aclient"
	agentcard03 "github.com/a2aproject/a2a-go/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/caddya2a/caddy-a2a/internal/exampleagent"
)

// sdkClient is any official client, so that a scenario is written once.
type sdkClient func(sdkCall) sdkResult

type sdkOp string

const (
	sdkSend         sdkOp = "send"
	sdkStream       sdkOp = "stream"
	sdkGet          sdkOp = "get"
	sdkList         sdkOp = "list" // one task to a page
	sdkCancel       sdkOp = "cancel"
	sdkSubscribe    sdkOp = "subscribe" // cancels the task after the first event, and reads on
	sdkCreatePush   sdkOp = "createPush"
	sdkGetPush      sdkOp = "getPush"
	sdkListPush     sdkOp = "listPush"
	sdkDeletePush   sdkOp = "deletePush"
	sdkExtendedCard sdkOp = "extendedCard"
)

type sdkCall struct {
	Op        sdkOp  `json:"op"`
	Text      string `json:"text,omitempty"`
	TaskID    string `json:"taskId,omitempty"`
	ContextID string `json:"contextId,omitempty"`
	Immediate bool   `json:"immediate,omitempty"`
	ConfigID  string `json:"configId,omitempty"`
	Webhook   string `json:"webhook,omitempty"`
	PageToken string `json:"pageToken,omitempty"`
}

type sdkResult struct {
	TaskID, ContextID string
	State             string   // the last one, in the client's spelling
	Text              string   // of artifacts or a message; a card's skills
	Items             []string // listed task ids, webhook URLs, or a card's URLs
	PageToken         string
	Error             string
	NotFound          bool // the error is the client's typed TaskNotFound
}

// String is the same for every client, and leaves out ids that vary.
func (r sdkResult) String() string {
	if r.Error != "" {
		return "error: " + r.Error
	}
	state := strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(r.State, "TASK_STATE_")), "_", "-")
	return strings.Join(strings.Fields(state+" "+r.Text+" "+strings.Join(r.Items, " ")), " ")
}

func (r sdkResult) withError(err, taskNotFound error) sdkResult {
	if err != nil {
		return sdkResult{Error: err.Error(), NotFound: errors.Is(err, taskNotFound)}
	}
	return r
}

// absorbStream gives each event to absorb, and calls afterFirst once, if set.
func absorbStream[E any](events iter.Seq2[E, error], absorb func(E, error) error, afterFirst func() error) error {
	for event, err := range events {
		if err = absorb(event, err); err == nil && afterFirst != nil {
			err, afterFirst = afterFirst(), nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// goSDKClient is a2a-go 2, on protocol 1.0 or through its 0.3 transports.
func goSDKClient(t testing.TB, base string, credentials http.Header, via exampleagent.Interface) sdkClient {
	t.Helper()
	client, ctx := newClient(t, base, credentials, via), t.Context()
	return func(call sdkCall) (r sdkResult) {
		id := a2a.TaskID(call.TaskID)
		request := messageIn(id, call.ContextID, call.Text)
		request.Config = &a2a.SendMessageConfig{ReturnImmediately: call.Immediate}
		if call.Webhook != "" {
			request.Config.PushConfig = &a2a.PushConfig{ID: call.ConfigID, URL: call.Webhook}
		}
		cancel := func() error {
			_, err := client.CancelTask(ctx, &a2a.CancelTaskRequest{ID: id})
			return err
		}
		webhook := func(config *a2a.PushConfig, err error) error {
			if err == nil {
				r.Items = append(r.Items, config.URL)
			}
			return err
		}

		var err error
		switch call.Op {
		case sdkSend:
			err = r.absorb(client.SendMessage(ctx, request))
		case sdkStream:
			err = absorbStream(client.SendStreamingMessage(ctx, request), r.absorb, nil)
		case sdkGet:
			err = r.absorb(client.GetTask(ctx, &a2a.GetTaskRequest{ID: id}))
		case sdkCancel:
			err = r.absorb(client.CancelTask(ctx, &a2a.CancelTaskRequest{ID: id}))
		case sdkSubscribe:
			err = absorbStream(client.SubscribeToTask(ctx, &a2a.SubscribeToTaskRequest{ID: id}), r.absorb, cancel)
		case sdkList:
			var page *a2a.ListTasksResponse
			if page, err = client.ListTasks(ctx, &a2a.ListTasksRequest{ContextID: call.ContextID, PageSize: 1, PageToken: call.PageToken}); err == nil {
				r.PageToken = page.NextPageToken
				for _, task := range page.Tasks {
					r.Items = append(r.Items, string(task.ID))
				}
			}
		case sdkCreatePush:
			err = webhook(client.CreateTaskPushConfig(ctx, &a2a.PushConfig{TaskID: id, ID: call.ConfigID, URL: call.Webhook}))
		case sdkGetPush:
			err = webhook(client.GetTaskPushConfig(ctx, &a2a.GetTaskPushConfigRequest{TaskID: id, ID: call.ConfigID}))
		case sdkListPush:
			var configs []*a2a.PushConfig
			configs, err = client.ListTaskPushConfigs(ctx, &a2a.ListTaskPushConfigRequest{TaskID: id})
			for _, config := range configs {
				r.Items = append(r.Items, config.URL)
			}
		case sdkDeletePush:
			err = client.DeleteTaskPushConfig(ctx, &a2a.DeleteTaskPushConfigRequest{TaskID: id, ID: call.ConfigID})
		case sdkExtendedCard:
			var card *a2a.AgentCard
			if card, err = client.GetExtendedAgentCard(ctx, &a2a.GetExtendedAgentCardRequest{}); err == nil {
				for _, skill := range card.Skills {
					r.Text += skill.ID + " "
				}
				for _, iface := range card.SupportedInterfaces {
					r.Items = append(r.Items, iface.URL)
				}
			}
		}
		return r.withError(err, a2a.ErrTaskNotFound)
	}
}

func (r *sdkResult) absorb(event a2a.Event, err error) error {
	if err != nil {
		return err
	}
	info := event.TaskInfo()
	r.TaskID, r.ContextID = cmp.Or(r.TaskID, string(info.TaskID)), cmp.Or(r.ContextID, info.ContextID)
	var parts []*a2a.Part
	switch event := event.(type) {
	case *a2a.Task:
		r.State = string(event.Status.State)
		r.Text += artifactText(event)
	case *a2a.TaskStatusUpdateEvent:
		r.State = string(event.Status.State)
	case *a2a.TaskArtifactUpdateEvent:
		parts = event.Artifact.Parts
	case *a2a.Message:
		parts = event.Parts
	}
	for _, part := range parts {
		r.Text += part.Text()
	}
	return nil
}

// go03SDKClient is a2a-go 0.3 itself, which has no REST transport.
func go03SDKClient(t testing.TB, base string, credentials http.Header) sdkClient {
	t.Helper()
	target, err := url.Parse(base)
	check(t, err)
	web, ctx := &http.Client{Transport: caller{target.Host, credentials}, Timeout: patience}, t.Context()
	card, err := agentcard03.NewResolver(web).Resolve(ctx, base)
	check(t, err)
	client, err := a2aclient03.NewFromCard(ctx, card, a2aclient03.WithDefaultsDisabled(), a2aclient03.WithJSONRPCTransport(web))
	check(t, err)

	return func(call sdkCall) (r sdkResult) {
		id, config := a2a03.TaskID(call.TaskID), a2a03.PushConfig{ID: call.ConfigID, URL: call.Webhook}
		request := &a2a03.MessageSendParams{
			Message: a2a03.NewMessage(a2a03.MessageRoleUser, a2a03.TextPart{Text: call.Text}),
			Config:  &a2a03.MessageSendConfig{Blocking: new(!call.Immediate)},
		}
		request.Message.TaskID, request.Message.ContextID = id, call.ContextID
		if call.Webhook != "" {
			request.Config.PushConfig = &config
		}
		cancel := func() error {
			_, err := client.CancelTask(ctx, &a2a03.TaskIDParams{ID: id})
			return err
		}
		webhook := func(config *a2a03.TaskPushConfig, err error) error {
			if err == nil {
				r.Items = append(r.Items, config.Config.URL)
			}
			return err
		}

		var err error
		switch call.Op {
		case sdkSend:
			err = r.absorb03(client.SendMessage(ctx, request))
		case sdkStream:
			err = absorbStream(client.SendStreamingMessage(ctx, request), r.absorb03, nil)
		case sdkGet:
			err = r.absorb03(client.GetTask(ctx, &a2a03.TaskQueryParams{ID: id}))
		case sdkCancel:
			err = r.absorb03(client.CancelTask(ctx, &a2a03.TaskIDParams{ID: id}))
		case sdkSubscribe:
			err = absorbStream(client.ResubscribeToTask(ctx, &a2a03.TaskIDParams{ID: id}), r.absorb03, cancel)
		case sdkList:
			var page *a2a03.ListTasksResponse
			if page, err = client.ListTasks(ctx, &a2a03.ListTasksRequest{ContextID: call.ContextID, PageSize: 1, PageToken: call.PageToken}); err == nil {
				r.PageToken = page.NextPageToken
				for _, task := range page.Tasks {
					r.Items = append(r.Items, string(task.ID))
				}
			}
		case sdkCreatePush:
			err = webhook(client.SetTaskPushConfig(ctx, &a2a03.TaskPushConfig{TaskID: id, Config: config}))
		case sdkGetPush:
			err = webhook(client.GetTaskPushConfig(ctx, &a2a03.GetTaskPushConfigParams{TaskID: id, ConfigID: call.ConfigID}))
		case sdkListPush:
			var configs []*a2a03.TaskPushConfig
			configs, err = client.ListTaskPushConfig(ctx, &a2a03.ListTaskPushConfigParams{TaskID: id})
			for _, config := range configs {
				r.Items = append(r.Items, config.Config.URL)
			}
		case sdkDeletePush:
			err = client.DeleteTaskPushConfig(ctx, &a2a03.DeleteTaskPushConfigParams{TaskID: id, ConfigID: call.ConfigID})
		case sdkExtendedCard:
			var card *a2a03.AgentCard
			if card, err = client.GetAgentCard(ctx); err == nil {
				for _, skill := range card.Skills {
					r.Text += skill.ID + " "
				}
				r.Items = append(r.Items, card.URL)
				for _, iface := range card.AdditionalInterfaces {
					r.Items = append(r.Items, iface.URL)
				}
			}
		}
		return r.withError(err, a2a03.ErrTaskNotFound)
	}
}

func (r *sdkResult) absorb03(event a2a03.Event, err error) error {
	if err != nil {
		return err
	}
	info := event.TaskInfo()
	r.TaskID, r.ContextID = cmp.Or(r.TaskID, string(info.TaskID)), cmp.Or(r.ContextID, info.ContextID)
	var parts []a2a03.Part
	switch event := event.(type) {
	case *a2a03.Task:
		r.State = string(event.Status.State)
		for _, artifact := range event.Artifacts {
			parts = append(parts, artifact.Parts...)
		}
	case *a2a03.TaskStatusUpdateEvent:
		r.State = string(event.Status.State)
	case *a2a03.TaskArtifactUpdateEvent:
		parts = event.Artifact.Parts
	case *a2a03.Message:
		parts = event.Parts
	}
	for _, part := range parts {
		if part, ok := part.(a2a03.TextPart); ok {
			r.Text += part.Text
		}
	}
	return nil
}
