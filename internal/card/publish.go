package card

import "fmt"

// Rules is everything besides a card that decides what is published for it.
type Rules struct {
	Placement
	// Verbatim forbids editing.
	Verbatim bool
	// DropSignature allows a signed card to be edited and served unsigned.
	DropSignature bool
	// NoPush is set if the gateway refuses webhooks.
	NoPush bool
}

// Publication is a card as the gateway serves it.
type Publication struct {
	Body     []byte
	Verbatim bool
	// Resigned is set if Body carries the gateway's signatures.
	Resigned bool
	Routes   []Route
	Warnings []string
}

// Withheld says why an agent is not published, and what to change.
type Withheld struct {
	Reason, Remedy string
}

// Publish applies the publishing rules. Exactly one result is set.
func (r Rules) Publish(c *Card) (*Publication, *Withheld) {
	pub := &Publication{Routes: r.Routes(c), Verbatim: r.leadsHere(c)}
	pub.Warnings = r.unfronted(c, pub.Verbatim)
	advertise := "have the agent advertise " + r.Base + " as its only URL"
	switch {
	case pub.Verbatim:
		pub.Body = c.Raw
	case r.Verbatim:
		return nil, &Withheld{"`verbatim` is set, and the card has no URL or one that does not lead to the gateway", advertise + ", or remove `verbatim`"}
	case c.Signed && !r.DropSignature:
		return nil, &Withheld{"the card is signed and its URLs do not lead to the gateway, so editing it would break the signature", advertise + ", or set `card { drop_signature }`"}
	case len(pub.Routes) == 0:
		return nil, &Withheld{"the card has no interface that the gateway fronts", "have the agent offer JSON-RPC or REST on protocol 1.0 or 0.3, or set an `endpoint`"}
	default:
		edited := r.repoint(c, r.fronted(c, true))
		if r.NoPush {
			edited = withoutPush(edited)
		}
		pub.Body = edited.Bytes()
	}
	return pub, nil
}

func (p Placement) unfronted(c *Card, verbatim bool) (warnings []string) {
	fate := "is left out of the card"
	if verbatim {
		fate = "is advertised but will not work"
	}
	for _, i := range c.Interfaces {
		if !p.fronts(i.Interface) {
			warnings = append(warnings, fmt.Sprintf("the interface at %.200q %s: the gateway fronts JSON-RPC and REST on 1.0 and 0.3, and gRPC on 1.0 with `endpoint grpc`", i.URL, fate))
		}
	}
	return warnings
}
