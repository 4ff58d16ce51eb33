package mixed

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

// topicChanges shows how each name server takes a Goddard broker's partial registrations.
func topicChanges(t *suite.T) {
	addNameServerOfEachKind(t)
	broker := t.AddBroker(t.Goddard(), "broker-goddard", oracle.Settings{"registerNameServerPeriod": "60000"})
	call := func(n *suite.Node, code protocol.Code, h header.Header, content []byte) {
		_, err := t.Call(n, protocol.NewRequest(code, header.Encode(h), content))
		require.NoError(t, err, "%s on %s", code.RequestName(), n.Name)
	}
	put := func(topic string, queues int32) {
		call(broker, protocol.UpdateAndCreateTopic,
			&header.CreateTopic{Topic: topic, DefaultTopic: "TBW102", ReadQueues: queues, WriteQueues: queues, Perm: 6, FilterType: "SINGLE_TAG"}, nil)
	}
	// A topic with no route has no queues. A broker waits only a moment for a busy name server.
	expect := func(topic string, queues int32, perm body.Perm) {
		for _, n := range t.Cluster().NameServers() {
			assert.EventuallyWithT(t, func(t2 *assert.CollectT) {
				route := body.Route{Queues: []body.QueueData{{}}}
				reply, err := t.Call(n, protocol.NewRequest(protocol.GetRouteInfoByTopic, header.Encode(&header.Route{Topic: topic}), nil))
				require.NotNil(t2, reply, err)
				if reply.Code != protocol.TopicNotExist {
					require.NoError(t2, fastjson.Unmarshal(reply.Body, &route))
				}
				assert.Equal(t2, []any{queues, perm}, []any{route.Queues[0].ReadQueues, route.Queues[0].Perm})
			}, 5*time.Second, 100*time.Millisecond, "%s on %s", topic, n.Name)
		}
	}

	put("Old", 2)
	put("Changed", 2)
	expect("Changed", 2, body.PermReadWrite)
	// A whole table under a new version would give every topic its permission back.
	for _, n := range t.Cluster().NameServers() {
		call(n, protocol.WipeWritePermOfBroker, &header.WritePerm{BrokerName: "broker-goddard"}, nil)
	}
	put("New", 3)
	put("Changed", 4)
	call(broker, protocol.DeleteTopicInBroker, &header.TopicName{Topic: "New"}, nil)
	put("Last", 5)
	expect("Last", 5, body.PermReadWrite)
	expect("New", 3, body.PermReadWrite) // until a tool deletes its route
	expect("Changed", 4, body.PermReadWrite)
	expect("Old", 2, body.PermRead)

	if !(suite.Versions{From: "5.1.4"}).Has(t.Version()) {
		return
	}
	for _, n := range t.Cluster().NameServers() {
		_, err := t.Call(n, protocol.NewRequest(protocol.UpdateNamesrvConfig, nil, []byte("deleteTopicWithBrokerRegistration=true")))
		require.NoError(t, err)
	}
	time.Sleep(1100 * time.Millisecond) // for which the broker believes a name server's settings
	put("Pruning", 6)
	expect("Pruning", 6, body.PermReadWrite)
	expect("Old", 2, body.PermReadWrite)
	expect("New", 0, 0)
}
