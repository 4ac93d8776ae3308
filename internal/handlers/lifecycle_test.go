package handlers

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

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
