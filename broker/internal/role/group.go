package role

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/cluster"
	"github.com/goddard-mq/goddard/broker/internal/forward"
	"github.com/goddard-mq/goddard/broker/internal/ha"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/quorum"
	"github.com/goddard-mq/goddard/broker/internal/registrar"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

// spreadPatience bounds what a slave that no send waits for can add to a deletion.
const spreadPatience = time.Second

// A mode is one way of replication. It tells the Machine which role to take, and gives
// it a Leader or a Follower for each term.
type mode interface {
	// prepare does what must come before name servers hear of the broker.
	prepare(*parts)
	// start is called once the broker answers requests, and stop before the Machine stops.
	start()
	stop()

	// The group's notices. Unlike on Java, one only makes the broker ask its name servers
	// or its controller.
	masterRegistered(addresses)
	masterStarted(addresses)
	membersChanged()
	roleChanged()

	// resign is for a broker that is to stop. An elected master has another elected, and
	// returns once that has replaced it in the routes.
	resign(context.Context)
}

// addresses are where a master serves clients and slaves.
type addresses struct{ Addr, HAAddr string }

// Config is what a Group needs as soon as the store is open.
type Config struct {
	FS      vfs.FS
	Log     *slog.Logger
	Store   *store.Store
	Changes *changes.Log
	Current *Current
	// Settings are those of the start, and Addr returns the broker's address as it is now.
	Settings *conf.Broker
	Addr     func() string
	// Unfit says why the broker refuses sends for the sake of its disk, and Broken why it
	// cannot write at all. Each returns nil otherwise.
	Unfit, Broken func() error
}

// Parts are what a Group needs to take a role.
type Parts struct {
	Appender  *appender.Appender
	Services  Services
	Metadata  mirror.Metadata
	Topics    *topics.Table
	Progress  *progress.Table
	Deletions *mirror.Deletions
	Cluster   *cluster.Client
	Registrar *registrar.Registrar
	Forwarder *forward.Forwarder
	// Wire is for calls to other servers.
	Wire remoting.Config
	// Listener is the replication port.
	Listener net.Listener
	// WhiteListed, unless nil, names more peers that may copy the log.
	WhiteListed func(netip.Addr) bool
}

// parts is all that a mode works with.
type parts struct {
	Config
	Parts
	machine  *Machine
	startEnd int64 // of the log
	port     io.Closer
	guard    *ha.Guard // nil if anyone may copy the log
}

// A Group is a broker's place among its master and slaves.
type Group struct {
	parts parts
	mode  mode
}

// StartsAsMaster reports whether the settings make a broker master with no election.
func StartsAsMaster(cfg *conf.Broker) bool {
	return !cfg.ElectsMaster() && cfg.BrokerRole != conf.Slave
}

// Open picks the mode, and readies the log for it before anything reads the log.
func Open(cfg Config) (_ *Group, err error) {
	g := &Group{parts: parts{Config: cfg, startEnd: cfg.Store.End()}}
	cfg.Store.Follow(!StartsAsMaster(cfg.Settings))
	replica := ha.Replica{Store: cfg.Store, Changes: cfg.Changes, Settings: &cfg.Settings.Replication, Log: cfg.Log, SyncFlush: cfg.Settings.FlushDiskType == conf.SyncFlush}
	switch {
	case cfg.Settings.EnableControllerMode:
		g.mode, err = openController(cfg, replica)
	case cfg.Settings.DLedger.Enabled:
		g.mode, err = openDLedger(cfg)
	default:
		g.mode = &fixed{replica: replica}
	}
	return g, err
}

// Prepare does what must come before name servers hear of the broker.
func (g *Group) Prepare(with Parts) {
	p := &g.parts
	p.Parts = with
	p.machine = NewMachine(MachineConfig{
		Log: p.Log, Current: p.Current, Store: p.Store, Appender: p.Appender, Services: p.Services, Escape: p.Cluster.Escape,
	})
	g.mode.prepare(p)
}

// Start sets the role to work, once the broker answers requests.
func (g *Group) Start() {
	g.parts.machine.Start()
	g.mode.start()
}

// Stop leaves the role.
func (g *Group) Stop() error {
	g.mode.stop()
	return errors.Join(g.parts.machine.Stop(), g.parts.port.Close())
}

