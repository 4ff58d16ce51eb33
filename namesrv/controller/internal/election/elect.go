package election

import (
	"cmp"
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
	if g.Epoch == 0 && !anyone { // nothing has been written, so the first to ask will do
		if !g.Has(h.BrokerID) {
			return g, unregistered(g.Name, h.BrokerID)
		}
		return g.ledBy(h.BrokerID), nil
	}
	pick := func(ids []int64) int64 {
		ids = slices.DeleteFunc(slices.Clone(ids), func(id int64) bool {
			return !live.counts(g, id) || (h.Designate && id != h.BrokerID)
		})
		switch {
		case len(ids) == 0:
			return 0
		case slices.Contains(ids, g.Master):
			return g.Master
		}
		return slices.MinFunc(ids, func(a, b int64) int { return rank(live.report(g, a), live.report(g, b)) })
	}
	winner, from := pick(g.InSync), "the in-sync set"
	if winner == 0 && unclean {
		winner, from = pick(g.IDs()), "the brokers"
	}
	switch {
	case winner != 0 && winner == g.Master:
		return g, protocol.Errorf(protocol.ControllerMasterStillExist, "broker %d is still the master of group %q", winner, g.Name)
	case winner != 0:
		return g.ledBy(winner), nil
	case h.Designate && !anyone:
		return g, protocol.Errorf(protocol.ControllerElectMasterFailed, "broker %d is not alive, or not among %s of group %q", h.BrokerID, from, g.Name)
	case !anyone:
		return g, protocol.Errorf(protocol.ControllerElectMasterFailed, "nobody among %s of group %q is alive", from, g.Name)
	}
	next := g
	if g.Master != 0 && !live.counts(g, g.Master) {
		next = g.clone()
		next.Master, next.Epoch = 0, g.Epoch+1
	}
	return next, protocol.Errorf(protocol.ControllerMasterNotAvailable, "nobody among %s of group %q can be master", from, g.Name)
}

// rank puts first the broker with the latest and longest log.
func rank(a, b Report) int {
	return cmp.Or(cmp.Compare(b.Epoch, a.Epoch), cmp.Compare(b.MaxOffset, a.MaxOffset), cmp.Compare(a.Priority, b.Priority))
}

// ledBy leaves the master alone in sync, since the others may hold what it lacks.
func (g *Group) ledBy(master int64) *Group {
	next := g.clone()
	next.Master, next.Epoch = master, g.Epoch+1
	next.InSync, next.SetEpoch = []int64{master}, g.SetEpoch+1
	return next
}

// Orphaned reports whether g needs an election because its master is gone. A group
// that has never been heard from keeps its master, as after a restart of everything.
func Orphaned(g *Group, live View) bool {
	return g.Master != 0 && !live.counts(g, g.Master) &&
		slices.ContainsFunc(g.Members, func(m Member) bool { return live.knows(g, m.ID) })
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
	next := g.clone()
	next.InSync, next.SetEpoch = ids, g.SetEpoch+1
	return next, nil
}
