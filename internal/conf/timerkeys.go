package conf

import "slices"

// Timers holds the settings of timer messages.
type Timers struct{}

func (b *Broker) timerKeys() table {
	return slices.Concat(
		lack("timer messages", `
			allowRecallWhenBrokerNotWriteable=true appendTopicForTimerDeleteKey=false maxDelayTime=40
			recallMessageEnable=false timerCheckMetricsWhen=05 timerColdDataCheckIntervalMs=60000
			timerCongestNumEachSlot=2147483647 timerEnableCheckMetrics=true timerEnableDisruptor=false
			timerEnableRetryUntilSuccess=false timerFlushIntervalMs=1000 timerInterceptDelayLevel=false
			timerMaxDelaySec=259200 timerMetricSmallThreshold=1000000 timerPrecisionMs=1000
			timerProgressLogIntervalMs=10000 timerRecallToTimeWheelEnable=true timerRecallToTimelineEnable=true
			timerRollWindowSlot=172800 timerSkipUnknownError=false timerStopDequeue=false timerStopEnqueue=false
			timerWarmEnable=false timerWheelSnapshotFlush=false timerWheelSnapshotIntervalMs=10000`),
	)
}
