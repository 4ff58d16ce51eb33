package capture

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/ha"
)

func send(size int) *protocol.Frame {
	return synth.Request(protocol.SendMessageV2, strings.Repeat("x", size), "b", "orders")
}

func TestStartInsideAFrame(t *testing.T) {
	c := synth.New()
	conn := c.Join(client, broker)
	conn.Segment(synth.Server, synth.ACK, []byte{0}) // a keep-alive
	conn.Call(send(2000), ok())
	conn.Call(route(), ok())
	c.Packets = slices.Delete(c.Packets, 1, 2)
	events := read(t, c)
	assert.Equal(t, []string{
		"> opened remoting " + broker, "< SUCCESS", fmt.Sprint("> skipped ", len(c.Packets[1].Payload), ": ", MidStream),
		"> GET_ROUTEINFO_BY_TOPIC", "< SUCCESS to GET_ROUTEINFO_BY_TOPIC",
	}, outline(events))
	assert.True(t, events[0].Conn.MidStream)
}

func TestWhoIsTheClientWithoutAHandshake(t *testing.T) {
	for _, first := range []struct {
		from           int
		frame          *protocol.Frame
		client, server string
	}{
		{synth.Client, route(), "10.0.0.2:1500", "10.0.0.1:50000"},
		{synth.Server, ok(), "10.0.0.2:1500", broker},
		{synth.Client, ok(), client, broker},
		{synth.Server, synth.Request(protocol.NotifyConsumerIDsChanged, ""), "10.0.0.2:1500", broker},
		{synth.Server, synth.Request(protocol.GetConsumerRunningInfo, ""), client, broker},
	} {
		c := synth.New()
		c.Join(first.client, first.server).Write(first.from, first.frame.AppendTo(nil))
		assert.Equal(t, first.server, read(t, c)[0].Conn.Server.String(), first)
	}
}

func TestShortSnapLengthKeepsHeaders(t *testing.T) {
	c := synth.New()
	conn := c.Dial(client, broker)
	conn.MSS = 9000
	size := len(conn.Ask(send(1000)).AppendTo(nil))
	conn.Answer(&protocol.Frame{Opaque: 1}, ok())
	conn.Call(route(), ok())
	events := drain(t, open(t, bytes.NewReader(synth.Ethernet().File(c.Packets, 354))))
	assert.Equal(t, []string{
		"> opened remoting " + broker, "> SEND_MESSAGE_V2 in part: " + string(SnapLength), fmt.Sprint("> gap ", size-300, ": ", SnapLength),
		"< SUCCESS to SEND_MESSAGE_V2", "> GET_ROUTEINFO_BY_TOPIC", "< SUCCESS to GET_ROUTEINFO_BY_TOPIC",
	}, outline(events))
	assert.Len(t, events[1].Frame.Body, 1000-(size-300))
}

func TestAFrameInsideABodyIsNoFrame(t *testing.T) {
	c := synth.New()
	conn := c.Dial(client, broker)
	conn.Call(synth.Request(protocol.SendMessageV2, strings.Repeat(string(route().AppendTo(nil)), 40)), ok())
	c.Packets = slices.Delete(c.Packets, handshake+1, handshake+2)
	assert.NotContains(t, outline(read(t, c)), "> GET_ROUTEINFO_BY_TOPIC")
}

func TestMalformedBytes(t *testing.T) {
	c := synth.New()
	conn := c.Dial(client, broker)
	conn.Call(route(), ok())
	conn.Write(synth.Client, []byte("\x00\x00\x00\x09\x00\x00\x00\x05{bad}"))
	conn.Call(route(), ok())
	events := read(t, c)
	assert.Equal(t, []string{"> skipped 13: " + string(Malformed), "> GET_ROUTEINFO_BY_TOPIC"}, outline(events)[3:5])
	assert.Contains(t, events[3].Detail, "JSON header")
}

func TestALossKeepsOtherConnectionsInOrder(t *testing.T) {
	c := synth.New()
	lossy, other := c.Dial(client, broker), c.Dial("10.0.0.3:40000", broker)
	lossy.Call(route(), ok())
	lossy.Call(route(), ok())
	c.Packets = slices.Delete(c.Packets, len(c.Packets)-2, len(c.Packets)-1)
	lossy.Call(send(10), ok())
	for range 30 {
		other.Call(route(), ok())
		c.Wait(time.Second)
	}
	r := open(t, c.Reader())
	var events []*Event
	for len(events) < 7 {
		e, err := r.Next()
		require.NoError(t, err)
		events = append(events, e)
	}
	assert.False(t, r.ending, "the wait has a limit")
	assert.Equal(t, "< SUCCESS to SEND_MESSAGE_V2", outline(events)[6])
	assert.Equal(t, time.Millisecond, events[6].Latency())
	assert.True(t, slices.IsSortedFunc(append(events, drain(t, r)...), byTime))
}

