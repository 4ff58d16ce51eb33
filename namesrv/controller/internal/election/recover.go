package election

// A quorum can know less than its brokers: it may have started on empty stores or on an old
// backup, or a group may have been removed while its brokers lived. It finds out from a
// heartbeat that shows an epoch or an id which it never gave. The group is then recovering.
// Its brokers are told nothing, so a master that is serving goes on, and the controller
// records the ids and the epochs that it hears.
//
// Recovery ends by itself when a master says in which epoch it serves and who is in sync,
// and all of those brokers have been heard with no later epoch, since only they could have
// replaced it. If no master is serving, it ends when every broker on any roster has been
// heard, and the one with the longest log is elected. A roster is a broker's own record of who
// may have gone on after it. Otherwise the controller cannot know whether a broker that is
// down has more, and an operator names the master.

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// gap is how many ids and epochs a recovered group skips, since brokers that are down may have them.
const gap = 100

// Learn returns the group of a name, with what its brokers' heartbeats show beyond the records.
func Learn(g *Group, name string, live View) *Group {
	next := g
	heard := live.live.heartbeats[name]
	for k, p := range heard {
		if live.arriving(p) && p.ahead(next, k) {
			next = next.recovering(name, k, p)
		}
	}
	if next == nil || !next.Learned {
		return next
	}
	for k, p := range heard {
		if live.arriving(p) && k.cluster == next.Cluster {
			next = next.adopt(k.id, p.addr)
		}
	}
	if next.Recovering {
		return resume(next, live)
	}
	return next
}

// epoch returns the latest that the broker shows. An empty log in the first epoch shows nothing.
func (p *lastHeartbeat) epoch() int32 {
	if p.Epoch == 1 && p.MaxOffset <= 0 {
		return p.termEpoch
	}
	return max(p.termEpoch, p.Epoch)
}

// ahead reports whether a broker has been told what g, which may be nil, does not hold.
func (p *lastHeartbeat) ahead(g *Group, k key) bool {
	switch {
	case p.epoch() <= 0:
		return false
	case g == nil:
		return true
	case k.cluster != g.Cluster:
		return false
	case !g.Has(k.id) && !g.Learned:
		return k.id >= g.NextID || p.epoch() > g.Epoch // otherwise an operator has removed it
	}
	return p.epoch() > g.Epoch || p.setEpoch > g.SetEpoch || p.foreign && !g.Learned
}

func (g *Group) recovering(name string, k key, p *lastHeartbeat) *Group {
	next := &Group{Cluster: k.cluster, Name: name, NextID: body.FirstReplicaID}
	if g != nil {
		next = g.clone()
	}
	next.Learned, next.Recovering = true, true
	next.Master, next.InSync, next.Former, next.Mark = 0, nil, nil, Mark{}
	next.Epoch, next.SetEpoch = max(next.Epoch, p.epoch()), max(next.SetEpoch, p.setEpoch)
	if next = next.adopt(k.id, p.addr); next.Check() != nil {
		return g
	}
	return next
}

// adopt makes a member of a broker whose id an earlier quorum gave, if the limits allow.
func (g *Group) adopt(id int64, addr string) *Group {
	i, found := g.find(id)
	if found {
		return g
	}
	next := g.clone()
	next.Members = slices.Insert(next.Members, i, Member{ID: id, Addr: addr})
	next.NextID = max(next.NextID, id+gap)
	if next.Check() != nil {
		return g
	}
	return next
}

