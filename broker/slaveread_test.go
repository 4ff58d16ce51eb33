package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

func TestAConsumerThatReadsFromASlaveDoesNotUndoAReset(t *testing.T) {
	withEachSafeMode(t, nil, func(t *testing.T, master, slave *rig, failOver func()) {
		master.fillOldTopic()
		time.Sleep(4 * mirrorPeriod)
		require.Len(t, slave.read("T"), 5)
		require.NoError(t, master.ask(protocol.InvokeBrokerToResetOffset, &header.ResetOffset{Group: "g", Topic: "T"}, nil).Err())

		slave.consumedTo(5)
		assert.EqualValues(t, 0, slave.committedOffset())
		assert.Equal(t, protocol.PullOffsetMoved, slave.ask(protocol.PullMessage, pulling("T", 5, "*"), nil).Code)
		failOver()
		assert.Equal(t, protocol.PullOffsetMoved, slave.ask(protocol.PullMessage, pulling("T", 5, "*"), nil).Code)
	})
}

func TestWhatWasReadFromASlaveThatHasGoneIsNotCountedAsSkipped(t *testing.T) {
	withGroup(t, nil, func(t *testing.T, _ *scripted, one, two *rig) {
		one.consumedTo(0)
		one.send("T", "read from the slave")
		time.Sleep(time.Second)
		require.Len(t, two.read("T"), 1)
		require.NoError(t, two.Close())
		time.Sleep(time.Second)

		one.consumedTo(1)
		assert.EqualValues(t, 1, one.committedOffset())
		assert.Zero(t, one.skippedFor(skips.Commit))
	})
}

// A lagging or restored broker may serve the deleted queue while the group has no master.
func TestAnOffsetOfADeletedQueueIsDoubtedAgainAfterAFailover(t *testing.T) {
	withEachSafeMode(t, nil, func(t *testing.T, master, slave *rig, failOver func()) {
		master.fillOldTopic()
		require.NoError(t, master.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "T"}, nil).Err())
		require.NoError(t, master.createTopic("T").Err())
		for range 6 {
			master.send("T", "new")
		}
		for range 2 { // its consumer has found the new queue, and has committed nothing
			require.NoError(t, master.ask(protocol.PullMessage, pulling("T", 0, "*"), nil).Err())
		}
		time.Sleep(time.Second)
		failOver()

		resp := slave.ask(protocol.PullMessage, pulling("T", 3, "*"), nil)
		assert.Equal(t, protocol.PullOffsetMoved, resp.Code)
		assert.Equal(t, "0", resp.Fields.Get("nextBeginOffset"))
	})
}

// The group joined the topic at a master that had already been cut off from its slave.
func TestAGroupThatOnlyTheOldMasterKnewReadsARenewedTopicFromItsStart(t *testing.T) {
	for _, commitsFirst := range []bool{false, true} {
		withEachSafeMode(t, nil, func(t *testing.T, _, slave *rig, failOver func()) {
			failOver()
			require.NoError(t, slave.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "T"}, nil).Err())
			require.NoError(t, slave.createTopic("T").Err())
			for range 4 {
				slave.send("T", "new")
			}
			if commitsFirst {
				slave.consumedTo(3)
			}
			resp := slave.ask(protocol.PullMessage, pulling("T", 3, "*"), nil)
			assert.Equal(t, protocol.PullOffsetMoved, resp.Code)
			assert.Equal(t, "0", resp.Fields.Get("nextBeginOffset"))
			assert.Equal(t, "4", slave.ask(protocol.PullMessage, pulling("T", 0, "*"), nil).Fields.Get("nextBeginOffset"))
		})
	}
}
