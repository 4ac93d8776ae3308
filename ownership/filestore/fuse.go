package filestore

import (
	"os"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A fuse holds the first fault of an engine.
type fuse struct {
	once  sync.Once
	cause error
	blown chan struct{}
}

func newFuse() *fuse { return &fuse{blown: make(chan struct{})} }

func (f *fuse) blow(cause error) {
	f.once.Do(func() {
		f.cause = cause
		close(f.blown)
	})
}

func (f *fuse) err() error {
	select {
	case <-f.blown:
		return f.cause
	default:
		return nil
	}
}

// write runs op unless the fuse has blown, and blows it if op fails. It always
// returns nil, which is what Pebble is told.
func (f *fuse) write(op func() error) error {
	if f.err() == nil {
		if err := op(); err != nil {
			f.blow(writeError{err})
		}
	}
	return nil
}

// A writeError is a fault that leaves the stored data readable.
type writeError struct{ error }

func (e writeError) Error() string { return "cannot write: " + e.error.Error() }
func (e writeError) Unwrap() error { return e.error }

// fusedFS turns a failed write into a crash of the engine alone.
//
// Pebble panics when its log cannot be written, and retries a failed flush for
// ever, even inside Open. So it never sees a write fail: the failure blows the
// fuse, and that write and all later ones are dropped. The files stay as a
// crash would leave them, which Pebble recovers from, and the engine can be
// closed. No result of an engine counts until its fuse is seen intact afterwards.
type fusedFS struct {
	vfs.FS
	fuse *fuse
}

func (fs fusedFS) Unwrap() vfs.FS { return fs.FS }

func (fs fusedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.create(name, func() (vfs.File, error) { return fs.FS.Create(name, category) })
}

func (fs fusedFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.create(name, func() (vfs.File, error) { return fs.FS.ReuseForWrite(old, name, category) })
}

func (fs fusedFS) create(name string, open func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	_ = fs.fuse.write(func() error {
		created, err := open()
		if err != nil {
			return err
		}
		file = created
		return os.Chmod(name, 0o600)
	})
	if file == nil {
		placeholder, err := vfs.NewMem().Create("dropped", vfs.WriteCategoryUnspecified)
		return fusedFile{File: placeholder, fs: fs}, err
	}
	return fusedFile{File: file, fs: fs, name: name}, nil
}

// Open keeps the engine from reading tables whose writes were dropped.
func (fs fusedFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if err := fs.fuse.err(); err != nil {
		return nil, err
	}
	return fs.FS.Open(name, opts...)
}

func (fs fusedFS) OpenDir(name string) (vfs.File, error) {
	dir, err := fs.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return fusedFile{File: dir, fs: fs}, nil
}

func (fs fusedFS) Remove(name string) error {
	if fs.fuse.err() != nil {
		return nil
	}
	return fs.FS.Remove(name)
}

func (fs fusedFS) Rename(old, name string) error {
	return fs.fuse.write(func() error { return fs.FS.Rename(old, name) })
}

// MkdirAll does nothing: a directory that vanished must not come back empty.
func (fusedFS) MkdirAll(string, os.FileMode) error { return nil }

type fusedFile struct {
	vfs.File
	fs   fusedFS
	name string
}

func (f fusedFile) Write(p []byte) (int, error) {
	return len(p), f.fs.fuse.write(func() error {
		_, err := f.File.Write(p)
		return err
	})
}

func (f fusedFile) Sync() error     { return f.fs.fuse.write(f.File.Sync) }
func (f fusedFile) SyncData() error { return f.fs.fuse.write(f.File.SyncData) }

func (f fusedFile) SyncTo(length int64) (fullSync bool, _ error) {
	_ = f.fs.fuse.write(func() (err error) {
		fullSync, err = f.File.SyncTo(length)
		return err
	})
	return fullSync, nil
}

// Preallocate is only a hint, so its failure is no fault.
func (f fusedFile) Preallocate(offset, length int64) error {
	if f.fs.fuse.err() == nil {
		_ = f.File.Preallocate(offset, length)
	}
	return nil
}

func (f fusedFile) Close() error {
	closeErr := f.File.Close()
	_ = f.fs.fuse.write(func() error { return closeErr })
	if f.fs.fuse.err() != nil && strings.HasSuffix(f.name, ".sst") {
		// The manifest will never name this table. Left here, one from each
		// retry would pile up on a disk that is short of space.
		_ = f.fs.FS.Remove(f.name)
	}
	return nil
}
