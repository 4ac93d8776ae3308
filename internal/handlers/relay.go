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

const callbackPath = "/_push/"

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

// setting is the stored format of a relayed webhook, in a ledger.Record that
// also holds who registered it.
type setting struct {
	Agent string `json:"agent"`
	Scope string `json:"scope"`
	// Task is empty until the send that carried the webhook has one.
	Task string `json:"task,omitempty"`
	// URL is sealed. Webhook is the whole wire.Webhook, sealed under the agent's
	// credential, which the gateway does not keep: a copy of the store gives
	// nobody a client's token.
	URL     []byte `json:"url"`
	Webhook []byte `json:"webhook"`
}

func relayKey(id string) ledger.Key { return ledger.Key{Kind: ledger.Relay, ID: id} }

func (y relay) callbackURL(id string) string { return y.PublicURL + y.Prefix + callbackPath + id }

// load returns a zero record if there is no such setting.
func (y relay) load(ctx context.Context, id string) (ledger.Record, setting, error) {
	var s setting
	records, err := y.records.Lookup(ctx, relayKey(id))
	if err != nil || !records[0].Exists() {
		return ledger.Record{}, s, err
	}
	return records[0], s, json.Unmarshal(records[0].Data, &s)
}

var errSettingGone = errors.New("the webhook setting is gone")

// update changes a setting that still exists, and returns it.
func (y relay) update(ctx context.Context, id string, change func(*ledger.Record, *setting)) (s setting, err error) {
	_, err = y.records.Update(ctx, relayKey(id), func(record ledger.Record) (*ledger.Record, error) {
		if s = (setting{}); json.Unmarshal(record.Data, &s) != nil {
			return nil, errSettingGone
		}
		change(&record, &s)
		record.Data, _ = json.Marshal(s) // strings and bytes always encode
		return &record, nil
	})
	return s, err
}

// open returns the client's webhook, or ledger.ErrBrokenSeal for a wrong credential.
func (y relay) open(ctx context.Context, id string, s setting, credential string) (webhook wire.Webhook, err error) {
	plain, err := y.records.Unseal(ctx, s.Webhook, "webhook", id, credential)
	if err == nil {
		err = json.Unmarshal(plain, &webhook)
	}
	return webhook, err
}

// forward is the exchange's forward, with the gateway's webhook given to the
// agent and the client's own shown to the client.
func (y relay) forward(x *exchange, w http.ResponseWriter, r *http.Request) *refusal {
	if x.call.Webhook != nil {
		if why := y.register(r.Context(), x); why != nil {
			return why
		}
		defer y.dropIfUnused(context.WithoutCancel(r.Context()), x)
	}
	switch x.call.Op {
	case wire.CreatePushConfig, wire.GetPushConfig, wire.ListPushConfigs:
		return y.showOwn(x, w, r)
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

// noteTask ties an inline webhook to the task that its send created.
func (y relay) noteTask(ctx context.Context, id, task string) {
	y.note(ctx, id, func(_ *ledger.Record, s *setting) { s.Task = task })
}

// noteReplica lets a notification that beats the send's reply bind its task to
// the right replica.
func (y relay) noteReplica(ctx context.Context, id, replica string) {
	y.note(ctx, id, func(record *ledger.Record, _ *setting) { record.Replica = replica })
}

func (y relay) note(ctx context.Context, id string, change func(*ledger.Record, *setting)) {
	if _, err := y.update(ctx, id, change); err != nil && !errors.Is(err, errSettingGone) {
		y.Log.Warn("updating a relayed webhook", zap.Error(err))
	}
}

// dropIfUnused deletes the setting if the agent surely has no task for it.
func (y relay) dropIfUnused(ctx context.Context, x *exchange) {
	rejected := x.record.Outcome == telemetry.AgentError
	if x.call.Op.Sends() && x.record.TaskID == "" && (rejected || x.record.Outcome == telemetry.OK) || !x.call.Op.Sends() && rejected {
		_, _ = y.records.Put(ctx, relayKey(x.relayID), nil) // else it expires
	}
}

// eachRelayed lets edit replace each webhook in a reply that points at the
// relay. It returns the payload as edited.
func (y relay) eachRelayed(reply captured, edit func(id string, given wire.Webhook) (*wire.Webhook, error)) ([]byte, *refusal) {
	var storeErr error
	payload, err := reply.call.EditWebhooks(reply.payload, func(given wire.Webhook) (edited *wire.Webhook, _ error) {
		if id, relayed := strings.CutPrefix(given.URL, y.callbackURL("")); relayed {
			edited, storeErr = edit(id, given)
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

func (y relay) showOwn(x *exchange, w http.ResponseWriter, r *http.Request) *refusal {
	reply, why := x.capture(w, r, x.call, "")
	defer reply.close()
	if why != nil {
		return why
	}
	if reply.agentFailed() {
		return reply.finish()
	}
	ctx := r.Context()
	payload, why := y.eachRelayed(reply, func(id string, given wire.Webhook) (*wire.Webhook, error) {
		record, s, err := y.load(ctx, id)
		if err != nil {
			return nil, err
		}
		if record.Principal != x.record.Principal { // gone, or a former owner's
			return &wire.Webhook{URL: given.URL}, nil
		}
		own, err := y.open(ctx, id, s, cmp.Or(given.Token, given.Credentials))
		if errors.Is(err, ledger.ErrBrokenSeal) { // the agent hides secrets, and so does the answer
			var url []byte
			url, err = y.records.Unseal(ctx, s.URL, "webhook url", id)
			own.URL = string(url)
		}
		return &own, err
	})
	if why == nil {
		reply.answer(payload)
	}
	return why
}

// unregister stops deliveries before the agent hears of the delete. The agent
// may have chosen the setting's id, so it is asked which callback that is.
func (y relay) unregister(x *exchange, w http.ResponseWriter, r *http.Request) *refusal {
	get, err := x.call.AsGetPushConfig()
	if err != nil {
		return badRequest(wire.InvalidParams.Errorf("%v", err))
	}
	reply, why := x.capture(w, r, get, "")
	defer reply.close()
	if why != nil && why.reason != reasonAgentStatus {
		return why
	}
	if reply.agentFailed() || why != nil { // the delete will get its own answer
		return nil
	}
	_, why = y.eachRelayed(reply, func(id string, _ wire.Webhook) (*wire.Webhook, error) {
		record, s, err := y.load(r.Context(), id)
		if err == nil && s.Scope == x.agent.Ownership.Scope && (s.Task == x.call.TaskID || record.Principal == x.record.Principal) {
			_, err = y.records.Put(r.Context(), relayKey(id), nil)
		}
		return nil, err
	})
	return why
}
