package clients

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// features returns the scenarios of the message features. They share brokers whose
// timers are short, and which have what is off by default.
func features() []suite.Scenario {
	all := slices.Concat(retries(), delays(), transactions(), resets(), extras(), oldClients())
	for i := range all {
		all[i].Broker = oracle.Settings{
			"messageDelayLevel":  "1s 2s 1s 1s 1s 1s",
			"transactionTimeOut": "1000", "transactionCheckInterval": "500", "transactionCheckMax": "1000", "transactionOpBatchInterval": "100",
			"enablePropertyFilter": "true", "traceTopicEnable": "true", "recallMessageEnable": "true",
		}
	}
	return append(all, restarts()...)
}

func java5() suite.Versions { return suite.Versions{From: "5"} }

// beating has Java's client make itself known to a broker at once.
func beating() driver.Features { return driver.Features{HeartbeatMillis: 500} }

func with(m driver.Message, name string, value any) driver.Message {
	m.Properties = map[string]string{name: fmt.Sprint(value)}
	return m
}

// moved is for messages that are delivered from another place than they were stored in.
func moved(sent ...[]suite.Sent) []suite.Sent {
	all := slices.Concat(sent...)
	for i := range all {
		all[i].Receipt = driver.Receipt{ID: all[i].ID}
	}
	return all
}

// namedTopic makes a topic of one queue.
func namedTopic(t *suite.T, name string) *suite.Topic {
	fields := protocol.Fields{}.With("topic", name).With("defaultTopic", "TBW102").With("readQueueNums", "1").
		With("writeQueueNums", "1").With("perm", "6").With("topicFilterType", "SINGLE_TAG").With("order", "false")
	_, err := t.Call(t.Cluster().Broker(), protocol.NewRequest(protocol.UpdateAndCreateTopic, fields, nil))
	require.NoError(t, err)
	topic := &suite.Topic{Name: name, Queues: []driver.Queue{{Topic: name, Broker: t.Cluster().Broker().Name}}}
	t.AwaitRoute(topic)
	return topic
}

// retryingGroup names a group whose retry topic exists. A client would take
// half a minute to find one that its first heartbeat made.
func retryingGroup(t *suite.T) string {
	group := t.Unique("group")
	namedTopic(t, message.RetryPrefix+group)
	return group
}

// stored waits until a topic's first queue has that many records, and returns them.
func stored(t *suite.T, topic string, count int) []message.Record {
	awaitOffset(t, protocol.GetMaxOffset, "", driver.Queue{Topic: topic}, int64(count))
	fields := protocol.Fields{}.With("consumerGroup", t.Unique("reader")).With("topic", topic).With("queueId", "0").
		With("queueOffset", "0").With("maxMsgNums", strconv.Itoa(count)).With("sysFlag", "4").With("subscription", "*").
		With("commitOffset", "0").With("suspendTimeoutMillis", "0").With("subVersion", "0")
	reply, err := t.Call(t.Cluster().Broker(), protocol.NewRequest(protocol.PullMessage, fields, nil))
	require.NoError(t, err)
	records, err := message.DecodeAll(reply.Body)
	require.NoError(t, err)
	return records
}

// awaitDeliveries waits until a consumer has had that many or more, and returns them.
func awaitDeliveries(t *suite.T, consumer *suite.Consumer, count int) (all []driver.Received) {
	t.Eventually(fmt.Sprint(count, " deliveries"), func() error {
		all = consumer.Received()
		return equal(count, min(count, len(all)))
	})
	return all
}
