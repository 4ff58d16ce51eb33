package clients

import (
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/conformance/harness/wire"
	"github.com/goddard-mq/goddard/protocol"
)

// prompt is less than the 20 s after which a client would act unprompted.
const prompt = 15 * time.Second

func consuming() []suite.Scenario {
	return []suite.Scenario{
		{Name: "consume/push", Clients: suite.AllClients, Run: pushConsumer},
		{Name: "consume/pull", Clients: suite.AllClients, Run: pullConsumer},
		{Name: "consume/lite-pull", Clients: suite.AllClients, NoNewerClient: true, Run: litePullConsumer},
		{Name: "consume/broadcast", Clients: suite.AllClients, Run: broadcast},
		{Name: "consume/orderly", Clients: suite.AllClients, Run: orderly},
		// The Go client can lock its queues again a second after its shutdown.
		{Name: "consume/orderly-hand-over", Clients: suite.JavaClients, Run: orderlyHandOver},
		{Name: "consume/each-group-gets-everything", Clients: suite.AllClients, Run: twoGroups},
		{Name: "consume/tag-filter", Clients: suite.AllClients, Run: tagFilter},
		{Name: "consume/tag-filter-in-a-pull", Clients: suite.AllClients, Run: tagFilterInAPull},
		{Name: "consume/long-poll", Clients: suite.AllClients, Run: longPoll},
		{Name: "consume/rebalance", Clients: suite.AllClients, Run: rebalance},
	}
}

func pushConsumer(t *suite.T) {
	topic := t.Topic(2)
	producer := t.Producer()
	backlog := producer.SendBatch(topic.Messages(70)...) // three pulls' worth
	consumer := t.Consumer(topic)
	consumer.Receives(backlog)
	consumer.Receives(producer.Send(topic.Messages(4)...))
}

func pullConsumer(t *suite.T) {
	topic := t.Topic(1)
	queue := topic.Queues[0]
	sent := t.Producer().Send(topic.Messages(5)...)
	awaitReadable(t, sent)
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Style: driver.Pull})

	pulled, messages := consumer.Pull(queue, 0, 3)
	assert.Equal(t, driver.Pulled{Status: "FOUND", Next: 3, Min: 0, Max: 5}, pulled)
	t.Same(sent[:3], messages)

	pulled, messages = consumer.Pull(queue, 3, 32)
	assert.Equal(t, driver.Pulled{Status: "FOUND", Next: 5, Min: 0, Max: 5}, pulled)
	t.Same(sent[3:], messages)

	pulled, _ = consumer.Pull(queue, 9, 32)
	assert.Equal(t, driver.Pulled{Status: "OFFSET_ILLEGAL", Next: 5, Min: 0, Max: 5}, pulled)
}

func litePullConsumer(t *suite.T) {
	topic := t.Topic(2)
	producer := t.Producer()
	backlog := producer.Send(topic.Messages(6)...)
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Style: driver.LitePull})
	consumer.Receives(backlog)
	consumer.Receives(producer.Send(topic.Messages(4)...))
}

func broadcast(t *suite.T) {
	topic := t.Topic(2)
	options := driver.ConsumerOptions{Group: t.Unique("group"), Style: driver.Broadcast}
	first, second := t.ConsumerWith(topic, options), t.ConsumerWith(topic, options)
	sent := t.Producer().Send(topic.Messages(6)...)
	first.Receives(sent)
	second.Receives(sent)
}

func orderly(t *suite.T) {
	topic := t.Topic(2)
	sent := t.Producer().Send(topic.Messages(40)...)
	next := map[driver.Queue]int64{}
	for _, message := range t.ConsumerWith(topic, driver.ConsumerOptions{Style: driver.Orderly}).Receives(sent) {
		require.Equal(t, next[message.Queue], message.Offset, "the next message of %v", message.Queue)
		next[message.Queue]++
	}
	assert.NotEmpty(t, t.Wire().Requests(protocol.LockBatchMQ), "requests for locks")
}

// orderlyHandOver fails if the first consumer's lock is left to expire.
func orderlyHandOver(t *suite.T) {
	topic := t.Topic(1)
	producer := t.Producer()
	options := driver.ConsumerOptions{Group: t.Unique("group"), Style: driver.Orderly}
	first := t.ConsumerWith(topic, options)
	first.Receives(producer.Send(topic.Messages(3)...))
	first.Close()

	rest := producer.Send(topic.Messages(3)...)
	second := t.ConsumerWith(topic, options)
	t.Within(3*prompt, "the second consumer to get the lock", func() error { return suite.Missing(rest, second.Received()) })
}

