package front

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy"
)

// patience only keeps a fault from hanging the test.
const patience, tick = 90 * time.Second, 20 * time.Millisecond

type settings = map[string]string

func quickChecks() settings {
	return settings{
		"transactionCheckInterval": "500", "transactionTimeOut": "500", "transactionCheckMax": "1000",
		"messageDelayLevel": "1s 1s 1s", "recallMessageEnable": "true", "enableMixedMessageType": "true",
	}
}

func startCluster(t testing.TB, opts standalone.Options) *standalone.Cluster {
	opts.Dir = t.TempDir()
	cluster, err := standalone.Start(opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cluster.Close()) })
	return cluster
}

// startProxy starts one in cluster mode, which believes PROXY headers from loopback.
func startProxy(t testing.TB, nameServer string, edits ...func(*conf.Proxy)) *proxy.Proxy {
	cfg := conf.DefaultProxy()
	cfg.BindAddress, cfg.GRPCServerPort, cfg.RemotingListenPort, cfg.NamesrvAddr = "127.0.0.1", 0, 0, []string{nameServer}
	cfg.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	for _, edit := range edits {
		edit(cfg)
	}
	p, err := proxy.Start(cfg, proxy.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

// inBothModes runs a test on a front before broker-a, which in local mode has the proxy in it.
func inBothModes(t *testing.T, keys settings, test func(t *testing.T, cluster *standalone.Cluster, front string)) {
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		cluster := startCluster(t, standalone.Options{Settings: keys, GRPCPort: -1})
		test(t, cluster, startProxy(t, cluster.NamesrvAddr()).RemotingAddr())
	})
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		port := strconv.Itoa(oracletest.Port(t))
		test(t, startCluster(t, standalone.Options{Settings: keys, ProxySettings: settings{"remotingListenPort": port}}), "127.0.0.1:"+port)
	})
}

type client struct {
	*remoting.Conn
	t     *testing.T
	user  string // who signs, or ""
	asked chan *protocol.Frame
}

func connect(t *testing.T, addr string) *client { return connectWith(t, addr, remoting.Config{}) }

// connectFrom connects as a load balancer does for a client at another address.
func connectFrom(t *testing.T, addr, from string) *client {
	return connectWith(t, addr, remoting.Config{Dial: func(ctx context.Context, addr string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err == nil {
			_, err = proxyproto.HeaderProxyFromAddrs(1, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(from)), socket.RemoteAddr()).WriteTo(socket)
		}
		return socket, err
	}})
}

func connectWith(t *testing.T, addr string, cfg remoting.Config) *client {
	c := &client{t: t, asked: make(chan *protocol.Frame, 1000)}
	var err error
	c.Conn, err = remoting.Dial(t.Context(), addr, cfg, remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
		c.asked <- req.Clone()
		return protocol.NewResponse(protocol.Success, nil, []byte(`{"jstack":"from the client"}`))
	}))
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func credentialsOf(user string) acl.Credentials {
	return acl.Credentials{AccessKey: user, SecretKey: user + "-secret"}
}

func (c *client) as(user string) *client {
	signer := *c
	signer.user = user
	return &signer
}

