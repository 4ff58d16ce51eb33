package broker

// The broker's side of package progress: which groups read which topics, what they
// have left to read, and what a deletion does to them.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

// toolsGroup is the group with which mqadmin and the dashboard look at messages.
const toolsGroup = "TOOLS_CONSUMER"

func (b *Broker) openProgress(fs vfs.FS) (err error) {
	b.progress, err = progress.Open(progress.Config{
		FS: fs, Root: b.cfg.StorePathRootDir, Log: b.log, Store: b.store, Offsets: b.offsets, Skips: b.skips,
		Master: func() bool { return b.role() == master },
		SoleSource: func() bool {
			lead := b.lead.Load()
			return lead != nil && len(lead.Status().Slaves) == 0
		},
	})
	if err != nil || b.cfg.EnableControllerMode || b.cfg.BrokerRole == conf.Slave {
		return err
	}
	// With SYNC_FLUSH, Goddard shows consumers only what a power cut cannot take.
	last := b.store.LastRun()
	b.leadReaders(!last.Clean && (!last.Ours || b.cfg.FlushDiskType != conf.SyncFlush))
	return nil
}

// leadReaders is for a broker that is about to serve as master. cut says that its
// log may lack messages that consumers have read.
func (b *Broker) leadReaders(cut bool) {
	if err := b.progress.Lead(cut); err != nil {
		b.log.Error("cannot save consumer offsets", "error", err)
	}
	b.warnOfStranded(func(string) bool { return true })
}

// broadcasters returns the client ids of a group that broadcasts, and otherwise nil.
func (b *Broker) broadcasters(group string) (ids []string) {
	if _, model := b.clients.Subscription(group, ""); model != body.Broadcasting {
		return nil
	}
	for _, member := range b.clients.Members(clients.Group{Name: group, Consumes: true}) {
		ids = append(ids, member.ClientID)
	}
	return slices.Compact(ids)
}

// dropTopics removes the offsets and queues of topics that have left the table.
func (b *Broker) dropTopics(names []string) error {
	return b.dropTopicsWith(names, func() (err error) {
		for _, name := range names {
			err = errors.Join(err, b.store.DeleteTopic(name))
		}
		return err
	})
}

// dropTopicsWith is dropTopics for a caller that removes the queues in its own way.
func (b *Broker) dropTopicsWith(names []string, dropQueues func() error) error {
	var held []store.QueueID
	for _, name := range names {
		for _, queue := range b.store.QueuesOf(name) {
			held = append(held, queue.QueueID)
		}
	}
	defer b.polls.WakeAll(held...) // they wait for offsets that the next queue of that name may take long to reach
	return b.progress.Delete(names, b.broadcasters, func() error {
		err := b.dropOffsets(func(key offsets.Key) bool { return slices.Contains(names, key.Topic) })
		return errors.Join(err, dropQueues())
	})
}

// isLedger reports whether offsets are the broker's own, and say where a replay starts.
func isLedger(key offsets.Key) bool {
	return isSystemGroup(key.Group) && (topics.RefusesSends(key.Topic) || strings.HasPrefix(key.Topic, "rmq_sys_"))
}

// consumers lists the readers whose topic and group exist, less tools and the broker itself.
func (b *Broker) consumers() []progress.Reader {
	return slices.DeleteFunc(b.progress.Readers(), func(r progress.Reader) bool {
		_, hasTopic := b.topics.Get(r.Topic)
		_, hasGroup := b.groups.Get(r.Group)
		return !hasTopic || !hasGroup || isLedger(r.Key) || r.Group == toolsGroup && !r.Tracked
	})
}

// unread returns how many stored messages of a queue lie before a group, or 0 if
// the broker cannot tell.
func (b *Broker) unread(key offsets.Key, queue int32) int64 {
	position := b.progress.Position(key, queue)
	first, end := b.store.Bounds(store.QueueID{Topic: key.Topic, Queue: queue})
	if position < 0 {
		return 0
	}
	return max(0, end-max(position, first))
}

// strandedQueues returns the queues in which a group has messages that it cannot
// reach, because they lie beyond the topic's readQueueNums.
func (b *Broker) strandedQueues(key offsets.Key) (ids []int32, messages int64) {
	topic, exists := b.topics.Get(key.Topic)
	if !exists {
		return nil, 0
	}
	for _, queue := range b.store.QueuesOf(key.Topic) {
		if queue.Queue < topic.ReadQueues {
			continue
		}
		if unread := b.unread(key, queue.Queue); unread > 0 {
			ids = append(ids, queue.Queue)
			messages += unread
		}
	}
	return ids, messages
}

// lagQueues returns the first count queues of a topic, and those beyond that strand a group's messages.
func (b *Broker) lagQueues(key offsets.Key, count int32) (ids []int32) {
	for id := range count {
		ids = append(ids, id)
	}
	stranded, _ := b.strandedQueues(key)
	return append(ids, slices.DeleteFunc(stranded, func(id int32) bool { return id < count })...)
}

func (b *Broker) warnOfStranded(inTopic func(string) bool) {
	for _, r := range b.consumers() {
		if !inTopic(r.Topic) {
			continue
		}
		if ids, messages := b.strandedQueues(r.Key); messages > 0 {
			b.log.Warn("unread messages lie in queues beyond readQueueNums; to reach them, raise it until the group has read them",
				"topic", r.Topic, "group", r.Group, "messages", messages, "readQueueNumsNeeded", slices.Max(ids)+1)
		}
	}
}

// firstUnread returns the log offset of the oldest message that someone has yet to
// read, if that is before below, and says who. A message in a user's topic that no
// group reads, such as a dead letter, is unread too.
func (b *Broker) firstUnread(below int64) (offset int64, who string, err error) {
	readers := map[string][]progress.Reader{}
	for _, r := range b.consumers() {
		readers[r.Topic] = append(readers[r.Topic], r)
	}
	for _, queue := range b.store.Queues() {
		from, why := b.slowest(queue, readers[queue.Topic])
		if from >= queue.End {
			continue
		}
		at, err := b.store.LogOffsetFrom(queue.QueueID, from)
		if err != nil {
			return 0, "", err
		}
		if at < below {
			below, who = at, why()
		}
	}
	return below, who, nil
}

// slowest returns a queue's first offset that not all of its readers have committed.
func (b *Broker) slowest(queue store.QueueEnd, readers []progress.Reader) (from int64, why func() string) {
	if len(readers) == 0 {
		_, exists := b.topics.Get(queue.Topic)
		if !exists || b.topics.IsSystem(queue.Topic) && queue.Topic != message.AbandonedTopic {
			return queue.End, nil
		}
		return 0, func() string { return fmt.Sprintf("no group has read topic %s", queue.Topic) }
	}
	from, last := queue.End, readers[0]
	for _, r := range readers {
		if position := max(0, b.progress.Position(r.Key, queue.Queue)); position < from {
			from, last = position, r
		}
	}
	return from, func() string {
		if !last.Tracked {
			return fmt.Sprintf("group %s keeps its own offsets in topic %s, and may not have read it", last.Group, queue.Topic)
		}
		return fmt.Sprintf("group %s has not read queue %d of topic %s", last.Group, queue.Queue, queue.Topic)
	}
}
