package store

// Java records neither which queues it has nor which topics it deleted. What the
// log and the broker's own files let a start work out about both is here.

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/internal/queue"
	"github.com/goddard-mq/goddard/store/vfs"
)

// verifyQueuesBytes is how much of the log's end is compared with Java's queues.
const verifyQueuesBytes = 1 << 30

// readConfig returns one of the broker's files, or zero if no copy of it can be
// read. The broker reports why.
func readConfig[T any](fsys vfs.FS, root, name string) (zero T) {
	for _, suffix := range []string{"", ".bak"} {
		var file T
		if data, err := vfs.ReadFile(fsys, filepath.Join(root, "config", name+suffix)); err == nil && fastjson.Unmarshal(data, &file) == nil {
			return file
		}
	}
	return zero
}

// isSystemTopic reports whether a topic is one that no broker deletes, and that its file may not list.
func isSystemTopic(topic string) bool {
	return topic == message.ScheduleTopic || topic == "TRANS_CHECK_MAX_TIME_TOPIC" || strings.HasPrefix(strings.ToLower(topic), "rmq_sys_")
}

// verifyQueues reports whether the queues have the newest of the records that they
// should. One that they lack may instead be of a topic that was deleted.
func (r *recovery) verifyQueues() (intact bool, err error) {
	if r.ledger != nil {
		if intact, err := r.queuesEndRight(); !intact {
			return false, err
		}
	}
	undispatched, err := r.undispatchedRecords()
	if err != nil || len(undispatched) == 0 {
		return true, err
	}
	// A topic has not been deleted since the oldest record that any of its queues has.
	unbroken := map[string]int64{}
	for _, q := range r.queues.All() {
		if _, suspect := undispatched[q.Topic]; suspect && q.End() > 0 {
			at, _, err := q.LogOffset(0) // 0 if all have expired
			if err != nil {
				return false, err
			}
			if since, known := unbroken[q.Topic]; !known || at < since {
				unbroken[q.Topic] = at
			}
		}
	}
	topics := readConfig[body.TopicTable](r.cfg.FS, r.cfg.Root, "topics.json").Topics
	for topic, newest := range undispatched {
		_, listed := topics[topic]
		switch since, hasQueues := unbroken[topic]; {
		case hasQueues && since <= newest, isSystemTopic(topic):
			return false, nil
		case hasQueues, !listed:
		case r.wasConsumed(topic):
			return false, nil
		default:
			r.cfg.Log.Warn("the log has records of a topic that has no queues; unless it was deleted and made again, "+
				"stop the broker and remove all the queues to have them rebuilt", "topic", topic, "queues", r.path(queueDir))
		}
	}
	return true, nil
}

// undispatchedRecords returns, by topic, the log offset of the newest record that lies past its queue's last.
func (r *recovery) undispatchedRecords() (map[string]int64, error) {
	undispatched := map[string]int64{}
	scanner := r.log.Scanner(max(r.log.Start(), r.log.Base(max(0, r.from-verifyQueuesBytes))), false)
	defer scanner.Close()
	for scanner.Offset() < r.from {
		v, err := scanner.Next(r.from)
		switch {
		case err != nil && !errors.Is(err, commitlog.ErrNoRecord):
			return nil, err
		case v == nil: // damage, which a read will report
			scanner.MoveTo(scanner.Offset() + r.log.Room(scanner.Offset()))
		default:
			eachQueue(v, func(ref queueRef) {
				if ref.queue >= 0 && !r.queues.Reaches(ref.topic, ref.queue, v.LogOffset()) {
					undispatched[string(ref.topic)] = v.LogOffset()
				}
			})
		}
	}
	return undispatched, nil
}

// wasConsumed looks for an offset past 0. Deleting a topic deletes its offsets.
func (r *recovery) wasConsumed(topic string) bool {
	for key, queues := range readConfig[body.OffsetTable](r.cfg.FS, r.cfg.Root, "consumerOffset.json").Offsets {
		for _, offset := range queues {
			if offset > 0 && strings.HasPrefix(key, topic+"@") {
				return true
			}
		}
	}
	return false
}

// deletedTopics returns a function that a replay shows each record to. It counts
// a topic as deleted if the topic has no queues, and a list of topics that is newer
// than the record leaves it out. Records too new to be sure of a queue never count.
func (r *recovery) deletedTopics() func(message.View) {
	dispatched := r.checkpoint.QueueTime - javaSlack
	if r.ownState != nil {
		dispatched = r.ownState.LastTime - 1
	}
	list := readConfig[body.TopicTable](r.cfg.FS, r.cfg.Root, "topics.json")
	live := map[string]bool{}
	for name := range list.Topics {
		live[name] = true
	}
	for _, q := range r.queues.All() {
		live[q.Topic] = true
	}
	return func(v message.View) {
		if list.Topics == nil || v.StoreTime() > min(dispatched, list.DataVersion.Timestamp) || live[string(v.Topic())] {
			return
		}
		if topic := string(v.Topic()); isSystemTopic(topic) || !queue.SafeTopic(topic) {
			live[topic] = true
		} else {
			r.rememberDeleted(topic, max(r.deleted[topic], r.log.FrameEnd(v.LogOffset(), len(v))))
		}
	}
}
