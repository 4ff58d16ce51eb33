package accounting

// The broker's process and its machine: starts, stops, crashes, the disk and the clock.

import (
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing/synctest"
	"time"

	"github.com/goddard-mq/goddard/broker"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/namesrv"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

const (
	brokerName  = "broker-a"
	brokerAddr  = "127.0.0.1:10911"
	metricsAddr = "127.0.0.1:5557"
	storeRoot   = "/store"
	logDir      = storeRoot + "/commitlog"
)

// machine is what outlasts a run of the broker.
type machine struct {
	network *memnet.Network
	disk    *crashfs.FS
	server  *server
	// routesChanged is when a topic or a permission last did.
	routesChanged time.Time
	runs          int
	crashes       int
	skew          atomic.Int64 // how far the wall clock is ahead
	setBack       bool         // it has been stepped back
	diskUsed      atomic.Int64 // in percent
	fullest       int64        // so far
	cold          bool
}

func (m *machine) init(seed uint64) {
	m.network, m.disk = new(memnet.Network), crashfs.New(seed)
	m.diskUsed.Store(10)
}

func (m *machine) wallClock() time.Time { return time.Now().Add(time.Duration(m.skew.Load())) }

// server is one run of the broker.
//
// A goroutine cannot be killed, so a crash takes an image of the disk, and the
// broker runs on as a ghost until the step ends. Clients hear nothing from a
// ghost. The model does, since whatever the ghost did may be in the image.
type server struct {
	broker     *broker.Broker
	nameServer *namesrv.Server // nil without a proxy
	disk       *crashfs.FS
	output     output
	stir       chan struct{} // something has happened that is worth a look

	appended, expired atomic.Bool // the commit log was written to, or lost a file
	failing           atomic.Bool // writes to the commit log fail

	mu       sync.Mutex
	fuse     int // changes to the disk that are left before a crash, or 0
	powerCut bool
	image    *crashfs.FS
	struckAt string
}

func (s *server) onDisk(op crashfs.Op, path string) error {
	if op == crashfs.OpRead {
		return nil
	}
	s.burnFuse(string(op) + " " + path)
	if !strings.HasPrefix(path, logDir) {
		return nil
	}
	if op == crashfs.OpWrite && s.failing.Load() {
		return syscall.ENOSPC
	}
	if op == crashfs.OpRemove {
		s.expired.Store(true)
	}
	s.appended.Store(true)
	s.wake()
	return nil
}

func (s *server) wake() {
	select {
	case s.stir <- struct{}{}:
	default:
	}
}

// arm sets a crash for just before a later change to the disk.
func (s *server) arm(changes int, powerCut bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.image == nil {
		s.fuse, s.powerCut = changes, powerCut
	}
}

func (s *server) disarm() { s.arm(0, false) }

func (s *server) burnFuse(at string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fuse == 0 {
		return
	}
	s.fuse--
	if s.fuse > 0 {
		return
	}
	if s.powerCut {
		s.image, s.struckAt = s.disk.Crash(), "POWER CUT before "+at
	} else {
		s.image, s.struckAt = s.disk.Kill(), "KILL before "+at
	}
	s.wake()
}

func (s *server) crashed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.image != nil
}

func (s *server) close() error {
	if s.nameServer != nil {
		defer func() { _ = s.nameServer.Close() }() // it has nothing to save
	}
	if s.broker == nil {
		return nil
	}
	return s.broker.Close()
}

// start starts the broker, and brings the model up to date with what it kept.
func (w *world) start() {
	for w.launch(); w.server.crashed(); w.launch() {
		w.stop()
	}
	w.rescheduleAfterStart()
	synctest.Wait()
	w.readOutput()
	w.reviewTopics()
	w.reviewLog()
	w.reviewOffsets()
	w.producer.heartbeat()
	w.keepSDKsAlive()
}

func (w *world) launch() {
	s := &server{disk: w.disk, stir: make(chan struct{}, 1)}
	w.server, w.logged, w.unranged = s, map[series]int64{}, map[series]int64{}
	w.runs++
	w.disk.Inject(s.onDisk)
	w.disk.SetCold(w.cold)
	w.disk.SetSpace(func(string) vfs.Space {
		used := w.diskUsed.Load()
		return vfs.Space{Used: used << 30, Free: (100 - used) << 30}
	})
	if w.crashes > 0 && w.slips(5) {
		s.arm(1+w.random.IntN(20), w.oneIn(2))
	}
	cfg, err := conf.NewBroker(w.settings)
	w.must(err)
	cfg.TimerWheelPlaces = 512 // Java's has 37 MiB
	w.startNameServer()
	w.logf("the broker starts")
	s.broker, err = broker.Start(cfg, broker.Options{
		FS: w.disk, Listen: w.network.Listen, Dial: w.network.Dial, Now: w.wallClock, Log: slog.New(&s.output),
		FewQueues: []int{0, 0, 2}[w.seed%3], Proxy: w.proxySettings(cfg),
	})
	s.disarm()
	if err != nil {
		w.readOutput()
		w.failf("the broker does not start: %v", err)
	}
}

// stop ends the broker or its ghost, and reports whether the stop was clean.
func (w *world) stop() (clean bool) {
	s := w.server
	w.hangUpAll()
	w.doubtRenewals()
	err := s.close()
	for _, p := range w.sdkPeers() { // which were there for the stop
		p.hangUp()
	}
	w.readOutput()
	for _, g := range w.groups {
		g.consumer.collect()
	}
	if !s.crashed() {
		w.must(err)
		w.disk.Inject(nil)
		w.logf("the broker has stopped")
		w.count("clean stops")
		return true
	}
	w.logf("%s", s.struckAt)
	w.count("crashes")
	w.disk = s.image
	w.crashes++
	w.doubtAfterCrash(s.powerCut)
	return false
}

// restart stops the broker for a while. After a clean stop, tamper may change its files.
func (w *world) restart(downtime time.Duration, tamper func()) {
	w.observe()
	if len(w.logged) > 0 || w.oneIn(4) {
		w.checkSkipMetric()
	}
	if w.stop() && tamper != nil {
		tamper()
	}
	time.Sleep(downtime + time.Duration(1+w.random.IntN(2000))*time.Millisecond)
	w.start()
}

// sleep lets time pass, and looks whenever the broker does something. A crash ends it.
func (w *world) sleep(length time.Duration) {
	for until := time.Now().Add(length); time.Now().Before(until) && !w.server.crashed(); {
		w.producer.heartbeat()
		w.keepSDKsAlive()
		select {
		case <-w.server.stir:
		case <-time.After(min(time.Until(until), heartbeatInterval)):
		}
		w.observe()
		w.producer.answerChecks()
	}
	w.checkDeadlines()
}
