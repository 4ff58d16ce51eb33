package store

// A copy of a log that begins in the middle of it.

import (
	"errors"
	"fmt"
)

// BeginCopyAt has an empty log start at a segment of its master's. ends are where the master's
// queues stood there. Without them, a queue that has no later record would begin again at 0
// when this broker is the master, and the others' delays, timers and consumers would pass over
// its new messages.
func (s *Store) BeginCopyAt(start int64, ends []QueueEnd) error {
	if s.log.Written() != s.log.Start() || start < 0 || start > maxLogStart || start != s.log.Base(start) {
		return fmt.Errorf("%w: a copy cannot begin at log offset %d, and the log ends at %d", ErrInvalid, start, s.log.Written())
	}
	if err := s.moveEmptyLog(start); err != nil {
		return err
	}
	return s.beginQueues(ends)
}

func (s *Store) beginQueues(ends []QueueEnd) error {
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	if err := s.writable(); err != nil {
		return s.classify(err)
	}
	for _, e := range ends {
		if e.End > maxQueueOffset {
			return fmt.Errorf("%w: the master's queue %d of topic %.255q ends at offset %d", ErrInvalid, e.Queue, e.Topic, e.End)
		}
		if err := s.queues.BeginAt(e.Topic, e.Queue, e.End); err != nil {
			return s.classify(err)
		}
	}
	return s.classify(s.queues.Sync())
}

// moveEmptyLog drops every queue, since the offsets at which those stand may be behind the
// master's, and has the log start at a segment.
func (s *Store) moveEmptyLog(start int64) error {
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	if err := s.writable(); err != nil {
		return s.classify(err)
	}
	var topics []string
	for _, q := range s.queues.All() {
		topics = append(topics, q.Topic)
	}
	if err := errors.Join(s.dropQueues(topics), s.rebase(start)); err != nil {
		return s.fail(err)
	}
	s.syncMu.Lock()
	err := s.mark.save(start)
	s.syncMu.Unlock()
	position, _ := s.indexState()
	if err = errors.Join(err, s.saveState(s.currentState(position))); err != nil {
		return s.fail(err)
	}
	return nil
}
