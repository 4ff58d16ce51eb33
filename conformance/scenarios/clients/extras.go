package clients

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/conformance/harness/wire"
	"github.com/goddard-mq/goddard/protocol"
)

func extras() []suite.Scenario {
	v2 := suite.Versions{From: "5.1.4"}
	return []suite.Scenario{
		{Name: "consume/sql-filter", Clients: suite.AllClients, Run: sqlFilter},
		{Name: "consume/heartbeat-v2", Java: v2, Clients: suite.JavaClients, JavaClients: v2, Run: heartbeatV2},
		{Name: "consume/namespaces", Clients: suite.AllClients, Run: namespaces},
		{Name: "send/request-reply", Clients: suite.AllClients, Run: requestReply},
		// 5.x's consumer traces no message that lacks a region, as all of 4.x's do.
		{Name: "look-up/trace", Clients: suite.AllClients, NoNewerClient: true, Run: trace},
		{Name: "admin/topic-attributes", Java: java5(), Clients: suite.JavaClients, JavaClients: java5(), Run: topicAttributes},
	}
}

func sqlFilter(t *suite.T) {
	topic := t.Topic(1)
	sized := func(body, tag string, size any) driver.Message {
		return with(tagged(tag, topic.Message(body)), "size", size)
	}
	options := driver.ConsumerOptions{Features: driver.Features{SQL: "size BETWEEN 3 AND 9 AND TAGS <> 'green'"}}
	producer := t.Producer()
	backlog := producer.Send(sized("1", "red", 2), sized("2", "green", 5), sized("3", "red", "large"), topic.Message("4"), sized("5", "red", 3))
	consumer := t.ConsumerWith(topic, options)
	consumer.Receives(backlog[4:])
	consumer.Receives(producer.Send(sized("6", "blue", 10), sized("7", "blue", 9))[1:])
}

func heartbeatV2(t *suite.T) {
	topic := t.Topic(1)
	options := driver.ConsumerOptions{Tags: "red", Features: driver.Features{HeartbeatV2: true, HeartbeatMillis: 1500}}
	producer, consumer, since := t.Producer(), t.ConsumerWith(topic, options), time.Now()
	count := func(match func(wire.Frame) bool) int {
		return len(slices.DeleteFunc(t.Wire().Frames(), func(f wire.Frame) bool { return f.At.Before(since) || !match(f) }))
	}
	first := producer.Send(tagged("red", topic.Message("0")))
	t.Eventually("a first message", func() error {
		// If its rebalance meets its timer's heartbeat, the client never sends the
		// subscription's new version, and stalls for good on any broker.
		if count(func(f wire.Frame) bool { return f.IsResponse() && f.Code == protocol.SubscriptionNotLatest }) > 2 {
			consumer.Close()
			consumer, since = t.ConsumerWith(topic, options), time.Now()
		}
		return suite.Missing(first, consumer.Received())
	})
	consumer.Receives(first)

	since = time.Now()
	t.Eventually("two heartbeats without subscriptions", func() error {
		return equal(2, min(2, count(func(f wire.Frame) bool { return bytes.Contains(f.Body, []byte(`"withoutSub":true`)) })))
	})
	consumer.Receives(producer.Send(tagged("green", topic.Message("1")), tagged("red", topic.Message("2")))[1:])
}

func namespaces(t *suite.T) {
	topic, group := &suite.Topic{Name: t.Unique("topic")}, t.Unique("group")
	for _, namespace := range []string{"east", "west"} {
		queue := namedTopic(t, namespace+"%"+topic.Name).Queues[0]
		in := driver.Features{Namespace: namespace}
		sent := t.ProducerWith(driver.ProducerOptions{Features: in}).Send(topic.Message(namespace))
		assert.Equal(t, sent[0].Body, stored(t, queue.Topic, 1)[0].Body)
		consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Group: group, Features: in})
		assert.Equal(t, []string{namespace + " 0"}, attempts(awaitDeliveries(t, consumer, 1)))
	}
}

