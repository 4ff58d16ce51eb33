package broker

// The broker's part in its group. Without a controller it is the same from start
// to stop; with one, each term ends a spell in one role and begins the next.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/ha"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store/vfs"
)

type replication struct {
	replica  ha.Replica
	haPort   *ha.Port
	wire     remoting.Config
	startEnd int64 // of the log

	deletions *mirror.Deletions

	replicaGuard *ha.Guard   // nil if anyone may copy the log
	registered   atomic.Bool // the registrar exists

	serving atomic.Bool               // as master
	lead    atomic.Pointer[ha.Master] // set from before that until after
	standby atomic.Pointer[standby]

	seat       *ha.Member // nil outside controller mode
	stopMember func()
	// endSpell ends the role that is being played. If not deposed, the broker is stopping.
	endSpell func(deposed bool) error
}

func (b *Broker) role() roles {
	if b.serving.Load() {
		return master
	}
	return replica
}

// listenForSlaves takes the replication port, or if that may be any, a free one.
func listenForSlaves(cfg *conf.Broker, open func(string) (net.Listener, error), anyPort bool) (net.Listener, error) {
	if open == nil {
		open = func(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }
	}
	l, err := open(net.JoinHostPort(cfg.BindAddress, strconv.Itoa(cfg.HAListenPort)))
	if err != nil && anyPort {
		l, err = open(net.JoinHostPort(cfg.BindAddress, "0"))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot take haListenPort %d: %w", cfg.HAListenPort, err)
	}
	if tcp, ok := l.Addr().(*net.TCPAddr); ok {
		cfg.HAListenPort = tcp.Port
	}
	return l, nil
}

func (b *Broker) haAddr() string {
	return net.JoinHostPort(b.cfg.BrokerIP2, strconv.Itoa(b.cfg.HAListenPort))
}

// openReplica runs as soon as the store is open.
func (b *Broker) openReplica(fs vfs.FS) (err error) {
	cfg := &b.cfg
	b.replica = ha.Replica{Store: b.store, Settings: &cfg.Replication, Log: b.log}
	b.startEnd, b.stopMember, b.endSpell = b.store.End(), func() {}, func(bool) error { return nil }
	b.store.Follow(cfg.EnableControllerMode || cfg.BrokerRole == conf.Slave)
	if !cfg.EnableControllerMode {
		return nil
	}
	if b.replica.Epochs, err = ha.OpenEpochs(fs, b.log, cfg.StorePathEpochFile); err != nil {
		return err
	}
	if len(b.replica.Epochs.All()) > 0 {
		if err := b.store.Withdraw(); err != nil {
			return err
		}
	}
	b.seat, err = ha.NewMember(ha.MemberConfig{
		Replica: b.replica, FS: fs, Addr: b.Addr, Assume: b.assume,
		Group: header.BrokerGroup{ClusterName: cfg.BrokerClusterName, BrokerName: cfg.BrokerName},
	})
	return err
}

// prepareRole does what must come before name servers hear of the broker.
func (b *Broker) prepareRole(wire remoting.Config, slaves net.Listener, nameServers []string) {
	b.wire = wire
	switch {
	case b.cfg.EnableControllerMode:
	case b.cfg.BrokerRole == conf.Slave:
		b.standby.Store(b.newStandby(ha.Term{}))
	default:
		b.beginLead(ha.Term{})
		b.serving.Store(true)
	}
	b.replicaGuard = b.newReplicaGuard(nameServers)
	b.haPort = ha.Serve(slaves, b.lead.Load, b.replicaGuard)
	if b.serving.Load() {
		b.reclaim(nameServers)
	}
}

// takeRole starts the role's work, once the broker answers requests.
func (b *Broker) takeRole() {
	b.registered.Store(true)
	switch {
	case b.seat != nil:
		b.startMember()
	case b.cfg.BrokerRole == conf.Slave:
		b.endSpell = b.standby.Load().start()
	default:
		stopDuties := b.startDuties()
		stopGreeting := background(b.greetSlaves)
		b.endSpell = func(deposed bool) error {
			stopGreeting()
			return b.endLead(deposed, stopDuties)
		}
	}
}

// leaveRole is for a stop.
func (b *Broker) leaveRole() error {
	b.stopMember()
	return errors.Join(b.endSpell(false), b.haPort.Close())
}

func (b *Broker) beginLead(term ha.Term) *ha.Master {
	m := ha.Lead(b.replica, term)
	b.lead.Store(m)
	b.appender.Lead(m)
	return m
}

// endLead ends a spell as master. A deposed one saves no progress that its slaves
// lack the records for; one that stops lets them copy those first.
func (b *Broker) endLead(deposed bool, stopDuties func() error) (err error) {
	m := b.lead.Load()
	if deposed {
		b.serving.Store(false)
		b.store.Follow(true)
		m.Stop()
		if err := stopDuties(); err != nil {
			b.log.Info("some progress was not saved, and the next master will do that work again", "cause", err)
		}
	} else {
		err = stopDuties()
		m.Drain(stopPatience)
		m.Stop()
		if errors.Is(err, ha.ErrTimeout) {
			b.log.Warn("some progress was not saved, and that work will be done again", "cause", err)
			err = nil
		}
	}
	b.lead.Store(nil)
	b.appender.Follow()
	return err
}

// appended tells the slaves' links that the log has grown.
func (b *Broker) appended() {
	if m := b.lead.Load(); m != nil {
		m.Grew()
	}
}

// background starts work, and returns the function that cancels it and waits.
func background(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// pause reports whether it lasted its whole time.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
