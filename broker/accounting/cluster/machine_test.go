package cluster

// The servers' machines, and how their processes start and end.

import (
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goddard-mq/goddard/broker"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/simnet"
	"github.com/goddard-mq/goddard/namesrv"
	"github.com/goddard-mq/goddard/namesrv/controller"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

const brokerPort = 10911

// A machine is a host with one server.
type machine struct {
	name string
	host netip.Addr
	addr string
	// prepare returns the function that starts the server, which may take time.
	prepare func(*actor, *machine, *run) func() (io.Closer, error)
	run     *run
	busy    bool // a fault has it, and no other may stop or start it

	// These are a broker's. A proxy has a disk too.
	own     map[string]string // settings
	disk    *crashfs.FS
	backups []*crashfs.FS
	ahead   time.Duration // its wall clock
	// forgot is when it last lost data that it had written, with no way to report it.
	forgot time.Time
	// fromPeers holds back what it reads from other brokers' main ports.
	fromPeers valve
}

func (m *machine) String() string { return m.name }

// A run is one process of a server.
//
// A goroutine cannot be killed. So a crash takes the process off the network and takes
// an image of its disk, and the server is then closed where nobody can see it.
type run struct {
	process *simnet.Process
	log     *slog.Logger
	dead    atomic.Bool
	started chan struct{} // closed once server and err are set
	server  io.Closer
	err     error
	closed  chan struct{} // nil until the server is being closed
	diskState
}

func newMachine(name string, subnet, id byte, port uint16, prepare func(*actor, *machine, *run) func() (io.Closer, error)) *machine {
	host := netip.AddrFrom4([4]byte{10, 0, subnet, id})
	return &machine{name: name, host: host, addr: netip.AddrPortFrom(host, port).String(), prepare: prepare}
}

// chooseBrokers makes their machines, and picks what lies between them.
func (w *world) chooseBrokers(count byte) {
	for id := range count {
		m := newMachine(fmt.Sprint("b", id+1), 1, id+1, brokerPort, (*actor).prepareBroker)
		m.disk = crashfs.New(w.random.Uint64())
		w.brokers = append(w.brokers, m)
	}
	if w.oneIn(4) {
		w.skew = 2 * time.Second
		for _, m := range w.brokers {
			m.ahead = w.upTo(w.skew) - w.skew/2
			w.logf("the clock of %v is %v ahead", m, m.ahead)
		}
	}
	delay := pick(w, 0, time.Millisecond, 5*time.Millisecond, 40*time.Millisecond)
	for _, from := range w.brokers {
		for _, to := range w.brokers {
			w.network.SetDelay(from.host, to.host, delay)
		}
	}
	w.logf("%d brokers are %v apart", len(w.brokers), delay)
	if w.oneIn(6) {
		w.set(true, "lockInStrictMode", "true")
		w.set(true, "totalReplicas", strconv.Itoa(len(w.brokers)))
	}
}

func (w *world) machines() []*machine {
	return slices.Concat(w.brokers, w.quorum, w.proxies, []*machine{w.nameServer})
}

// nameOf returns the name of the machine that has an address.
func (w *world) nameOf(addr string) string {
	for _, m := range w.machines() {
		if m.addr == addr {
			return m.name
		}
	}
	return "nobody"
}

func addrsOf(machines []*machine) (addrs []string) {
	for _, m := range machines {
		addrs = append(addrs, m.addr)
	}
	return addrs
}

func without(machines []*machine, m *machine) []*machine {
	return slices.DeleteFunc(slices.Clone(machines), func(other *machine) bool { return other == m })
}

// memoryDir returns a directory for the controllers, whose stores need a real file system.
func memoryDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "goddard-accounting-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (a *actor) prepareBroker(m *machine, r *run) func() (io.Closer, error) {
	settings := maps.Clone(a.settings)
	maps.Copy(settings, m.own)
	settings["brokerIP1"], settings["brokerIP2"], settings["bindAddress"] = m.host.String(), m.host.String(), m.host.String()
	cfg, err := conf.NewBroker(settings)
	a.must(err)
	cfg.TimerWheelPlaces = 512 // Java's has 37 MiB
	r.mount(m.disk)
	local := a.localProxy(m, cfg)
	now := func() time.Time { return time.Now().Add(m.ahead) }
	return func() (io.Closer, error) {
		return broker.Start(cfg, broker.Options{
			FS: r.disk, Listen: r.process.Listen, Dial: m.fromPeers.fit(r.process.Dial), Now: now, Log: r.log, FewQueues: []int{0, 0, 2}[a.seed%3],
			Proxy: local,
		})
	}
}

