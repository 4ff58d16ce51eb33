package broker

// What Java needs to find in a store that Goddard leaves, and the reverse. The
// conformance group "handover" tries the same with the real thing.

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/internal/downgrade"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

const halfTopic, outcomeTopic = "RMQ_SYS_TRANS_HALF_TOPIC", "RMQ_SYS_TRANS_OP_HALF_TOPIC"

func transactionProgress(topic string) offsets.Key {
	return offsets.Key{Topic: topic, Group: "CID_RMQ_SYS_TRANS"}
}

// restartWith stops the broker, and starts it with these files under config/.
func (r *rig) restartWith(files map[string]string) {
	require.NoError(r.t, r.Close())
	require.NoError(r.t, vfs.MkdirAll(r.disk, "/store/config"))
	for name, text := range files {
		require.NoError(r.t, vfs.WriteFile(r.disk, "/store/config/"+name, []byte(text)))
	}
	require.NoError(r.t, r.start())
}

func (r *rig) configFile(name string) []byte {
	data, err := vfs.ReadFile(r.disk, "/store/config/"+name)
	require.NoError(r.t, err)
	return data
}

func TestJavaIsLeftOneCopyOfEachOpenTransactionToCheck(t *testing.T) {
	withRig(t, keys{"transactionCheckInterval": "10000"}, func(t *testing.T, r *rig) {
		r.produceAs("producer")
		r.prepare("holds the progress back", "CHECK_IMMUNITY_TIME_IN_SECONDS", "600")
		ended := r.prepare("ended")
		r.prepare("open")
		time.Sleep(35 * time.Second)
		require.Len(t, r.checks(), 6)
		require.Equal(t, protocol.Success, r.end(ended, message.Committed))
		r.restartOn(r.disk)

		// Java checks each half from its offset on that no outcome names.
		firstHalf, _ := r.offsets.Get(transactionProgress(halfTopic), 0)
		firstOutcome, _ := r.offsets.Get(transactionProgress(outcomeTopic), 0)
		named := texts(r.stored(outcomeTopic)[max(firstOutcome, 0):])
		var checked []string
		for _, half := range r.stored(halfTopic)[max(firstHalf, 0):] {
			if !strings.Contains(","+strings.Join(named, ",")+",", fmt.Sprintf(",%d,", half.QueueOffset)) {
				checked = append(checked, string(half.Body))
			}
		}
		assert.Equal(t, []string{"holds the progress back", "open"}, checked)
	})
}

func TestAnOutcomeOfJavasEndsEveryEarlierCopy(t *testing.T) {
	for _, progress := range []int64{0, 2} {
		// The file of offsets below is as 4.x writes it, whose interval is longer.
		withRig(t, keys{"transactionCheckInterval": "30000"}, func(t *testing.T, r *rig) {
			r.prepare("ended")
			r.prepare("open")
			// Java copies both forward, and then hears from the producer of the first.
			for _, half := range r.stored(halfTopic) {
				require.NoError(t, r.appender.Append(&half))
			}
			require.NoError(t, r.appender.Append(&message.Record{
				Topic: outcomeTopic, Body: []byte("0,"), Properties: message.Properties{}.With(message.PropTags, "d"),
			}))
			r.restartWith(map[string]string{"consumerOffset.json": fmt.Sprintf(`{"offsetTable":{"%s":{0:%d}}}`, transactionProgress(halfTopic), progress)})
			r.produceAs("producer")
			time.Sleep(31 * time.Second)
			checks := r.checks()
			require.Len(t, checks, 1)
			assert.Equal(t, "open", checks[0].TransactionID)
		})
	}
}

func TestACommitWhoseRecordJavaDroppedIsNotDeliveredAgain(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.prepare("committed")
		r.prepare("open")
		for i, half := range r.stored(halfTopic) {
			// The second is an earlier use of the same id.
			half.Topic, half.SysFlag, half.BornTime = "t", message.Committed, half.BornTime-int64(i)
			require.NoError(t, r.appender.Append(&half))
		}
		r.restartOn(r.disk)
		r.produceAs("producer")
		time.Sleep(31 * time.Second)
		checks := r.checks()
		require.Len(t, checks, 1)
		assert.Equal(t, "open", checks[0].TransactionID)
		assert.Equal(t, "0", texts(r.stored(outcomeTopic))[0])
	})
}

