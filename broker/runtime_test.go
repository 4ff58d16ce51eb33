package broker

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (c *client) runtimeFigures() map[string]string {
	return decoded[body.KVTable](c.t, c.ask(protocol.GetBrokerRuntimeInfo, nil, nil)).Table
}

func (c *client) statisticOf(name, key string) body.Statistic {
	return decoded[body.Statistic](c.t, c.ask(protocol.ViewBrokerStatsData, &header.Statistic{Name: name, Key: key}, nil))
}

// rocketmq-exporter drops all of a broker's figures if one is missing or will not parse.
func TestAFreshBrokerHasEveryFigureThatTheExporterParses(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		figures := r.runtimeFigures()
		const fraction, size = `\d+\.\d+(E-?\d+)?`, `\d+(\.\d)? (B|[KMGTPE]iB)`
		for form, keys := range map[string]string{
			`-?\d{1,18}`: `msgPutTotalTodayNow msgGetTotalTodayNow msgPutTotalTodayMorning msgGetTotalTodayMorning
				msgPutTotalYesterdayMorning msgGetTotalYesterdayMorning bootTimestamp brokerVersion commitLogMinOffset commitLogMaxOffset
				sendThreadPoolQueueHeadWaitTimeMills queryThreadPoolQueueHeadWaitTimeMills pullThreadPoolQueueHeadWaitTimeMills
				sendThreadPoolQueueSize queryThreadPoolQueueSize pullThreadPoolQueueSize
				sendThreadPoolQueueCapacity queryThreadPoolQueueCapacity pullThreadPoolQueueCapacity
				dispatchMaxBuffer dispatchBehindBytes pageCacheLockTimeMills getMessageEntireTimeMax putMessageEntireTimeMax
				putMessageTimesTotal putMessageSizeTotal startAcceptSendRequestTimeStamp earliestMessageTimeStamp remainTransientStoreBufferNumbs`,
			fraction:                            "consumeQueueDiskRatio commitLogDiskRatio putMessageAverageSize putLatency99 putLatency999",
			fraction + "( " + fraction + "){2}": "putTps getMissTps getFoundTps getTotalTps getTransferedTps getTransferredTps",
			size:                                "remainHowManyDataToFlush",
			"Total : " + size + ", Free : " + size + `\.`:  "commitLogDirCapacity",
			`\[<=0ms\]:0 (\[[^\]: ]+\]:0 ){11}\[10s~\]:0 `: "putMessageDistributeTime",
			"V5_5_0": "brokerVersionDesc",
			`\[ 0 days, 0 hours, 0 minutes, 0 seconds \]`: "runtime",
		} {
			for key := range strings.FieldsSeq(keys) {
				assert.Regexp(t, "^"+form+"$", figures[key], key)
			}
		}
	})
}

func TestFiguresFollowTheTraffic(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		time.Sleep(time.Second / 2)
		for range 30 {
			r.send("t", "m")
		}
		r.send("t", "later", "DELAY", "18")
		r.send("t", "timed", "TIMER_DELAY_SEC", "3600")
		pulled := r.ask(protocol.PullMessage, pulling("t", 0, "*"), nil)
		written := strconv.FormatInt(r.store.Marks().Written, 10)
		time.Sleep(10 * time.Second)
		assert.Subset(t, r.runtimeFigures(), map[string]string{
			"putMessageTimesTotal": "32", "msgPutTotalTodayNow": "30", "msgGetTotalTodayNow": "30", "msgPutTotalTodayMorning": "0",
			"putMessageSizeTotal": written, "commitLogMaxOffset": written, "putTps": "3.2 3.2 3.2", "getTransferredTps": "3.0 3.0 3.0",
			"getFoundTps": "0.1 0.1 0.1", "scheduleMessageOffset_18": "0,1", "timerCongestNum": "1", "timerEnqueueTps": "0.1",
		})
		assert.Equal(t, body.Statistic{Minute: body.StatisticWindow{Sum: 30, PerSecond: 3, PerRequest: 1}}, r.statisticOf("TOPIC_PUT_NUMS", "t"))
		assert.EqualValues(t, len(pulled.Body), r.statisticOf("GROUP_GET_SIZE", "t@g").Minute.Sum)
		assert.Equal(t, body.StatisticWindow{Sum: 32, PerSecond: 3.2}, r.statisticOf("BROKER_PUT_NUMS", "DefaultCluster").Minute)

		time.Sleep(time.Minute)
		figures := r.runtimeFigures()
		assert.Regexp(t, `^0\.0 0\.0 0\.45`, figures["putTps"])
		assert.Regexp(t, `^\[<=0ms\]:32 \[0~10ms\]:0 `, figures["putMessageDistributeTime"])

		r.restartOn(r.disk)
		r.stored("t")
		require.Equal(t, "1", r.runtimeFigures()["timerCongestNum"], "the timers are counted again")
	})
}

func TestLongWindowsMove(t *testing.T) {
	withRig(t, keys{"serverChannelMaxIdleTimeSeconds": "0"}, func(t *testing.T, r *rig) {
		r.send("t", "m")
		time.Sleep(time.Hour + time.Second)
		sent := r.statisticOf("TOPIC_PUT_NUMS", "t")
		assert.Equal(t, [3]int64{0, 1, 1}, [3]int64{sent.Minute.Sum, sent.Hour.Sum, sent.Day.Sum})
	})
}