// requestReply has each kind of client answer the scenario's.
func requestReply(t *suite.T) {
	// A broker learns of a requester from a heartbeat, which follows its first send.
	group, hello := t.Unique("producers"), t.Topic(1).Message("hello")
	requester := t.ProducerWith(driver.ProducerOptions{Group: group, Features: beating()})
	requester.Send(hello)
	t.Eventually("the broker to know the requester", func() error {
		_, err := t.Call(t.Cluster().Broker(), protocol.NewRequest(protocol.GetProducerConnectionList, protocol.Fields{}.With("producerGroup", group), nil))
		return err
	})
	for _, kind := range t.Clients(suite.GoClient | suite.JavaJSON) {
		topic, responder := t.Topic(1), t.As(kind)
		consumer, producer := responder.Consumer(topic), responder.Producer()
		var reply driver.Received
		answered := t.Go(func() { reply = requester.Request(topic.Message("ping")) })
		asked := awaitDeliveries(t, consumer, 1)[0].Properties

		// This is what the clients' own helpers make of a request.
		pong := driver.Message{Topic: asked["CLUSTER"] + "_REPLY_TOPIC", Body: []byte("pong from " + kind.String()), Properties: map[string]string{
			"MSG_TYPE": "reply", "CORRELATION_ID": asked["CORRELATION_ID"], "REPLY_TO_CLIENT": asked["REPLY_TO_CLIENT"], "TTL": asked["TTL"],
		}}
		producer.Send(pong)
		<-answered
		assert.Equal(t, string(pong.Body), string(reply.Body))
	}
	assert.NotEmpty(t, t.Wire().Requests(protocol.PushReplyMessageToClient))
}

func trace(t *suite.T) {
	topic, traced := t.Topic(1), t
	if t.Client().IsGo() {
		// The Go client sends a whole process's traces to the first cluster that it met.
		traced = t.As(driver.Kind{Apart: t.Unique("-trace")})
	}
	on := driver.Features{Trace: true}
	sent := traced.ProducerWith(driver.ProducerOptions{Features: on}).Send(topic.Message("followed"))
	traced.ConsumerWith(topic, driver.ConsumerOptions{Features: on}).Receives(sent)

	traces := t.As(driver.Kind{}).Consumer(&suite.Topic{Name: "RMQ_SYS_TRACE_TOPIC"})
	t.Eventually("the message's traces", func() (missing error) {
		all := traces.Received()
		for _, step := range []string{"Pub", "SubBefore", "SubAfter"} {
			if !slices.ContainsFunc(all, func(r driver.Received) bool {
				return slices.Contains(r.Keys, sent[0].ID) && bytes.Contains(r.Body, []byte(step+"\x01"))
			}) {
				missing = errors.Join(missing, fmt.Errorf("there is no %s", step))
			}
		}
		return missing
	})
}

func topicAttributes(t *suite.T) {
	topic := &suite.Topic{Name: t.Unique("topic")}
	update := func(attributes string) error {
		_, err := t.TryAdmin("updateTopic", "-c", suite.ClusterName, "-t", topic.Name, "-r", "1", "-w", "1", "-a", attributes)
		return err
	}
	require.NoError(t, update("+message.type=FIFO"))
	require.Error(t, update("+message.type=SOMETIMES"))
	require.Error(t, update("+colour=red"))
	config, err := t.Call(t.Cluster().Broker(), protocol.NewRequest(protocol.GetTopicConfig, protocol.Fields{}.With("topic", topic.Name), nil))
	require.NoError(t, err)
	assert.Contains(t, string(config.Body), `"attributes":{"message.type":"FIFO"}`)

	// Only a proxy holds messages to their topic's type.
	t.AwaitRoute(topic)
	t.Consumer(topic).Receives(t.Producer().Send(topic.Messages(2)...))
}
