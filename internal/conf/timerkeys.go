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
		honour("timerMaxDelaySec", seconds(&b.TimerMaxDelay), "259200", "The longest delay that a timer message may ask for, in seconds."),
		honour("timerPrecisionMs", number(&b.TimerPrecision, time.Millisecond, " of milliseconds", 1, 3_600_000), "1000",
			"The length of a slot of the timer wheel, in milliseconds. A timer message is delivered when its slot ends."),
		honour("timerRollWindowSlot", integer(&b.TimerRollWindowSlot, math.MinInt32, math.MaxInt32), "172800",
			"A timer message that is due more than this many slots ahead is rolled, which means that it is stored again while it waits."),
		honour("timerCongestNumEachSlot", integer(&b.TimerCongestNumEachSlot, 0, math.MaxInt32), "2147483647",
			"Once a slot holds more than this many timer messages, some new messages for that slot are refused. At twice this number, all are refused."),
		honour("timerFlushIntervalMs", millis(&b.TimerFlushInterval, 1), "1000", "Milliseconds between flushes of the timer files to disk."),
		honour("mappedFileSizeTimerLog", size(&b.MappedFileSizeTimerLog, 1024), "104857600",
			"The size of a timer log file, in bytes. It must match the files of an existing store."),
		honour("recallMessageEnable", boolean(&b.RecallMessageEnable), "false", "Let producers recall timer messages.").remotely(),
		honour("allowRecallWhenBrokerNotWriteable", boolean(&b.AllowRecallWhenBrokerNotWriteable), "true",
			"Allow recalls even while `brokerPermission` forbids writes.").remotely(),
		honour("appendTopicForTimerDeleteKey", boolean(&b.AppendTopicForTimerDeleteKey), "false",
			"Match a recall to its timer message by topic as well as by unique key."),
	},
		unsupportedKeys("pausing timer messages", `timerStopDequeue=false timerStopEnqueue=false`),
		unsupportedKeys("snapshots of the timer wheel", `timerWheelSnapshotFlush=false timerWheelSnapshotIntervalMs=10000`),
		unneededKeys("Java's daily recount of waiting timer messages", `timerCheckMetricsWhen timerEnableCheckMetrics timerMetricSmallThreshold`),
		unneededKeys("Java's timer threads", `
			maxDelayTime timerColdDataCheckIntervalMs timerEnableDisruptor timerEnableRetryUntilSuccess
			timerInterceptDelayLevel timerProgressLogIntervalMs timerRecallToTimeWheelEnable
			timerRecallToTimelineEnable timerSkipUnknownError timerWarmEnable`),
	)
}
