package broker

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

const (
	smallSegment = 8192
	everyHour    = "00;01;02;03;04;05;06;07;08;09;10;11;12;13;14;15;16;17;18;19;20;21;22;23"
)

// expiring keeps small segments for an hour, and lets clients stay for as long as they like.
func expiring(extra keys) keys {
	s := keys{
		"mappedFileSizeCommitLog": fmt.Sprint(smallSegment), "mappedFileSizeConsumeQueue": "200", "fileReservedTime": "1", "deleteWhen": everyHour,
		"serverChannelMaxIdleTimeSeconds": "0", "channelExpiredTimeout": "8640000000", "flushIntervalCommitLog": "60000",
	}
	maps.Copy(s, extra)
	return s
}

// pad sends to a topic of its own until the log has gone on by some segments.
func (r *rig) pad(segments int64) {
	for end := r.store.Marks().Written/smallSegment + segments; r.store.Marks().Written/smallSegment < end; {
		r.send("padding", strings.Repeat("p", 1500))
	}
}

func (r *rig) segments() int64 {
	synctest.Wait()
	files, err := r.disk.List("/store/commitlog")
	require.NoError(r.t, err)
	return int64(len(files))
}

// holdSegments makes the disk 100% full at that many segments.
func (r *rig) holdSegments(capacity int64) {
	disk := r.disk
	disk.SetSpace(func(string) vfs.Space {
		files, _ := disk.List("/store/commitlog")
		return vfs.Space{Used: int64(len(files)) * smallSegment, Free: (capacity - int64(len(files))) * smallSegment}
	})
}

// left returns the bodies that are still in a topic's queue 0.
func (r *rig) left(topic string) []string {
	synctest.Wait()
	records, err := r.relay.Read(store.QueueID{Topic: topic}, 0, 1000)
	require.NoError(r.t, err)
	return texts(records)
}

func TestExpiredSegmentsGoAtTheirHourUnderPressureOrOnRequest(t *testing.T) {
	for name, trigger := range map[string]func(*rig){
		"hour":     func(*rig) { time.Sleep(2 * time.Hour) },
		"pressure": func(r *rig) { r.holdSegments(5); time.Sleep(10 * time.Second) },
		"request":  func(r *rig) { r.retention.DeleteExpired() },
	} {
		t.Run(name, func(t *testing.T) {
			hour := time.Date(2000, 1, 1, 3, 0, 0, 0, time.UTC).Local().Format("15") // the fake clock starts at midnight
			withRig(t, expiring(keys{"deleteWhen": hour}), func(t *testing.T, r *rig) {
				r.pad(3)
				time.Sleep(90 * time.Minute)
				require.EqualValues(t, 4, r.segments())
				trigger(r)
				assert.EqualValues(t, 1, r.segments())
				first, end := r.store.Bounds(store.QueueID{Topic: "padding"})
				assert.Equal(t, end-1, first)
				resp := r.ask(protocol.PullMessage, pulling("padding", 0, "*"), nil)
				assert.Equal(t, protocol.PullOffsetMoved, resp.Code)
				assert.Equal(t, fmt.Sprint(first), resp.Fields.Get("nextBeginOffset"))
			})
		})
	}
}

func TestACrowdedDiskLosesNoMoreSegmentsThanItMust(t *testing.T) {
	for allowed, want := range map[string]int64{"true": 17, "false": 20} {
		withRig(t, expiring(keys{"cleanFileForciblyEnable": allowed}), func(t *testing.T, r *rig) {
			r.holdSegments(20)
			r.pad(19)
			time.Sleep(61 * time.Second)
			assert.Equal(t, want, r.segments())
			assert.Equal(t, allowed == "true", r.retention.Refusal() == nil)
		})
	}
}

// Field report 4831.
func TestAFloorLetsSendsThroughOnALargeDisk(t *testing.T) {
	withRig(t, expiring(keys{"diskFreeBytesFloor": fmt.Sprint(100 << 30)}), func(t *testing.T, r *rig) {
		var free atomic.Int64
		free.Store(200 << 30)
		r.disk.SetSpace(func(string) vfs.Space { return vfs.Space{Used: 2500<<30 - free.Load(), Free: free.Load()} })
		r.pad(2)
		time.Sleep(2 * time.Minute)
		r.send("t", "taken")
		require.EqualValues(t, 3, r.segments())

		free.Store(99 << 30)
		time.Sleep(10 * time.Second)
		synctest.Wait()
		resp := r.do(sending("t", "refused"))
		assert.Equal(t, protocol.ServiceNotAvailable, resp.Code)
		assert.ErrorContains(t, resp.Err(), "the disk of /store/commitlog is 97% full with 101376 MiB free, and diskSpaceWarningLevelRatio is 90")
		assert.Equal(t, []string{"taken"}, r.read("t"))

		free.Store(101 << 30)
		time.Sleep(10 * time.Second)
		synctest.Wait()
		r.send("t", "again")
		assert.Equal(t, []string{"taken", "again"}, r.read("t"))
	})
}