func twoGroups(t *suite.T) {
	topic := t.Topic(2)
	first, second := t.Consumer(topic), t.Consumer(topic)
	sent := t.Producer().Send(topic.Messages(6)...)
	first.Receives(sent)
	second.Receives(sent)
}

func tagFilter(t *suite.T) {
	topic := t.Topic(1)
	sent := t.Producer().Send(
		tagged("red", topic.Message("1")), tagged("green", topic.Message("2")), topic.Message("3"),
		tagged("BB", topic.Message("4")), // has the hash of "Aa"
		tagged("Aa", topic.Message("5")), tagged("red", topic.Message("6")))
	t.ConsumerWith(topic, driver.ConsumerOptions{Tags: "red || Aa"}).Receives(sent[:1], sent[4:])
}

// tagFilterInAPull shows that the broker filters, since clients also do.
func tagFilterInAPull(t *suite.T) {
	topic := t.Topic(1)
	sent := t.Producer().Send(tagged("red", topic.Message("1")), tagged("green", topic.Message("2")), topic.Message("3"))
	awaitReadable(t, sent)
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Style: driver.Pull, Tags: "red"})

	pulled, messages := consumer.Pull(topic.Queues[0], 0, 32)
	assert.Equal(t, driver.Pulled{Status: "FOUND", Next: 3, Max: 3}, pulled)
	t.Same(sent[:1], messages)

	pulled, _ = consumer.Pull(topic.Queues[0], 1, 32)
	assert.Equal(t, driver.Pulled{Status: "NO_MATCHED_MSG", Next: 3, Max: 3}, pulled)
}

func longPoll(t *suite.T) {
	topic := t.Topic(1)
	producer := t.Producer()
	awaitReadable(t, producer.Send(topic.Message("earlier")))
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Style: driver.Pull})

	var messages []driver.Received
	answered := t.Go(func() { _, messages = consumer.Pull(topic.Queues[0], 1, 7) })
	t.Eventually("the pull to reach the broker", func() error {
		return seen(t, protocol.PullMessage, func(f wire.Frame) bool { return f.Fields.Get("maxMsgNums") == "7" })
	})
	select {
	case <-answered:
		t.Fatalf("the broker did not hold a pull at the end of the queue")
	case <-time.After(300 * time.Millisecond):
	}

	sent := producer.Send(topic.Message("awaited"))
	select {
	case <-answered:
		t.Same(sent, messages)
	case <-time.After(prompt):
		t.Fatalf("a new message did not wake the held pull")
	}
}

func rebalance(t *suite.T) {
	topic := t.Topic(4)
	producer := t.Producer()
	getsAllOf := func(consumer *suite.Consumer, queues []driver.Queue) {
		var sent []suite.Sent
		for _, queue := range queues {
			sent = append(sent, producer.SendTo(queue, topic.Messages(2)...)...)
		}
		// A queue that moves may repeat messages.
		t.Eventually("a consumer's share", func() error { return suite.Missing(sent, consumer.Received()) })
	}
	stays := t.Consumer(topic)
	awaitAssigned(t, stays, 4)
	noticeAfter := func(what string, change func()) {
		since := time.Now()
		change()
		t.Within(prompt, "the broker's notice that a consumer "+what, func() error {
			return seen(t, protocol.NotifyConsumerIDsChanged, func(f wire.Frame) bool {
				return f.At.After(since) && f.Fields.Get("consumerGroup") == stays.Group
			})
		})
	}

	var leaves *suite.Consumer
	noticeAfter("joined", func() { leaves = t.ConsumerWith(topic, driver.ConsumerOptions{Group: stays.Group}) })
	kept, given := awaitAssigned(t, stays, 2), awaitAssigned(t, leaves, 2)
	require.ElementsMatch(t, topic.Queues, slices.Concat(kept, given))
	getsAllOf(stays, kept)
	getsAllOf(leaves, given)

	noticeAfter("left", leaves.Close)
	getsAllOf(stays, awaitAssigned(t, stays, 4))
}

func seen(t *suite.T, code protocol.Code, match func(wire.Frame) bool) error {
	if !slices.ContainsFunc(t.Wire().Requests(code), match) {
		return errors.New("no such " + code.RequestName() + " has been on the wire")
	}
	return nil
}
