// Package broker is RocketMQ's broker: it stores what producers send and serves
// it to consumers. Requests go through one dispatch table to a file for each
// family; the state that they work on is in the packages under internal.
//
// Programs and tests outside this module start one through package standalone.
package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/locks"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/reader"
	"github.com/goddard-mq/goddard/broker/internal/registrar"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/retention"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/broker/internal/snapshot"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/container"
	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/internal/wayback"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

// stopPatience is how long a stop waits for peers, first to take the replies
// that hold their requests up and then to take the last ones.
const stopPatience = 2 * time.Second

// Options are what a broker takes besides its settings. The zero value works.
type Options struct {
	Log *slog.Logger
	// FS, Listen and Dial stand in for the disk and the network.
	FS     vfs.FS
	Listen func(addr string) (net.Listener, error)
	Dial   func(ctx context.Context, addr string) (net.Conn, error)
	// Now stands in for the wall clock, which may be stepped. Timers and
	// time.Since measure lengths of time, and are never stepped.
	Now func() time.Time
	// AnyHAPort takes a free port for replication if haListenPort is in use.
	AnyHAPort bool
}

// Broker is a running broker.
type Broker struct {
	cfg      conf.Broker // as at the start; live has the settings that can change
	log      *slog.Logger
	routes   map[protocol.Code]route
	started  time.Time
	wall     *clock.Clock
	memory   int64 // bytes in the machine or the container
	fastPort net.Addr

	store      *store.Store
	relay      *relay.Relay
	retention  *retention.Cleaner
	topics     *topics.Table
	groups     *groups.Table
	offsets    *offsets.Table
	progress   *progress.Table
	clients    *clients.Table
	locks      *locks.Table
	wayBack    *wayback.Watch
	polls      *waiters.Pulls
	popWaiters *waiters.Pops
	appender   *appender.Appender
	reader     *reader.Reader
	rates      *rate.Meters
	skips      *skips.Counter
	port       *metrics.Port // nil unless configured
	figures    figures
	registrar  *registrar.Registrar
	server     *remoting.Server

	pops       *pop.Pops
	modes      *snapshot.File[body.ModeTable]
	routers    *remoting.Client // calls name servers and other brokers
	lastRouter atomic.Int32

	tuning
	access
	networks
	duties
	replication
	goingAway atomic.Bool
	asking    atomic.Int32 // operators' requests that wait for a consumer

	pushing *semaphore.Weighted // bytes of replies on their way to clients
	parked  *semaphore.Weighted // bytes of sends whose replies wait for a sync
	batches sync.Pool           // of *sends
	buffers sync.Pool           // of *[]byte, for the bodies of pull replies

	stopChores context.CancelFunc
	chores     sync.WaitGroup
	close      func() error
}

// Start opens the store, registers with the name servers and serves. It takes
// its ports before it touches the disk, and the store's lock before it reads.
func Start(cfg *conf.Broker, opts Options) (_ *Broker, err error) {
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	if opts.FS == nil {
		opts.FS = vfs.OS()
	}
	b := &Broker{
		memory: container.Memory(os.DirFS("/")),
		cfg:    *cfg, log: opts.Log, routes: dispatchTable(), started: time.Now(), wall: clock.New(opts.Now),
		clients: clients.New(opts.Log), locks: locks.New(cfg.LockLifetime), skips: skips.New(opts.Log),
		polls: waiters.NewPulls(), popWaiters: waiters.NewPops(cfg.PopPollingSize, cfg.MaxPopPollingSize),
		parked: semaphore.NewWeighted(maxParked), pushing: semaphore.NewWeighted(maxPushing),
	}
	b.batches.New = func() any { return new(sends) }
	b.buffers.New = func() any { return new([]byte) }
	b.close = sync.OnceValue(b.stop)

	wire := remoting.Config{Codec: cfg.Codec, MaxFrame: cfg.MaxFrame, MaxIdle: cfg.MaxIdle, Log: b.log, Dial: opts.Dial}
	if err := cfg.Secure(&wire); err != nil {
		return nil, err
	}
	main, fast, err := listen(&b.cfg, opts.Listen)
	if err != nil {
		return nil, err
	}
	slaves, err := listenForSlaves(&b.cfg, opts.Listen, opts.AnyHAPort || cfg.ListenPort == 0)
	if err != nil {
		return nil, errors.Join(err, main.Close(), fast.Close())
	}
	if err := b.listenExtra(opts.Listen); err != nil {
		return nil, errors.Join(err, main.Close(), fast.Close(), slaves.Close())
	}
	b.fastPort = fast.Addr()
	b.current.Store(newLiveSettings(&b.cfg, b.resolveStoreHost(&b.cfg), body.DataVersion{Timestamp: b.started.UnixMilli()}))
	if err := b.openPort(opts); err != nil {
		return nil, errors.Join(err, main.Close(), fast.Close(), slaves.Close(), b.extra.Close())
	}
	if err := b.open(opts.FS); err != nil {
		b.port.Close()
		return nil, errors.Join(err, main.Close(), fast.Close(), slaves.Close(), b.extra.Close())
	}

	b.routers = remoting.NewClient(b.signed(wire), nil)
	nameServers := b.findNameServers(wire)
	b.prepareRole(b.signed(wire), slaves, nameServers)
	b.register(b.signed(wire), nameServers) // clients that come at once wait in the listeners' backlogs
	wire.Observe = b.port.Observer()
	b.server = remoting.NewServer(wire, b.newSession)
	b.server.Serve(main)
	b.server.Serve(fast)
	for _, l := range b.extra.All {
		b.server.Serve(l)
	}
	b.startChores()
	b.takeRole()
	b.port.Serve(metrics.Source{Collect: b.collect, Ready: b.ready})
	return b, nil
}

