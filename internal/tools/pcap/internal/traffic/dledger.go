package traffic

import (
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/message"
)

// FrameName returns the name of an event's frame. For a DLedger reply that is the outcome in
// its body, since its own code is always the same.
func FrameName(e *capture.Event) string {
	switch d := e.DLedger; {
	case e.Call != nil:
		return e.Call.Name()
	case d == nil || !e.Frame.IsResponse():
		return e.Frame.Name()
	case d.Err != nil:
		return "DLEDGER_REPLY"
	case d.Code == dledger.OK && d.Result.IsKnown():
		return string(d.Result)
	default:
		return d.Code.String()
	}
}

// Push returns the push that an event is, or nil.
func Push(e *capture.Event) *dledger.Push {
	if e == nil || e.DLedger == nil {
		return nil
	}
	return e.DLedger.Push
}

// memberRefused reports whether a DLedger reply tells of an error. The answers that belong to
// every election and every comparison of logs are none.
func memberRefused(e *capture.Event) bool {
	d := e.DLedger
	switch {
	case d.Err != nil:
		return false
	case d.Code == dledger.OK:
		return d.Result == dledger.RejectUnknownLeader || d.Result == dledger.RejectUnexpectedLeader
	case d.Code == dledger.InconsistentState:
		push := Push(e.Request)
		return push == nil || push.Type != dledger.Compare
	}
	return d.Code != dledger.TermNotReady
}

// EntryMessage returns the message in an entry of a broker's ledger. A controller's entries have none.
func EntryMessage(entry dledger.Entry) (m Message, found bool) {
	content := entry.Body()
	if !startsWithRecord(content) {
		return m, false
	}
	v, err := message.Parse(content)
	if err != nil {
		return Message{Body: content, Err: err}, true
	}
	return stored(v), true
}
