package proxied

// A client that makes the calls of an SDK.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

type sdk struct {
	t    *testing.T
	host netip.Addr
	id   string
	conn *grpc.ClientConn
	// ctx has the client's metadata, and ends when the client vanishes.
	ctx     context.Context
	vanish  func()
	running sync.WaitGroup
	sent    int
}

func (c *cluster) newSDK() *sdk { return c.sdkAt(c.front.at(8081)) }

func (c *cluster) sdkAt(addr string, options ...grpc.DialOption) *sdk {
	s := &sdk{t: c.t, host: c.newHost()}
	s.id = "sdk@" + s.host.String()
	conn, err := grpc.NewClient("passthrough:///"+addr, append([]grpc.DialOption{
		grpc.WithContextDialer(c.network.Start(s.host).Dial), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(130 << 20)),
	}, options...)...)
	require.NoError(c.t, err)
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(context.Background(), pb.ClientIDKey, s.id, pb.LanguageKey, "GO"))
	s.conn, s.ctx = conn, ctx
	s.vanish = func() {
		_ = conn.Close()
		cancel()
		s.running.Wait()
	}
	c.t.Cleanup(s.vanish)
	return s
}

func call[Reply any](s *sdk, method string, req any) *Reply {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.ctx, 3*time.Second)
	defer cancel()
	resp := new(Reply)
	require.NoError(s.t, s.conn.Invoke(ctx, pb.Path(method), req, resp, grpc.WaitForReady(true)))
	return resp
}

func requireCode(t *testing.T, want pb.Code, got *pb.Status, words ...string) {
	t.Helper()
	require.Equal(t, want.String(), got.GetCode().String(), got.GetMessage())
	for _, word := range words {
		require.Contains(t, got.GetMessage(), word)
	}
}

func named(name string) *pb.Resource { return &pb.Resource{Name: name} }

func (s *sdk) route(topic string) *pb.QueryRouteResponse {
	return call[pb.QueryRouteResponse](s, "QueryRoute", &pb.QueryRouteRequest{Topic: named(topic)})
}

func (s *sdk) message(topic, text string, changes ...func(*pb.Message)) *pb.Message {
	s.sent++
	m := &pb.Message{Topic: named(topic), Body: []byte(text), SystemProperties: &pb.SystemProperties{MessageId: fmt.Sprintf("%X%04d", s.host.As4(), s.sent)}}
	for _, change := range changes {
		change(m)
	}
	return m
}

func inGroup(name string) func(*pb.Message) {
	return func(m *pb.Message) { m.SystemProperties.MessageGroup = &name }
}

func tagged(tag string) func(*pb.Message) {
	return func(m *pb.Message) { m.SystemProperties.Tag = &tag }
}

func half(m *pb.Message) { m.SystemProperties.MessageType = pb.MessageType_TRANSACTION }

func (s *sdk) trySend(messages ...*pb.Message) *pb.SendMessageResponse {
	s.t.Helper()
	return call[pb.SendMessageResponse](s, "SendMessage", &pb.SendMessageRequest{Messages: messages})
}

func (s *sdk) send(topic, text string, changes ...func(*pb.Message)) *pb.SendResultEntry {
	s.t.Helper()
	resp := s.trySend(s.message(topic, text, changes...))
	requireCode(s.t, pb.Code_OK, resp.Status)
	require.Len(s.t, resp.Entries, 1)
	return resp.Entries[0]
}

// A receiver is one group's reading of a topic.
type receiver struct {
	*sdk
	group, topic string
	isPush       bool
	filter       *pb.FilterExpression
}

func (s *sdk) simple(group, topic string) *receiver {
	return &receiver{sdk: s, group: group, topic: topic}
}

// push keeps the client alive as an SDK does, with a heartbeat and a telemetry stream.
func (s *sdk) push(group, topic string) *receiver {
	r := &receiver{sdk: s, group: group, topic: topic, isPush: true}
	s.running.Go(func() {
		for s.ctx.Err() == nil {
			if stream, err := s.conn.NewStream(s.ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, pb.Path("Telemetry")); err == nil {
				for err = stream.SendMsg(settingsCommand(r.settings())); err == nil; {
					err = stream.RecvMsg(new(pb.TelemetryCommand))
				}
			}
			s.sleep(time.Second)
		}
	})
	s.running.Go(func() {
		for s.sleep(10 * time.Second) {
			ctx, cancel := context.WithTimeout(s.ctx, 3*time.Second)
			_ = s.conn.Invoke(ctx, pb.Path("Heartbeat"), &pb.HeartbeatRequest{Group: named(group), ClientType: pb.ClientType_PUSH_CONSUMER}, new(pb.HeartbeatResponse))
			cancel()
		}
	})
	return r
}

