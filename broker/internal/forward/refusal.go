package forward

import (
	"bytes"

	"github.com/goddard-mq/goddard/protocol"
)

// notOpen lists the refusals by which a broker says that it is not the master, or not one
// with enough replicas, and has done nothing. The codes alone do not say so: each is also
// given to requests that may have taken effect.
var notOpen = [...]struct {
	code   protocol.Code
	remark string // a part of it
}{
	{protocol.GoAway, ""},
	{protocol.SystemError, "in-sync replicas not enough"},
	// Goddard's.
	{protocol.ServiceNotAvailable, "only a master serves"},
	{protocol.ServiceNotAvailable, "the message was not stored"},
	{protocol.ServiceNotAvailable, "keeps no queue locks"},
	// Java's.
	{protocol.SystemBusy, "[REJECTREQUEST]"},
	{protocol.ServiceNotAvailable, "service not available now"},
	{protocol.SystemError, "no master available"},
	{protocol.SystemError, "slave broker"},
}

func isNotOpen(request protocol.Code, resp *protocol.Frame) bool {
	if resp.Code == protocol.SlaveNotAvailable { // to a send it means that the master has the message
		return request == protocol.EndTransaction || request == protocol.RecallMessage
	}
	for _, refusal := range notOpen {
		if resp.Code == refusal.code && bytes.Contains(resp.Remark, []byte(refusal.remark)) {
			return true
		}
	}
	return false
}

func isSend(code protocol.Code) bool {
	return code == protocol.SendMessage || code == protocol.SendMessageV2 || code == protocol.SendBatchMessage
}
