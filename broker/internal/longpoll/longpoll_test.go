package longpoll

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store"
)

func TestLimitsHoldAndRoomComesBack(t *testing.T) {
	var table Table
	var owners [5]Owner
	woken := 0
	hold := func(o *Owner) error {
		return table.Hold(&Poll{Owner: o, Offset: 7, Bytes: maxOwnerBytes - pollBytes, Wake: func(Reason) { woken++ }}, time.Hour)
	}
	for i := range 4 {
		require.NoError(t, hold(&owners[i]))
		assert.ErrorIs(t, hold(&owners[i]), ErrFull)
	}
	assert.ErrorIs(t, hold(&owners[4]), ErrFull)
	table.Drop(&owners[0])
	require.NoError(t, hold(&owners[0]), "a dropped owner's request is let go")
	require.NoError(t, hold(&owners[4]))

	table.Grew([]store.QueueEnd{{End: 7}})
	assert.Zero(t, woken)
	table.Grew([]store.QueueEnd{{End: 8}, {End: 9}})
	assert.Equal(t, 4, woken)
	assert.Zero(t, table.bytes.Load())
	assert.Empty(t, table.queues)
}
