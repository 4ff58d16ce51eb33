package role

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/ha"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// How long a start waits for its role, if no controller answers and if one does.
const quorumPatience, rolePatience = 3 * time.Second, 20 * time.Second

// controller is the mode in which a controller elects the master. Each of its epochs
// is a term of the Machine, and the broker registers only once it has a role.
type controller struct {
	listing
	replica ha.Replica
	member  *ha.Member

	cancel  context.CancelFunc
	running sync.WaitGroup
}

func openController(cfg Config, replica ha.Replica) (_ *controller, err error) {
	replica.Epochs, err = ha.OpenEpochs(cfg.FS, cfg.Log, cfg.Settings.StorePathEpochFile)
	if err != nil {
		return nil, err
	}
	if len(replica.Epochs.All()) > 0 {
		if err := cfg.Store.HideUnconfirmed(); err != nil {
			return nil, err
		}
	}
	c := &controller{replica: replica}
	c.member, err = ha.NewMember(ha.MemberConfig{
		Replica: replica, FS: cfg.FS, Root: cfg.Settings.StorePathRootDir, Addr: cfg.Addr, Assume: c.assume, Vacate: c.vacate, Unfit: cfg.Unfit,
		Group: header.BrokerGroup{ClusterName: cfg.Settings.BrokerClusterName, BrokerName: cfg.Settings.BrokerName},
	})
	return c, err
}

func (c *controller) prepare(p *parts) {
	c.parts = p
	p.servePort(c.member.Replicas)
}

func (c *controller) start() {
	ctx, cancel := context.WithCancel(context.Background())
	c.cancel = cancel
	c.running.Go(func() { c.member.Run(ctx, c.Wire) })
	for began := time.Now(); c.Registrar.Identity().Withheld; time.Sleep(5 * time.Millisecond) {
		if waited := time.Since(began); waited >= rolePatience || waited >= quorumPatience && !c.member.ExpectsRole() {
			c.Log.Warn("this broker has no role yet, and stays out of the routes until the controller gives it one")
			return
		}
	}
	c.Registrar.Announce()
}

func (c *controller) stop() {
	c.cancel()
	c.running.Wait()
}

// The name servers may still have the last master, so only the controller is believed.
func (*controller) masterRegistered(addresses) {}
func (*controller) masterStarted(addresses)    {}
func (*controller) membersChanged()            {}
func (c *controller) roleChanged()             { c.member.Poke() }

func (c *controller) epochs() []body.EpochEntry {
	epochs := c.replica.Epochs.All()
	entries := make([]body.EpochEntry, len(epochs))
	for i, epoch := range epochs {
		entries[i] = body.EpochEntry{Epoch: epoch.Number, StartOffset: epoch.Start, EndOffset: body.OpenEpochEnd}
		if i > 0 {
			entries[i-1].EndOffset = epoch.Start
		}
	}
	return entries
}

// assume runs on the member's goroutine, which a master needs for its in-sync set.
func (c *controller) assume(elected ha.Term) (master *ha.Master, err error) {
	c.leaveTerm(elected)
	if elected.Master != elected.Self {
		c.machine.Follow(func(term *Term) Follower { return c.follow(term, elected) })
		return nil, nil
	}
	err = c.machine.Promote(Promotion{
		Begin: func() (Leader, error) {
			if err := c.beginEpoch(elected); err != nil {
				return nil, err
			}
			master = ha.Lead(c.replica, elected)
			return master, nil
		},
		// Name servers believe the master with the higher state version.
		Commit:   func() error { return c.Topics.AdvanceVersion(int64(elected.Epoch)) },
		Announce: func(context.Context) { c.registerAs(body.MasterID) },
	})
	return master, err
}

func (c *controller) beginEpoch(elected ha.Term) error {
	// The epoch must not outlast the log before it.
	if err := errors.Join(c.Store.Truncate(c.Store.Marks().Written), c.Appender.WaitDurable()); err != nil {
		return err
	}
	if err := c.replica.Epochs.Begin(elected.Epoch, c.Store.End()); err != nil {
		return err
	}
	c.Log.Info("the controller made this broker the master", "epoch", elected.Epoch, "id", elected.Self, "logEnd", c.Store.End(), "inSync", elected.InSync.Members)
	return nil
}

func (c *controller) follow(term *Term, elected ha.Term) Follower {
	c.Log.Info("the controller made this broker a slave", "epoch", elected.Epoch, "id", elected.Self, "master", elected.MasterAddr)
	c.Store.Cap(true)
	locate := func(ctx context.Context) (string, error) {
		addr, err := c.Cluster.HAAddrOf(ctx, elected.MasterAddr)
		if err == nil && addr == "" {
			err = errors.New("the new master has not taken its role yet")
		}
		return addr, err
	}
	f := followStream(c.parts, term, elected.MasterAddr, ha.SlaveConfig{Replica: c.replica, ID: elected.Self, Locate: locate, Lost: c.member.Poke})
	f.topicsChanged = c.promptAsSlave
	f.beside = func(ctx context.Context) { c.registerAsSlave(ctx, elected.Self) }
	return f
}
