package clients

import (
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// oldClients returns the scenarios of Java's client 4.5.2 and of the Python client. The
// Python package has no transactions, so the last scenario answers a check in its place.
func oldClients() []suite.Scenario {
	const both = suite.OldJavaClient | suite.PythonClient
	return []suite.Scenario{
		{Name: "older/send", Clients: both, Run: olderSend},
		{Name: "older/batch", Clients: suite.OldJavaClient, Run: batch},
		{Name: "older/batch-marked-with-1", Clients: suite.PythonClient, Run: batchMarkedWithOne},
		{Name: "older/push", Clients: both, Run: olderPush},
		// 4.5.2 asks for locks as 4.9 does, and may wait 20 s before it trusts them.
		{Name: "older/orderly", Clients: suite.PythonClient, Run: olderOrderly},
		{Name: "older/pull", Clients: both, Run: olderPull},
		{Name: "older/retry", Clients: both, Run: olderRetry},
		{Name: "older/commit-and-rollback", Clients: suite.OldJavaClient, Run: commitAndRollback},
		{Name: "older/transaction-checked", Clients: suite.OldJavaClient, Run: checkBack},
		{Name: "older/check-answered-with-1", Run: checkAnsweredWithOne},
	}
}

// byGo is the scenario with the Go client, which sees all of a message.
func byGo(t *suite.T) *suite.T { return t.As(driver.Kind{}) }

func olderSend(t *suite.T) {
	topic := t.Topic(4)
	producer := t.Producer()
	labelled := with(tagged("red", topic.Message("labelled")), "colour", "é")
	labelled.Keys = []string{"a", "b"}
	sent := slices.Concat(
		compressed(t, producer, topic),
		producer.Send(labelled),
		producer.SendAsync(topic.Messages(4)...),
		producer.SendOneWay(topic.Messages(4)...),
	)
	byGo(t).Consumer(topic).Receives(sent)
}

func batchMarkedWithOne(t *suite.T) {
	topic := t.Topic(1)
	sent := t.Producer().SendBatchUnlabelled(topic.Messages(3)...)
	assert.Equal(t, "1", sends(t)[0].Fields.Get("batch"))
	next := byGo(t).Producer().Send(topic.Message("after the batch"))
	t.Differs(suite.Difference{
		Name: "A header may write true as 1",
		Reason: "C++ clients up to 2.2.0, and the Python client, write `1` for true. " +
			"Java reads `1` as false, and so stores a batch from such a client as the body of a single message. Goddard stores each message of the batch.",
	}, func(t *suite.T) {
		require.EqualValues(t, 3, next[0].Offset, "the offset after a batch of 3")
		byGo(t).Consumer(topic).Receives(sent, next)
	})
}

func olderPush(t *suite.T) {
	topic := t.Topic(2)
	producer := byGo(t).Producer()
	backlog := producer.Send(tagged("red", topic.Message("1")), tagged("green", topic.Message("2")), tagged("blue", topic.Message("3")))
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Tags: "red || blue"})
	consumer.Receives(moved(backlog[:1], backlog[2:]))
	consumer.Receives(moved(producer.Send(tagged("red", topic.Message("4")))))
}

func olderOrderly(t *suite.T) {
	topic := t.Topic(1)
	sent := byGo(t).Producer().Send(topic.Messages(10)...)
	for i, received := range t.ConsumerWith(topic, driver.ConsumerOptions{Style: driver.Orderly}).Receives(moved(sent)) {
		assert.EqualValues(t, i, received.Offset)
	}
	assert.NotEmpty(t, t.Wire().Requests(protocol.LockBatchMQ), "requests for locks")
}

func olderPull(t *suite.T) {
	topic := t.Topic(1)
	sent := byGo(t).Producer().Send(topic.Messages(5)...)
	awaitReadable(t, sent)
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Style: driver.Pull})

	pulled, messages := consumer.Pull(topic.Queues[0], 1, 3)
	assert.Equal(t, driver.Pulled{Status: "FOUND", Next: 4, Min: 0, Max: 5}, pulled)
	t.Same(moved(sent[1:4]), messages)

	pulled, _ = consumer.Pull(topic.Queues[0], 9, 3)
	assert.Equal(t, "OFFSET_ILLEGAL", pulled.Status)
}

func olderRetry(t *suite.T) {
	topic := t.Topic(1)
	// It is alone, since the C++ client fails all the messages of a pull together.
	byGo(t).Producer().Send(tagged(driver.Poison, topic.Message("bad")))
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Group: retryingGroup(t), Features: driver.Features{Failures: 2}})
	assert.Equal(t, []string{"bad 0", "bad 1", "bad 2"}, attempts(awaitDeliveries(t, consumer, 3)))
	// The C++ client sends back to the address in the record, past the relay, so the store is the witness.
	stored(t, message.RetryPrefix+consumer.Group, 2)
}

// checkAnsweredWithOne answers a broker's check with the header of a C++ client.
func checkAnsweredWithOne(t *suite.T) {
	topic, group := t.Topic(1), t.Unique("producers")
	sent := transactor(t, group, driver.Unknown).Transact(topic.Message("paid"), driver.Unknown)
	t.Eventually("a check", func() error { return equal(true, len(t.Wire().Requests(protocol.CheckTransactionState)) > 0) })
	check := t.Wire().Requests(protocol.CheckTransactionState)[0]
	fields := protocol.Fields{}.With("producerGroup", group).With("commitOrRollback", "8").With("fromTransactionCheck", "1")
	for _, key := range []string{"tranStateTableOffset", "commitLogOffset", "msgId", "transactionId"} {
		fields = fields.With(key, check.Fields.Get(key))
	}
	_, err := t.Call(t.Cluster().Broker(), protocol.NewRequest(protocol.EndTransaction, fields, nil))
	require.NoError(t, err)
	t.Consumer(topic).Receives(sent)
}
