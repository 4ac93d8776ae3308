package filestore

import (
	"encoding/binary"
	"errors"
	"os"
	"strconv"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// Pebble takes a log that is missing, cut short or broken, and a manifest cut
// short, for the marks of a crash, and opens without those records. Witnesses
// reveal the loss. They are numbered keys, written to every log, after every
// second with writes and on Close. Each deletes the one before, except number
// 0, and the name of an empty marker file repeats the last number.
//
// So an intact store holds 0 and one other, which is not behind the marker.
// Losing the first writes loses 0, losing the last leaves the other behind, and
// a gap in between leaves a third.
const (
	witnessPrefix = "\xffwitness:"
	witnessMarker = "witnesses"
)

var errUnmarked = damaged(errors.New("it is incomplete: marker." + witnessMarker + ".* is missing"))

func witnessKey(n uint64) []byte { return binary.BigEndian.AppendUint64([]byte(witnessPrefix), n) }

func (e *engine) addWitness() error {
	e.unwitnessed.Store(false)
	batch := e.db.NewBatch()
	defer batch.Close()
	var err error
	if e.witnesses == 0 {
		err = batch.Set(witnessKey(0), nil, nil)
	} else {
		err = batch.Delete(witnessKey(e.witnesses), nil)
	}
	e.witnesses++
	if err := e.outcome(errors.Join(err, batch.Set(witnessKey(e.witnesses), nil, nil), batch.Commit(pebble.Sync))); err != nil {
		return err
	}
	marker, _, err := atomicfs.LocateMarker(e.fs, e.dir, witnessMarker)
	if err != nil {
		return e.outcome(err)
	}
	return e.outcome(errors.Join(marker.Move(strconv.FormatUint(e.witnesses, 10)), marker.RemoveObsolete(), marker.Close()))
}

func (e *engine) verifyWitnesses() error {
	marked, err := markerNumber(e.fs, e.dir, witnessMarker)
	if err != nil {
		return err
	}
	found, err := e.page(witnessPrefix, witnessPrefix)
	if err != nil {
		return err
	}
	if marked == 0 { // creation was interrupted, unless there are records
		records, err := e.page("", "")
		if len(records) > 0 {
			return errUnmarked
		}
		if err != nil || len(found) == 0 {
			return err
		}
	}
	if len(found) == 2 && found[0].key == string(witnessKey(0)) && found[1].key >= string(witnessKey(marked)) {
		e.witnesses = binary.BigEndian.Uint64([]byte(found[1].key[len(witnessPrefix):]))
		return nil
	}
	return damaged(errors.New("records are missing: a log file or the manifest is incomplete"))
}

// checkFilesInPlace notices a directory that was removed or replaced, after
// which writes to the open log would go on succeeding.
func (e *engine) checkFilesInPlace() {
	witnesses, err := markerNumber(e.fs, e.dir, witnessMarker)
	lockFile, lockErr := os.Stat(e.lockPath)
	if errors.Is(errors.Join(err, lockErr), os.ErrNotExist) || err == nil && witnesses != e.witnesses ||
		lockErr == nil && !os.SameFile(lockFile, e.lockFile) {
		e.fuse.blow(damaged(errors.New("its files were removed or replaced")))
	}
}
