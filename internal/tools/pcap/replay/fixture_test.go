package replay_test

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// A fixture is a capture written frame by frame.
type fixture struct {
	t      testing.TB
	pcap   bytes.Buffer
	file   *record.File
	now    time.Time
	opaque int32
	// times holds when frames really passed, since the times in records must agree with them.
	times map[*protocol.Frame]time.Time
}

func newFixture(t testing.TB) *fixture {
	s := &fixture{t: t, now: time.Now()}
	s.file = record.NewFile(&s.pcap)
	return s
}

type line struct {
	*fixture
	stream *record.Stream
}

func (s *fixture) connect(client, server string) line {
	return line{s, s.file.Open(s.now, netip.MustParseAddrPort(client), netip.MustParseAddrPort(server))}
}

func (l line) put(from record.Side, f *protocol.Frame) {
	if l.now = l.now.Add(time.Microsecond); l.times[f].After(l.now) {
		l.now = l.times[f]
	}
	l.stream.Send(l.now, from, f.AppendTo(nil))
}

// A pair is a request and its reply.
type pair struct{ request, reply *protocol.Frame }

func (l line) ask(p pair) {
	l.opaque++
	p.request.Opaque = l.opaque
	l.put(record.Client, p.request)
}

func (l line) answer(p pair) {
	p.reply.Opaque = p.request.Opaque
	l.put(record.Server, p.reply)
}

func (l line) says(pairs ...pair) {
	for _, p := range pairs {
		l.ask(p)
		l.answer(p)
	}
}

func (s *fixture) replay(opts replay.Options) (*replay.Result, error) {
	return replay.Run(s.t.Context(), read(s.t, s.pcap.Bytes()), opts)
}

// verdicts replays the fixture, and returns each verdict or, if it has one, its cause.
func (s *fixture) verdicts(opts replay.Options) (list []string, all string) {
	result, err := s.replay(opts)
	require.NoError(s.t, err)
	for _, o := range result.Outcomes {
		if list = append(list, string(o.Verdict)); o.Cause != "" {
			list[len(list)-1] = string(o.Cause)
		}
	}
	return list, text(result, true)
}

// fields reads "key=value,key=value".
func fields(text string) (all protocol.Fields) {
	for item := range strings.SplitSeq(text, ",") {
		if key, value, ok := strings.Cut(item, "="); ok {
			all = all.With(key, value)
		}
	}
	return all
}

func request(code protocol.Code, header, body string) *protocol.Frame {
	return protocol.NewRequest(code, fields(header), []byte(body))
}

func success(header string) *protocol.Frame {
	return protocol.NewResponse(protocol.Success, fields(header), nil)
}

// A live is a Goddard that gives a fixture true replies, in an order that the fixture can then hide.
type live struct {
	t *testing.T
	*standalone.Cluster
	client *remoting.Client
	times  map[*protocol.Frame]time.Time
	began  time.Time
}

func newLive(t *testing.T) live { return newLiveOn(t, "") }

func newLiveOn(t *testing.T, config string) live {
	cluster, err := standalone.Start(standalone.Options{ConfigFile: config})
	require.NoError(t, err)
	l := live{t, cluster, remoting.NewClient(remoting.Config{}, nil), map[*protocol.Frame]time.Time{}, time.Now()}
	t.Cleanup(func() { _, _ = l.client.Close(), cluster.Close() })
	return l
}

func (l live) call(addr string, request *protocol.Frame) pair {
	l.times[request] = time.Now()
	reply, err := l.client.Call(l.t.Context(), addr, request)
	require.NoError(l.t, err)
	l.times[reply] = time.Now()
	return pair{request, reply}
}

func (l live) broker(code protocol.Code, header, body string) pair {
	return l.call(l.BrokerAddr(), request(code, header, body))
}

func (l live) route(topic string) pair {
	return l.call(l.NamesrvAddr(), request(protocol.GetRouteInfoByTopic, "topic="+topic, ""))
}

func sendRequest(topic, body string) *protocol.Frame {
	return request(protocol.SendMessageV2, "a=p,b="+topic+",c=TBW102,d=2,e=0,f=0,g=1700000000000,h=0", body)
}

func (l live) send(topic, body string) pair { return l.call(l.BrokerAddr(), sendRequest(topic, body)) }

func (l live) pull(topic, offset string) pair {
	return l.broker(protocol.PullMessage, "consumerGroup=g,topic="+topic+",queueId=0,maxMsgNums=32,sysFlag=4,commitOffset=0,"+
		"suspendTimeoutMillis=0,subscription=*,subVersion=0,queueOffset="+offset, "")
}

// fixture returns one in which the frames so far keep their times.
func (l live) fixture() *fixture {
	s := newFixture(l.t)
	s.now = l.began
	return s
}

// lines opens a fixture's connections to the name server and to the broker.
func (l live) lines(s *fixture) (nameServer, broker line) {
	s.times = l.times
	conn, err := l.client.Conn(l.t.Context(), l.BrokerAddr())
	require.NoError(l.t, err)
	return s.connect("127.0.0.1:40000", l.NamesrvAddr()), s.connect(conn.LocalAddr().String(), l.BrokerAddr())
}

// A mock is a server that keeps the requests of a fixture, and answers as it is told.
type mock struct {
	addr string
	mu   sync.Mutex
	got  []*protocol.Frame
}

func newMock(t *testing.T, answer func(*remoting.Conn, *protocol.Frame) *protocol.Frame) *mock {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	m := &mock{addr: listener.Addr().String()}
	server := remoting.NewServer(remoting.Config{}, remoting.Answer(func(conn *remoting.Conn, f *protocol.Frame) *protocol.Frame {
		switch f.Code {
		case protocol.GetBrokerConfig, protocol.GetAllTopicConfig, protocol.GetAllSubscriptionGroupConfig, protocol.CheckClientConfig,
			protocol.UpdateAndCreateTopic, protocol.UpdateAndCreateSubscriptionGroup, protocol.GetMaxOffset:
			return protocol.NewResponse(protocol.Success, nil, []byte("{}"))
		}
		m.mu.Lock()
		m.got = append(m.got, f.Clone())
		m.mu.Unlock()
		return answer(conn, f)
	}))
	server.Serve(listener)
	t.Cleanup(func() { server.Shutdown(context.Background()) })
	return m
}

func (m *mock) requests() []*protocol.Frame {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.got
}

func (m *mock) options() replay.Options { return replay.Options{Brokers: []string{m.addr}} }
