package ledger

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddya2a/caddy-a2a/ownership"
)

const (
	formatKey     = "meta:format"
	formatVersion = "1"
	secretKey     = "meta:secret"
	secretSize    = 32

	// watchInterval is the pause between tries to open a store, and between
	// checks that an open one still has our format and secret.
	watchInterval = time.Second
)

// connection is one open store, shared by every config that names its location.
type connection struct {
	holders   int           // guarded by connections
	tried     chan struct{} // closed after the first try to open
	status    atomic.Pointer[status]
	lastSweep atomic.Pointer[time.Time]
	stop      context.CancelFunc
	stopped   chan struct{}
}

type status struct {
	store  ownership.Store
	secret []byte
	err    error
}

var connections = struct {
	sync.Mutex
	byLocation map[string]*connection
}{byLocation: map[string]*connection{}}

func connect(backend ownership.Backend, log *zap.Logger) *connection {
	connections.Lock()
	defer connections.Unlock()
	c := connections.byLocation[backend.Location()]
	if c == nil {
		ctx, stop := context.WithCancel(context.Background())
		c = &connection{tried: make(chan struct{}), stop: stop, stopped: make(chan struct{})}
		connections.byLocation[backend.Location()] = c
		go c.keepOpen(ctx, backend, log.With(zap.String("location", backend.Location())))
	}
	c.holders++
	return c
}

// release closes the store under the lock, so that it is never opened twice.
func (c *connection) release(location string) {
	connections.Lock()
	defer connections.Unlock()
	if c.holders--; c.holders == 0 {
		delete(connections.byLocation, location)
		c.stop()
		<-c.stopped
	}
}

func (c *connection) keepOpen(ctx context.Context, backend ownership.Backend, log *zap.Logger) {
	defer close(c.stopped)
	var store ownership.Store
	var reported string
	var secret []byte // the last that the store had
	for ctx.Err() == nil {
		var next status
		if store == nil {
			if opened, err := backend.Open(ctx); err != nil {
				next.err = err
			} else {
				store = opened
			}
		}
		if store != nil {
			next.store = store
			next.secret, next.err = handshake(ctx, store)
		}
		if next.err == nil {
			if secret != nil && !bytes.Equal(secret, next.secret) {
				log.Error("the ownership store has lost its data or was replaced: earlier tasks, page tokens and relay callbacks are unknown until a backup is restored")
			}
			secret = next.secret
		}
		// Calls meet a passing fault by themselves, and resume the moment it ends.
		previous := c.status.Load()
		if previous == nil || previous.err != nil || next.err == nil || errors.Is(next.err, errFormat) {
			c.status.Store(&next)
		}
		if previous == nil {
			close(c.tried)
		}
		switch {
		case ctx.Err() != nil:
		case next.err != nil && next.err.Error() != reported:
			reported = next.err.Error()
			log.Error("the ownership store is unavailable; calls get 503 until it is back", zap.Error(next.err))
		case next.err == nil && reported != "":
			reported = ""
			log.Info("the ownership store is available again")
		}
		pause(ctx, watchInterval)
	}
	if store != nil {
		if err := store.Close(); err != nil {
			log.Error("closing the ownership store", zap.Error(err))
		}
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

var errFormat = errors.New("unknown store format")

// handshake checks the store's format version and returns its sealing secret.
// It creates both in a new store, and writes nothing to a store of another format.
func handshake(ctx context.Context, store ownership.Store) ([]byte, error) {
	format, err := getOrCreate(ctx, store, formatKey, []byte(formatVersion))
	if err != nil {
		return nil, err
	}
	if string(format) != formatVersion {
		return nil, fmt.Errorf("%w: the store has format version %.20q and this build reads version %s; it was written by a newer release, so run that or a later one", errFormat, format, formatVersion)
	}
	fresh := make([]byte, secretSize)
	rand.Read(fresh)
	secret, err := getOrCreate(ctx, store, secretKey, fresh)
	if err == nil && len(secret) != secretSize {
		err = errors.New("the store's sealing secret is damaged")
	}
	return secret, err
}

func getOrCreate(ctx context.Context, store ownership.Store, key string, initial []byte) ([]byte, error) {
	for {
		values, err := store.Get(ctx, key)
		if err != nil {
			return nil, err
		}
		if values[0] != nil {
			return values[0], nil
		}
		if _, err := store.Swap(ctx, ownership.Change{Key: key, New: initial}); err != nil {
			return nil, err
		}
	}
}
