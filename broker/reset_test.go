package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (c *client) rewind() {
	assert.NoError(c.t, c.ask(protocol.InvokeBrokerToResetOffset, &header.ResetOffset{Group: "g", Topic: "t", Force: true}, nil).Err())
}

func TestAResetEndsAHeldPullAndOutlastsStaleCommits(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "m")
		r.join("a")
		r.commit(1)
		time.AfterFunc(time.Second, r.rewind)
		resp, took := r.timed(pulling("t", 1, "*"))
		assert.Equal(t, time.Second, took)
		assert.Equal(t, protocol.PullOffsetMoved, resp.Code)
		assert.Equal(t, "0", resp.Fields.Get("nextBeginOffset"))
		afterPowerLoss := r.disk.Crash()

		time.Sleep(5 * time.Second)
		r.commit(1)
		assert.Equal(t, "0", r.committed())
		assert.Equal(t, []string{"m"}, r.read("t"))
		r.commit(1)
		assert.Equal(t, "1", r.committed())

		r.restartOn(afterPowerLoss)
		assert.Equal(t, "0", r.committed())
	})
}

func TestAResetIsRepeatedUntilAPullComesFromItsOffset(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.fillOldTopic()
		require.Len(t, r.read("T"), 5)
		reset := func() {
			require.NoError(t, r.ask(protocol.InvokeBrokerToResetOffset, &header.ResetOffset{Group: "g", Topic: "T"}, nil).Err())
		}
		pull := func(offset int64) protocol.Code {
			return r.ask(protocol.PullMessage, pulling("T", offset, "*"), nil).Code
		}

		reset()
		assert.Equal(t, protocol.PullOffsetMoved, pull(5)) // whose reply nobody reads
		time.Sleep(50 * time.Second)
		assert.Equal(t, protocol.PullOffsetMoved, pull(5))
		time.Sleep(20 * time.Second)
		r.consumedTo(5)
		assert.Zero(t, r.committedOffset())
		assert.Equal(t, protocol.Success, pull(0))

		reset()
		assert.Equal(t, []protocol.Code{protocol.PullOffsetMoved, protocol.Success, protocol.Success}, []protocol.Code{pull(5), pull(0), pull(3)})

		reset() // under a program that keeps its own offsets
		assert.Equal(t, protocol.PullOffsetMoved, pull(3))
		time.Sleep(time.Minute)
		assert.Equal(t, protocol.Success, pull(3))
	})
}

func TestEveryMemberOfABroadcastingGroupHearsOfAReset(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "m")
		members := []*client{r.client, r.dial(r.Addr())}
		for _, c := range members {
			beat := body.Heartbeat{ClientID: c.conn.LocalAddr().String(), Consumers: []body.ConsumerData{{Group: "g", MessageModel: body.Broadcasting}}}
			require.NoError(t, c.ask(protocol.Heartbeat, nil, &beat).Err())
		}
		r.rewind()
		for _, c := range members {
			assert.Contains(t, string((<-c.asked).Body), `{"brokerName":"broker-a","queueId":0,"topic":"t"}:0`)
		}
	})
}

func TestAReplyGoesToTheClientThatAskedWhileItIsThere(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		asker := r.dial(r.Addr())
		asker.produceAs("asker")
		req := sending("DefaultCluster_REPLY_TOPIC", "pong", "REPLY_TO_CLIENT", "asker")
		req.Code = protocol.SendReplyMessageV2
		require.NoError(t, r.do(req).Err())
		assert.Equal(t, "pong", string((<-asker.asked).Body))
		asker.ask(protocol.UnregisterClient, &header.UnregisterClient{ProducerGroup: "p"}, nil)
		assert.ErrorContains(t, r.do(req).Err(), `"asker", is no producer that is connected`)
		assert.Len(t, r.stored("DefaultCluster_REPLY_TOPIC"), 2)
	})
}

func TestAGracefulStopSendsNewClientsAwayAndServesOldOnes(t *testing.T) {
	withRig(t, keys{"enableShutdownGracefully": "true"}, func(t *testing.T, r *rig) {
		go func() { assert.NoError(t, r.Close()) }()
		time.Sleep(29 * time.Second)
		req := sending("t", "m")
		assert.Equal(t, protocol.GoAway, r.do(req).Code)
		req.Version = protocol.V5_3_1
		assert.NoError(t, r.do(req).Err())
		time.Sleep(2 * time.Second)
	})
}
