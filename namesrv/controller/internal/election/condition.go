package election

import (
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol/header"
)

// condition is what only Goddard's brokers say in a heartbeat. header.BrokerCondition explains it.
type condition struct {
	restarted, unfit    bool
	leases              bool
	declined            int32
	termEpoch, setEpoch int32
	leads               []int64 // the in-sync set, from a master
	roster              []int64
}

func conditionOf(h *header.BrokerCondition) condition {
	return condition{
		restarted: h.Restarted.Value, unfit: h.Unfit.Value, leases: h.Leases.Value, declined: h.DeclinedEpoch.Value,
		termEpoch: h.TermEpoch.Value, setEpoch: h.SetEpoch.Value, leads: parseSet(h.InSync), roster: parseSet(h.Roster),
	}
}

// parseSet returns the ids of a list such as 1;2 in order, or nil if no group could have them.
func parseSet(list string) (ids []int64) {
	for word := range strings.SplitSeq(list, ";") {
		id, err := strconv.ParseInt(word, 10, 64)
		if err != nil || len(ids) == MaxMembers {
			return nil
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// declined reports whether g's master has promised never to begin its term.
func (v View) declined(g *Group) bool {
	p := v.lastHeartbeat(g, g.Master)
	return g.Master != 0 && p != nil && p.declined == g.Epoch
}

// LeaseHolder returns the connection of g's master, if that may be acknowledging sends on
// its lease alone, and otherwise nil.
func (v View) LeaseHolder(g *Group) (conn any) {
	if p := v.lastHeartbeat(g, g.Master); v.arriving(p) && p.leases {
		return p.conn
	}
	return nil
}
