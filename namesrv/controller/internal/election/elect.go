package election

import (
	"slices"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// Elect answers a call for an election. With unclean, a broker that is not in sync
// wins if no other can.
//
// If nobody can win and no broker asked, the group loses its master, so an error may
// come with a change.
func Elect(g *Group, h *header.ElectMaster, live View, unclean bool) (*Group, error) {
	if g == nil {
		return nil, protocol.Errorf(protocol.ControllerBrokerNeedToBeRegistered, "there is no group %.200q", h.BrokerName)
	}
	anyone := h.BrokerID == header.AnyBroker
	switch {
	case g.Recovering:
		return appoint(g, h, live)
	case g.Epoch == 0 && !anyone: // nothing has been written, so the first to ask will do
		if !g.Has(h.BrokerID) {
			return g, unregistered(g.Name, h.BrokerID)
		}
		return g.ledBy(h.BrokerID, live), nil
	case h.Designate && !anyone:
		return designate(g, h.BrokerID, live, unclean)
	}
	b := newBallot(g, live)
	if live.reigns(g) {
		if Orphaned(g, live) {
			return g.ledBy(b.successor(), live), nil
		}
		return g, stillMaster(g)
	}
	winner, awaited := int64(0), "it has never had one"
	if g.Epoch > 0 {
		winner, awaited = b.choose(unclean)
	}
	switch {
	case winner != 0:
		return g.ledBy(winner, live), nil
	case !anyone:
		return g, protocol.Errorf(protocol.ControllerElectMasterFailed, "group %q has no master: %s", g.Name, awaited)
	}
	next := g
	if g.Master != 0 {
		next = Marked(g, live).clone()
		next.Master, next.Epoch, next.Former = 0, g.Epoch+1, nil
		if !slices.Equal(b.trusted, g.InSync) {
			next.InSync, next.SetEpoch = b.trusted, g.SetEpoch+1
		}
	}
	return next, protocol.Errorf(protocol.ControllerMasterNotAvailable, "group %q has no master: %s", g.Name, awaited)
}

func designate(g *Group, id int64, live View, unclean bool) (*Group, error) {
	refuse := func(why string) (*Group, error) {
		return g, protocol.Errorf(protocol.ControllerElectMasterFailed, "broker %d of group %q %s", id, g.Name, why)
	}
	switch b := newBallot(g, live); {
	case id == g.Master && live.reigns(g):
		return g, stillMaster(g)
	case !g.Has(id) || !b.alive(id):
		return refuse("is not alive")
	case !b.fit(id):
		return refuse("cannot write to its disk")
	case !unclean && !slices.Contains(b.trusted, id):
		return refuse("is not in the in-sync set")
	case !unclean && !b.whole(id):
		return refuse("came back with less than was confirmed")
	}
	return g.ledBy(id, live), nil
}

func stillMaster(g *Group) error {
	return protocol.Errorf(protocol.ControllerMasterStillExist, "broker %d is still the master of group %q", g.Master, g.Name)
}

// ledBy leaves the master alone in sync, since the others may hold what it lacks. What it
// is not known to hold is no longer part of the mark.
func (g *Group) ledBy(master int64, live View) *Group {
	b, next := newBallot(g, live), Marked(g, live).clone()
	next.Master, next.Epoch = master, g.Epoch+1
	next.InSync, next.SetEpoch, next.Former = []int64{master}, g.SetEpoch+1, nil
	if slices.Contains(b.trusted, master) {
		next.Former = those(b.trusted, func(id int64) bool { return id != master })
	}
	if p := b.heard(master); p != nil && !p.covers(next.Mark) {
		next.Mark = Mark{max(p.Epoch, 0), max(p.MaxOffset, 0)}
	}
	return next
}

// Orphaned reports whether g needs an election: its master is gone or short, or is unfit
// and has a successor. A group that has never been heard from keeps its master, as after
// a restart of everything.
func Orphaned(g *Group, live View) bool {
	switch {
	case g == nil || g.Master == 0:
		return false
	case live.reigns(g):
		return live.Alive(g, g.Master) && live.lastHeartbeat(g, g.Master).unfit && newBallot(g, live).successor() != 0
	}
	return slices.ContainsFunc(g.Members, func(m Member) bool { return live.lastHeartbeat(g, m.ID) != nil })
}

// Alter replaces the in-sync set at its master's request. The checks come in Java's
// order, which decides the code.
func Alter(g *Group, h *header.AlterSyncStateSet, set body.SyncStateSet, live View) (*Group, error) {
	refuse := func(code protocol.Code, format string, args ...any) (*Group, error) {
		return g, protocol.Errorf(code, format, args...)
	}
	ids := slices.Compact(slices.Sorted(slices.Values(set.Members)))
	switch {
	case g == nil:
		return refuse(protocol.ControllerAlterSyncStateSetFailed, "there is no group %.200q", h.BrokerName)
	case slices.Equal(ids, g.InSync):
		return refuse(protocol.ControllerAlterSyncStateSetFailed, "the in-sync set of group %q is %v already", g.Name, ids)
	case g.Master == 0 || g.Master != h.MasterBrokerID:
		return refuse(protocol.ControllerInvalidMaster, "broker %d is not the master of group %q", h.MasterBrokerID, g.Name)
	case h.MasterEpoch != g.Epoch:
		return refuse(protocol.ControllerFencedMasterEpoch, "the master epoch of group %q is %d, not %d", g.Name, g.Epoch, h.MasterEpoch)
	case set.Epoch != g.SetEpoch:
		return refuse(protocol.ControllerFencedSyncStateSetEpoch, "the in-sync set of group %q has epoch %d, not %d", g.Name, g.SetEpoch, set.Epoch)
	}
	for _, id := range ids {
		if !g.Has(id) {
			return refuse(protocol.ControllerInvalidReplicas, "group %q has no broker %d", g.Name, id)
		}
		if !live.Alive(g, id) {
			return refuse(protocol.ControllerBrokerNotAlive, "broker %d of group %q sends this controller no heartbeats", id, g.Name)
		}
	}
	if !slices.Contains(ids, g.Master) {
		return refuse(protocol.ControllerAlterSyncStateSetFailed, "the in-sync set of group %q must hold its master, %d", g.Name, g.Master)
	}
	next := Marked(g, live).clone()
	next.InSync, next.SetEpoch, next.Former = ids, g.SetEpoch+1, nil
	return next, nil
}
