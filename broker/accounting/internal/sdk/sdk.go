// Package sdk makes the calls of RocketMQ's gRPC SDKs, for the accounting tests. It repeats
// nothing and runs no timer, so each test decides when its clients call and what they drop.
package sdk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// A Conn is a client's connection to one proxy, which is made again when it is lost.
type Conn struct {
	clientID string
	conn     *grpc.ClientConn
}

// Dial connects at the first call.
func Dial(clientID, addr string, dial func(context.Context, string) (net.Conn, error)) *Conn {
	retries := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Second, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: 3 * time.Second}
	conn, err := grpc.NewClient("passthrough:///"+addr,
		grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithConnectParams(retries),
		grpc.WithDisableRetry(), grpc.WithReadBufferSize(4<<10), grpc.WithWriteBufferSize(4<<10), grpc.WithStaticStreamWindowSize(1<<20),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(8<<20)))
	if err != nil {
		panic(err) // only the options can be wrong
	}
	return &Conn{clientID, conn}
}

// Close ends the connection without a word to the proxy, as the death of a process does.
func (c *Conn) Close() { _ = c.conn.Close() }

func (c *Conn) signed(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, messaging.ClientIDKey, c.clientID, messaging.LanguageKey, "JAVA")
}

// A Reply is that of any call but the two streams.
type Reply interface {
	proto.Message
	GetStatus() *messaging.Status
}

// Call fills in a reply and returns its status, or nil if there was no reply.
func (c *Conn) Call(ctx context.Context, method string, request proto.Message, reply Reply) *messaging.Status {
	if err := c.conn.Invoke(c.signed(ctx), messaging.Path(method), request, reply); err != nil {
		return nil
	}
	return reply.GetStatus()
}

func (c *Conn) open(ctx context.Context, method string, first proto.Message) (grpc.ClientStream, error) {
	both := &grpc.StreamDesc{ServerStreams: true, ClientStreams: method == "Telemetry"}
	stream, err := c.conn.NewStream(c.signed(ctx), both, messaging.Path(method))
	if err != nil {
		return nil, err
	}
	return stream, stream.SendMsg(first)
}

