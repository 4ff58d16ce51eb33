package broker

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func lasting(extra keys) keys {
	extra["serverChannelMaxIdleTimeSeconds"], extra["channelExpiredTimeout"] = "0", "8640000000"
	return extra
}

func eachStep(t *testing.T, extra keys, test func(t *testing.T, r *rig, step time.Duration)) {
	const year = 365 * 24 * time.Hour
	for _, step := range []time.Duration{8 * time.Hour, -8 * time.Hour, 4 * time.Second, -4 * time.Second, year, -year} {
		t.Run(step.String(), func(t *testing.T) {
			withRig(t, lasting(extra), func(t *testing.T, r *rig) { test(t, r, step) })
		})
	}
}

func (c *client) sendAt(text string, at time.Time) {
	c.send("t", text, message.PropTimerDeliverMs, fmt.Sprint(at.UnixMilli()))
}

// arriveAfter requires that topic t gets just these after a wait, give or take a slot.
func (r *rig) arriveAfter(wait time.Duration, want ...string) {
	r.t.Helper()
	before := len(r.left("t"))
	time.Sleep(wait - time.Millisecond)
	require.Empty(r.t, r.left("t")[before:], "early")
	time.Sleep(time.Second + 2*time.Millisecond)
	require.ElementsMatch(r.t, want, r.left("t")[before:])
}

func TestOneRecordFromAClockThatWasAheadHoldsNothingUp(t *testing.T) {
	for name, setRight := range map[string]func(*rig){
		"running": func(r *rig) { r.stepClock(-8 * time.Hour) },
		"then restarted": func(r *rig) {
			r.stepClock(-8 * time.Hour)
			r.restartOn(r.disk)
		},
		"while stopped": func(r *rig) {
			require.NoError(r.t, r.Close())
			r.stepClock(-8 * time.Hour)
			require.NoError(r.t, r.start())
		},
		"while killed": func(r *rig) {
			disk := r.disk.Kill()
			r.stepClock(-8 * time.Hour)
			r.restartOn(disk)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, lasting(keys{}), func(t *testing.T, r *rig) {
				r.stepClock(8 * time.Hour)
				r.sendAfter("ahead", time.Second)
				r.arriveAfter(time.Second, "ahead")
				time.Sleep(2 * time.Second)
				setRight(r)

				r.send("t", "level", message.PropDelayLevel, "1")
				r.sendAfter("timer", time.Second)
				r.sendAt("time", time.Now().Add(time.Second))
				r.arriveAfter(time.Second, "level", "timer", "time")

				r.send("t", "a minute", message.PropDelayLevel, "5")
				time.Sleep(40 * time.Second)
				r.restartOn(r.disk.Kill())
				r.arriveAfter(20*time.Second, "a minute")

				stored := r.stored("t")
				assert.True(t, slices.IsSortedFunc(stored, func(a, b message.Record) int { return int(a.StoreTime - b.StoreTime) }))
				for _, record := range stored {
					assert.NotContains(t, string(record.Properties), "GODDARD")
				}
			})
		})
	}
}

func TestWaitsKeepTheirLengthAcrossAStep(t *testing.T) {
	eachStep(t, keys{}, func(t *testing.T, r *rig, step time.Duration) {
		r.send("t", "level before", message.PropDelayLevel, "5")
		r.sendAfter("timer before", time.Minute)
		r.sendAfter("next timer before", 90*time.Second)
		time.Sleep(10 * time.Second)
		r.stepClock(step)
		r.send("t", "level after", message.PropDelayLevel, "5")
		r.send("t", "timer after", message.PropTimerDelaySec, "60")
		time.Sleep(10 * time.Second)
		r.restartOn(r.disk.Kill())
		r.arriveAfter(40*time.Second, "level before", "timer before")
		r.arriveAfter(9*time.Second-time.Millisecond, "level after", "timer after")
		r.arriveAfter(19*time.Second-time.Millisecond, "next timer before")
		assert.Empty(t, r.timers.Metrics().Topics)
		assert.Empty(t, r.skips.All())
	})
}

func TestATimeOfDeliveryFollowsTheWallClock(t *testing.T) {
	withRig(t, lasting(keys{}), func(t *testing.T, r *rig) {
		r.sendAt("passed over", time.Now().Add(time.Hour))
		r.sendAt("nearer", time.Now().Add(8*time.Hour+time.Minute))
		r.sendAt("further", time.Now().Add(8*time.Hour+2*time.Minute))
		r.stepClock(8 * time.Hour)
		time.Sleep(time.Second)
		require.Equal(t, []string{"passed over"}, r.left("t"))
		r.arriveAfter(59*time.Second, "nearer")
		r.stepClock(-10 * time.Minute)
		r.arriveAfter(10*time.Minute+59*time.Second-time.Millisecond, "further")
	})
}

func TestARecallFindsATimerThatAStepMoves(t *testing.T) {
	eachStep(t, keys{"recallMessageEnable": "true", "timerMaxDelaySec": "40000000"}, func(t *testing.T, r *rig, step time.Duration) {
		require.NoError(t, r.takeBack(r.sendAfter("recalled before", time.Minute)).Err())
		handle := r.sendAfter("recalled after", time.Minute)
		r.sendAfter("kept", time.Minute)
		r.stepClock(step)
		time.Sleep(2 * time.Second)
		want := []string{"kept"}
		if r.takeBack(handle).Err() != nil {
			require.Greater(t, step, time.Minute, "only a handle whose time has passed is refused")
			want = append(want, "recalled after")
		}
		r.arriveAfter(58*time.Second, want...)
	})
}

