package handlers

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/caddya2a/caddy-a2a/internal/fleet"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

// orphanTimeout is how long a send goes on, waiting for its ids, after its
// client has left.
const orphanTimeout = 10 * time.Minute

// lastWordsTimeout is how long a reply that is cut off gets to say why.
const lastWordsTimeout = 500 * time.Millisecond

// lifecycle is the part of a tap that ends a reply from outside, or keeps it alive.
type lifecycle struct {
	ending     error // fleet.ErrWithdrawn or fleet.ErrShutdown
	stopped    bool  // the proxy has been told to stop
	drained    bool  // it was stopped between events, for a shutdown
	exiting    bool  // the process is, and this call is no stream
	clientGone bool
	lastSent   time.Time

	heartbeat, orphaned *time.Timer

	returned bool // the proxy has

	// closedMu guards closed for breakWrites, which cannot wait for the tap's
	// own lock: a write to a stalled client holds that.
	closedMu sync.Mutex
	closed   bool
}

// proxyReturned hands the tap back to the handler's goroutine: no timer or
// ending changes it after this.
func (t *tap) proxyReturned(err error, clientGone bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.returned, t.proxyErr, t.clientGone = true, err, t.clientGone || clientGone
}

func (t *tap) close() {
	t.closedMu.Lock()
	t.closed = true
	t.closedMu.Unlock()
	for _, timer := range []*time.Timer{t.heartbeat, t.orphaned} {
		if timer != nil {
			timer.Stop()
		}
	}
	t.held.close()
}

// whileProxying runs f under the lock, unless the proxy has returned.
func (t *tap) whileProxying(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.returned {
		f()
	}
}

func (t *tap) clientLeft() { t.whileProxying(t.loseClient) }

// loseClient lets a send go on until its ids are bound, so that a client's
// timeout does not leave a task that nobody owns.
func (t *tap) loseClient() {
	t.clientGone = true
	if !t.binding {
		t.stop()
	} else if t.orphaned == nil {
		t.orphaned = time.AfterFunc(orphanTimeout, func() { t.whileProxying(t.stop) })
		t.hurryOrphan()
	}
}

// hurryOrphan keeps a send that nobody waits for from holding up an exit, and
// with it the store that the next process needs.
func (t *tap) hurryOrphan() {
	if t.orphaned != nil && t.exiting {
		t.orphaned.Reset(fleet.DrainTimeout)
	}
}

// agentLeft runs when the agent is withdrawn or the process exits. A shutdown
// leaves calls that are not streams to Caddy's grace period.
func (t *tap) agentLeft() {
	cause := context.Cause(t.x.agent.Presence.Context)
	if errors.Is(cause, fleet.ErrShutdown) && !t.call.Op.Streams() {
		t.whileProxying(func() {
			t.exiting = true
			t.hurryOrphan()
		})
		return
	}
	time.AfterFunc(fleet.DrainTimeout, func() { t.cutOff(cause) })
	t.whileProxying(func() {
		t.ending = cause
		t.endIfDue()
	})
}

// endIfDue stops the proxy if the reply is to end and this is a good place.
func (t *tap) endIfDue() {
	switch {
	case t.stopped || t.returned:
	case t.clientGone && !t.binding:
		t.stop()
	case t.ending == nil || t.stream && !t.between:
	case errors.Is(t.ending, fleet.ErrWithdrawn):
		t.fail(withdrawn())
	case t.binding: // the client needs the task's id to come back to it
	case t.committed:
		t.drained = t.stream
		t.stop()
	default:
		t.fail(shuttingDown())
	}
}

// cutOff ends a reply that found no good place to end in time.
func (t *tap) cutOff(cause error) {
	time.AfterFunc(lastWordsTimeout, t.breakWrites)
	why := shuttingDown()
	if errors.Is(cause, fleet.ErrWithdrawn) {
		why = withdrawn()
	}
	t.whileProxying(func() { t.fail(why) })
}

// breakWrites fails the writes to a client that does not read, until the call
// has ended. Once is not enough, since Caddy renews the deadline for each write.
func (t *tap) breakWrites() {
	t.closedMu.Lock()
	defer t.closedMu.Unlock()
	if !t.closed {
		_ = http.NewResponseController(serversOwn(t.w)).SetWriteDeadline(time.Now()) // without it, Caddy's own deadline ends the write
		time.AfterFunc(lastWordsTimeout, t.breakWrites)
		t.cancel()
	}
}

// serversOwn returns the writer below every wrapper. Its deadline may be set
// during a write, which would be a data race in Caddy's idle timeout writer.
func serversOwn(w http.ResponseWriter) http.ResponseWriter {
	for {
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			return w
		}
		w = wrapper.Unwrap()
	}
}

// startHeartbeat sends a comment whenever an event stream has been silent for
// the interval, and never inside an event.
func (t *tap) startHeartbeat() {
	interval := t.x.g.Heartbeat
	if interval == 0 || t.call.Binding == wire.GRPC {
		return
	}
	t.lastSent = time.Now()
	t.heartbeat = time.AfterFunc(interval, func() {
		t.whileProxying(func() {
			wait := interval - time.Since(t.lastSent)
			if wait <= 0 {
				if wait = interval; t.between && !t.stopped {
					t.send([]byte(": keep-alive\n\n"))
					t.flush()
				}
			}
			t.heartbeat.Reset(wait)
		})
	})
}
