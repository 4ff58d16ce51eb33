package broker

// Registering only what has changed, with a real name server.

import (
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// meteredListener counts the bytes that its connections read and write.
type meteredListener struct {
	net.Listener
	bytes *atomic.Int64
}

type meteredConn struct {
	net.Conn
	bytes *atomic.Int64
}

func (l meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return meteredConn{conn, l.bytes}, err
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}

func (c meteredConn) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.Conn.Write(p)
}

// routed is a broker with many topics, and a client of its name server.
type routed struct {
	*rig
	names *client
	bytes atomic.Int64
}

const manyTopics = 1000

func withRouted(t *testing.T, test func(*testing.T, *routed)) {
	withRig(t, keys{"namesrvAddr": nameServerA}, func(t *testing.T, r *rig) {
		var list body.CreateTopicList
		for i := range manyTopics {
			list.Topics = append(list.Topics, body.NewTopicConfig(fmt.Sprint("old-", i), 1, 6))
		}
		require.NoError(t, r.ask(protocol.UpdateAndCreateTopicList, nil, &list).Err())
		l, err := r.network.Listen(nameServerA)
		require.NoError(t, err)
		n := &routed{rig: r}
		defer startNameServer(t, meteredListener{l, &n.bytes})()
		time.Sleep(lastRetryAndABit)
		n.names = r.dial(nameServerA)
		test(t, n)
	})
}

// route returns the zero value for a topic that has none.
func (n *routed) route(topic string) body.QueueData {
	resp := n.names.ask(protocol.GetRouteInfoByTopic, &header.Route{Topic: topic}, nil)
	if resp.Code == protocol.TopicNotExist {
		return body.QueueData{}
	}
	return decoded[body.Route](n.t, resp).Queues[0]
}

// isWhole reports whether a change made the broker register all of its topics.
func (n *routed) isWhole(change func()) bool {
	n.bytes.Store(0)
	change()
	require.NotZero(n.t, n.bytes.Load())
	return n.bytes.Load() > 5*manyTopics
}

func (n *routed) creating(topic string) func() {
	return func() { require.NoError(n.t, n.createTopic(topic).Err()) }
}

func (n *routed) deleting(topic string) func() {
	return func() {
		require.NoError(n.t, n.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: topic}, nil).Err())
	}
}

func TestEachKindOfChangeIsRegisteredAlone(t *testing.T) {
	withRouted(t, func(t *testing.T, n *routed) {
		for i := range 200 {
			order := header.PutKV{Namespace: body.OrderTopicNamespace, Key: fmt.Sprint("an-order-topic-", i), Value: "broker-a:2"}
			require.NoError(t, n.names.ask(protocol.PutKVConfig, &order, nil).Err())
		}
		assert.False(t, n.isWhole(n.creating("an-order-topic-7")))
		assert.True(t, n.topics.All().Topics["an-order-topic-7"].Order)
		assert.False(t, n.isWhole(n.creating("old-1")))
		assert.False(t, n.isWhole(func() { n.send("t", "m") }))
		assert.False(t, n.isWhole(func() { n.join("a") }))
		assert.False(t, n.isWhole(n.deleting("old-2")))
		for topic, queues := range map[string]int32{"an-order-topic-7": 2, "old-0": 1, "old-1": 2, "t": 4, "%RETRY%g": 1} {
			assert.Equal(t, queues, n.route(topic).ReadQueues, topic)
		}
	})
}

func TestChangesDoNotPutOffThePeriodicRegistration(t *testing.T) {
	withRouted(t, func(t *testing.T, n *routed) {
		require.NoError(t, n.names.ask(protocol.DeleteTopicInNamesrv, &header.DeleteTopicInNamesrv{Topic: "old-0"}, nil).Err())
		for i := range 31 {
			n.creating(fmt.Sprint("new-", i))()
			time.Sleep(time.Second)
		}
		assert.NotZero(t, n.route("old-0"))
	})
}

func TestANameServerThatHasForgottenTheBrokerGetsTheWholeTable(t *testing.T) {
	withRouted(t, func(t *testing.T, n *routed) {
		leave := header.UnregisterBroker{BrokerIdentity: n.registrar.Identity().Header.BrokerIdentity}
		require.NoError(t, n.names.ask(protocol.UnregisterBroker, &leave, nil).Err())
		require.Zero(t, n.route("old-0"))
		assert.True(t, n.isWhole(n.creating("new")))
		assert.NotZero(t, n.route("old-0"))
	})
}

func TestANameServerThatBeginsToPruneGetsTheWholeTable(t *testing.T) {
	withRouted(t, func(t *testing.T, n *routed) {
		assert.False(t, n.isWhole(n.creating("before")))
		require.NoError(t, n.names.do(protocol.NewRequest(protocol.UpdateNamesrvConfig, nil, []byte("deleteTopicWithBrokerRegistration=true"))).Err())
		time.Sleep(time.Second)
		assert.True(t, n.isWhole(n.creating("after")))
		n.deleting("before")()
		assert.Zero(t, n.route("before"))
		assert.NotZero(t, n.route("old-0"))
	})
}
