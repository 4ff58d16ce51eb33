package role

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/ha"
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/body"
)

const (
	// reclaimPatience bounds what slaves can add to a master's start.
	reclaimPatience = 3 * time.Second
	// askPeriod is how often a slave without a link asks the name servers for its master.
	askPeriod = 3 * time.Second
	// returnPatience is how long a master that has greeted this slave has to register.
	returnPatience = 10 * time.Second
)

// fixed is the mode in which brokerRole gives the role, from start to stop. Slaves find
// their master through the name servers. With enableSlaveActingMaster and
// enableRemoteEscape, the slave with the lowest id stands in for a master that is away.
type fixed struct {
	*parts
	replica ha.Replica

	// The rest is a slave's. follower is nil on a master.
	follower    *follower
	unlinked    atomic.Bool // since the name servers were last asked
	asked       time.Time   // it belongs to afterRound
	greeted     time.Time   // it belongs to the machine's goroutine
	lookAtGroup chan struct{}
}

func (f *fixed) prepare(p *parts) {
	f.parts = p
	isMaster := StartsAsMaster(p.Settings)
	if isMaster {
		p.machine.Lead(ha.Lead(f.replica, ha.Term{}), f.greetSlaves)
	} else {
		p.machine.Follow(f.follow)
	}
	p.servePort(func(context.Context) ([]string, error) { return nil, nil })
	if isMaster && p.startEnd > 0 {
		f.reclaim()
	}
}

func (*fixed) start()                 {}
func (*fixed) stop()                  {}
func (*fixed) roleChanged()           {}
func (*fixed) resign(context.Context) {}

func (f *fixed) slavesAct() bool {
	return f.Settings.EnableSlaveActingMaster && f.Settings.EnableRemoteEscape
}

// reclaim takes back from the slaves what they did while this master was away.
func (f *fixed) reclaim() {
	ctx, cancel := context.WithTimeout(context.Background(), reclaimPatience)
	defer cancel()
	for _, slave := range f.Cluster.Slaves(ctx) {
		var err error
		if f.slavesAct() {
			err = f.Cluster.Greet(ctx, slave, f.startEnd) // which has it stop acting
		}
		err = cmp.Or(err, f.Metadata.Reclaim(ctx, slave, f.slavesAct()))
		if err != nil {
			f.Log.Warn("cannot ask a slave how far consumers came there, so they may get some messages again", "slave", slave, "error", err)
		}
	}
}

// greetSlaves spares them the wait for their next registration.
func (f *fixed) greetSlaves(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, reclaimPatience)
	defer cancel()
	for _, slave := range f.Cluster.Slaves(ctx) {
		_ = f.Cluster.Greet(ctx, slave, f.startEnd) // 4.x does not listen
	}
}

func (f *fixed) follow(term *Term) Follower {
	f.asked, f.lookAtGroup = time.Now(), make(chan struct{}, 1)
	f.follower = followStream(f.parts, term, "", ha.SlaveConfig{Replica: f.replica, Locate: f.locate, Lost: func() { f.unlinked.Store(true) }})
	f.follower.afterRound = f.askForMaster
	if f.slavesAct() {
		f.follower.beside = f.watchGroup
	}
	return f.follower
}

// haAddrOf prefers haMasterAddress to what a master says of itself.
func (f *fixed) haAddrOf(master *addresses) string {
	if len(f.Settings.HAMasterAddress) > 0 {
		return f.Settings.HAMasterAddress[0]
	}
	return master.HAAddr
}

func (f *fixed) locate(context.Context) (string, error) {
	if addr := f.haAddrOf(f.follower.master.Load()); addr != "" {
		return addr, nil
	}
	return "", errors.New("no name server knows of a master")
}

// askForMaster registers again, since only the reply to that names the master's replication address.
func (f *fixed) askForMaster() {
	if time.Since(f.asked) < askPeriod {
		return
	}
	wasUnlinked := f.unlinked.Swap(false)
	if wasUnlinked || f.follower.master.Load().Addr == "" {
		f.asked = time.Now()
		f.Registrar.Renew()
	}
}

func (f *fixed) masterRegistered(master addresses) {
	if f.follower == nil {
		return
	}
	old := f.follower.master.Swap(&master)
	if *old != master || f.unlinked.Load() {
		f.follower.link.(*ha.Slave).Moved(f.haAddrOf(&master))
		wakeup.Send(f.follower.mirrorNow)
		wakeup.Send(f.follower.subscribeNow)
	}
}

func (f *fixed) masterStarted(master addresses) {
	switch {
	case f.follower == nil:
	case f.Settings.EnableSlaveActingMaster:
		// Such a master does not register until its slaves have come, and is about to
		// take its progress back.
		f.follower.term.Act(func() bool {
			f.greeted = time.Now()
			return false
		})
		f.masterRegistered(master)
	default:
		f.unlinked.Store(true)
		f.Registrar.Renew()
	}
}

func (f *fixed) membersChanged() {
	if f.follower != nil {
		wakeup.Send(f.lookAtGroup)
		f.Registrar.Renew()
	}
}

// watchGroup has this slave act as master while it has the group's lowest id.
func (f *fixed) watchGroup(ctx context.Context) {
	for {
		if members, err := f.Cluster.Members(ctx); err == nil && len(members) > 0 {
			f.follower.term.Act(func() bool { return f.shouldAct(members) })
		}
		select {
		case <-ctx.Done():
			return
		case <-f.lookAtGroup:
		case <-time.After(f.Settings.SyncBrokerMemberGroupPeriod):
		}
	}
}

// shouldAct also notes whether the slave is ahead of its master.
func (f *fixed) shouldAct(members map[int64]string) bool {
	isLowest := slices.Min(slices.Collect(maps.Keys(members))) == f.Settings.BrokerID
	acting := isLowest && time.Since(f.greeted) >= returnPatience
	_, masterIsBack := members[body.MasterID]
	f.follower.ahead = acting || f.follower.ahead && !masterIsBack
	return acting
}
