package handlers

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/caddya2a/caddy-a2a/internal/wire"
)

const (
	// freeBytes of a body or a held reply are not counted. They are of the size
	// of a connection's own buffers, and keep small calls going under any load.
	freeBytes = 64 << 10
	// bufferWait is how long a large body waits for room before it gets 503.
	bufferWait = 10 * time.Second
)

// quotas counts a gateway's open streams and buffered bytes.
type quotas struct {
	mu       sync.Mutex
	streams  map[string]int   // by principal
	buffered map[string]int64 // by principal
	total    int64
	freed    chan struct{} // closed and replaced when bytes are given back
}

// allQuotas is keyed by a gateway's URL, so that calls which an earlier config
// accepted still count.
var allQuotas sync.Map

func quotasOf(gateway string) *quotas {
	q, _ := allQuotas.LoadOrStore(gateway, &quotas{streams: map[string]int{}, buffered: map[string]int64{}, freed: make(chan struct{})})
	return q.(*quotas)
}

func add[N int | int64](counts map[string]N, principal string, n N) {
	if counts[principal] += n; counts[principal] == 0 {
		delete(counts, principal)
	}
}

// openStream counts a stream until closed is called, or refuses it.
func (g *Gateway) openStream(principal string, agent *Agent) (closed func(), why *refusal) {
	q := g.quotas
	q.mu.Lock()
	defer q.mu.Unlock()
	if g.MaxStreams > 0 && q.streams[principal] >= g.MaxStreams {
		return nil, refuse(reasonMaxStreams, wire.StatusErrorf(http.StatusTooManyRequests, "the caller already has %d open streams (max_streams)", g.MaxStreams))
	}
	add(q.streams, principal, 1)
	uncount := agent.Presence.OpenStream()
	return func() {
		uncount()
		q.mu.Lock()
		defer q.mu.Unlock()
		add(q.streams, principal, -1)
	}, nil
}

// allowance is one buffer's part of the budget. Its zero value holds nothing.
type allowance struct {
	q         *quotas
	principal string
	// budget is the gateway's, and share the most of it that one caller may hold.
	budget, share int64
	held          int64
	// impatient is for a call that holds other room. Such calls could wait for
	// each other, so they do not wait.
	impatient bool
}

func (g *Gateway) newAllowance(principal string) allowance {
	return allowance{q: g.quotas, principal: principal, budget: g.MaxBuffered, share: max(g.MaxBuffered/4, g.MaxBody)}
}

// resize makes the allowance size bytes, or returns what to wait for.
func (a *allowance) resize(size int64) (freed <-chan struct{}) {
	if size <= freeBytes {
		size = 0
	}
	more := size - a.held
	if more == 0 {
		return nil
	}
	q := a.q
	q.mu.Lock()
	defer q.mu.Unlock()
	if more > 0 && (q.total+more > a.budget || q.buffered[a.principal]+more > a.share) {
		return q.freed
	}
	a.held, q.total = size, q.total+more
	add(q.buffered, a.principal, more)
	if more < 0 {
		close(q.freed)
		q.freed = make(chan struct{})
	}
	return nil
}

func (a *allowance) tryGrow(size int64) bool { return a.resize(size) == nil }

func (a *allowance) grow(ctx context.Context, size int64) *refusal {
	freed := a.resize(size)
	if freed == nil {
		return nil
	}
	if a.impatient {
		return noRoom()
	}
	ctx, cancel := context.WithTimeout(ctx, bufferWait)
	defer cancel()
	for ; freed != nil; freed = a.resize(size) {
		select {
		case <-freed:
		case <-ctx.Done():
			return noRoom()
		}
	}
	return nil
}

func noRoom() *refusal {
	return refuse(reasonMaxBuffered, wire.StatusErrorf(http.StatusServiceUnavailable, "the gateway is holding too many large bodies (max_buffered): try again"))
}

// absorb takes over the room of the same caller's other allowance, with no
// moment in which a waiting call could take it.
func (a *allowance) absorb(other *allowance) { a.held += other.handOver().held }

func (a *allowance) release() { a.resize(0) }

// handOver moves what is held to a new owner.
func (a *allowance) handOver() allowance {
	moved := *a
	a.held = 0
	return moved
}
