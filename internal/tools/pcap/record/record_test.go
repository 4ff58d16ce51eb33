package record

import (
	"bytes"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/net/bpf"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func frames(t *testing.T, pcap []byte) (all []*capture.Event) {
	reader, err := capture.Open(bytes.NewReader(pcap), "-")
	require.NoError(t, err)
	defer reader.Close()
	for e, err := range reader.All() {
		require.NoError(t, err)
		require.NotContains(t, []capture.Kind{capture.Gap, capture.Skipped, capture.Partial}, e.Kind)
		if e.Kind == capture.Frame {
			all = append(all, e)
		}
	}
	return all
}

// twoStreams returns a large frame and its reply, over IPv4 and over IPv6.
func twoStreams(t *testing.T) []byte {
	var pcap bytes.Buffer
	file := NewFile(&pcap)
	for _, ends := range [][2]string{{"127.0.0.1:40000", "127.0.0.2:10911"}, {"[::1]:40000", "[::1]:10911"}} {
		s := file.Open(time.Now(), netip.MustParseAddrPort(ends[0]), netip.MustParseAddrPort(ends[1]))
		s.Send(time.Now(), Client, protocol.NewRequest(protocol.SendMessage, nil, make([]byte, 200_000)).AppendTo(nil))
		s.Send(time.Now(), Server, protocol.NewResponse(protocol.Success, nil, nil).AppendTo(nil))
		s.Close(time.Now(), Client)
		s.Close(time.Now(), Server)
	}
	require.NoError(t, file.Err())
	return pcap.Bytes()
}

func TestStreamsReadBack(t *testing.T) {
	all := frames(t, twoStreams(t))
	require.Len(t, all, 4)
	assert.Len(t, all[2].Frame.Body, 200_000)
	assert.Same(t, all[2], all[3].Request)
	assert.Equal(t, "127.0.0.2:10911 [::1]:10911", all[0].Dst().String()+" "+all[2].Dst().String())
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestAFailedWriteIsReported(t *testing.T) {
	file := NewFile(fullDisk{})
	file.Open(time.Now(), netip.AddrPort{}, netip.AddrPort{})
	<-file.Failed()
	assert.ErrorContains(t, file.Err(), "no space left")
	assert.Zero(t, file.Packets())
}

// talk finds the broker as a client does, and sends to both its ports.
func talk(t *testing.T, nameServer string, size int) (broker string) {
	client := remoting.NewClient(remoting.Config{}, nil)
	defer func() { _ = client.Close() }()
	reply, err := client.Call(t.Context(), nameServer, protocol.NewRequest(protocol.GetRouteInfoByTopic, protocol.Fields{}.With("topic", "TBW102"), nil))
	require.NoError(t, err)
	var route body.Route
	require.NoError(t, fastjson.Unmarshal(reply.Body, &route))
	main := netip.MustParseAddrPort(route.Brokers[0].Addrs[0])
	for _, port := range []uint16{main.Port(), main.Port() - VIPBelow} {
		send := protocol.Fields{}.With("b", "t").With("c", "TBW102").With("d", "1").With("e", "0")
		reply, err = client.Call(t.Context(), netip.AddrPortFrom(main.Addr(), port).String(), protocol.NewRequest(protocol.SendMessageV2, send, make([]byte, size)))
		require.NoError(t, err)
		require.NoError(t, reply.Err())
	}
	return main.String()
}

func TestARelayKeepsBrokerTrafficInView(t *testing.T) {
	cluster, err := standalone.Start(standalone.Options{})
	require.NoError(t, err)
	defer func() { _ = cluster.Close() }()
	var pcap bytes.Buffer
	relay := NewRelay(NewFile(&pcap), "127.0.0.1", slog.New(slog.DiscardHandler))
	addr, err := relay.NameServer(0, cluster.NamesrvAddr())
	require.NoError(t, err)
	broker := talk(t, addr, 10)
	assert.NotEqual(t, cluster.BrokerAddr(), broker)
	assert.Equal(t, broker, talk(t, addr, 10))

	// Only a name server's routes lead anywhere, and not what a client writes.
	conn, err := remoting.Dial(t.Context(), addr, remoting.Config{}, nil)
	require.NoError(t, err)
	_, err = conn.Call(t.Context(), protocol.NewRequest(protocol.GetKVConfig, nil, []byte(`{"brokerAddrs":{0:"127.0.0.1:7"}}`)))
	require.NoError(t, err)
	relay.Close()
	<-conn.Done()
	assert.Len(t, relay.brokers, 1)

	all := frames(t, pcap.Bytes())
	require.Len(t, all, 14)
	assert.Contains(t, string(all[1].Frame.Body), cluster.BrokerAddr(), "the route as it was served")
	assert.Equal(t, cluster.BrokerAddr(), all[2].Dst().String())
	assert.Equal(t, all[2].Dst().Port()-VIPBelow, all[4].Dst().Port())
}

func TestARelayNeedsItsNameServer(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, l.Close())
	var log strings.Builder
	relay := NewRelay(NewFile(new(bytes.Buffer)), "127.0.0.1", slog.New(slog.NewTextHandler(&log, nil)))
	defer relay.Close()
	_, err = relay.NameServer(0, l.Addr().String())
	assert.ErrorContains(t, err, "cannot reach the name server")

	const odd = `{"brokerDatas":[{"brokerAddrs":{0:"nowhere",1:":5"}}]}`
	assert.Equal(t, odd, string(relay.reroute([]byte(odd), "127.0.0.1")))
	assert.Equal(t, 2, strings.Count(log.String(), "will not be recorded"))
}

