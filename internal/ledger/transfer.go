package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/caddya2a/caddy-a2a/ownership"
)

// Item is a task's or a context's record, with its key.
type Item struct {
	Key
	Record
}

// Export visits every task and context that has not expired, some perhaps
// twice. A context's id is in its folded form.
func (l *Ledger) Export(ctx context.Context, visit func(Item) error) error {
	// Tasks go first: a task's context is older than the task, so the export of
	// a store in use has the context of every task in it.
	for _, kind := range []Kind{Task, Context} {
		err := l.scan(ctx, kind, func(key string, raw []byte) error {
			record, err := decodeRecord(raw)
			if err != nil {
				return fmt.Errorf("%.200q: %w; import it with --overwrite, or release it", key, err)
			}
			if l.expired(kind, record) {
				return nil
			}
			scope, id, _ := strings.Cut(key[len(kind)+1:], ":")
			return visit(Item{Key{kind, scope, id}, record})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Imported counts what became of the items of an import.
type Imported struct {
	Added     int `json:"added"`
	Replaced  int `json:"replaced"`  // had another owner, and overwrite was set
	Unchanged int `json:"unchanged"` // had this owner already; a later last use is taken over
	Conflicts int `json:"conflicts"` // have another owner, and keep it
	Expired   int `json:"expired"`
}

// Import stores items, each atomically. It reports those that had another owner.
func (l *Ledger) Import(ctx context.Context, items []Item, overwrite bool, contested func(item Item, was string)) (counts Imported, err error) {
	type write struct {
		Item
		was Record
	}
	for len(items) > 0 {
		entries := make([]entry, len(items))
		for i, item := range items {
			entries[i] = newEntry(item.Key)
		}
		// With overwrite, a backup repairs a damaged record.
		if err := l.load(ctx, entries); err != nil && (!overwrite || !errors.Is(err, errDamagedRecord)) {
			return counts, err
		}
		var changes []ownership.Change
		var writes []write
		var later []Item // these are judged again, against what has been written by then
		written := map[string]bool{}
		for i, item := range items {
			switch old := entries[i]; {
			case written[old.key]:
				later = append(later, item)
			case old.Principal == item.Principal && !item.LastUse.After(old.LastUse):
				counts.Unchanged++
			case old.Exists() && old.Principal != item.Principal && !overwrite:
				counts.Conflicts++
				contested(item, old.Principal)
			case !old.Exists() && l.expired(item.Kind, item.Record):
				counts.Expired++
			default:
				if old.LastUse.After(item.LastUse) {
					item.LastUse = old.LastUse
				}
				if item.Replica = cmp.Or(item.Replica, old.Replica); item.Trace == nil {
					item.Trace = old.Trace
				}
				written[old.key], writes = true, append(writes, write{item, old.Record})
				changes = append(changes, ownership.Change{Key: old.key, Old: old.raw, New: item.encode()})
			}
		}
		applied, err := l.swap(ctx, changes...)
		if err != nil {
			return counts, err
		}
		items = nil
		for i, w := range writes {
			switch {
			case i >= applied:
				items = append(items, w.Item)
			case w.was.Principal == w.Principal:
				counts.Unchanged++
			case w.was.Exists():
				counts.Replaced++
				contested(w.Item, w.was.Principal)
			default:
				counts.Added++
			}
		}
		items = append(items, later...)
	}
	return counts, nil
}
