package clients

import (
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/conformance/harness/wire"
	"github.com/goddard-mq/goddard/protocol"
)

func offsets() []suite.Scenario {
	return []suite.Scenario{
		{Name: "offsets/group-resumes", Clients: suite.AllClients, Run: groupResumes},
		{Name: "offsets/committed", Clients: suite.AllClients, Run: committed},
		// The Go client learns these only from a pull, as in consume/pull.
		{Name: "offsets/min-and-max", Clients: suite.JavaClients, Run: minAndMax},
		{Name: "offsets/by-time", Clients: suite.JavaClients, Run: byTime},
	}
}

func groupResumes(t *suite.T) {
	topic := t.Topic(1)
	producer := t.Producer()
	before := t.Consumer(topic)
	before.Receives(producer.Send(topic.Messages(5)...))
	awaitCommitted(t, before.Group, topic.Queues[0], 5)
	before.Close()

	missed := producer.Send(topic.Messages(3)...)
	t.ConsumerWith(topic, driver.ConsumerOptions{Group: before.Group}).Receives(missed)
}

func committed(t *suite.T) {
	topic := t.Topic(1)
	queue := topic.Queues[0]
	awaitReadable(t, t.Producer().Send(topic.Messages(5)...))
	options := driver.ConsumerOptions{Group: t.Unique("group"), Style: driver.Pull}
	commitAt(t, t.ConsumerWith(topic, options), queue, 3).Close()
	assert.EqualValues(t, 3, t.ConsumerWith(topic, options).Committed(queue))
}

// commitAt has a pull consumer commit an offset, and waits for the broker.
func commitAt(t *suite.T, consumer *suite.Consumer, queue driver.Queue, offset int64) *suite.Consumer {
	if t.Client().IsGo() {
		// It commits only to queues that it has begun to fetch by itself.
		t.Eventually("the consumer's own first pull", func() error {
			return seen(t, protocol.PullMessage, func(f wire.Frame) bool { return f.Fields.Get("topic") == queue.Topic })
		})
	}
	// 5.x takes commits only from a group that it knows, and a pull creates it.
	consumer.Pull(queue, 0, 1)
	consumer.Commit(queue, offset)
	awaitCommitted(t, consumer.Group, queue, offset)
	return consumer
}

func minAndMax(t *suite.T) {
	topic := t.Topic(2)
	awaitReadable(t, t.Producer().SendTo(topic.Queues[1], topic.Messages(3)...))
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Style: driver.Pull})
	for queue, want := range [][2]int64{{0, 0}, {0, 3}} {
		first, end := consumer.Bounds(topic.Queues[queue])
		assert.Equal(t, want, [2]int64{first, end}, "the bounds of queue %d", queue)
	}
}

func byTime(t *suite.T) {
	topic := t.Topic(1)
	queue := topic.Queues[0]
	producer := t.Producer()
	var sent []suite.Sent
	for _, message := range topic.Messages(3) {
		sent = append(sent, producer.Send(message)...)
		time.Sleep(10 * time.Millisecond) // so that each has its own time
	}
	awaitReadable(t, sent)
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Style: driver.Pull})
	_, messages := consumer.Pull(queue, 0, 3)
	t.Same(sent, messages)
	stored := func(i int) time.Time { return time.UnixMilli(messages[i].StoredAt) }

	assert.Equal(t, stored(0), consumer.Earliest(queue))
	assert.Zero(t, consumer.OffsetAt(queue, stored(0).Add(-time.Hour)))
	for i := range messages {
		assert.EqualValues(t, i, consumer.OffsetAt(queue, stored(i)))
		assert.EqualValues(t, i, consumer.OffsetAt(queue, stored(i).Add(-time.Millisecond)))
	}

	justAfter, longAfter := consumer.OffsetAt(queue, stored(0).Add(time.Millisecond)), consumer.OffsetAt(queue, stored(2).Add(time.Hour))
	t.Differs(suite.Difference{
		Name: "The offset for a time is never that of an earlier message",
		Reason: "In a search by time, 4.x returns the nearest message, which may have been stored before that time. " +
			"Goddard returns the first message at or after the time, as 5.x does.",
		Java: suite.Versions{Before: "5"},
	}, func(t *suite.T) {
		assert.Equal(t, []int64{1, 3}, []int64{justAfter, longAfter})
	})
}
