// Package store owns a broker's messages, in Java's own files: the commit log,
// the consume queues, the key index, and checkpoint, abort and lock.
//
// The log is the truth and the rest is derived from it (see derive). An append assigns
// its records' offsets and writes them under one lock, then adds queue entries to tails
// in memory. Six goroutines follow behind:
//
//   - one starts the log's writeback;
//   - one syncs the log and answers parked replies;
//   - one writes the queues' tails to their files (see queueLimits);
//   - one adds the records' keys to the index;
//   - one takes checkpoints: it syncs the log, the queues and the index, in that order,
//     and only then records how far they reach;
//   - one checks queue and index files, and rebuilds those that are damaged.
//
// Recovery erases whatever the queues and the index hold past the last checkpoint, and
// derives it again.
//
// Only the log's framing knows how one record follows another (see commitlog.Framing).
// A record's offset plus its size need not be where the next record starts:
// use Batch.End, Store.End or Store.EndAfter.
package store

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/internal/index"
	"github.com/goddard-mq/goddard/store/internal/queue"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	checkpointInterval = 5 * time.Second
	// closeIndexTime is how long Close waits for an index that is being rebuilt.
	closeIndexTime = 10 * time.Second
)

// QueueID names a consume queue.
type QueueID struct {
	Topic string
	Queue int32
}

// QueueEnd is the offset after a queue's last visible entry.
type QueueEnd struct {
	QueueID
	End int64
}

// Marks are offsets in the log, at which no record need start. Readers stop at Visible.
type Marks struct{ Start, Written, Synced, Visible int64 }

// Store is an open store. Its methods may be called concurrently.
//
// Lock order: checkpointMu, appendMu, readers, indexMu, then syncMu, waits.mu or pendingKeys.mu.
type Store struct {
	cfg    Config
	lock   vfs.File
	log    *commitlog.Log
	ledger *Ledger // nil unless the log is in DLedger's format
	queues *queue.Set

	lastRun LastRun

	// wholeEnd is the end of the last whole frame. Only a raw append writes past it.
	wholeEnd atomic.Int64
	visible  atomic.Int64
	failure  atomic.Pointer[error]
	timeline atomic.Pointer[timeline]
	// following and capped change under appendMu: see Follow and Confirm.
	following, capped atomic.Bool

	deletions atomic.Int64 // how many topics have been deleted since Open

	copiedRecords, copiedBytes, cutRecords atomic.Int64

	checkpointMu sync.Mutex
	saved        state
	checkpoint   javaCheckpoint
	expiryDone   bool // Expire has left nothing undone

	appendMu   sync.Mutex
	lastFrame  int64 // where the newest frame starts, or whole if that isn't known
	lastTime   int64
	lastClock  int64 // see state.LastClock
	dirtyTail  bool  // a failed write left bytes past the written mark
	indexWoken int64
	deleted    map[string]int64 // where the log ended when a topic was deleted
	restarted  map[string]int64 // see state.Restarted

	// Under appendMu too. Only a recovery sets restartsFrom: see recordRestart.
	restarts     []Restart
	restartsFrom int64

	// readers pins the maps and files. Only Truncate and Close exclude them.
	readers sync.RWMutex
	closed  bool // set under appendMu and readers
	cuts    logCuts

	indexMu     sync.Mutex
	index       *index.Index // nil when it is off
	indexer     indexer
	pendingKeys pendingKeys

	syncMu sync.Mutex
	mark   syncedMark

	waits    waits
	rebuilds rebuilds
	pace     pace

	wakeSync, wakeWriteback, wakeQueues, wakeIndex chan struct{}

	stop       context.CancelFunc
	background sync.WaitGroup
	closeOnce  sync.Once
	closeErr   error
}

func (s *Store) path(name ...string) string {
	return filepath.Join(s.cfg.Root, filepath.Join(name...))
}

// Marks returns the log's marks.
func (s *Store) Marks() Marks {
	// Each mark trails the next, so this order keeps the result consistent.
	m := Marks{Start: s.log.Start(), Visible: s.visible.Load(), Synced: s.log.Synced()}
	m.Written = s.log.Written()
	return m
}

