package scenes

// In these scenes the members of a group get in each other's way.

import (
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/cmd/recordings/stage"
	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// endlessRebalance starts and ends one member again and again, beside a steady one.
func endlessRebalance(s *stage.Stage) {
	client := s.GoClient()
	orders := warmBroker(s, client, nil).Topic("orders", 2)
	s.BeginCapture()
	producer, steady := ordinaryTraffic(client, orders)
	stream := producer.Stream(orders, 4*time.Second)
	for end := time.Now().Add(42 * time.Second); time.Now().Before(end); {
		visitor := client.Consumer("billing-2", group, orders)
		steady.AwaitQueues(1)
		s.Sleep(2 * time.Second)
		visitor.Shutdown()
		steady.AwaitQueues(2)
		s.Sleep(2 * time.Second)
	}
	assert.Empty(s, stream.Stop().Errors)
	s.EndCapture()
}

func differentSubscriptions(s *stage.Stage) {
	client := s.GoClient()
	orders := warmBroker(s, client, nil).Topic("orders", 2)
	// The producer alternates between the queues, so each queue gets both tags.
	orders.Tag = func(number int) string { return []string{"paid", "shipped"}[number/2%2] }
	s.BeginCapture()
	first := client.ConsumerWith("billing-1", orders, driver.ConsumerOptions{Group: group, Tags: "paid"})
	first.AwaitQueues(2)
	second := client.ConsumerWith("billing-2", orders, driver.ConsumerOptions{Group: group, Tags: "shipped"})
	first.AwaitQueues(1)
	second.AwaitQueues(1)
	missSomeMessages(s, orders, first, second)
}

// duplicateClientID starts two processes with one instance name, which both take the same queues.
func duplicateClientID(s *stage.Stage) {
	client := s.GoClient()
	orders := warmBroker(s, client, nil).Topic("orders", 4)
	s.BeginCapture()
	first := client.Consumer("billing-1", group, orders)
	first.AwaitQueues(4)
	second := client.Consumer("billing-1", group, orders)
	assert.ElementsMatch(s, second.AwaitQueues(2), first.AwaitQueues(2))
	missSomeMessages(s, orders, first, second)
}

// missSomeMessages sends for a while and ends the capture. The two members must have
// received some of the messages, but not all.
func missSomeMessages(s *stage.Stage, topic *stage.Topic, first, second *stage.Consumer) {
	stream := s.GoClient().Producer("shop").Stream(topic, time.Second)
	s.Sleep(12 * time.Second)
	sends := stream.Stop()
	s.Sleep(2 * time.Second)
	s.EndCapture()
	received := slices.Concat(first.Received(), second.Received())
	assert.Empty(s, sends.Errors)
	assert.NotEmpty(s, received)
	assert.Error(s, suite.Missing(sends.Sent, received), "the messages that no member received")
}
