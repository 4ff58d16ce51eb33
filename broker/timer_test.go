package broker

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// sendAfter sends a timer message to topic t, and returns its recall handle.
func (c *client) sendAfter(text string, wait time.Duration) string {
	resp := c.do(sending("t", text, message.PropTimerDelayMs, fmt.Sprint(wait.Milliseconds())))
	require.NoError(c.t, resp.Err())
	return resp.Fields.Get("recallHandle")
}

func (c *client) takeBack(handle string) *protocol.Frame {
	return c.ask(protocol.RecallMessage, &header.Recall{Topic: "t", Handle: handle}, nil)
}

// restartAfter keeps the broker stopped for a while.
func (r *rig) restartAfter(pause time.Duration) {
	require.NoError(r.t, r.Close())
	time.Sleep(pause)
	require.NoError(r.t, r.start())
}

func TestATimerIsDeliveredWhenItsSlotEnds(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		began := time.Now().UnixMilli()
		r.send("t", "seconds", "TIMER_DELIVER_MS", "1", "TIMER_DELAY_MS", "1", "TIMER_DELAY_SEC", "3")
		r.send("t", "millis", "TIMER_DELIVER_MS", "1", "TIMER_DELAY_MS", "3001")
		r.send("t", "time", "TIMER_DELIVER_MS", fmt.Sprint(began+1))
		r.send("t", "past", "TIMER_DELIVER_MS", fmt.Sprint(began))
		r.send("t", "level", "TIMER_DELAY_SEC", "9", "DELAY", "1")
		r.send("t", "sent on", "TIMER_DELAY_SEC", "9", "TIMER_OUT_MS", "1000")
		for _, wait := range []string{"259201", "9223372036854775807", "soon"} {
			assert.Equal(t, protocol.MessageIllegal, r.do(sending("t", "refused", "TIMER_DELAY_SEC", wait)).Code)
		}
		time.Sleep(10 * time.Second)
		waited := map[string]int64{}
		for _, record := range r.stored("t") {
			waited[string(record.Body)] = record.StoreTime - began
		}
		assert.Equal(t, map[string]int64{"seconds": 3000, "millis": 4000, "time": 1000, "past": 0, "level": 1001, "sent on": 0}, waited)
	})
}

func TestTimersAreNeverEarlyOrLostAndRepeatOnlyAfterACrash(t *testing.T) {
	extra := keys{"timerPrecisionMs": "100", "timerRollWindowSlot": "20", "recallMessageEnable": "true", "mappedFileSizeTimerLog": "1024"}
	eachSeed(t, extra, func(t *testing.T, r *rig, random *rand.Rand, unclean bool) {
		due, handles := map[string]int64{}, map[string]string{}
		var lastStart int64
		for i := range 120 {
			text, wait := strconv.Itoa(i), time.Duration(1+random.IntN(1<<random.IntN(14)))*time.Millisecond
			due[text] = time.Now().Add(wait).UnixMilli()
			handles[text] = r.sendAfter(text, wait)
			if old := strconv.Itoa(max(0, i-random.IntN(8))); random.IntN(4) == 0 && due[old] != 0 {
				inTime := time.Now().UnixMilli() <= (due[old]-1)/100*100
				require.Equal(t, inTime, r.takeBack(handles[old]).Err() == nil)
				if inTime {
					delete(due, old)
				}
			}
			time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
			switch random.IntN(30) {
			case 0: // up to three turns of the wheel
				r.restartAfter(time.Duration(random.IntN(600)) * time.Second)
				lastStart = time.Now().UnixMilli()
			case 1, 2:
				r.interrupt(random, unclean)
			case 3:
				if unclean {
					r.crashInASave(random)
					lastStart = time.Now().UnixMilli()
				}
			}
		}
		time.Sleep(9 * time.Second)
		times := map[string]int{}
		for _, record := range r.stored("t") {
			text := string(record.Body)
			require.Contains(t, due, text, "it was recalled")
			assert.GreaterOrEqual(t, record.StoreTime, due[text])
			if times[text]++; !unclean {
				assert.Equal(t, 1, times[text])
				assert.Less(t, record.StoreTime, max(due[text], lastStart)+100)
			}
		}
		assert.Len(t, times, len(due))
	})
}

