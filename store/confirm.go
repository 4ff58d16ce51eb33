package store

// What a store offers to replication, besides taking raw bytes: its own bytes, a
// fence against appends, and a limit on what readers see.

import (
	"fmt"
	"math"

	"github.com/goddard-mq/goddard/protocol/message"
)

// maxWithdrawn limits how much of the log HideUnconfirmed reads.
const maxWithdrawn = 1 << 30

// End returns where the log ends, less any record that AppendRaw left unfinished.
func (s *Store) End() int64 { return s.wholeEnd.Load() }

// SegmentStart returns the start of the segment that holds an offset.
func (s *Store) SegmentStart(offset int64) int64 { return s.log.Base(offset) }

// EndAfter returns where the log ended once it had the record of size bytes at logOffset.
// That is not always their sum: the log's framing may put bytes around a record.
func (s *Store) EndAfter(logOffset int64, size int) int64 { return s.log.FrameEnd(logOffset, size) }

// ReadRaw appends to dst up to limit bytes of the log from offset, visible or
// not. It stops at End and at the end of a segment.
func (s *Store) ReadRaw(dst []byte, offset int64, limit int) ([]byte, error) {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return dst, ErrClosed
	}
	start, end := s.log.Start(), s.wholeEnd.Load()
	if offset < start || offset > end {
		return dst, fmt.Errorf("%w: offset %d is outside the log, which runs from %d to %d", ErrNotFound, offset, start, end)
	}
	n := int(min(int64(limit), end-offset, s.log.Room(offset)))
	if n == 0 {
		return dst, nil
	}
	r := s.log.Reader()
	defer r.Close()
	return r.Append(dst, offset, n, r.Resident(offset, n))
}

// Follow says whether Append fails with ErrFollowing. When it returns, no append
// that began under the old rule is still under way.
func (s *Store) Follow(following bool) {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	s.following.Store(following)
}

// Following reports what Follow was last told.
func (s *Store) Following() bool { return s.following.Load() }

// Cap says whether records stay hidden until Confirm covers them. What is
// visible already stays so.
func (s *Store) Cap(capped bool) {
	s.appendMu.Lock()
	w := &s.waits
	w.mu.Lock()
	if s.capped.Swap(capped) != capped {
		w.confirmed = s.visible.Load()
	}
	ends := s.reveal(nil)
	w.mu.Unlock()
	s.appendMu.Unlock()
	s.notifyVisible(ends)
}

// Confirm lets readers of a capped store see the records that end by offset.
func (s *Store) Confirm(offset int64) {
	w := &s.waits
	w.mu.Lock()
	w.confirmed = max(w.confirmed, min(offset, s.wholeEnd.Load()))
	ends := s.reveal(nil)
	w.mu.Unlock()
	s.notifyVisible(ends)
}

// confirmed runs under waits.mu.
func (s *Store) confirmed() int64 {
	if s.capped.Load() {
		return s.waits.confirmed
	}
	return math.MaxInt64
}

// HideUnconfirmed caps a store that has just been opened, and hides what was not yet
// visible at its last checkpoint: a failover may have taken that back.
func (s *Store) HideUnconfirmed() error {
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	end := s.wholeEnd.Load()
	from, err := s.log.FindFrame(max(s.checkpoint.Confirmed, s.log.Start(), end-maxWithdrawn), end)
	if err != nil {
		return err
	}
	if _, err := s.scan(from, end, func(v message.View) error {
		eachQueue(v, func(ref queueRef) {
			if q := s.queues.Get(string(ref.topic), ref.queue); q != nil {
				q.Hide(ref.offset)
			}
		})
		return nil
	}); err != nil {
		return err
	}
	s.waits.mu.Lock()
	s.capped.Store(true)
	s.visible.Store(from)
	s.waits.confirmed = from
	s.waits.mu.Unlock()
	s.hideTails()
	return nil
}

// hideTails has all that the queues do not show wait for the log's end. It runs under appendMu.
func (s *Store) hideTails() {
	w := &s.waits
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, q := range s.queues.All() {
		if _, shown := q.Bounds(); shown < q.End() {
			w.hidden = append(w.hidden, hiddenEnd{q, q.End(), s.wholeEnd.Load()})
		}
	}
}

// MuchHidden reports whether the appends that readers cannot see yet have reached a quarter
// of the number at which a capped store refuses more.
func (s *Store) MuchHidden() bool { return s.waits.hiddenCount() >= hiddenLimit/4 }
