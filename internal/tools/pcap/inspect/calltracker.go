package inspect

import (
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// callStep is step for gRPC. Its message id is the property UNIQ_KEY of the remoting
// protocol, and every call about a message has it.
func (t *tracker) callStep(e *capture.Event) string {
	if e.Call.Reply {
		return t.callReply(e)
	}
	step, found := "", false
	switch m := traffic.Said[proto.Message](e).(type) {
	case *messaging.SendMessageRequest:
		step, found = "sent", t.carries(e.Call)
	case *messaging.AckMessageRequest:
		step = "acknowledged"
		found = slices.ContainsFunc(m.GetEntries(), func(entry *messaging.AckMessageEntry) bool { return t.ids[entry.GetMessageId()] })
	case *messaging.ChangeInvisibleDurationRequest:
		step, found = "put off", t.ids[m.GetMessageId()]
	case *messaging.ForwardMessageToDeadLetterQueueRequest:
		step, found = "sent back", t.ids[m.GetMessageId()]
	case *messaging.EndTransactionRequest:
		step, found = resolution(m), t.ids[m.GetMessageId()]
	case *messaging.RecallMessageRequest:
		step, found = "recalled", t.recalls(m.GetRecallHandle())
	case *messaging.TelemetryCommand:
		step, found = "checked back", t.carries(e.Call)
		if m.GetVerifyMessageCommand() != nil {
			step = "delivered"
		}
	}
	if !found {
		return ""
	}
	return step
}

func resolution(m *messaging.EndTransactionRequest) string {
	switch m.GetResolution() {
	case messaging.TransactionResolution_COMMIT:
		return "committed"
	case messaging.TransactionResolution_ROLLBACK:
		return "rolled back"
	}
	return "left open"
}

func (t *tracker) callReply(e *capture.Event) (step string) {
	switch request := traffic.Said[proto.Message](e.Request).(type) {
	case *messaging.ForwardMessageToDeadLetterQueueRequest:
		if t.ids[request.GetMessageId()] && e.Call.Status().GetCode() == messaging.Code_OK {
			return "dead letter"
		}
	case *messaging.SendMessageRequest:
		return t.callSent(e, request)
	}
	for m := range traffic.Carried(e.Call) {
		switch {
		case !t.isCarried(m):
		case m.GetSystemProperties().GetDeliveryAttempt() > 1:
			step = "redelivered"
		default:
			step = "delivered"
		}
	}
	for _, entry := range traffic.Said[*messaging.SendMessageResponse](e).GetEntries() { // its request is not in the capture
		if t.ids[entry.GetMessageId()] && traffic.IsKept(entry.GetStatus().GetCode()) {
			step = "stored"
		}
	}
	return step
}

func (t *tracker) callSent(e *capture.Event, request *messaging.SendMessageRequest) (step string) {
	entries := traffic.Said[*messaging.SendMessageResponse](e).GetEntries()
	for i, m := range request.GetMessages() {
		status := e.Call.Status()
		if len(entries) == len(request.GetMessages()) { // Java answers a batch with one entry
			status = entries[i].GetStatus()
		}
		switch {
		case !t.isCarried(m):
		case traffic.IsKept(status.GetCode()):
			step = "stored"
		case traffic.Failed(e):
			step = "refused"
		}
	}
	return step
}

func (t *tracker) carries(c *capture.Call) (found bool) {
	for m := range traffic.Carried(c) {
		found = t.isCarried(m) || found
	}
	return found
}

// isCarried is [tracker.is] for gRPC. A delivery's store host and receipt handle make its offset id.
func (t *tracker) isCarried(m *messaging.Message) bool {
	system := m.GetSystemProperties()
	var offsetID []byte
	if host, err := netip.ParseAddrPort(system.GetStoreHost()); err == nil {
		if handle, err := messaging.ParseHandle(system.GetReceiptHandle()); err == nil && handle.LogOffset >= 0 {
			offsetID = message.OffsetID{Host: host, LogOffset: handle.LogOffset}.AppendTo(nil)
		}
	}
	found := t.ids[system.GetMessageId()] || t.ids[string(offsetID)] || t.ids[system.GetDeadLetterQueue().GetMessageId()] ||
		slices.ContainsFunc(system.GetKeys(), func(key string) bool { return slices.Contains(t.keys, key) })
	if found {
		t.learn([]byte(system.GetMessageId()))
		t.learnOffsetID(offsetID)
	}
	return found
}