func (c *client) do(req *protocol.Frame) *protocol.Frame {
	c.t.Helper()
	if c.user != "" {
		credentialsOf(c.user).Sign(req)
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	resp, err := c.Call(ctx, req)
	require.NoError(c.t, err)
	return resp
}

func (c *client) must(req *protocol.Frame) *protocol.Frame {
	c.t.Helper()
	resp := c.do(req)
	require.NoError(c.t, resp.Err(), req.Name())
	return resp
}

// next returns the next request with a code that the client is sent.
func (c *client) next(code protocol.Code) *protocol.Frame {
	c.t.Helper()
	for limit := time.After(patience); ; {
		select {
		case req := <-c.asked:
			if req.Code == code {
				return req
			}
		case <-limit:
			require.FailNow(c.t, "the client was not sent "+code.RequestName())
		}
	}
}

func asking(code protocol.Code, h header.Header, content any) *protocol.Frame {
	req := protocol.NewRequest(code, nil, nil)
	if h != nil {
		req.Fields = header.Encode(h)
	}
	if content != nil {
		req.Body = fastjson.Marshal(content)
	}
	return req
}

// ofBroker is asking for a request that names a broker.
func ofBroker(name string, code protocol.Code, h header.Header) *protocol.Frame {
	return protocol.NewRequest(code, header.Encode(h).With("bname", name), nil)
}

func decoded[B any](t *testing.T, resp *protocol.Frame) (b B) {
	require.NoError(t, resp.Err())
	require.NoError(t, fastjson.Unmarshal(resp.Body, &b))
	return b
}

func creating(topic, kind string) *protocol.Frame {
	h := header.CreateTopic{Topic: topic, DefaultTopic: "TBW102", ReadQueues: 4, WriteQueues: 4, Perm: 6, FilterType: "SINGLE_TAG"}
	if kind != "" {
		h.Attributes = "+message.type=" + kind
	}
	return asking(protocol.UpdateAndCreateTopic, &h, nil)
}

// sending makes a send to queue 0. properties are names and values.
func sending(broker, topic, text string, properties ...string) *protocol.Frame {
	h := header.Send{
		ProducerGroup: []byte("p"), Topic: []byte(topic), DefaultTopic: []byte("TBW102"), DefaultQueues: 4,
		BornTime: time.Now().UnixMilli(), Properties: message.Properties(nil).With(message.PropUniqKey, "ID-"+text),
	}
	if broker != "" {
		h.BrokerName = []byte(broker)
	}
	for pair := range slices.Chunk(properties, 2) {
		h.Properties = message.AppendProperty(h.Properties, pair[0], pair[1])
	}
	if slices.Contains(properties, message.PropTransaction) {
		h.SysFlag = int32(message.Prepared)
		h.Properties = message.AppendProperty(h.Properties, "PGROUP", "p")
	}
	return protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte(text))
}

func joining(id, group, topic string) *protocol.Frame {
	return asking(protocol.Heartbeat, nil, &body.Heartbeat{ClientID: id, Producers: []body.ProducerData{{Group: "p"}}, Consumers: []body.ConsumerData{{
		Group: group, ConsumeType: body.ConsumePassively, MessageModel: body.Clustering, ConsumeFromWhere: body.FromFirstOffset,
		Subscriptions: []body.SubscriptionData{{Topic: topic, Expression: "*", ExpressionType: body.ExpressionTag, Version: 1}},
	}}})
}

// pulling waits for a message, and leaves the subscription to the heartbeat as a push consumer does.
func pulling(broker, topic string, offset int64) *protocol.Frame {
	return ofBroker(broker, protocol.PullMessage, &header.Pull{
		Group: "g", Topic: topic, QueueOffset: offset, MaxCount: 32, SysFlag: header.PullMayWait, WaitMillis: patience.Milliseconds(), SubVersion: 1,
	})
}

func records(t *testing.T, resp *protocol.Frame) []message.Record {
	require.NoError(t, resp.Err())
	all, err := message.DecodeAll(resp.Body)
	require.NoError(t, err)
	return all
}

// members returns a group's members in order, or nil if the request is refused.
func (c *client) members(group string) []string {
	resp := c.do(asking(protocol.GetConsumerListByGroup, &header.ConsumerGroup{Group: group}, nil))
	if resp.Code != protocol.Success {
		return nil
	}
	return slices.Sorted(slices.Values(decoded[body.ConsumerList](c.t, resp).ClientIDs))
}

// until waits for a condition, on the test's own goroutine.
func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(tick) {
		require.True(t, time.Now().Before(deadline), "waiting for %s", what)
	}
}

func (c *client) awaitMembers(group string, ids ...string) {
	c.t.Helper()
	until(c.t, "the group's members", func() bool { return slices.Equal(c.members(group), ids) })
}
