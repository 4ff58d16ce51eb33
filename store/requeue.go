package store

// Queues that a store has dropped, and that the log which it now copies goes on with.
// A deletion is not in the log, so a failover can take it back and leave the records.

import (
	"errors"
	"maps"
	"slices"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/queue"
)

// unmatchedDigest is the digest of no queues, as those are all odd. A start that finds
// it in the state rebuilds them.
const unmatchedDigest = 2

// An Undeletion takes back a topic's last deletion.
type Undeletion struct {
	// Earlier is the log offset of the deletion before it, or 0.
	Earlier int64
	// Requeue has the topic's queues derived again from there. Without it, only the
	// messages that wait to go to the topic come back.
	Requeue bool
}

// Undelete durably takes deletions back. Appends wait while it reads the log, which may
// be all of it. If the disk fails on the way, the store takes no more writes.
func (s *Store) Undelete(topics map[string]Undeletion) error {
	var ends []QueueEnd
	defer func() { s.notifyVisible(ends) }()
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	if err := s.writable(); err != nil {
		return s.classify(err)
	}
	position, _ := s.indexState()
	if err := s.syncDerived(position); err != nil {
		return s.classify(err)
	}
	st, dropped := s.currentState(position), map[string]bool{}
	for topic, u := range topics {
		if at, deleted := st.Deleted[topic]; deleted && u.Earlier < at {
			st.Deleted[topic] = u.Earlier
			if u.Requeue {
				dropped[topic], st.Digest = true, unmatchedDigest
			}
		}
	}
	if err := s.saveState(st); err != nil {
		return s.classify(err)
	}
	s.deleted = maps.Clone(st.Deleted)
	s.deletions.Add(1)
	if err := s.requeue(dropped); err != nil {
		return s.fail(err)
	}
	s.hideTails()
	s.waits.mu.Lock()
	ends = s.reveal(nil)
	s.waits.mu.Unlock()
	return s.classify(s.saveState(s.currentState(position)))
}

// requeue replaces the queues of topics with what the log has since their deletions, and
// syncs them. It runs under checkpointMu and appendMu, and the saved state has unmatchedDigest.
func (s *Store) requeue(topics map[string]bool) error {
	if len(topics) == 0 {
		return nil
	}
	from, end, visible := s.wholeEnd.Load(), s.wholeEnd.Load(), s.visible.Load()
	for topic := range topics {
		s.queues.Drop(topic)
		delete(s.restarted, topic)
		from = min(from, max(s.log.Start(), s.deleted[topic]))
	}
	s.cfg.Log.Warn("the master goes on with queues that were dropped here; reading the log to rebuild them",
		"topics", slices.Sorted(maps.Keys(topics)), "bytes", end-from)
	lastFrame, restartsFrom := s.lastFrame, s.restartsFrom
	defer func() { s.lastFrame, s.restartsFrom = lastFrame, restartsFrom }()
	s.restartsFrom = end // the restarts on the way are no news
	var touched []*queue.Queue
	err := s.eachRecordIn(from, end, func(v message.View) error {
		if !topics[string(v.Topic())] {
			return nil
		}
		var gap bool
		touched, gap = s.dispatch(v, touched[:0])
		if gap {
			s.warnGap(v)
		}
		for _, q := range touched {
			if v.LogOffset() < visible {
				q.Show(q.End())
			}
		}
		if s.tailsAreFull() {
			return s.queues.Write()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return errors.Join(s.queues.Write(), s.queues.Sync())
}

// noteRestart runs under appendMu, before a record at logOffset begins q again.
func (s *Store) noteRestart(q *queue.Queue, logOffset int64) {
	if _, known := s.restarted[q.Topic]; !q.Empty() && (known || len(s.restarted) < maxDeleted) {
		s.restarted[q.Topic] = logOffset
	}
}

// restartedFrom returns the topics that lack queues once the log ends at end: the
// records that replaced those queues are gone.
func restartedFrom(restarted map[string]int64, end int64) map[string]bool {
	topics := map[string]bool{}
	for topic, at := range restarted {
		if at >= end {
			topics[topic] = true
		}
	}
	return topics
}

// lateStarts returns the topics that are deleted once the log ends at end, and have a queue
// that does not start at 0. Undelete derives such a queue from records that a former master
// wrote after its successor's deletion. Emptied by the cut, it would still go on from there.
func (s *Store) lateStarts(end int64) (topics []string) {
	startsLate := func(q *queue.Queue) bool {
		first, _ := q.Bounds()
		return first > 0
	}
	for topic, at := range s.deleted {
		if at >= end && slices.ContainsFunc(s.queues.Of(topic), startsLate) {
			topics = append(topics, topic)
		}
	}
	return topics
}

// dropQueues durably removes the queues of topics. It runs under checkpointMu and appendMu.
func (s *Store) dropQueues(topics []string) error {
	if len(topics) == 0 {
		return nil
	}
	for _, topic := range topics {
		s.queues.Drop(topic)
	}
	return errors.Join(s.queues.Write(), s.queues.Sync())
}
