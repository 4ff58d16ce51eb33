package broker

// With allAckInSyncStateSet=false, a record is acknowledged before it can be read.

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// holdConfirmation keeps a master from confirming anything for a second, while its lease lasts.
func holdConfirmation(t *testing.T, c *scripted, slave *rig) {
	c.with(func() { c.down = true })
	require.NoError(t, slave.Close())
	time.AfterFunc(time.Second, func() { c.with(func() { c.down = false }) })
}

func TestACommitWaitsUntilItsHalfIsConfirmed(t *testing.T) {
	withGroup(t, keys{"allAckInSyncStateSet": "false"}, func(t *testing.T, c *scripted, one, two *rig) {
		require.NoError(t, one.createTopic("t").Err())
		holdConfirmation(t, c, two)
		began := time.Now()
		half := one.prepare("prompt")
		require.Zero(t, time.Since(began), "the send waited for the slave")
		assert.Equal(t, protocol.Success, one.end(half, message.Committed))
		assert.Equal(t, []string{"prompt"}, texts(one.stored("t")))
	})
}

func TestACheckWaitsUntilItsCopyIsConfirmed(t *testing.T) {
	settings := keys{"allAckInSyncStateSet": "false", "transactionTimeOut": "200", "transactionCheckInterval": "300", "transactionCheckMax": "1"}
	withGroup(t, settings, func(t *testing.T, c *scripted, one, two *rig) {
		require.NoError(t, one.createTopic("t").Err())
		one.produceAs("p")
		one.prepare("forgotten")
		time.Sleep(10 * time.Millisecond)
		holdConfirmation(t, c, two)
		time.Sleep(5 * time.Second)
		assert.Len(t, one.checks(), 1)
	})
}

func TestARecallIsAnsweredOnlyOnceTheTimersCanSeeIt(t *testing.T) {
	withGroup(t, keys{"allAckInSyncStateSet": "false", "recallMessageEnable": "true"}, func(t *testing.T, c *scripted, one, two *rig) {
		require.NoError(t, one.createTopic("t").Err())
		handle := one.sendAfter("recalled", time.Minute)
		time.Sleep(10 * time.Millisecond)
		holdConfirmation(t, c, two)
		require.NoError(t, one.takeBack(handle).Err())
		assert.Equal(t, one.store.End(), one.store.Marks().Visible)
	})
}
