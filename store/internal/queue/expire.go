package queue

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/goddard-mq/goddard/store/vfs"
)

// MinOffsets is the new first offset of each queue that loses entries.
type MinOffsets map[*Queue]int64

// MinOffsetsFrom finds where the queues would begin if the log began at start. The
// entries before that must have been written. A queue that fails is left out.
func (s *Set) MinOffsetsFrom(start int64) (MinOffsets, error) {
	var mu sync.Mutex
	var failure error
	offsets := MinOffsets{}
	_ = each(s.All(), func(q *Queue) error {
		q.mu.Lock()
		first, written := q.min, q.written
		q.mu.Unlock()
		c := cursor{queue: q}
		defer c.close()
		moves := first < written && c.entry(first).endsBy(start)
		if moves {
			first = c.search(first, written, start)
		}
		mu.Lock()
		defer mu.Unlock()
		switch {
		case c.err == nil && moves:
			offsets[q] = first
		case c.err != nil && !q.isDropped():
			failure = c.err
		}
		return nil
	})
	return offsets, failure
}

func (q *Queue) isDropped() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// Apply moves the queues' first offsets. It is for the appender.
func (r MinOffsets) Apply() {
	for q, first := range r {
		q.mu.Lock()
		q.min, q.visible = first, max(q.visible, first)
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
	delete(s.topics[q.Topic], q.ID)
	if len(s.topics[q.Topic]) == 0 {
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
		at = Decode(q.tail[(offset-q.written)*EntrySize:]).Offset
	}
	q.mu.Unlock()
	if !found || inTail {
		return at, found, nil
	}
	c := cursor{queue: q}
	defer c.close()
	at = c.entry(offset).Offset
	return at, true, c.err
}
