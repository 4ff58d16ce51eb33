// Package backend declares what a proxy needs of a broker. The broker in the proxy's own
// process implements it on its core, and the proxy reaches every other by remoting.
//
// The proxy has checked its client's rights before it calls a Broker. An error that is, or
// wraps, a *protocol.Error gives its reason as one of RocketMQ's response codes.
package backend

import (
	"context"
	"net/netip"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// A Broker is the master of one broker group.
type Broker interface {
	// Topic returns a topic's settings.
	Topic(ctx context.Context, name string) (body.TopicConfig, error)
	// Group returns a consumer group's settings, and auto-creates it if the broker does that.
	Group(ctx context.Context, name string) (body.GroupConfig, error)

	// Send stores a message, or several that are packed.
	Send(ctx context.Context, s *Send) (Receipt, error)
	// EndTransaction returns once the outcome is as safe as a send.
	EndTransaction(ctx context.Context, o *Outcome) error
	// Recall cancels a timer message, and returns its id.
	Recall(ctx context.Context, topic, handle string) (string, error)

	// Pop takes messages, and waits for some if there are none. What it has taken it returns,
	// even after ctx has ended, so that the caller can give them back.
	Pop(ctx context.Context, p *Pop) ([]Popped, error)
	// Await waits as Pop does, takes nothing, and reports whether a Pop may find messages.
	Await(ctx context.Context, p *Pop) (bool, error)
	// Ack says that a message need not return.
	Ack(ctx context.Context, of Subscription, h messaging.Handle) error
	// ChangeInvisibility hides a message for a time from now, and returns its new handle.
	// With suspend, its return does not count as an attempt.
	ChangeInvisibility(ctx context.Context, of Subscription, h messaging.Handle, invisible time.Duration, suspend bool) (messaging.Handle, error)
	// DeadLetter copies a message to a group's dead letters. It does not acknowledge it.
	DeadLetter(ctx context.Context, of Subscription, logOffset int64) error

	// View returns the record at an offset of the log.
	View(ctx context.Context, logOffset int64) (message.Record, error)
	// FindHalves returns the half messages that have a message id.
	FindHalves(ctx context.Context, messageID string) ([]message.Record, error)

	// Join makes a client a member of its groups, or keeps it one for the broker's two minutes.
	Join(ctx context.Context, client Client, m *Membership) error
	// Leave ends all of a client's memberships. It does not wait.
	Leave(client Client)
}

// Local is the broker in the proxy's own process.
type Local interface {
	Broker
	// Leads reports whether it is the master of the group with this name, at this moment.
	Leads(brokerName string) bool
}

// A Send is for one queue. Its topic is also its producer group.
type Send struct {
	Topic string
	Queue int32
	// TemplateQueues is how many queues the topic gets, if the send creates it.
	TemplateQueues int32
	// Packed says that Body is several messages, in the form of message.NextItem.
	Packed     bool
	Body       []byte
	Properties message.Properties
	SysFlag    message.SysFlag
	BornTime   int64
	BornHost   netip.AddrPort
}

// Template is the topic whose settings an auto-created one takes.
const Template = "TBW102"

// A Receipt says where a Send's first message is.
type Receipt struct {
	// Status is Success, or says that the message is stored and not as safe as it should be.
	Status                 protocol.Code
	QueueOffset, LogOffset int64
	RecallHandle           string
}

// An Outcome ends a transaction.
type Outcome struct {
	messaging.TransactionID
	Topic, MessageID  string
	Commit, FromCheck bool
}

// A Subscription is a group's reading of a topic.
type Subscription struct{ Group, Topic string }

// A Pop is for all of a topic's queues on one broker.
type Pop struct {
	Subscription
	FilterType, Filter string
	MaxCount           int32
	Invisible, Wait    time.Duration
	Ordered            bool
	AttemptID          string
}

// Popped is a message that a Pop took. After an ordered pop, ReconsumeTimes counts the pops before it.
type Popped struct {
	message.Record
	Handle messaging.Handle
}

// A Membership is what a client produces or consumes.
type Membership struct {
	body.Heartbeat
	Language protocol.Language
}

// A Client is what a broker asks of one of the proxy's clients.
type Client interface {
	Addr() netip.AddrPort
	// CheckTransaction has a producer end a transaction, if it knows the outcome. It waits only
	// for room in the stream of a producer that is reading.
	CheckTransaction(id messaging.TransactionID, half *message.Record) error
	// RunningInfo returns the body of a reply to GET_CONSUMER_RUNNING_INFO.
	RunningInfo(ctx context.Context, withStack bool) ([]byte, error)
	// ConsumeDirectly has a consumer consume one message, and returns the body of a reply
	// to CONSUME_MESSAGE_DIRECTLY.
	ConsumeDirectly(ctx context.Context, record *message.Record) ([]byte, error)
}
