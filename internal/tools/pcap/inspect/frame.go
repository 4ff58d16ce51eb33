// Package inspect says what the events of a capture mean: it opens bodies, writes
// events as text or JSON, filters them, follows a message, and sums a capture up.
//
// Whatever it writes is safe to print on a terminal, and has secrets masked
// unless they are asked for.
package inspect

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
)

// maxParsed limits a JSON body that is opened, as its tree is many times its size.
const maxParsed = 4 << 20

// shortNames are the long names of the fields 'a' to 'n' of a short send.
var shortNames = [...]string{
	"producerGroup", "topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag", "bornTimestamp",
	"flag", "properties", "reconsumeTimes", "unitMode", "maxReconsumeTimes", "batch", "bname",
}

func isSend(f *protocol.Frame) bool {
	switch f.Code {
	case protocol.SendMessage, protocol.SendMessageV2, protocol.SendBatchMessage, protocol.SendReplyMessage,
		protocol.SendReplyMessageV2, protocol.PushReplyMessageToClient:
		return !f.IsResponse()
	}
	return false
}

// longName returns a field's name as the long form of a send has it, or "" if it is not short.
func longName(f *protocol.Frame, key []byte) string {
	if len(key) == 1 && int(key[0]-'a') < len(shortNames) && isSend(f) {
		return shortNames[key[0]-'a']
	}
	return ""
}

// field returns the value of a field, by its long name.
func field(f *protocol.Frame, name string) []byte {
	var letter byte
	if isSend(f) {
		if i := slices.Index(shortNames[:], name); i >= 0 {
			letter = 'a' + byte(i)
		}
	}
	for i := len(f.Fields) - 1; i >= 0; i-- {
		if key := f.Fields[i].Key; string(key) == name || letter != 0 && len(key) == 1 && key[0] == letter {
			return f.Fields[i].Value
		}
	}
	return nil
}

func number(f *protocol.Frame, name string) int64 {
	n, _ := protocol.ParseInt(field(f, name))
	return n
}

// asked returns the request that an event is, answers or is about, or nil.
func asked(e *capture.Event) *protocol.Frame {
	switch {
	case e.Request != nil:
		return e.Request.Frame
	case e.Frame != nil && !e.Frame.IsResponse():
		return e.Frame
	}
	return nil
}

// isRequest reports whether the event is a request with that code.
func isRequest(e *capture.Event, code protocol.Code) bool {
	return e.Frame != nil && !e.Frame.IsResponse() && e.Frame.Code == code
}

// answers reports whether the event is the reply to a request with that code.
func answers(e *capture.Event, code protocol.Code) bool {
	return e.Frame != nil && e.Request != nil && e.Request.Frame.Code == code
}

// Failed reports whether an event is a reply that tells of an error. Codes that
// only say "nothing yet" are none.
func Failed(e *capture.Event) bool {
	if e.Frame == nil || !e.Frame.IsResponse() {
		return false
	}
	switch e.Frame.Code {
	case protocol.Success, protocol.PullNotFound, protocol.PullRetryImmediately, protocol.PollingTimeout:
		return false
	case protocol.QueryNotFound:
		return !answers(e, protocol.QueryConsumerOffset)
	}
	return true
}

// Hold returns how long a request asks the server to wait for a message.
func Hold(request *protocol.Frame) time.Duration {
	const maySuspend, day = 2, 24 * 3600 * 1000
	var millis int64
	switch request.Code {
	case protocol.PullMessage, protocol.LitePullMessage:
		if number(request, "sysFlag")&maySuspend != 0 {
			millis = number(request, "suspendTimeoutMillis")
		}
	case protocol.PopMessage, protocol.Notification, protocol.PopLiteMessage:
		millis = number(request, "pollTime")
	}
	return time.Duration(min(max(millis, 0), day)) * time.Millisecond
}

