package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

func TestAnElectedSlaveThatBeganEmptyGoesOnWithQueuesThatHaveExpired(t *testing.T) {
	withControllers(t, 1, expiring(nil), func(t *testing.T, s *site) {
		one := s.add(1)
		s.awaitMaster(one, 10*time.Second)
		require.NoError(t, one.createTopic("Due").Err())
		for range 3 {
			one.send("Due", "old", message.PropTimerDelaySec, "1")
		}
		time.Sleep(3 * time.Second)
		one.pad(3)
		time.Sleep(6 * time.Second)
		require.NoError(t, one.store.Expire(one.store.End()))

		two := s.add(2)
		s.awaitInSync(2)
		two.stop()
		two.boot()
		s.awaitInSync(2)
		require.NoError(t, s.electMaster(2))
		s.awaitMaster(two, 10*time.Second)
		require.Positive(t, two.store.Marks().Start)
		assert.Equal(t, "3", two.do(sending("Due", "direct")).Fields.Get("queueOffset"))
		two.send("Due", "new", message.PropTimerDelaySec, "20")
		time.Sleep(5 * time.Second)
		require.NoError(t, s.electMaster(1))
		time.Sleep(30 * time.Second)
		_, end := one.store.Bounds(store.QueueID{Topic: "Due"})
		assert.EqualValues(t, 5, end, "the timer has come")
	})
}
