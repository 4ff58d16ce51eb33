package front

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func TestSendsPullsAndOffsetsGoToTheBrokerThatTheyName(t *testing.T) {
	t.Parallel()
	inBothModes(t, quickChecks(), func(t *testing.T, cluster *standalone.Cluster, front string) {
		_, err := cluster.AddBroker("broker-b", nil)
		require.NoError(t, err)
		c := connect(t, front)
		for broker, count := range map[string]int{"broker-a": 300, "broker-b": 200} {
			calls := make([]remoting.Pending, count)
			for i := range calls {
				calls[i], err = c.Start(sending(broker, "Orders", strconv.Itoa(i)))
				require.NoError(t, err)
			}
			for i, call := range calls {
				resp, err := call.Wait(t.Context())
				require.NoError(t, err)
				require.Equal(t, strconv.Itoa(i), resp.Fields.Get("queueOffset"), "%s", resp.Remark)
			}
			end := c.must(ofBroker(broker, protocol.GetMaxOffset, &header.Queue{Topic: "Orders"}))
			assert.Equal(t, strconv.Itoa(count), end.Fields.Get("offset"))
		}
		var route body.Route
		until(t, "both brokers in the route", func() bool {
			resp := c.do(asking(protocol.GetRouteInfoByTopic, &header.Route{Topic: "Orders"}, nil))
			if resp.Code == protocol.Success {
				route = decoded[body.Route](t, resp)
			}
			return len(route.Brokers) == 2
		})
		for _, group := range route.Brokers {
			assert.Equal(t, map[int64]string{0: front}, group.Addrs)
		}

		c.must(joining("one", "g", "Orders"))
		held, err := c.Start(pulling("broker-b", "Orders", 200))
		require.NoError(t, err)
		c.must(sending("broker-b", "Orders", "late"))
		resp, err := held.Wait(t.Context())
		require.NoError(t, err)
		late := records(t, resp)[0]
		assert.Equal(t, "late", string(late.Body))
		assert.Equal(t, c.LocalAddr(), late.BornHost)

		commit := header.UpdateConsumerOffset{Group: "g", Topic: "Orders", Queue: header.Some[int32](0), Offset: header.Some[int64](7)}
		c.must(ofBroker("broker-b", protocol.UpdateConsumerOffset, &commit))
		query := header.QueryConsumerOffset{Group: "g", Queue: header.Queue{Topic: "Orders"}}
		assert.Equal(t, "7", c.must(ofBroker("broker-b", protocol.QueryConsumerOffset, &query)).Fields.Get("offset"))

		c.must(ofBroker("broker-b", protocol.ConsumerSendMsgBack, &header.SendBack{Group: "g", LogOffset: late.LogOffset}))
		c.must(joining("one", "g", "%RETRY%g"))
		assert.Equal(t, "late", string(records(t, c.do(pulling("broker-b", "%RETRY%g", 0)))[0].Body))

		locking := func(code protocol.Code, id string) *protocol.Frame {
			return c.must(asking(code, nil, &body.LockRequest{Group: "g", ClientID: id, Queues: []body.MessageQueue{{Topic: "Orders", BrokerName: "broker-b"}}}))
		}
		assert.Len(t, decoded[body.LockReply](t, locking(protocol.LockBatchMQ, "one")).Granted, 1)
		assert.Empty(t, decoded[body.LockReply](t, locking(protocol.LockBatchMQ, "two")).Granted)
		locking(protocol.UnlockBatchMQ, "one")
		assert.Len(t, decoded[body.LockReply](t, locking(protocol.LockBatchMQ, "two")).Granted, 1)

		assert.Equal(t, protocol.RequestCodeNotSupported, c.do(creating("Other", "")).Code)
	})
}