func TestWhyARequestIsUnanswered(t *testing.T) {
	for why, then := range map[Reason]func(*synth.Capture, *synth.Conn){
		CaptureEnd: func(*synth.Capture, *synth.Conn) {},
		Finished:   func(_ *synth.Capture, conn *synth.Conn) { conn.Close(synth.Server) },
		Reset:      func(_ *synth.Capture, conn *synth.Conn) { conn.Segment(synth.Server, synth.RST, nil) },
		Reused:     func(_ *synth.Capture, conn *synth.Conn) { conn.Open() },
		TimedOut: func(c *synth.Capture, conn *synth.Conn) {
			c.Wait(time.Hour)
			conn.Segment(synth.Server, synth.ACK, nil)
		},
		Repeated: func(_ *synth.Capture, conn *synth.Conn) {
			again := send(1)
			again.Opaque = 1
			conn.Write(synth.Client, again.AppendTo(nil))
		},
	} {
		c := synth.New()
		conn := c.Dial(client, broker)
		conn.Ask(route())
		then(c, conn)
		events := read(t, c)
		assert.Equal(t, "> unanswered GET_ROUTEINFO_BY_TOPIC: "+string(why), outline(events)[2])
		assert.Equal(t, why == Finished || why == Reset, events[2].Dropped, why)
	}
}

func TestPortsUsedAgain(t *testing.T) {
	c := synth.New()
	conn := c.Join(client, broker)
	for range 2 {
		conn.Open().Call(route(), ok())
		conn.Close(synth.Client)
	}
	assert.Equal(t, append(oneCall(broker), oneCall(broker)...), outline(read(t, c)))
}

func TestACloseLastsUntilTheOtherSideFollows(t *testing.T) {
	for _, answer := range []uint8{synth.FIN, synth.RST} {
		c := synth.New()
		conn := c.Dial(client, broker)
		conn.Call(route(), ok())
		conn.Segment(synth.Client, synth.FIN|synth.ACK, nil)
		c.Wait(time.Second)
		conn.Segment(synth.Server, answer|synth.ACK, nil)
		events := read(t, c)
		closed := events[len(events)-1]
		require.Equal(t, Closed, closed.Kind)
		assert.True(t, closed.FromClient)
		assert.Equal(t, time.Second, closed.Lasted.Round(time.Second))
	}
}

func TestClosedConnectionsAreForgotten(t *testing.T) {
	c := synth.New()
	for i := range 50 {
		conn := c.Dial(fmt.Sprint("10.0.0.3:", 1+i), broker)
		conn.Call(route(), ok())
		conn.Close(synth.Client)
		c.Wait(linger / 4)
	}
	r := open(t, c.Reader())
	drain(t, r)
	assert.Len(t, r.streams, 4)
}

func TestProxyHeaders(t *testing.T) {
	for header, origin := range map[string]string{
		"PROXY TCP4 192.0.2.7 10.0.0.1 555 10911\r\n":                                "192.0.2.7:555",
		"PROXY TCP6 fd00::7 fd00::1 555 10911\r\n":                                   "[fd00::7]:555",
		proxyV2 + "\x21\x11\x00\x0c\xc0\x00\x02\x07\x0a\x00\x00\x01\x02\x2b\x2a\x9f": "192.0.2.7:555",
	} {
		for _, mss := range []int{1, 1448} {
			c := synth.New()
			conn := c.Dial(client, broker)
			conn.MSS = mss
			conn.Write(synth.Client, []byte(header))
			conn.Call(route(), ok())
			conn.Close(synth.Client)
			events := read(t, c)
			assert.Equal(t, oneCall(broker), outline(events))
			assert.Equal(t, origin, events[0].Conn.Origin.String())
		}
	}
}

