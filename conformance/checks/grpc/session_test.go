//go:build conformance

package grpc

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/message"
	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

// A session is one client that sends raw requests to a proxy. It notes the replies in a
// transcript, in a form that leaves out what must differ between two servers.
type session struct {
	*testing.T
	*proxy
	conn       *grpc.ClientConn
	clientID   string
	user       acl.Credentials
	transcript []string
}

func newSession(t *testing.T, p *proxy) *session {
	conn, err := grpc.NewClient("passthrough:///"+p.addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &session{T: t, proxy: p, conn: conn, clientID: p.rig.unique("client")}
}

func (s *session) withMetadata(ctx context.Context) context.Context {
	if s.user.AccessKey != "" {
		date := time.Now().UTC().Format("20060102T150405Z")
		mac := hmac.New(sha1.New, []byte(s.user.SecretKey))
		mac.Write([]byte(date))
		ctx = metadata.AppendToOutgoingContext(ctx, pb.DateTimeKey, date, pb.AuthorizationKey,
			fmt.Sprintf("MQv2-HMAC-SHA1 Credential=%s, SignedHeaders=%s, Signature=%X", s.user.AccessKey, pb.DateTimeKey, mac.Sum(nil)))
	}
	return metadata.AppendToOutgoingContext(ctx, pb.ClientIDKey, s.clientID, pb.LanguageKey, "JAVA")
}

func (s *session) deadline() context.Context {
	ctx, cancel := context.WithTimeout(s.withMetadata(s.Context()), patience)
	s.Cleanup(cancel)
	return ctx
}

// A reply is a response that has a status.
type reply interface {
	proto.Message
	GetStatus() *pb.Status
}

// call makes a unary call, which must succeed as far as gRPC can tell.
func call[R reply](s *session, method string, request proto.Message, response R) R {
	s.Helper()
	require.NoError(s, s.conn.Invoke(s.deadline(), pb.Path(method), request, response))
	return response
}

// succeed is for a step that prepares a case.
func succeed[R reply](s *session, response R) R {
	s.Helper()
	require.Equal(s, pb.Code_OK, response.GetStatus().GetCode(), "%v", response)
	return response
}

func (s *session) stream(ctx context.Context, method string, request proto.Message) grpc.ClientStream {
	s.Helper()
	stream, err := s.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: method == "Telemetry"}, pb.Path(method))
	require.NoError(s, err)
	require.NoError(s, stream.SendMsg(request))
	return stream
}

// settle sends Settings on a stream that stays open, and returns the first answer.
func (s *session) settle(settings *pb.Settings) (*pb.TelemetryCommand, error) {
	s.Helper()
	answer := new(pb.TelemetryCommand)
	return answer, s.stream(s.deadline(), "Telemetry", &pb.TelemetryCommand{Command: &pb.TelemetryCommand_Settings{Settings: settings}}).RecvMsg(answer)
}

// receive returns all that the stream of a receive carries.
func (s *session) receive(ctx context.Context, request *pb.ReceiveMessageRequest) (parts []*pb.ReceiveMessageResponse) {
	s.Helper()
	stream := s.stream(ctx, "ReceiveMessage", request)
	for {
		part := new(pb.ReceiveMessageResponse)
		err := stream.RecvMsg(part)
		if errors.Is(err, io.EOF) {
			return parts
		}
		require.NoError(s, err)
		parts = append(parts, part)
	}
}

var (
	numberedName = regexp.MustCompile(`\b(topic|group|client)-\d+`)
	clientPort   = regexp.MustCompile(`(__BORNHOST=127.0.0.1):\d+`)
)

func (s *session) notef(format string, args ...any) {
	line := numberedName.ReplaceAllString(fmt.Sprintf(format, args...), "$1")
	line = clientPort.ReplaceAllString(line, "$1")
	s.transcript = append(s.transcript, strings.ReplaceAll(line, s.brokers[0], "broker"))
}

// noteCode notes only the status of a reply.
func (s *session) noteCode(r reply) {
	s.explained(r.GetStatus())
	s.notef("%s", r.GetStatus().GetCode())
}

