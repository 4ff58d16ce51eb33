package clients

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

func retries() []suite.Scenario {
	return []suite.Scenario{
		{Name: "retry/until-success", Clients: suite.AllClients, Run: retryUntilSuccess},
		{Name: "retry/dead-letter", Clients: suite.AllClients, Run: deadLetter},
		{Name: "retry/orderly-dead-letter", Clients: suite.AllClients, Run: orderlyDeadLetter},
		{Name: "pop/plain", Java: java5(), Clients: suite.JavaJSON, JavaClients: java5(), Run: popPlain},
		{Name: "pop/retried", Java: java5(), Clients: suite.JavaJSON, JavaClients: java5(), Run: popRetried},
	}
}

// attempts describes each delivery as its body and its count of retries.
func attempts(received []driver.Received) (list []string) {
	for _, r := range received {
		list = append(list, fmt.Sprintf("%s %d", r.Body, r.Retries))
	}
	return list
}

func poisoned(t *suite.T, topic *suite.Topic) []suite.Sent {
	return t.Producer().Send(tagged(driver.Poison, topic.Message("bad")), topic.Message("good"))
}

func retryUntilSuccess(t *suite.T) {
	topic := t.Topic(1)
	sent := poisoned(t, topic)
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Group: retryingGroup(t), Features: driver.Features{Failures: 2}})
	received := awaitDeliveries(t, consumer, 4)
	assert.ElementsMatch(t, []string{"bad 0", "good 0", "bad 1", "bad 2"}, attempts(received))
	t.Same(moved(sent[:1]), received[3:])
	assert.GreaterOrEqual(t, received[3].StoredAt-received[2].StoredAt, int64(1000), "the milliseconds between two retries")
	assert.Len(t, t.Wire().Requests(protocol.ConsumerSendMsgBack), 2)
}

func assertDead(t *suite.T, group string, sent suite.Sent) {
	dead := stored(t, message.DeadLetterPrefix+group, 1)[0]
	assert.Equal(t, sent.Body, dead.Body)
	assert.Equal(t, sent.Topic, string(dead.Properties.Get(message.PropRetryTopic)))
}

func deadLetter(t *suite.T) {
	topic := t.Topic(1)
	sent := poisoned(t, topic)
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Group: retryingGroup(t), Features: driver.Features{Failures: 99, MaxRetries: 1}})
	assertDead(t, consumer.Group, sent[0])
	assert.ElementsMatch(t, []string{"bad 0", "good 0", "bad 1"}, attempts(awaitDeliveries(t, consumer, 3)))
}

// orderlyDeadLetter retries in the client, and holds the queue up meanwhile.
func orderlyDeadLetter(t *suite.T) {
	topic := t.Topic(1)
	sent := poisoned(t, topic)
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{
		Group: retryingGroup(t), Style: driver.Orderly, Features: driver.Features{Failures: 99, MaxRetries: 2},
	})
	want := []string{"bad 0", "bad 1", "bad 2", "good 0"}
	if t.Client().IsGo() {
		want = []string{"bad 0", "bad 1", "bad 2", "bad 3", "good 0"}
	}
	assert.Equal(t, want, attempts(awaitDeliveries(t, consumer, len(want))))
	assertDead(t, consumer.Group, sent[0])
}

// popper starts a push consumer that the broker has told to pop. Java's client
// never pops in order: an orderly one pulls, whatever the group's mode.
func popper(t *suite.T, topic *suite.Topic, failures int) *suite.Consumer {
	group := retryingGroup(t)
	awaitAdmin(t, "", "setConsumeMode", "-c", suite.ClusterName, "-t", topic.Name, "-g", group, "-m", "POP", "-q", "8")
	return t.ConsumerWith(topic, driver.ConsumerOptions{Group: group, Features: driver.Features{Assigned: true, Failures: failures}})
}

func popPlain(t *suite.T) {
	topic := t.Topic(2)
	producer := t.Producer()
	backlog := producer.Send(topic.Messages(6)...)
	consumer := popper(t, topic, 0)
	consumer.Receives(backlog)
	for _, m := range topic.Messages(2) {
		consumer.Receives(producer.Send(m))
	}
	t.Eventually("the acks", func() error { return equal(8, len(t.Wire().Requests(protocol.AckMessage))) })
}

// popRetried waits out the client's first back-off, which is 10 s.
func popRetried(t *suite.T) {
	topic := t.Topic(1)
	sent := poisoned(t, topic)
	received := awaitDeliveries(t, popper(t, topic, 1), 3)
	assert.ElementsMatch(t, []string{"bad 0", "good 0", "bad 1"}, attempts(received))
	t.Same(moved(sent[:1]), received[2:])
	assert.GreaterOrEqual(t, time.Duration(received[2].DeliveredAt-received[1].DeliveredAt)*time.Microsecond, 8*time.Second)
	assert.NotEmpty(t, t.Wire().Requests(protocol.ChangeMessageInvisibleTime))
}
