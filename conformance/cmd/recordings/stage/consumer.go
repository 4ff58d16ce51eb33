package stage

import (
	"fmt"
	"slices"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// A Consumer is a push consumer.
type Consumer struct {
	instance
	received []driver.Received
	assigned []driver.Queue
}

// Consumer starts a member of a group. The name is that of its instance.
func (c Client) Consumer(name, group string, topic *Topic) *Consumer {
	return c.ConsumerWith(name, topic, driver.ConsumerOptions{Group: group})
}

// ConsumerWith is Consumer with options, which name the group.
func (c Client) ConsumerWith(name string, topic *Topic, options driver.ConsumerOptions) *Consumer {
	return &Consumer{instance: c.open(name, driver.Request{Op: driver.OpConsumer, Topic: topic.Name, Consumer: &options})}
}

func (c *Consumer) take() {
	reply := c.must(driver.Request{Op: driver.OpTake})
	c.received, c.assigned = append(c.received, reply.Messages...), reply.Queues
}

// Received returns all that the listener has been given so far, in order.
func (c *Consumer) Received() []driver.Received {
	c.take()
	return slices.Clip(c.received)
}

// Await waits until the listener has been given each of the messages.
func (c *Consumer) Await(sent []suite.Sent) {
	c.s.Eventually("the messages of "+c.name, func() error { return suite.Missing(sent, c.Received()) })
}

// AwaitQueues waits until a rebalance has given the consumer that many queues, and returns them.
func (c *Consumer) AwaitQueues(count int) []driver.Queue {
	c.s.Eventually(fmt.Sprintf("%s to have %d queues", c.name, count), func() error {
		c.take()
		if len(c.assigned) != count {
			return fmt.Errorf("it has %v", c.assigned)
		}
		return nil
	})
	return c.assigned
}
