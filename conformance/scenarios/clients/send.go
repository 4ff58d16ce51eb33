package clients

import (
	"math/rand/v2"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/conformance/harness/wire"
	"github.com/goddard-mq/goddard/protocol"
)

func sending() []suite.Scenario {
	strict := oracle.Settings{"autoCreateTopicEnable": "false", "maxMessageSize": "65536"}
	const short, long = false, true
	return []suite.Scenario{
		{Name: "send/sync", Clients: suite.AllClients, Run: sendAndConsume(oneByOne, short)},
		{Name: "send/sync-long-header", Clients: suite.JavaClients, Run: sendAndConsume(oneByOne, long)},
		{Name: "send/async", Clients: suite.AllClients, Run: sendAndConsume(async, short)},
		{Name: "send/async-long-header", Clients: suite.JavaClients, Run: sendAndConsume(async, long)},
		{Name: "send/one-way", Clients: suite.AllClients, Run: sendAndConsume(oneWay, short)},
		{Name: "send/one-way-long-header", Clients: suite.JavaClients, Run: sendAndConsume(oneWay, long)},
		{Name: "send/compressed", Clients: suite.AllClients, Run: sendAndConsume(compressed, short)},
		{Name: "send/compressed-long-header", Clients: suite.JavaClients, Run: sendAndConsume(compressed, long)},
		// No official client sends a batch with the long header.
		{Name: "send/batch", Clients: suite.AllClients, Run: batch},
		{Name: "send/to-a-chosen-queue", Clients: suite.AllClients, Run: toAChosenQueue},
		{Name: "send/large-body", Clients: suite.AllClients, Run: largeBody},
		{Name: "send/auto-created-topic", Clients: suite.AllClients, Run: autoCreatedTopic},
		{Name: "send/vip-port", Clients: suite.JavaClients, Run: vipPort},
		{Name: "send/unknown-topic-is-refused", Clients: suite.AllClients, Broker: strict, Run: unknownTopic},
		{Name: "send/oversized-body-is-refused", Clients: suite.AllClients, Broker: strict, Run: oversizedBody},
	}
}

// sendAndConsume consumes what one way of sending has sent.
func sendAndConsume(send func(*suite.T, *suite.Producer, *suite.Topic) []suite.Sent, longHeader bool) func(*suite.T) {
	return func(t *suite.T) {
		topic := t.Topic(4)
		sent := send(t, t.ProducerWith(driver.ProducerOptions{LongHeader: longHeader}), topic)
		t.Consumer(topic).Receives(sent)
		if longHeader || t.Client().IsGo() {
			spoke(t, protocol.SendMessage)
		} else {
			spoke(t, protocol.SendMessageV2)
		}
	}
}

// spoke checks that the client used the form and codec that the scenario is for.
func spoke(t *suite.T, code protocol.Code) {
	for _, request := range sends(t) {
		assert.Equal(t, code, request.Code)
		assert.Equal(t, t.Client().Codec, request.Codec)
	}
}

func sends(t *suite.T) []wire.Frame {
	requests := t.Wire().Requests(protocol.SendMessage, protocol.SendMessageV2, protocol.SendBatchMessage)
	require.NotEmpty(t, requests, "sends on the wire")
	return requests
}

func oneByOne(_ *suite.T, p *suite.Producer, topic *suite.Topic) []suite.Sent {
	return p.Send(topic.Messages(8)...)
}

func async(_ *suite.T, p *suite.Producer, topic *suite.Topic) []suite.Sent {
	return p.SendAsync(topic.Messages(16)...)
}

func oneWay(_ *suite.T, p *suite.Producer, topic *suite.Topic) []suite.Sent {
	return p.SendOneWay(topic.Messages(8)...)
}

func compressed(t *suite.T, p *suite.Producer, topic *suite.Topic) []suite.Sent {
	sent := p.Send(topic.Message(strings.Repeat("the same again, ", 4096)))
	assert.Less(t, sends(t)[0].BodySize, 4096, "the size of the body on the wire")
	return sent
}

func batch(t *suite.T) {
	topic := t.Topic(4)
	producer := t.Producer()
	varied := topic.Messages(5)
	varied[1].Tag, varied[2].Keys, varied[3].Properties = "second", []string{"a", "b"}, map[string]string{"place": "4"}
	first, second := producer.SendBatch(varied...), producer.SendBatch(topic.Messages(40)...)
	t.Consumer(topic).Receives(first, second)
	spoke(t, protocol.SendBatchMessage)
}

func toAChosenQueue(t *suite.T) {
	topic := t.Topic(4)
	producer := t.Producer()
	for _, queue := range []driver.Queue{topic.Queues[3], topic.Queues[0]} {
		for i, sent := range producer.SendTo(queue, topic.Messages(3)...) {
			assert.Equal(t, queue, sent.Queue)
			assert.EqualValues(t, i, sent.Offset)
		}
	}
}

// noise returns a message that compression cannot shrink.
func noise(topic *suite.Topic, size int) driver.Message {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	return driver.Message{Topic: topic.Name, Body: body}
}

// largeBody is over the limit of a pull's reply, which must let it through.
func largeBody(t *suite.T) {
	topic := t.Topic(1)
	sent := t.Producer().Send(topic.Message("before"), noise(topic, 600<<10), topic.Message("after"))
	t.Consumer(topic).Receives(sent)
}

func autoCreatedTopic(t *suite.T) {
	topic := &suite.Topic{Name: t.Unique("topic")}
	sent := t.Producer().Send(topic.Messages(6)...)
	t.AwaitRoute(topic)
	consumer := t.Consumer(topic)
	consumer.Receives(sent)
	assert.Len(t, consumer.Assigned(), 4, "the queues that clients ask for")
}

func vipPort(t *suite.T) {
	topic := t.Topic(2)
	sent := t.ProducerWith(driver.ProducerOptions{VIP: true}).Send(topic.Messages(4)...)
	t.ConsumerWith(topic, driver.ConsumerOptions{VIP: true}).Receives(sent)
	for _, request := range sends(t) {
		assert.True(t, request.VIP, "the send went to the VIP port")
	}
}

func unknownTopic(t *suite.T) {
	_, err := t.Producer().TrySend(driver.Message{Topic: t.Unique("topic"), Body: []byte("hello")})
	require.Error(t, err)
	assert.Regexp(t, "No route info|route info not found", err.Error())
}

func oversizedBody(t *suite.T) {
	topic := t.Topic(1)
	producer := t.Producer()
	_, err := producer.TrySend(noise(topic, 80<<10))
	refused(t, protocol.MessageIllegal, err)
	assert.Zero(t, producer.Send(topic.Message("small"))[0].Offset, "the offset after a refusal")
}