// crashInASave restarts on the disk as it was before one of the next few changes to the timer files.
func (r *rig) crashInASave(random *rand.Rand) {
	var left atomic.Int32
	left.Store(1 + random.Int32N(10))
	disk, images := r.disk, make(chan *crashfs.FS, 1)
	image := disk.Kill
	if r.settings["flushDiskType"] == "SYNC_FLUSH" {
		image = disk.Crash
	}
	disk.Inject(func(op crashfs.Op, path string) error {
		if op != crashfs.OpRead && isTimerFile(path) && left.Add(-1) == 0 {
			images <- image()
		}
		return nil
	})
	select {
	case crashed := <-images:
		r.restartOn(crashed)
	case <-time.After(2 * time.Second):
		disk.Inject(nil)
	}
}

func isTimerFile(path string) bool { return strings.Contains(path, "/timer") }

func TestTimersOutliveAPowerCutOnceTheirSendIsSynced(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		var want []string
		for i := range 8 {
			want = append(want, strconv.Itoa(i))
			r.sendAfter(want[i], time.Minute)
			time.Sleep(time.Duration(600+200*i) * time.Millisecond)
			r.restartOn(r.disk.Crash())
		}
		time.Sleep(time.Minute)
		assert.Equal(t, want, texts(r.stored("t")))
	})
}

// After nine days' stop a timer has rolls to make up. kill -9 may repeat those
// that are not yet saved, and so the message, but it never undoes a recall.
func TestAThirtyDayTimerOutlivesRestarts(t *testing.T) {
	const day = 24 * time.Hour
	for _, rollsSaved := range []bool{true, false} {
		withRig(t, keys{"timerMaxDelaySec": "31536000", "timerPrecisionMs": "60000", "recallMessageEnable": "true"}, func(t *testing.T, r *rig) {
			due := time.Now().Add(30 * day)
			r.sendAfter("kept", 30*day)
			handle := r.sendAfter("recalled", 30*day)
			r.restartAfter(9 * day)
			if rollsSaved {
				time.Sleep(r.cfg.TimerFlushInterval)
			}
			synctest.Wait()
			require.NoError(t, r.takeBack(handle).Err())
			r.restartOn(r.disk.Kill())
			r.restartAfter(time.Until(due) - time.Second)
			require.Empty(t, r.stored("t"))
			time.Sleep(time.Second)
			got := texts(r.stored("t"))
			if !rollsSaved {
				got = slices.Compact(got)
			}
			assert.Equal(t, []string{"kept"}, got)
		})
	}
}

func TestTheLargestTimerHoldsUpNoOthers(t *testing.T) {
	withRig(t, keys{"mappedFileSizeCommitLog": "5000000"}, func(t *testing.T, r *rig) {
		r.send("t", strings.Repeat("x", r.cfg.MaxMessageSize), "TIMER_DELAY_SEC", "2")
		// These properties leave no room for the two that a delivery adds.
		room := message.MaxProperties - len(r.stored(message.TimerTopic)[0].Properties) - len("p\x01\x02")
		r.send("t", "full", "TIMER_DELAY_SEC", "2", "p", strings.Repeat("x", room))
		for range 10 {
			r.sendAfter("small", 2*time.Second)
		}
		time.Sleep(2 * time.Second)
		delivered := r.stored("t")
		require.Len(t, delivered, 12)
		assert.Len(t, delivered[0].Body, r.cfg.MaxMessageSize)
		assert.Len(t, delivered[1].Properties.Get("p"), room)
	})
}