// Overdue reports whether an event tells of a request that should have had its
// reply, rather than of one that the end of the capture or its own sender cut short.
func Overdue(e *capture.Event) bool {
	// Clients wait 3 s by default, and Java looks for expired long polls every 5 s.
	const timeout, pollCheck = 3 * time.Second, 5 * time.Second
	if e.Kind != capture.Unanswered || e.Why == capture.OverLimit {
		return false
	}
	request := e.Request.Frame
	if request.Code == protocol.EndTransaction { // Go does not mark it as one-way
		return false
	}
	if hold := Hold(request); hold > 0 {
		return e.Latency() > hold+pollCheck+timeout
	}
	return e.Latency() >= timeout || e.Dropped || e.Why == capture.Repeated
}

// A carried is a message inside a frame.
type carried struct {
	record     message.View // nil unless a broker has stored it
	sysFlag    message.SysFlag
	flag       int32
	body       []byte
	properties message.Properties
	err        error // why body is no message
}

func stored(v message.View) carried {
	return carried{record: v, sysFlag: v.SysFlag(), body: v.Body(), properties: v.Properties()}
}

func isBatch(f *protocol.Frame) bool {
	return isSend(f) && bytes.EqualFold(field(f, "batch"), []byte("true"))
}

// hasRecords tells by content, so that it also knows a reply whose request is missing.
func hasRecords(f *protocol.Frame) bool {
	return len(f.Body) >= 8 && !isSend(f) && string(f.Body[4:7]) == "\xda\xa3\x20"
}

// messages yields the messages of a send, a batch, a delivery or a transfer to a
// slave. If a body does not end with a whole message, the last has the error.
func messages(e *capture.Event) iter.Seq[carried] {
	return func(yield func(carried) bool) {
		f := e.Frame
		switch {
		case f == nil:
			for _, v := range e.Records {
				if !yield(stored(v)) {
					return
				}
			}
		case hasRecords(f):
			for rest := f.Body; len(rest) > 0; {
				v, err := message.Parse(rest)
				if err != nil {
					yield(carried{body: rest, err: err})
					return
				}
				if rest = rest[len(v):]; !yield(stored(v)) {
					return
				}
			}
		case isBatch(f):
			items(f.Body)(yield)
		case isSend(f):
			yield(carried{sysFlag: message.SysFlag(number(f, "sysFlag")), body: f.Body, properties: field(f, "properties")})
		}
	}
}

func items(batch []byte) iter.Seq[carried] {
	return func(yield func(carried) bool) {
		for len(batch) > 0 {
			item, rest, err := message.NextItem(batch)
			if err != nil {
				yield(carried{body: batch, err: err})
				return
			}
			if batch = rest; !yield(carried{flag: item.Flag, body: item.Body, properties: item.Properties}) {
				return
			}
		}
	}
}

// unmarshal reads a frame's JSON body, and reports whether it could.
func unmarshal(f *protocol.Frame, v any) bool {
	return len(f.Body) > 0 && len(f.Body) <= maxParsed && fastjson.Unmarshal(f.Body, v) == nil
}

// heartbeat returns the body of a client's heartbeat, or nil for another event.
func heartbeat(e *capture.Event) *body.Heartbeat {
	if isRequest(e, protocol.Heartbeat) {
		if beat := new(body.Heartbeat); unmarshal(e.Frame, beat) {
			return beat
		}
	}
	return nil
}

// ClientID returns the id by which a frame's sender names itself, or "".
func ClientID(e *capture.Event) string {
	var named struct {
		InHeartbeat string `fastjson:"clientID"`
		Elsewhere   string `fastjson:"clientId"`
	}
	if e.Frame == nil || e.Frame.IsResponse() {
		return ""
	}
	switch e.Frame.Code {
	case protocol.UnregisterClient:
		return string(field(e.Frame, "clientID"))
	case protocol.Heartbeat, protocol.LockBatchMQ, protocol.UnlockBatchMQ, protocol.CheckClientConfig, protocol.QueryAssignment:
		unmarshal(e.Frame, &named)
	}
	return named.InHeartbeat + named.Elsewhere
}
