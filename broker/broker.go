// Package broker is RocketMQ's broker: it stores what producers send and serves it to
// consumers. This package only makes the parts under internal, gives each what it needs,
// and starts and stops them in order. docs/architecture.md has the map.
//
// Programs and tests outside this module start one through package standalone.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/backfill"
	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/cluster"
	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/delay"
	"github.com/goddard-mq/goddard/broker/internal/discovery"
	"github.com/goddard-mq/goddard/broker/internal/forward"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/health"
	"github.com/goddard-mq/goddard/broker/internal/lag"
	"github.com/goddard-mq/goddard/broker/internal/locks"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/modes"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/proxyapi"
	"github.com/goddard-mq/goddard/broker/internal/purge"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/reader"
	"github.com/goddard-mq/goddard/broker/internal/registrar"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/remotingapi"
	"github.com/goddard-mq/goddard/broker/internal/retention"
	"github.com/goddard-mq/goddard/broker/internal/role"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/broker/internal/stats"
	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/downgrade"
	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy"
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
	// FewQueues lets a test reach the store's ways with very many queues: see store.Config.
	FewQueues int
	// Proxy, unless nil, has the broker serve gRPC and the remoting front as well.
	Proxy *conf.Proxy
}

// Broker is a running broker. It holds every part, and no part holds it.
type Broker struct {
	cfg      conf.Broker // as at the start; live has the settings that can change
	live     *settings.Live
	log      *slog.Logger
	fs       vfs.FS
	bareFS   vfs.FS       // fs without the watch, for files that only their owner may read
	health   *health.Disk // nil unless the master is elected
	clock    *clock.Clock
	counters *stats.Counters
	meters   *rate.Meters
	skips    *skips.Counter

	// The log, and the ways in and out of it.
	store     *store.Store
	fewQueues int
	appender  *appender.Appender
	reader    *reader.Reader
	relay     *relay.Relay
	retention *retention.Cleaner
	downgrade *downgrade.Watch

	// Metadata.
	changes   *changes.Log
	topics    *topics.Table
	ownTopics *topics.Provider
	groups    *groups.Table
	modes     *modes.Table
	offsets   *offsets.Table
	progress  *progress.Table
	lag       *lag.Calculator
	purger    *purge.Purger
	deletions *mirror.Deletions
	backfill  *backfill.Tables
	accounts  *acl.Accounts // nil unless ACL 1.0 is on
	users     *acl.Users    // nil unless the broker keeps users

	// Clients, and messages that wait.
	clients      *clients.Table
	locks        *locks.Table
	granter      *locks.Granter
	heldPulls    *waiters.Pulls
	heldPops     *waiters.Pops
	delays       *delay.Levels
	timers       *timer.Timers
	transactions *txn.Transactions
	pops         *pop.Pops

	// The other servers.
	calls     *remoting.Client
	cluster   *cluster.Client
	finder    *discovery.Finder
	registrar *registrar.Registrar
	forwarder *forward.Forwarder
	role      role.Current
	group     *role.Group

	// Serving.
	ports    *ports
	metrics  *metrics.Port // nil unless configured
	reporter *stats.Reporter
	core     core.Core
	api      *remotingapi.API
	server   *remoting.Server
	proxy    *proxy.Proxy // nil unless asked for

	stopTasks context.CancelFunc
	tasks     sync.WaitGroup
	close     func() error
	unhurried context.Context // ends at Hurry
	hurry     context.CancelFunc
}

