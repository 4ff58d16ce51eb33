package conf

import "slices"

// Filters holds the settings of SQL92 filters.
type Filters struct{ EnablePropertyFilter bool }

func (b *Broker) filterKeys() table {
	return slices.Concat(
		table{honour("enablePropertyFilter", boolean(&b.EnablePropertyFilter), "false",
			"Let consumers filter messages with SQL92 expressions.").remotely()},
		unsupportedKeys("filtering of retries, or filter servers", `
			filterServerNums=0 filterSupportRetry=false`),
		unneededKeys("Java's filter bitmaps, since Goddard filters each message when it is pulled", `
			bitMapLengthConsumeQueueExt enableCalcFilterBitMap enableConsumeQueueExt expectConsumerNumUseFilter
			filterDataCleanTimeSpan mappedFileSizeConsumeQueueExt maxErrorRateOfBloomFilter`),
	)
}