func TestAFailingDiskDelaysTimersAndKeepsTheirOrder(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		var want []string
		for i := range 1200 {
			want = append(want, strconv.Itoa(i))
			r.sendAfter(want[i], 2*time.Second)
		}
		var changes, appends atomic.Int32
		r.disk.Inject(func(op crashfs.Op, path string) error {
			if isTimerFile(path) && op != crashfs.OpRead && changes.Add(1)%13 == 0 ||
				strings.Contains(path, "commitlog") && op == crashfs.OpWrite && appends.Add(1) == 2 {
				return syscall.EIO
			}
			return nil
		})
		time.Sleep(time.Minute)
		r.disk.Inject(nil)
		r.restartOn(r.disk.Crash())
		assert.Equal(t, want, texts(r.stored("t")))
	})
}

func TestTimerFilesThatDoNotMatchAreRebuilt(t *testing.T) {
	remove := func(path string) func(*rig) {
		return func(r *rig) { require.NoError(r.t, r.disk.Remove("/store/"+path)) }
	}
	for name, harm := range map[string]func(*rig){
		"no wheel": remove("timerwheel"), "no log": remove("timerlog"), "no checkpoint": remove("config/timercheck"),
		"short wheel":   func(r *rig) { require.NoError(r.t, vfs.WriteFile(r.disk, "/store/timerwheel", []byte("x"))) },
		"finer slots":   func(r *rig) { r.settings["timerPrecisionMs"] = "200" },
		"coarser slots": func(r *rig) { r.settings["timerPrecisionMs"] = "2000" },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, nil, func(t *testing.T, r *rig) {
				r.sendAfter("delivered", time.Second)
				time.Sleep(5 * time.Second)
				r.sendAfter("waiting", 9*time.Second)
				r.stored("t")
				require.NoError(t, r.Close())
				harm(r)
				require.NoError(t, r.start())
				r.restartOn(r.disk)
				time.Sleep(10 * time.Second)
				want := []string{"delivered", "waiting"}
				if name == "no checkpoint" {
					want = []string{"delivered", "delivered", "waiting"}
				}
				assert.Equal(t, want, texts(r.stored("t")))
			})
		})
	}
}

func TestTimerFilesAheadOfTheCommitLogSkipNothing(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.sendAfter("kept", 9*time.Second)
		older := r.disk.Kill()
		r.sendAfter("lost", 5*time.Second)
		time.Sleep(2 * time.Second)
		require.NoError(t, vfs.MkdirAll(older, "/store/timerlog"))
		for _, path := range []string{"/store/timerwheel", "/store/config/timercheck", "/store/timerlog/" + vfs.OffsetName(0)} {
			data, err := vfs.ReadFile(r.disk, path)
			require.NoError(t, err)
			require.NoError(t, vfs.WriteFile(older, path, data))
		}
		r.restartOn(older)
		r.sendAfter("next", 20*time.Second)
		r.restartOn(r.disk.Kill())
		time.Sleep(19 * time.Second)
		require.Equal(t, []string{"kept"}, texts(r.stored("t")))
		time.Sleep(time.Second)
		assert.Contains(t, texts(r.stored("t")), "next")
	})
}

func TestIntakeWithoutDeliveryKeepsTheFilesCurrent(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.holdTimers = true
		r.restartOn(r.disk)
		r.sendAfter("m", time.Second)
		time.Sleep(5 * time.Second)
		require.Empty(t, r.stored("t"))
		check, err := vfs.ReadFile(r.disk, "/store/config/timercheck")
		require.NoError(t, err)
		assert.Equal(t, []byte{52, 1, 1}, []byte{check[15], check[23], check[31]})
		r.holdTimers = false
		r.restartOn(r.disk.Crash())
		assert.Equal(t, []string{"m"}, texts(r.stored("t")))
	})
}

func TestIdleTimersLeaveTheDiskAlone(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "ordinary")
		r.restartOn(r.disk)
		entries, err := r.disk.List("/store")
		require.NoError(t, err)
		assert.NotContains(t, fmt.Sprint(entries), "timer")

		r.sendAfter("m", 10*time.Minute)
		time.Sleep(2 * time.Minute) // past retention's first look
		r.disk.Inject(func(op crashfs.Op, path string) error {
			assert.False(t, isTimerFile(path), "%s %s", op, path)
			return nil
		})
		time.Sleep(5 * time.Minute)
		r.disk.Inject(nil)
	})
}
