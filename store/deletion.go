package store

import (
	"errors"
	"fmt"
	"strings"

	"github.com/goddard-mq/goddard/store/internal/queue"
)

// maxDeleted bounds the deleted topics that are remembered. The queues of a
// forgotten one come back if they are rebuilt from the whole log.
const maxDeleted = 16384

// DeleteTopic durably removes a topic's queues, so that its offsets start again
// at 0. Its records stay in the log. After an error the topic is gone all the
// same, but a crash may bring it back.
func (s *Store) DeleteTopic(name string) error {
	if !queue.SafeTopic(name) {
		return fmt.Errorf("%w: topic %q can't name a directory", ErrInvalid, name)
	}
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	s.appendMu.Lock()
	err := s.writable()
	if err == nil {
		s.queues.Drop(name)
		s.rememberDeleted(name, s.wholeEnd.Load())
	}
	s.appendMu.Unlock()
	if err == nil {
		err = errors.Join(s.takeCheckpoint(), s.cfg.FS.Remove(s.path(extensionDir, name)))
	}
	return s.classify(err)
}

// DeletedAt returns where the log ended when a topic was last deleted. A record
// before that which is in the topic, or waits to go there, went with it. It is 0
// if the log has nothing from before a deletion.
func (s *Store) DeletedAt(topic string) int64 {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	return s.deleted[topic]
}

// DeletionCount changes whenever an answer of DeletedAt does: see Batch.Expect.
func (s *Store) DeletionCount() int64 { return s.deletions.Load() }

func (s *Store) rememberDeleted(name string, end int64) {
	s.deletions.Add(1)
	s.deleted[strings.Clone(name)] = end
	if len(s.deleted) > maxDeleted {
		oldest := ""
		for topic, end := range s.deleted {
			if topic != name && (oldest == "" || end < s.deleted[oldest]) {
				oldest = topic
			}
		}
		s.cfg.Log.Warn("too many topics were deleted to remember them all; messages that wait for this one will be delivered", "topic", oldest, "limit", maxDeleted)
		delete(s.deleted, oldest)
	}
}
