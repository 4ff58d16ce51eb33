package traffic

import (
	"bytes"
	"iter"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A Message is a message inside a frame.
type Message struct {
	Record     message.View // nil unless a broker has stored it
	SysFlag    message.SysFlag
	Flag       int32
	Body       []byte
	Properties message.Properties
	Err        error // why Body is no message
}

func stored(v message.View) Message {
	return Message{Record: v, SysFlag: v.SysFlag(), Body: v.Body(), Properties: v.Properties()}
}

// IsBatch reports whether a frame is a send of several messages.
func IsBatch(f *protocol.Frame) bool {
	return IsSend(f) && bytes.EqualFold(Field(f, "batch"), []byte("true"))
}

// HasRecords tells by content, so that it also knows a reply whose request is missing.
func HasRecords(f *protocol.Frame) bool {
	return startsWithRecord(f.Body) && !IsSend(f)
}

func startsWithRecord(b []byte) bool { return len(b) >= 8 && string(b[4:7]) == "\xda\xa3\x20" }

// Messages yields the messages of a send, a batch, a delivery, a transfer to a slave or a
// push to a follower. If a body does not end with a whole message, the last has the error.
func Messages(e *capture.Event) iter.Seq[Message] {
	return func(yield func(Message) bool) {
		f := e.Frame
		switch {
		case f == nil:
			for _, v := range e.Records {
				if !yield(stored(v)) {
					return
				}
			}
		case Push(e) != nil:
			for entry := range Push(e).Entries.All() {
				if m, found := EntryMessage(entry); found && (!yield(m) || m.Err != nil) {
					return
				}
			}
		case HasRecords(f):
			for rest := f.Body; len(rest) > 0; {
				v, err := message.Parse(rest)
				if err != nil {
					yield(Message{Body: rest, Err: err})
					return
				}
				if rest = rest[len(v):]; !yield(stored(v)) {
					return
				}
			}
		case IsBatch(f):
			Items(f.Body)(yield)
		case IsSend(f):
			yield(Message{SysFlag: message.SysFlag(Number(f, "sysFlag")), Body: f.Body, Properties: Field(f, "properties")})
		}
	}
}

// Items yields the messages in the body of a batch.
func Items(batch []byte) iter.Seq[Message] {
	return func(yield func(Message) bool) {
		for len(batch) > 0 {
			item, rest, err := message.NextItem(batch)
			if err != nil {
				yield(Message{Body: batch, Err: err})
				return
			}
			if batch = rest; !yield(Message{Flag: item.Flag, Body: item.Body, Properties: item.Properties}) {
				return
			}
		}
	}
}
