package waiters

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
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

func TestAPullLeavesFromAnywhereInItsLine(t *testing.T) {
	table, queue := NewPulls(), store.QueueID{Topic: "t"}
	var owner Owner
	var woken []int64
	for _, offset := range []int64{9, 1, 8, 2} {
		require.NoError(t, table.Hold(Waiter{Owner: &owner, Wake: func(bool) { woken = append(woken, offset) }}, queue, offset, time.Hour))
	}
	table.Grew([]store.QueueEnd{{QueueID: queue, End: 3}})
	assert.Equal(t, []int64{1, 2}, woken)
	table.WakeAll(store.QueueID{Topic: "other"}, queue)
	assert.Equal(t, []int64{1, 2, 9, 8}, woken)
	assert.Zero(t, table.Len())
}

func TestPopsWakeOneAtATimeInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, name := NewPops(3, 100), Line{Key: offsets.Key{Topic: "order_paid", Group: "shop"}, Queue: -1}
		var owner Owner
		var woken []string
		hold := func(id string, timeout time.Duration) error {
			return table.Hold(Waiter{Owner: &owner, Wake: func(stopping bool) { woken = append(woken, fmt.Sprint(id, " ", stopping)) }}, name, timeout)
		}
		require.NoError(t, hold("first", time.Hour))
		require.NoError(t, hold("brief", time.Second))
		require.NoError(t, hold("third", time.Hour))
		require.NoError(t, hold("fourth", time.Hour), "a line holds one more than its limit, as on Java")
		require.ErrorIs(t, hold("fifth", time.Hour), ErrFull)

		time.Sleep(2 * time.Second)
		assert.Equal(t, 3, table.InLine(name))
		table.Grew([]store.QueueEnd{{QueueID: store.QueueID{Topic: "order_paid", Queue: 2}}})
		table.Grew([]store.QueueEnd{{QueueID: store.QueueID{Topic: "%RETRY%shop_order_paid"}}})
		table.Close()
		require.NoError(t, hold("late", time.Hour))
		assert.Equal(t, []string{"brief false", "first false", "third false", "fourth true", "late true"}, woken)
		assert.Empty(t, table.byTopic)
	})
}
