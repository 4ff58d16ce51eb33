// Package traffic says what the events of a capture mean in RocketMQ's terms: which
// request a frame belongs to, whether it failed, and which messages it carries.
package traffic

import (
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// MaxParsed limits a JSON body that is opened, as its tree is many times its size.
const MaxParsed = 4 << 20

// shortNames are the long names of the fields 'a' to 'n' of a short send.
var shortNames = [...]string{
	"producerGroup", "topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag", "bornTimestamp",
	"flag", "properties", "reconsumeTimes", "unitMode", "maxReconsumeTimes", "batch", "bname",
}

// IsSend reports whether a frame is a send of any form.
func IsSend(f *protocol.Frame) bool {
	switch f.Code {
	case protocol.SendMessage, protocol.SendMessageV2, protocol.SendBatchMessage, protocol.SendReplyMessage,
		protocol.SendReplyMessageV2, protocol.PushReplyMessageToClient:
		return !f.IsResponse()
	}
	return false
}

// IsPull reports whether a frame is a pull of either code.
func IsPull(f *protocol.Frame) bool {
	return !f.IsResponse() && (f.Code == protocol.PullMessage || f.Code == protocol.LitePullMessage)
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

// Number returns the value of a numeric field, or 0.
func Number(f *protocol.Frame, name string) int64 {
	n, _ := protocol.ParseInt(Field(f, name))
	return n
}

// Asked returns the request that an event is, answers or is about, or nil. A gRPC call has none.
func Asked(e *capture.Event) *protocol.Frame {
	switch {
	case e.Request != nil:
		return e.Request.Frame
	case e.Frame != nil && !e.Frame.IsResponse():
		return e.Frame
	}
	return nil
}

// RequestName returns the name of a request of either protocol.
func RequestName(request *capture.Event) string {
	if request.Call != nil {
		return request.Call.Method
	}
	return request.Frame.Name()
}

// IsRequest reports whether the event is a request with that code.
func IsRequest(e *capture.Event, code protocol.Code) bool {
	return e.Frame != nil && !e.Frame.IsResponse() && e.Frame.Code == code
}

// Answers reports whether the event is the reply to a request with that code.
func Answers(e *capture.Event, code protocol.Code) bool {
	return e.Frame != nil && e.Request != nil && e.Request.Frame.Code == code
}

// Unmarshal reads a frame's JSON body, and reports whether it could.
func Unmarshal(f *protocol.Frame, v any) bool {
	return len(f.Body) > 0 && len(f.Body) <= MaxParsed && fastjson.Unmarshal(f.Body, v) == nil
}

// Clip returns text from the capture at a length that a table can afford.
func Clip[T ~string | ~[]byte](text T) string {
	const maxName = 300 // above any valid topic or group
	return strings.Clone(string(text[:min(len(text), maxName)]))
}
