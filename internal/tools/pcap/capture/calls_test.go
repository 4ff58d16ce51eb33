package capture

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"google.golang.org/protobuf/proto"

	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/packet"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/rpc"
	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

const (
	proxy       = "10.0.0.1:8081"
	grpcCapture = "../testdata/grpc.pcap.gz"
)

func order(size int) *messaging.SendMessageRequest {
	return synth.Send(synth.Order("order-1", strings.Repeat("x", size)))
}

func sent() proto.Message { return synth.Sent(messaging.Code_OK, "") }

func settings() proto.Message {
	return &messaging.TelemetryCommand{Command: &messaging.TelemetryCommand_Settings{Settings: &messaging.Settings{ClientType: messaging.ClientType_PRODUCER.Enum()}}}
}

// readCalls also checks that each byte of the capture is counted once.
func readCalls(t *testing.T, c *synth.Capture, uncounted int) []*Event {
	t.Helper()
	r := open(t, c.Reader())
	events := drain(t, r)
	counted := r.Stats().ControlBytes + r.Stats().OtherBytes + int64(uncounted)
	for _, e := range events {
		if e.Kind != Gap {
			counted += e.Size
		}
	}
	for _, p := range c.Packets {
		counted -= int64(len(p.Payload))
	}
	require.Zero(t, counted, outline(events))
	return events
}

// lose leaves out the packets that a function adds.
func lose(c *synth.Capture, add func()) {
	n := len(c.Packets)
	add()
	c.Packets = c.Packets[:n]
}

