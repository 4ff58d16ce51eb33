package broker

// What becomes of waiting messages whose topic changes or goes, or that are damaged.

import (
	"maps"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func droppedFrom(topic string, reason skips.Reason, count int64) map[skips.Series]int64 {
	return map[skips.Series]int64{{Topic: topic, Reason: reason}: count}
}

func (c *client) removeTopic(name string) {
	require.NoError(c.t, c.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: name}, nil).Err())
}

func (r *rig) overwrite(path string, at int64, data []byte) {
	f, err := r.disk.Edit(path)
	require.NoError(r.t, err)
	_, err = f.WriteAt(data, at)
	require.NoError(r.t, err)
	require.NoError(r.t, f.Sync())
	require.NoError(r.t, f.Close())
}

// spoil changes the body of the first record in the log's first segment that has a text.
func (r *rig) spoil(text string) {
	synctest.Wait()
	path := "/store/commitlog/" + vfs.OffsetName(0)
	data, err := vfs.ReadFile(r.disk, path)
	require.NoError(r.t, err)
	r.overwrite(path, int64(strings.Index(string(data), text)), []byte("#"))
}

func TestAPopReturnsInAClusterWithADotInItsName(t *testing.T) {
	withRig(t, lasting(keys{"brokerClusterName": "eu.prod"}), func(t *testing.T, r *rig) {
		r.send("t", "popped")
		require.Len(t, r.take(popping(1, 64*time.Second)), 1)
		r.restartOn(r.disk)
		require.Len(t, r.stored(message.TimerTopic), 1, "the checkpoint is in the wheel")
		time.Sleep(63 * time.Second)
		require.Empty(t, r.drain())
		time.Sleep(6 * time.Second)
		assert.Equal(t, []string{"popped"}, r.drain())
	})
}

func TestWhatWaitsIsDeliveredToAnyNameThatTheStoreHolds(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		names := []string{"a.b", "%RETRY%g+a+b", "%DLQ%" + strings.Repeat("g", 250)}
		for _, name := range append([]string{"no/directory"}, names...) {
			host := r.live.Get().StoreHost
			delayed := message.Record{Topic: name, Body: []byte("level"), BornHost: host, StoreHost: host}
			timed := delayed
			timed.Body = []byte("timer")
			r.delays.Park(&delayed, 1)
			r.timers.ParkFor(&timed, 2*time.Second)
			require.NoError(t, r.appender.Append(&delayed, &timed))
		}
		time.Sleep(3 * time.Second)
		for _, name := range names {
			assert.Equal(t, []string{"level", "timer"}, r.left(name))
		}
		assert.Equal(t, map[skips.Series]int64{
			{Topic: message.ScheduleTopic, Reason: skips.Damaged}: 1, {Topic: message.TimerTopic, Reason: skips.Damaged}: 1,
		}, r.skips.All())
	})
}

func TestWhatWaitsOutlivesTighterRules(t *testing.T) {
	withRig(t, lasting(keys{}), func(t *testing.T, r *rig) {
		require.NoError(t, r.createTopic("t").Err())
		long := strings.Repeat("x", 2000)
		require.NoError(t, r.do(with(sending("t", long, message.PropDelayLevel, "2"), "e", "1")).Err())
		require.NoError(t, r.do(with(sending("t", long, message.PropTimerDelaySec, "5"), "e", "1")).Err())
		half := r.prepare(long)
		readOnly := header.CreateTopic{Topic: "t", ReadQueues: 1, WriteQueues: 1, Perm: 4, FilterType: "SINGLE_TAG"}
		require.NoError(t, r.ask(protocol.UpdateAndCreateTopic, &readOnly, nil).Err())
		maps.Copy(r.settings, keys{
			"maxMessageSize": "1024", "timerMaxDelaySec": "1", "timerWheelEnable": "false", "rejectTransactionMessage": "true", "brokerPermission": "4",
		})
		r.restartOn(r.disk)
		require.Equal(t, protocol.Success, r.end(half, message.Committed))
		time.Sleep(6 * time.Second)
		assert.Len(t, r.left("t"), 1)
		_, end := r.store.Bounds(store.QueueID{Topic: "t", Queue: 1})
		assert.EqualValues(t, 2, end)
	})
}

