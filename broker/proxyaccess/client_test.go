package proxyaccess

// A gRPC client that says just what a test wants.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

type client struct {
	t           *testing.T
	conn        *grpc.ClientConn
	id          string
	credentials acl.Credentials
	// metadata has more keys and values. They come first, so they are the ones that count.
	metadata []string
	wait     time.Duration // of a receive
	sent     int
}

// as returns a new client that signs as a user, or with "" signs nothing.
func (c *cluster) as(name string) *client { return c.connect(name, clientHost, "") }

// connect is as, from a host, and with some text before the first byte of HTTP/2.
func (c *cluster) connect(name, host, preamble string) *client {
	dial := c.dialerAt(host)
	conn, err := grpc.NewClient("passthrough:///"+c.proxyAddr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := dial(ctx, addr)
			if err == nil && preamble != "" {
				_, err = io.WriteString(conn, preamble)
			}
			return conn, err
		}))
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	c.clients++
	return &client{t: c.t, conn: conn, id: fmt.Sprint("client-", c.clients), credentials: credentialsOf(name), wait: time.Second}
}

func (c *client) with(edit func(*client)) *client {
	edit(c)
	return c
}

func (c *client) context() context.Context {
	ctx := metadata.AppendToOutgoingContext(c.t.Context(), c.metadata...)
	ctx = metadata.AppendToOutgoingContext(ctx, messaging.ClientIDKey, c.id, messaging.LanguageKey, "GO")
	if c.credentials.AccessKey == "" {
		return ctx
	}
	authorization, date := c.credentials.SignCall(time.Now())
	return metadata.AppendToOutgoingContext(ctx, messaging.AuthorizationKey, authorization, messaging.DateTimeKey, date)
}

type reply interface {
	proto.Message
	GetStatus() *messaging.Status
}

func (c *client) call(method string, req proto.Message, resp reply) *messaging.Status {
	c.t.Helper()
	require.NoError(c.t, c.conn.Invoke(c.context(), messaging.Path(method), req, resp))
	return resp.GetStatus()
}

func (c *client) stream(method string, first proto.Message) grpc.ClientStream {
	stream, err := c.conn.NewStream(c.context(), &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, messaging.Path(method))
	require.NoError(c.t, err)
	if err := stream.SendMsg(first); !errors.Is(err, io.EOF) { // the server may have refused already
		require.NoError(c.t, err)
	}
	return stream
}

func named(name string) *messaging.Resource { return &messaging.Resource{Name: name} }

func (c *client) route(topic string) *messaging.Status {
	return c.call("QueryRoute", &messaging.QueryRouteRequest{Topic: named(topic)}, new(messaging.QueryRouteResponse))
}

func (c *client) message(topic string, kind messaging.MessageType) *messaging.Message {
	c.sent++
	system := &messaging.SystemProperties{MessageId: fmt.Sprint(c.id, "-", c.sent), MessageType: kind}
	if kind == messaging.MessageType_DELAY {
		system.DeliveryTimestamp = timestamppb.New(time.Now().Add(time.Hour))
	}
	return &messaging.Message{Topic: named(topic), SystemProperties: system, Body: []byte("of " + topic)}
}

func (c *client) send(topic string) *messaging.Status {
	return c.call("SendMessage", &messaging.SendMessageRequest{Messages: []*messaging.Message{c.message(topic, messaging.MessageType_NORMAL)}}, new(messaging.SendMessageResponse))
}

// store is a send that must succeed.
func (c *client) store(topic string, kind messaging.MessageType) *messaging.SendResultEntry {
	c.t.Helper()
	resp := new(messaging.SendMessageResponse)
	requireOK(c.t, c.call("SendMessage", &messaging.SendMessageRequest{Messages: []*messaging.Message{c.message(topic, kind)}}, resp))
	return resp.Entries[0]
}

func (c *client) commit(topic, transactionID string) *messaging.Status {
	return c.call("EndTransaction", &messaging.EndTransactionRequest{
		Topic: named(topic), TransactionId: transactionID, Resolution: messaging.TransactionResolution_COMMIT,
	}, new(messaging.EndTransactionResponse))
}

func (c *client) recall(topic, handle string) *messaging.Status {
	return c.call("RecallMessage", &messaging.RecallMessageRequest{Topic: named(topic), RecallHandle: handle}, new(messaging.RecallMessageResponse))
}

