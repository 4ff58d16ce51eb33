package stats

// The table of GET_BROKER_RUNTIME_INFO, which mqadmin, rocketmq-exporter and
// rocketmq-dashboard read.
//
// Unlike Java, every rate has all three of its numbers from the start, and the
// keys that only 4.x has are given too. Where Java reports a thread pool's queue,
// this is the requests of that sort that are being served.

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// report is figures by name, written as Java writes them.
type report map[string]string

func (r report) whole(key string, n int64)          { r[key] = strconv.FormatInt(n, 10) }
func (r report) millis(key string, d time.Duration) { r.whole(key, d.Milliseconds()) }
func (r report) double(key string, f float64)       { r[key] = fastjson.FormatDouble(f) }

// rates gives the sum of some counts for each second of the last 10, 60 and 600.
func (r report) rates(key string, counts ...*rate.Recent) {
	var words []string
	for _, seconds := range []int{10, 60, 600} {
		sum := 0.0
		for _, count := range counts {
			sum += count.PerSecond(seconds)
		}
		words = append(words, fastjson.FormatDouble(sum))
	}
	r[key] = strings.Join(words, " ")
}

func byteCount(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1024; size /= 1024 {
		unit++
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

// RuntimeInfo returns the broker's figures by name.
func (rep *Reporter) RuntimeInfo() map[string]string {
	up := int64(rep.cfg.Counters.Uptime().Seconds())
	r := report{
		"brokerVersionDesc": protocol.Current.Name(), "brokerActive": strconv.FormatBool(rep.cfg.IsMaster()),
		"runtime": fmt.Sprintf("[ %d days, %d hours, %d minutes, %d seconds ]", up/86400, up/3600%24, up/60%60, up%60),
	}
	r.whole("brokerVersion", int64(protocol.Current))
	r.whole("bootTimestamp", rep.cfg.Counters.started.UnixMilli())
	r.whole("startAcceptSendRequestTimeStamp", rep.cfg.Settings.Get().StartAcceptSendRequestTimeStamp)
	rep.reportTraffic(r)
	rep.reportWork(r)
	rep.reportStore(r)
	rep.reportWaits(r)
	rep.reportDLedger(r)
	return r
}

func (rep *Reporter) reportTraffic(r report) {
	f := rep.cfg.Counters
	puts, usersPuts := rep.cfg.Meters.Total(rate.Puts()...)
	_, usersGets := rep.cfg.Meters.Total(rate.Gets()...)
	copied, copiedBytes := rep.cfg.Store.Copied() // which count here on a slave, as on Java
	puts.Count, puts.Sum = puts.Count+copied, puts.Sum+copiedBytes
	// Java never says 0 here, and tools divide by it.
	r.whole("putMessageTimesTotal", max(puts.Count, 1))
	r.whole("putMessageSizeTotal", puts.Sum)
	r.double("putMessageAverageSize", float64(puts.Sum)/float64(max(puts.Count, 1)))
	r.whole("putMessageFailedTimes", f.refusedPuts.Load())
	days := func(prefix string, recent *rate.Recent, now int64) {
		yesterday, today := recent.Mornings()
		r.whole(prefix+"YesterdayMorning", yesterday)
		r.whole(prefix+"TodayMorning", today)
		r.whole(prefix+"TodayNow", now)
	}
	days("msgPutTotal", &f.recent.usersPuts, usersPuts.Count)
	days("msgGetTotal", &f.recent.usersGets, usersGets.Count)
	r.rates("putTps", &f.recent.puts)
	r.rates("getFoundTps", &f.recent.found)
	r.rates("getMissTps", &f.recent.missed)
	r.rates("getTotalTps", &f.recent.found, &f.recent.missed)
	r.rates("getTransferredTps", &f.recent.transferred)
	r["getTransferedTps"] = r["getTransferredTps"]

	var spread strings.Builder
	var before int64
	limits := [...]int64{1, 10, 50, 100, 200, 500, 1000, 2000, 3000, 4000, 5000, 10_000}
	for i, name := range strings.Fields("<=0ms 0~10ms 10~50ms 50~100ms 100~200ms 200~500ms 500ms~1s 1~2s 2~3s 3~4s 4~5s 5~10s 10s~") {
		under, all := f.putTimes.Under(limits[min(i, len(limits)-1)])
		if i == len(limits) {
			under = all
		}
		// The exporter reads each into 32 bits.
		fmt.Fprintf(&spread, "[%s]:%d ", name, min(max(under-before, 0), math.MaxInt32))
		before = under
	}
	r["putMessageDistributeTime"] = spread.String()
	r["putLatency99"] = fmt.Sprintf("%.2f", f.putTimes.Quantile(0.99))
	r["putLatency999"] = fmt.Sprintf("%.2f", f.putTimes.Quantile(0.999))
}

func (rep *Reporter) reportWork(r report) {
	f, load := rep.cfg.Counters, rep.cfg.Load()
	// A connection serves one send or pull at a time, and the rest share one pool.
	for _, pool := range []struct {
		name     string
		of       Processor
		capacity int
	}{
		{"send", ForSends, load.MaxConns}, {"pull", ForPulls, load.MaxConns}, {"litePull", ForLitePulls, load.MaxConns},
		{"query", ForQueries, load.MaxSlow}, {"ack", ForAcks, load.MaxSlow},
	} {
		requests, stuck := rep.cfg.Counters.busy(pool.of)
		r.whole(pool.name+"ThreadPoolQueueSize", requests)
		r.whole(pool.name+"ThreadPoolQueueCapacity", int64(pool.capacity))
		r.millis(pool.name+"ThreadPoolQueueHeadWaitTimeMills", stuck)
	}
	r.whole("EndTransactionQueueSize", f.work[ForTransactions].Busy())
	r.whole("EndTransactionThreadPoolQueueCapacity", int64(load.MaxConns))
	r.millis("pageCacheLockTimeMills", f.appends.Stuck(rep.cfg.Counters.Uptime()))
	r.millis("putMessageEntireTimeMax", f.appends.Longest())
	r.millis("getMessageEntireTimeMax", max(f.work[ForPulls].Longest(), f.work[ForLitePulls].Longest()))
}

func (rep *Reporter) reportStore(r report) {
	marks := rep.cfg.Store.Marks()
	r.whole("commitLogMinOffset", marks.Start)
	r.whole("commitLogMaxOffset", marks.Written)
	r.whole("earliestMessageTimeStamp", rep.cfg.Store.EarliestTime())
	r.whole("dispatchBehindBytes", marks.Written-marks.Visible)
	r.whole("dispatchMaxBuffer", rep.cfg.Counters.mostUnseen.Load())
	r["remainHowManyDataToFlush"] = byteCount(marks.Written - marks.Synced)
	r.whole("remainTransientStoreBufferNumbs", math.MaxInt32) // Java's word for having no such pool

	usage, err := rep.cfg.Store.Usage()
	r["commitLogDirCapacity"] = fmt.Sprintf("Total : %s, Free : %s.", byteCount(usage.Log.Used+usage.Log.Free), byteCount(usage.Log.Free))
	if err != nil {
		rep.cfg.Log.Warn("cannot measure the store's disks", "error", err)
		r["commitLogDiskRatio"], r["consumeQueueDiskRatio"] = "-1.0", "-1.0"
		return
	}
	r.double("commitLogDiskRatio", usage.Log.Ratio())
	r.double("consumeQueueDiskRatio", usage.Queues.Ratio())
	for _, dir := range usage.LogDirs {
		r.double("commitLogDiskRatio_"+dir.Dir, dir.Ratio())
	}
}

func (rep *Reporter) reportWaits(r report) {
	for level, extent := range rep.cfg.Delays.Progress() {
		r[fmt.Sprint("scheduleMessageOffset_", level)] = fmt.Sprintf("%d,%d", extent.Next, extent.End)
	}
	timers := rep.cfg.Timers.Figures()
	r.whole("timerReadBehind", int64(timers.Overdue.Seconds()))
	r.whole("timerOffsetBehind", timers.Untaken)
	r.whole("timerCongestNum", timers.Waiting)
	r.double("timerEnqueueTps", rep.cfg.Counters.recent.timersIn.PerSecond(10))
	r.double("timerDequeueTps", rep.cfg.Counters.recent.timersOut.PerSecond(10))
}
