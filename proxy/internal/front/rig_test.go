package front

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/routes"
)

// These tests have scripted brokers, on a fake network and clock, for what real ones cannot be
// made to do at will. Those in conformance/checks/front have the real servers.

const (
	nameServerAddr, frontAddr = "127.0.0.1:9876", "127.0.0.1:8080"
	addrA, addrB              = "127.0.0.1:10911", "127.0.0.1:10921"
)

// A rig is a front before the brokers "a" and "b". Topic "Both" is on both, and "OnA" on the first.
type rig struct {
	*Front
	t       *testing.T
	network memnet.Network
	a, b    *fakeBroker

	mu       sync.Mutex
	addrs    map[string]map[int64]string
	silent   map[string]bool // addresses whose dials get no answer
	lookedUp []string
}

func withRig(t *testing.T, guard backend.Guard, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, addrs: map[string]map[int64]string{"a": {0: addrA}, "b": {0: addrB}}, silent: map[string]bool{}}
		r.serve(nameServerAddr, remoting.Config{}, remoting.Answer(r.nameServer))
		r.a, r.b = r.startBroker(addrA), r.startBroker(addrB)

		wire := remoting.Config{Dial: r.dial, Sign: acl.Credentials{AccessKey: "proxy", SecretKey: "proxy-secret"}.Sign}
		calls := remoting.NewClient(wire, nil)
		t.Cleanup(func() { _ = calls.Close() })
		r.Front = New(Config{
			Settings: conf.DefaultProxy(), Routes: routes.New(t.Context(), calls, func() []string { return []string{nameServerAddr} }),
			Guard: guard, Wire: wire, Log: slog.New(slog.DiscardHandler),
		})
		r.serve(frontAddr, remoting.Config{}, r.Accept)
		t.Cleanup(r.Close)
		test(t, r)
	})
}

func (r *rig) dial(ctx context.Context, addr string) (net.Conn, error) {
	r.mu.Lock()
	silent := r.silent[addr]
	r.mu.Unlock()
	if silent {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return r.network.Dial(ctx, addr)
}

func (r *rig) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
}

func (r *rig) serve(addr string, cfg remoting.Config, accept func(*remoting.Conn) remoting.Handler) (stop func()) {
	l, err := r.network.Listen(addr)
	require.NoError(r.t, err)
	server := remoting.NewServer(cfg, accept)
	server.Serve(l)
	stop = func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		server.Shutdown(ctx)
	}
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) nameServer(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
	r.mu.Lock()
	defer r.mu.Unlock()
	if req.Code == protocol.GetBrokerClusterInfo {
		info := body.ClusterInfo{Brokers: map[string]body.BrokerData{}}
		for name, addrs := range r.addrs {
			info.Brokers[name] = body.BrokerData{BrokerName: name, Addrs: addrs}
		}
		return success(fastjson.Marshal(&info))
	}
	topic := req.Fields.Get("topic")
	r.lookedUp = append(r.lookedUp, topic)
	var route body.Route
	for _, name := range map[string][]string{"Both": {"a", "b"}, "OnA": {"a"}}[topic] {
		route.Brokers = append(route.Brokers, body.BrokerData{BrokerName: name, Addrs: r.addrs[name]})
		route.Queues = append(route.Queues, body.QueueData{BrokerName: name, ReadQueues: 2, WriteQueues: 2, Perm: body.PermReadWrite})
	}
	if route.Brokers == nil {
		return refusal(protocol.TopicNotExist)
	}
	return success(fastjson.Marshal(&route))
}

func refusal(code protocol.Code) *protocol.Frame { return protocol.NewResponse(code, nil, nil) }

// A script answers a broker's requests. nil is no answer.
type script func(*remoting.Conn, *protocol.Frame) *protocol.Frame

func agree(*remoting.Conn, *protocol.Frame) *protocol.Frame { return success(nil) }

// on is a script for one code, which agrees to the others.
func on(code protocol.Code, answer script) script {
	return func(conn *remoting.Conn, req *protocol.Frame) *protocol.Frame {
		if req.Code == code {
			return answer(conn, req)
		}
		return success(nil)
	}
}

func always(resp *protocol.Frame) script {
	return func(*remoting.Conn, *protocol.Frame) *protocol.Frame { return resp }
}

type fakeBroker struct {
	stop func()

	mu     sync.Mutex
	script script
	got    []*protocol.Frame
	from   *remoting.Conn // of the last request that was not the proxy's own
}

func (r *rig) startBroker(addr string) *fakeBroker {
	b := &fakeBroker{script: agree}
	cfg := remoting.Config{Proxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}
	b.stop = r.serve(addr, cfg, remoting.Answer(func(conn *remoting.Conn, req *protocol.Frame) *protocol.Frame {
		b.mu.Lock()
		if req.Code != protocol.GetTopicConfig {
			b.got, b.from = append(b.got, req.Clone()), conn
		}
		answer := b.script
		b.mu.Unlock()
		return answer(conn, req)
	}))
	return b
}

func (b *fakeBroker) follow(s script) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.script = s
}

// requests returns those that came with any of some codes, once all is quiet.
func (b *fakeBroker) requests(codes ...protocol.Code) []*protocol.Frame {
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.got), func(f *protocol.Frame) bool { return !slices.Contains(codes, f.Code) })
}

func (b *fakeBroker) link() *remoting.Conn {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.from
}

type client struct {
	*remoting.Conn
	t     *testing.T
	asked chan *protocol.Frame
}

func (r *rig) connect() *client {
	c := &client{t: r.t, asked: make(chan *protocol.Frame, 100)}
	var err error
	c.Conn, err = remoting.Dial(r.t.Context(), frontAddr, remoting.Config{Dial: r.network.Dial}, remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
		c.asked <- req.Clone()
		return success([]byte("from the client"))
	}))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = c.Close() })
	return c
}

// try returns nil if there is no reply within a minute.
func (c *client) try(req *protocol.Frame) *protocol.Frame {
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	resp, _ := c.Call(ctx, req)
	return resp
}

func (c *client) do(req *protocol.Frame) *protocol.Frame {
	c.t.Helper()
	resp := c.try(req)
	require.NotNil(c.t, resp, req.Name())
	return resp
}

func (c *client) must(req *protocol.Frame) *protocol.Frame {
	c.t.Helper()
	resp := c.do(req)
	require.NoError(c.t, resp.Err())
	return resp
}

// asking makes a request of keys and values.
func asking(code protocol.Code, pairs ...string) *protocol.Frame {
	var fields protocol.Fields
	for pair := range slices.Chunk(pairs, 2) {
		fields = fields.With(pair[0], pair[1])
	}
	return protocol.NewRequest(code, fields, nil)
}

func sending(broker, topic, properties string) *protocol.Frame {
	h := header.Send{Topic: []byte(topic), BrokerName: []byte(broker), Properties: []byte(properties)}
	return protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte("text"))
}

func pulling(broker string) *protocol.Frame {
	return asking(protocol.PullMessage, "bname", broker, "topic", "Both", "consumerGroup", "g")
}

func beating(id, group, topic string) *protocol.Frame {
	consumer := body.ConsumerData{Group: group, Subscriptions: []body.SubscriptionData{{Topic: topic, Expression: "*"}}}
	return protocol.NewRequest(protocol.Heartbeat, nil, fastjson.Marshal(&body.Heartbeat{ClientID: id, Consumers: []body.ConsumerData{consumer}}))
}

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}