func TestTheLargestMessagesThatWaitAreDelivered(t *testing.T) {
	withRig(t, expiring(keys{"transactionCheckInterval": "10000"}), func(t *testing.T, r *rig) {
		topic := strings.Repeat("t", 127) // longer than those in which they wait
		r.produceAs("producer")
		for _, properties := range [][]string{{"DELAY", "1"}, {"TIMER_DELAY_SEC", "1"}, {"TRAN_MSG", "true", "PGROUP", "p"}} {
			size := smallSegment
			for r.do(sending(topic, strings.Repeat("x", size), properties...)).Err() != nil {
				size--
			}
		}
		time.Sleep(11 * time.Second)
		checks := r.checks()
		require.Len(t, checks, 1)
		require.Equal(t, protocol.Success, r.end(checks[0].Half, message.Committed))
		assert.Len(t, r.left(topic), 3)
		assert.Empty(t, r.skips.All())
	})
}

func TestWhatWaitsGoesWithItsTopic(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig){
		"made again at once": func(r *rig) { require.NoError(r.t, r.createTopic("t").Err()) },
		"made again later":   func(*rig) {},
		"across a restart":   func(r *rig) { r.restartOn(r.disk) },
		"across a power cut": func(r *rig) { r.restartOn(r.disk.Crash()) },
		"across a rewind":    func(r *rig) { r.stepClock(-time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, lasting(keys{"timerRollWindowSlot": "4", "recallMessageEnable": "true"}), func(t *testing.T, r *rig) {
				r.send("t", "level", message.PropDelayLevel, "2")
				r.sendAfter("near", 2*time.Second)
				r.sendAfter("rolls", 20*time.Second)
				require.NoError(t, r.takeBack(r.sendAfter("recalled", 2*time.Second)).Err())
				committed := r.prepare("committed")
				r.prepare("open")
				r.send("other", "other", message.PropDelayLevel, "2")
				r.removeTopic("t")
				meanwhile(r)
				require.Equal(t, protocol.Success, r.end(committed, message.Committed))
				time.Sleep(2 * time.Minute)
				r.send("t", "new", message.PropDelayLevel, "1")
				time.Sleep(2 * time.Second)
				assert.Equal(t, []string{"new"}, r.left("t"))
				assert.Equal(t, []string{"other"}, r.left("other"))
				assert.Equal(t, droppedFrom("t", skips.Deleted, 5), r.skips.All())
				assert.Empty(t, r.timers.Metrics().Topics)
			})
		})
	}
}

func TestRetentionCarriesNothingIntoTheNextTopic(t *testing.T) {
	withRig(t, expiring(nil), func(t *testing.T, r *rig) {
		r.sendAfter("timer", 2*time.Hour)
		r.send("t", "level", message.PropDelayLevel, "18")
		r.prepare("half", "CHECK_IMMUNITY_TIME_IN_SECONDS", "7200")
		r.removeTopic("t")
		require.NoError(t, r.createTopic("t").Err())
		r.pad(2)
		time.Sleep(62 * time.Minute)
		require.Positive(t, r.store.Marks().Start)
		assert.Equal(t, droppedFrom("t", skips.Deleted, 3), r.skips.All())
		r.restartOn(r.disk.Crash())
		r.produceAs("producer")
		time.Sleep(62 * time.Minute)
		assert.Empty(t, r.left("t"))
		assert.Empty(t, r.checks())
	})
}

func TestARetryOutlivesItsFirstTopic(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "failed")
		require.NoError(t, r.ask(protocol.ConsumerSendMsgBack, &header.SendBack{Group: "g", LogOffset: r.stored("t")[0].LogOffset}, nil).Err())
		r.removeTopic("t")
		time.Sleep(11 * time.Second)
		assert.Equal(t, []string{"failed"}, r.left("%RETRY%g"))
	})
}

