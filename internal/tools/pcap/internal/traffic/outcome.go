package traffic

import (
	"bytes"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// Failed reports whether an event is a reply that tells of an error. Codes that
// only say "nothing yet" are none.
func Failed(e *capture.Event) bool {
	if e.Call != nil {
		return !e.FromClient && callFailed(e)
	}
	if e.Frame == nil || !e.Frame.IsResponse() {
		return false
	}
	if e.DLedger != nil {
		return memberRefused(e)
	}
	switch e.Frame.Code {
	case protocol.Success, protocol.PullNotFound, protocol.PullRetryImmediately, protocol.PollingTimeout:
		return false
	case protocol.QueryNotFound:
		return !Answers(e, protocol.QueryConsumerOffset)
	}
	return true
}

// IsStored reports whether the reply to a send says that the broker has the message.
func IsStored(reply *protocol.Frame) bool {
	switch reply.Code {
	case protocol.Success, protocol.FlushDiskTimeout, protocol.SlaveNotAvailable, protocol.FlushSlaveTimeout:
		return true
	}
	return false
}

// GivesUp reports whether a request, if it succeeds, makes a dead letter. For a
// message that is sent back by its offset, retries says how often it had been retried.
func GivesUp(request *protocol.Frame, retries int64) bool {
	limit, stated := protocol.ParseInt(Field(request, "maxReconsumeTimes"))
	if !stated {
		limit = 16 // a group's default
	}
	if request.Code == protocol.ConsumerSendMsgBack {
		return Number(request, "delayLevel") < 0 || retries >= limit
	}
	topic := Field(request, "topic")
	return IsSend(request) && (bytes.HasPrefix(topic, []byte(message.DeadLetterPrefix)) ||
		bytes.HasPrefix(topic, []byte(message.RetryPrefix)) && Number(request, "reconsumeTimes") > limit)
}

// Hold returns how long a request asks the server to wait for a message.
func Hold(request *protocol.Frame) time.Duration {
	const day = 24 * 3600 * 1000
	var millis int64
	switch request.Code {
	case protocol.PullMessage, protocol.LitePullMessage:
		if Number(request, "sysFlag")&header.PullMayWait != 0 {
			millis = Number(request, "suspendTimeoutMillis")
		}
	case protocol.PopMessage, protocol.Notification, protocol.PopLiteMessage:
		millis = Number(request, "pollTime")
	}
	return time.Duration(min(max(millis, 0), day)) * time.Millisecond
}

// HoldOf is Hold for a request of either protocol.
func HoldOf(request *capture.Event) time.Duration {
	if request.Call == nil {
		return Hold(request.Frame)
	}
	if request.Call.Method != "ReceiveMessage" {
		return 0
	}
	// Java's proxy waits for 5 s at least. An old SDK names no time, and is then held for up to 20 s.
	if poll := Said[*messaging.ReceiveMessageRequest](request).GetLongPollingTimeout(); poll != nil {
		return min(max(poll.AsDuration(), 5*time.Second), 24*time.Hour)
	}
	return 20 * time.Second
}

// Overdue reports whether an event tells of a request that should have had its
// reply, rather than of one that the end of the capture or its own sender cut short.
func Overdue(e *capture.Event) bool {
	// Clients wait 3 s by default, and Java looks for expired long polls every 5 s.
	const timeout, pollCheck = 3 * time.Second, 5 * time.Second
	if e.Kind != capture.Unanswered || e.Why == capture.OverLimit {
		return false
	}
	if request := e.Request.Frame; request != nil && request.Code == protocol.EndTransaction { // Go does not mark it as one-way
		return false
	}
	if e.Dropped {
		return true
	}
	// A gRPC client resets a call at its deadline, which began a little before the request was sent.
	if call := e.Request.Call; call != nil && call.Method != "Telemetry" && call.Headers.Timeout() > 0 && e.Latency() >= call.Headers.Timeout()*19/20 {
		return true
	}
	if hold := HoldOf(e.Request); hold > 0 {
		return e.Latency() > hold+pollCheck+timeout
	}
	return e.Latency() >= timeout || e.Why == capture.Repeated
}

// WhyUnanswered says why a request has no reply, and who ended its connection.
func WhyUnanswered(e *capture.Event) string {
	verb, closed := map[capture.Reason]string{capture.Finished: "closed", capture.Reset: "reset"}[e.Why]
	switch {
	case e.Why == capture.CallReset && e.Dropped:
		return "the server reset the call with " + e.Detail
	case e.Why == capture.CallReset:
		return "the client reset the call with " + e.Detail
	case !closed:
		return string(e.Why)
	case e.FromClient == e.Dropped:
		return "the server " + verb + " the connection"
	}
	return "the client " + verb + " the connection"
}

// IsError reports whether an event is a failed reply, a lost request or a failed dial.
func IsError(e *capture.Event) bool { return Failed(e) || Overdue(e) || e.Kind == capture.DialFailed }
