package broker

// The broker's place among the other servers: its name servers, and its group.

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/cluster"
	"github.com/goddard-mq/goddard/broker/internal/discovery"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/registrar"
	"github.com/goddard-mq/goddard/broker/internal/role"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// newRegistrar looks for name servers, and tells them nothing yet.
func (b *Broker) newRegistrar(wire remoting.Config) {
	cfg, log, table := &b.cfg, b.log, b.topics
	var nameServers []string
	b.finder, nameServers = discovery.New(discovery.Config{Network: cfg.Network, Log: log, Dial: wire.Dial}, cfg.NamesrvAddr)
	if len(cfg.NamesrvAddr) == 0 && cfg.AddressServer() == "" {
		log.Warn("no name server is set, so clients will not find this broker: use -n, namesrvAddr or NAMESRV_ADDR")
	}
	h := header.RegisterBroker{
		BrokerIdentity: header.BrokerIdentity{ClusterName: cfg.BrokerClusterName, BrokerName: cfg.BrokerName, BrokerAddr: b.Addr(), BrokerID: cfg.BrokerID},
		HAServerAddr:   b.live.Get().HAAddr(), EnableActingMaster: header.Some(cfg.EnableSlaveActingMaster),
		Zone: cfg.Zone, Listeners: cfg.AdvertisedListeners.String(),
	}
	var heartbeat time.Duration
	if cfg.EnableSlaveActingMaster {
		h.HeartbeatTimeoutMillis, heartbeat = header.Some(cfg.BrokerNotActiveTimeout.Milliseconds()), cfg.BrokerHeartbeatInterval
	}
	b.registrar = registrar.New(registrar.Config{
		Identity: registrar.Identity{NameServers: nameServers, Header: h, Permission: body.Perm(cfg.BrokerPermission), Withheld: cfg.EnableControllerMode},
		Period:   cfg.RegisterNameServerPeriod, Timeout: cfg.RegisterBrokerTimeoutMills, Heartbeat: heartbeat,
		Compress: cfg.CompressedRegister, Force: cfg.ForceRegister, Remoting: wire, Log: log,
		Topics: table, Master: b.group.MasterRegistered,
		OrderTopics: func(names map[string]string) bool {
			changed, err := table.MarkOrdered(names)
			if err != nil {
				log.Error("cannot save the name server's order topics", "error", err)
			}
			return changed
		},
	})
	b.ownTopics = topics.NewProvider(table, log, b.registrar.Announce)
}

// joinGroup takes the role that the settings give, if they give one, and opens the replication port.
func (b *Broker) joinGroup(wire remoting.Config) {
	b.calls = remoting.NewClient(wire, nil)
	b.cluster = cluster.New(b.calls, wire, b.live, b.registrar.NameServers)
	b.newGranter()
	b.pops.UseRemote(b.cluster.Fetch)
	parts := role.Parts{
		Appender: b.appender, Topics: b.topics, Progress: b.progress, Deletions: b.deletions,
		Cluster: b.cluster, Registrar: b.registrar, Forwarder: b.forwarder, Wire: wire, Listener: b.ports.replication,
		Services: &role.MessageServices{
			Log: b.log, Delays: b.delays, Timers: b.timers, Transactions: b.transactions, Pops: b.pops, Retention: b.retention,
			Progress: b.progress, Lag: b.lag, Backfill: b.backfill, Locks: b.granter, Store: b.store,
		},
		Metadata: mirror.Metadata{
			Client: b.calls, Log: b.log, Store: b.store, Topics: b.topics, Groups: b.groups, Modes: b.modes, Offsets: b.offsets,
			Delays: b.delays, Timers: b.timers, Deletions: b.deletions, Backfill: b.backfill, Progress: b.progress, Changes: b.changes,
		},
	}
	if b.accounts != nil {
		parts.WhiteListed = b.accounts.WhiteListed
	}
	b.group.Prepare(parts)
}

func (b *Broker) register() {
	b.registrar.Start()
	b.finder.Follow(b.registrar.SetNameServers)
}

// reregisterer returns the function that tells name servers what a change of settings means to them.
func reregisterer(r *registrar.Registrar, finder *discovery.Finder) func(old, next *settings.Snapshot, topicsChanged bool) {
	return func(old, next *settings.Snapshot, topicsChanged bool) {
		if topicsChanged || next.BrokerPermission != old.BrokerPermission || next.Addr() != old.Addr() {
			r.Change(func(id *registrar.Identity) {
				id.Permission, id.Header.BrokerAddr = body.Perm(next.BrokerPermission), next.Addr()
			})
		}
		if !slices.Equal(next.NamesrvAddr, old.NamesrvAddr) {
			finder.Configure(next.NamesrvAddr)
		}
	}
}

// ready says why clients should not be sent here. A full disk is no reason, since
// consumers must go on.
func (b *Broker) ready() error {
	if err := b.store.Err(); err != nil {
		return err
	}
	links := slices.Collect(maps.Values(b.registrar.Links()))
	if len(links) > 0 && !slices.Contains(links, true) {
		return errors.New("registered with no name server")
	}
	return nil
}
