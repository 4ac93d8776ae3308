// Package cardcache keeps each agent's card fresh, and holds what is published.
package cardcache

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddya2a/caddy-a2a/internal/card"
	"github.com/caddya2a/caddy-a2a/internal/ledger"
)

// Config is one agent's card settings.
type Config struct {
	Source  Source
	Rules   card.Rules
	Refresh time.Duration
	// OriginID stands for where the card comes from, and SourceID for that and
	// how it is fetched. Equal settings give equal ids.
	OriginID, SourceID string
	// NoCredentials is set if the agent gets none and the operator has not said so.
	NoCredentials bool
	// Ledger keeps the last good card over a restart.
	Ledger *ledger.Ledger
	Log    *zap.Logger
	// Emit emits a Caddy event.
	Emit func(name string, data map[string]any)
}

// Entry is one agent's card under one config.
type Entry struct {
	config   Config
	snapshot atomic.Pointer[Snapshot]

	updating sync.Mutex
	stored   forms // what the ledger is known to hold
	restored bool  // the ledger has been asked for the last good card
}

// fetchSlots bounds the fetches in flight, so that a start with thousands of
// agents does not open thousands of connections.
var fetchSlots = make(chan struct{}, 128)

var epoch atomic.Uint64

// Epoch changes whenever some agent's served card does.
func Epoch() uint64 { return epoch.Load() }

// New returns an entry that takes over the card and the schedule of previous,
// which is the same agent's entry in the config being replaced, or nil.
func New(config Config, previous *Entry) *Entry {
	e := &Entry{config: config}
	var s Snapshot
	if previous != nil {
		s = *previous.Snapshot()
		switch {
		case previous.config.SourceID != config.SourceID:
			// The old card serves until the new source answers, but must not
			// come back as that source's "not modified".
			s.due, s.failures = time.Time{}, 0
			s.latest.current.header, s.latest.legacy.header = nil, nil
		case config.Refresh < previous.config.Refresh:
			s.due = time.Now().Add(min(time.Until(s.due), rand.N(config.Refresh)))
		}
		s.publish(config.Rules)
	}
	s.settle()
	e.snapshot.Store(&s)
	return e
}

// Snapshot returns the entry's present state.
func (e *Entry) Snapshot() *Snapshot { return e.snapshot.Load() }

// Rules returns the rules that the agent's cards go through.
func (e *Entry) Rules() card.Rules { return e.config.Rules }

// RefreshInterval is how often the card is fetched.
func (e *Entry) RefreshInterval() time.Duration { return e.config.Refresh }

// KeepFresh refreshes the card on its schedule until ctx ends. It returns at
// once. before is the agent's state under the previous config, or nil.
func (e *Entry) KeepFresh(ctx context.Context, before *Snapshot) {
	if before != nil {
		e.report(before, e.Snapshot())
	}
	e.schedule(ctx)
}

// schedule uses a timer and no goroutine, since most agents are idle.
func (e *Entry) schedule(ctx context.Context) {
	registered := make(chan func() bool, 1)
	timer := time.AfterFunc(time.Until(e.Snapshot().due), func() {
		if unregister := <-registered; !unregister() {
			return
		}
		if !time.Now().Before(e.Snapshot().due) {
			e.Refresh(ctx)
		}
		e.schedule(ctx)
	})
	registered <- context.AfterFunc(ctx, func() { timer.Stop() })
}

// Refresh fetches the card now, and returns the state that results.
func (e *Entry) Refresh(ctx context.Context) *Snapshot {
	e.updating.Lock()
	defer e.updating.Unlock()
	e.config.Ledger.Hold()
	defer e.config.Ledger.Release()
	e.restore(ctx)
	e.update(ctx)
	e.save(ctx)
	return e.Snapshot()
}

// Check is Refresh for a config that is not running: it leaves the store alone.
func (e *Entry) Check(ctx context.Context) *Snapshot {
	e.updating.Lock()
	defer e.updating.Unlock()
	e.update(ctx)
	return e.Snapshot()
}

func (e *Entry) update(ctx context.Context) {
	select {
	case fetchSlots <- struct{}{}:
		defer func() { <-fetchSlots }()
	case <-ctx.Done():
		return
	}
	s := *e.Snapshot()
	latest, failure := e.config.Source.fetch(ctx, s.latest)
	if ctx.Err() != nil {
		return
	}
	s.LastFetch, s.failure = time.Now(), failure
	if failure != nil {
		s.failures++
	} else {
		changed := !latest.sameBytes(s.latest)
		if s.latest, s.failures, s.LastSuccess = latest, 0, s.LastFetch; changed {
			s.publish(e.config.Rules)
		}
	}
	s.due = s.LastFetch.Add(e.delay(&s))
	e.replace(&s)
}

// delay is short while there is no card, so that an agent which comes up is
// published within seconds. Jitter spreads the agents that started together.
func (e *Entry) delay(s *Snapshot) time.Duration {
	delay := e.config.Refresh
	if s.failures > 0 {
		longest := 30 * time.Second
		if s.LastSuccess.IsZero() || !s.Serves() {
			longest = 2 * time.Second
		}
		delay = min(delay, longest, 100*time.Millisecond<<min(s.failures, 10))
	}
	return delay - rand.N(delay/5+1)
}

func (e *Entry) replace(s *Snapshot) {
	s.settle()
	before := e.snapshot.Swap(s)
	if before.current != s.current {
		epoch.Add(1)
	}
	e.report(before, s)
}

// report logs what an operator would want to know about a change of state.
func (e *Entry) report(before, after *Snapshot) {
	log := e.config.Log.WithLazy(zap.String("agent", e.config.Rules.Name))
	if before.State != after.State || before.failures == 0 && after.failures > 0 || after.State == Withheld && before.Reason != after.Reason {
		if after.State == Published {
			log.Info("agent published", zap.String("url", e.config.Rules.Base), zap.Bool("verbatim", after.current.Verbatim))
		} else {
			log.Warn("agent "+string(after.State), zap.String("reason", after.Reason), zap.String("remedy", after.Remedy))
		}
	}
	known := e.Warnings(before)
	for _, warning := range e.Warnings(after) {
		if !slices.Contains(known, warning) {
			log.Warn("card warning", zap.String("warning", warning))
		}
	}
}

// Warnings returns what is odd about a card that is served all the same.
func (e *Entry) Warnings(s *Snapshot) []string {
	if e.config.NoCredentials && s.Serves() && s.Card.AsksForAuth {
		return append(slices.Clip(s.Warnings), "the card asks for authentication, and the agent gets no credentials: set `credentials`, to `none` if that is intended")
	}
	return s.Warnings
}
