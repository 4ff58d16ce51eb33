package election

import "cmp"

// A Mark is a place in a group's log: an offset, and the epoch that a log has reached
// when it holds the bytes before that offset.
//
// A group's mark says how much its masters are known to have confirmed. Every controller
// works it out from the confirm offsets in the heartbeats. The leader commits it with each
// election and each change of the in-sync set, and in between as often as it can afford.
// So the mark may lag, but never claims too much.
//
// The in-sync set alone cannot say who holds all that was confirmed, because a broker can
// lose part of its log and keep its id: it may be restored from a backup, be wiped, or lose
// an unsynced tail in a power cut. A broker is short if it has come back with less than the
// mark. That can happen only while it is down. One that has stayed connected is never
// short, although its last heartbeat is usually older than the mark.
type Mark struct {
	Epoch  int32 `json:"epoch"`
	Offset int64 `json:"offset"`
}

func (m Mark) compare(other Mark) int {
	return cmp.Or(cmp.Compare(m.Epoch, other.Epoch), cmp.Compare(m.Offset, other.Offset))
}

func (r Report) covers(m Mark) bool {
	return m.Offset == 0 || r.Epoch >= m.Epoch && r.MaxOffset >= m.Offset
}

// raised returns m, moved on by what a broker of g has seen confirmed. Earlier masters
// do not count: what the last one lacked of their logs was given up at its election.
func (m Mark) raised(g *Group, confirmed Mark) Mark {
	lastLed := g.Epoch
	if g.Master == 0 {
		lastLed--
	}
	if confirmed.Epoch < max(lastLed, 1) || confirmed.Epoch > g.Epoch || confirmed.Offset <= m.Offset {
		return m
	}
	return confirmed
}

// Mark returns g's mark, with what the heartbeats have added since it was committed.
func (v View) Mark(g *Group) Mark {
	mark := g.Mark
	if g.Recovering {
		return mark
	}
	for _, m := range g.Members {
		if p := v.lastHeartbeat(g, m.ID); p != nil {
			mark = mark.raised(g, p.confirmed)
		}
	}
	return mark
}

// Marked returns g with its present mark.
func Marked(g *Group, live View) *Group {
	if g == nil || live.Mark(g) == g.Mark {
		return g
	}
	next := g.clone()
	next.Mark = live.Mark(g)
	return next
}

// short reports whether a broker is alive, and has come back with less than was confirmed.
func (v View) short(g *Group, id int64) bool {
	if !v.Alive(g, id) {
		return false
	}
	p := v.lastHeartbeat(g, id)
	return (p.restarted || !p.covers(p.owed)) && !p.covers(v.Mark(g))
}

// owed returns what the sender of a heartbeat must still show that it holds. last is its
// heartbeat before, or nil.
func (v View) owed(g *Group, id int64, p, last *lastHeartbeat) Mark {
	var owed Mark
	switch {
	case last != nil && last.conn == p.conn:
		owed = last.owed
	case id == g.Master: // a slave's heartbeat may have overtaken this one
		owed = g.Mark.raised(g, p.confirmed)
	default:
		owed = v.Mark(g)
	}
	if p.covers(owed) || p.covers(v.Mark(g)) {
		return Mark{}
	}
	return owed
}

// Vouch takes a master's word that a broker has caught up, which its heartbeats may not yet show.
func (l *Liveness) Vouch(g *Group, id int64) {
	if p := l.get(g.Cluster, g.Name, id); p != nil {
		p.owed, p.restarted, p.vouched = Mark{}, false, true
	}
}