// Start opens the store, registers with the name servers and serves. It takes
// its ports before it touches the disk, and the store's lock before it reads.
func Start(cfg *conf.Broker, opts Options) (*Broker, error) {
	b, err := assemble(cfg, opts)
	if err != nil {
		return nil, err
	}
	b.work()
	if err := b.startProxy(opts); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// assemble returns a broker that answers requests.
func assemble(cfg *conf.Broker, opts Options) (_ *Broker, err error) {
	if err := proxyapi.CheckAccess(cfg, opts.Proxy); err != nil {
		return nil, err
	}
	b := newBroker(cfg, opts)
	wire := remoting.Config{Codec: cfg.Codec, MaxFrame: cfg.MaxFrame, MaxIdle: cfg.MaxIdle, Log: b.log, Dial: opts.Dial}
	if err := cfg.Secure(&wire); err != nil {
		return nil, err
	}
	b.ports, err = listen(&b.cfg, opts, b.log)
	if err != nil {
		return nil, err
	}
	b.live = settings.New(&b.cfg, b.log, b.counters.Started())
	b.metrics, err = metrics.Open(metrics.Options{
		Settings: cfg.Metrics, Host: cfg.BrokerIP1, Cluster: cfg.BrokerClusterName, NodeType: "broker", NodeID: cfg.BrokerName,
		Log: b.log, Listen: opts.Listen,
	})
	if err != nil {
		return nil, errors.Join(err, b.ports.close())
	}
	if err := b.open(signed(&b.cfg, wire)); err != nil {
		b.metrics.Close()
		return nil, errors.Join(err, b.ports.close())
	}

	b.forwarder = forward.New(wire, b.log)
	b.joinGroup(signed(&b.cfg, wire))
	b.register() // clients that come at once wait in the listeners' backlogs
	b.serve(wire)
	return b, nil
}

// work starts all that the broker does unasked.
func (b *Broker) work() {
	b.startTasks()
	b.group.Start()
	b.metrics.Serve(metrics.Source{Collect: b.reporter.Collect, Ready: b.ready})
}

// newBroker makes the parts that need neither the disk nor the network.
func newBroker(cfg *conf.Broker, opts Options) *Broker {
	log := cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	b := &Broker{
		cfg: *cfg, log: log, fs: opts.FS, clock: clock.New(opts.Now), counters: stats.NewCounters(time.Now()), skips: skips.New(log),
		fewQueues: opts.FewQueues,
		clients:   clients.New(log), locks: locks.New(cfg.LockLifetime),
		heldPulls: waiters.NewPulls(), heldPops: waiters.NewPops(cfg.PopPollingSize, cfg.MaxPopPollingSize),
	}
	if b.fs == nil {
		b.fs = vfs.OS()
	}
	b.bareFS = b.fs
	if cfg.ElectsMaster() {
		b.health = health.Watch(b.fs, filepath.Join(cfg.StorePathRootDir, "goddard"))
		b.fs = b.health.FS()
	}
	b.role.OnChange = b.roleChanged
	b.unhurried, b.hurry = context.WithCancel(context.Background())
	b.close = sync.OnceValue(b.stop)
	return b
}

// roleChanged answers the long polls, which were checked and held under another role.
func (b *Broker) roleChanged() {
	b.heldPulls.EndRound()
	b.heldPops.EndRound()
}

// Addr returns the address that the broker gives to name servers.
func (b *Broker) Addr() string { return b.live.Addr() }

// Close hands the role of an elected master over, unregisters, answers the requests that
// it has read, syncs and stops.
func (b *Broker) Close() error { return b.close() }

func (b *Broker) stop() error {
	patiently := func(wait func(context.Context)) {
		ctx, cancel := context.WithTimeout(context.Background(), stopPatience)
		defer cancel()
		wait(ctx)
	}
	b.metrics.Withdraw()
	defer b.metrics.Close()
	proxyFailure := b.stopProxy()
	b.resign()
	b.finder.Stop()
	b.registrar.Stop()
	if cfg := b.live.Get(); cfg.EnableShutdownGracefully {
		b.api.GoAway()
		time.Sleep(cfg.ShutdownWaitTime)
	}
	patiently(b.server.Drain)
	b.forwarder.Close()
	b.heldPops.Close()
	b.appender.Drain()
	unfinished := b.group.Stop()
	b.heldPulls.Close()
	patiently(b.server.Shutdown)
	b.core.Producer.Drain()
	b.stopTasks()
	b.tasks.Wait()
	b.topics.Close()
	b.groups.Close()
	b.modes.Close()
	var unsaved error
	if err := b.saveOffsets(); err != nil {
		unsaved = fmt.Errorf("save consumer offsets: %w", err)
	}
	return errors.Join(proxyFailure, unfinished, unsaved, b.pops.Close(), b.calls.Close(), b.store.Close())
}
