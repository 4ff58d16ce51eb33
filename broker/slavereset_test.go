package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
