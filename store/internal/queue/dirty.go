package queue

// Which tails are written, and in what order.

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	// step is how many queues are written or checked under one hold of writeMu.
	step = 512
	// maxFailures ends a call, since the disk is then at fault and not a queue.
	maxFailures = 1024
)

// A dirtyQueue is a place in the Set's list of queues that have entries to write.
//
// The appender lists a queue with its first entry since the last turn, so the list is in
// the log's order, and a place leaves it only when that entry is in the file. The files
// therefore have the entry of every record before the first place's. A queue may be
// written out of turn, and then keeps its place.
type dirtyQueue struct {
	queue *Queue
	since int64 // the log offset of that entry's record
}

func (s *Set) list(q *Queue, since int64) {
	s.dirtyMu.Lock()
	defer s.dirtyMu.Unlock()
	s.dirty = append(s.dirty, dirtyQueue{q, since})
	s.listed.Store(int64(len(s.dirty)))
}

// Dirty returns how many queues wait for their turn to be written.
func (s *Set) Dirty() int { return int(s.listed.Load()) }

// DirtyBefore returns how many of them have waited since before a log offset.
func (s *Set) DirtyBefore(offset int64) int {
	s.dirtyMu.Lock()
	defer s.dirtyMu.Unlock()
	n, _ := slices.BinarySearchFunc(s.dirty, offset, func(d dirtyQueue, offset int64) int { return cmp.Compare(d.since, offset) })
	return n
}

// Unwritten returns the log offset of the oldest record whose entry the files may lack.
func (s *Set) Unwritten() (offset int64, found bool) {
	s.dirtyMu.Lock()
	defer s.dirtyMu.Unlock()
	if len(s.dirty) == 0 {
		return 0, false
	}
	return s.dirty[0].since, true
}

// Write is WriteOldest for all the dirty queues.
func (s *Set) Write() error { return s.WriteOldest(s.Dirty()) }

// WriteOldest removes the files of dropped queues, then moves to their files the tails of
// the n queues that have waited longest. What it fails to do stays for the next call.
func (s *Set) WriteOldest(n int) (err error) {
	// One queue's failure must not hold the others' memory.
	workers := workersFor(n)
	for failed := 0; ; n -= step {
		var stepErr error
		failed, stepErr = s.writeStep(failed, min(n, step), workers)
		err = cmp.Or(err, stepErr)
		if n <= step || failed >= maxFailures {
			return err
		}
	}
}

// writeStep writes n queues after the first skip, and returns how many to skip next.
func (s *Set) writeStep(skip, n, workers int) (failed int, err error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	// Only holders of writeMu change the places that are in the list.
	s.dirtyMu.Lock()
	front := s.dirty[:min(skip+n, len(s.dirty))]
	s.dirtyMu.Unlock()
	// After the queues are chosen, so that none writes into a directory that is still to go.
	if err := s.removeDropped(); err != nil {
		return maxFailures, err
	}
	skip = min(skip, len(front))
	errs := inParallel(front[skip:], workers, func(q *Queue) error { return q.write(true) })
	kept := slices.Clone(front[:skip])
	for i, failure := range errs {
		if failure != nil {
			kept, err = append(kept, front[skip+i]), cmp.Or(err, failure)
		}
	}
	s.dirtyMu.Lock()
	defer s.dirtyMu.Unlock()
	done := len(front) - len(kept)
	clear(s.dirty[:done])
	s.dirty = s.dirty[done:]
	copy(s.dirty, kept)
	s.listed.Store(int64(len(s.dirty)))
	return len(kept), err
}

// workersFor uses no more goroutines than a backlog of n queues calls for. One that waits for
// the disk keeps its processor from the appenders until the runtime notices.
func workersFor(n int) int { return min(max(1, n/step), writers) }

// inParallel returns each place's error. A queue that has two gets them in turn.
func inParallel(places []dirtyQueue, workers int, do func(*Queue) error) []error {
	errs := make([]error, len(places))
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			for i, d := range places {
				if d.queue.serial%uint64(workers) == uint64(worker) {
					errs[i] = do(d.queue)
				}
			}
		})
	}
	group.Wait()
	return errs
}

// WriteLongest writes, out of turn, the tails that are no shorter than the average, until
// at most target entries are pending. These free the most memory for each file opened.
func (s *Set) WriteLongest(target int64) (err error) {
	average := s.Pending() / int64(max(1, s.Dirty()))
	for at, failed := 0, 0; at < s.Dirty() && s.Pending() > target && failed < maxFailures; at += step {
		for _, failure := range s.writeLong(at, average) {
			if failure != nil {
				failed, err = failed+1, cmp.Or(err, failure)
			}
		}
	}
	return err
}

func (s *Set) writeLong(at int, least int64) []error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.dirtyMu.Lock()
	places := slices.Clone(s.dirty[min(at, len(s.dirty)):min(at+step, len(s.dirty))])
	s.dirtyMu.Unlock()
	if err := s.removeDropped(); err != nil {
		return slices.Repeat([]error{err}, maxFailures)
	}
	places = slices.DeleteFunc(places, func(d dirtyQueue) bool { return d.queue.unwritten() < least })
	return inParallel(places, workersFor(writers*len(places)), func(q *Queue) error { return q.write(false) })
}

// WriteNew writes, out of turn, those of a topic's queues whose files have no entry yet.
func (s *Set) WriteNew(topic string) error {
	for _, q := range s.Of(topic) {
		q.mu.Lock()
		isNew := q.written == q.min && q.written < q.end
		q.mu.Unlock()
		if isNew {
			if err := q.WriteOut(); err != nil {
				return err
			}
		}
	}
	return nil
}

// WriteOut writes one queue out of turn. It leaves the queue alone while files are still to be removed.
func (q *Queue) WriteOut() error {
	if q.unwritten() == 0 {
		return nil
	}
	s := q.set
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.dirtyMu.Lock()
	waits := len(s.removals) > 0
	s.dirtyMu.Unlock()
	if waits {
		return nil
	}
	return q.write(false)
}

// removeDropped runs under writeMu.
func (s *Set) removeDropped() (err error) {
	s.dirtyMu.Lock()
	removals := s.removals
	s.removals = nil
	s.dirtyMu.Unlock()
	for _, dir := range slices.Sorted(maps.Keys(removals)) {
		if err == nil {
			err = s.removeDir(dir)
		}
		if err != nil {
			s.scheduleRemoval(dir)
		}
	}
	return err
}

func (s *Set) removeDir(dir string) error {
	if err := s.fs.Remove(dir); err != nil {
		return err
	}
	if err := s.fs.SyncDir(filepath.Dir(dir)); !errors.Is(err, fs.ErrNotExist) {
		return vfs.SyncError(err)
	}
	return nil
}
