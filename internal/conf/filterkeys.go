package conf

import "slices"

// Filters holds the settings of SQL92 filters.
type Filters struct{ EnablePropertyFilter bool }

func (b *Broker) filterKeys() table {
	return slices.Concat(
		table{honour("enablePropertyFilter", boolean(&b.EnablePropertyFilter), "false", "Let consumers filter by SQL92 expressions.").remotely()},
		lack("filtering of retries, or filter servers", `
			filterServerNums=0 filterSupportRetry=false`),
		needless("bitmaps of filter results, since each record is tested as it is pulled", `
			bitMapLengthConsumeQueueExt enableCalcFilterBitMap enableConsumeQueueExt expectConsumerNumUseFilter
			filterDataCleanTimeSpan mappedFileSizeConsumeQueueExt maxErrorRateOfBloomFilter`),
	)
}