// Field report 9006. The broker is stopped for most of the month, which keeps the test short.
func TestAThirtyDayWaitOutlivesRetentionAndPinsNothing(t *testing.T) {
	const month = 30 * 24 * time.Hour
	extra := expiring(keys{"timerMaxDelaySec": "4000000", "timerPrecisionMs": "600000", "messageDelayLevel": "1s 30d", "recallMessageEnable": "true"})
	withRig(t, extra, func(t *testing.T, r *rig) {
		due := time.Now().Add(month)
		r.sendAfter("timer", month)
		require.NoError(t, r.takeBack(r.sendAfter("recalled", month)).Err())
		r.send("t", "level", message.PropDelayLevel, "2")
		for range 2 {
			r.pad(2)
			written := r.store.Marks().Written
			time.Sleep(62 * time.Minute)
			require.Equal(t, written-written%smallSegment, r.store.Marks().Start)
			r.restartOn(r.disk.Crash())
		}
		r.restartAfter(time.Until(due) - time.Minute)
		time.Sleep(time.Minute - time.Millisecond)
		assert.Empty(t, r.left("t"))
		time.Sleep(11 * time.Minute)
		assert.ElementsMatch(t, []string{"timer", "level"}, r.left("t"))
		assert.Empty(t, r.timers.Metrics().Topics)
	})
}

// pendOneOfEach leaves work that is due in about two hours, each in a segment of its own.
func (r *rig) pendOneOfEach() {
	r.send("t", "popped")
	require.Len(r.t, r.take(popping(1, 2*time.Hour)), 1)
	r.pad(1)
	r.sendAfter("timer", 2*time.Hour)
	r.pad(1)
	r.send("t", "level", message.PropDelayLevel, "18")
	r.pad(1)
	r.prepare("half", "CHECK_IMMUNITY_TIME_IN_SECONDS", "7200")
	r.pad(1)
}

func TestForcedCleaningKeepsPendingWorkThroughACrash(t *testing.T) {
	for seed := range uint64(6) {
		extra := expiring(keys{"cleanFileForciblyEnable": "true", "timerPrecisionMs": "10000", "flushDiskType": []string{"SYNC_FLUSH", "ASYNC_FLUSH"}[seed%2]})
		withRig(t, extra, func(t *testing.T, r *rig) {
			r.pendOneOfEach()
			time.Sleep(90 * time.Second) // the pop's checkpoint moves to the wheel
			disk, written := r.disk, r.store.Marks().Written
			var left atomic.Int64
			var image atomic.Pointer[crashfs.FS]
			left.Store(1 + rand.New(rand.NewPCG(seed, 0)).Int64N(150))
			disk.Inject(func(op crashfs.Op, _ string) error {
				if op != crashfs.OpRead && left.Add(-1) == 0 && seed > 1 {
					image.Store(disk.Crash())
				}
				return nil
			})
			r.holdSegments(1)
			time.Sleep(30 * time.Second)
			require.GreaterOrEqual(t, r.store.Marks().Start, written-written%smallSegment)
			disk.SetSpace(nil)
			crashed := !image.CompareAndSwap(nil, disk)
			r.restartOn(image.Load())

			r.produceAs("producer")
			time.Sleep(110 * time.Minute)
			require.Empty(t, r.drain(), "early")
			time.Sleep(10 * time.Minute)
			checks := r.checks()
			require.NotEmpty(t, checks)
			require.Equal(t, protocol.Success, r.end(checks[len(checks)-1].Half, message.Committed))
			got, want := r.drain(), []string{"popped", "timer", "level", "half"}
			if assert.Subset(t, got, want, "seed %d", seed); !crashed {
				assert.ElementsMatch(t, want, got)
			}
		})
	}
}