func TestAPoppedMessageReturnsUnlessItIsAcknowledged(t *testing.T) {
	t.Parallel()
	inBothModes(t, nil, func(t *testing.T, _ *standalone.Cluster, front string) {
		c := connect(t, front)
		c.must(sending("broker-a", "Jobs", "acked"))
		c.must(sending("broker-a", "Jobs", "returned"))
		pop := header.Pop{MaxCount: 2, InvisibleMillis: 10 * patience.Milliseconds()}
		pop.PopQueue = header.PopQueue{Group: "g", Topic: "Jobs", Queue: -1}
		resp := c.must(ofBroker("broker-a", protocol.PopMessage, &pop))
		var reply header.PopReply
		require.NoError(t, header.Decode(resp.Fields, &reply))
		require.Len(t, records(t, resp), 2)

		acking := func(offset int64, of header.Invisibility) header.Ack {
			handle := messaging.Handle{
				PopTime: of.PopTime, InvisibleMillis: of.InvisibleMillis, ReviveQueue: of.ReviveQueue, Broker: "broker-a", Offset: offset,
			}
			return header.Ack{PopQueue: header.PopQueue{Group: "g", Topic: "Jobs"}, Handle: handle.ExtraInfo(), Offset: offset}
		}
		shorten := func(offset int64) (changed header.Invisibility) {
			change := header.ChangeInvisibility{Ack: acking(offset, reply.Invisibility), InvisibleMillis: 1000}
			require.NoError(t, header.Decode(c.must(ofBroker("broker-a", protocol.ChangeMessageInvisibleTime, &change)).Fields, &changed))
			return changed
		}
		ack := acking(0, shorten(0))
		c.must(ofBroker("broker-a", protocol.AckMessage, &ack))
		shorten(1)
		until(t, "a message to return", func() bool {
			resp = c.do(ofBroker("broker-a", protocol.PopMessage, &pop))
			return len(resp.Body) > 0
		})
		returned := records(t, resp)
		require.Len(t, returned, 1)
		assert.Equal(t, "returned", string(returned[0].Body))
	})
}

func TestATransactionIsCheckedWithItsProducer(t *testing.T) {
	t.Parallel()
	inBothModes(t, quickChecks(), func(t *testing.T, cluster *standalone.Cluster, front string) {
		connect(t, cluster.BrokerAddr()).must(creating("Payments", "TRANSACTION"))
		c := connect(t, front)
		c.must(joining("one", "g", "Payments"))
		c.must(sending("broker-a", "Payments", "paid", message.PropTransaction, "true"))
		var check header.CheckTransaction
		require.NoError(t, header.Decode(c.next(protocol.CheckTransactionState).Fields, &check))
		end := header.EndTransaction{Half: check.Half, ProducerGroup: "p", Outcome: int32(message.Committed), FromCheck: true}
		require.NoError(t, c.Notify(ofBroker(check.BrokerName, protocol.EndTransaction, &end)))
		assert.Equal(t, "paid", string(records(t, c.do(pulling("broker-a", "Payments", 0)))[0].Body))
	})
}

// typedSends has the properties of a message of each type.
func typedSends() map[string][]string {
	return map[string][]string{
		"NORMAL": nil, "FIFO": {"__SHARDINGKEY", "k"}, "DELAY": {message.PropTimerDelaySec, "600", "__SHARDINGKEY", "k"},
		"TRANSACTION": {message.PropTransaction, "true"},
	}
}

func TestAMessageMustHaveItsTopicsType(t *testing.T) {
	t.Parallel()
	inBothModes(t, quickChecks(), func(t *testing.T, cluster *standalone.Cluster, front string) {
		c, admin := connect(t, front), connect(t, cluster.BrokerAddr())
		for _, topicType := range []string{"NORMAL", "FIFO", "DELAY", "TRANSACTION", "MIXED", ""} {
			topic, takesAll := "Of"+topicType, topicType == "MIXED" || topicType == ""
			admin.must(creating(topic, topicType))
			for kind, properties := range typedSends() {
				resp := c.do(sending("broker-a", topic, "text", properties...))
				if !takesAll && kind != topicType {
					assert.Equal(t, protocol.MessageIllegal, resp.Code, "%s to %s", kind, topic)
					continue
				}
				require.NoError(t, resp.Err(), "%s to %s", kind, topic)
				if kind == "DELAY" {
					c.must(ofBroker("broker-a", protocol.RecallMessage, &header.Recall{Topic: topic, Handle: resp.Fields.Get("recallHandle")}))
				}
			}
		}
		assert.Equal(t, protocol.MessageIllegal, c.do(ofBroker("broker-a", protocol.RecallMessage, &header.Recall{Topic: "OfNORMAL"})).Code)
	})
}