// servePort opens the replication port. replicas lists the brokers that the mode knows of by itself.
func (p *parts) servePort(replicas func(context.Context) ([]string, error)) {
	if p.Settings.GuardsReplication() {
		p.guardPort(func(ctx context.Context) ([]netip.Addr, error) { return p.Cluster.GroupHosts(ctx, replicas) })
	}
	p.port = ha.Serve(p.Listener, func() *ha.Master {
		master, _ := p.Current.Leader().(*ha.Master)
		return master
	}, p.guard)
}

// guardPort closes the replication port to all but the listed addresses, and those that members finds.
func (p *parts) guardPort(members func(context.Context) ([]netip.Addr, error)) {
	listed := func(peer netip.Addr) bool {
		allows := func(prefix netip.Prefix) bool { return prefix.Contains(peer) }
		return slices.ContainsFunc(p.Settings.HAAllowedAddresses, allows) || p.WhiteListed != nil && p.WhiteListed(peer)
	}
	p.guard = ha.NewGuard(p.Log, listed, members)
}

// Resign is for a broker that is to stop. A master that was elected hands over, if it can.
func (g *Group) Resign(ctx context.Context) { g.mode.resign(ctx) }

// AdmitSlave lets a peer that has proved to be one of the group copy the log.
func (g *Group) AdmitSlave(peer netip.Addr) {
	if g.parts.guard != nil {
		g.parts.guard.Add(peer)
	}
}

// MasterRegistered takes the master that a name server names to a slave.
func (g *Group) MasterRegistered(addr, haAddr string) {
	g.mode.masterRegistered(addresses{addr, haAddr})
}

// MasterStarted takes the greeting of a master that has just started.
func (g *Group) MasterStarted(addr, haAddr string) { g.mode.masterStarted(addresses{addr, haAddr}) }

// MembersChanged takes a name server's notice that the group's lowest broker id is another.
func (g *Group) MembersChanged() { g.mode.membersChanged() }

// RoleChanged takes a controller's notice that the group has another master.
func (g *Group) RoleChanged() { g.mode.roleChanged() }

// Leading reports whether slaves may connect, and where the log ended when the broker started.
func (g *Group) Leading() (leading bool, startEnd int64) {
	return g.parts.Current.Leader() != nil, g.parts.startEnd
}

// BrokerID returns the id under which the broker is registered.
func (g *Group) BrokerID() int64 { return g.parts.Registrar.Identity().Header.BrokerID }

// Status describes the broker's replication links.
func (g *Group) Status() body.HAStatus {
	if leader := g.parts.Current.Leader(); leader != nil {
		return leader.Status()
	}
	if follower := g.parts.Current.Follower(); follower != nil {
		return follower.Status()
	}
	return body.HAStatus{Slaves: []body.SlaveLink{}, Link: body.MasterLink{End: g.parts.Store.End()}}
}

// Epochs returns the stretches of the log that each master wrote.
func (g *Group) Epochs() ([]body.EpochEntry, error) {
	if c, isController := g.mode.(*controller); isController {
		return c.epochs(), nil
	}
	return nil, protocol.Errorf(protocol.SystemError, "only a broker in controller mode has epochs")
}

// DLedger returns what the broker knows of its DLedger group, or nil if it is in none.
func (g *Group) DLedger() *quorum.Report {
	if d, isMember := g.mode.(*dledgerMode); isMember {
		return new(d.member.Report())
	}
	return nil
}

// ServeChanges answers a slave's poll, as [mirror.Metadata.Serve] does.
func (g *Group) ServeChanges(poll *mirror.Poll, owner any, answer func(*mirror.Batch, error)) {
	if d, isMember := g.mode.(*dledgerMode); isMember && poll.Announce && !d.member.HoldsEntriesBack() {
		answer(nil, changes.ErrNotLeading)
		return
	}
	g.parts.Metadata.Serve(poll, owner, answer)
}

// ChangesCopied waits until every change to the metadata is as safe as a send. A slave that
// the config file has made one has nobody to wait for.
func (g *Group) ChangesCopied() error {
	if leader := g.parts.Current.Leader(); leader != nil {
		return leader.ChangesCopied()
	}
	if g.parts.Settings.ElectsMaster() {
		return appender.ErrDeposed
	}
	return nil
}

// SpreadDeletions waits, for a moment, until all of a master's slaves have carried out its
// deletions, also those that no send waits for: consumers may come to read there.
func (g *Group) SpreadDeletions() {
	last := g.parts.Changes.Last()
	lacks := func(mark changes.Mark) bool { return mark.Change < last }
	for deadline := time.Now().Add(spreadPatience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if !slices.ContainsFunc(g.parts.Changes.AppendMarks(nil), lacks) {
			return
		}
	}
}
