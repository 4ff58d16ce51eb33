// Package traffic says what the events of a capture mean in RocketMQ's terms: which
// request a frame belongs to, whether it failed, and which messages it carries.
package traffic

import (
	"bytes"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
)

// MaxParsed limits a JSON body that is opened, as its tree is many times its size.
const MaxParsed = 4 << 20

// shortNames are the long names of the fields 'a' to 'n' of a short send.
var shortNames = [...]string{
	"producerGroup", "topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag", "bornTimestamp",
	"flag", "properties", "reconsumeTimes", "unitMode", "maxReconsumeTimes", "batch", "bname",
}

func IsSend(f *protocol.Frame) bool {
	switch f.Code {
	case protocol.SendMessage, protocol.SendMessageV2, protocol.SendBatchMessage, protocol.SendReplyMessage,
		protocol.SendReplyMessageV2, protocol.PushReplyMessageToClient:
		return !f.IsResponse()
	}
	return false
}

// LongName returns a field's name as the long form of a send has it, or "" if it is not short.
func LongName(f *protocol.Frame, key []byte) string {
	if len(key) == 1 && int(key[0]-'a') < len(shortNames) && IsSend(f) {
		return shortNames[key[0]-'a']
	}
	return ""
}

// Field returns the value of a field, by its long name.
func Field(f *protocol.Frame, name string) []byte {
	var letter byte
	if IsSend(f) {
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

func Number(f *protocol.Frame, name string) int64 {
	n, _ := protocol.ParseInt(Field(f, name))
	return n
}

// Asked returns the request that an event is, answers or is about, or nil.
func Asked(e *capture.Event) *protocol.Frame {
	switch {
	case e.Request != nil:
		return e.Request.Frame
	case e.Frame != nil && !e.Frame.IsResponse():
		return e.Frame
	}
	return nil
}

// IsRequest reports whether the event is a request with that code.
func IsRequest(e *capture.Event, code protocol.Code) bool {
	return e.Frame != nil && !e.Frame.IsResponse() && e.Frame.Code == code
}

// Answers reports whether the event is the reply to a request with that code.
func Answers(e *capture.Event, code protocol.Code) bool {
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
		return !Answers(e, protocol.QueryConsumerOffset)
	}
	return true
}

// IsPull reports whether a frame is a pull of either code.
func IsPull(f *protocol.Frame) bool {
	return !f.IsResponse() && (f.Code == protocol.PullMessage || f.Code == protocol.LitePullMessage)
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
	const maySuspend, day = 2, 24 * 3600 * 1000
	var millis int64
	switch request.Code {
	case protocol.PullMessage, protocol.LitePullMessage:
		if Number(request, "sysFlag")&maySuspend != 0 {
			millis = Number(request, "suspendTimeoutMillis")
		}
	case protocol.PopMessage, protocol.Notification, protocol.PopLiteMessage:
		millis = Number(request, "pollTime")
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
	if e.Dropped {
		return true
	}
	if hold := Hold(request); hold > 0 {
		return e.Latency() > hold+pollCheck+timeout
	}
	return e.Latency() >= timeout || e.Why == capture.Repeated
}

// WhyUnanswered says why a request has no reply, and who ended its connection.
func WhyUnanswered(e *capture.Event) string {
	verb, closed := map[capture.Reason]string{capture.Finished: "closed", capture.Reset: "reset"}[e.Why]
	switch {
	case !closed:
		return string(e.Why)
	case e.FromClient == e.Dropped:
		return "the server " + verb + " the connection"
	}
	return "the client " + verb + " the connection"
}

// IsError reports whether an event is a failed reply, a lost request or a failed dial.
func IsError(e *capture.Event) bool { return Failed(e) || Overdue(e) || e.Kind == capture.DialFailed }

// A Message is a message inside a frame.
type Message struct {
	Record     message.View // nil unless a broker has stored it
	SysFlag    message.SysFlag
	Flag       int32
	Body       []byte
	Properties message.Properties
	Err        error // why body is no message
}

func Stored(v message.View) Message {
	return Message{Record: v, SysFlag: v.SysFlag(), Body: v.Body(), Properties: v.Properties()}
}

func IsBatch(f *protocol.Frame) bool {
	return IsSend(f) && bytes.EqualFold(Field(f, "batch"), []byte("true"))
}

// HasRecords tells by content, so that it also knows a reply whose request is missing.
func HasRecords(f *protocol.Frame) bool {
	return len(f.Body) >= 8 && !IsSend(f) && string(f.Body[4:7]) == "\xda\xa3\x20"
}

// Messages yields the messages of a send, a batch, a delivery or a transfer to a
// slave. If a body does not end with a whole message, the last has the error.
func Messages(e *capture.Event) iter.Seq[Message] {
	return func(yield func(Message) bool) {
		f := e.Frame
		switch {
		case f == nil:
			for _, v := range e.Records {
				if !yield(Stored(v)) {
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
				if rest = rest[len(v):]; !yield(Stored(v)) {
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

// Unmarshal reads a frame's JSON body, and reports whether it could.
func Unmarshal(f *protocol.Frame, v any) bool {
	return len(f.Body) > 0 && len(f.Body) <= MaxParsed && fastjson.Unmarshal(f.Body, v) == nil
}

// Heartbeat returns the body of a client's heartbeat, or nil for another event.
func Heartbeat(e *capture.Event) *body.Heartbeat {
	if IsRequest(e, protocol.Heartbeat) {
		if beat := new(body.Heartbeat); Unmarshal(e.Frame, beat) {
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
		return string(Field(e.Frame, "clientID"))
	case protocol.Heartbeat, protocol.LockBatchMQ, protocol.UnlockBatchMQ, protocol.CheckClientConfig, protocol.QueryAssignment:
		Unmarshal(e.Frame, &named)
	}
	return named.InHeartbeat + named.Elsewhere
}

// Subscriptions describes what a consumer asks for, in the same text whatever its order.
func Subscriptions(c *body.ConsumerData) string {
	var list []string
	for _, s := range c.Subscriptions {
		if s.Topic == message.RetryPrefix+c.Group {
			continue
		}
		filter := strings.TrimSpace(s.Expression)
		if s.ExpressionType != body.ExpressionSQL92 {
			tags := strings.Split(filter, "||")
			for i := range tags {
				tags[i] = strings.TrimSpace(tags[i])
			}
			slices.Sort(tags)
			if filter = strings.Join(slices.Compact(tags), "||"); filter == "" {
				filter = "*"
			}
		}
		list = append(list, s.Topic+":"+filter)
	}
	slices.Sort(list)
	return strings.Join(list, ",")
}

// Clip returns text from the capture at a length that a table can afford.
func Clip[T ~string | ~[]byte](text T) string {
	const maxName = 300 // above any valid topic or group
	return strings.Clone(string(text[:min(len(text), maxName)]))
}
