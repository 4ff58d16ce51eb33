package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The first master means to roll the message after 150 s, and its slave after 300 s.
func TestARollingTimerOutlivesAFailoverAndAFailback(t *testing.T) {
	for name, failbackAfter := range map[string]time.Duration{"before the roll": 200 * time.Second, "after the roll": 320 * time.Second} {
		t.Run(name, func(t *testing.T) {
			withGroup(t, keys{"timerRollWindowSlot": "300"}, func(t *testing.T, c *scripted, one, two *rig) {
				require.NoError(t, one.createTopic("t").Err())
				one.sendAfter("far off", 380*time.Second)
				time.Sleep(10 * time.Second)
				c.with(func() { c.elect(2) })
				tell(one, two)
				time.Sleep(failbackAfter)
				c.with(func() { c.elect(1) })
				tell(one, two)
				time.Sleep(5 * time.Minute)
				assert.Contains(t, texts(one.stored("t")), "far off")
			})
		})
	}
}

func TestATimerThatHasRolledIsNotRepeatedByAFailover(t *testing.T) {
	withGroup(t, keys{"timerRollWindowSlot": "30"}, func(t *testing.T, c *scripted, one, two *rig) {
		require.NoError(t, one.createTopic("t").Err())
		one.sendAfter("far off", 200*time.Second)
		time.Sleep(100 * time.Second)
		c.with(func() { c.elect(2) })
		tell(one, two)
		time.Sleep(3 * time.Minute)
		assert.Equal(t, []string{"far off"}, texts(two.stored("t")))
	})
}

func TestARecallThatRollsIsMetAfterAFailover(t *testing.T) {
	for wait := 7 * time.Second; wait <= 14*time.Second; wait += time.Second {
		withGroup(t, keys{"timerRollWindowSlot": "10", "recallMessageEnable": "true"}, func(t *testing.T, c *scripted, one, two *rig) {
			require.NoError(t, one.createTopic("t").Err())
			handle := one.sendAfter("recalled", 9*time.Second+wait)
			time.Sleep(9 * time.Second)
			require.NoError(t, one.takeBack(handle).Err())
			time.Sleep(4 * time.Second)
			c.with(func() { c.elect(2) })
			tell(one, two)
			time.Sleep(time.Minute)
			assert.Empty(t, texts(two.stored("t")), "recalled %v before it was due", wait)
		})
	}
}
