package ledger

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/caddya2a/caddy-a2a/ownership"
)

// Mode says what the gateway does about ownership.
type Mode string

// The modes of ownership.
const (
	Enforce Mode = "enforce"
	Observe Mode = "observe" // bind and log, refuse nothing
	Off     Mode = "off"
)

// Rules are one agent's ownership settings.
type Rules struct {
	Scope string
	Mode  Mode
	// DenyClientContexts refuses a context id that the agent did not issue.
	DenyClientContexts bool
}

// Violation is a reach for a task or context that is not the caller's. Its
// text is for the log only: clients must not learn which of them it was.
type Violation string

// The violations.
const (
	ForeignTask    Violation = "foreign_task"
	UnknownTask    Violation = "unknown_task"
	ForeignContext Violation = "foreign_context"
	UnknownContext Violation = "unknown_context"
)

func (v Violation) Error() string { return string(v) }

func (e entry) violation(principal string) error {
	switch {
	case e.Exists() && e.Principal == principal:
		return nil
	case e.Exists() && e.kind == Task:
		return ForeignTask
	case e.Exists():
		return ForeignContext
	case e.kind == Task:
		return UnknownTask
	}
	return UnknownContext
}

// Access is one call's dealings with the ledger. Its errors are a [Violation],
// or else a failure of the store.
type Access struct {
	Ledger    *Ledger
	Rules     Rules
	Principal string
	// Trace is stored with the records that the call creates.
	Trace []byte

	owned []entry // found to be the caller's, most specific first
}

// Named is the ids in a request.
type Named struct {
	Task, Context string
	References    []string
}

func (a *Access) entry(kind Kind, id string) entry { return newEntry(Key{kind, a.Rules.Scope, id}) }

// Check verifies that every id is the caller's. With mayClaim, a context that
// is nobody's becomes the caller's, once all else has passed.
func (a *Access) Check(ctx context.Context, ids Named, mayClaim bool) error {
	var entries []entry
	if ids.Task != "" {
		entries = append(entries, a.entry(Task, ids.Task))
	}
	if ids.Context != "" {
		entries = append(entries, a.entry(Context, ids.Context))
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids.References))) {
		if id != ids.Task {
			entries = append(entries, a.entry(Task, id))
		}
	}
	if err := a.Ledger.load(ctx, entries); err != nil {
		return err
	}
	var unclaimed []entry
	for _, e := range entries {
		switch err := e.violation(a.Principal); {
		case err == nil:
			a.owned = append(a.owned, e)
		case e.kind == Context && !e.Exists() && mayClaim && !a.Rules.DenyClientContexts:
			unclaimed = append(unclaimed, e)
		default:
			return err
		}
	}
	a.Ledger.renew(ctx, a.owned)
	return a.claim(ctx, unclaimed, "")
}

// Bind durably makes the ids in a reply the caller's. The context goes first,
// so that a task in somebody else's context never becomes the caller's.
func (a *Access) Bind(ctx context.Context, task, contextID, replica string) error {
	var wanted []entry
	for _, key := range []Key{{Context, a.Rules.Scope, contextID}, {Task, a.Rules.Scope, task}} {
		if key.ID == "" {
			continue
		}
		e := newEntry(key)
		if i := slices.IndexFunc(a.owned, func(o entry) bool { return o.key == e.key }); i >= 0 {
			if e = a.owned[i]; replica == "" || e.Replica == replica {
				continue
			}
		}
		wanted = append(wanted, e)
	}
	return a.claim(ctx, wanted, replica)
}

// claim writes the entries as the caller's, in order. It assumes that each is
// as last seen, or absent, and reads one only when the store says otherwise.
func (a *Access) claim(ctx context.Context, entries []entry, replica string) error {
	for races := 0; len(entries) > 0; races++ {
		if races == maxRaces {
			return errContended
		}
		changes := make([]ownership.Change, len(entries))
		for i := range entries {
			e := &entries[i]
			if !e.Exists() {
				e.Record = Record{Principal: a.Principal, Trace: a.Trace}
			}
			e.LastUse, e.Replica = time.Now(), cmp.Or(replica, e.Replica)
			changes[i] = ownership.Change{Key: e.key, Old: e.raw, New: e.encode()}
		}
		applied, err := a.Ledger.swap(ctx, changes...)
		if err != nil {
			return err
		}
		for i, e := range entries[:applied] {
			e.raw = changes[i].New
			a.remember(e)
		}
		if entries = entries[applied:]; len(entries) == 0 {
			break
		}
		if err := a.Ledger.load(ctx, entries[:1]); err != nil {
			return err
		}
		if e := entries[0]; e.Exists() {
			if err := e.violation(a.Principal); err != nil {
				return err
			}
			if (replica == "" || e.Replica == replica) && !a.Ledger.NeedsRenewal(e.kind, e.Record) {
				a.remember(e)
				entries = entries[1:]
			}
		}
	}
	return nil
}

func (a *Access) remember(e entry) {
	if i := slices.IndexFunc(a.owned, func(o entry) bool { return o.key == e.key }); i >= 0 {
		a.owned[i] = e
	} else {
		a.owned = append(a.owned, e)
	}
}

// Replica returns the upstream that holds the call's task, or else its context
// or a task that it references. It is empty if none is known.
func (a *Access) Replica() string {
	for _, e := range a.owned {
		if e.Replica != "" {
			return e.Replica
		}
	}
	return ""
}

// TaskTrace returns the trace of the call that created a checked task.
func (a *Access) TaskTrace(task string) []byte {
	key := a.entry(Task, task).key
	if i := slices.IndexFunc(a.owned, func(o entry) bool { return o.key == key }); i >= 0 {
		return a.owned[i].Trace
	}
	return nil
}

// Owns reports, for each task, whether it is the caller's. Being listed is not
// a use, so nothing is renewed.
func (a *Access) Owns(ctx context.Context, tasks []string) ([]bool, error) {
	entries := make([]entry, len(tasks))
	for i, id := range tasks {
		entries[i] = a.entry(Task, id)
	}
	if err := a.Ledger.load(ctx, entries); err != nil {
		return nil, err
	}
	owns := make([]bool, len(tasks))
	for i, e := range entries {
		owns[i] = e.violation(a.Principal) == nil
	}
	return owns, nil
}