func TestADamagedRecordThatWaitsIsCountedOnceAndHoldsUpNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		topic string
		send  func(r *rig, text string)
	}{
		"timer": {"t", func(r *rig, text string) { r.sendAfter(text, 10*time.Second) }},
		"delay": {message.ScheduleTopic, func(r *rig, text string) { r.send("t", text, message.PropDelayLevel, "3") }},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, nil, func(t *testing.T, r *rig) {
				for _, text := range []string{"before", "spoilt", "behind"} {
					c.send(r, text)
				}
				r.spoil("spoilt")
				time.Sleep(15 * time.Second)
				assert.Equal(t, []string{"before", "behind"}, r.left("t"))
				assert.Equal(t, droppedFrom(c.topic, skips.Damaged, 1), r.skips.All())
				r.restartOn(r.disk)
				time.Sleep(15 * time.Second)
				assert.Empty(t, r.skips.All())
			})
		})
	}
}

func TestADamagedHalfIsCountedOnceAndHoldsUpNoOther(t *testing.T) {
	for _, topic := range []string{"t", message.HalfTopic} {
		t.Run(topic, func(t *testing.T) {
			withRig(t, lasting(keys{"transactionCheckInterval": "10000"}), func(t *testing.T, r *rig) {
				r.prepare("older", "CHECK_IMMUNITY_TIME_IN_SECONDS", "7200")
				r.prepare("spoilt")
				behind := r.prepare("behind")
				if topic == "t" { // the ledger has seen it whole
					require.Equal(t, protocol.Success, r.end(r.prepare("undone"), message.RolledBack))
				}
				r.spoil("spoilt")
				time.Sleep(25 * time.Second)
				require.Equal(t, protocol.Success, r.end(behind, message.Committed))
				assert.Equal(t, []string{"behind"}, r.left("t"))
				assert.Equal(t, droppedFrom(topic, skips.Damaged, 1), r.skips.All())
				r.restartOn(r.disk)
				time.Sleep(25 * time.Second)
				assert.Equal(t, protocol.Success, r.end(r.prepare("later"), message.Committed))
				assert.Empty(t, r.skips.All())
			})
		})
	}
}

func TestDamagedUnitsOfTheTimerLogCostOnlyTheirOwnMessages(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		for _, text := range []string{"0", "1", "2", "3", "4"} {
			r.sendAfter(text, 10*time.Second)
		}
		time.Sleep(2 * time.Second)
		const unitSize = 52
		r.overwrite("/store/timerlog/"+vfs.OffsetName(0), unitSize, make([]byte, 2*unitSize))
		r.restartOn(r.disk)
		time.Sleep(10 * time.Second)
		assert.Equal(t, []string{"0", "3", "4"}, r.left("t"))
		assert.Equal(t, droppedFrom(message.TimerTopic, skips.Damaged, 2), r.skips.All())
	})
}

func TestAPassingReadErrorSkipsNothing(t *testing.T) {
	withRig(t, lasting(keys{"transactionCheckInterval": "10000"}), func(t *testing.T, r *rig) {
		r.produceAs("producer")
		r.sendAfter("timer", 5*time.Second)
		r.send("t", "level", message.PropDelayLevel, "2")
		r.prepare("half")
		time.Sleep(2 * time.Second)
		var failures atomic.Int32
		r.disk.SetCold(true)
		r.disk.Inject(onLog(crashfs.OpRead, func() error {
			failures.Add(1)
			return syscall.EIO
		}))
		time.Sleep(30 * time.Second)
		r.disk.Inject(nil)
		require.Greater(t, failures.Load(), int32(20))
		time.Sleep(10 * time.Second)
		assert.ElementsMatch(t, []string{"timer", "level"}, r.left("t"))
		assert.Len(t, r.checks(), 1)
		assert.Empty(t, r.skips.All())
	})
}
