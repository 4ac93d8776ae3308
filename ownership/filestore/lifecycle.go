package filestore

import (
	"errors"
	"time"

	"go.uber.org/zap"
)

const (
	checkInterval = time.Second

	// minFreeSpace is what writing needs to begin: room for a log and a flush.
	minFreeSpace = 2 * memTableSize
)

// supervise tends the engine until Close. Nothing else replaces s.engine.
func (s *store) supervise() {
	defer close(s.closed)
	pause := checkInterval
	for {
		var blown, logCreated <-chan struct{}
		e := s.engine
		if e != nil {
			blown, logCreated = e.fuse.blown, e.logCreated
		}
		select {
		case <-s.closing:
			return
		case <-logCreated:
			e.tend(true)
			continue
		case <-blown:
			s.report(e.fuse.err())
		case <-time.After(pause):
			if e != nil && e.readOnly == nil {
				e.tend(e.unwitnessed.Load())
				continue
			}
			if e != nil && s.checkSpace() != nil {
				continue
			}
		}
		began := time.Now()
		s.reopen()
		// Opening reads the whole store, and Gets wait for it.
		pause = max(checkInterval, 4*time.Since(began))
	}
}

func (e *engine) tend(witness bool) {
	e.checkFilesInPlace()
	if witness {
		if err := e.addWitness(); err != nil {
			e.fuse.blow(err)
		}
	}
}

func (s *store) reopen() {
	// After a fault the store only reads until the next check, so that a fault
	// that keeps coming back cannot make it spin.
	var fault error
	old := s.engine
	if old != nil {
		fault = old.fuse.err()
		s.mu.Lock() // calls wait for the new engine
		if err := old.db.Close(); err != nil {
			s.log.Debug("closing the failed engine", zap.Error(err))
		}
		defer close(old.replaced)
	}
	e, err := s.openEngine(fault)
	if old == nil {
		s.mu.Lock() // calls went on failing at once
	}
	s.engine, s.down = e, err
	s.mu.Unlock()
	if err == nil {
		err = e.readOnly
	}
	s.report(err)
}

// report logs when the store stops or resumes working.
func (s *store) report(fault error) {
	switch {
	case fault != nil && !s.faulty:
		s.log.Error("file store failed, and will be retried", zap.String("error", fault.Error()))
	case fault == nil && s.faulty:
		s.log.Info("file store recovered")
	}
	s.faulty = fault != nil
}

func (s *store) Close() error {
	close(s.closing)
	<-s.closed
	var err error
	if e := s.engine; e != nil {
		if e.readOnly == nil {
			e.tend(e.unwitnessed.Load()) // if this fails, no record is lost
		}
		err = e.db.Close()
	}
	return s.describe(errors.Join(err, s.unlock()))
}