func TestProgressPastTheEndOfTheLogHidesNoTransaction(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.restartWith(map[string]string{
			"consumerOffset.json": fmt.Sprintf(`{"offsetTable":{"%s":{0:9},"%s":{0:9}}}`, transactionProgress(halfTopic), transactionProgress(outcomeTopic)),
		})
		half := r.prepare("new")
		r.restartOn(r.disk.Kill())
		assert.Equal(t, protocol.Success, r.end(half, message.Committed))
		r.restartOn(r.disk.Kill())
		assert.Equal(t, protocol.IllegalOperation, r.end(half, message.Committed))
	})
}

func TestADelayedMessageHasItsDueTimeOnDiskAtOnce(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "later", "DELAY", "5")
		stored := r.stored(message.ScheduleTopic) // which waits for the broker to idle
		require.Empty(t, stored)
		entries, err := vfs.ReadFile(r.disk.Kill(), "/store/consumequeue/SCHEDULE_TOPIC_XXXX/4/"+vfs.OffsetName(0))
		require.NoError(t, err)
		assert.EqualValues(t, time.Now().Add(time.Minute).UnixMilli(), binary.BigEndian.Uint64(entries[12:]))
	})
}

func countsOf(metrics *body.TimerMetrics) map[string]int64 {
	counts := map[string]int64{}
	for topic, entry := range metrics.Topics {
		counts[topic] = entry.Count
	}
	return counts
}

func TestTimerMetricsCountWhatWaits(t *testing.T) {
	withRig(t, keys{"recallMessageEnable": "true", "timerRollWindowSlot": "6"}, func(t *testing.T, r *rig) {
		counted := func(want map[string]int64) {
			t.Helper()
			synctest.Wait()
			assert.Equal(t, want, countsOf(r.timers.Metrics()))
		}
		// Aa and BB have one hash.
		for i, topic := range []string{"Aa", "BB", "BB"} {
			r.send(topic, strconv.Itoa(i), "TIMER_DELAY_SEC", "50")
		}
		r.sendAfter("soon", 3*time.Second)
		r.sendAfter("rolls", 30*time.Second)
		require.NoError(t, r.takeBack(r.sendAfter("recalled", 30*time.Second)).Err())
		counted(map[string]int64{"t": 2, "Aa": 1, "BB": 2})

		time.Sleep(20 * time.Second)
		want := map[string]int64{"t": 1, "Aa": 1, "BB": 2}
		counted(want)
		r.restartOn(r.disk)
		var file body.TimerMetrics
		require.NoError(t, fastjson.Unmarshal(r.configFile("timermetrics"), &file))
		assert.Equal(t, want, countsOf(&file))

		r.restartWith(map[string]string{"timermetrics": `{"timingCount":{"Aa":{"count":7},"BB":{"count":-1},"gone":{"count":3}}}`})
		counted(want)
		r.sendAfter("unsaved", 5*time.Second)
		r.restartOn(r.disk.Kill())
		counted(map[string]int64{"t": 2, "Aa": 1, "BB": 2})
		time.Sleep(40 * time.Second)
		counted(map[string]int64{})
		assert.NotContains(t, string(r.configFile("timermetrics")), `"count"`)
	})
}

func TestACrowdedSlotRefusesTimers(t *testing.T) {
	withRig(t, keys{"timerCongestNumEachSlot": "5"}, func(t *testing.T, r *rig) {
		taken := 0
		for i := range 200 {
			if i == 100 {
				r.restartOn(r.disk)
			}
			resp := r.do(sending("t", "crowded", "TIMER_DELAY_SEC", "10"))
			if synctest.Wait(); resp.Err() == nil {
				taken++
				continue
			}
			require.Greater(t, taken, 5)
			require.Equal(t, protocol.SystemError, resp.Code)
			require.Contains(t, resp.Err().Error(), "timerCongestNumEachSlot is 5")
		}
		assert.Equal(t, 10, taken)
		r.send("t", "next slot", "TIMER_DELAY_SEC", "11")
		time.Sleep(12 * time.Second)
		assert.Len(t, r.stored("t"), 11)
	})
}

