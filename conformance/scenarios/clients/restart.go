package clients

import (
	"cmp"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

func restarts() []suite.Scenario {
	own := func(name string, run func(*suite.T)) suite.Scenario {
		return suite.Scenario{Name: name, On: suite.OwnCluster, Timeout: 6 * time.Minute, Run: run}
	}
	away := own("shutdown/go-away", func(t *suite.T) {
		t.AddNameServer(t.Goddard(), nil)
		goAway(t, t.Java())
		goAway(t, t.Goddard())
	})
	away.Java.From = "5.3.2"
	onJava := own("order/restart-of-java", func(t *suite.T) { strictOrder(t, t.Java()) })
	onJava.Default = suite.FullOnly
	return []suite.Scenario{
		onJava,
		own("order/restart-of-goddard", func(t *suite.T) { strictOrder(t, t.Goddard()) }),
		away,
	}
}

// strictOrder has a group of Go consumers, and one of Java's, read an order
// topic while a member joins and the broker restarts.
func strictOrder(t *suite.T, server oracle.Server) {
	t.AddNameServer(server, oracle.Settings{"orderMessageEnable": "true"})
	broker := t.AddBroker(server, "broker-a", nil)
	java := t.As(driver.Kind{Java: t.Version()})
	topic := t.Topic(2)
	awaitAdmin(java, "", "updateTopic", "-c", suite.ClusterName, "-t", topic.Name, "-r", "2", "-w", "2", "-o", "true")
	awaitAdmin(java, `"orderTopicConf":"broker-a:2"`, "topicRoute", "-t", topic.Name)

	producer := java.Producer()
	var sent []suite.Sent
	send := func() {
		for _, queue := range topic.Queues {
			sent = append(sent, producer.SendTo(queue, topic.Messages(20)...)...)
		}
	}
	clients, names := []*suite.T{t, java}, []string{t.Unique("group"), t.Unique("group")}
	groups := make([][]*suite.Consumer, len(clients))
	join := func() {
		for i, client := range clients {
			options := driver.ConsumerOptions{Group: names[i], Style: driver.Orderly, Features: beating()}
			groups[i] = append(groups[i], client.ConsumerWith(topic, options))
		}
	}
	readInOrder := func() {
		for _, members := range groups {
			var all []driver.Received
			t.Within(2*suite.Patience, "a group to have every message", func() error {
				all = nil
				for _, member := range members {
					all = append(all, member.Received()...)
				}
				return suite.Missing(sent, all)
			})
			requireOrder(t, all)
		}
	}

	send()
	join()
	readInOrder()
	join()
	send()
	for _, members := range groups {
		awaitAssigned(t, members[0], 1)
		awaitAssigned(t, members[1], 1)
	}
	send()
	broker.Stop(t)
	broker.Start(t, server)
	t.AwaitRoute(topic)
	send()
	readInOrder()
}

// requireOrder allows a queue that changes hands to repeat messages, but never to skip one.
func requireOrder(t *suite.T, all []driver.Received) {
	slices.SortStableFunc(all, func(a, b driver.Received) int { return cmp.Compare(a.DeliveredAt, b.DeliveredAt) })
	next := map[driver.Queue]int64{}
	for _, r := range all {
		require.LessOrEqual(t, r.Offset, next[r.Queue], "the next message of %v", r.Queue)
		next[r.Queue] = max(next[r.Queue], r.Offset+1)
	}
}

// goAway stops a broker gracefully. Until it ends, it sends away only the
// clients that are new enough to understand.
func goAway(t *suite.T, server oracle.Server) {
	broker := t.AddBroker(server, t.Unique("broker"), oracle.Settings{"enableShutdownGracefully": "true", "shutdownWaitTimeSeconds": "5"})
	ask := func(version protocol.Version) (*protocol.Frame, error) {
		request := protocol.NewRequest(protocol.GetMaxOffset, protocol.Fields{}.With("topic", suite.ClusterName).With("queueId", "0"), nil)
		request.Version = version
		return t.Call(broker, request)
	}
	_, err := ask(protocol.Current)
	require.NoError(t, err)
	stopped := t.Go(func() { broker.Stop(t) })
	t.Eventually(server.Name()+" to send a client away", func() error {
		reply, err := ask(protocol.Current)
		if reply == nil {
			return err
		}
		return equal(protocol.GoAway, reply.Code)
	})
	_, err = ask(protocol.V5_0_0)
	assert.NoError(t, err, "an older client of %s", server.Name())
	<-stopped
}
