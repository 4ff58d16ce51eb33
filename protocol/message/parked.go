package message

// The system topics in which messages wait, besides ScheduleTopic.
const (
	TimerTopic     = "rmq_sys_wheel_timer"
	HalfTopic      = "RMQ_SYS_TRANS_HALF_TOPIC"
	AbandonedTopic = "TRANS_CHECK_MAX_TIME_TOPIC"
)

// Properties that a broker adds. The first two are also fields of a send's reply.
const (
	PropRegion  = "MSG_REGION"
	PropTraceOn = "TRACE_ON"
	// PropWaitsSince is when a parked record began to wait, where its store time does not say.
	PropWaitsSince = "GODDARD_WAITS_SINCE"
)

// IsParked reports whether the record waits in a system topic, on its way to another.
func (r *Record) IsParked() bool {
	switch r.Topic {
	case ScheduleTopic, TimerTopic, HalfTopic, AbandonedTopic:
		return true
	}
	return false
}