func TestAStoreFrom4xSaysWhenItIsUsedForWhat4xLacks(t *testing.T) {
	long := message.RetryPrefix + strings.Repeat("g", 121)
	ordered := popping(1, time.Minute)
	ordered.Order = true
	for _, c := range []struct {
		feature downgrade.Feature
		use     func(*rig)
	}{
		{downgrade.Timers, func(r *rig) { r.sendAfter("timer", time.Minute) }},
		{downgrade.Pop, func(r *rig) { r.take(popping(1, time.Minute)) }},
		{downgrade.Pop, func(r *rig) { r.take(ordered) }},
		{downgrade.Pop, func(r *rig) {
			r.ask(protocol.SetMessageRequestMode, nil, &body.ModeSetting{Topic: "t", Group: "g", Mode: body.ModePop})
		}},
		{downgrade.LongTopics, func(r *rig) {
			r.send(long, "retry")
			require.NoError(r.t, r.store.DeleteTopic(long))
		}},
	} {
		withRig(t, nil, func(t *testing.T, r *rig) {
			inspect := func(disk *crashfs.FS) downgrade.Report {
				report, err := downgrade.Inspect(disk, "/store")
				require.NoError(t, err)
				return report
			}
			r.send("t", "plain")
			assert.False(t, inspect(r.disk).From4)
			r.restartWith(map[string]string{"consumerOffset.json": `{"offsetTable":{}}`})
			r.send("t", "delayed", "DELAY", "1")
			r.end(r.prepare("half"), message.Committed)
			time.Sleep(31 * time.Second)
			r.restartOn(r.disk)
			require.Contains(t, string(r.configFile("consumerOffset.json")), "stateVersion")
			assert.Equal(t, downgrade.Report{From4: true, Uses: []downgrade.Use{}}, inspect(r.disk))

			c.use(r)
			synctest.Wait() // a use is noted as its record is shown to consumers, which the reply does not wait for
			report := inspect(r.disk.Crash())
			require.Len(t, report.Uses, 1)
			assert.Equal(t, c.feature, report.Uses[0].Feature)
			assert.True(t, report.Uses[0].Since.Equal(time.Now()))
		})
	}
}

func TestUnknownFieldsSurviveEveryRewrite(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		files := map[string]string{
			"topics.json":             `{"later":1,"topicConfigTable":{"t":{"later":1,"readQueueNums":1,"writeQueueNums":1}}}`,
			"subscriptionGroup.json":  `{"later":1,"subscriptionGroupTable":{"old":{"later":1,"groupRetryPolicy":{"later":1}}}}`,
			"consumerOffset.json":     `{"later":1,"offsetTable":{}}`,
			"delayOffset.json":        `{"later":1,"offsetTable":{}}`,
			"timermetrics":            `{"later":1,"timingCount":{}}`,
			"messageRequestMode.json": `{"later":1,"messageRequestModeMap":{"t":{"old":{"later":1,"mode":"POP"}}}}`,
			"consumerOrderInfo.json":  fmt.Sprintf(`{"later":1,"table":{"t@old":{0:{"later":1,"o":[0],"l":%d}}}}`, time.Now().UnixMilli()),
		}
		r.restartWith(files)
		ordered := popping(1, time.Minute)
		ordered.Order = true
		require.NoError(t, r.createTopic("t").Err())
		r.send("t", "delayed", "DELAY", "1")
		r.sendAfter("timer", time.Minute)
		time.Sleep(2 * time.Second)
		require.Len(t, r.take(ordered), 1)
		require.NoError(t, r.ask(protocol.SetMessageRequestMode, nil, &body.ModeSetting{Topic: "t", Group: "g", Mode: body.ModePop}).Err())
		r.restartOn(r.disk)
		for name, old := range files {
			now := r.configFile(name)
			assert.NotEqual(t, old, string(now))
			assert.Equal(t, strings.Count(old, "later"), bytes.Count(now, []byte(`"later":1`)), "%s", now)
		}
	})
}

func TestARecallReachesTheTimerFilesSoon(t *testing.T) {
	withRig(t, keys{"recallMessageEnable": "true"}, func(t *testing.T, r *rig) {
		require.NoError(t, r.takeBack(r.sendAfter("recalled", time.Minute)).Err())
		time.Sleep(101 * time.Millisecond)
		assert.EqualValues(t, 2, binary.BigEndian.Uint64(r.configFile("timercheck")[16:]), "how many records have their unit")
	})
}
