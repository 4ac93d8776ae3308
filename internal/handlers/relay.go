package handlers

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/net/http/httpguts"

	"github.com/caddya2a/caddy-a2a/internal/ledger"
	"github.com/caddya2a/caddy-a2a/internal/telemetry"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// relay stands between agents and clients' webhooks. Its state is in the
// store only, so any gateway that shares the store can take a callback.
type relay struct {
	*Gateway
	// public is for https. listed is for plain http, and only reaches the allow list.
	public, listed *http.Client
}

func newRelay(g *Gateway) relay {
	return relay{g, g.Webhooks.Allowed.Client(false), g.Webhooks.Allowed.Client(true)}
}

func (y relay) close() {
	y.public.CloseIdleConnections()
	y.listed.CloseIdleConnections()
}

// forward is the exchange's forward, with the gateway's webhook given to the
// agent and the client's own shown to the client.
func (y relay) forward(x *exchange, w http.ResponseWriter, r *http.Request) (why *refusal) {
	if x.call.Webhook != nil {
		if why := y.register(r.Context(), x); why != nil {
			return why
		}
		defer func() { y.settle(context.WithoutCancel(r.Context()), x, why) }()
	}
	switch x.call.Op {
	case wire.CreatePushConfig, wire.GetPushConfig, wire.ListPushConfigs:
		return x.forwardEdited(w, r, func(reply captured) ([]byte, *refusal) { return y.showOwn(r.Context(), x, reply) })
	case wire.DeletePushConfig:
		if why := y.unregister(x, w, r); why != nil {
			return why
		}
	default:
	}
	return x.forward(w, r)
}

func (y relay) register(ctx context.Context, x *exchange) *refusal {
	webhook := *x.call.Webhook
	if webhook.Credentials != "" && (len(webhook.Schemes) == 0 || !httpguts.ValidHeaderFieldName(webhook.Schemes[0])) {
		return refuse(reasonWebhook, wire.InvalidParams.Errorf("the webhook's authentication needs a scheme, such as Bearer"))
	}
	id, credential := rand.Text(), rand.Text()
	s := setting{Agent: x.agent.Name, Scope: x.agent.Ownership.Scope, Task: x.call.TaskID}
	plain, _ := json.Marshal(webhook) // strings always encode
	var err error
	if s.Webhook, err = y.records.Seal(ctx, plain, "webhook", id, credential); err == nil {
		s.URL, err = y.records.Seal(ctx, []byte(webhook.URL), "webhook url", id)
	}
	if err == nil {
		data, _ := json.Marshal(s) // strings and bytes always encode
		_, err = y.records.Put(ctx, relayKey(id), &ledger.Record{Principal: x.record.Principal, Trace: x.access.Trace, Data: data})
	}
	if err != nil {
		return storeDown(err)
	}
	x.relayID = id
	// Agents differ in which of the two they send, so both hold the credential.
	if err := x.call.ReplaceWebhook(wire.Webhook{URL: y.callbackURL(id), Token: credential, Schemes: []string{"Bearer"}, Credentials: credential}); err != nil {
		return badRequest(wire.InvalidParams.Errorf("%v", err))
	}
	return nil
}

// settle ends a new callback that the agent surely has no use for, or else the
// one that it replaces.
func (y relay) settle(ctx context.Context, x *exchange, why *refusal) {
	rejected := x.record.Outcome == telemetry.AgentError && x.record.State == ""
	if why != nil { // after most faults, a send's task may exist all the same
		rejected = !x.call.Op.Sends() || why.reason == reasonCredentials ||
			why.reason == reasonAgentStatus && why.answer.Status < http.StatusInternalServerError
	}
	var err error
	switch {
	case rejected || x.record.TaskID == "" && x.record.Outcome == telemetry.OK:
		_, err = y.records.Put(ctx, relayKey(x.relayID), nil)
	case why == nil && x.record.TaskID != "" && x.call.SettingID != "":
		err = y.occupy(ctx, slotKey(x), slot{x.relayID, x.record.Start})
	}
	if err != nil {
		y.Log.Warn("ending a relayed webhook", zap.Error(err))
	}
}

// relayed is a webhook in the agent's reply that points at the relay.
type relayed struct {
	given         wire.Webhook
	settingID, id string
	record        ledger.Record // zero if the callback has ended
	setting
}

// eachRelayed lets edit replace each such webhook, and returns the payload as
// edited. A callback from before a change of public_url or prefix counts too.
func (y relay) eachRelayed(ctx context.Context, reply captured, edit func(relayed) (*wire.Webhook, error)) ([]byte, *refusal) {
	var storeErr error
	payload, err := reply.call.EditWebhooks(reply.payload, func(settingID string, given wire.Webhook) (edited *wire.Webhook, _ error) {
		at := strings.LastIndex(given.URL, callbackPath)
		if at < 0 {
			return nil, nil
		}
		found := relayed{given: given, settingID: settingID, id: given.URL[at+len(callbackPath):]}
		if found.record, found.setting, storeErr = y.load(ctx, found.id); storeErr == nil && (found.record.Exists() || given.URL == y.callbackURL(found.id)) {
			edited, storeErr = edit(found)
		}
		return edited, storeErr
	})
	if storeErr != nil {
		return nil, storeDown(storeErr)
	}
	if err != nil {
		return nil, badReply("it is not a push notification setting")
	}
	return payload, nil
}

// showOwn puts the caller's own webhooks in place of the relay's.
func (y relay) showOwn(ctx context.Context, x *exchange, reply captured) ([]byte, *refusal) {
	return y.eachRelayed(ctx, reply, func(found relayed) (*wire.Webhook, error) {
		if found.record.Principal != x.record.Principal { // gone, or a former owner's
			return &wire.Webhook{URL: found.given.URL}, nil
		}
		if found.id == x.relayID {
			x.call.SettingID = cmp.Or(found.settingID, x.call.SettingID) // the agent may have chosen it
		}
		own, err := y.open(ctx, found.id, found.setting, cmp.Or(found.given.Token, found.given.Credentials))
		if errors.Is(err, ledger.ErrBrokenSeal) { // the agent hides secrets, and so does the answer
			var url []byte
			url, err = y.records.Unseal(ctx, found.URL, "webhook url", found.id)
			own.URL = string(url)
		}
		return &own, err
	})
}

// unregister stops deliveries before the agent hears of the delete. The agent
// may have chosen an inline setting's id, so it is asked which callback that is.
func (y relay) unregister(x *exchange, w http.ResponseWriter, r *http.Request) *refusal {
	ctx := r.Context()
	if err := y.vacate(ctx, slotKey(x)); err != nil {
		return storeDown(err)
	}
	get, err := x.call.AsGetPushConfig()
	if err != nil {
		return badRequest(wire.InvalidParams.Errorf("%v", err))
	}
	reply, why := x.capture(w, r, get, "")
	defer reply.close()
	if why != nil && (why.reason != reasonAgentStatus || why.answer.Status >= http.StatusInternalServerError) {
		return why
	}
	if reply.agentFailed() { // there is no such setting, and the delete will get its own answer
		return nil
	}
	_, why = y.eachRelayed(ctx, reply, func(found relayed) (_ *wire.Webhook, err error) {
		if found.Scope == x.agent.Ownership.Scope && (found.Task == x.call.TaskID || found.record.Principal == x.record.Principal) {
			_, err = y.records.Put(ctx, relayKey(found.id), nil)
		}
		return nil, err
	})
	return why
}
