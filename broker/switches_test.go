package broker

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

func TestMixedTopicsNeedTheirKey(t *testing.T) {
	withRig(t, keys{"enableMixedMessageType": "true"}, func(t *testing.T, r *rig) {
		create := func(name, attributes string) *protocol.Frame {
			h := header.CreateTopic{Topic: name, ReadQueues: 1, WriteQueues: 1, Perm: 6, FilterType: "SINGLE_TAG", Attributes: attributes}
			return r.ask(protocol.UpdateAndCreateTopic, &h, nil)
		}
		require.NoError(t, create("T", "+message.type=MIXED").Err())
		r.send("T", "m")

		require.NoError(t, r.do(protocol.NewRequest(protocol.UpdateBrokerConfig, nil, []byte("enableMixedMessageType=false"))).Err())
		refusal := create("U", "+message.type=MIXED")
		assert.Equal(t, protocol.InvalidParameter, refusal.Code)
		assert.ErrorContains(t, refusal.Err(), "enableMixedMessageType")
		require.NoError(t, create("T", "").Err())
		topic := decoded[body.TopicConfigAndMapping](t, r.ask(protocol.GetTopicConfig, &header.TopicName{Topic: "T"}, nil))
		assert.Equal(t, map[string]string{"message.type": "MIXED"}, topic.Attributes)
	})
}

func TestLitePullsCanBeTurnedAway(t *testing.T) {
	for value, want := range map[string]protocol.Code{"true": protocol.Success, "false": protocol.NoPermission} {
		withRig(t, keys{"litePullMessageEnable": value}, func(t *testing.T, r *rig) {
			r.send("T", "m")
			assert.Equal(t, want, r.ask(protocol.LitePullMessage, pulling("T", 0, "*"), nil).Code)
			assert.Equal(t, []string{"m"}, r.read("T"))
		})
	}
}

func TestSystemGroupsCanNeedCreating(t *testing.T) {
	for value, want := range map[string]protocol.Code{"true": protocol.Success, "false": protocol.SubscriptionGroupNotExist} {
		withRig(t, keys{"autoCreateSubscriptionGroup": "false", "enableCreateSysGroup": value}, func(t *testing.T, r *rig) {
			assert.Equal(t, want, r.ask(protocol.GetSubscriptionGroupConfig, &header.GetGroup{Group: "CID_RMQ_SYS_x"}, nil).Code)
		})
	}
}

func TestLimitsOnAQuery(t *testing.T) {
	withRig(t, keys{"maxMsgsNumBatch": "70", "defaultQueryMaxNum": "2"}, func(t *testing.T, r *rig) {
		for range 80 {
			r.send("T", "m", message.PropKeys, "k", message.PropUniqKey, "id")
		}
		query := header.QueryMessage{Topic: "T", Key: "k", MaxCount: 100, EndTime: 1 << 60}
		assert.Len(t, bodies(t, r.ask(protocol.QueryMessage, &query, nil)), 70)
		query.Key, query.Unique = "id", true
		assert.Len(t, bodies(t, r.ask(protocol.QueryMessage, &query, nil)), 2)
	})
}