func TestChecksKeepTheirTimesAcrossAStep(t *testing.T) {
	eachStep(t, keys{"transactionCheckInterval": "10000", "fileReservedTime": "1"}, func(t *testing.T, r *rig, step time.Duration) {
		r.prepare("checked", "CHECK_IMMUNITY_TIME_IN_SECONDS", "58")
		ended := r.prepare("ended", "CHECK_IMMUNITY_TIME_IN_SECONDS", "58")
		r.stepClock(step)
		time.Sleep(20 * time.Second) // with no producer to ask
		r.restartOn(r.disk.Kill())
		r.produceAs("producer")
		time.Sleep(36 * time.Second)
		commit := header.EndTransaction{Half: ended, ProducerGroup: "p", Outcome: int32(message.Committed)}
		require.NoError(t, r.ask(protocol.EndTransaction, &commit, nil).Err(), "its immunity is not over")
		require.Empty(t, r.checks())
		for _, wait := range []time.Duration{4 * time.Second, 10 * time.Second} {
			time.Sleep(wait)
			require.Len(t, r.checks(), 1)
		}
		assert.Empty(t, r.stored(message.AbandonedTopic))
	})
}

func TestWaitsAreNeverEarlyOrLostWhileTheClockJumps(t *testing.T) {
	extra := lasting(keys{"messageDelayLevel": "3s 20s 70s", "timerRollWindowSlot": "30"})
	eachSeed(t, extra, func(t *testing.T, r *rig, random *rand.Rand, unclean bool) {
		due, seen, clean := map[string]time.Time{}, map[string]int{}, true
		steps, read := 0, 0
		pass := func(seconds int) {
			for range seconds {
				time.Sleep(time.Second)
				all := r.left("t")
				for _, text := range all[read:] {
					require.False(t, time.Now().Before(due[text]), "%s is early", text)
					seen[text]++
				}
				read = len(all)
				for text, at := range due {
					require.False(t, seen[text] == 0 && time.Since(at) > 4*time.Second, "%s is late", text)
				}
			}
		}
		for i := range 60 {
			switch text := fmt.Sprint(i); random.IntN(6) {
			case 0:
				steps++
				r.stepClock(time.Duration(random.Int64N(2000)-1000) * []time.Duration{7 * time.Millisecond, time.Minute}[steps%2])
				pass(1)
			case 1:
				clean = r.interrupt(random, unclean) && clean
			case 2:
				level := random.IntN(3)
				r.send("t", text, message.PropDelayLevel, fmt.Sprint(level+1))
				due[text] = time.Now().Add(r.cfg.MessageDelayLevel[level])
			default:
				wait := time.Duration(1+random.IntN(90_000)) * time.Millisecond
				r.sendAfter(text, wait)
				due[text] = time.Now().Add(wait)
			}
			pass(random.IntN(4))
		}
		pass(100)
		for text := range due {
			assert.True(t, seen[text] == 1 || seen[text] > 1 && !clean, "%s came %d times", text, seen[text])
		}
	})
}

func TestACrashAtAnyPointOfARewindLosesNothing(t *testing.T) {
	withRig(t, lasting(keys{"flushDiskType": "SYNC_FLUSH"}), func(t *testing.T, r *rig) {
		r.sendAfter("delivered", 2*time.Second)
		r.sendAfter("first", 20*time.Second)
		r.sendAfter("second", 21*time.Second)
		time.Sleep(3 * time.Second)
		var others []*rig
		for _, disk := range r.imagesDuring(func() {
			r.stepClock(-8 * time.Hour)
			time.Sleep(2 * time.Second)
		}) {
			other := &rig{t: t, disk: disk, network: new(memnet.Network), settings: r.settings}
			other.clockError.Store(r.clockError.Load())
			require.NoError(t, other.start())
			t.Cleanup(func() { _ = other.Close() })
			others = append(others, other)
		}
		require.Greater(t, len(others), 10)
		time.Sleep(25 * time.Second)
		for i, other := range others {
			assert.Equal(t, []string{"delivered", "first", "second"}, other.left("t"), "image %d", i)
		}
	})
}

// imagesDuring returns what a power cut would leave before each sync or removal.
func (r *rig) imagesDuring(work func()) (images []*crashfs.FS) {
	var mu sync.Mutex
	r.disk.Inject(func(op crashfs.Op, _ string) error {
		if op == crashfs.OpSync || op == crashfs.OpRemove {
			mu.Lock()
			defer mu.Unlock()
			images = append(images, r.disk.Crash())
		}
		return nil
	})
	work()
	synctest.Wait()
	r.disk.Inject(nil)
	mu.Lock()
	defer mu.Unlock()
	return images
}

func TestASlaveFollowsARewind(t *testing.T) {
	withPair(t, lasting(keys{}), func(t *testing.T, p *pair) {
		step := func(by time.Duration) {
			p.master.stepClock(by)
			p.slave.stepClock(by)
		}
		step(8 * time.Hour)
		p.master.sendAfter("ahead", time.Second)
		p.master.sendAfter("waits", 2*time.Minute)
		time.Sleep(30 * time.Second)
		step(-8 * time.Hour)
		p.master.sendAfter("after", time.Second)
		time.Sleep(30 * time.Second)
		require.NoError(t, p.master.Close())
		p.slave.settings["brokerRole"] = "ASYNC_MASTER"
		p.slave.restartOn(p.slave.disk)
		p.slave.arriveAfter(time.Minute, "waits")
		assert.Equal(t, []string{"ahead", "after", "waits"}, p.slave.left("t"))
	})
}
