package synth

import (
	"bytes"
	"encoding/binary"
	"slices"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/proto"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

// GRPC is a connection that carries gRPC. It writes to memory, so no write fails.
type GRPC struct {
	*Conn
	// Metadata goes with each call, as names and values in turn.
	Metadata  []string
	FrameSize int
	encoders  [2]*hpack.Encoder
	block     bytes.Buffer
	stream    uint32
}

// GRPC adds the preface and both sides' settings. The server's come first, as a real one's may.
func (c *Conn) GRPC() *GRPC {
	g := &GRPC{Conn: c, Metadata: []string{messaging.ClientIDKey, "host@1@0"}, FrameSize: 16 << 10}
	g.encoders = [2]*hpack.Encoder{hpack.NewEncoder(&g.block), hpack.NewEncoder(&g.block)}
	settings := func(f *http2.Framer) error { return f.WriteSettings() }
	g.Frame(Server, settings)
	g.Write(Client, []byte(messaging.Preface))
	g.Frame(Client, settings)
	return g
}

// Frame adds what a function writes.
func (g *GRPC) Frame(from int, write func(*http2.Framer) error) {
	var out bytes.Buffer
	if err := write(http2.NewFramer(&out, nil)); err != nil {
		panic(err)
	}
	g.Write(from, out.Bytes())
}

// Headers adds a block of names and values in turn.
func (g *GRPC) Headers(from int, stream uint32, ends bool, fields ...string) {
	g.block.Reset()
	for pair := range slices.Chunk(fields, 2) {
		_ = g.encoders[from].WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]})
	}
	fragments := slices.Collect(slices.Chunk(g.block.Bytes(), g.FrameSize))
	for i, fragment := range fragments {
		last := i == len(fragments)-1
		g.Frame(from, func(f *http2.Framer) error {
			if i > 0 {
				return f.WriteContinuation(stream, last, fragment)
			}
			return f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: fragment, EndStream: ends, EndHeaders: last})
		})
	}
}

// Data adds frames of data.
func (g *GRPC) Data(from int, stream uint32, data []byte) {
	for part := range slices.Chunk(data, g.FrameSize) {
		g.Frame(from, func(f *http2.Framer) error { return f.WriteData(stream, false, part) })
	}
}

// Prefixed returns a message as gRPC sends it.
func Prefixed(compressed bool, message []byte) []byte {
	prefix := []byte{0}
	if compressed {
		prefix[0] = 1
	}
	return append(binary.BigEndian.AppendUint32(prefix, uint32(len(message))), message...)
}

// Say adds messages of a call.
func (g *GRPC) Say(from int, stream uint32, messages ...proto.Message) {
	for _, m := range messages {
		data, err := proto.Marshal(m)
		if err != nil {
			panic(err)
		}
		g.Data(from, stream, Prefixed(false, data))
	}
}

// Begin adds the start of a call, and returns its stream.
func (g *GRPC) Begin(method string, requests ...proto.Message) uint32 {
	g.stream += 1 + g.stream%2
	g.Headers(Client, g.stream, false, append([]string{":method", "POST", ":path", messaging.Path(method)}, g.Metadata...)...)
	g.Say(Client, g.stream, requests...)
	return g.stream
}

// Finish adds the server's headers, messages and trailers.
func (g *GRPC) Finish(stream uint32, replies ...proto.Message) {
	g.Headers(Server, stream, false, ":status", "200", "content-type", "application/grpc")
	g.Say(Server, stream, replies...)
	g.Headers(Server, stream, true, "grpc-status", "0")
}

// Invoke adds a whole call.
func (g *GRPC) Invoke(method string, request proto.Message, replies ...proto.Message) {
	g.Finish(g.Begin(method, request), replies...)
}

// Reset adds one side's reset of a call.
func (g *GRPC) Reset(by int, stream uint32, code http2.ErrCode) {
	g.Frame(by, func(f *http2.Framer) error { return f.WriteRSTStream(stream, code) })
}

// GoAway adds the notice with which a server begins a clean stop.
func (g *GRPC) GoAway() {
	g.Frame(Server, func(f *http2.Framer) error { return f.WriteGoAway(g.stream, http2.ErrCodeNo, nil) })
}

// Named returns a topic or a group.
func Named(name string) *messaging.Resource { return &messaging.Resource{Name: name} }

// Status returns a status.
func Status(code messaging.Code, remark string) *messaging.Status {
	return &messaging.Status{Code: code, Message: remark}
}

// Order returns a message of the topic orders, whose id is "ID-" and its key.
func Order(key, body string) *messaging.Message {
	return &messaging.Message{
		Topic: Named("orders"), Body: []byte(body),
		SystemProperties: &messaging.SystemProperties{Keys: []string{key}, MessageId: "ID-" + key},
	}
}

// Send returns the request that sends messages.
func Send(messages ...*messaging.Message) *messaging.SendMessageRequest {
	return &messaging.SendMessageRequest{Messages: messages}
}

// Sent returns the reply to a send of one message.
func Sent(code messaging.Code, remark string) *messaging.SendMessageResponse {
	return &messaging.SendMessageResponse{Status: Status(code, remark), Entries: []*messaging.SendResultEntry{{Status: Status(code, remark)}}}
}

// Receive returns a receive of the group billing from the topic orders.
func Receive() *messaging.ReceiveMessageRequest {
	return &messaging.ReceiveMessageRequest{Group: Named("billing"), MessageQueue: &messaging.MessageQueue{Topic: Named("orders")}, BatchSize: 8}
}

// Received returns the stream that delivers messages.
func Received(messages ...*messaging.Message) []proto.Message {
	status := Status(messaging.Code_OK, "")
	if len(messages) == 0 {
		status.Code = messaging.Code_MESSAGE_NOT_FOUND
	}
	stream := []proto.Message{&messaging.ReceiveMessageResponse{Content: &messaging.ReceiveMessageResponse_Status{Status: status}}}
	for _, m := range messages {
		stream = append(stream, &messaging.ReceiveMessageResponse{Content: &messaging.ReceiveMessageResponse_Message{Message: m}})
	}
	return stream
}