func TestCalls(t *testing.T) {
	const send, stored = "> SendMessage", "< OK to SendMessage"
	for name, story := range map[string]struct {
		tell func(*synth.Capture, *synth.GRPC)
		want []string
	}{
		"calls that overlap": {func(_ *synth.Capture, g *synth.GRPC) {
			poll := g.Begin("ReceiveMessage", synth.Receive())
			g.Invoke("SendMessage", order(40_000), sent())
			g.Finish(poll, synth.Received(synth.Order("a", ""), synth.Order("b", ""))...)
		}, []string{"> ReceiveMessage", send, stored, "< OK to ReceiveMessage of 3"}},
		"a byte at a time": {func(_ *synth.Capture, g *synth.GRPC) {
			g.MSS, g.FrameSize = 1, 3
			g.Invoke("SendMessage", order(10), sent())
		}, []string{send, stored}},
		"padding": {func(_ *synth.Capture, g *synth.GRPC) {
			id := g.Begin("SendMessage")
			data, _ := proto.Marshal(order(1))
			g.Frame(synth.Client, func(f *http2.Framer) error {
				return f.WriteDataPadded(id, true, synth.Prefixed(false, data), make([]byte, 9))
			})
			g.Finish(id, sent())
		}, []string{send, stored}},
		"telemetry": {func(_ *synth.Capture, g *synth.GRPC) {
			id := g.Begin("Telemetry", settings())
			g.Headers(synth.Server, id, false, ":status", "200")
			check := &messaging.RecoverOrphanedTransactionCommand{Message: synth.Order("a", "")}
			g.Say(synth.Server, id, &messaging.TelemetryCommand{
				Command: &messaging.TelemetryCommand_RecoverOrphanedTransactionCommand{RecoverOrphanedTransactionCommand: check},
			}, settings(), settings())
			g.Say(synth.Client, id, settings())
			g.Headers(synth.Server, id, true, "grpc-status", "3")
			id = g.Begin("Telemetry", settings())
			g.Say(synth.Server, id, settings())
			g.Reset(synth.Client, id, http2.ErrCodeCancel)
		}, []string{
			"> Telemetry", "< Telemetry one-way", "< GRPC_REPLY to Telemetry", "< Telemetry one-way", "> Telemetry", "< GRPC_INVALID_ARGUMENT to Telemetry of 0",
			"> Telemetry", "< GRPC_REPLY to Telemetry", "> reset CANCEL",
		}},
		"a refusal before the message": {func(_ *synth.Capture, g *synth.GRPC) {
			id := g.Begin("SendMessage")
			g.Data(synth.Client, id, synth.Prefixed(false, make([]byte, 100))[:50])
			g.Headers(synth.Server, id, true, ":status", "200", "grpc-status", "8")
			g.Reset(synth.Server, id, http2.ErrCodeNo)
		}, []string{"> SendMessage of 0 in part: the server ended the call first", "< GRPC_RESOURCE_EXHAUSTED to SendMessage of 0"}},
		"resets": {func(_ *synth.Capture, g *synth.GRPC) {
			g.Reset(synth.Client, g.Begin("SendMessage", order(1)), http2.ErrCodeCancel)
			id := g.Begin("ReceiveMessage", synth.Receive())
			g.Say(synth.Server, id, synth.Received(synth.Order("a", ""))...)
			g.Reset(synth.Server, id, http2.ErrCodeInternal)
			g.GoAway()
		}, []string{
			send, "> unanswered SendMessage: the call was reset", "> ReceiveMessage", "< OK to ReceiveMessage of 2 in part: the call was reset", "< going away NO_ERROR",
		}},
		"a call of another service": {func(_ *synth.Capture, g *synth.GRPC) {
			g.Headers(synth.Client, 101, false, ":path", "/grpc.health.v1.Health/Check")
			g.Say(synth.Client, 101, order(1))
			g.Invoke("SendMessage", order(1), sent())
		}, []string{"> skipped 84: " + string(OtherService), send, stored}},
		"a call that no server has": {func(_ *synth.Capture, g *synth.GRPC) {
			g.Headers(synth.Server, g.Begin("PullMessage", synth.Receive()), true, "grpc-status", "12")
		}, []string{"> PullMessage of 0", "< GRPC_UNIMPLEMENTED to PullMessage of 0"}},
		"a gap inside a frame of data": {func(c *synth.Capture, g *synth.GRPC) {
			g.Invoke("SendMessage", order(4000), sent())
			c.Packets = slices.Delete(c.Packets, len(c.Packets)-5, len(c.Packets)-4)
			g.Invoke("SendMessage", order(1), sent())
		}, []string{
			"> SendMessage of 0 in part: " + string(Lost), "> gap 1448: " + string(Lost), stored, "> skipped 1157: " + string(Lost), send, stored,
		}},
		"a lost call": {func(c *synth.Capture, g *synth.GRPC) {
			g.Invoke("SendMessage", order(1), sent())
			var id uint32
			lose(c, func() { id = g.Begin("ReceiveMessage", synth.Receive()) })
			g.Finish(id, synth.Received(synth.Order("a", ""))...)
			// The table that the lost headers changed would name this call ReceiveMessage.
			g.Invoke("SendMessage", order(1), sent())
		}, []string{send, stored, "> gap 88: " + string(Lost), "< OK of 2", "> SendMessage by its content", stored}},
		"lost trailers": {func(c *synth.Capture, g *synth.GRPC) {
			id := g.Begin("SendMessage", order(1))
			g.Headers(synth.Server, id, false, ":status", "200")
			g.Say(synth.Server, id, sent())
			lose(c, func() { g.Headers(synth.Server, id, true, "grpc-status", "0") })
			g.Invoke("SendMessage", order(1), sent())
		}, []string{send, stored + " in part: " + string(Lost), "< gap 21: " + string(Lost), send, stored}},
		"a message over the limit": {func(_ *synth.Capture, g *synth.GRPC) {
			id := g.Begin("SendMessage")
			g.Data(synth.Client, id, []byte{0, 1, 0, 0, 1, 0x0a})
			g.Finish(id, sent())
		}, []string{"> SendMessage of 0 in part: " + string(OverLimit), stored}},
		"bytes that are no frame": {func(_ *synth.Capture, g *synth.GRPC) {
			g.Write(synth.Client, []byte("something else entirely"))
			g.Invoke("SendMessage", order(1), sent())
		}, []string{"> skipped 23: " + string(Malformed), send, stored}},
	} {
		t.Run(name, func(t *testing.T) {
			c := synth.New()
			story.tell(c, c.Dial(client, proxy).GRPC())
			assert.Equal(t, append([]string{"> opened gRPC " + proxy}, story.want...), outline(readCalls(t, c, 0)))
		})
	}
}