// Receive returns nothing of a stream that breaks, as the SDKs do.
func (c *Conn) Receive(ctx context.Context, request *messaging.ReceiveMessageRequest) (status *messaging.Status, messages []*messaging.Message) {
	stream, err := c.open(ctx, "ReceiveMessage", request)
	for err == nil {
		var next messaging.ReceiveMessageResponse
		err = stream.RecvMsg(&next)
		if next.GetStatus() != nil {
			status = next.GetStatus()
		}
		if next.GetMessage() != nil {
			messages = append(messages, next.GetMessage())
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, nil
	}
	return status, messages
}

// A Check is the proxy's question about a transaction.
type Check = messaging.RecoverOrphanedTransactionCommand

// Listen sends settings on a Telemetry stream, and passes checks on until the stream ends.
func (c *Conn) Listen(ctx context.Context, settings *messaging.Settings, checked func(*Check)) {
	stream, err := c.open(ctx, "Telemetry", &messaging.TelemetryCommand{Command: &messaging.TelemetryCommand_Settings{Settings: settings}})
	for err == nil {
		var command messaging.TelemetryCommand
		err = stream.RecvMsg(&command)
		if check := command.GetRecoverOrphanedTransactionCommand(); check != nil {
			checked(check)
		}
	}
}

// Named returns a topic or a group.
func Named(name string) *messaging.Resource { return &messaging.Resource{Name: name} }

// ProducerSettings are those of a producer of some topics.
func ProducerSettings(topics []string) *messaging.Settings {
	publishing := new(messaging.Publishing)
	for _, topic := range topics {
		publishing.Topics = append(publishing.Topics, Named(topic))
	}
	return &messaging.Settings{ClientType: messaging.ClientType_PRODUCER.Enum(), PubSub: &messaging.Settings_Publishing{Publishing: publishing}}
}

// A Consumer is what a simple consumer or a push consumer asks for.
type Consumer struct {
	Group, Broker string
	Push          bool
	Topics        []string
	// FilterType is "TAG" or "SQL92".
	FilterType, Filter string
}

func (c *Consumer) filter() *messaging.FilterExpression {
	if c.FilterType == "SQL92" {
		return &messaging.FilterExpression{Type: messaging.FilterType_SQL, Expression: c.Filter}
	}
	return &messaging.FilterExpression{Type: messaging.FilterType_TAG, Expression: c.Filter}
}

// Settings returns the consumer's.
func (c *Consumer) Settings() *messaging.Settings {
	subscription, kind := &messaging.Subscription{Group: Named(c.Group)}, messaging.ClientType_SIMPLE_CONSUMER
	for _, topic := range c.Topics {
		subscription.Subscriptions = append(subscription.Subscriptions, &messaging.SubscriptionEntry{Topic: Named(topic), Expression: c.filter()})
	}
	if c.Push {
		kind = messaging.ClientType_PUSH_CONSUMER
	}
	return &messaging.Settings{ClientType: &kind, PubSub: &messaging.Settings_Subscription{Subscription: subscription}}
}

// Receive returns a request for messages. A push consumer names no invisible time, and has the proxy renew its own.
func (c *Consumer) Receive(topic string, count int32, invisible, wait time.Duration) *messaging.ReceiveMessageRequest {
	request := &messaging.ReceiveMessageRequest{
		Group: Named(c.Group), FilterExpression: c.filter(), BatchSize: count, AutoRenew: c.Push, LongPollingTimeout: durationpb.New(wait),
		MessageQueue: &messaging.MessageQueue{Topic: Named(topic), Id: -1, Broker: &messaging.Broker{Name: c.Broker}},
	}
	if !c.Push {
		request.InvisibleDuration = durationpb.New(invisible)
	}
	return request
}

// Heartbeat is that of the client that has the settings.
func (c *Conn) Heartbeat(ctx context.Context, settings *messaging.Settings) *messaging.Status {
	request := &messaging.HeartbeatRequest{Group: settings.GetSubscription().GetGroup(), ClientType: settings.GetClientType()}
	return c.Call(ctx, "Heartbeat", request, new(messaging.HeartbeatResponse))
}

// Ack acknowledges a message.
func (c *Conn) Ack(ctx context.Context, group string, m *messaging.Message) *messaging.Status {
	entry := &messaging.AckMessageEntry{MessageId: m.SystemProperties.MessageId, ReceiptHandle: m.SystemProperties.GetReceiptHandle()}
	request := &messaging.AckMessageRequest{Group: Named(group), Topic: m.Topic, Entries: []*messaging.AckMessageEntry{entry}}
	return c.Call(ctx, "AckMessage", request, new(messaging.AckMessageResponse))
}

// Hide changes a message's invisible time, and gives it its new handle.
func (c *Conn) Hide(ctx context.Context, group string, m *messaging.Message, invisible time.Duration) *messaging.Status {
	request := &messaging.ChangeInvisibleDurationRequest{
		Group: Named(group), Topic: m.Topic, MessageId: m.SystemProperties.MessageId, ReceiptHandle: m.SystemProperties.GetReceiptHandle(),
		InvisibleDuration: durationpb.New(invisible),
	}
	var reply messaging.ChangeInvisibleDurationResponse
	status := c.Call(ctx, "ChangeInvisibleDuration", request, &reply)
	if status.GetCode() == messaging.Code_OK {
		m.SystemProperties.ReceiptHandle = &reply.ReceiptHandle
	}
	return status
}

// GiveUp makes a message a dead letter.
func (c *Conn) GiveUp(ctx context.Context, group string, m *messaging.Message) *messaging.Status {
	request := &messaging.ForwardMessageToDeadLetterQueueRequest{
		Group: Named(group), Topic: m.Topic, MessageId: m.SystemProperties.MessageId, ReceiptHandle: m.SystemProperties.GetReceiptHandle(),
	}
	return c.Call(ctx, "ForwardMessageToDeadLetterQueue", request, new(messaging.ForwardMessageToDeadLetterQueueResponse))
}

// End commits a transaction or rolls it back.
func (c *Conn) End(ctx context.Context, topic, messageID, transactionID string, commit, fromCheck bool) *messaging.Status {
	request := &messaging.EndTransactionRequest{
		Topic: Named(topic), MessageId: messageID, TransactionId: transactionID,
		Resolution: messaging.TransactionResolution_ROLLBACK, Source: messaging.TransactionSource_SOURCE_CLIENT,
	}
	if commit {
		request.Resolution = messaging.TransactionResolution_COMMIT
	}
	if fromCheck {
		request.Source = messaging.TransactionSource_SOURCE_SERVER_CHECK
	}
	return c.Call(ctx, "EndTransaction", request, new(messaging.EndTransactionResponse))
}

// Recall takes a delayed message back.
func (c *Conn) Recall(ctx context.Context, topic, handle string) *messaging.Status {
	return c.Call(ctx, "RecallMessage", &messaging.RecallMessageRequest{Topic: Named(topic), RecallHandle: handle}, new(messaging.RecallMessageResponse))
}

// Record returns what a message shows of the record that a broker has. Of a message that a group has
// received it also gives the place, which is in the receipt handle.
func Record(m *messaging.Message, group string) (message.Record, error) {
	system := m.GetSystemProperties()
	record := message.Record{
		Topic: m.Topic.GetName(), Body: m.Body, StoreTime: system.GetStoreTimestamp().AsTime().UnixMilli(), ReconsumeTimes: system.GetDeliveryAttempt() - 1,
		Properties: message.AppendProperty(nil, message.PropTags, system.GetTag()),
	}
	for name, value := range m.UserProperties {
		record.Properties = message.AppendProperty(record.Properties, name, value)
	}
	if group == "" {
		return record, nil
	}
	handle, err := messaging.ParseHandle(system.GetReceiptHandle())
	if err == nil && (handle.Queue != system.QueueId || handle.Offset != system.GetQueueOffset()) {
		err = fmt.Errorf("the message at offset %d of queue %d has the handle %v", system.GetQueueOffset(), system.QueueId, handle)
	}
	record.Topic, record.Queue, record.QueueOffset, record.LogOffset = handle.StoredTopic(record.Topic, group), handle.Queue, handle.Offset, handle.LogOffset
	return record, err
}
