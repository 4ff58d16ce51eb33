package store

import (
	"errors"
	"fmt"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/internal/queue"
)

// OffsetAt returns the first offset stored at or after timeMillis, or the
// queue's end. With upper it returns the last stored at or before it, or the
// queue's first.
func (s *Store) OffsetAt(id QueueID, timeMillis int64, upper bool) (int64, error) {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return 0, ErrClosed
	}
	q := s.queues.Get(id.Topic, id.Queue)
	if q == nil {
		return 0, nil
	}
	log := s.log.Reader()
	defer log.Close()
	first, high := q.Bounds()
	low := first
	for low < high {
		middle := low + (high-low)/2
		t, err := s.storeTime(&log, q, middle)
		switch {
		case errors.Is(err, ErrNotFound): // the topic was just deleted
			return 0, nil
		case err != nil:
			return 0, err
		case t < timeMillis || upper && t == timeMillis:
			low = middle + 1
		default:
			high = middle
		}
	}
	if upper {
		return max(first, low-1), nil
	}
	return low, nil
}

// StoreTimeAt returns when a queue's record was stored. For an offset outside
// the queue's bounds it returns -1 and ErrNotFound.
func (s *Store) StoreTimeAt(id QueueID, offset int64) (int64, error) {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return -1, ErrClosed
	}
	log := s.log.Reader()
	defer log.Close()
	return s.storeTime(&log, s.queues.Get(id.Topic, id.Queue), offset)
}

// EarliestTime returns the store time of the oldest record, or -1.
func (s *Store) EarliestTime() int64 {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed || s.visible.Load() == s.log.Start() {
		return -1
	}
	if storeTime, ok := s.segmentTime(s.log.Start()); ok {
		return storeTime
	}
	return -1
}

func (s *Store) entry(q *queue.Queue, offset int64) (queue.Entry, error) {
	if q == nil {
		return queue.Entry{}, ErrNotFound
	}
	if first, end := q.Bounds(); offset < first || offset >= end {
		return queue.Entry{}, fmt.Errorf("%w: offset %d is outside %d to %d", ErrNotFound, offset, first, end)
	}
	b, err := q.Read(make([]byte, queue.EntrySize), offset, false)
	if errors.Is(err, queue.ErrDropped) {
		err = ErrNotFound
	}
	if err != nil {
		return queue.Entry{}, err
	}
	e := queue.Decode(b)
	return e, s.checkEntry(q, offset, e)
}

func (s *Store) storeTime(log *commitlog.Reader, q *queue.Queue, offset int64) (_ int64, err error) {
	defer func() {
		if err != nil {
			err = s.reportReadError(q, offset, err)
		}
	}()
	e, err := s.entry(q, offset)
	if err != nil {
		return -1, err
	}
	// The smallest record's worth of bytes reaches past the store time of any.
	head, err := log.Append(nil, e.Offset, message.MinSize, false)
	if err != nil {
		return -1, err
	}
	if v := message.View(head); v.LogOffset() == e.Offset && v.Queue() == q.ID && v.Magic()&^0xFF == message.MagicV1&^0xFF {
		return v.StoreTime(), nil
	}
	return -1, s.damagedLog(e.Offset, commitlog.ErrNoRecord)
}

// timeAt returns the store time of the record at a log offset.
func (s *Store) timeAt(offset int64) (int64, bool) {
	v, err := s.log.RecordAt(offset, offset+s.log.Room(offset))
	if err != nil {
		return 0, false
	}
	return v.StoreTime(), true
}

// segmentTime returns the store time of the first record in the segment that starts at base.
func (s *Store) segmentTime(base int64) (int64, bool) { return s.timeAt(s.log.RecordOffset(base)) }
