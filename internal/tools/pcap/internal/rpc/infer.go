package rpc

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

// A shape is how a call's messages are told from those of other calls.
type shape struct {
	method string
	has    []int // the numbers of the fields that are always there
	// common says that other services' messages may well look the same.
	common bool
}

// The first shape that fits counts, so one that has another's fields and more comes before it.
var (
	requestShapes = [...]shape{
		{method: "SendMessage", has: []int{1}},
		{method: "ReceiveMessage", has: []int{1, 2, 4}},
		{method: "AckMessage", has: []int{1, 2, 3}},
		{method: "ChangeInvisibleDuration", has: []int{1, 2, 3, 4}},
		{method: "ForwardMessageToDeadLetterQueue", has: []int{1, 2, 3, 4}},
		{method: "QueryAssignment", has: []int{1, 2, 3}},
		{method: "QueryRoute", has: []int{1, 2}},
		{method: "EndTransaction", has: []int{1, 2, 3}},
		{method: "Telemetry", has: []int{2}},
		{method: "Telemetry", has: []int{1, 3}},
		{method: "Telemetry", has: []int{1, 4}},
		{method: "SyncLiteSubscription", has: []int{2, 3}, common: true},
		{method: "Heartbeat", has: []int{2}, common: true},
		{method: "RecallMessage", has: []int{1, 2}, common: true},
		{method: "NotifyClientTermination", common: true},
	}
	replyShapes = [...]shape{
		{method: "SendMessage", has: []int{1, 2}},
		{method: "AckMessage", has: []int{1, 2}},
		{method: "QueryRoute", has: []int{1, 2}},
		{method: "QueryAssignment", has: []int{1, 2}},
		{method: "ReceiveMessage", has: []int{2}},
		{method: "ReceiveMessage", has: []int{1, 3}},
		{method: "Telemetry", has: []int{2}},
		{method: "Telemetry", has: []int{5}},
		{method: "Telemetry", has: []int{7}},
		{method: "Telemetry", has: []int{6}, common: true},
		{method: "Telemetry", has: []int{8}, common: true},
		{method: "Telemetry", has: []int{9}, common: true},
	}
)

// Infer tells a call by its messages, for when its path is unknown. trusted says that
// the connection is known to be RocketMQ's. Many replies have nothing but a status, and
// such a one is found with the method "".
func (r *Raw) Infer(fromClient, trusted bool) (method string, found bool) {
	shapes := replyShapes[:]
	if fromClient {
		shapes = requestShapes[:]
	}
	if len(r.messages) == 0 {
		return "", false
	}
	for _, s := range shapes {
		if (trusted || !s.common) && r.fits(s, fromClient) {
			return s.method, true
		}
	}
	var reply messaging.HeartbeatResponse
	if fromClient || proto.Unmarshal(r.messages[0], &reply) != nil {
		return "", false
	}
	code := reply.GetStatus().GetCode()
	return "", code != 0 && messaging.Code_name[int32(code)] != ""
}

func (r *Raw) fits(want shape, fromClient bool) bool {
	if len(r.messages) > 1 && !Method(want.method).IsStreamingServer() {
		return false
	}
	var s survey
	for _, data := range r.messages {
		s.message(data, typeOf(want.method, fromClient), true)
	}
	if s.strange || s.fields > maxFields || slices.ContainsFunc(want.has, func(number int) bool { return s.top>>number&1 == 0 }) {
		return false
	}
	body := r.Decode(want.method, fromClient)
	return len(body.Messages) == len(r.messages) && !slices.ContainsFunc(body.Messages, lacksID)
}

// lacksID rules out what has only the outline of a send or a delivery.
func lacksID(m proto.Message) bool {
	var messages []*messaging.Message
	switch m := m.(type) {
	case *messaging.SendMessageRequest:
		messages = m.GetMessages()
	case *messaging.ReceiveMessageResponse:
		if m.GetMessage() != nil {
			messages = append(messages, m.GetMessage())
		}
	}
	return slices.ContainsFunc(messages, func(m *messaging.Message) bool { return m.GetSystemProperties().GetMessageId() == "" })
}
