package store

import (
	"errors"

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
			return nil, err
		}
		for ; len(read) > 0; read, offset = read[queue.EntrySize:], offset+1 {
			e := queue.Decode(read)
			entries = append(entries, Entry{e.Offset, e.Size, e.TagsCode})
		}
	}
	return entries, nil
}
