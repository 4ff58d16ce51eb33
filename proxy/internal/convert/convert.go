// Package convert turns the messages of gRPC into stored ones, and back. The stored form
// is that of Java's proxy, so each protocol's consumers can read the other's messages.
package convert

import (
	"strings"

	"github.com/goddard-mq/goddard/protocol/message"
)

// The properties that only proxies write or read.
const (
	propMessageGroup  = "__SHARDINGKEY"
	propTraceContext  = "TRACE_CONTEXT"
	propBornHost      = "__BORNHOST"
	propBornTime      = "BORN_TIMESTAMP"
	propReconsumeTime = "RECONSUME_TIME"
	propImmunity      = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	propDeadTopic     = "DLQ_ORIGIN_TOPIC"
	propDeadID        = "DLQ_ORIGIN_MESSAGE_ID"
)

// isReserved reports whether a property is the system's. A producer may not set it, and a
// consumer does not see it among the user's.
func isReserved(name string) bool {
	switch name {
	case message.PropKeys, message.PropTags, message.PropUniqKey, message.PropWait, message.PropCluster, message.PropRegion, message.PropTraceOn,
		message.PropRealTopic, message.PropRealQueue, message.PropRetryTopic, message.PropOriginID, message.PropProducerGroup,
		message.PropDelayLevel, message.PropTimerDelaySec, message.PropTimerDelayMs, message.PropTimerDeliverMs,
		message.PropTransaction, message.PropPopHandle, message.PropPriority, message.PropLiteTopic,
		propBornHost, propBornTime, propReconsumeTime, propDeadTopic, propDeadID,
		"TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", "TIMER_ROLL_TIMES", "TIMER_OUT_MS", "TIMER_DEL_UNIQKEY", "TIMER_DELAY_LEVEL",
		"MIN_OFFSET", "MAX_OFFSET", "MAX_RECONSUME_TIMES", "CONSUME_START_TIME", "POP_CK_OFFSET", "1ST_POP_TIME",
		"CORRELATION_ID", "REPLY_TO_CLIENT", "TTL", "ARRIVE_TIME", "PUSH_REPLY_TIME", "MSG_TYPE",
		"TRAN_PREPARED_QUEUE_OFFSET", "INNER_MULTI_QUEUE_OFFSET", "DUP_INFO", "EXTEND_UNIQ_INFO", "INSTANCE_ID",
		"ORIGIN_GROUP", "BUYER_ID", "TRANSFER_FLAG", "CORRECTION_FLAG", "MQ2_FLAG", "__CRC32#":
		return true
	}
	return strings.HasPrefix(name, "GODDARD_")
}
