package queue

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/goddard-mq/goddard/store/vfs"
)

// MinOffsets is the new first offset of each queue that loses entries.
type MinOffsets struct {
	set      *Set
	logStart int64 // if no queue was left out
	moves    []minOffset
}

type minOffset struct {
	queue           *Queue
	first, firstEnd int64
}

// MinOffsetsFrom finds where the queues would begin if the log began at start. The
// entries before that must have been written. A queue that fails is left out.
func (s *Set) MinOffsetsFrom(start int64) (MinOffsets, error) {
	var mu sync.Mutex
	var failure error
	offsets := MinOffsets{set: s, logStart: s.logStart.Load()}
	if start == offsets.logStart {
		return offsets, nil
	}
	_ = each(s.All(), func(q *Queue) error {
		next, moves, err := q.minOffsetFrom(start)
		if !moves && err == nil {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err == nil:
			offsets.moves = append(offsets.moves, next)
		case !q.isDropped():
			failure = err
		}
		return nil
	})
	if failure == nil {
		offsets.logStart = start
	}
	return offsets, failure
}

// minOffsetFrom opens no file if the queue is known to lose nothing, or everything.
func (q *Queue) minOffsetFrom(start int64) (next minOffset, moves bool, err error) {
	q.mu.Lock()
	first, written, firstEnd := q.min, q.written, q.firstEnd
	losesAll := q.logEnd <= start
	q.mu.Unlock()
	switch {
	case first >= written || firstEnd > start:
		return next, false, nil
	case losesAll:
		return minOffset{q, written, 0}, true, nil
	}
	c := cursor{queue: q}
	defer c.close()
	e := c.entry(first)
	if !e.endsBy(start) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.firstEnd = e.recordEnd()
		return next, false, c.err
	}
	next = minOffset{queue: q, first: c.search(first, written, start)}
	if next.first < written {
		next.firstEnd = c.entry(next.first).recordEnd()
	}
	return next, true, c.err
}

func (q *Queue) isDropped() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// Apply moves the queues' first offsets. It is for the appender.
func (r MinOffsets) Apply() {
	r.set.logStart.Store(r.logStart)
	for _, next := range r.moves {
		q := next.queue
		q.mu.Lock()
		before := q.term()
		q.min, q.visible, q.firstEnd = next.first, max(q.visible, next.first), next.firstEnd
		if !q.dropped {
			q.set.digest += q.term() - before
		}
		q.mu.Unlock()
	}
}

// Purge deletes the files that hold only expired entries. The file with the last
// of those stays: unlike any later one it is sure to be durable, and it may be
// all that says where the queue has got to.
func (s *Set) Purge() (err error) {
	for _, q := range s.All() {
		if first, _ := q.Bounds(); first > s.perFile {
			if failure := q.purge(s.fileStart(first - 1)); failure != nil {
				err = failure
			}
		}
	}
	return err
}

func (q *Queue) purge(keep int64) error {
	s := q.set
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if q.purged >= keep || q.isDropped() {
		return nil
	}
	s.closeHandle(q)
	files, err := s.fs.List(q.dir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, f := range files {
		if at, ok := vfs.ParseOffsetName(f.Name); ok && at < keep*EntrySize {
			if err := s.fs.Remove(filepath.Join(q.dir(), f.Name)); err != nil {
				return err
			}
			if err := s.fs.SyncDir(q.dir()); err != nil { // Java looks for the first offset in the first file
				return vfs.SyncError(err)
			}
		}
	}
	q.purged = keep
	return nil
}

// DropQueue forgets one queue. The next Write removes its files. It is for the appender.
func (s *Set) DropQueue(q *Queue) {
	dir := q.dir()
	s.tableMu.Lock()
	s.topics[q.Topic].remove(q.ID)
	if s.topics[q.Topic].count == 0 {
		delete(s.topics, q.Topic)
		dir = filepath.Dir(dir)
	}
	s.tableMu.Unlock()
	s.drop(q)
	s.scheduleRemoval(dir)
}

// LogOffset returns where the first record at or after offset lies, hidden or not.
func (q *Queue) LogOffset(offset int64) (at int64, found bool, err error) {
	q.mu.Lock()
	offset = max(offset, q.min)
	found = !q.dropped && offset < q.end
	inTail := found && offset >= q.written
	if inTail {
		at = q.tail.at(int(offset - q.written)).Offset
	}
	q.mu.Unlock()
	if !found || inTail {
		return at, found, nil
	}
	c := cursor{queue: q}
	defer c.close()
	e := c.entry(offset)
	if e.Size <= 0 && c.err == nil {
		return 0, true, fmt.Errorf("entry %d of %s is blank: %w", offset, q.Path(offset), io.EOF)
	}
	return e.Offset, true, c.err
}
