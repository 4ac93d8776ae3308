package filestore

import (
	"cmp"
	"errors"
	"fmt"
	iofs "io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

var errGone = damaged(errors.New("its files are gone (to begin with no records, restart Caddy)"))

func openStore(fs vfs.FS, path string, mayCreate bool, log *zap.Logger) (*store, error) {
	s := &store{
		fs: fs, path: path, mayCreate: mayCreate, log: log.With(zap.String("path", path)),
		locks:   keyLocks{held: map[string]chan struct{}{}},
		closing: make(chan struct{}), closed: make(chan struct{}),
	}
	var err error
	if s.engine, err = s.openEngine(nil); err != nil {
		return nil, s.describe(err)
	}
	s.report(s.engine.readOnly)
	go s.supervise()
	return s, nil
}

// findDirectory sets s.dir. It writes nothing where a restore is awaited.
func (s *store) findDirectory() error {
	info, err := os.Stat(s.path)
	switch {
	case err == nil && !info.IsDir():
		return errors.New("the path is a file, and must be a directory")
	case s.mayCreate:
		err = os.MkdirAll(s.path, 0o700)
	case err == nil || errors.Is(err, iofs.ErrNotExist):
		err = checkEstablished(s.fs, s.path)
	}
	if err == nil {
		// Within a process, Pebble tells locks apart by their path.
		s.dir, err = filepath.EvalSymlinks(s.path)
	}
	return err
}

// openEngine returns a writable engine, or a read-only one if writing fails or
// readOnly gives a reason not to try.
func (s *store) openEngine(readOnly error) (*engine, error) {
	// The lock is taken anew, since a restore replaces its file.
	if err := errors.Join(s.unlock(), s.findDirectory()); err != nil {
		return nil, err
	}
	if err := s.lock(); err != nil {
		return nil, err
	}
	e, err := s.openLocked(readOnly)
	s.mayCreate = s.mayCreate && !isEstablished(s.fs, s.dir)
	if err != nil {
		return nil, errors.Join(err, s.unlock())
	}
	return e, nil
}

func (s *store) openLocked(readOnly error) (*engine, error) {
	exists, err := holdsStore(s.fs, s.dir)
	if err != nil {
		return nil, err
	}
	if !exists {
		if !s.mayCreate {
			return nil, errGone
		}
		return s.openWritable(0)
	}
	if err := checkFormat(s.fs, s.dir); err != nil {
		return nil, err
	}
	// Opening for writing deletes the files that the manifest does not name, so
	// damage has to be found first.
	e, err := s.openReadOnly()
	if err != nil {
		return nil, err
	}
	if err := e.outcome(e.verify()); err != nil {
		return nil, errors.Join(classify(err), e.db.Close())
	}
	if e.readOnly = cmp.Or(readOnly, s.checkSpace()); e.readOnly != nil {
		return e, nil
	}
	if err := e.db.Close(); err != nil {
		return nil, err
	}
	e, writeErr := s.openWritable(e.witnesses)
	if !errors.As(writeErr, new(writeError)) {
		return e, writeErr
	}
	if e, err = s.openReadOnly(); err != nil {
		return nil, err
	}
	e.readOnly = writeErr
	return e, nil
}

func (s *store) openReadOnly() (*engine, error) {
	e, err := startEngine(s.fs, s.dir, s.log, func(o *pebble.Options) { o.Lock, o.ReadOnly = s.dirLock, true })
	if err != nil {
		return nil, classify(err)
	}
	return e, nil
}

func (s *store) openWritable(witnesses uint64) (*engine, error) {
	if err := s.checkSpace(); err != nil {
		return nil, err
	}
	e, err := startEngine(s.fs, s.dir, s.log, func(o *pebble.Options) { o.Lock = s.dirLock })
	if err != nil {
		return nil, err
	}
	<-e.logCreated
	e.witnesses, e.lockPath = witnesses, filepath.Join(s.path, "LOCK")
	if e.lockFile, err = os.Stat(filepath.Join(s.dir, "LOCK")); err == nil {
		err = e.addWitness()
	}
	if err != nil {
		return nil, errors.Join(err, e.db.Close())
	}
	return e, nil
}

// classify calls a failure to read the store damage, unless the system refused.
func classify(err error) error {
	if errors.As(err, new(syscall.Errno)) && !errors.Is(err, iofs.ErrNotExist) {
		return err
	}
	return damaged(err)
}

func (s *store) checkSpace() error {
	usage, err := s.fs.GetDiskUsage(s.dir)
	if err == nil && usage.AvailBytes < minFreeSpace {
		return writeError{fmt.Errorf("%w (%d MiB must be free)", syscall.ENOSPC, minFreeSpace>>20)}
	}
	return nil // if the free space is unknown, the next write will tell
}

func (s *store) lock() (err error) {
	s.dirLock, err = pebble.LockDirectory(s.dir, s.fs)
	if errors.Is(err, iofs.ErrNotExist) {
		return errGone
	}
	if err != nil && !errors.As(err, new(*iofs.PathError)) {
		return fmt.Errorf("it is locked, probably by another Caddy: %w", err)
	}
	return err
}

func (s *store) unlock() error {
	lock := s.dirLock
	if lock == nil {
		return nil
	}
	s.dirLock = nil
	return lock.Close()
}
