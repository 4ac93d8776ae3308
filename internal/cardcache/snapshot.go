package cardcache

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"time"

	"github.com/caddya2a/caddy-a2a/internal/card"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// State says whether an agent's card is served.
type State string

// The states of an agent.
const (
	Published State = "published"
	Stale     State = "stale"    // the last fetch failed, and the last good card is served
	Pending   State = "pending"  // no card has been fetched yet
	Withheld  State = "withheld" // the card breaks a publishing rule
	Disabled  State = "disabled" // the config withdraws the agent
)

// States lists every State.
var States = []State{Published, Stale, Pending, Withheld, Disabled}

// Signature is the result of checking a card's signatures.
type Signature string

// The results of a signature check.
const (
	Unsigned  Signature = "unsigned"
	Unchecked Signature = "unchecked" // signed, but there is no `trust`, or its keys are out of reach
	Verified  Signature = "verified"
	Invalid   Signature = "invalid"
)

// Change is something that happened to an agent's card.
type Change struct {
	Time time.Time
	// Event is "changed", "withheld" or "restored".
	Event string
	// Details are short lines for people to read.
	Details []string
}

// Document is a card that is ready to serve.
type Document struct {
	*card.Publication
	ETag     string
	Modified time.Time
}

// Snapshot is an agent's card at one moment. It is never changed.
type Snapshot struct {
	State State
	// Reason and Remedy are set unless the State is Published.
	Reason, Remedy string
	// Card is the one that was last fetched, even if it is withheld.
	Card *card.Card
	// Routes are the published card's or, while it is withheld, the last good one's.
	Routes   []card.Route
	Warnings []string
	// LastFetch is the last try, and LastSuccess the last that gave a card.
	LastFetch, LastSuccess time.Time
	// Signature is what is known of Card's signature; empty while there is no
	// Card. SignatureKeyID names the trusted key that verified it.
	Signature      Signature
	SignatureKeyID string
	// LastChange is nil until the card changes or the agent is withheld.
	LastChange *Change

	current, legacy *Document
	withheld        *card.Withheld
	failure         *fetchError
	latest, good    forms
	failures        int
	due             time.Time
}

// Serves reports whether there is a card to serve, and new sends are accepted.
func (s *Snapshot) Serves() bool { return s.current != nil }

// Document returns the card for a client of that version, or nil.
func (s *Snapshot) Document(version wire.Version) *Document {
	if version != wire.V1 && s.legacy != nil {
		return s.legacy
	}
	return s.current
}

// ETag returns a strong entity tag for content.
func ETag(content []byte) string {
	sum := sha256.Sum256(content)
	return `"` + base64.RawURLEncoding.EncodeToString(sum[:18]) + `"`
}

func newDocument(pub *card.Publication, previous *Document) *Document {
	doc := &Document{pub, ETag(pub.Body), time.Now()}
	if previous != nil && previous.ETag == doc.ETag {
		doc.Modified = previous.Modified
	}
	return doc
}

// publish decides anew what is served for s.latest.
func (s *Snapshot) publish(rules card.Rules) {
	previous, previousLegacy := s.current, s.legacy
	s.current, s.legacy, s.Warnings = nil, nil, nil
	if s.Card = s.latest.current.card; s.Card == nil {
		return
	}
	if s.Signature = Unsigned; s.Card.Signed {
		s.Signature = Unchecked
	}
	var pub *card.Publication
	if pub, s.withheld = rules.Publish(s.Card); s.withheld != nil {
		s.Routes = s.good.routes(rules.Placement)
		return
	}
	s.good = s.latest
	s.current, s.Routes, s.Warnings = newDocument(pub, previous), pub.Routes, pub.Warnings
	if s.latest.legacy.card == nil {
		return
	}
	legacy, withheld := rules.Publish(s.latest.legacy.card)
	if withheld != nil {
		s.good.legacy = fetched{}
		s.Warnings = append(slices.Clip(s.Warnings), "0.3 clients get the 1.0 card, because the agent's card for them is withheld: "+withheld.Reason)
		return
	}
	s.legacy, s.Routes = newDocument(legacy, previousLegacy), slices.Concat(s.Routes, legacy.Routes)
}

// settle derives the State.
func (s *Snapshot) settle() {
	var why card.Withheld
	if s.failure != nil {
		why = s.failure.Withheld
	}
	switch {
	case s.withheld != nil:
		s.State, why = Withheld, *s.withheld
	case !s.Serves():
		if s.State = Pending; s.failure == nil {
			why = card.Withheld{Reason: "the card has not been fetched yet", Remedy: "wait a moment"}
		}
	case s.failure != nil:
		s.State = Stale
	default:
		s.State = Published
	}
	s.Reason, s.Remedy = why.Reason, why.Remedy
}

func (f forms) routes(placement card.Placement) (routes []card.Route) {
	for _, form := range []fetched{f.current, f.legacy} {
		if form.card != nil {
			routes = append(routes, placement.Routes(form.card)...)
		}
	}
	return routes
}

func (f fetched) raw() []byte {
	if f.card == nil {
		return nil
	}
	return f.card.Raw
}

func (f forms) sameBytes(other forms) bool {
	return bytes.Equal(f.current.raw(), other.current.raw()) && bytes.Equal(f.legacy.raw(), other.legacy.raw())
}