// Addr returns the address that the broker gives to name servers.
func (b *Broker) Addr() string {
	now := b.live()
	return net.JoinHostPort(now.BrokerIP1, strconv.Itoa(now.ListenPort))
}

// Close unregisters, answers the requests that it has read, syncs and stops.
func (b *Broker) Close() error { return b.close() }

func (b *Broker) open(fs vfs.FS) (err error) {
	if err := b.checkAccess(fs); err != nil {
		return err
	}
	cfg := &b.cfg
	storeConfig := cfg.StoreConfig()
	storeConfig.FS, storeConfig.Log, storeConfig.OnAppend = fs, b.log, b.appended
	storeConfig.OnRestart = b.queuesRestarted
	storeConfig.Clock = b.wall
	storeConfig.OnVisible = func(ends []store.QueueEnd) {
		b.grew(ends)
		b.pops.Grew(ends)
		b.popWaiters.Grew(ends)
		if cfg.EnableControllerMode {
			b.appended() // a slave shows only what its master shows, which a sync may have moved
		}
	}
	b.store, err = store.Open(storeConfig)
	if err != nil {
		return err
	}
	// kill -9 may have come between a table's rename and its sync. A power cut must
	// not take back what this run goes by. If the sync fails, the next save says so.
	if !b.store.LastRun().Clean {
		_ = vfs.SyncDirAndName(fs, filepath.Join(cfg.StorePathRootDir, "config"))
	}
	b.rates = rate.New(func(topic string) bool { return b.topics.IsSystem(topic) })
	if err := b.openReplica(fs); err != nil {
		return errors.Join(err, b.store.Close())
	}
	b.appender = appender.New(appender.Config{Store: b.store, Meters: b.rates, SyncFlush: cfg.FlushDiskType == conf.SyncFlush, Timeout: cfg.SyncFlushTimeout})
	b.reader = reader.New(b.store, b.liveConf, b.memory)
	b.relay = relay.New(relay.Config{Store: b.store, Appender: b.appender, Clock: b.wall, Log: b.log, Skips: b.skips})
	var failed [4]error
	b.wayBack, failed[3] = wayback.Open(fs, b.log, cfg.StorePathRootDir)
	if b.wayBack != nil {
		cfg.Inherit4()
		b.current.Store(newLiveSettings(cfg, b.live().storeHost, b.live().version))
	}
	b.topics, failed[0] = topics.Open(fs, b.log, cfg)
	b.groups, failed[1] = groups.Open(fs, b.log, cfg)
	b.offsets, failed[2] = offsets.Open(fs, b.log, cfg.StorePathRootDir, b.appender.WaitDurable)
	if err = errors.Join(failed[:]...); err == nil {
		err = b.openAccess(fs)
	}
	if err == nil {
		err = b.openProgress(fs)
	}
	if err == nil {
		err = b.openPops(fs)
	}
	if err == nil {
		err = b.openDeletions(fs)
	}
	if err == nil {
		err = b.openDuties(fs)
	}
	if err != nil {
		return errors.Join(err, b.store.Close())
	}
	// Consumers must be served even from a full disk, where this may fail.
	if err := b.topics.FinishDeletion(b.store.LastRun().Ours, b.dropTopics); err != nil {
		b.log.Error("cannot finish deleting topics: delete them again before they are made anew", "error", err)
	}
	b.openRetention(fs)
	return nil
}

func (b *Broker) startChores() {
	ctx, cancel := context.WithCancel(context.Background())
	b.stopChores = cancel
	every := func(interval time.Duration, chore func()) {
		b.chores.Go(func() {
			for tick := time.Tick(interval); ; chore() {
				select {
				case <-ctx.Done():
					return
				case <-tick:
				}
			}
		})
	}
	every(b.cfg.FlushConsumerOffsetInterval, func() {
		if err := errors.Join(b.offsets.Flush(), b.progress.Flush()); err != nil {
			b.log.Error("cannot save consumer offsets", "error", err)
		}
		if err := b.pops.Flush(); err != nil {
			b.log.Error("cannot save the state of pops", "error", err)
		}
	})
	b.chores.Go(func() { b.retention.Run(ctx) })
	b.sample()
	every(time.Second, b.sample)
	if b.accounts != nil {
		every(acl.ReloadInterval, b.accounts.Reload)
	}
	every(rate.Interval, func() {
		b.clients.Expire(b.live().ChannelExpiredTimeout)
		b.locks.Sweep()
	})
}

func (b *Broker) stop() error {
	patiently := func(wait func(context.Context)) {
		ctx, cancel := context.WithTimeout(context.Background(), stopPatience)
		defer cancel()
		wait(ctx)
	}
	b.port.Withdraw()
	defer b.port.Close()
	b.finder.Stop()
	b.registrar.Stop()
	if b.live().EnableShutdownGracefully {
		b.goingAway.Store(true)
		time.Sleep(b.live().ShutdownWaitTime)
	}
	patiently(b.server.Drain)
	b.popWaiters.Close()
	// Every wait ends, at the latest by its timeout.
	_ = b.parked.Acquire(context.Background(), maxParked)
	unfinished := b.leaveRole()
	b.polls.Close()
	patiently(b.server.Shutdown)
	_ = b.pushing.Acquire(context.Background(), maxPushing) // their connections have closed
	b.stopChores()
	b.chores.Wait()
	var unsaved error
	if err := errors.Join(b.offsets.Flush(), b.progress.Flush()); err != nil {
		unsaved = fmt.Errorf("save consumer offsets: %w", err)
	}
	return errors.Join(unfinished, unsaved, b.pops.Close(), b.routers.Close(), b.store.Close())
}
