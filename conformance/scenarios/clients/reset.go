package clients

import (
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

func resets() []suite.Scenario {
	return []suite.Scenario{
		{Name: "reset/offline", Clients: suite.JavaClients, Run: resetOffline},
		{Name: "reset/online", Clients: suite.JavaJSON, Run: func(t *suite.T) { resetOnline(t, t) }},
		{Name: "reset/online-go-consumer", Clients: suite.JavaJSON, Run: func(t *suite.T) { resetOnline(t, t.As(driver.Kind{})) }},
		{Name: "offsets/last-offset-on-a-young-queue", Clients: suite.AllClients, Run: lastOffset},
	}
}

func resetOffline(t *suite.T) {
	topic := t.Topic(1)
	options := driver.ConsumerOptions{Group: retryingGroup(t)}
	producer, consumer := t.Producer(), t.ConsumerWith(topic, options)
	consumer.Receives(producer.Send(topic.Messages(2)...))
	time.Sleep(2 * time.Millisecond) // so that the next has a time of its own
	later := producer.Send(topic.Message("third"))
	from := consumer.Receives(later)[0].StoredAt
	awaitCommitted(t, options.Group, topic.Queues[0], 3)
	consumer.Close()

	awaitAdmin(t, "", "resetOffsetByTime", "-g", options.Group, "-t", topic.Name, "-s", strconv.FormatInt(from, 10))
	awaitCommitted(t, options.Group, topic.Queues[0], 2)
	t.ConsumerWith(topic, options).Receives(later)
}

// resetOnline takes up to half a minute: a client waits 10 s, and then for its next rebalance.
func resetOnline(admin, t *suite.T) {
	topic := t.Topic(1)
	sent := t.Producer().Send(topic.Messages(3)...)
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Group: retryingGroup(t)})
	consumer.Receives(sent)
	awaitCommitted(t, consumer.Group, topic.Queues[0], 3)

	awaitAdmin(admin, "", "resetOffsetByTime", "-g", consumer.Group, "-t", topic.Name, "-s", "1")
	t.Within(2*suite.Patience, "every message to come again", func() error { return suite.Missing(sent, consumer.Received()[len(sent):]) })
}

// lastOffset shows that a new group starts at 0 in a queue that has lost nothing yet.
func lastOffset(t *suite.T) {
	topic := t.Topic(1)
	sent := t.Producer().Send(topic.Messages(3)...)
	awaitReadable(t, sent)
	t.ConsumerWith(topic, driver.ConsumerOptions{Features: driver.Features{FromLast: true}}).Receives(sent)
}
