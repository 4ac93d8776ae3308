package handlers

import (
	"errors"

	"github.com/caddya2a/caddy-a2a/internal/card"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// extendedCard puts the agent's answer through the card rules. It may differ
// from caller to caller, so it is never kept.
func (x *exchange) extendedCard(reply captured) ([]byte, *refusal) {
	rules := x.agent.Cards.Rules()
	rules.Only = x.agent.Cards.Snapshot().Routes
	publication, withheld, err := publishExtended(rules, x.call.Binding, reply.payload)
	if err != nil {
		return nil, badReply("the extended card is no card: " + err.Error())
	}
	if withheld != nil {
		return nil, badReply("the extended card is withheld; the gateway's log says why").because(errors.New(withheld.Reason + "; " + withheld.Remedy))
	}
	return publication.Body, nil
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
