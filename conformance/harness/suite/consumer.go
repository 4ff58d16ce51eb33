package suite

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
)

// A Consumer is one of the scenario's client.
type Consumer struct {
	instance
	Group string

	mu       sync.Mutex
	received []driver.Received
	assigned []driver.Queue
	judged   int // how many of received an earlier Receives accounted for
}

// Consumer starts a push consumer in a group of its own.
func (t *T) Consumer(topic *Topic) *Consumer { return t.ConsumerWith(topic, driver.ConsumerOptions{}) }

// ConsumerWith is Consumer with options.
func (t *T) ConsumerWith(topic *Topic, options driver.ConsumerOptions) *Consumer {
	options.Group = cmp.Or(options.Group, t.Unique("group"))
	request := driver.Request{Op: driver.OpConsumer, Topic: topic.Name, Consumer: &options}
	return &Consumer{instance: t.open(request, false), Group: options.Group}
}

func (c *Consumer) take() (received []driver.Received, assigned []driver.Queue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	reply := c.must(driver.Request{Op: driver.OpTake})
	c.received, c.assigned = append(c.received, reply.Messages...), reply.Queues
	return slices.Clip(c.received), c.assigned
}

// Received returns all that the consumer has been delivered so far, in order.
func (c *Consumer) Received() []driver.Received {
	received, _ := c.take()
	return received
}

// Assigned returns the queues that the consumer's last rebalance gave it.
func (c *Consumer) Assigned() []driver.Queue {
	_, assigned := c.take()
	return assigned
}

// Receives waits for these messages, and fails unless they are all that has
// come since the last call: each once, as sent and from where its receipt
// says. It returns them in the order of delivery.
func (c *Consumer) Receives(sent ...[]Sent) []driver.Received {
	want := slices.Concat(sent...)
	var got []driver.Received
	c.t.Eventually(fmt.Sprintf("%d messages", len(want)), func() error {
		got = c.Received()[c.judged:]
		return Missing(want, got)
	})
	c.judged += len(got)
	c.t.Same(want, got)
	return got
}

// Pull asks once for up to limit messages from an offset. The broker may hold
// the request while there are none. It needs the style [driver.Pull].
func (c *Consumer) Pull(queue driver.Queue, offset int64, limit int) (driver.Pulled, []driver.Received) {
	reply := c.must(driver.Request{Op: driver.OpPull, Queue: &queue, Offset: offset, Max: limit})
	return reply.Pulled, reply.Messages
}

// Commit sends the group's offset to the broker, which may store it a little
// later. It needs the style [driver.Pull].
func (c *Consumer) Commit(queue driver.Queue, offset int64) {
	c.must(driver.Request{Op: driver.OpCommit, Queue: &queue, Offset: offset})
}

// Committed asks the broker for the group's offset. It needs the style
// [driver.Pull]. The Go client asks only once for each queue.
func (c *Consumer) Committed(queue driver.Queue) int64 {
	return c.must(driver.Request{Op: driver.OpCommitted, Queue: &queue}).Offset
}

// Bounds returns a queue's first offset, and the one past its last. It needs
// Java's client and the style [driver.Pull], as OffsetAt and Earliest do.
func (c *Consumer) Bounds(queue driver.Queue) (first, end int64) {
	return c.must(driver.Request{Op: driver.OpMinOffset, Queue: &queue}).Offset,
		c.must(driver.Request{Op: driver.OpMaxOffset, Queue: &queue}).Offset
}

// OffsetAt returns the offset that the broker finds for a time.
func (c *Consumer) OffsetAt(queue driver.Queue, at time.Time) int64 {
	return c.must(driver.Request{Op: driver.OpOffsetAt, Queue: &queue, Time: at.UnixMilli()}).Offset
}

// Earliest returns when a queue's first message was stored.
func (c *Consumer) Earliest(queue driver.Queue) time.Time {
	return time.UnixMilli(c.must(driver.Request{Op: driver.OpEarliest, Queue: &queue}).Time)
}
