package namesrv

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

const kvPath = "/home/namesrv/kvConfig.json"

// pipes is a listener without a network, which a synctest bubble needs.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipes() *pipes { return &pipes{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (p *pipes) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 9876} }

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case c := <-p.conns:
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) dial(context.Context, string) (net.Conn, error) {
	near, far := net.Pipe()
	p.conns <- far
	return near, nil
}

type logText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// take returns what was logged since the last call.
func (l *logText) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.text.Reset()
	return l.text.String()
}

// harness is a name server on pipes and a fake disk, with one client.
type harness struct {
	peer
	server   *Server
	cfg      *conf.Namesrv
	listener *pipes
	brokers  *pipes // where the server's own calls arrive
	disk     *crashfs.FS
	log      logText
}

func settings(t testing.TB, changes map[string]string) *conf.Namesrv {
	all := map[string]string{
		"bindAddress": "127.0.0.1", "kvConfigPath": kvPath, "serverChannelMaxIdleTimeSeconds": "0",
		"configStorePath": filepath.Join(t.TempDir(), "namesrv.properties"),
	}
	maps.Copy(all, changes)
	cfg, err := conf.NewNamesrv(all)
	require.NoError(t, err)
	return cfg
}

func startOn(t *testing.T, disk *crashfs.FS, changes map[string]string) *harness {
	h := &harness{peer: peer{T: t}, cfg: settings(t, changes), listener: newPipes(), brokers: newPipes(), disk: disk}
	var err error
	h.server, err = Start(h.cfg, Options{Log: slog.New(slog.NewTextHandler(&h.log, nil)), Listener: h.listener, FS: disk, Dial: h.brokers.dial})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, h.server.Close()) })
	h.peer = h.connect()
	return h
}

func start(t *testing.T, changes map[string]string) *harness {
	return startOn(t, crashfs.New(1), changes)
}

func (h *harness) connect() peer {
	conn, err := remoting.Dial(h.Context(), "", remoting.Config{Dial: h.listener.dial}, nil)
	require.NoError(h, err)
	h.Cleanup(func() { _ = conn.Close() })
	return peer{h.T, conn}
}

// peer is a client or a broker.
type peer struct {
	*testing.T
	conn *remoting.Conn
}

func request(code protocol.Code, content string, pairs ...string) *protocol.Frame {
	fields := protocol.Fields{}
	for i := 0; i < len(pairs); i += 2 {
		fields = fields.With(pairs[i], pairs[i+1])
	}
	return protocol.NewRequest(code, fields, []byte(content))
}

func (p peer) call(req *protocol.Frame) *protocol.Frame {
	p.Helper()
	reply, err := p.conn.Call(p.Context(), req)
	require.NoError(p, err)
	return reply
}

// ok makes a request that must succeed.
func (p peer) ok(code protocol.Code, content string, pairs ...string) *protocol.Frame {
	p.Helper()
	reply := p.call(request(code, content, pairs...))
	require.NoError(p, reply.Err())
	return reply
}

func (p peer) refused(req *protocol.Frame, code protocol.Code, remark string) {
	p.Helper()
	reply := p.call(req)
	require.Equal(p, code, reply.Code, "%s", reply.Remark)
	require.Contains(p, string(reply.Remark), remark)
}

// route returns a topic's route, or "" if it has none.
func (p peer) route(topic string, pairs ...string) string {
	p.Helper()
	return string(p.call(request(protocol.GetRouteInfoByTopic, "", append(pairs, "topic", topic)...)).Body)
}

func addrOf(name string, id int64) string { return fmt.Sprintf("%s%d.invalid:10911", name, id) }

// registration is that of a 4.x broker in cluster "c"; pairs add header fields.
func registration(name string, id int64, topics []string, pairs ...string) *protocol.Frame {
	var content body.Registration
	content.Table.DataVersion.Counter, content.Table.Topics = 1, map[string]body.TopicConfig{}
	for _, topic := range topics {
		content.Table.Topics[topic] = body.NewTopicConfig(topic, 4, body.PermReadWrite)
	}
	data, crc := content.Encode(body.Plain)
	req := protocol.NewRequest(protocol.RegisterBroker, header.Encode(&header.RegisterBroker{
		BrokerIdentity: header.BrokerIdentity{ClusterName: "c", BrokerName: name, BrokerID: id, BrokerAddr: addrOf(name, id)},
		HAServerAddr:   "ha.invalid:10912", BodyCRC32: crc,
	}), data)
	for i := 0; i < len(pairs); i += 2 {
		req.Fields = req.Fields.With(pairs[i], pairs[i+1])
	}
	return req
}

// register registers a broker that has the topics t and u.
func (p peer) register(name string, id int64, pairs ...string) *protocol.Frame {
	p.Helper()
	reply := p.call(registration(name, id, []string{"t", "u"}, pairs...))
	require.NoError(p, reply.Err())
	return reply
}
