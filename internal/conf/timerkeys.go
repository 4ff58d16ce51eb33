package conf

import (
	"math"
	"slices"
	"time"
)

// Timers holds the settings of timer messages.
type Timers struct {
	TimerMaxDelay           time.Duration
	TimerPrecision          time.Duration
	TimerRollWindowSlot     int
	TimerCongestNumEachSlot int
	TimerFlushInterval      time.Duration
	TimerStopDequeue        bool // take messages in and deliver none; no key sets it, as Java reads none
	MappedFileSizeTimerLog  int64
	// TimerWheelPlaces has no key, since Java takes a wheel of only one size, which
	// 0 stands for. Tests on a disk in memory use a smaller one.
	TimerWheelPlaces int64

	RecallMessageEnable               bool
	AllowRecallWhenBrokerNotWriteable bool
	AppendTopicForTimerDeleteKey      bool
}

func (b *Broker) timerKeys() table {
	return slices.Concat(table{
		honour("timerMaxDelaySec", seconds(&b.TimerMaxDelay), "259200", "The longest wait that a timer message may ask for, in seconds."),
		honour("timerPrecisionMs", number(&b.TimerPrecision, time.Millisecond, " of milliseconds", 1, 3_600_000), "1000",
			"Milliseconds in a slot of the timer wheel. A message is delivered when its slot ends."),
		honour("timerRollWindowSlot", integer(&b.TimerRollWindowSlot, math.MinInt32, math.MaxInt32), "172800",
			"A timer message that is further off than this many slots is stored again on its way."),
		honour("timerCongestNumEachSlot", integer(&b.TimerCongestNumEachSlot, 0, math.MaxInt32), "2147483647",
			"Refuse some timer messages for a slot that has more than this many, and all at twice as many."),
		honour("timerFlushIntervalMs", millis(&b.TimerFlushInterval, 1), "1000", "Milliseconds between saves of the timer files."),
		honour("mappedFileSizeTimerLog", size(&b.MappedFileSizeTimerLog, 1024), "104857600", "Bytes in a timer log file. It must match an existing store."),
		honour("recallMessageEnable", boolean(&b.RecallMessageEnable), "false", "Let producers recall timer messages.").remotely(),
		honour("allowRecallWhenBrokerNotWriteable", boolean(&b.AllowRecallWhenBrokerNotWriteable), "true", "Allow recalls while `brokerPermission` forbids writes.").remotely(),
		honour("appendTopicForTimerDeleteKey", boolean(&b.AppendTopicForTimerDeleteKey), "false", "Match a recall by topic as well as by unique key."),
	},
		lack("pausing timer messages", `timerStopDequeue=false timerStopEnqueue=false`),
		lack("snapshots of the timer wheel", `timerWheelSnapshotFlush=false timerWheelSnapshotIntervalMs=10000`),
		needless("Java's daily recount of waiting timer messages", `timerCheckMetricsWhen timerEnableCheckMetrics timerMetricSmallThreshold`),
		needless("Java's timer threads", `
			maxDelayTime timerColdDataCheckIntervalMs timerEnableDisruptor timerEnableRetryUntilSuccess
			timerInterceptDelayLevel timerProgressLogIntervalMs timerRecallToTimeWheelEnable
			timerRecallToTimelineEnable timerSkipUnknownError timerWarmEnable`),
	)
}
