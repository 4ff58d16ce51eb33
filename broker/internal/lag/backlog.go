package lag

// A group's backlog, as metrics and as operators' tools show it. Messages that a filter
// will pass over count too, as they do on Java in mqadmin consumerProgress.

import (
	"errors"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store"
)

// Backlog is what a group has still to consume of a topic.
type Backlog struct {
	InFlight, Ready int64
	// These are the ages of the oldest message that is not consumed, and not given out.
	UnconsumedFor, ReadyFor time.Duration
}

// Backlog sums a topic's queues. flights are the pops in flight.
func (c *Calculator) Backlog(key offsets.Key, flights map[pop.Place]pop.Flight) (b Backlog) {
	topic, _ := c.cfg.Topics.Get(key.Topic)
	for _, queue := range c.Queues(key, topic.ReadQueues) {
		c.addQueue(&b, key, queue, flights[pop.Place{Key: key, Queue: queue}])
	}
	return b
}

// addQueue leaves out a queue in which the group has not chosen where to start, and
// messages that have expired.
func (c *Calculator) addQueue(b *Backlog, key offsets.Key, id int32, flight pop.Flight) {
	_, pulled := c.cfg.Offsets.Get(key, id)
	committed := c.cfg.Progress.Position(key, id)
	if committed < 0 {
		return
	}
	queue := store.QueueID{Topic: key.Topic, Queue: id}
	first, end := c.cfg.Store.Bounds(queue)
	committed = min(max(committed, first), end)
	given := min(max(committed+flight.Ahead, pulled), end)
	b.InFlight += given - committed + flight.Behind
	foreign, nextOwn := c.cfg.Pops.Foreign(key, id, given)
	b.Ready += max(0, end-given-foreign)

	age := func(offset int64) time.Duration {
		if offset >= end {
			return 0
		}
		stored, err := c.cfg.Store.StoreTimeAt(queue, offset)
		if err != nil { // it has just expired, or a pull will report the damage
			return 0
		}
		return max(0, c.cfg.Clock.Now().Sub(time.UnixMilli(stored)))
	}
	oldest := committed
	if flight.Behind > 0 {
		oldest = max(min(oldest, flight.Oldest), first)
	}
	readyFor := age(nextOwn)
	b.ReadyFor, b.UnconsumedFor = max(b.ReadyFor, readyFor), max(b.UnconsumedFor, readyFor)
	if oldest < given {
		b.UnconsumedFor = max(b.UnconsumedFor, age(oldest))
	}
}

// Progress returns how far a group has come in a queue. Tools show the differences
// between its offsets, so popped messages that are not acknowledged come off the
// consumer's offset, and other groups' retries come off the queue's end.
func (c *Calculator) Progress(key offsets.Key, id int32) (body.QueueProgress, error) {
	queue := store.QueueID{Topic: key.Topic, Queue: id}
	committed, pulled := c.cfg.Offsets.Get(key, id)
	consumedAt, err := c.cfg.Store.StoreTimeAt(queue, committed-1)
	if errors.Is(err, store.ErrNotFound) {
		consumedAt = 0
	} else if err != nil {
		return body.QueueProgress{}, err
	}
	_, end := c.cfg.Store.Bounds(queue)
	committed = max(committed, c.cfg.Progress.Position(key, id), 0)
	at := body.QueueProgress{BrokerOffset: end, ConsumerOffset: committed, PullOffset: max(committed, pulled), LastTimestamp: max(consumedAt, 0)}
	if foreign, _ := c.cfg.Pops.Foreign(key, id, committed); foreign > 0 {
		at.BrokerOffset = max(committed, end-foreign)
		at.PullOffset = min(at.PullOffset, at.BrokerOffset)
	}
	at.ConsumerOffset = max(0, committed-c.cfg.Pops.Unacked(key, id))
	return at, nil
}
