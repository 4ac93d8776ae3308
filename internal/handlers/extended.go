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
	reply, why := x.capture(w, r, x.call, "")
	defer reply.close()
	if why != nil {
		return why
	}
	if reply.agentFailed() {
		return reply.finish()
	}
	rules := x.agent.Cards.Rules()
	rules.Only = x.agent.Cards.Snapshot().Routes
	publication, withheld, err := publishExtended(rules, x.call.Binding, reply.payload)
	if err != nil {
		return badReply("the extended card is no card: " + err.Error())
	}
	if withheld != nil {
		return badReply("the extended card is withheld; the gateway's log says why").because(errors.New(withheld.Reason + "; " + withheld.Remedy))
	}
	reply.answer(publication.Body)
	return nil
}

func publishExtended(rules card.Rules, binding wire.Binding, payload []byte) (*card.Publication, *card.Withheld, error) {
	if binding == wire.GRPC {
		return rules.PublishProto(payload)
	}
	extended, err := card.Parse(payload)
	if err != nil {
		return nil, nil, err
	}
	publication, withheld := rules.Publish(extended)
	return publication, withheld, nil
}
