package exampleagent

import (
	"context"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
)

// steadyCancel repeats a cancel that came just after a task stopped for input.
// The SDK reports that state before it has ended the execution, and a cancel
// that joins an ending execution fails.
type steadyCancel struct{ a2asrv.RequestHandler }

func (h steadyCancel) CancelTask(ctx context.Context, request *a2a.CancelTaskRequest) (*a2a.Task, error) {
	for pause := time.Millisecond; ; pause *= 2 {
		task, err := h.RequestHandler.CancelTask(ctx, request)
		if err == nil || pause > time.Second || !h.interrupted(ctx, request.ID) {
			return task, err
		}
		time.Sleep(pause)
	}
}

func (h steadyCancel) interrupted(ctx context.Context, id a2a.TaskID) bool {
	task, err := h.GetTask(ctx, &a2a.GetTaskRequest{ID: id})
	return err == nil && (task.Status.State == a2a.TaskStateInputRequired || task.Status.State == a2a.TaskStateAuthRequired)
}