func TestGRPCAfterAProxyHeader(t *testing.T) {
	const header = "PROXY TCP4 192.0.2.7 10.0.0.1 555 8081\r\n"
	c := synth.New()
	conn := c.Dial(client, proxy)
	conn.Write(synth.Client, []byte(header))
	conn.GRPC().Invoke("SendMessage", order(1), sent())
	events := readCalls(t, c, len(header))
	assert.Equal(t, []string{"> opened gRPC " + proxy, "> SendMessage", "< OK to SendMessage"}, outline(events))
	assert.Equal(t, "192.0.2.7:555", events[0].Conn.Origin.String())
}

func TestCompressedMessages(t *testing.T) {
	sending := func(pack func(io.Writer) io.WriteCloser, plain []byte) *Call {
		var packed bytes.Buffer
		w := pack(&packed)
		_, err := w.Write(plain)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		c := synth.New()
		g := c.Dial(client, proxy).GRPC()
		g.Data(synth.Client, g.Begin("SendMessage"), synth.Prefixed(true, packed.Bytes()))
		return readCalls(t, c, 0)[1].Call
	}
	plain, err := proto.Marshal(order(5000))
	require.NoError(t, err)
	for codec, pack := range map[string]func(io.Writer) io.WriteCloser{
		"gzip": func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"zlib": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	} {
		call := sending(pack, plain)
		assert.Equal(t, codec, call.Compression)
		require.Len(t, call.Messages, 1)
		assert.True(t, proto.Equal(order(5000), call.Messages[0]))
		assert.ErrorContains(t, sending(pack, make([]byte, rpc.MaxBody+1)).Err, "expands to more")
		assert.ErrorContains(t, sending(pack, bytes.Repeat([]byte{0x0a, 0}, 1<<20)).Err, "fields that there is room for")
	}
}

// segments reads a recording as packets that a test can leave out.
func segments(t *testing.T, path string, port uint16) (all []synth.Packet) {
	packets, err := packet.Open(nil, []string{path})
	require.NoError(t, err)
	defer packets.Close()
	for s := (packet.Segment{}); packets.Next(&s) == nil; {
		if len(s.Payload) > 0 && (s.Src.Port() == port || s.Dst.Port() == port) {
			all = append(all, synth.Packet{Time: s.Time, Src: s.Src, Dst: s.Dst, Seq: s.Seq, Ack: s.Ack, Flags: synth.ACK, Payload: bytes.Clone(s.Payload)})
		}
	}
	return all
}

// partsOf describes each whole part that has a message, by where and when it was sent.
func partsOf(events []*Event) map[string]string {
	parts := map[string]string{}
	for _, e := range events {
		if c := e.Call; c != nil && e.Why == "" && len(c.Messages) > 0 && (!c.Reply || e.Request != nil) {
			parts[fmt.Sprint(e.Src(), e.Dst(), c.Stream, c.Size, c.Method == telemetry && c.Reply)] = c.Method
		}
	}
	return parts
}

func TestARecordingThatBeginsAnywhere(t *testing.T) {
	whole := drain(t, open(t, nil, grpcCapture))
	packets := segments(t, grpcCapture, 8081)
	inferred := map[string]bool{}
	for from := 0; from < len(packets)*3/4; from += 5 {
		start := packets[from].Time
		events := readCalls(t, &synth.Capture{Packets: packets[from:]}, 0)
		got := partsOf(events)
		for _, e := range whole {
			c := e.Call
			// Until a connection has shown a call of the service, the plainest requests could be of any.
			if c == nil || !e.FromClient || !e.Time.After(start.Add(50*time.Millisecond)) {
				continue
			}
			method, found := got[fmt.Sprint(e.Src(), e.Dst(), c.Stream, c.Size, false)]
			if found || !slices.Contains([]string{"Heartbeat", "NotifyClientTermination", "RecallMessage"}, c.Method) {
				require.Equal(t, c.Method, method, "frame %d from packet %d", e.Number, from)
			}
		}
		for _, e := range events {
			if e.Call != nil && e.Call.Inferred {
				inferred[e.Call.Method] = true
			}
			if e.Call != nil && e.Call.Client != "" {
				require.Contains(t, e.Call.Client, "@")
			}
		}
	}
	for _, method := range []string{"SendMessage", "ReceiveMessage", "AckMessage", "Heartbeat", telemetry} {
		assert.True(t, inferred[method], method)
	}
}

