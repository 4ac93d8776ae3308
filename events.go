package caddya2a

import (
	"context"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
)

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