func (s *sdk) sleep(d time.Duration) (alive bool) {
	select {
	case <-s.ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (r *receiver) request(wait time.Duration) *pb.ReceiveMessageRequest {
	req := &pb.ReceiveMessageRequest{
		Group: named(r.group), MessageQueue: &pb.MessageQueue{Topic: named(r.topic), Id: -1, Broker: &pb.Broker{Name: "broker-a"}},
		FilterExpression: r.filter, BatchSize: 32, AutoRenew: r.isPush, LongPollingTimeout: durationpb.New(wait),
	}
	if !r.isPush {
		req.InvisibleDuration = durationpb.New(10 * time.Second)
	}
	return req
}

func (s *sdk) tryReceive(ctx context.Context, req *pb.ReceiveMessageRequest) (status *pb.Status, messages []*pb.Message, err error) {
	stream, err := s.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, pb.Path("ReceiveMessage"), grpc.WaitForReady(true))
	if err != nil {
		return nil, nil, err
	}
	for err = stream.SendMsg(req); err == nil; {
		resp := new(pb.ReceiveMessageResponse)
		err = stream.RecvMsg(resp)
		if resp.GetStatus() != nil {
			status = resp.GetStatus()
		} else if resp.GetMessage() != nil {
			messages = append(messages, resp.GetMessage())
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return status, messages, err
}

func (s *sdk) receiveWith(req *pb.ReceiveMessageRequest) (*pb.Status, []*pb.Message) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.ctx, req.LongPollingTimeout.AsDuration()+3*time.Second)
	defer cancel()
	status, messages, err := s.tryReceive(ctx, req)
	require.NoError(s.t, err)
	return status, messages
}

func (r *receiver) receive(wait time.Duration) []*pb.Message {
	r.t.Helper()
	status, messages := r.receiveWith(r.request(wait))
	if len(messages) == 0 {
		requireCode(r.t, pb.Code_MESSAGE_NOT_FOUND, status)
	} else {
		requireCode(r.t, pb.Code_OK, status)
	}
	return messages
}

func (r *receiver) one(wait time.Duration) *pb.Message {
	r.t.Helper()
	messages := r.receive(wait)
	require.Len(r.t, messages, 1)
	return messages[0]
}

// drain acknowledges all that comes within a time, and returns the bodies.
func (r *receiver) drain(d time.Duration) (bodies []string) {
	r.t.Helper()
	for end := time.Now().Add(d); time.Until(end) > time.Second; {
		for _, m := range r.receive(min(time.Until(end), 20*time.Second)) {
			bodies = append(bodies, string(m.Body))
			requireCode(r.t, pb.Code_OK, r.ack(handleOf(m)))
		}
	}
	return bodies
}

func handleOf(m *pb.Message) string { return m.SystemProperties.GetReceiptHandle() }

func (r *receiver) ack(handle string) *pb.Status {
	r.t.Helper()
	req := &pb.AckMessageRequest{Group: named(r.group), Topic: named(r.topic), Entries: []*pb.AckMessageEntry{{ReceiptHandle: handle}}}
	return call[pb.AckMessageResponse](r.sdk, "AckMessage", req).Status
}

func (r *receiver) change(handle string, d time.Duration) string {
	r.t.Helper()
	req := &pb.ChangeInvisibleDurationRequest{Group: named(r.group), Topic: named(r.topic), ReceiptHandle: handle, InvisibleDuration: durationpb.New(d)}
	resp := call[pb.ChangeInvisibleDurationResponse](r.sdk, "ChangeInvisibleDuration", req)
	requireCode(r.t, pb.Code_OK, resp.Status)
	return resp.ReceiptHandle
}

func (r *receiver) deadLetter(handle string) *pb.Status {
	req := &pb.ForwardMessageToDeadLetterQueueRequest{Group: named(r.group), Topic: named(r.topic), ReceiptHandle: handle}
	return call[pb.ForwardMessageToDeadLetterQueueResponse](r.sdk, "ForwardMessageToDeadLetterQueue", req).Status
}

func (r *receiver) settings() *pb.Settings {
	kind := pb.ClientType_SIMPLE_CONSUMER
	if r.isPush {
		kind = pb.ClientType_PUSH_CONSUMER
	}
	return &pb.Settings{ClientType: &kind, PubSub: &pb.Settings_Subscription{Subscription: &pb.Subscription{
		Group: named(r.group), Subscriptions: []*pb.SubscriptionEntry{{Topic: named(r.topic), Expression: r.filter}},
	}}}
}

func producerOf(topics ...string) *pb.Settings {
	publishing := new(pb.Publishing)
	for _, topic := range topics {
		publishing.Topics = append(publishing.Topics, named(topic))
	}
	return &pb.Settings{ClientType: pb.ClientType_PRODUCER.Enum(), PubSub: &pb.Settings_Publishing{Publishing: publishing}}
}

func settingsCommand(settings *pb.Settings) *pb.TelemetryCommand {
	return &pb.TelemetryCommand{Command: &pb.TelemetryCommand_Settings{Settings: settings}}
}

type telemetry struct {
	t *testing.T
	grpc.ClientStream
}

func (s *sdk) openTelemetry() telemetry {
	stream, err := s.conn.NewStream(s.ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, pb.Path("Telemetry"), grpc.WaitForReady(true))
	require.NoError(s.t, err)
	return telemetry{s.t, stream}
}

func (st telemetry) next() *pb.TelemetryCommand {
	st.t.Helper()
	defer time.AfterFunc(5*time.Minute, func() { _ = st.CloseSend() }).Stop()
	command := new(pb.TelemetryCommand)
	require.NoError(st.t, st.RecvMsg(command))
	return command
}

func (st telemetry) declare(settings *pb.Settings) *pb.TelemetryCommand {
	st.t.Helper()
	require.NoError(st.t, st.SendMsg(settingsCommand(settings)))
	return st.next()
}
