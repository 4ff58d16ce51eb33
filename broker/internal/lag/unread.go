package lag

// What retention must keep.

import (
	"fmt"

	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// FirstUnread returns the log offset of the oldest message that someone has yet to
// read, if that is before below, and says who. A message in a user's topic that no
// group reads, such as a dead letter, is unread too. Since the search may read
// every queue, it settles for any message in the oldest segment, which keeps them all.
func (c *Calculator) FirstUnread(below int64) (offset int64, who string, err error) {
	readers := map[string][]progress.Reader{}
	for _, r := range c.Consumers() {
		readers[r.Topic] = append(readers[r.Topic], r)
	}
	for _, queue := range c.cfg.Store.Queues() {
		from, why := c.slowest(queue, readers[queue.Topic])
		if from >= queue.End {
			continue
		}
		at, err := c.cfg.Store.LogOffsetFrom(queue.QueueID, from)
		if err != nil {
			return 0, "", err
		}
		if at < below {
			below, who = at, why()
			if c.cfg.Store.SegmentStart(at) <= c.cfg.Store.Marks().Start {
				break
			}
		}
	}
	return below, who, nil
}

// slowest returns a queue's first offset that not all of its readers have committed.
func (c *Calculator) slowest(queue store.QueueEnd, readers []progress.Reader) (from int64, why func() string) {
	if len(readers) == 0 {
		_, exists := c.cfg.Topics.Get(queue.Topic)
		if !exists || c.cfg.Topics.IsSystem(queue.Topic) && queue.Topic != message.AbandonedTopic {
			return queue.End, nil
		}
		return 0, func() string { return fmt.Sprintf("no group has read topic %s", queue.Topic) }
	}
	from, last := queue.End, readers[0]
	for _, r := range readers {
		if position := max(0, c.cfg.Progress.Position(r.Key, queue.Queue)); position < from {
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
