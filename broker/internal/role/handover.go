package role

// A change of master while the old one lives, in controller mode. It needs nothing of the
// controller but the election, so it works under Java's too.
//
//  1. The old master hears of the election. It enters HandingOver, and from then on its
//     front end forwards requests, which wait until the new master takes them.
//  2. The requests that were at work reach its log, and the successor copies the log. The
//     sends that waited for copies are acknowledged. The services stop, and the successor
//     copies their progress and the consumers' offsets.
//  3. The old master ends its term, and so hangs up on its slaves.
//  4. The slaves have gone on copying until then, the successor among them. Now they take
//     their new roles. They do not wait for a master to which they have no link, nor for
//     longer than hangUpPatience.
//  5. The old master stays in the routes as the master until the new one has replaced it
//     there. A client that found no master would fail its sends until its next refresh.

import (
	"context"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/ha"
	"github.com/goddard-mq/goddard/protocol/header"
)

const (
	// handOverPatience is the old master's time for step 2, within the slaves' hangUpPatience.
	handOverPatience, hangUpPatience = 900 * time.Millisecond, time.Second
	// electionPatience is how long a master that resigns waits for its next role.
	electionPatience = 5 * time.Second
	// lookPeriod is how often the old master looks whether a step has ended.
	lookPeriod = time.Millisecond
)

// resign has one of a master's slaves elected.
func (c *controller) resign(ctx context.Context) {
	if c.Current.IsMaster() {
		electing, cancel := context.WithTimeout(ctx, electionPatience)
		defer cancel()
		if err := c.member.Resign(electing); err != nil {
			c.Log.Info("this master stops without handing over", "cause", err)
			return
		}
	}
	c.awaitReplacement(ctx)
}

// HandOver has a master finish its work before its term ends. It does nothing in another
// state. copyLog returns once the next master has all of the log, or reports that it will not.
func (m *Machine) HandOver(ctx context.Context, copyLog func() bool) {
	_ = m.do(context.Background(), func() error { // it cannot fail
		current := m.cfg.Current
		if current.State() != Master {
			return nil
		}
		current.enter(HandingOver)
		if !copyLog() { // which comes first, since a request at work may be waiting for a copy
			return nil
		}
		for current.atWork.Load() > 0 && pause(ctx, lookPeriod) {
		}
		if !copyLog() {
			return nil
		}
		// The services save only what the next master has confirmed, and wait no longer than ctx.
		defer context.AfterFunc(ctx, current.Leader().Stop)()
		if err := m.haltServices(); err != nil {
			m.cfg.Log.Info("some progress was not saved, and the next master will do that work again", "cause", err)
		}
		copyLog()
		return nil
	})
}

// leaveTerm does what must come before the broker takes its part in the next term.
func (c *controller) leaveTerm(next ha.Term) {
	wasMaster := c.Current.IsMaster()
	c.Forwarder.Elected(next.MasterAddr, wasMaster)
	switch following, isSlave := c.Current.Follower().(*follower); {
	case wasMaster:
		c.handOver(next)
	case isSlave && following.master.Load().Addr != next.MasterAddr:
		c.awaitHandOver(following, next)
	}
}

func (c *controller) handOver(next ha.Term) {
	ctx, cancel := context.WithTimeout(context.Background(), handOverPatience)
	defer cancel()
	deadline, _ := ctx.Deadline()
	master := c.Current.Leader().(*ha.Master)
	if next.Master == next.Self {
		c.machine.HandOver(ctx, func() bool {
			master.Drain(time.Until(deadline))
			return true
		})
		return
	}
	complete := false
	c.machine.HandOver(ctx, func() bool {
		complete = master.HandOver(next.Master, time.Until(deadline))
		return complete
	})
	if complete {
		_ = c.Cluster.OfferProgress(ctx, next.MasterAddr) // one that declines, as Java does, repeats more
	}
	c.Log.Info("this broker has handed over, and passes requests on to the new master", "master", next.MasterAddr, "copiedInFull", complete)
}

// awaitHandOver also tells the old master of the election, since the controller's own
// notice may be turned off, lost, or refused by access control.
func (c *controller) awaitHandOver(following *follower, next ha.Term) {
	ctx, cancel := context.WithTimeout(context.Background(), hangUpPatience)
	var notice sync.WaitGroup
	defer notice.Wait()
	defer cancel()
	notice.Go(func() {
		elected := header.Master{
			BrokerID: header.Some(next.Master), Addr: next.MasterAddr, Epoch: header.Some(next.Epoch), SyncStateSetEpoch: header.Some(next.InSync.Epoch),
		}
		_ = c.Cluster.NotifyElection(ctx, following.master.Load().Addr, &elected, &next.InSync) // it may be dead
	})
	following.link.(*ha.Slave).AwaitHangUp(hangUpPatience)
}