func (s *Store) start() {
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.rebuilds.tried, s.rebuilds.wake = map[queueFile]rebuildAttempt{}, make(chan struct{}, 1)
	s.repeat(ctx, "sync the log", s.cfg.FlushInterval, s.wakeSync, func() error {
		defer s.readClock() // so that an idle store records a step of the clock too
		return s.groupCommit()
	})
	s.repeat(ctx, "write the log back", time.Hour, s.wakeWriteback, func() error {
		if !s.cfg.SyncFlush {
			s.log.StartWriteback()
		}
		if s.ledger != nil {
			return s.ledger.files.Flush()
		}
		return nil
	})
	s.startPace()
	s.repeat(ctx, "write the consume queues", checkpointInterval, s.wakeQueues, s.writeTails)
	s.repeat(ctx, "take a checkpoint", checkpointInterval, nil, func() error {
		s.checkpointMu.Lock()
		defer s.checkpointMu.Unlock()
		return s.takeCheckpoint()
	})
	s.repeat(ctx, "rebuild a damaged file", checkpointInterval, s.rebuilds.wake, func() error { return s.rebuildDamaged(ctx) })
	if s.index != nil {
		s.repeat(ctx, "write the key index", time.Second, s.wakeIndex, func() error { return s.catchUpIndex(ctx) })
	}
}

// repeat runs work at each interval and when woken. It logs a run of failures once.
func (s *Store) repeat(ctx context.Context, what string, interval time.Duration, woken chan struct{}, work func() error) {
	s.background.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for failing := false; ; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			case <-woken:
			}
			err := s.classify(work())
			if err != nil && !failing && ctx.Err() == nil && !errors.Is(err, ErrFailed) {
				s.cfg.Log.Error("the store cannot "+what+", and will keep trying", "error", err)
			}
			failing = err != nil
		}
	})
}

// classify gives a disk error its meaning for callers. A failed sync stops the store.
func (s *Store) classify(err error) error {
	switch {
	case err == nil, errors.Is(err, ErrFailed), errors.Is(err, ErrFull):
		return err
	case errors.Is(err, vfs.ErrSync):
		return s.fail(err)
	case vfs.IsFull(err):
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return err
}

func (s *Store) fail(cause error) error {
	err := fmt.Errorf("%w: %w", ErrFailed, cause)
	if s.failure.CompareAndSwap(nil, &err) {
		s.cfg.Log.Error("the store takes no more writes; check the disk, then restart", "error", cause)
		wakeup.Send(s.wakeSync) // to answer parked replies
	}
	return s.failed()
}

func (s *Store) failed() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Close syncs everything, answers parked replies and releases the store. It
// removes abort only if all of that worked, so save other state first.
func (s *Store) Close() error {
	s.closeOnce.Do(func() {
		s.appendMu.Lock()
		s.recordClockStep()
		s.lastClock = s.cfg.Clock.Now().UnixMilli()
		s.readers.Lock()
		s.closed = true
		s.readers.Unlock()
		s.appendMu.Unlock()
		s.stop()
		s.background.Wait()

		err := s.classify(s.groupCommit())
		s.waits.close()
		if err == nil {
			err = s.classify(s.finish())
		}
		if err = errors.Join(err, s.release()); err != nil {
			s.closeErr = fmt.Errorf("close the store at %s: %w", s.cfg.Root, err)
		}
	})
	return s.closeErr
}

func (s *Store) finish() error {
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	if whole := s.wholeEnd.Load(); s.dirtyTail || s.log.Written() > whole {
		if err := s.log.Cut(whole); err != nil {
			return err
		}
	}
	var indexErr error
	if s.index != nil {
		ctx, cancel := context.WithTimeout(context.Background(), closeIndexTime)
		defer cancel()
		if indexErr = s.classify(s.catchUpIndex(ctx)); indexErr == nil {
			s.indexMu.Lock()
			indexErr = s.classify(s.index.Seal())
			s.indexMu.Unlock()
		}
	}
	if s.manyAreDirty() {
		s.cfg.Log.Info("writing the consume queues before the stop", "queues", s.queues.Dirty())
		if err := s.queues.Write(); err != nil {
			return err
		}
	}
	if err := s.takeCheckpoint(); err != nil {
		return err
	}
	if errors.Is(indexErr, context.DeadlineExceeded) {
		s.cfg.Log.Warn("the key index is still being built; the next start continues it")
		return nil
	}
	if indexErr != nil {
		return indexErr
	}
	if err := s.withdrawUncommitted(); err != nil {
		return err
	}
	s.saveBounds()
	if err := s.cfg.FS.Remove(s.path(abortFile)); err != nil {
		return err
	}
	return s.cfg.FS.SyncDir(s.cfg.Root)
}

// release closes whatever is open, the lock last.
func (s *Store) release() (err error) {
	if s.log != nil {
		err = s.log.Close()
	}
	if s.queues != nil {
		s.queues.Close()
	}
	if s.index != nil {
		s.indexMu.Lock()
		err, s.indexer = errors.Join(err, s.index.Close()), indexer{}
		s.indexMu.Unlock()
	}
	return errors.Join(err, s.mark.close(), s.lock.Close())
}
