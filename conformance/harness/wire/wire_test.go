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

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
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
	echo(t, port.Number-record.VIPBelow)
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
	assert.Equal(t, route(broker), exchange(t, oracle.Node{Port: number - record.VIPBelow}.Addr(), route(broker)))

	frames := tap.Requests(protocol.GetRouteInfoByTopic)
	require.Len(t, frames, 4)
	assert.Contains(t, frames[1].String(), "#1 <- namesrv GET_ROUTEINFO_BY_TOPIC(105)")
	assert.Contains(t, string(frames[1].Body), `0:"`+broker+`"`, "the record is of what the server sent")
	assert.Contains(t, frames[2].String(), "#2 -> broker (VIP)")

	var pcap bytes.Buffer
	require.NoError(t, tap.WritePcap(&pcap))
	assert.Equal(t, 4, bytes.Count(pcap.Bytes(), route(broker)), "whole frames in the pcap")
}

func TestThePcapHasBothHalvesOfAClose(t *testing.T) {
	tap := NewTap()
	defer tap.Close()
	conn, err := tap.Dial(t.Context(), echo(t, 0))
	require.NoError(t, err)
	_, err = conn.Write(protocol.NewRequest(protocol.Heartbeat, nil, nil).AppendTo(nil))
	require.NoError(t, err)
	require.NoError(t, conn.Close())

	var pcap bytes.Buffer
	require.NoError(t, tap.WritePcap(&pcap))
	reader, err := capture.Open(&pcap, "-")
	require.NoError(t, err)
	defer reader.Close()
	var last *capture.Event
	for e, err := range reader.All() {
		require.NoError(t, err)
		last = e
	}
	assert.Equal(t, capture.Closed, last.Kind)
	assert.True(t, last.FromClient)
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
