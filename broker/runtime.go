package broker

// What mqadmin, rocketmq-exporter and rocketmq-dashboard read: the broker's figures
// (28) and one statistic (315).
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
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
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

func (s *session) runtimeInfo(*protocol.Frame) (*protocol.Frame, error) {
	up := int64(s.clock().Seconds())
	r := report{
		"brokerVersionDesc": protocol.Current.Name(), "brokerActive": strconv.FormatBool(s.role() == master),
		"runtime": fmt.Sprintf("[ %d days, %d hours, %d minutes, %d seconds ]", up/86400, up/3600%24, up/60%60, up%60),
	}
	r.whole("brokerVersion", int64(protocol.Current))
	r.whole("bootTimestamp", s.started.UnixMilli())
	r.whole("startAcceptSendRequestTimeStamp", s.live().StartAcceptSendRequestTimeStamp)
	s.reportTraffic(r)
	s.reportWork(r)
	s.reportStore(r)
	s.reportWaits(r)
	return reply(nil, &body.KVTable{Table: r})
}

func (b *Broker) reportTraffic(r report) {
	f := &b.figures
	puts, usersPuts := b.rates.Total(rate.Puts()...)
	_, usersGets := b.rates.Total(rate.Gets()...)
	copied, copiedBytes := b.store.Copied() // which count here on a slave, as on Java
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

// busy returns how many requests a processor is serving, and how long it has been stuck.
func (b *Broker) busy(p processor) (int64, time.Duration) {
	f, now := &b.figures, b.clock()
	if p == forSends {
		return f.work[p].Busy() + f.appends.Busy(), max(f.work[p].Stuck(now), f.appends.Stuck(now))
	}
	return f.work[p].Busy(), f.work[p].Stuck(now)
}

func (b *Broker) reportWork(r report) {
	f, load := &b.figures, b.server.Load()
	// A connection serves one send or pull at a time, and the rest share one pool.
	for _, pool := range []struct {
		name     string
		of       processor
		capacity int
	}{
		{"send", forSends, load.MaxConns}, {"pull", forPulls, load.MaxConns}, {"litePull", forLitePulls, load.MaxConns},
		{"query", forQueries, load.MaxSlow}, {"ack", forAcks, load.MaxSlow},
	} {
		requests, stuck := b.busy(pool.of)
		r.whole(pool.name+"ThreadPoolQueueSize", requests)
		r.whole(pool.name+"ThreadPoolQueueCapacity", int64(pool.capacity))
		r.millis(pool.name+"ThreadPoolQueueHeadWaitTimeMills", stuck)
	}
	r.whole("EndTransactionQueueSize", f.work[forTransactions].Busy())
	r.whole("EndTransactionThreadPoolQueueCapacity", int64(load.MaxConns))
	r.millis("pageCacheLockTimeMills", f.appends.Stuck(b.clock()))
	r.millis("putMessageEntireTimeMax", f.appends.Longest())
	r.millis("getMessageEntireTimeMax", max(f.work[forPulls].Longest(), f.work[forLitePulls].Longest()))
}

func (b *Broker) reportStore(r report) {
	marks := b.store.Marks()
	r.whole("commitLogMinOffset", marks.Start)
	r.whole("commitLogMaxOffset", marks.Written)
	r.whole("earliestMessageTimeStamp", b.store.EarliestTime())
	r.whole("dispatchBehindBytes", marks.Written-marks.Visible)
	r.whole("dispatchMaxBuffer", b.figures.mostUnseen.Load())
	r["remainHowManyDataToFlush"] = byteCount(marks.Written - marks.Synced)
	r.whole("remainTransientStoreBufferNumbs", math.MaxInt32) // Java's word for having no such pool

	usage, err := b.store.Usage()
	r["commitLogDirCapacity"] = fmt.Sprintf("Total : %s, Free : %s.", byteCount(usage.Log.Used+usage.Log.Free), byteCount(usage.Log.Free))
	if err != nil {
		b.log.Warn("cannot measure the store's disks", "error", err)
		r["commitLogDiskRatio"], r["consumeQueueDiskRatio"] = "-1.0", "-1.0"
		return
	}
	r.double("commitLogDiskRatio", usage.Log.Ratio())
	r.double("consumeQueueDiskRatio", usage.Queues.Ratio())
	for _, dir := range usage.LogDirs {
		r.double("commitLogDiskRatio_"+dir.Dir, dir.Ratio())
	}
}

func (b *Broker) reportWaits(r report) {
	for level, extent := range b.delays.Progress() {
		r[fmt.Sprint("scheduleMessageOffset_", level)] = fmt.Sprintf("%d,%d", extent.Next, extent.End)
	}
	timers := b.timers.Figures()
	r.whole("timerReadBehind", int64(timers.Overdue.Seconds()))
	r.whole("timerOffsetBehind", timers.Untaken)
	r.whole("timerCongestNum", timers.Waiting)
	r.double("timerEnqueueTps", b.figures.recent.timersIn.PerSecond(10))
	r.double("timerDequeueTps", b.figures.recent.timersOut.PerSecond(10))
}

func (s *session) statistic(h *header.Statistic) (*protocol.Frame, error) {
	windows, found := s.windowsOf(h)
	if !found {
		return nil, protocol.Errorf(protocol.SystemError, "The stats <%.255s> <%.512s> not exist", h.Name, h.Key)
	}
	var all [len(windows)]body.StatisticWindow
	for i, w := range windows {
		sum := w.Count
		if strings.HasSuffix(h.Name, "_SIZE") {
			sum = w.Sum
		}
		if all[i] = (body.StatisticWindow{Sum: sum, PerSecond: w.PerSecond(sum)}); w.Times > 0 {
			all[i].PerRequest = float64(sum) / float64(w.Times)
		}
	}
	return reply(nil, &body.Statistic{Minute: all[rate.Minute], Hour: all[rate.Hour], Day: all[rate.Day]})
}

// windowsOf finds a statistic. As on Java, there is none until it has counted something.
func (b *Broker) windowsOf(h *header.Statistic) (_ rate.Windows, found bool) {
	topic, group, _ := strings.Cut(h.Key, "@")
	trails := &b.figures.trails
	whole := func(trail *rate.Windowed, onlyUsers bool, kinds ...rate.Kind) (rate.Windows, bool) {
		total, users := b.rates.Total(kinds...)
		if onlyUsers {
			total = users
		}
		return trail.Windows(), total.Count > 0 && h.Key == b.cfg.BrokerClusterName
	}
	switch h.Name {
	case "TOPIC_PUT_NUMS", "TOPIC_PUT_SIZE":
		return b.rates.Windows(h.Key, "", rate.Puts()...)
	case "GROUP_GET_NUMS", "GROUP_GET_SIZE":
		return b.rates.Windows(topic, group, rate.Gets()...)
	case "SNDBCK_PUT_NUMS":
		return b.rates.Windows(topic, group, rate.SentBack)
	case "GROUP_CK_NUMS":
		return b.rates.Windows(topic, group, rate.Checkpoints)
	case "GROUP_ACK_NUMS":
		return b.rates.Windows(topic, group, rate.Acks)
	case "BROKER_PUT_NUMS":
		return whole(&trails.puts, false, rate.Puts()...)
	case "BROKER_GET_NUMS":
		return whole(&trails.gets, false, rate.Gets()...)
	case "BROKER_PUT_NUMS_WITHOUT_SYSTEM_TOPIC":
		return whole(&trails.usersPuts, true, rate.Puts()...)
	case "BROKER_GET_NUMS_WITHOUT_SYSTEM_TOPIC":
		return whole(&trails.usersGets, true, rate.Gets()...)
	case "BROKER_CK_NUMS":
		return whole(&trails.checkpoints, false, rate.Checkpoints)
	case "BROKER_ACK_NUMS":
		return whole(&trails.acks, false, rate.Acks)
	}
	return rate.Windows{}, false
}
