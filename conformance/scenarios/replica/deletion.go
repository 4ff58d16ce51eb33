package replica

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

// deletion has a master delete two topics, and make one again, while Goddard's slave is down.
func deletion(t *suite.T, master oracle.Server) {
	t.AddNameServer(t.Goddard(), nil)
	p := startPair(t, master, t.Goddard(), nil)
	renewed, gone := t.Unique("renewed"), t.Unique("gone")
	ask := func(n *suite.Node, code protocol.Code, h header.Header) *protocol.Frame {
		reply, err := t.Call(n, protocol.NewRequest(code, header.Encode(h), nil))
		require.NoError(t, err)
		return reply
	}
	fill := func(topic string, counts ...int) {
		create := header.CreateTopic{Topic: topic, DefaultTopic: "TBW102", ReadQueues: 2, WriteQueues: 2, Perm: 6, FilterType: "SINGLE_TAG"}
		ask(p.master, protocol.UpdateAndCreateTopic, &create)
		for queue, count := range counts {
			h := header.Send{ProducerGroup: []byte("replica"), Topic: []byte(topic), DefaultTopic: []byte("TBW102"), Queue: int32(queue)}
			for range count {
				_, err := t.Call(p.master, protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte("m")))
				require.NoError(t, err)
			}
		}
	}
	slaveEndsAt := func(topic string, ends ...int) {
		t.Within(healing, "the slave to have the master's queues of "+topic, func() error {
			for queue, want := range ends {
				got := ask(p.slave, protocol.GetMaxOffset, &header.Queue{Topic: topic, ID: int32(queue)}).Fields.Get("offset")
				if got != fmt.Sprint(want) {
					return fmt.Errorf("queue %d ends at %s, and not %d", queue, got, want)
				}
			}
			return nil
		})
	}
	query := header.QueryConsumerOffset{Group: history.Consumers, Queue: header.Queue{Topic: renewed}}

	fill(renewed, 5, 1)
	fill(gone, 1, 1)
	commit := header.UpdateConsumerOffset{Group: history.Consumers, Topic: renewed, Queue: header.Some[int32](0), Offset: header.Some[int64](5)}
	ask(p.master, protocol.UpdateConsumerOffset, &commit)
	p.consumeTo(p.master, 3)
	p.awaitCommitted(p.slave, 3)
	slaveEndsAt(renewed, 5, 1)
	require.Equal(t, "5", ask(p.slave, protocol.QueryConsumerOffset, &query).Fields.Get("offset"))

	p.slave.Stop(t)
	ask(p.master, protocol.DeleteTopicInBroker, &header.TopicName{Topic: renewed})
	ask(p.master, protocol.DeleteTopicInBroker, &header.TopicName{Topic: gone})
	fill(renewed, 7)
	p.slave.Start(t, t.Goddard())
	slaveEndsAt(renewed, 7, 0)
	slaveEndsAt(gone, 0, 0)
	p.consumeTo(p.master, 4)
	p.awaitCommitted(p.slave, 4) // so it has copied the offsets since
	p.master.Kill(t)
	assert.Equal(t, "0", ask(p.slave, protocol.QueryConsumerOffset, &query).Fields.Get("offset"))
}
