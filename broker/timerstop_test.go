package broker

// Timers across long stops, long steps of the clock and crashes.

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func (r *rig) stopFor(length time.Duration) {
	require.NoError(r.t, r.Close())
	time.Sleep(length)
	require.NoError(r.t, r.start())
	time.Sleep(2 * time.Second)
}

func TestADeliveredTimerIsNotReportedLostAfterItsSegmentGoesAndACrash(t *testing.T) {
	withRig(t, expiring(keys{"timerFlushIntervalMs": "60000"}), func(t *testing.T, r *rig) {
		r.send("t", "timed", "TIMER_DELAY_SEC", "600")
		r.pad(2)
		r.stopFor(2 * time.Hour)
		require.Len(t, r.stored("t"), 1)
		r.retention.DeleteExpired()
		require.EqualValues(t, 1, r.segments())
		r.restartOn(r.disk.Kill())
		synctest.Wait()
		assert.Zero(t, r.skippedFor(skips.Expired))
	})
}

func TestARecallFollowsAFarTimerThroughALongStepBack(t *testing.T) {
	withRig(t, keys{"recallMessageEnable": "true"}, func(t *testing.T, r *rig) {
		require.NoError(t, r.takeBack(r.sendAfter("recalled", time.Hour)).Err())
		r.sendAfter("kept", time.Hour)
		r.stepClock(-8 * time.Hour)
		time.Sleep(time.Minute)
		r.stopFor(time.Hour)
		assert.Equal(t, []string{"kept"}, texts(r.stored("t")))
	})
}

func TestARecallHoldsThroughSeveralStepsBack(t *testing.T) {
	withRig(t, keys{"recallMessageEnable": "true"}, func(t *testing.T, r *rig) {
		require.NoError(t, r.takeBack(r.sendAfter("recalled", time.Hour)).Err())
		r.sendAfter("kept", time.Hour)
		for _, step := range []time.Duration{-40 * time.Second, -8 * time.Hour} {
			r.stepClock(step)
			time.Sleep(time.Minute)
		}
		r.stopFor(time.Hour)
		assert.Equal(t, []string{"kept"}, texts(r.stored("t")))
	})
}

func TestARecallThatRollsAfterALongStopIsMetThoughSyncsAreSlow(t *testing.T) {
	withRig(t, keys{"recallMessageEnable": "true", "timerRollWindowSlot": "30", "flushDiskType": "SYNC_FLUSH"}, func(t *testing.T, r *rig) {
		handle := r.sendAfter("recalled", 55*time.Second)
		time.Sleep(28 * time.Second)
		r.sendAfter("kept", 27*time.Second)
		require.NoError(t, r.takeBack(handle).Err())
		require.NoError(t, r.Close())
		time.Sleep(time.Hour)
		r.disk.Inject(func(op crashfs.Op, path string) error {
			if op == crashfs.OpSync && strings.HasPrefix(path, "/store/commitlog/") {
				time.Sleep(10 * time.Millisecond)
			}
			return nil
		})
		require.NoError(t, r.start())
		time.Sleep(2 * time.Second)
		r.disk.Inject(nil)
		assert.Equal(t, []string{"kept"}, texts(r.stored("t")))
	})
}

func TestARecallFindsATimerThatStepsMoveBackAndFurtherOn(t *testing.T) {
	withRig(t, keys{"recallMessageEnable": "true"}, func(t *testing.T, r *rig) {
		handle := r.sendAfter("recalled", time.Hour)
		r.sendAfter("kept", time.Hour)
		for _, step := range []time.Duration{-8 * time.Hour, 8*time.Hour + 5*time.Minute} {
			r.stepClock(step)
			time.Sleep(30 * time.Second)
		}
		require.NoError(t, r.takeBack(handle).Err())
		r.stopFor(time.Hour)
		assert.Equal(t, []string{"kept"}, texts(r.stored("t")))
	})
}