// explained checks that Goddard gives the cause of a failure in words.
func (s *session) explained(status *pb.Status) {
	if s.target.proxy == goddard && status.GetCode() >= pb.Code_BAD_REQUEST {
		assert.NotEmpty(s, status.GetMessage(), "the cause of %s", status.GetCode())
	}
}

// noteFailure notes a gRPC error, and reports whether there was one.
func (s *session) noteFailure(err error) bool {
	if err != nil {
		s.notef("gRPC %s", status.Code(err))
	}
	return err != nil
}

// note notes every field of a reply.
func (s *session) note(m proto.Message) {
	m = proto.Clone(m)
	require.NoError(s, protorange.Range(m.ProtoReflect(), func(path protopath.Values) error {
		if part, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			s.level(part.Interface())
		}
		return nil
	}))
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m)
	require.NoError(s, err)
	var compact bytes.Buffer
	require.NoError(s, json.Compact(&compact, text))
	s.notef("%s", strings.ReplaceAll(compact.String(), `"`, ""))
}

// level replaces the values that cannot be equal on two servers.
func (s *session) level(part proto.Message) {
	switch p := part.(type) {
	case *pb.Status:
		s.explained(p)
		p.Message = ""
	case *pb.Address:
		if p.Port == int32(netip.MustParseAddrPort(s.addr).Port()) {
			p.Port = 8081
		}
	case *timestamppb.Timestamp:
		if !p.AsTime().Equal(born) && time.Since(p.AsTime()).Abs() < 2*patience {
			p.Seconds, p.Nanos = 0, 0
		}
	case *pb.Subscription: // Goddard has no lite topics.
		p.LiteSubscriptionQuota, p.MaxLiteTopicSize = nil, nil
	case *pb.SendResultEntry:
		if p.RecallHandle != "" {
			p.Offset = 0 // in the timers' queue, which all topics share
		}
		p.RecallHandle = present(p.RecallHandle)
		p.TransactionId = present(p.TransactionId)
	case *pb.SystemProperties:
		if p.ReceiptHandle != nil {
			p.ReceiptHandle = new(levelHandle(*p.ReceiptHandle))
		}
	case *pb.DeadLetterQueue:
		p.MessageId = present(p.MessageId)
	case *pb.AckMessageResultEntry:
		p.ReceiptHandle = levelHandle(p.ReceiptHandle)
	case *pb.ChangeInvisibleDurationResponse:
		p.ReceiptHandle = levelHandle(p.ReceiptHandle)
	}
}

func present(text string) string {
	if text == "" {
		return ""
	}
	return "present"
}

func levelHandle(text string) string {
	h, err := pb.ParseHandle(text)
	if err != nil {
		return text
	}
	h.PopTime, h.LogOffset = 0, min(h.LogOffset, 0)
	if h.ReviveQueue != pb.OrderedQueue {
		h.ReviveQueue = 0
	}
	return h.String()
}

// varying are the properties whose values are times, offsets or ids of the server's.
var varying = []string{
	"TIMER_DELIVER_MS", "TIMER_OUT_MS", "TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", message.PropOriginID, "1ST_POP_TIME",
}

// noteRecords waits until a topic's first queue has so many records, and notes them.
func (s *session) noteRecords(topic string, count int) {
	s.Helper()
	var records []message.Record
	eventually(s.T, "the records", func() error {
		if records = s.records(s.T, topic, 0); len(records) < count {
			return fmt.Errorf("only %d", len(records))
		}
		return nil
	})
	for _, r := range records {
		var properties []string
		for name, value := range r.Properties.All() {
			if slices.Contains(varying, string(name)) {
				value = []byte(present(string(value)))
			}
			properties = append(properties, fmt.Sprintf("%s=%s", name, value))
		}
		slices.Sort(properties)
		s.notef("record flag=%d sysFlag=%d reconsumed=%d born=%d on %s body=%.40q %q",
			r.Flag, r.SysFlag, r.ReconsumeTimes, r.BornTime, r.BornHost.Addr(), r.Body, properties)
	}
}
