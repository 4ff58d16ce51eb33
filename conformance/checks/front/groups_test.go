package front

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

const syncerTopic = "DefaultHeartBeatSyncerTopic"

func TestAGroupSpansProxiesAndDirectClients(t *testing.T) {
	t.Parallel()
	inBothModes(t, nil, func(t *testing.T, cluster *standalone.Cluster, front string) {
		second := startProxy(t, cluster.NamesrvAddr())
		one, two, direct := connect(t, front), connect(t, second.RemotingAddr()), connect(t, cluster.BrokerAddr())
		direct.must(creating("Orders", ""))
		one.must(joining("1", "g", "Orders"))
		one.next(protocol.NotifyConsumerIDsChanged)
		two.must(joining("2", "g", "Orders"))
		one.next(protocol.NotifyConsumerIDsChanged)
		direct.must(joining("3", "g", "Orders"))
		for _, c := range []*client{one, two, direct, connect(t, front)} {
			assert.Equal(t, []string{"1", "2", "3"}, c.members("g"))
		}

		// These are what mqadmin's consumerConnection and consumerStatus ask.
		for _, c := range []*client{direct, one} {
			addrs := map[string]string{}
			for _, member := range decoded[body.ConsumerConnections](t, c.do(asking(protocol.GetConsumerConnectionList, &header.ConsumerGroup{Group: "g"}, nil))).Connections {
				addrs[member.ClientID] = member.ClientAddr
			}
			assert.Equal(t, map[string]string{"1": one.LocalAddr().String(), "2": two.LocalAddr().String(), "3": direct.LocalAddr().String()}, addrs)
		}
		status := asking(protocol.GetConsumerRunningInfo, &header.ConsumerGroup{Group: "g"}, nil)
		status.Fields = status.Fields.With("clientId", "2")
		assert.Contains(t, string(direct.must(status).Body), "from the client")

		assert.NoError(t, second.Close())
		one.awaitMembers("g", "1", "3")
		one.must(asking(protocol.UnregisterClient, &header.UnregisterClient{ClientID: "1", ConsumerGroup: "g"}, nil))
		assert.Equal(t, []string{"3"}, direct.members("g"))
		one.must(joining("1", "g", "Orders"))
		assert.Equal(t, []string{"1", "3"}, direct.members("g"))
		assert.NoError(t, one.Close())
		direct.awaitMembers("g", "3")

		assert.Equal(t, protocol.TopicNotExist, direct.do(asking(protocol.GetTopicConfig, &header.TopicName{Topic: syncerTopic}, nil)).Code)
	})
}
