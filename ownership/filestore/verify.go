package filestore

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// Pebble takes a missing log, or a manifest cut short, for a crash and opens
// without those records. So each log gets a witness, a key of its own, and the
// name of an empty marker file says how many witnesses there must be.
const (
	witnessPrefix = "\xffwitness:"
	witnessMarker = "witnesses"
)

func (e *engine) addWitness() error {
	count := strconv.FormatUint(e.witnesses+1, 10)
	if err := e.db.Set([]byte(witnessPrefix+count), nil, pebble.Sync); err != nil {
		return e.outcome(err)
	}
	marker, _, err := atomicfs.LocateMarker(e.fs, e.dir, witnessMarker)
	if err != nil {
		return e.outcome(err)
	}
	e.witnesses++
	return e.outcome(errors.Join(marker.Move(count), marker.RemoveObsolete(), marker.Close()))
}

// markerNumber returns the number that a marker file's name holds, or 0.
func markerNumber(fs vfs.FS, dir, name string) (uint64, error) {
	value, err := atomicfs.ReadMarker(fs, dir, name)
	if err != nil || value == "" {
		return 0, err
	}
	return strconv.ParseUint(value, 10, 64)
}

var dataFile = regexp.MustCompile(`^(\d{6,}\.(sst|log)|marker\.(` + witnessMarker + `|format-version)\..*)$`)

// holdsStore reports whether dir has any trace of a store that took writes.
func holdsStore(fs vfs.FS, dir string) (bool, error) {
	names, err := fs.List(dir)
	return slices.ContainsFunc(names, dataFile.MatchString), err
}

func checkFormat(fs vfs.FS, dir string) error {
	format, err := markerNumber(fs, dir, "format-version")
	if err == nil && format > uint64(engineFormat) {
		return fmt.Errorf("the files have the newer engine format %d and this build reads %d: upgrade caddy-a2a", format, uint64(engineFormat))
	}
	return err
}

// verify checks every block of every table, and that no witness is missing.
func (e *engine) verify() error {
	levels, err := e.db.SSTables()
	if err != nil {
		return err
	}
	for _, table := range slices.Concat(levels...) {
		name := table.BackingSSTNum.String() + ".sst"
		if err := e.verifyTable(name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if e.witnesses, err = markerNumber(e.fs, e.dir, witnessMarker); err != nil {
		return err
	}
	for n := range e.witnesses {
		_, value, err := e.db.Get([]byte(witnessPrefix + strconv.FormatUint(n+1, 10)))
		if errors.Is(err, pebble.ErrNotFound) {
			return damaged(errors.New("records are missing: a log file or the manifest was removed or cut short"))
		} else if err != nil {
			return err
		}
		value.Close()
	}
	return nil
}

func (e *engine) verifyTable(name string) error {
	file, err := e.fs.Open(e.fs.PathJoin(e.dir, name))
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	var defaults pebble.Options
	defaults.Levels[0].FilterPolicy = filterPolicy
	defaults.EnsureDefaults()
	table, err := sstable.NewReader(context.Background(), readable, defaults.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	defer table.Close()
	return table.ValidateBlockChecksums()
}
