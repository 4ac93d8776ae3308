package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/redis/go-redis/v9"

	"github.com/caddya2a/caddy-a2a/ownership"
)

// store sets no expiry on its keys, so that no volatile-* policy evicts them.
type store struct {
	client redis.UniversalClient
	prefix string
}

func (s *store) Get(ctx context.Context, keys ...string) ([][]byte, error) {
	// A pipeline, not MGET: in a cluster the keys are in different slots.
	pipeline := s.client.Pipeline()
	replies := make([]*redis.StringCmd, len(keys))
	for i, key := range keys {
		replies[i] = pipeline.Get(ctx, s.prefix+key)
	}
	if _, err := pipeline.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return nil, err
	}
	values := make([][]byte, len(keys))
	for i, reply := range replies {
		value, err := reply.Bytes()
		switch {
		case err == nil:
			values[i] = value
		case !errors.Is(err, redis.Nil):
			return nil, err
		}
	}
	return values, nil
}

// swapScript takes each key's old and new value, with "" for none.
var swapScript = redis.NewScript(`
for i, key in ipairs(KEYS) do
	local old, new = ARGV[2*i - 1], ARGV[2*i]
	if (redis.call('GET', key) or '') ~= old then return i - 1 end
	if new == '' then redis.call('DEL', key) else redis.call('SET', key, new) end
end
return #KEYS`)

func (s *store) Swap(ctx context.Context, changes ...ownership.Change) (total int, err error) {
	perScript := 256
	if _, sharded := s.client.(*redis.ClusterClient); sharded {
		perScript = 1 // a script cannot span slots
	}
	for batch := range slices.Chunk(changes, perScript) {
		keys, values := make([]string, 0, len(batch)), make([]any, 0, 2*len(batch))
		for _, change := range batch {
			keys, values = append(keys, s.prefix+change.Key), append(values, change.Old, change.New)
		}
		applied, err := swapScript.Run(ctx, s.client, keys, values...).Int()
		if total += applied; err != nil || applied < len(batch) {
			return total, err
		}
	}
	return total, nil
}

// masters returns a client for each server that holds a part of the data.
func (s *store) masters(ctx context.Context) (masters []redis.Cmdable, err error) {
	cluster, sharded := s.client.(*redis.ClusterClient)
	if !sharded {
		return []redis.Cmdable{s.client}, nil
	}
	var mu sync.Mutex
	err = cluster.ForEachMaster(ctx, func(_ context.Context, master *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		masters = append(masters, master)
		return nil
	})
	return masters, err
}

var globQuoter = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

func (s *store) Scan(ctx context.Context, prefix string, visit func(key string, value []byte) error) error {
	masters, err := s.masters(ctx)
	if err != nil {
		return err
	}
	for _, master := range masters {
		for cursor, first := uint64(0), true; first || cursor != 0; first = false {
			var keys []string
			if keys, cursor, err = master.Scan(ctx, cursor, globQuoter.Replace(s.prefix+prefix)+"*", 1000).Result(); err != nil {
				return err
			}
			if err := s.visitAll(ctx, keys, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *store) visitAll(ctx context.Context, keys []string, visit func(key string, value []byte) error) error {
	for i := range keys {
		keys[i] = keys[i][len(s.prefix):]
	}
	values, err := s.Get(ctx, keys...)
	for i := 0; err == nil && i < len(keys); i++ {
		if values[i] != nil {
			err = visit(keys[i], values[i])
		}
	}
	return err
}

func (s *store) Close() error { return s.client.Close() }

// risks reads INFO, since hosted servers often forbid CONFIG.
func (s *store) risks(ctx context.Context) (risks []string) {
	masters, err := s.masters(ctx)
	for i := 0; err == nil && i < len(masters); i++ {
		var info string
		info, err = masters[i].Info(ctx).Result()
		if strings.Contains(info, "maxmemory_policy:allkeys-") {
			risks = append(risks, "Redis may evict ownership records, which locks owners out and frees their contexts: set maxmemory-policy to noeviction")
		}
		if strings.Contains(info, "aof_enabled:0") {
			risks = append(risks, "Redis forgets recent ownership records when it restarts: set appendonly to yes")
		}
	}
	if err != nil {
		risks = append(risks, fmt.Sprintf("Redis does not say whether it may evict ownership records (%v): see that maxmemory-policy is noeviction", err))
	}
	slices.Sort(risks)
	return slices.Compact(risks)
}

// clientLog takes the client's own messages, which it would print to standard
// error. The gateway logs each fault once.
type clientLog struct{}

var quietClient sync.Once

func (clientLog) Printf(_ context.Context, format string, args ...any) {
	caddy.Log().Named("a2a.store").Sugar().Debugf(format, args...)
}
