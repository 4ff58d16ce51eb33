package broker

// The core, and the front end that serves it.

import (
	"path/filepath"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/remotingapi"
	"github.com/goddard-mq/goddard/broker/internal/stats"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func (b *Broker) serve(wire remoting.Config) {
	wire.Observe, wire.SpoolDir = b.metrics.Observer(), filepath.Join(b.cfg.StorePathRootDir, "goddard")
	// The server's figures go into the core, so it is made first. It accepts nothing until Serve.
	b.server = remoting.NewServer(wire, func(conn *remoting.Conn) remoting.Handler { return b.api.Accept(conn) })
	b.reporter = b.newReporter()
	b.core = b.newCore()
	b.api = remotingapi.New(remotingapi.Config{
		Core: b.core, Log: b.log, Settings: b.live, Counters: b.counters, Guard: acl.NewGuard(&b.cfg.Access, b.accounts, b.users),
		Role: &b.role, Forwarder: b.forwarder, AdmitSlave: b.group.AdmitSlave, FastPort: b.ports.fast.Addr(), HostOf: b.ports.hostOf,
	})
	b.server.Serve(b.ports.main)
	b.server.Serve(b.ports.fast)
	for _, l := range b.ports.extra.All {
		b.server.Serve(l)
	}
}

func (b *Broker) newReporter() *stats.Reporter {
	return stats.NewReporter(stats.Config{
		Log: b.log, Clock: b.clock, Settings: b.live, Counters: b.counters, Meters: b.meters, Skips: b.skips,
		Store: b.store, Retention: b.retention, Topics: b.topics, Groups: b.groups, Clients: b.clients, Lag: b.lag,
		HeldPulls: b.heldPulls, HeldPops: b.heldPops, Delays: b.delays, Timers: b.timers, Transactions: b.transactions, Pops: b.pops,
		Registrar: b.registrar, IsMaster: b.role.IsMaster, Replication: b.group.Status, DLedger: b.group.DLedger, Load: b.server.Load,
	})
}

func (b *Broker) newCore() core.Core {
	return core.New(core.Config{
		Log: b.log, Clock: b.clock, Settings: b.live,
		Store: b.store, Appender: b.appender, Reader: b.reader, Retention: b.retention,
		Topics: b.topics, OwnTopics: b.ownTopics, Groups: b.groups, Modes: b.modes, Offsets: b.offsets, Progress: b.progress,
		Lag: b.lag, Purger: b.purger, Deletions: b.deletions, Changes: b.changes,
		Clients: b.clients, Locks: b.locks, Granter: b.granter, HeldPulls: b.heldPulls, HeldPops: b.heldPops,
		Delays: b.delays, Timers: b.timers, Transactions: b.transactions, Pops: b.pops,
		Meters: b.meters, Counters: b.counters, Figures: b.reporter, Downgrade: b.downgrade,
		Accounts: b.accounts, Users: b.users,
		Role: &b.role, Replication: b.group, NameServers: b.cluster, Reregister: reregisterer(b.registrar, b.finder),
	})
}