func TestLostPacketsMakeNoCallIntoAnother(t *testing.T) {
	want := partsOf(drain(t, open(t, nil, grpcCapture)))
	methods := map[string]string{}
	for key, method := range want {
		methods[strings.Join(strings.Fields(key)[:3], " ")] = method
	}
	packets := segments(t, grpcCapture, 8081)
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := synth.New()
		for _, p := range packets {
			for part := range slices.Chunk(p.Payload, 300) {
				if p.Payload = part; random.IntN(40) > 0 {
					c.Packets = append(c.Packets, p)
				}
				p.Seq += uint32(len(part))
			}
		}
		got := partsOf(readCalls(t, c, 0))
		for key, method := range got {
			require.Equal(t, methods[strings.Join(strings.Fields(key)[:3], " ")], method, "seed %d: %s", seed, key)
		}
		assert.Greater(t, len(got), len(want)/2, seed)
	}
}

func TestCallsHaveTheirLimits(t *testing.T) {
	for name, each := range map[string]func(c *synth.Capture, first *synth.GRPC, i int){
		"open calls": func(_ *synth.Capture, first *synth.GRPC, _ int) { first.Begin("SendMessage", order(1)) },
		"tables": func(c *synth.Capture, _ *synth.GRPC, i int) {
			c.Dial(fmt.Sprint("10.0.0.3:", 1+i), proxy).GRPC().Invoke("SendMessage", order(1), sent())
		},
		"replies": func(_ *synth.Capture, first *synth.GRPC, _ int) {
			first.Say(synth.Server, first.Begin("ReceiveMessage", synth.Receive()), synth.Received(synth.Order("a", strings.Repeat("x", 2000)))...)
		},
	} {
		c := synth.New()
		first := c.Dial(client, proxy).GRPC()
		for i := range 300 {
			each(c, first, i)
		}
		r, requests := open(t, c.Reader()), 0
		r.limits = limits{connections: 1000, held: 20_000, buffered: 20_000, pending: 20_000}
		for e, err := range r.All() {
			require.NoError(t, err)
			require.Less(t, max(r.buffered, r.pending), 30_000, name)
			if e.Call != nil && e.FromClient && len(e.Call.Messages) == 1 {
				requests++
			}
		}
		assert.Equal(t, 300, requests, name)
	}

	c := synth.New()
	g := c.Dial(client, proxy).GRPC()
	for range maxCalls + 10 {
		g.Begin("SendMessage", order(1))
	}
	g.Finish(1, sent())
	r := open(t, c.Reader())
	for e, err := range r.All() {
		require.NoError(t, err)
		for _, s := range r.streams {
			require.LessOrEqual(t, len(s.calls.byID), maxCalls)
		}
		if e.IsReply() {
			assert.EqualValues(t, 1, e.Request.Number, "the oldest call is forgotten, and its request still waits")
		}
	}
}

// FuzzCalls takes segments of a gRPC connection, each after its side, the bytes lost before it, and its size.
func FuzzCalls(f *testing.F) {
	c := synth.New()
	g := c.Dial(client, proxy).GRPC()
	before := len(c.Packets)
	g.FrameSize = 40
	g.Invoke("SendMessage", order(30), sent())
	id := g.Begin("Telemetry", settings())
	g.Say(synth.Server, id, settings())
	g.Invoke("ReceiveMessage", synth.Receive(), synth.Received(synth.Order("a", "b"))...)
	g.Reset(synth.Client, id, http2.ErrCodeCancel)
	g.GoAway()
	var seed []byte
	for _, p := range c.Packets[before:] {
		seed = append(append(seed, byte(p.Src.Port()%2), 0, byte(len(p.Payload))), p.Payload...)
	}
	f.Add(seed, true)
	f.Add(seed, false)
	f.Fuzz(func(t *testing.T, b []byte, roomy bool) {
		c := synth.New()
		g := c.Dial(client, proxy).GRPC()
		g.Invoke("SendMessage", order(1), sent())
		for len(b) >= 3 {
			from, n := int(b[0]%2), min(int(b[2]), len(b)-3)
			g.Seq[from] += uint32(b[1])
			g.Write(from, b[3:3+n])
			b = b[3+n:]
		}
		if roomy {
			readCalls(t, c, 0)
			return
		}
		r := open(t, c.Reader())
		r.limits = limits{connections: 2, held: 4000, buffered: 3000, pending: 4000}
		drain(t, r)
	})
}
