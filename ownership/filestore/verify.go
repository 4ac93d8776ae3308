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

// isEstablished reports whether dir may hold a store whose creation has ended.
func isEstablished(fs vfs.FS, dir string) bool {
	if info, err := fs.Stat(dir); err != nil || !info.IsDir() {
		return false
	}
	marked, err := markerNumber(fs, dir, witnessMarker)
	return marked > 0 || err != nil
}

// checkEstablished refuses what a restore in progress looks like. Without its
// witness marker, half a copy would pass for an interrupted creation.
func checkEstablished(fs vfs.FS, dir string) error {
	if isEstablished(fs, dir) {
		return nil
	}
	if held, _ := holdsStore(fs, dir); held { // an error means that it is absent
		return errUnmarked
	}
	return errGone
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
	return e.verifyWitnesses()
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
