package record

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
)

func eventsOf(t *testing.T, pcap []byte, kind capture.Kind) (all []*capture.Event) {
	reader, err := capture.Open(bytes.NewReader(pcap), "-")
	require.NoError(t, err)
	defer reader.Close()
	for e, err := range reader.All() {
		if err != nil {
			require.ErrorIs(t, err, capture.ErrNoTraffic)
		} else if e.Kind == kind {
			all = append(all, e)
		}
	}
	return all
}

// relayed runs one client of a relay to a server of the test's, and returns the capture.
func relayed(t *testing.T, serve func(net.Listener)) (pcap []byte, server string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = l.Close() }()
	var file bytes.Buffer
	relay := NewRelay(NewFile(&file), "127.0.0.1", slog.New(slog.DiscardHandler))
	defer relay.Close()
	addr, err := relay.NameServer(0, l.Addr().String())
	require.NoError(t, err)
	probe, err := l.Accept()
	require.NoError(t, err)
	require.NoError(t, probe.Close())
	if serve == nil {
		require.NoError(t, l.Close())
	}

	client, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	defer func() { _ = client.Close() }()
	if serve != nil {
		_, err = client.Write(protocol.NewRequest(protocol.GetBrokerClusterInfo, nil, nil).AppendTo(nil))
		require.NoError(t, err)
		serve(l)
	}
	_, _ = io.Copy(io.Discard, client) // until the relay hangs up
	relay.Close()
	return file.Bytes(), l.Addr().String()
}

func TestARelayRecordsARefusedDial(t *testing.T) {
	pcap, server := relayed(t, nil)
	failed := eventsOf(t, pcap, capture.DialFailed)
	require.Len(t, failed, 1)
	assert.Equal(t, []any{capture.Refused, server}, []any{failed[0].Why, failed[0].Conn.Server.String()})
}

func TestARelayRecordsThatItsServerBrokeTheConnection(t *testing.T) {
	for linger, why := range map[int]capture.Reason{0: capture.Reset, -1: capture.Finished} {
		pcap, _ := relayed(t, func(l net.Listener) {
			conn, err := l.Accept()
			require.NoError(t, err)
			_, err = conn.Read(make([]byte, 4096))
			require.NoError(t, err)
			require.NoError(t, conn.(*net.TCPConn).SetLinger(linger))
			require.NoError(t, conn.Close())
		})
		lost := eventsOf(t, pcap, capture.Unanswered)
		require.Len(t, lost, 1)
		assert.Equal(t, []any{true, why}, []any{lost[0].Dropped, lost[0].Why})
	}
}

func TestADialThatGetsNoAnswerIsRecorded(t *testing.T) {
	for server, err := range map[string]error{
		"10.0.0.1:10911": &net.OpError{Addr: net.TCPAddrFromAddrPort(netip.MustParseAddrPort("10.0.0.1:10911")), Err: os.ErrDeadlineExceeded},
		"0.0.0.0:10911":  &net.OpError{Err: &net.DNSError{IsNotFound: true}},
	} {
		for _, took := range []time.Duration{0, 2 * DialTimeout} {
			var pcap bytes.Buffer
			NewFile(&pcap).Fail(time.Now().Add(-took), netip.MustParseAddrPort("127.0.0.1:40000"), 10911, err)
			failed := eventsOf(t, pcap.Bytes(), capture.DialFailed)
			require.Len(t, failed, 1)
			assert.Equal(t, []any{capture.NoAnswer, server}, []any{failed[0].Why, failed[0].Conn.Server.String()})
		}
	}
}
