package clients

import (
	"context"
	"net/netip"

	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// A Peer is what the broker asks of a client. Each front end has its own, and one value
// stands for one connection. Only the methods that take a context wait for the client.
type Peer interface {
	RemoteAddr() netip.AddrPort

	// Rebalance has a consumer share its group's queues out again.
	Rebalance(group string) error
	// ResetOffsets has a consumer move its own offsets.
	ResetOffsets(*OffsetReset) error
	// Offsets returns those that a consumer holds in a topic.
	Offsets(ctx context.Context, group, topic string) (map[body.MessageQueue]int64, error)
	// RunningInfo asks a consumer for its state.
	RunningInfo(ctx context.Context, params []Param) (*Answer, error)
	// ConsumeDirectly has a consumer consume one message, and say how that went.
	ConsumeDirectly(ctx context.Context, params []Param, m *DirectMessage) (*Answer, error)

	// CheckTransaction has a producer end a transaction, if it knows the outcome.
	CheckTransaction(*txn.Check) error
	// PushReply gives a producer the reply to its request.
	PushReply(ctx context.Context, reply *Reply) error
}

// An OffsetReset is where a group is to go on in a topic.
type OffsetReset struct {
	Group, Topic string
	Time         int64
	Offsets      map[body.MessageQueue]int64
	Language     protocol.Language // the operator's
}

// A Param is a named value that the broker passes between an operator and a consumer, unread.
type Param struct{ Name, Value string }

// An Answer is a consumer's, for the operator who asked.
type Answer struct {
	Code     protocol.Code
	Remark   []byte
	Language protocol.Language
	Params   []Param
	Body     []byte
}

// A DirectMessage is a stored record that a consumer is to consume once.
type DirectMessage struct {
	Record *store.Records
	// Each of these is nil if the broker does not know the topic or the group.
	TopicSysFlag, GroupSysFlag *int32
}

// A Reply is a responder's message as it was sent, with the host and time of the broker that passes it on.
type Reply struct {
	message.Record
	ProducerGroup  []byte
	Template       []byte
	TemplateQueues int32
	UnitMode       bool
}
