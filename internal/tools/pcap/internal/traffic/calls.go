package traffic

import (
	"iter"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// Said returns the first gRPC message of an event if it is a T, or else nil, which has T's getters.
func Said[T proto.Message](e *capture.Event) (m T) {
	if e != nil && e.Call != nil && len(e.Call.Messages) > 0 {
		m, _ = e.Call.Messages[0].(T)
	}
	return m
}

// Carried yields the messages that a part of a gRPC call sends, delivers or asks about.
func Carried(c *capture.Call) iter.Seq[*messaging.Message] {
	return func(yield func(*messaging.Message) bool) {
		for _, said := range c.Messages {
			var all []*messaging.Message
			switch said := said.(type) {
			case *messaging.SendMessageRequest:
				all = said.GetMessages()
			case *messaging.ReceiveMessageResponse:
				all = append(all, said.GetMessage())
			case *messaging.TelemetryCommand:
				all = append(all, said.GetRecoverOrphanedTransactionCommand().GetMessage(), said.GetVerifyMessageCommand().GetMessage())
			}
			for _, m := range all {
				if m != nil && !yield(m) {
					return
				}
			}
		}
	}
}

// CallTopics yields the topics that a part of a call names. One may come more than once.
func CallTopics(c *capture.Call) iter.Seq[string] {
	return func(yield func(string) bool) {
		var topics []*messaging.Resource
		for m := range Carried(c) {
			topics = append(topics, m.GetTopic())
		}
		for _, said := range c.Messages {
			switch said := said.(type) {
			case interface{ GetTopic() *messaging.Resource }:
				topics = append(topics, said.GetTopic())
			case *messaging.ReceiveMessageRequest:
				topics = append(topics, said.GetMessageQueue().GetTopic())
			case *messaging.TelemetryCommand:
				topics = append(topics, said.GetSettings().GetPublishing().GetTopics()...)
				for _, entry := range said.GetSettings().GetSubscription().GetSubscriptions() {
					topics = append(topics, entry.GetTopic())
				}
			}
		}
		for _, topic := range topics {
			if topic.GetName() != "" && !yield(topic.GetName()) {
				return
			}
		}
	}
}

// CallTopic returns the first topic that an event's call names in it or in its request, or "".
func CallTopic(e *capture.Event) string {
	for _, part := range []*capture.Event{e.Request, e} {
		if part != nil && part.Call != nil {
			for topic := range CallTopics(part.Call) {
				return topic
			}
		}
	}
	return ""
}

// CallGroup returns the consumer group that an event's call names in it or in its request, or "".
func CallGroup(e *capture.Event) string {
	if e.Request != nil {
		e = e.Request
	}
	switch said := Said[proto.Message](e).(type) {
	case interface{ GetGroup() *messaging.Resource }:
		return said.GetGroup().GetName()
	case *messaging.TelemetryCommand:
		return said.GetSettings().GetSubscription().GetGroup().GetName()
	}
	return ""
}

// CallUser returns the access key with which a request is signed, or "".
func CallUser(c *capture.Call) string {
	_, rest, _ := strings.Cut(c.Headers.Get(messaging.AuthorizationKey), "Credential=")
	if end := strings.IndexAny(rest, "/, "); end > 0 {
		return rest[:end]
	}
	return ""
}

// CallRemark returns what the server says of a call's outcome, or "".
func CallRemark(c *capture.Call) string {
	text := c.Headers.Get("grpc-message")
	if text == "" {
		return Outcome(c).GetMessage()
	}
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// Outcome returns a part's status or, where its entries differ, that of the first which failed.
func Outcome(c *capture.Call) *messaging.Status {
	var statuses []*messaging.Status
	for _, said := range c.Messages {
		switch said := said.(type) {
		case *messaging.SendMessageResponse:
			for _, entry := range said.GetEntries() {
				statuses = append(statuses, entry.GetStatus())
			}
		case *messaging.AckMessageResponse:
			for _, entry := range said.GetEntries() {
				statuses = append(statuses, entry.GetStatus())
			}
		}
	}
	failed := slices.IndexFunc(statuses, func(s *messaging.Status) bool { return s != nil && s.GetCode() != messaging.Code_OK })
	if code := c.Status().GetCode(); failed >= 0 && (code == messaging.Code_OK || code == messaging.Code_MULTIPLE_RESULTS) {
		return statuses[failed]
	}
	return c.Status()
}

// callFailed takes a part that the server sent. A receive that finds nothing has not failed.
func callFailed(e *capture.Event) bool {
	c := e.Call
	status := Outcome(c)
	switch {
	case c.GRPCStatus() > 0:
		return true
	case status != nil:
		return status.GetCode() != messaging.Code_OK && status.GetCode() != messaging.Code_MESSAGE_NOT_FOUND
	}
	// Only a call that fails ends without a message, although the trailers that say how may be unknown.
	return c.Reply && c.Ends && c.Size == 0 && c.GRPCStatus() < 0 && e.Why == ""
}

// IsKept reports whether the status of a message that was sent says that the broker has it.
func IsKept(code messaging.Code) bool {
	switch code {
	case messaging.Code_OK, messaging.Code_HA_NOT_AVAILABLE, messaging.Code_MASTER_PERSISTENCE_TIMEOUT, messaging.Code_SLAVE_PERSISTENCE_TIMEOUT:
		return true
	}
	return false
}
