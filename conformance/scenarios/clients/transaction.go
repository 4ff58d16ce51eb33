package clients

import (
	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

func transactions() []suite.Scenario {
	return []suite.Scenario{
		{Name: "transaction/commit-and-rollback", Clients: suite.AllClients, Run: commitAndRollback},
		{Name: "transaction/checked-with-another-producer", Clients: suite.AllClients, Run: checkBack},
	}
}

func transactor(t *suite.T, group string, check driver.Outcome) *suite.Producer {
	options := driver.ProducerOptions{Group: group, Features: beating()}
	options.Check = check
	return t.ProducerWith(options)
}

func commitAndRollback(t *suite.T) {
	topic := t.Topic(1)
	producer, consumer := transactor(t, "", driver.Unknown), t.Consumer(topic)
	producer.Transact(topic.Message("rolled back"), driver.Rollback)
	producer.Transact(topic.Message("undecided"), driver.Unknown)
	consumer.Receives(producer.Transact(with(tagged("red", topic.Message("committed")), "colour", "é"), driver.Commit))
	stored(t, topic.Name, 1)
}

func checkBack(t *suite.T) {
	topic, elsewhere, group := t.Topic(1), t.Topic(1), t.Unique("producers")
	first := transactor(t, group, driver.Unknown)
	sent := first.Transact(topic.Message("orphan"), driver.Unknown)
	first.Close()
	awaitOffset(t, protocol.GetMaxOffset, "", topic.Queues[0], 0)

	// A client sends heartbeats only to the brokers that it has used.
	second := transactor(t, group, driver.Commit)
	second.Transact(elsewhere.Message("hello"), driver.Rollback)
	var checked []driver.Received
	t.Eventually("a check", func() error {
		checked = append(checked, second.Checked()...)
		return suite.Missing(sent, checked)
	})
	// Java delivers again if it makes a second check before the answer to the first.
	t.Same(sent, awaitDeliveries(t, t.Consumer(topic), 1)[:1])
}