func TestTLSAndGRPCWithoutTheirStart(t *testing.T) {
	for p, segment := range map[Protocol]string{TLS: "\x17\x03\x03\x00\x02hi", GRPC: "\x00\x00\x02\x00\x01\x00\x00\x00\x03hi"} {
		c := exchange(client, broker, 1)
		conn := c.Join("10.0.0.9:50000", "10.0.0.1:8081")
		for range 4 {
			conn.Write(synth.Server, []byte(segment))
		}
		events := read(t, c)[4:]
		assert.Equal(t, fmt.Sprint("> opened ", p, " 10.0.0.1:8081"), outline(events)[0])
		var skipped int64
		for _, e := range events[1:] {
			assert.Equal(t, Skipped, e.Kind)
			skipped += e.Size
		}
		assert.EqualValues(t, 4*len(segment), skipped)
	}
}

func TestEveryTableHasItsLimit(t *testing.T) {
	small := limits{connections: 16, held: 20_000, buffered: 20_000, pending: 20_000}
	for name, each := range map[string]func(c *synth.Capture, first *synth.Conn, i int){
		"connections": func(c *synth.Capture, _ *synth.Conn, i int) {
			c.Dial(fmt.Sprint("10.0.0.3:", 1+i), broker).Call(route(), ok())
		},
		"requests": func(_ *synth.Capture, first *synth.Conn, _ int) { first.Ask(send(500)) },
		"holes": func(_ *synth.Capture, first *synth.Conn, _ int) {
			first.Seq[synth.Client] += 10
			first.Call(send(500), ok())
		},
		"frames": func(c *synth.Capture, _ *synth.Conn, i int) {
			c.Dial(fmt.Sprint("10.0.0.3:", 1+i), broker).Write(synth.Client, send(100_000).AppendTo(nil)[:2000])
		},
	} {
		c := synth.New()
		c.Step = time.Microsecond
		first := c.Dial(client, broker)
		for i := range 300 {
			each(c, first, i)
		}
		r, requests := open(t, c.Reader()), 0
		r.limits = small
		for e, err := range r.All() {
			require.NoError(t, err)
			require.LessOrEqual(t, len(r.streams), small.connections, name)
			require.Less(t, max(r.held, r.buffered, r.pending), 60_000, name)
			if e.Frame != nil && e.FromClient {
				requests++
			}
		}
		assert.Equal(t, 300, requests, name)
	}
}

// FuzzSegments spares the fuzzer the file format: its input is TCP segments.
func FuzzSegments(f *testing.F) {
	wire := func(from byte, b []byte) []byte { return append([]byte{from | synth.ACK, 0, 0, byte(len(b))}, b...) }
	binary := route()
	binary.Codec = protocol.Binary
	f.Add(slices.Concat(wire(0, route().AppendTo(nil)), wire(0x40, ok().AppendTo(nil)), wire(0, binary.AppendTo(nil))), true)
	f.Add(slices.Concat(wire(0, []byte("PROXY TCP4 1.1.1.1 1.1.1.1 1 1\r\n")), wire(0, []byte(tlsHello))), true)
	for _, stream := range []ha.Stream{ha.Classic, ha.Controller} {
		f.Add(slices.Concat(wire(0, (&ha.Frame{Stream: stream, Kind: ha.Report, Offset: 9}).AppendTo(nil)),
			wire(0x40, (&ha.Frame{Stream: stream, Kind: ha.Transfer, Offset: 9, Data: logOf(9, 1)}).AppendTo(nil))), false)
	}
	f.Fuzz(func(t *testing.T, b []byte, opened bool) {
		c := synth.New()
		conn := c.Join(client, broker)
		if opened {
			conn.Open()
		}
		for len(b) >= 4 {
			from, n := int(b[0]>>6&1), min(int(b[3]), len(b)-4)
			conn.Seq[from] += uint32(int8(b[1]))
			c.Wait(time.Duration(int8(b[2])) * time.Second)
			conn.Segment(from, b[0], b[4:4+n])
			b = b[4+n:]
		}
		r := open(t, c.Reader())
		r.limits = limits{connections: 2, held: 2000, buffered: 600, pending: 2000}
		seen := map[*Conn]bool{}
		for e, err := range r.All() {
			if err == nil {
				require.Equal(t, e.Kind != Opened, seen[e.Conn], "Opened is first, and Closed last")
				require.GreaterOrEqual(t, e.Latency(), time.Duration(0))
				seen[e.Conn] = e.Kind != Closed
			}
		}
		require.Equal(t, [3]int{}, [3]int{r.held, r.buffered, r.pending})
	})
}
