package wire

import (
	"bytes"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/goddard-mq/goddard/conformance/oracle"
	"github.com/goddard-mq/goddard/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// echo serves one connection, and returns its bytes.
func echo(t *testing.T, port int) string {
	l, err := net.Listen("tcp", oracle.Node{Port: port}.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		if conn, err := l.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	}()
	return l.Addr().String()
}

func exchange(t *testing.T, addr string, sent []byte) []byte {
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	_, err = conn.Write(sent)
	require.NoError(t, err)
	require.NoError(t, conn.(*net.TCPConn).CloseWrite())
	got, err := io.ReadAll(conn)
	require.NoError(t, err)
	return got
}

func TestARelayKeepsAClientInView(t *testing.T) {
	port, err := oracle.ReservePort()
	require.NoError(t, err)
	defer port.Release()
	tap := NewTap()
	defer tap.Close()
	broker := oracle.Node{Port: port.Number}.Addr()
	echo(t, port.Number-vipBelow)
	brokerRelay, err := tap.Broker("broker", broker)
	require.NoError(t, err)
	nameServer, err := tap.NameServer("namesrv", echo(t, 0))
	require.NoError(t, err)

	route := func(addr string) []byte {
		return protocol.NewRequest(protocol.GetRouteInfoByTopic, nil, []byte(`{0:"`+addr+`",1:"`+broker+`0"}`)).AppendTo(nil)
	}
	assert.Equal(t, route(brokerRelay), exchange(t, nameServer, route(broker)))

	_, relayPort, _ := net.SplitHostPort(brokerRelay)
	number, _ := strconv.Atoi(relayPort)
	assert.Equal(t, route(broker), exchange(t, oracle.Node{Port: number - vipBelow}.Addr(), route(broker)))

	frames := tap.Requests(protocol.GetRouteInfoByTopic)
	require.Len(t, frames, 4)
	assert.Contains(t, frames[1].String(), "#1 <- namesrv GET_ROUTEINFO_BY_TOPIC(105)")
	assert.Contains(t, string(frames[1].Body), `0:"`+broker+`"`, "the record is of what the server sent")
	assert.Contains(t, frames[2].String(), "#2 -> broker (VIP)")
}

func FuzzARelayPassesAnyBytesOn(f *testing.F) {
	frame := protocol.NewRequest(protocol.SendMessage, protocol.Fields{}.With("a", "b"), []byte("body")).AppendTo(nil)
	for _, seed := range [][]byte{frame, frame[:3], frame[:20], []byte("GET / HTTP/1.1\r\n"), []byte("\x00\x00\x00\x05\x00\x00\x00\x01{more")} {
		f.Add(append(bytes.Clone(frame), seed...))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		var out bytes.Buffer
		(&relay{tap: NewTap()}).pump(&out, bytes.NewReader(stream), Frame{FromServer: true})
		assert.Equal(t, string(stream), out.String())
	})
}

func TestARecordIsBoundedAndQuoted(t *testing.T) {
	tap := NewTap()
	for range 2 * keptFrames {
		tap.Record("s", false, protocol.NewRequest(protocol.Heartbeat, nil, nil))
	}
	tap.Record("s", true, protocol.NewResponse(protocol.Success, protocol.Fields{}.With("k\n", "\x1b"), make([]byte, 2*keptBody)))
	frames := tap.Frames()
	require.Len(t, frames, keptFrames+1)
	assert.Len(t, frames[keptFrames].Body, keptBody)

	var text strings.Builder
	require.NoError(t, tap.WriteText(&text))
	assert.Contains(t, text.String(), "(5000 earlier frames were not kept)")
	assert.Contains(t, text.String(), `"k\n":"\x1b" body[8192]=`)
}