func (a *actor) prepareController(m *machine, r *run) func() (io.Closer, error) {
	var peers []string
	for _, peer := range a.quorum {
		peers = append(peers, peer.name+"-"+peer.addr)
	}
	cfg, err := conf.NewController(map[string]string{
		"controllerDLegerGroup": "quorum", "controllerDLegerPeers": strings.Join(peers, ";"), "controllerDLegerSelfId": m.name,
		"controllerStorePath": filepath.Join(a.dir, m.name), "configStorePath": filepath.Join(a.dir, m.name+".conf"),
	})
	a.must(err)
	listener, err := r.process.Listen(m.addr)
	a.must(err)
	return func() (io.Closer, error) {
		return controller.Start(cfg, controller.Options{Listener: listener, Dial: r.process.Dial, Log: r.log})
	}
}

func (a *actor) prepareNameServer(m *machine, r *run) func() (io.Closer, error) {
	cfg, err := conf.NewNamesrv(nil)
	a.must(err)
	listener, err := r.process.Listen(m.addr)
	a.must(err)
	return func() (io.Closer, error) {
		return namesrv.Start(cfg, namesrv.Options{Listener: listener, Dial: r.process.Dial, FS: crashfs.New(0), Log: r.log})
	}
}

// start starts a machine's server, and does not wait until it is ready.
func (a *actor) start(m *machine) {
	if last := m.run; last != nil && m.disk == nil { // a controller's store is locked until then
		a.await(func() { <-last.closed })
	}
	a.logf("%v STARTS", m)
	r := &run{process: a.network.Start(m.host), started: make(chan struct{})}
	r.log = slog.New(serverLog{output: a.output, from: m, dead: &r.dead})
	start := m.prepare(a, m, r)
	m.run = r
	a.running.Go(func() {
		r.server, r.err = start()
		close(r.started)
		a.turn.Lock()
		defer a.turn.Unlock()
		if r.err != nil && !r.dead.Load() && r.failure.Load() == 0 {
			a.fail("%v does not start: %v", m, r.err)
		}
	})
}

// stop is SIGTERM, and waits until the process has ended.
func (a *actor) stop(m *machine) {
	r := m.run
	a.logf("%v gets SIGTERM", m)
	a.count("clean stops")
	a.closeServer(r)
	a.sleepUntil(r.closed, 2*time.Minute)
	select {
	case <-r.closed:
	default:
		a.failf("%v does not stop", m)
	}
	a.logf("%v has STOPPED", m)
	a.bury(m)
}

func (w *world) closeServer(r *run) {
	if r.closed != nil {
		return
	}
	r.closed = make(chan struct{})
	w.running.Go(func() {
		defer close(r.closed)
		<-r.started
		if r.err != nil {
			return
		}
		if err := r.server.Close(); err != nil {
			r.log.Error("the stop has failed", "error", err)
		}
	})
}

// bury kills a machine's process if it still lives, and leaves the disk for the next.
func (w *world) bury(m *machine) {
	if r := m.run; r != nil {
		r.strike(false)
		m.disk = r.image
		w.closeServer(r)
	}
}

func (a *actor) startCluster() {
	a.operator = a.newClient("operator")
	a.start(a.nameServer)
	for _, m := range a.quorum {
		a.start(m)
	}
	a.sleep(2 * time.Second)
	for _, m := range slices.Concat(a.brokers, a.proxies) {
		a.start(m)
	}
	a.awaitWholeGroup()
}
