package store

// How a copy of a log learns of deletions, which are not in the log. Its master can
// name them (Deletions, DeleteTopicsAt). Failing that, a queue whose offsets begin
// again shows that the master dropped it (Restart).

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/queue"
)

// Deletions returns where the log ended when each topic was last deleted, for as
// long as the log has anything from before.
func (s *Store) Deletions() map[string]int64 {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	return maps.Clone(s.deleted)
}

// DeleteTopicsAt is DeleteTopic for deletions that happened when the log ended at
// these offsets. Queues with later records are the next topic's of that name, and
// stay. A log that is shorter records its own end, so call again when it has grown.
func (s *Store) DeleteTopicsAt(deletions map[string]int64) error {
	for name := range deletions {
		if !queue.SafeTopic(name) {
			return fmt.Errorf("%w: topic %.255q can't name a directory", ErrInvalid, name)
		}
	}
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	s.appendMu.Lock()
	if err := s.writable(); err != nil {
		s.appendMu.Unlock()
		return s.classify(err)
	}
	for name, offset := range deletions {
		offset = min(offset, s.wholeEnd.Load())
		s.queues.DropBefore(name, offset)
		s.rememberDeleted(name, max(offset, s.deleted[name]))
	}
	s.appendMu.Unlock()
	err := s.takeCheckpoint()
	for name := range deletions {
		err = errors.Join(err, s.cfg.FS.Remove(s.path(extensionDir, name)))
	}
	return s.classify(err)
}

// A Restart is a queue that a copied record began again at offset 0. Consumer
// offsets from before mean nothing in it.
type Restart struct {
	QueueID
	// LastRecord is the log offset of the old queue's last record, or -1 if it has expired.
	LastRecord int64
}

// recordRestart runs under appendMu, before q is replaced. A rebuild meets restarts
// that a checkpoint has already passed, and those are no news.
func (s *Store) recordRestart(q *queue.Queue, queueOffset, logOffset int64) {
	if queueOffset != 0 || q.End() == 0 || logOffset < s.restartsFrom {
		return
	}
	restart := Restart{QueueID{q.Topic, q.ID}, -1}
	if at, found, err := q.LogOffset(q.End() - 1); found && err == nil {
		restart.LastRecord = at
	}
	s.restarts = append(s.restarts, restart)
}

// loadRestarts runs before a recovery replays the log.
func (r *recovery) loadRestarts() {
	r.restartsFrom = r.end
	if st := r.ownState; st != nil && st.RestartsFrom != nil {
		r.restarts, r.restartsFrom = st.Restarts, min(*st.RestartsFrom, r.end)
	}
}

// SettleRestarts passes the restarts that are outstanding, if any, to OnRestart. They
// stay so, across crashes too, until it succeeds. AppendRaw calls it, and so must
// whoever opens the store. Calls must not overlap.
func (s *Store) SettleRestarts() error {
	s.appendMu.Lock()
	restarts := slices.Clone(s.restarts)
	s.appendMu.Unlock()
	if len(restarts) == 0 {
		return nil
	}
	if s.cfg.OnRestart != nil {
		if err := s.cfg.OnRestart(restarts); err != nil {
			return err
		}
	}
	s.appendMu.Lock()
	s.restarts = nil
	s.appendMu.Unlock()
	return nil
}

// Span is where a queue's records lie in the log, hidden or not.
type Span struct {
	QueueID
	FirstRecord, LastRecord int64
}

// Spans returns those of a topic's queues that have records.
func (s *Store) Spans(topic string) (spans []Span, _ error) {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	for _, q := range s.queues.Of(topic) {
		first, found, firstErr := q.LogOffset(0)
		last, _, lastErr := q.LogOffset(q.End() - 1)
		if err := errors.Join(firstErr, lastErr); err != nil {
			return nil, err
		}
		if found {
			spans = append(spans, Span{QueueID{q.Topic, q.ID}, first, last})
		}
	}
	return spans, nil
}

// Digest returns the SHA-256 of the record at a log offset, hidden or not. Logs
// that agree on a record, with its times, are copies of each other up to there.
func (s *Store) Digest(offset int64) (digest [sha256.Size]byte, _ error) {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return digest, ErrClosed
	}
	v, err := s.log.RecordAt(offset, s.wholeEnd.Load())
	if err != nil {
		return digest, err
	}
	return sha256.Sum256(v), nil
}

// LastRecord returns the log offset of the newest record, or -1 if there is none.
func (s *Store) LastRecord() (int64, error) {
	s.appendMu.Lock()
	last, end := s.lastFrame, s.wholeEnd.Load()
	s.appendMu.Unlock()
	if last < end {
		return s.log.RecordOffset(last), nil
	}
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return -1, ErrClosed
	}
	// It is not known after a cut, or on a store that Java left.
	return s.lastRecordBefore(end)
}

// lastRecordBefore searches the log backwards from a boundary.
func (s *Store) lastRecordBefore(end int64) (int64, error) {
	last := int64(-1)
	for back, from := int64(64<<10), end; last < 0 && from > s.log.Start(); back *= 8 {
		from = max(s.log.Start(), end-back)
		err := s.eachRecordIn(from, end, func(v message.View) error {
			last = v.LogOffset()
			return nil
		})
		if err != nil {
			return -1, err
		}
	}
	return last, nil
}
