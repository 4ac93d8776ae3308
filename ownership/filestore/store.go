package filestore

import (
	"context"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/caddya2a/caddy-a2a/ownership"
)

// store implements [ownership.Store] on a succession of engines.
type store struct {
	fs    vfs.FS
	path  string // as configured: it may lead through a link
	log   *zap.Logger
	locks keyLocks

	mu     sync.RWMutex // read-locked while the engine is in use
	engine *engine
	down   error // why engine is nil

	// These belong to supervise while it runs.
	dir       string // where path led at the last opening
	dirLock   *pebble.Lock
	mayCreate bool // false once the directory is known to be established
	faulty    bool

	closing, closed chan struct{}
}

func (s *store) Get(ctx context.Context, keys ...string) (values [][]byte, err error) {
	err = s.read(ctx, func(e *engine) (err error) {
		values, err = e.get(keys)
		return err
	}, keys)
	if err != nil {
		return nil, err
	}
	return values, nil
}

func (s *store) Swap(ctx context.Context, changes ...ownership.Change) (applied int, err error) {
	if err := ctx.Err(); err != nil || len(changes) == 0 {
		return 0, err
	}
	if err := s.locks.lock(ctx, changes); err != nil {
		return 0, err
	}
	defer s.locks.unlock(changes)
	_, err = s.use(func(e *engine) (err error) {
		applied, err = e.swap(changes)
		return err
	})
	if err != nil {
		return 0, s.describe(err)
	}
	return applied, nil
}

func (s *store) Scan(ctx context.Context, prefix string, visit func(string, []byte) error) error {
	for from := prefix; ; {
		var page []record
		err := s.read(ctx, func(e *engine) (err error) {
			page, err = e.page(prefix, from)
			return err
		}, nil)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, r := range page {
			if err := visit(r.key, r.value); err != nil {
				return err
			}
		}
		from = page[len(page)-1].key + "\x00"
	}
}

// read runs op and waits until what it saw of the keys is durable: Pebble shows
// a write before syncing it. If the engine fails, its successor gets one try.
func (s *store) read(ctx context.Context, op func(*engine) error, keys []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for retried := false; ; retried = true {
		e, err := s.use(op)
		if err == nil {
			err = e.outcome(s.locks.settle(ctx, keys))
		}
		if err == nil || retried || e == nil || e.fuse.err() == nil || wait(ctx, e.replaced) != nil {
			return s.describe(err)
		}
	}
}

// use runs op on the current engine, which it returns if there is one.
func (s *store) use(op func(*engine) error) (*engine, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	e := s.engine
	if e == nil {
		return nil, s.down
	}
	if err := e.fuse.err(); err != nil {
		return e, err
	}
	return e, e.outcome(op(e))
}

func (s *store) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("file store %s: %w", s.path, err)
}
