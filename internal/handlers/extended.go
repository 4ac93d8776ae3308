package handlers

import (
	"errors"
	"net/http"

	"github.com/caddya2a/caddy-a2a/internal/card"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// extendedCard puts the agent's answer through the card rules. It may differ
// from caller to caller, so it is never kept.
func (x *exchange) extendedCard(w http.ResponseWriter, r *http.Request) *refusal {
	if x.call.Binding == wire.GRPC {
		return refuse(reasonNoInterface, wire.UnsupportedOperation.Errorf("get the extended card over JSON-RPC or REST"))
	}
	reply, why := x.capture(w, r, x.call, "")
	defer reply.close()
	if why != nil {
		return why
	}
	if reply.agentFailed() {
		return reply.finish()
	}
	extended, err := card.Parse(reply.payload)
	if err != nil {
		return badReply("the extended card is no card: " + err.Error())
	}
	rules := x.agent.Cards.Rules()
	rules.Only = x.agent.Cards.Snapshot().Routes
	publication, withheld := rules.Publish(extended)
	if withheld != nil {
		return badReply("the extended card is withheld; the gateway's log says why").because(errors.New(withheld.Reason + "; " + withheld.Remedy))
	}
	reply.answer(publication.Body)
	return nil
}