func TestTheFilterPassesOnlyItsPorts(t *testing.T) {
	packet := func(ip []byte, src, dst uint16) []byte {
		return append(bytes.Clone(ip), byte(src>>8), byte(src), byte(dst>>8), byte(dst), 0, 0, 0, 0)
	}
	v4, withOptions, udp, v6 := make([]byte, 20), make([]byte, 24), make([]byte, 20), make([]byte, 40)
	v4[0], v4[9], withOptions[0], withOptions[9], udp[0], udp[9], v6[0], v6[6] = 0x45, 6, 0x46, 6, 0x45, 17, 0x60, 6
	most := make([]uint16, maxPorts)
	most[0] = 9876
	for i, c := range []struct {
		ports  []uint16
		packet []byte
		passes bool
	}{
		{DefaultPorts(), packet(v4, 50000, 10912), true}, {DefaultPorts(), packet(withOptions, 9876, 50000), true},
		{DefaultPorts(), packet(v6, 50000, 10909), true}, {most, packet(v4, 9876, 50000), true}, {nil, packet(v6, 1, 22), true},
		{DefaultPorts(), packet(v4, 50000, 22), false}, {DefaultPorts(), packet(udp, 9876, 9876), false}, {nil, make([]byte, 60), false},
	} {
		program, err := filter(c.ports)
		require.NoError(t, err)
		machine, err := bpf.NewVM(program)
		require.NoError(t, err)
		kept, err := machine.Run(c.packet)
		require.NoError(t, err)
		assert.Equal(t, c.passes, kept > 0, "case "+strconv.Itoa(i))
	}
	_, err := filter(append(most, 1))
	assert.ErrorContains(t, err, "limit")
}

func FuzzAnyBytesArePassedOn(f *testing.F) {
	frame := protocol.NewRequest(protocol.SendMessage, protocol.Fields{}.With("a", "b"), []byte("body")).AppendTo(nil)
	for _, seed := range [][]byte{frame, frame[:3], frame[:20], []byte("GET / HTTP/1.1\r\n"), []byte("\x00\x00\x00\x05\x00\x00\x00\x01{more")} {
		f.Add(append(bytes.Clone(frame), seed...))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		var out bytes.Buffer
		pump(&out, bytes.NewReader(stream), Server, func(_ Side, f *protocol.Frame) []byte { return Reroute(f.Body, nil) })
		assert.Equal(t, string(stream), out.String())
	})
}
