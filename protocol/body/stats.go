package body

// Statistic is the reply to request 315.
type Statistic struct {
	Minute StatisticWindow `fastjson:"statsMinute"`
	Hour   StatisticWindow `fastjson:"statsHour"`
	Day    StatisticWindow `fastjson:"statsDay"`
}

// StatisticWindow is a statistic over some time.
type StatisticWindow struct {
	Sum        int64   `fastjson:"sum"`
	PerSecond  float64 `fastjson:"tps"`
	PerRequest float64 `fastjson:"avgpt"`
}
