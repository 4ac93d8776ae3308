package caddya2a

import (
	"context"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"

	"github.com/caddya2a/caddy-a2a/internal/fleet"
)

// fleetRunner runs the fleet once every app has started. Start would be too
// early: a later app may yet fail the load, say on a port that is in use.
type fleetRunner struct{ fleet *fleet.Fleet }

func (r fleetRunner) Handle(context.Context, caddy.Event) error {
	r.fleet.Run()
	return nil
}

// streamEnder ends streams when the process exits. Stop would be too late:
// apps stop in any order, and the HTTP app waits for every stream.
type streamEnder struct{}

func (streamEnder) Handle(context.Context, caddy.Event) error {
	if caddy.Exiting() {
		fleet.Shutdown()
	}
	return nil
}

// eventQueue emits events in order, in the background, once the config has
// started. Until then the operator's handlers may not be subscribed, since apps
// start in any order. A slow handler must not hold up a card or a reload.
type eventQueue struct {
	ctx    caddy.Context
	events *caddyevents.App

	mu               sync.Mutex
	started, running bool
	waiting          []queuedEvent
}

type queuedEvent struct {
	name string
	data map[string]any
}

// Handle receives Caddy's "started" event.
func (q *eventQueue) Handle(context.Context, caddy.Event) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.started = true
	q.wake()
	return nil
}

func (q *eventQueue) emit(name string, data map[string]any) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, queuedEvent{name, data})
	q.wake()
}

func (q *eventQueue) wake() {
	if q.started && !q.running {
		q.running = true
		go q.drain()
	}
}

func (q *eventQueue) drain() {
	for {
		q.mu.Lock()
		batch := q.waiting
		q.waiting, q.running = nil, len(batch) > 0
		q.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for _, event := range batch {
			q.events.Emit(q.ctx, event.name, event.data)
		}
	}
}
