package broker

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	signing "github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func TestByDefaultAPowerCutLosesNoAcknowledgedMessage(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		var sent []string
		for _, text := range []string{"a", "b", "c", "d", "e"} {
			r.send("T", text)
			sent = append(sent, text)
			r.restartOn(r.disk.Crash())
			assert.Equal(t, sent, texts(r.stored("T")))
		}
	})
}

func TestAStoreFrom4KeepsItsIntervalBetweenChecks(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		interval := func() time.Duration { return r.live.Get().TransactionCheckInterval }
		assert.Equal(t, 30*time.Second, interval())
		disk := crashfs.New(3)
		require.NoError(t, vfs.MkdirAll(disk, "/store/config"))
		require.NoError(t, vfs.WriteFile(disk, "/store/config/consumerOffset.json", []byte(`{"offsetTable":{}}`)))
		for range 3 {
			r.restartOn(disk)
			r.send("T", "m")
			r.consumedTo(1)
			assert.Equal(t, time.Minute, interval())
			assert.Contains(t, string(r.ask(protocol.GetBrokerConfig, nil, nil).Body), "transactionCheckInterval=60000\n")
		}
		r.settings["transactionCheckInterval"] = "30000"
		r.restartOn(disk)
		assert.Equal(t, 30*time.Second, interval())
	})
}

func TestOnlyAProducerThatMaySendToATopicSeesItsChecks(t *testing.T) {
	bothVersions(t, keys{"transactionCheckInterval": "1000"}, func(t *testing.T, r *rig) {
		joinAs := func(who string) *client {
			c := r.dial(r.Addr())
			beat := body.Heartbeat{ClientID: who, Producers: []body.ProducerData{{Group: "p"}}}
			require.NoError(t, c.do(signedBy(who, asking(protocol.Heartbeat, nil, &beat))).Err())
			return c
		}
		prepare := func(topic string) {
			half := with(sending(topic, "m", "TRAN_MSG", "true", "PGROUP", "p", "UNIQ_KEY", topic), "f", "4")
			require.NoError(t, r.do(signedBy("the-admin", half)).Err())
			time.Sleep(10 * time.Second)
		}
		tenant := joinAs("the-tenant")
		prepare("Theirs")
		assert.Empty(t, tenant.checks())
		admin := joinAs("the-admin")
		time.Sleep(5 * time.Second)
		assert.NotEmpty(t, admin.checks())
		assert.Empty(t, tenant.checks())

		require.NoError(t, admin.conn.Close())
		prepare("Mine")
		assert.NotEmpty(t, tenant.checks())
	})
}

// guarded is a master whose peers come from addresses that the test chooses.
type guarded struct {
	*rig
	mu      sync.Mutex
	source  netip.Addr
	members map[int64]string // as the second name server has them; nil while it is down
	lookups int
	log     bytes.Buffer
}

func (g *guarded) with(change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
}

func (g *guarded) Write(p []byte) (n int, err error) {
	g.with(func() { n, err = g.log.Write(p) })
	return n, err
}

type sourcedListener struct {
	net.Listener
	g *guarded
}

type sourcedConn struct {
	net.Conn
	from netip.Addr
}

func (c sourcedConn) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(c.from, 40000))
}

func (l sourcedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.g.with(func() { conn = sourcedConn{conn, l.g.source} })
	}
	return conn, err
}

func withGuarded(t *testing.T, extra keys, test func(*testing.T, *guarded)) {
	synctest.Test(t, func(t *testing.T) {
		g := &guarded{rig: &rig{t: t, network: new(memnet.Network)}, members: map[int64]string{0: masterAddr}}
		nameServer := func(knows func() map[int64]string) func(*protocol.Frame) *protocol.Frame {
			return func(req *protocol.Frame) (resp *protocol.Frame) {
				resp = success(&header.RegisterBrokerReply{}, nil)
				if req.Code == protocol.GetBrokerMemberGroup {
					g.with(func() { resp = success(nil, &body.MemberGroup{Group: body.Members{Addrs: knows()}}) })
				}
				return resp
			}
		}
		g.mock("127.0.0.1:9876", nameServer(func() map[int64]string {
			g.lookups++
			if g.members == nil {
				return nil
			}
			return map[int64]string{0: masterAddr}
		}))
		g.mock("127.0.0.1:9877", nameServer(func() map[int64]string { return g.members }))
		all := keys{
			"brokerName": "broker-a", "brokerIP1": "127.0.0.1", "brokerIP2": "127.0.0.1", "bindAddress": "127.0.0.1", "storePathRootDir": "/store",
			"namesrvAddr": "127.0.0.1:9876;127.0.0.1:9877", "mappedFileSizeCommitLog": "16384", "maxHashSlotNum": "100", "maxIndexNum": "1000",
			"mappedFileSizeTimerLog": "4096", "haSendHeartbeatInterval": "100",
		}
		maps.Copy(all, extra)
		cfg, err := conf.NewBroker(all)
		require.NoError(t, err)
		cfg.TimerWheelPlaces = 2048
		g.Broker, err = Start(cfg, Options{
			FS: crashfs.New(1), Dial: g.network.Dial, Log: slog.New(slog.NewTextHandler(g, nil)),
			Listen: func(addr string) (net.Listener, error) {
				l, err := g.network.Listen(addr)
				return sourcedListener{l, g}, err
			},
		})
		require.NoError(t, err)
		defer func() { _ = g.Close() }()
		test(t, g)
	})
}

