package broker

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/simnet"
	"github.com/goddard-mq/goddard/namesrv"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// A ledgerGroup is a DLedger group and a name server, each on its own host of a network that can be cut.
type ledgerGroup struct {
	t       *testing.T
	network *simnet.Network
	clients *simnet.Process
	members []*ledgerMember
	names   sync.Map // the IP address of each host name
	log     logBuffer
	sent    []string // every send to topic T that was acknowledged
}

// A ledgerMember has a Broker, and a client of it, while it runs.
type ledgerMember struct {
	*rig
	among   *ledgerGroup
	id      string
	host    netip.Addr
	process *simnet.Process
	running bool
}

const ledgerNameServer = "10.0.0.100:9876"

// withLedgerGroup runs a test on a group of a size, none of whose members has started. A test
// that fails prints the servers' logs.
func withLedgerGroup(t *testing.T, size int, extra keys, test func(*testing.T, *ledgerGroup)) {
	synctest.Test(t, func(t *testing.T) {
		g := &ledgerGroup{t: t, network: simnet.New(1)}
		g.clients = g.network.Start(netip.MustParseAddr("10.0.0.200"))
		names := g.startNameServer()
		var peers []string
		for i := range size {
			peers = append(peers, fmt.Sprintf("n%d-10.0.0.%d:40911", i, i+1))
		}
		for i := range size {
			m := &ledgerMember{among: g, id: fmt.Sprint("n", i), host: netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 1)})}
			m.rig = &rig{t: t, disk: crashfs.New(uint64(i)), settings: keys{
				"brokerName": "broker-a", "brokerIP1": m.host.String(), "brokerIP2": m.host.String(), "namesrvAddr": ledgerNameServer,
				"enableDLegerCommitLog": "true", "dLegerGroup": "broker-a", "dLegerPeers": strings.Join(peers, ";"), "dLegerSelfId": m.id,
				"storePathRootDir": "/store", "mappedFileSizeCommitLog": "1048576", "mappedFileSizeConsumeQueue": "6000",
				"maxHashSlotNum": "100", "maxIndexNum": "1000", "mappedFileSizeTimerLog": "4096", "serverChannelMaxIdleTimeSeconds": "0",
			}}
			maps.Copy(m.settings, extra)
			g.members = append(g.members, m)
		}
		defer func() {
			for _, m := range g.members {
				if m.running {
					m.kill()
				}
			}
			_ = names.Close()
			g.clients.Kill()
			if t.Failed() {
				t.Log(g.log.String())
			}
		}()
		test(t, g)
	})
}

// withThreeMembers runs a test on a group that has a master and the topic T.
func withThreeMembers(t *testing.T, extra keys, test func(*testing.T, *ledgerGroup)) {
	withLedgerGroup(t, 3, extra, func(t *testing.T, g *ledgerGroup) {
		g.bootAll()
		if extra["preferredLeaderId"] == "n0" {
			g.await(5*time.Second, "the preferred member leads", g.members[0].role.IsMaster)
		}
		require.NoError(t, g.master().createTopic("T").Err())
		test(t, g)
	})
}

func (g *ledgerGroup) logger(name string) *slog.Logger {
	return slog.New(slog.NewTextHandler(&g.log, nil)).With("at", name)
}

func (g *ledgerGroup) startNameServer() *namesrv.Server {
	cfg, err := conf.NewNamesrv(keys{"kvConfigPath": "/kv.json"})
	require.NoError(g.t, err)
	listener, err := g.network.Start(netip.MustParseAddrPort(ledgerNameServer).Addr()).Listen(ledgerNameServer)
	require.NoError(g.t, err)
	server, err := namesrv.Start(cfg, namesrv.Options{Log: g.logger("namesrv"), Listener: listener, FS: crashfs.New(1)})
	require.NoError(g.t, err)
	return server
}

func (g *ledgerGroup) bootAll() {
	for _, m := range g.members {
		m.boot()
	}
}

// await fails the test unless something comes true within a time.
func (g *ledgerGroup) await(patience time.Duration, what string, done func() bool) {
	g.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		require.True(g.t, time.Now().Before(deadline), "%s, within %v", what, patience)
	}
}

