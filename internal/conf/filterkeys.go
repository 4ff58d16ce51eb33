package conf

import "slices"

// Filters holds the settings of SQL92 filters.
type Filters struct{}

func (b *Broker) filterKeys() table {
	return slices.Concat(
		lack("SQL filters", `
			bitMapLengthConsumeQueueExt=64 enableCalcFilterBitMap=false enableConsumeQueueExt=false
			enablePropertyFilter=false expectConsumerNumUseFilter=32 filterDataCleanTimeSpan=86400000
			filterServerNums=0 filterSupportRetry=false mappedFileSizeConsumeQueueExt=50331648
			maxErrorRateOfBloomFilter=20`),
	)
}