// links reports whether the master speaks to a slave at an address.
func (g *guarded) links(from string) bool {
	g.with(func() { g.source = netip.MustParseAddr(from) })
	conn, err := g.network.Dial(context.Background(), masterHAAddr)
	require.NoError(g.t, err)
	defer func() { _ = conn.Close() }()
	if _, err = conn.Write(make([]byte, 8)); err == nil {
		_, err = io.ReadFull(conn, make([]byte, 12))
	}
	return err == nil
}

func TestOnlyTheGroupAndListedAddressesCopyTheLog(t *testing.T) {
	withGuarded(t, nil, func(t *testing.T, g *guarded) { assert.True(t, g.links("192.0.2.9"), "without access control") })
	withGuarded(t, keys{"haAllowedAddresses": "192.0.2.1"}, func(t *testing.T, g *guarded) {
		assert.True(t, g.links("192.0.2.1"))
		assert.False(t, g.links("192.0.2.9"))
	})
	home := homeWith(t, "globalWhiteRemoteAddresses: [192.0.2.5]\n"+testAccounts)
	withGuarded(t, keys{"aclEnable": "true", "rocketmqHome": home, "haAllowedAddresses": "198.51.100.0/24"}, func(t *testing.T, g *guarded) {
		assert.True(t, g.links("192.0.2.5"))
		assert.True(t, g.links("198.51.100.7"))
		assert.False(t, g.links("192.0.2.9"))
		assert.False(t, g.links("127.0.0.1"), "the master's own host")
		g.with(func() { assert.Regexp(t, `was refused.*haAllowedAddresses=192\.0\.2\.9`, g.log.String()) })

		time.AfterFunc(2*time.Second, func() { g.with(func() { g.members[1] = "192.0.2.9:10911" }) })
		assert.True(t, g.links("192.0.2.9"), "it registers with one name server, after it has connected")

		time.Sleep(time.Hour)
		g.with(func() { g.members = nil })
		assert.True(t, g.links("192.0.2.9"), "while no name server knows the group")
		assert.False(t, g.links("192.0.2.8"))
		g.with(func() { g.members = map[int64]string{0: masterAddr, 1: "127.0.0.2:10911"} })
		time.Sleep(time.Second)
		assert.False(t, g.links("192.0.2.9"), "it has left the group")
		assert.True(t, g.links("127.0.0.1"), "a slave on the master's host")
	})
}

func TestASlaveLinksFromItsOtherAddresses(t *testing.T) {
	withGuarded(t, usersOn(), func(t *testing.T, g *guarded) {
		g.with(func() { g.members[1] = "192.0.2.2:10911" })
		g.mock("192.0.2.2:10911", func(req *protocol.Frame) *protocol.Frame {
			if req.Code == protocol.GetBrokerConfig {
				assert.Empty(t, req.Fields.Get(signing.AccessKeyField))
			}
			return protocol.NewResponse(protocol.Success, nil, []byte("brokerIP2=198.51.100.2\n"))
		})
		assert.True(t, g.links("198.51.100.2"))

		for user, want := range map[string]bool{"inner": true, "root": false} {
			from := map[bool]string{true: "203.0.113.1", false: "203.0.113.2"}[want]
			assert.False(t, g.links(from))
			require.NoError(t, g.dial(masterAddr).do(signedBy(user, protocol.NewRequest(protocol.GetAllDelayOffset, nil, nil))).Err())
			assert.Equal(t, want, g.links(from), user)
		}
	})
}

func TestStrangersShareTheLookUpsAndKeepNoSlaveOut(t *testing.T) {
	withGuarded(t, usersOn(), func(t *testing.T, g *guarded) {
		synctest.Wait()
		g.with(func() { g.members[1], g.lookups = "192.0.2.2:10911", 0 })
		var strangers sync.WaitGroup
		for range 200 {
			strangers.Go(func() { assert.False(t, g.links("192.0.2.9")) })
		}
		synctest.Wait()
		assert.True(t, g.links("192.0.2.2"))
		strangers.Wait()
		g.with(func() { assert.LessOrEqual(t, g.lookups, 7) })
	})
}

func TestTheControllerSaysWhoMayCopyTheLog(t *testing.T) {
	withRig(t, keys{"listenPort": "5911"}, func(t *testing.T, r *rig) {
		c, listed := &scripted{addrs: map[int64]string{}}, false
		r.mock(controllerAddr, func(req *protocol.Frame) (resp *protocol.Frame) {
			if req.Code != protocol.ControllerGetSyncStateData {
				return c.answer(req)
			}
			c.with(func() {
				group := body.Replicas{InSync: []body.Replica{{ID: 1, Addr: c.addrs[1]}}}
				if listed {
					group.NotInSync = []body.Replica{{ID: 2, Addr: c.addrs[2]}}
				}
				resp = success(nil, &body.SyncStateData{Groups: map[string]body.Replicas{"broker-a": group}})
			})
			return resp
		})
		all := keys{"enableControllerMode": "true", "controllerAddr": controllerAddr, "haAllowedAddresses": "192.0.2.1"}
		r.beside(10911, all)
		r.beside(20911, all)
		time.Sleep(20 * time.Second)
		assert.Equal(t, []int64{1}, c.inSync())
		c.with(func() { listed = true })
		time.Sleep(20 * time.Second)
		assert.Equal(t, []int64{1, 2}, c.inSync())
	})
}
