package broker

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// noticed returns how many rebalance notices have come since it was last asked.
func (c *client) noticed() (count int) {
	for synctest.Wait(); len(c.notices) > 0; count++ {
		assert.Equal(c.t, "g", <-c.notices)
	}
	return count
}

func (c *client) members() []string {
	return decoded[body.ConsumerList](c.t, c.ask(protocol.GetConsumerListByGroup, &header.ConsumerGroup{Group: "g"}, nil)).ClientIDs
}

func TestMembersHearOfEveryWayOfLeaving(t *testing.T) {
	for name, leave := range map[string]func(stayer, leaver *client){
		"unregistering": func(_, leaver *client) {
			leaver.ask(protocol.UnregisterClient, &header.UnregisterClient{ClientID: "b", ConsumerGroup: "g"}, nil)
		},
		"closing": func(_, leaver *client) { _ = leaver.conn.Close() },
		"silence": func(stayer, leaver *client) {
			for range 5 {
				time.Sleep(30 * time.Second)
				stayer.join("a")
				leaver.members() // the connection itself is not idle
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, nil, func(t *testing.T, r *rig) {
				other := r.dial(r.Addr())
				r.join("a")
				other.join("b")
				other.join("b")
				assert.Equal(t, 2, r.noticed())
				assert.Equal(t, []string{"a", "b"}, r.members())
				leave(r.client, other)
				assert.Equal(t, 1, r.noticed())
				assert.Equal(t, []string{"a"}, r.members())
			})
		})
	}
}

func TestASubscriptionYieldsOnlyToANewerOne(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		for _, beat := range []struct {
			version    int64
			tags, want string
		}{{2, "a", "a"}, {1, "b", "a"}, {2, "c", "a"}, {3, "d", "d"}} {
			r.join("a", body.SubscriptionData{Topic: "t", Expression: beat.tags, Version: beat.version})
			assert.Equal(t, beat.want, r.clients.Consumers("g").Subscriptions["t"].Expression)
		}
	})
}

func TestAShortHeartbeatKeepsSubscriptionsOrAsksForThem(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		beat := func(subs ...body.SubscriptionData) string {
			return r.ask(protocol.Heartbeat, nil, &body.Heartbeat{
				ClientID: "a", Fingerprint: 7, WithoutSub: subs == nil, Consumers: []body.ConsumerData{{Group: "g", Subscriptions: subs}},
			}).Fields.Get("IS_SUB_CHANGE")
		}
		assert.Equal(t, "false", beat(body.SubscriptionData{Topic: "t", Expression: "*"}))
		assert.Equal(t, "false", beat())
		assert.Contains(t, r.clients.Consumers("g").Subscriptions, "t")
		r.restartOn(r.disk)
		assert.Equal(t, "true", beat())
	})
}

func TestALockLastsAMinuteFromItsLastRenewal(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		request := func(id string) *body.LockRequest {
			return &body.LockRequest{Group: "g", ClientID: id, Queues: []body.MessageQueue{{Topic: "t", BrokerName: "broker-a"}}}
		}
		gets := func(id string) bool {
			return len(decoded[body.LockReply](t, r.ask(protocol.LockBatchMQ, nil, request(id))).Granted) == 1
		}
		for range 2 {
			assert.True(t, gets("a"))
			time.Sleep(59 * time.Second)
			require.NoError(t, r.ask(protocol.UnlockBatchMQ, nil, request("b")).Err())
			assert.False(t, gets("b"))
		}
		time.Sleep(2 * time.Second)
		assert.True(t, gets("b"))
		require.NoError(t, r.ask(protocol.UnlockBatchMQ, nil, request("b")).Err())
		assert.True(t, gets("a"))
	})
}
