package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// features returns the recordings of the message features. A replay waits for
// each of a broker's timers in turn, so these have few, and those short.
func features() []recording {
	java4, java5 := suite.Versions{Before: "5"}, suite.Versions{From: "5"}
	redelivery := []string{
		"retry/dead-letter", "retry/dead-letter" + inGo, "own/delay",
		"transaction/commit-and-rollback" + inGo, "transaction/checked-with-another-producer",
	}
	short := oracle.Settings{
		"messageDelayLevel":  "1s 1s 0s",
		"transactionTimeOut": "1000", "transactionCheckInterval": "500", "transactionCheckMax": "1000", "transactionOpBatchInterval": "100",
	}
	consumers := []string{
		"consume/sql-filter", "consume/sql-filter" + inGo, "consume/namespaces", "send/request-reply", "send/request-reply" + inGo,
		"look-up/trace", "reset/offline", "reset/online", "reset/online-go-consumer", "offsets/last-offset-on-a-young-queue",
	}
	return []recording{
		{name: "redelivery", client: suite.JavaJSON, java: java4, scenarios: redelivery, broker: short},
		// On 4.x a dead letter that a client sends itself first waits at a delay level.
		{name: "redelivery", client: suite.JavaJSON, java: java5, scenarios: append([]string{"retry/orderly-dead-letter"}, redelivery...), broker: short},
		// 4.x has no such key, and always resets in this way.
		{name: "consumers", client: suite.JavaJSON, java: java4, scenarios: consumers,
			broker: oracle.Settings{"enablePropertyFilter": "true", "traceTopicEnable": "true", "useServerSideResetOffset": "false"}},
		{name: "consumers", client: suite.JavaJSON, java: java5,
			scenarios: slices.Concat(consumers, []string{"consume/heartbeat-v2", "admin/topic-attributes", "own/pop-revival-v2"}),
			broker:    oracle.Settings{"enablePropertyFilter": "true", "traceTopicEnable": "true", "enableRetryTopicV2": "true"}},
		{name: "pop-and-timers", client: suite.JavaJSON, java: java5,
			scenarios: []string{"pop/plain", "own/pop-ordered", "own/pop-watching", "own/pop-revival", "own/timers"},
			broker:    oracle.Settings{"recallMessageEnable": "true", "timerPrecisionMs": "100"}},
		{name: "order-and-stop", client: suite.JavaJSON, java: java5, scenarios: []string{"own/order-and-stop"}},
	}
}

// deferred sends a message that is delivered from another place than it was stored in.
func deferred(producer *suite.Producer, topic *suite.Topic, property string, value int64) []suite.Sent {
	m := topic.Message(property)
	m.Properties = map[string]string{property: fmt.Sprint(value)}
	return producer.Send(m)
}

func awaitBodies(t *suite.T, consumer *suite.Consumer, want ...string) {
	t.Eventually(fmt.Sprint("the messages ", want), func() error {
		var got []string
		for _, r := range consumer.Received() {
			got = append(got, string(r.Body))
		}
		if !slices.Equal(want, got) {
			return fmt.Errorf("there are %q", got)
		}
		return nil
	})
}

func delay(t *suite.T) {
	topic := t.Topic(1)
	producer, consumer := t.Producer(), t.Consumer(topic)
	consumer.Receives(producer.Send(topic.Message("now")))
	deferred(producer, topic, message.PropDelayLevel, 2)
	awaitBodies(t, consumer, "now", message.PropDelayLevel)
	deferred(producer, topic, message.PropDelayLevel, 18) // which counts as the last
	awaitBodies(t, consumer, "now", message.PropDelayLevel, message.PropDelayLevel)
}

func timers(t *suite.T) {
	topic, want := t.Topic(1), []string{"now"}
	producer, consumer := t.Producer(), t.Consumer(topic)
	consumer.Receives(producer.Send(topic.Message("now")))
	producer.Recall(deferred(producer, topic, message.PropTimerDelaySec, 3600)[0])
	deferred(producer, topic, message.PropTimerDelaySec, 250_000) // beyond the wheel's window
	for _, name := range []string{message.PropTimerDeliverMs, message.PropTimerDelaySec, message.PropTimerDelayMs} {
		deferred(producer, topic, name, map[string]int64{
			message.PropTimerDeliverMs: time.Now().UnixMilli() + 700, message.PropTimerDelaySec: 1, message.PropTimerDelayMs: 300,
		}[name])
		want = append(want, name)
		awaitBodies(t, consumer, want...)
	}
}

// orderAndStop has a Go and a Java member share an order topic, and then stops
// the broker, which sends new clients away and serves old ones.
func orderAndStop(t *suite.T) {
	t.AddNameServer(t.Java(), oracle.Settings{"orderMessageEnable": "true"})
	broker := t.AddBroker(t.Java(), "broker-a", oracle.Settings{"enableShutdownGracefully": "true", "shutdownWaitTimeSeconds": "2"})
	topic, producer := t.Topic(2), t.Producer()
	t.Admin("updateTopic", "-c", suite.ClusterName, "-t", topic.Name, "-r", "2", "-w", "2", "-o", "true")
	require.Contains(t, t.Admin("topicRoute", "-t", topic.Name), "broker-a:2")

	options := driver.ConsumerOptions{Group: t.Unique("group"), Style: driver.Orderly}
	first := t.ConsumerWith(topic, options)
	first.Receives(producer.SendTo(topic.Queues[0], topic.Messages(2)...), producer.SendTo(topic.Queues[1], topic.Messages(2)...))
	second := t.ConsumerWith(topic, options)
	for _, member := range []*suite.Consumer{first, second} {
		t.Within(2*suite.Patience, "each member to have one queue", func() error {
			if n := len(member.Assigned()); n != 1 {
				return fmt.Errorf("one has %d", n)
			}
			return nil
		})
		member.Receives(producer.SendTo(member.Assigned()[0], topic.Messages(2)...))
	}
	first.Close()
	second.Close()
	producer.Close()

	ask := func(version protocol.Version) (*protocol.Frame, error) {
		request := request(protocol.GetMaxOffset, "topic="+topic.Name, "queueId=0")
		request.Version = version
		return t.Call(broker, request)
	}
	stopped := t.Go(func() { broker.Stop(t) })
	t.Eventually("the broker to send a client away", func() error {
		if reply, err := ask(protocol.Current); reply == nil || reply.Code != protocol.GoAway {
			return fmt.Errorf("it answers with the error %w", err)
		}
		return nil
	})
	_, err := ask(protocol.V5_0_0)
	require.NoError(t, err)
	<-stopped
}