// receive returns at most one message, which stays invisible for a minute, or with renew for as long as the client lives.
func (c *client) receive(topic, group string, renew bool) (status *messaging.Status, m *messaging.Message) {
	stream := c.stream("ReceiveMessage", &messaging.ReceiveMessageRequest{
		Group: named(group), MessageQueue: &messaging.MessageQueue{Topic: named(topic), Broker: &messaging.Broker{Name: brokerName(0)}},
		BatchSize: 1, AutoRenew: renew, InvisibleDuration: durationpb.New(time.Minute), LongPollingTimeout: durationpb.New(c.wait),
	})
	require.NoError(c.t, stream.CloseSend())
	for {
		resp := new(messaging.ReceiveMessageResponse)
		err := stream.RecvMsg(resp)
		if errors.Is(err, io.EOF) {
			return status, m
		}
		require.NoError(c.t, err)
		if resp.GetStatus() != nil {
			status = resp.GetStatus()
		} else if resp.GetMessage() != nil {
			m = resp.GetMessage()
		}
	}
}

// handle sends a message, and returns a receipt handle that a group has for the topic.
func (c *client) handle(topic, group string) string {
	c.t.Helper()
	for range 3 { // a new group starts at the end
		c.store(topic, messaging.MessageType_NORMAL)
		if _, m := c.receive(topic, group, false); m != nil {
			return m.SystemProperties.GetReceiptHandle()
		}
	}
	c.t.Fatalf("group %s gets nothing from %s", group, topic)
	return ""
}

func (c *client) ack(topic, group, handle string) *messaging.Status {
	return c.call("AckMessage", &messaging.AckMessageRequest{
		Topic: named(topic), Group: named(group), Entries: []*messaging.AckMessageEntry{{ReceiptHandle: handle}},
	}, new(messaging.AckMessageResponse))
}

func (c *client) hide(topic, group, handle string, invisible time.Duration) *messaging.Status {
	return c.call("ChangeInvisibleDuration", &messaging.ChangeInvisibleDurationRequest{
		Topic: named(topic), Group: named(group), ReceiptHandle: handle, InvisibleDuration: durationpb.New(invisible),
	}, new(messaging.ChangeInvisibleDurationResponse))
}

func (c *client) deadLetter(topic, group, handle string) *messaging.Status {
	return c.call("ForwardMessageToDeadLetterQueue", &messaging.ForwardMessageToDeadLetterQueueRequest{
		Topic: named(topic), Group: named(group), ReceiptHandle: handle,
	}, new(messaging.ForwardMessageToDeadLetterQueueResponse))
}

// heartbeat is a producer's if there is no group.
func (c *client) heartbeat(group string) *messaging.Status {
	req := &messaging.HeartbeatRequest{ClientType: messaging.ClientType_PRODUCER}
	if group != "" {
		req.ClientType, req.Group = messaging.ClientType_PUSH_CONSUMER, named(group)
	}
	return c.call("Heartbeat", req, new(messaging.HeartbeatResponse))
}

func (c *client) terminate(group string) *messaging.Status {
	return c.call("NotifyClientTermination", &messaging.NotifyClientTerminationRequest{Group: named(group)}, new(messaging.NotifyClientTerminationResponse))
}

// declare sends a consumer's settings, or without a group a producer's. It returns the
// answer, and the check-backs that follow.
func (c *client) declare(topic, group string) (*messaging.Status, <-chan *messaging.Message) {
	settings := &messaging.Settings{
		ClientType: new(messaging.ClientType_PRODUCER),
		PubSub:     &messaging.Settings_Publishing{Publishing: &messaging.Publishing{Topics: []*messaging.Resource{named(topic)}}},
	}
	if group != "" {
		settings.ClientType = new(messaging.ClientType_SIMPLE_CONSUMER)
		settings.PubSub = &messaging.Settings_Subscription{Subscription: &messaging.Subscription{
			Group: named(group), Subscriptions: []*messaging.SubscriptionEntry{{Topic: named(topic)}},
		}}
	}
	stream := c.stream("Telemetry", &messaging.TelemetryCommand{Command: &messaging.TelemetryCommand_Settings{Settings: settings}})
	answer := new(messaging.TelemetryCommand)
	require.NoError(c.t, stream.RecvMsg(answer))
	checks := make(chan *messaging.Message, 1000)
	go func() {
		for command := new(messaging.TelemetryCommand); stream.RecvMsg(command) == nil; command = new(messaging.TelemetryCommand) {
			checks <- command.GetRecoverOrphanedTransactionCommand().GetMessage()
		}
	}()
	return answer.Status, checks
}

func requireOK(t *testing.T, status *messaging.Status, about ...any) {
	t.Helper()
	require.Equal(t, messaging.Code_OK, status.GetCode(), "%v %v", status, about)
}

// refused expects a refusal by access control, whose text has a part.
func refused(t *testing.T, status *messaging.Status, part string, about ...any) {
	t.Helper()
	assert.Equal(t, messaging.Code_UNAUTHORIZED, status.GetCode(), "%v %v", status, about)
	assert.Contains(t, status.GetMessage(), part, about...)
	assert.NotContains(t, status.GetMessage(), "-secret")
}
