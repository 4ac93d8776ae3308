package handlers

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/caddya2a/caddy-a2a/internal/ledger"
	"github.com/caddya2a/caddy-a2a/internal/telemetry"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

func (x *exchange) enforced() bool { return x.agent.Ownership.Mode == ledger.Enforce }

func (x *exchange) checkOwnership(ctx context.Context) *refusal {
	if x.agent.Ownership.Mode == ledger.Off {
		return nil
	}
	call := x.call
	if call.Op.Sends() && call.ContextID != "" && x.agent.Alias() != nil {
		x.access.Rules.DenyClientContexts = true
	}
	err := x.access.Check(ctx, ledger.Named{Task: call.TaskID, Context: call.ContextID, References: call.References}, call.Op.Sends())
	if call.TaskID != "" && x.access.Trace != nil {
		telemetry.Link(ctx, x.access.TaskTrace(call.TaskID))
	}
	return x.judge(err, taskNotFound)
}

// judge turns the ledger's answer into a refusal, or in observe mode into a
// line in the log. violated makes the refusal for an id that is not the caller's.
func (x *exchange) judge(err error, violated func() *refusal) *refusal {
	if err == nil {
		return nil
	}
	violation, isViolation := errors.AsType[ledger.Violation](err)
	x.record.Violation = string(violation)
	switch {
	case !x.enforced():
		x.g.Log.Warn("ownership would refuse this call; passing it because of `ownership observe`", zap.String("agent", x.record.Agent),
			zap.String("method", string(x.call.Op)), zap.String("principal", x.record.Principal),
			zap.String("task_id", x.record.TaskID), zap.String("context_id", x.record.ContextID), zap.String("reason", err.Error()))
		return nil
	case isViolation:
		return violated()
	}
	return storeDown(err)
}

func (x *exchange) checkWebhook(ctx context.Context) *refusal {
	webhook := x.call.Webhook
	switch {
	case webhook == nil || x.call.Op.Sends() && webhook.URL == "" && (!x.g.Webhooks.Relay || webhook.Token+webhook.Credentials == ""):
		x.call.Webhook = nil
		return nil
	case x.g.Webhooks.Off:
		return refuse(reasonWebhook, wire.PushNotSupported.Errorf("push notifications are turned off at this gateway"))
	}
	if err := x.g.Webhooks.Allowed.CheckWebhook(ctx, webhook.URL); err != nil {
		return refuse(reasonWebhook, wire.InvalidParams.Errorf("the webhook url is refused: %v", err))
	}
	return nil
}
