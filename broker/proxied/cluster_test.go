package proxied

// The servers.

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/simnet"
	"github.com/goddard-mq/goddard/namesrv"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

type keys = map[string]string

const nameServer = "10.0.0.1:9876"

// A machine is a host with a broker, a proxy or both.
type machine struct {
	host    netip.Addr
	name    string // of its broker
	disk    *crashfs.FS
	process *simnet.Process
	server  io.Closer // nil while it is down
	proxy   *proxy.Proxy
}

func (m *machine) at(port int) string { return fmt.Sprint(m.host, ":", port) }

type setup struct {
	brokers  int
	settings keys
	proxy    func(*conf.Proxy)
}

type cluster struct {
	setup
	t       *testing.T
	isLocal bool
	network *simnet.Network
	log     logBuffer
	admin   *remoting.Client
	closing sync.WaitGroup
	hosts   byte

	brokers []*machine
	front   *machine // the one with the proxy
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// inBothModes runs a test with the proxy in the first broker, and with the proxy on its own.
func inBothModes(t *testing.T, s setup, test func(*testing.T, *cluster)) {
	for _, mode := range []string{"local", "cluster"} {
		t.Run(mode, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, start(t, s, mode == "local")) })
		})
	}
}

func start(t *testing.T, s setup, isLocal bool) *cluster {
	c := &cluster{setup: s, t: t, isLocal: isLocal, network: simnet.New(1)}
	t.Cleanup(func() {
		c.closing.Wait()
		if t.Failed() {
			t.Log(c.log.String())
		}
	})
	c.startNameServer()
	c.admin = remoting.NewClient(remoting.Config{Dial: c.network.Start(c.newHost()).Dial}, nil)
	t.Cleanup(func() { _ = c.admin.Close() })
	for i := range max(s.brokers, 1) {
		c.brokers = append(c.brokers, c.newMachine("broker-"+string(rune('a'+i))))
	}
	if isLocal {
		c.front = c.brokers[0]
	}
	for _, m := range c.brokers {
		c.boot(m)
	}
	if !isLocal {
		c.front = c.addProxy()
	}
	return c
}

func (c *cluster) newHost() netip.Addr {
	c.hosts++
	return netip.AddrFrom4([4]byte{10, 0, 0, c.hosts})
}

func (c *cluster) newMachine(brokerName string) *machine {
	m := &machine{host: c.newHost(), name: brokerName, disk: crashfs.New(1)}
	c.t.Cleanup(func() { c.stop(m) })
	return m
}

func (c *cluster) addProxy() *machine {
	m := c.newMachine("")
	c.boot(m)
	return m
}

func (c *cluster) logger() *slog.Logger { return slog.New(slog.NewTextHandler(&c.log, nil)) }

func (c *cluster) startNameServer() {
	process := c.network.Start(c.newHost())
	cfg, err := conf.NewNamesrv(nil)
	require.NoError(c.t, err)
	listener, err := process.Listen(nameServer)
	require.NoError(c.t, err)
	server, err := namesrv.Start(cfg, namesrv.Options{Listener: listener, Dial: process.Dial, FS: crashfs.New(0), Log: c.logger()})
	require.NoError(c.t, err)
	c.t.Cleanup(func() { require.NoError(c.t, server.Close()) })
}

func (c *cluster) proxySettings() *conf.Proxy {
	cfg := conf.DefaultProxy()
	cfg.NamesrvAddr, cfg.StateDir = []string{nameServer}, "/store/goddard"
	if c.proxy != nil {
		c.proxy(cfg)
	}
	return cfg
}

