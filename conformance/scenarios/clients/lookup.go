package clients

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// The Go client cannot look messages up, so here it only sends some.
func lookUps() []suite.Scenario {
	return []suite.Scenario{
		{Name: "look-up/by-key", Clients: suite.JavaClients, Run: byKey},
		{Name: "look-up/by-id", Clients: suite.JavaClients, Run: byID},
	}
}

func keyed(message driver.Message, keys ...string) driver.Message {
	message.Keys = keys
	return message
}

// finds waits for a look-up to give these messages, since an index trails its log.
func finds(t *suite.T, sent []suite.Sent, lookUp func() ([]driver.Received, error)) {
	var found []driver.Received
	t.Eventually("a look-up to find its messages", func() (err error) {
		if found, err = lookUp(); err != nil {
			return err
		}
		return suite.Missing(sent, found)
	})
	t.Same(sent, found)
}

func byKey(t *suite.T) {
	topic, other := t.Topic(2), t.Topic(1)
	producer := t.Producer()
	producer.Send(keyed(other.Message("of another topic"), "order-1"))
	sent := append(
		producer.Send(keyed(topic.Message("placed"), "order-1"), keyed(topic.Message("paid"), "order-1", "订单🔑")),
		t.As(driver.Kind{}).Producer().Send(keyed(topic.Message("sent from Go"), "订单🔑"))...)

	finds(t, sent[:2], func() ([]driver.Received, error) { return producer.FindByKey(topic, "order-1") })
	finds(t, sent[1:], func() ([]driver.Received, error) { return producer.FindByKey(topic, "订单🔑") })
	_, err := producer.FindByKey(topic, "order-2")
	require.Error(t, err)
	assert.ErrorContains(t, err, "no message")
}

func byID(t *suite.T) {
	topic := t.Topic(2)
	producer := t.Producer()
	sent := append(producer.Send(topic.Messages(2)...), t.As(driver.Kind{}).Producer().Send(topic.Message("sent from Go"))...)
	for i, s := range sent {
		finds(t, sent[i:i+1], func() ([]driver.Received, error) { return producer.FindByOffsetID(topic, s.OffsetID) })
		finds(t, sent[i:i+1], func() ([]driver.Received, error) { return producer.FindByID(topic, s.ID) })
	}
}