// master waits for one that a majority follows.
func (g *ledgerGroup) master() (master *ledgerMember) {
	g.t.Helper()
	g.await(10*time.Second, "the group has a master", func() bool {
		for _, m := range g.members {
			if m.running && m.role.IsMaster() && !m.role.IsFenced() {
				master = m
			}
		}
		return master != nil
	})
	return master
}

// listed returns the group's brokers as the name server has them.
func (g *ledgerGroup) listed() map[int64]string {
	names := g.dial(ledgerNameServer)
	defer names.conn.Close() //nolint:errcheck // it never fails
	return decoded[body.ClusterInfo](g.t, names.ask(protocol.GetBrokerClusterInfo, nil, nil)).Brokers["broker-a"].Addrs
}

// others returns the members but for one.
func (g *ledgerGroup) others(but *ledgerMember) (others []*ledgerMember) {
	for _, m := range g.members {
		if m != but {
			others = append(others, m)
		}
	}
	return others
}

// produce has the master acknowledge some messages of a size.
func (g *ledgerGroup) produce(count, size int) {
	g.t.Helper()
	master := g.master()
	for range count {
		text := fmt.Sprintf("%0*d", size, len(g.sent))
		master.send("T", text, "KEYS", fmt.Sprint("key", len(g.sent)))
		g.sent = append(g.sent, text)
	}
}

// awaitAllSent waits until each member that runs shows just the acknowledged messages.
func (g *ledgerGroup) awaitAllSent() {
	g.t.Helper()
	for _, m := range g.members {
		if m.running {
			g.await(10*time.Second, m.id+" has every message", func() bool { return len(m.stored("T")) >= len(g.sent) })
			require.Equal(g.t, g.sent, texts(m.stored("T")), m.id)
		}
	}
}

func (m *ledgerMember) tryBoot() error {
	cfg, err := conf.NewBroker(m.settings)
	require.NoError(m.t, err)
	cfg.TimerWheelPlaces = 2048 // Java's has 37 MiB
	m.process = m.among.network.Start(m.host)
	m.Broker, err = Start(cfg, Options{Log: m.among.logger(m.id), FS: m.disk, Listen: m.process.Listen, Dial: m.among.resolving(m.process)})
	if err != nil {
		return err
	}
	m.running, m.client = true, m.among.dial(m.Addr())
	return nil
}

func (g *ledgerGroup) resolving(p *simnet.Process) func(context.Context, string) (net.Conn, error) {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		host, port, _ := net.SplitHostPort(addr)
		if ip, known := g.names.Load(host); known {
			addr = net.JoinHostPort(ip.(string), port)
		}
		return p.Dial(ctx, addr)
	}
}

func (m *ledgerMember) boot() { require.NoError(m.t, m.tryBoot()) }

func (g *ledgerGroup) dial(addr string) *client {
	conn, err := remoting.Dial(g.t.Context(), addr, remoting.Config{Dial: g.clients.Dial},
		remoting.Answer(func(*remoting.Conn, *protocol.Frame) *protocol.Frame { return nil }))
	require.NoError(g.t, err)
	return &client{t: g.t, conn: conn}
}

// stop is SIGTERM.
func (m *ledgerMember) stop() {
	m.running = false
	require.NoError(m.t, m.Close())
	m.process.Kill()
}

// kill is kill -9.
func (m *ledgerMember) kill() {
	m.process.Kill()
	m.abandon(m.disk.Kill())
}

func (m *ledgerMember) powerOff() {
	m.process.PowerOff()
	m.abandon(m.disk.Crash())
}

// wipe starts the member again on an empty disk.
func (m *ledgerMember) wipe() {
	m.powerOff()
	m.disk = crashfs.New(9)
	m.boot()
}

// abandon lets the goroutines of a process that has died end, without taking the test's time.
func (m *ledgerMember) abandon(survivor *crashfs.FS) {
	dead := m.Broker
	m.running, m.disk = false, survivor
	dead.Hurry()
	ended := make(chan struct{})
	m.t.Cleanup(func() { <-ended })
	go func() {
		defer close(ended)
		_ = dead.Close() // its disk is gone
	}()
}

// isolate cuts the member off from the others, in both directions.
func (m *ledgerMember) isolate() (heal func()) {
	var heals []func()
	for _, other := range m.among.others(m) {
		heals = append(heals, m.among.network.Cut(m.host, other.host), m.among.network.Cut(other.host, m.host))
	}
	return func() {
		for _, heal := range heals {
			heal()
		}
	}
}
