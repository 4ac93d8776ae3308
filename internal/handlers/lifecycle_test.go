package handlers

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddya2a/caddy-a2a/internal/fleet"
	"github.com/caddya2a/caddy-a2a/internal/wire"
)

func TestSendOutlivesItsClientForTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tap := tapOfSend(t, nil, wire.TypeSSE, func([]byte) {}) // no id comes, so no store is needed
		request, cancel := context.WithCancel(t.Context())
		defer cancel()
		tap.cancel = cancel
		goesOnAfter := func(d time.Duration) bool {
			time.Sleep(d)
			synctest.Wait()
			return request.Err() == nil
		}

		if !goesOnAfter(time.Hour) {
			t.Fatal("the send ended while its client waited")
		}
		tap.clientLeft()
		// An agent that keeps the stream alive without naming a task earns no more time.
		for range 9 {
			time.Sleep(time.Minute)
			if _, err := tap.Write([]byte(": working\n\n")); err != nil {
				t.Fatal(err)
			}
		}
		if !goesOnAfter(time.Minute - time.Second) {
			t.Fatal("the send ended within ten minutes of its client")
		}
		if goesOnAfter(time.Second) {
			t.Error("the send goes on ten minutes after its client left")
		}
	})
}

// deadlines is a response writer that keeps its connection's deadlines.
type deadlines struct {
	http.ResponseWriter
	read []time.Time

	mu    sync.Mutex
	write time.Time
}

func (d *deadlines) SetReadDeadline(at time.Time) error {
	d.read = append(d.read, at)
	return nil
}

func (d *deadlines) SetWriteDeadline(at time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.write = at
	return nil
}

func TestWritesStayBrokenUntilACutOffCallHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tap := tapOfSend(t, nil, wire.TypeSSE, func([]byte) {})
		connection := &deadlines{ResponseWriter: tap.w}
		tap.w = connection
		// Caddy gives each write a new deadline.
		brokenAfterAWrite := func() bool {
			_ = connection.SetWriteDeadline(time.Now().Add(time.Hour))
			time.Sleep(time.Second)
			synctest.Wait()
			connection.mu.Lock()
			defer connection.mu.Unlock()
			return !connection.write.After(time.Now())
		}

		tap.cutOff(fleet.ErrWithdrawn)
		for write := range 3 {
			if !brokenAfterAWrite() {
				t.Fatalf("write %d may wait for a stalled client", write+1)
			}
		}
		if tap.close(); brokenAfterAWrite() {
			t.Error("a write of the connection's next call was broken")
		}
	})
}

func TestUploadDeadlineDoesNotOutlastTheUpload(t *testing.T) {
	g := &Gateway{Config: Config{MaxBody: 1 << 20, MaxBuffered: 4 << 20}, quotas: quotasOf(t.Name())}
	memory, connection := g.newAllowance("owner"), new(deadlines)
	defer memory.release()
	body := strings.NewReader(strings.Repeat("x", 2*freeBytes))
	if _, why := g.readBody(t.Context(), newUpload(connection, new(http.Request), body, body.Size()), &memory); why != nil {
		t.Fatal(why.answer)
	}
	if n := len(connection.read); n < 2 || connection.read[0].IsZero() || !connection.read[n-1].IsZero() {
		t.Errorf("the read deadlines were %v, want some and then none", connection.read)
	}
}
