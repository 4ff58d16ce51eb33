package broker

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/namesrv"
	"github.com/goddard-mq/goddard/namesrv/controller"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// A site is real controllers, with their stores on the real disk, and one group of brokers.
type site struct {
	t           *testing.T
	base        *rig
	extra       keys
	dir         string
	addrs       []string
	controllers []*controller.Server
	admin       *remoting.Client
	log         logBuffer
	sent        []string // every send that was acknowledged
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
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

// withControllers runs a test on a quorum of a size, which has no brokers yet. A test that
// fails prints the servers' logs.
func withControllers(t *testing.T, size int, extra keys, test func(*testing.T, *site)) {
	withRig(t, keys{"listenPort": "5911"}, func(t *testing.T, r *rig) {
		require.NoError(t, r.Close())
		t.Cleanup(func() { time.Sleep(time.Minute) }) // Raft's goroutines may be in a back-off
		test(t, newSite(t, r, size, extra))
	})
}

// newSite starts the controllers. Brokers will have base's network and settings.
func newSite(t *testing.T, base *rig, size int, extra keys) *site {
	s := &site{t: t, base: base, extra: extra, dir: t.TempDir(), controllers: make([]*controller.Server, size)}
	for i := range size {
		s.addrs = append(s.addrs, fmt.Sprintf("127.0.0.1:%d", 9878+i))
	}
	s.admin = remoting.NewClient(remoting.Config{Dial: base.network.Dial}, nil)
	t.Cleanup(func() {
		s.stopControllers()
		_ = s.admin.Close()
		if t.Failed() {
			t.Log(s.log.String())
		}
	})
	s.startControllers()
	return s
}

func (s *site) logger(name string) *slog.Logger {
	return slog.New(slog.NewTextHandler(&s.log, nil)).With("at", name)
}

func (s *site) startControllers() {
	var peers []string
	for i, addr := range s.addrs {
		peers = append(peers, fmt.Sprintf("n%d-%s", i, addr))
	}
	for i, addr := range s.addrs {
		self := fmt.Sprint("n", i)
		cfg, err := conf.NewController(keys{
			"controllerDLegerGroup": "q", "controllerDLegerPeers": strings.Join(peers, ";"), "controllerDLegerSelfId": self,
			"controllerStorePath": filepath.Join(s.dir, self), "configStorePath": filepath.Join(s.dir, "controller.conf"),
		})
		require.NoError(s.t, err)
		listener, err := s.base.network.Listen(addr)
		require.NoError(s.t, err)
		s.controllers[i], err = controller.Start(cfg, controller.Options{Log: s.logger(self), Listener: listener, Dial: s.base.network.Dial})
		require.NoError(s.t, err)
	}
}

func (s *site) stopControllers() {
	for _, c := range s.controllers {
		require.NoError(s.t, c.Close())
	}
}

// replaceControllers restarts the quorum on a copy of the stores in a directory, which may be empty.
func (s *site) replaceControllers(stores string) {
	s.stopControllers()
	s.dir = s.t.TempDir()
	require.NoError(s.t, os.CopyFS(s.dir, os.DirFS(stores)))
	s.startControllers()
}

// ask returns the leader's reply.
func (s *site) ask(code protocol.Code, h header.Header) *protocol.Frame {
	for range 100 {
		for _, addr := range s.addrs {
			resp, err := s.admin.Call(s.t.Context(), addr, protocol.NewRequest(code, header.Encode(h), nil))
			if err == nil && resp.Code != protocol.ControllerNotLeader {
				return resp
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
	s.t.Fatal("the controllers have no leader")
	return nil
}

func groupA() header.BrokerGroup {
	return header.BrokerGroup{ClusterName: "DefaultCluster", BrokerName: "broker-a"}
}

// term returns the group's epoch and in-sync set, or zeros if the controller gives none.
func (s *site) term() (epoch int32, inSync []int64) {
	resp := s.ask(protocol.ControllerGetReplicaInfo, &header.GetReplicaInfo{BrokerName: "broker-a"})
	var master header.Master
	var set body.SyncStateSet
	if resp.Err() == nil {
		require.NoError(s.t, header.Decode(resp.Fields, &master))
		require.NoError(s.t, fastjson.Unmarshal(resp.Body, &set))
	}
	return master.Epoch.Value, set.Members
}

func (s *site) epoch() int32 {
	epoch, _ := s.term()
	return epoch
}

func (s *site) electMaster(id int64) error {
	return s.ask(protocol.ControllerElectMaster, &header.ElectMaster{BrokerGroup: groupA(), BrokerID: id, Designate: true}).Err()
}

func (s *site) cleanBroker(ids string, living bool) error {
	return s.ask(protocol.CleanBrokerData, &header.CleanBrokerData{BrokerGroup: groupA(), BrokerIDs: ids, CleanLiving: living}).Err()
}

// await fails the test unless something comes true within a time.
func (s *site) await(patience time.Duration, what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(50 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "%s, within %v", what, patience)
	}
}

// A replica is a broker of a site, whose connections can be cut.
type replica struct {
	*rig
	site *site

	mu    sync.Mutex
	conns []net.Conn
	cut   bool
}

// add starts a broker on an empty disk. number decides its ports.
func (s *site) add(number int) *replica {
	r := &replica{site: s, rig: &rig{t: s.t, network: s.base.network, disk: crashfs.New(uint64(number)), settings: maps.Clone(s.base.settings)}}
	maps.Copy(r.settings, keys{
		"enableControllerMode": "true", "controllerAddr": strings.Join(s.addrs, ";"), "listenPort": fmt.Sprint(number*10000 + 911),
		"serverChannelMaxIdleTimeSeconds": "0",
	})
	maps.Copy(r.settings, s.extra)
	r.boot()
	s.t.Cleanup(func() { _ = r.Close() })
	return r
}

// pair starts brokers 1, the master, and 2, and returns once both are in sync.
func (s *site) pair() (one, two *replica) {
	one = s.add(1)
	s.awaitMaster(one, 10*time.Second)
	require.NoError(s.t, one.createTopic("T").Err())
	two = s.add(2)
	s.awaitInSync(2)
	return one, two
}

func (s *site) awaitMaster(r *replica, patience time.Duration) {
	s.t.Helper()
	s.await(patience, r.Addr()+" is the master", r.role.IsMaster)
}

func (s *site) awaitInSync(count int) {
	s.t.Helper()
	s.await(20*time.Second, fmt.Sprint(count, " brokers are in sync"), func() bool {
		_, set := s.term()
		return len(set) == count
	})
}

// send has a master acknowledge some messages.
func (s *site) send(master *replica, count int) {
	for range count {
		text := fmt.Sprint("m", len(s.sent))
		master.send("T", text)
		s.sent = append(s.sent, text)
	}
}

// requireWhole checks that a master takes sends, that the others follow it, and that each has all that was acknowledged.
func (s *site) requireWhole(master *replica, slaves ...*replica) {
	s.t.Helper()
	s.awaitMaster(master, 15*time.Second)
	s.awaitInSync(1 + len(slaves))
	s.send(master, 1)
	time.Sleep(time.Second)
	for _, r := range append(slaves, master) {
		stored := slices.DeleteFunc(texts(r.stored("T")), func(text string) bool { return text == "unsure" })
		require.Equal(s.t, s.sent, stored, r.Addr())
	}
}

// requireNotMaster watches a broker for a time.
func (s *site) requireNotMaster(r *replica, watch time.Duration) {
	s.t.Helper()
	for range watch / (100 * time.Millisecond) {
		require.False(s.t, r.role.IsMaster(), r.Addr())
		time.Sleep(100 * time.Millisecond)
	}
}

// boot starts the broker on its disk.
func (r *replica) boot() {
	r.mu.Lock()
	r.cut = false
	r.mu.Unlock()
	cfg, err := conf.NewBroker(r.settings)
	require.NoError(r.t, err)
	cfg.TimerWheelPlaces = 2048
	r.Broker, err = Start(cfg, Options{
		Log: r.site.logger(r.settings["listenPort"]), FS: r.disk,
		Dial: func(ctx context.Context, addr string) (net.Conn, error) { return r.keep(r.network.Dial(ctx, addr)) },
		Listen: func(addr string) (net.Listener, error) {
			l, err := r.network.Listen(addr)
			return replicaListener{l, r}, err
		},
	})
	require.NoError(r.t, err)
	r.client = r.dial(r.Addr())
}

func (r *replica) bootOn(disk *crashfs.FS) {
	r.disk = disk
	r.boot()
}

func (r *replica) keep(conn net.Conn, err error) (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if r.cut {
		_ = conn.Close()
		return nil, syscall.EHOSTUNREACH
	}
	r.conns = append(r.conns, conn)
	return conn, nil
}

type replicaListener struct {
	net.Listener
	replica *replica
}

func (l replicaListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if conn, err := l.replica.keep(conn, nil); err == nil {
			return conn, nil
		}
	}
}

func (r *replica) stop() { require.NoError(r.t, r.Close()) }

func (r *replica) kill() { killAll(r) }

// killAll ends brokers as kill -9 does, all in the same moment.
func killAll(replicas ...*replica) {
	synctest.Wait()
	for _, r := range replicas {
		r.disk = r.disk.Kill()
		r.mu.Lock()
		r.cut = true
		r.mu.Unlock()
	}
	for _, r := range replicas {
		r.mu.Lock()
		for _, conn := range r.conns {
			_ = conn.Close()
		}
		r.conns = nil
		r.mu.Unlock()
	}
	for _, r := range replicas {
		_ = r.Close() // on a disk and a network that no longer count
	}
}

// startNameServer runs a real name server on a listener.
func startNameServer(t *testing.T, l net.Listener) (stop func()) {
	cfg, err := conf.NewNamesrv(keys{"kvConfigPath": "/kv.json"})
	require.NoError(t, err)
	server, err := namesrv.Start(cfg, namesrv.Options{Listener: l, FS: crashfs.New(1)})
	require.NoError(t, err)
	return func() { _ = server.Close() }
}
