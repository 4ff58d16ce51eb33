package broker

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/statefile"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

func TestEachLevelIsDeliveredOnTime(t *testing.T) {
	withRig(t, keys{"messageDelayLevel": "1s 5s 2m"}, func(t *testing.T, r *rig) {
		began := time.Now().UnixMilli()
		for _, level := range []string{"99", "2", "1", "0"} {
			r.send("t", level, "DELAY", level)
		}
		time.Sleep(3 * time.Minute)
		waited := map[string]int64{}
		for _, record := range r.stored("t") {
			waited[string(record.Body)] = record.StoreTime - began
		}
		assert.Equal(t, map[string]int64{"0": 0, "1": 1001, "2": 5001, "99": 120_001}, waited)
	})
}

func TestALevelThatWasDroppedFromTheConfigIsStillDelivered(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "m", "DELAY", "18")
		r.settings["messageDelayLevel"] = "1s"
		r.restartOn(r.disk)
		time.Sleep(2 * time.Second)
		assert.Equal(t, []string{"m"}, texts(r.stored("t")))
	})
}

func TestProgressPastTheEndOfALevelSkipsNothing(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		require.NoError(t, statefile.Save(r.disk, "/store/config/delayOffset.json", []byte(`{"offsetTable":{1:5}}`)))
		r.restartOn(r.disk)
		r.send("t", "m", "DELAY", "1")
		r.restartOn(r.disk.Kill())
		time.Sleep(2 * time.Second)
		assert.Equal(t, []string{"m"}, texts(r.stored("t")))
	})
}

// interrupt restarts the broker in one of three ways, and reports whether it stopped cleanly.
func (r *rig) interrupt(random *rand.Rand, unclean bool) (clean bool) {
	switch how := random.IntN(3); {
	case !unclean || how == 0:
		r.restartOn(r.disk)
		return true
	case how == 1 || r.settings["flushDiskType"] != "SYNC_FLUSH":
		r.restartOn(r.disk.Kill())
	default:
		r.restartOn(r.disk.Crash())
	}
	return false
}

// eachSeed runs a model with both flush modes, with and without unclean stops.
func eachSeed(t *testing.T, extra keys, model func(t *testing.T, r *rig, random *rand.Rand, unclean bool)) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			extra["flushDiskType"] = []string{"ASYNC_FLUSH", "SYNC_FLUSH"}[seed%2]
			withRig(t, extra, func(t *testing.T, r *rig) { model(t, r, rand.New(rand.NewPCG(seed, 0)), seed%4 >= 2) })
		})
	}
}

func TestDelayedMessagesAreNeverEarlyOrLostAndRepeatOnlyAfterACrash(t *testing.T) {
	eachSeed(t, keys{"messageDelayLevel": "1s 2s 3s"}, func(t *testing.T, r *rig, random *rand.Rand, unclean bool) {
		due := map[string]int64{}
		for i := range 60 {
			level := 1 + random.IntN(3)
			due[strconv.Itoa(i)] = time.Now().UnixMilli() + int64(1000*level)
			r.send("t", strconv.Itoa(i), "DELAY", strconv.Itoa(level))
			time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
			if random.IntN(10) == 0 {
				r.interrupt(random, unclean)
			}
		}
		time.Sleep(4 * time.Second)
		delivered := r.stored("t")
		for _, record := range delivered {
			assert.GreaterOrEqual(t, record.StoreTime, due[string(record.Body)])
		}
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(texts(delivered)))), len(due))
		if !unclean {
			assert.Len(t, delivered, len(due))
		}
	})
}

func TestRetriesWaitLongerEachTimeAndEndAsADeadLetter(t *testing.T) {
	withRig(t, keys{"messageDelayLevel": "1s 1s 3s 4s 5s"}, func(t *testing.T, r *rig) {
		group := body.NewGroupConfig("g")
		group.RetryMaxTimes = 2
		require.NoError(t, r.ask(protocol.UpdateAndCreateSubscriptionGroup, nil, &group).Err())
		origin := r.do(sending("t", "m")).Fields.Get("msgId")
		last := r.stored("t")[0]
		sendBack := func() {
			require.NoError(t, r.ask(protocol.ConsumerSendMsgBack, &header.SendBack{Group: "g", LogOffset: last.LogOffset}, nil).Err())
		}
		for i, wait := range []time.Duration{3 * time.Second, 4 * time.Second} {
			sendBack()
			time.Sleep(wait)
			require.Len(t, r.stored("%RETRY%g"), i)
			time.Sleep(time.Millisecond)
			last = r.stored("%RETRY%g")[i]
		}
		sendBack()
		dead := r.stored("%DLQ%g")[0]
		assert.EqualValues(t, 3, dead.ReconsumeTimes)
		assert.Equal(t, "t", string(dead.Properties.Get(message.PropRetryTopic)))
		assert.Equal(t, origin, string(dead.Properties.Get(message.PropOriginID)))
	})
}
