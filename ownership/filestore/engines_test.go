//go:build unix

package filestore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/caddya2a/caddy-a2a/ownership"
)

const (
	preloadedSends = 500_000 // two keys each
	benchWriters   = 64
)

// BenchmarkEngines compares this store with bbolt on the writes of SendMessage.
func BenchmarkEngines(b *testing.B) {
	b.Run("pebble", func(b *testing.B) {
		dir := b.TempDir()
		s, err := (&Backend{Path: dir}).Open(b.Context())
		must(b, err)
		defer s.Close()
		benchEngine(b, dir, s)
	})
	b.Run("bbolt", func(b *testing.B) {
		dir := b.TempDir()
		db, err := bbolt.Open(filepath.Join(dir, "db"), 0o600, &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
		must(b, err)
		defer db.Close()
		db.MaxBatchSize = benchWriters // its best case: a full batch never waits
		benchEngine(b, dir, boltStore{db: db})
	})
}

// send returns the records of the nth send, under ids that look random.
func send(n int) []ownership.Change {
	random := sha256.Sum256([]byte(strconv.Itoa(n)))
	digits := hex.EncodeToString(random[:])
	owner := []byte(digits[10:55])
	uuid := func(d string) string { return d[:8] + "-" + d[8:12] + "-" + d[12:16] + "-" + d[16:20] + "-" + d[20:32] }
	return []ownership.Change{
		{Key: "context:demo/weather:" + uuid(digits), New: owner},
		{Key: "task:demo/weather:" + uuid(digits[32:]), New: owner},
	}
}

func benchEngine(b *testing.B, dir string, s ownership.Store) {
	ctx := b.Context()
	create := func(changes []ownership.Change) error {
		if applied, err := s.Swap(ctx, changes...); applied != len(changes) {
			return errors.Join(errors.New("not applied"), err)
		}
		return nil
	}
	get := func(c ownership.Change, want []byte) error {
		if got, err := s.Get(ctx, c.Key); err != nil || !bytes.Equal(got[0], want) {
			return errors.Join(errors.New("wrong value"), err)
		}
		return nil
	}
	for first := 0; first < preloadedSends; first += 10_000 {
		var changes []ownership.Change
		for n := range 10_000 {
			changes = append(changes, send(first+n)...)
		}
		slices.SortFunc(changes, func(x, y ownership.Change) int { return strings.Compare(x.Key, y.Key) })
		must(b, create(changes))
	}
	var sends atomic.Int64
	sends.Store(preloadedSends)
	measure(b, "Swap", func(int) error { return create(send(int(sends.Add(1)))) })
	measure(b, "Get", func(i int) error { c := send(i % preloadedSends)[1]; return get(c, c.New) })
	measure(b, "GetRecent", func(i int) error { c := send(int(sends.Load()) - i%1000)[1]; return get(c, c.New) })
	measure(b, "GetAbsent", func(i int) error { return get(send(-1 - i)[1], nil) })

	files, err := os.ReadDir(dir)
	must(b, err)
	var size int64
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			size += info.Size()
		}
	}
	b.Logf("%d bytes on disk per record", size/(2*sends.Load()))
}

// measure reports the whole process's CPU time, so background work counts.
func measure(b *testing.B, name string, op func(i int) error) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	b.Run(name, func(b *testing.B) {
		began := cpu()
		var next atomic.Int64
		var writers sync.WaitGroup
		for range benchWriters {
			writers.Go(func() {
				for i := int(next.Add(1)); i <= b.N; i = int(next.Add(1)) {
					if err := op(i); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		writers.Wait()
		b.ReportMetric(float64((cpu()-began).Microseconds())/float64(b.N), "cpu-µs/op")
	})
}

// boltStore has as much of a store as the benchmark calls.
type boltStore struct {
	ownership.Store
	db *bbolt.DB
}

func (s boltStore) Get(_ context.Context, keys ...string) (values [][]byte, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		for _, key := range keys {
			values = append(values, bytes.Clone(tx.Bucket([]byte("records")).Get([]byte(key))))
		}
		return nil
	})
	return values, err
}

func (s boltStore) Swap(_ context.Context, changes ...ownership.Change) (applied int, err error) {
	err = s.db.Batch(func(tx *bbolt.Tx) error {
		records, err := tx.CreateBucketIfNotExists([]byte("records"))
		for applied = 0; err == nil && applied < len(changes); applied++ {
			c := changes[applied]
			if !bytes.Equal(records.Get([]byte(c.Key)), c.Old) {
				break
			}
			err = records.Put([]byte(c.Key), c.New)
		}
		return err
	})
	return applied, err
}
