package store

import (
	"errors"
	"slices"

	"github.com/goddard-mq/goddard/store/internal/queue"
)

// Entry is what a consume queue holds for one record.
type Entry struct {
	LogOffset int64
	Size      int32
	TagsCode  int64 // the tag's hash, or when a delayed message is due
}

// Entries returns up to count entries of a queue from an offset on, without reading
// the log. For an offset outside the queue's bounds it returns ErrNotFound.
func (s *Store) Entries(id QueueID, offset int64, count int) (entries []Entry, _ error) {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return nil, ErrClosed
	}
	q := s.queues.Get(id.Topic, id.Queue)
	if q == nil {
		return nil, ErrNotFound
	}
	first, end := q.Bounds()
	if offset < first || offset >= end {
		return nil, ErrNotFound
	}
	buf := make([]byte, scanLimit*queue.EntrySize)
	for stop := offset + min(end-offset, int64(count)); offset < stop; {
		n := min(stop-offset, s.queues.FileEnd(offset)-offset, scanLimit)
		read, err := q.Read(buf[:n*queue.EntrySize], offset, false)
		if errors.Is(err, queue.ErrDropped) {
			return nil, ErrNotFound
		} else if err != nil {
			return nil, s.reportReadError(q, offset, err)
		}
		for ; len(read) > 0; read, offset = read[queue.EntrySize:], offset+1 {
			e := queue.Decode(read)
			if e.Size <= 0 {
				return nil, s.reportReadError(q, offset, damagedEntry(q, offset))
			}
			entries = append(entries, Entry{e.Offset, e.Size, e.TagsCode})
		}
	}
	return entries, nil
}

// IsYoung reports whether a queue still has its record 0, within recent bytes of the
// log's end. It may wait for the disk. If it can't tell, it says yes, so that a new
// consumer skips nothing and its read meets the trouble.
func (s *Store) IsYoung(id QueueID, recent int64) bool {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return true
	}
	e, err := s.entry(s.queues.Get(id.Topic, id.Queue), 0)
	if err != nil {
		return !errors.Is(err, ErrNotFound)
	}
	return s.within(recent, e)
}

// Bounds returns a queue's first offset that is still in the log, and its
// visible end. Both are 0 for a queue that has had no record.
func (s *Store) Bounds(id QueueID) (minOffset, maxOffset int64) {
	if q := s.queues.Get(id.Topic, id.Queue); q != nil {
		return q.Bounds()
	}
	return 0, 0
}

// Queues lists, by topic and number, every queue that has had a record.
func (s *Store) Queues() []QueueEnd { return endsOf(s.queues.All()) }

// QueuesOf is Queues for one topic.
func (s *Store) QueuesOf(topic string) []QueueEnd { return endsOf(s.queues.Of(topic)) }

func endsOf(queues []*queue.Queue) []QueueEnd {
	ends := slices.Grow([]QueueEnd(nil), len(queues))
	for _, q := range queues {
		if _, end := q.Bounds(); end > 0 {
			ends = append(ends, QueueEnd{QueueID{q.Topic, q.ID}, end})
		}
	}
	return ends
}

// Stored returns the offset after a queue's last entry, visible or not.
func (s *Store) Stored(id QueueID) int64 {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	if q := s.queues.Get(id.Topic, id.Queue); q != nil {
		return q.End()
	}
	return 0
}

// WriteOut moves a queue's entries from memory to its file without waiting for the
// next checkpoint, so that they outlive kill -9. It does not sync.
func (s *Store) WriteOut(id QueueID) error {
	q := s.queues.Get(id.Topic, id.Queue)
	if err := s.failed(); err != nil || q == nil {
		return err
	}
	return s.classify(q.WriteOut())
}