// resume ends g's recovery if it can keep the master that is serving.
func resume(g *Group, live View) *Group {
	b := newBallot(g, live)
	alive := those(g.IDs(), b.alive)
	serving := those(alive, func(id int64) bool { return b.heard(id).leads != nil && b.heard(id).termEpoch == g.Epoch })
	if len(serving) == 0 {
		return electByRosters(b, alive)
	}
	if len(serving) > 1 {
		return g
	}
	master := b.heard(serving[0])
	unheard := func(id int64) bool { return !slices.Contains(alive, id) }
	hasMore := func(id int64) bool { return b.heard(id).MaxOffset > master.MaxOffset }
	if slices.ContainsFunc(master.leads, unheard) || slices.ContainsFunc(alive, hasMore) {
		return g
	}
	next := g.clone()
	next.Recovering, next.Master, next.InSync = false, serving[0], slices.Clone(master.leads)
	next.Members[slices.Index(g.IDs(), next.Master)].Addr = master.addr
	if next.Check() != nil {
		return g
	}
	return next
}

// electByRosters ends a recovery if the rosters lead to no broker that is down.
func electByRosters(b ballot, alive []int64) *Group {
	named := map[int64]int{}
	for _, id := range alive {
		p := b.heard(id)
		if p.roster == nil && p.MaxOffset > 0 {
			return b.g
		}
		for _, other := range p.roster {
			named[other]++
		}
	}
	for id := range named {
		// A broker that got its id from this quorum may not be the one that is meant.
		if i, _ := b.g.find(id); !slices.Contains(alive, id) || b.heard(id).roster == nil || b.g.Members[i].CheckCode != "" {
			return b.g
		}
	}
	if len(named) == 0 {
		return b.g
	}
	// Of equal logs, one that is on more rosters was in sync for longer, and has newer metadata.
	best := b.heard(b.fullest(alive))
	equals := those(alive, func(id int64) bool { return b.heard(id).Epoch == best.Epoch && b.heard(id).MaxOffset == best.MaxOffset })
	return b.g.recoveredBy(slices.MaxFunc(equals, func(x, y int64) int { return named[x] - named[y] }), b.live)
}

// appoint answers a call for an election in a group that is recovering.
func appoint(g *Group, h *header.ElectMaster, live View) (*Group, error) {
	b := newBallot(g, live)
	if !h.Designate || !g.Has(h.BrokerID) || !b.alive(h.BrokerID) {
		return g, protocol.Errorf(protocol.ControllerElectMasterFailed, "%s", Recovery(g, live))
	}
	chosen := b.heard(h.BrokerID)
	for _, id := range those(g.IDs(), b.alive) {
		// Under traffic, a slave's newest heartbeat can show more than its master's.
		if p := b.heard(id); id != h.BrokerID && p.Epoch >= chosen.Epoch && min(p.MaxOffset, p.earlierOffset) > chosen.MaxOffset {
			return g, protocol.Errorf(protocol.ControllerElectMasterFailed, "broker %d of group %q has a longer log than broker %d", id, g.Name, h.BrokerID)
		}
	}
	return g.recoveredBy(h.BrokerID, live), nil
}

func (g *Group) recoveredBy(master int64, live View) *Group {
	next := g.ledBy(master, live)
	next.Recovering, next.Epoch = false, g.Epoch+gap
	// Java's brokers ignore a set whose epoch they have passed, and do not say which that is.
	// The minutes since 1970 are more than any quorum has counted, a recovered one included.
	next.SetEpoch = max(next.SetEpoch, int32(live.now.Unix()/int64(time.Minute/time.Second)))
	return next
}

// Recovery says why a group that is recovering has no master, and what an operator can do.
func Recovery(g *Group, live View) string {
	b := newBallot(g, live)
	alive := those(g.IDs(), b.alive)
	text := fmt.Sprintf("the brokers of group %q have ids or epochs that this quorum did not give, and it cannot tell whether it has heard from all of them", g.Name)
	if len(alive) == 0 {
		return text + ": start them"
	}
	return fmt.Sprintf("%s: start any that are down, or name the one with the longest log with mqadmin electMaster; of brokers %v, that is %d", text, alive, b.fullest(alive))
}

// Names lists the groups that heartbeats have named, whether or not they exist.
func (v View) Names() []string { return slices.Collect(maps.Keys(v.live.heartbeats)) }
