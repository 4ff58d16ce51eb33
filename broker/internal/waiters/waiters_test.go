package waiters

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store"
)

func TestLimitsHoldAndRoomComesBack(t *testing.T) {
	table := NewPulls()
	var owners [5]Owner
	woken := 0
	hold := func(o *Owner) error {
		return table.Hold(Waiter{Owner: o, Bytes: maxOwnerBytes - entryBytes, Wake: func(bool) { woken++ }}, store.QueueID{}, 7, time.Hour)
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
	assert.Zero(t, table.bytes)
	assert.Empty(t, table.lines)
}
