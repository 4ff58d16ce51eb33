package body

import "github.com/goddard-mq/goddard/protocol/fastjson"

// TimerMetrics is config/timermetrics, and the reply to GET_TIMER_METRICS.
type TimerMetrics struct {
	DataVersion DataVersion           `fastjson:"dataVersion"`
	Topics      map[string]TimerCount `fastjson:"timingCount"`
	Unknown     []fastjson.Member     `fastjson:",unknown"`
}

// TimerCount is how many timer messages wait for a topic, and when that last changed.
type TimerCount struct {
	Count int64 `fastjson:"count"`
	Time  int64 `fastjson:"timeStamp"`
}
