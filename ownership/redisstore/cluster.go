package redisstore

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
)

const slotCount = 16384

var errSlots = errors.New("the cluster's slots are not all assigned, or are moving")

// slotOwners returns every master that has slots, or an error. The client's
// ForEachMaster will not do: it can leave one out in silence, and it yields a
// dead one that was replaced for as long as the cluster remembers it.
func slotOwners(ctx context.Context, cluster *redis.ClusterClient) (masters []redis.Cmdable, err error) {
	informant, err := cluster.MasterForKey(ctx, "any")
	if err != nil {
		return nil, err
	}
	ranges, err := informant.ClusterSlots(ctx).Result() //nolint:staticcheck // the client routes by it too, and the documented ACL allows no other
	if err != nil {
		return nil, err
	}
	assigned, seen := 0, map[string]bool{}
	for _, r := range ranges {
		if len(r.Nodes) == 0 || r.Start > r.End || r.Start < 0 || r.End >= slotCount {
			return nil, errSlots
		}
		if assigned += r.End - r.Start + 1; seen[r.Nodes[0].ID] {
			continue
		}
		seen[r.Nodes[0].ID] = true
		master, err := cluster.MasterForKey(ctx, keyInSlots(r.Start, r.End))
		if err != nil {
			return nil, err
		}
		if slices.Contains(masters, redis.Cmdable(master)) {
			return nil, errSlots // the client's map is out of date
		}
		masters = append(masters, master)
	}
	if assigned != slotCount {
		return nil, errSlots
	}
	return masters, nil
}

// keyInSlots finds a key for a range. The numbers below 110,000 reach every slot.
func keyInSlots(first, last int) string {
	for i := 0; ; i++ {
		key := strconv.Itoa(i)
		if slot := slotOf(key); first <= slot && slot <= last {
			return key
		}
	}
}

// slotOf hashes a key without braces, by CRC-16/XMODEM. The client does not export its own.
func slotOf(key string) int {
	var crc uint16
	for _, b := range []byte(key) {
		crc ^= uint16(b) << 8
		for range 8 {
			crc = (crc << 1) ^ ((crc >> 15) * 0x1021)
		}
	}
	return int(crc % slotCount)
}