func (c *cluster) boot(m *machine) {
	m.process = c.network.Start(m.host)
	log := c.logger().With("host", m.host)
	if m.name == "" {
		p, err := proxy.Start(c.proxySettings(), proxy.Options{FS: m.disk, Listen: m.process.Listen, Dial: m.process.Dial, Log: log})
		require.NoError(c.t, err)
		m.server, m.proxy = p, p
		return
	}
	settings := keys{
		"brokerName": m.name, "namesrvAddr": nameServer, "brokerIP1": m.host.String(), "brokerIP2": m.host.String(), "bindAddress": m.host.String(),
		"storePathRootDir": "/store", "mappedFileSizeCommitLog": "1048576", "mappedFileSizeConsumeQueue": "6000",
		"maxHashSlotNum": "16", "maxIndexNum": "1000", "mappedFileSizeTimerLog": "4096",
	}
	maps.Copy(settings, c.settings)
	cfg, err := conf.NewBroker(settings)
	require.NoError(c.t, err)
	cfg.TimerWheelPlaces = 512 // Java's has 37 MiB
	opts := broker.Options{FS: m.disk, Listen: m.process.Listen, Dial: m.process.Dial, Log: log}
	if m == c.front {
		opts.Proxy = c.proxySettings()
	}
	b, err := broker.Start(cfg, opts)
	require.NoError(c.t, err)
	m.server, m.proxy = b, b.Proxy()
}

func (c *cluster) stop(m *machine) {
	if m.server != nil {
		require.NoError(c.t, m.server.Close())
		m.server = nil
	}
}

// kill is kill -9.
func (c *cluster) kill(m *machine) {
	m.process.Kill()
	m.disk = m.disk.Kill()
	server := m.server
	m.server = nil
	c.closing.Go(func() { _ = server.Close() }) // on a disk that has gone
	synctest.Wait()                             // until its peers have noticed
}

// ask calls a broker as an operator or a remoting client does.
func (c *cluster) ask(m *machine, code protocol.Code, fields protocol.Fields, content []byte) (*protocol.Frame, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	resp, err := c.admin.Call(ctx, m.at(10911), protocol.NewRequest(code, fields, content))
	if err != nil {
		return nil, err
	}
	return resp, resp.Err()
}

func (c *cluster) must(m *machine, code protocol.Code, fields protocol.Fields, content []byte) *protocol.Frame {
	c.t.Helper()
	resp, err := c.ask(m, code, fields, content)
	require.NoError(c.t, err)
	return resp
}

// createTopic gives a topic four queues on each broker. kind may be "".
func (c *cluster) createTopic(name, kind string) {
	h := header.CreateTopic{Topic: name, ReadQueues: 4, WriteQueues: 4, Perm: 6, FilterType: "SINGLE_TAG"}
	if kind != "" {
		h.Attributes = "+message.type=" + kind
	}
	for _, m := range c.brokers {
		c.must(m, protocol.UpdateAndCreateTopic, header.Encode(&h), nil)
	}
}

func (c *cluster) createGroup(name string, change func(*body.GroupConfig)) {
	group := body.NewGroupConfig(name)
	change(&group)
	for _, m := range c.brokers {
		c.must(m, protocol.UpdateAndCreateSubscriptionGroup, nil, fastjson.Marshal(&group))
	}
}

func ordered(g *body.GroupConfig) { g.ConsumeMessageOrderly = true }

// sendByRemoting stores a message in queue 0 of one broker.
func (c *cluster) sendByRemoting(m *machine, h header.Send, content []byte) {
	h.ProducerGroup, h.BornTime = []byte("remoting"), time.Now().UnixMilli()
	c.must(m, protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), content)
}

// members returns the ids that a broker lists for a consumer group.
func (c *cluster) members(m *machine, group string) (ids []string) {
	resp, err := c.ask(m, protocol.GetConsumerConnectionList, header.Encode(&header.ConsumerGroup{Group: group}), nil)
	if err != nil {
		require.Equal(c.t, protocol.ConsumerNotOnline, protocol.ErrorResponse(err).Code)
		return nil
	}
	var listed body.ConsumerConnections
	require.NoError(c.t, fastjson.Unmarshal(resp.Body, &listed))
	for _, conn := range listed.Connections {
		ids = append(ids, conn.ClientID)
	}
	return ids
}

func remotingSend(topic string) header.Send { return header.Send{Topic: []byte(topic)} }