func TestACarriedTimerComesOnceEvenIfItsSegmentStays(t *testing.T) {
	for _, lost := range []string{"nothing", "the save", "the timer files"} {
		withRig(t, expiring(nil), func(t *testing.T, r *rig) {
			for i := range 100 { // more than a file of the timer log
				r.sendAfter(fmt.Sprint(i), 3*time.Minute)
			}
			time.Sleep(2 * time.Second)
			_, err := r.timers.CopyForward(t.Context(), r.store.Marks().Written)
			require.NoError(t, err)
			require.NoError(t, r.appender.WaitDurable())
			disk := r.disk
			if lost != "nothing" {
				disk = disk.Crash()
			}
			if lost == "the timer files" {
				require.NoError(t, disk.Remove("/store/config/timercheck"))
			}
			r.restartOn(disk)
			synctest.Wait()
			assert.EqualValues(t, 100, r.timers.Metrics().Topics["t"].Count, lost)
			time.Sleep(4 * time.Minute)
			records := r.stored("t")
			require.Len(t, records, 100, lost)
			assert.NotContains(t, string(records[0].Properties), "GODDARD")
			files, err := r.disk.List("/store/timerlog")
			require.NoError(t, err)
			assert.Len(t, files, 1, "the timer log is trimmed")
			r.restartOn(r.disk)
			assert.Len(t, r.stored("t"), 100)
		})
	}
}

func TestAProducerCannotVoidAnothersTimer(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.sendAfter("first", time.Minute)
		r.send("t", "second", message.PropTimerDelaySec, "60", "GODDARD_CARRIED_FROM", "0")
		time.Sleep(62 * time.Second)
		assert.Equal(t, []string{"first", "second"}, r.left("t"))
	})
}

func TestAPopInFlightHoldsItsSegmentAndNewPopsPassIt(t *testing.T) {
	for _, ordered := range []bool{false, true} {
		withRig(t, expiring(keys{"cleanFileForciblyEnable": "true"}), func(t *testing.T, r *rig) {
			r.send("t", "in flight")
			r.send("t", "doomed")
			r.pad(1)
			r.send("t", "young")
			h := popping(1, 100*time.Second)
			h.Order = ordered
			require.Len(t, r.take(h), 1)
			r.holdSegments(1)
			time.Sleep(90 * time.Second)
			require.Zero(t, r.store.Marks().Start)
			if !ordered {
				assert.Equal(t, []string{"young"}, r.drain())
			}
			time.Sleep(time.Minute)
			again := r.take(h)
			require.Len(t, again, 1)
			assert.Equal(t, "in flight", again[0].text)
			r.settle(again[0])
			time.Sleep(20 * time.Second)
			assert.Positive(t, r.store.Marks().Start)
		})
	}
}

func TestALogFullOfTimersIsNotCopiedRoundAndRound(t *testing.T) {
	withRig(t, expiring(keys{"timerPrecisionMs": "10000"}), func(t *testing.T, r *rig) {
		for range 30 {
			r.sendAfter(strings.Repeat("x", 1000), time.Hour)
		}
		written := r.store.Marks().Written
		r.holdSegments(3)
		time.Sleep(30 * time.Minute)
		assert.Less(t, r.store.Marks().Written, 3*written)
		assert.Error(t, r.retention.Refusal())
		r.disk.SetSpace(nil)
		time.Sleep(31 * time.Minute)
		assert.Len(t, r.stored("t"), 30)
	})
}

func TestASlaveKeepsPendingWorkUntilItsMasterHasCarriedIt(t *testing.T) {
	withPair(t, expiring(keys{"cleanFileForciblyEnable": "true", "timerPrecisionMs": "10000"}), func(t *testing.T, p *pair) {
		p.master.pendOneOfEach()
		written := p.master.store.Marks().Written
		p.slave.holdSegments(1)
		time.Sleep(2 * time.Minute)
		require.Zero(t, p.slave.store.Marks().Start)
		require.Equal(t, p.master.store.End(), p.slave.store.End())

		p.master.holdSegments(1)
		time.Sleep(2 * time.Minute)
		assert.GreaterOrEqual(t, p.slave.store.Marks().Start, written-written%smallSegment)
		require.NoError(t, p.slave.Close())
		p.master.restartOn(p.slave.disk)
		p.master.disk.SetSpace(nil)
		p.master.restartAfter(2 * time.Hour)
		time.Sleep(time.Minute)
		assert.ElementsMatch(t, []string{"popped", "timer", "level"}, p.master.drain())
	})
}
