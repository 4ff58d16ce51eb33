package election

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A ballot sorts the brokers of one group for an election.
type ballot struct {
	g    *Group
	live View
	// trusted holds those that had all that was confirmed when they were last seen.
	trusted []int64
}

func newBallot(g *Group, live View) ballot {
	b := ballot{g, live, g.InSync}
	if live.declined(g) { // so nothing has been confirmed since the election
		b.trusted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(g.InSync, g.Former))))
	}
	return b
}

func (b ballot) alive(id int64) bool { return b.live.Alive(b.g, id) }
func (b ballot) whole(id int64) bool { return b.alive(id) && !b.live.short(b.g, id) }
func (b ballot) fit(id int64) bool   { return b.alive(id) && !b.heard(id).unfit }
func (b ballot) ready(id int64) bool { return b.whole(id) && b.fit(id) }

// willing reports whether a broker can at least begin a term, as one with a nearly full disk can.
func (b ballot) willing(id int64) bool { return b.alive(id) && b.heard(id).declined == 0 }

func (b ballot) heard(id int64) *lastHeartbeat { return b.live.lastHeartbeat(b.g, id) }

// away reports whether a broker is down, and may yet return with its log. One that was
// wiped with its brokerIdentity will not: a live broker has claimed a later id from its address.
func (b ballot) away(id int64) bool {
	addr := b.g.Addr(id)
	return !b.alive(id) && !slices.ContainsFunc(b.g.Members, func(m Member) bool {
		return m.ID > id && m.Addr == addr && strings.HasPrefix(m.CheckCode, addr+";") && b.alive(m.ID) && b.heard(m.ID).addr == addr
	})
}

// patienceOver reports whether the others have had a heartbeat timeout to follow a broker back.
func (b ballot) patienceOver(id int64) bool {
	p := b.heard(id)
	return b.live.now.Sub(p.connected) >= p.timeout
}

func those(ids []int64, test func(int64) bool) []int64 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return !test(id) })
}

// fullest returns the live broker with the latest and longest log, or 0 if ids is empty.
func (b ballot) fullest(ids []int64) int64 {
	if len(ids) == 0 {
		return 0
	}
	return slices.MinFunc(ids, func(x, y int64) int { return rank(b.heard(x).Report, b.heard(y).Report) })
}

// rank puts first the broker with the latest and longest log.
func rank(a, b Report) int {
	return cmp.Or(cmp.Compare(b.Epoch, a.Epoch), cmp.Compare(b.MaxOffset, a.MaxOffset), cmp.Compare(a.Priority, b.Priority))
}

// successor returns the broker that should replace an unfit master, or 0.
func (b ballot) successor() int64 {
	return b.fullest(those(b.trusted, func(id int64) bool { return b.ready(id) && !b.heard(id).restarted }))
}

// choose returns the master for a group that has lost its own, or 0 and what the group waits for.
func (b ballot) choose(unclean bool) (winner int64, awaited string) {
	if winner = b.successor(); winner != 0 {
		return winner, ""
	}
	away := those(b.trusted, b.away)
	if winner = b.fullest(those(b.trusted, b.ready)); winner != 0 {
		// It has restarted, and may have lost what was confirmed after the mark.
		if len(away) > 0 && !b.patienceOver(winner) {
			return 0, fmt.Sprintf("broker %d has restarted, and in-sync brokers %v get a heartbeat timeout to show a longer log", winner, away)
		}
		return winner, ""
	}
	switch unfit := those(b.trusted, b.whole); {
	case len(away) > 0:
		awaited = b.awaiting(away)
	case len(unfit) > 0:
		winner = b.fullest(those(unfit, b.willing))
		awaited = fmt.Sprintf("in-sync brokers %v cannot write to their disks", unfit)
	default:
		winner, awaited = b.chooseAmongAll()
	}
	if winner == 0 && unclean {
		winner = b.fullest(those(b.g.IDs(), b.fit))
	}
	return winner, awaited
}

// chooseAmongAll is for a group whose whole in-sync set has come back short, or has been removed.
func (b ballot) chooseAmongAll() (winner int64, awaited string) {
	ids := b.g.IDs()
	winner = b.fullest(those(ids, b.alive))
	away := those(ids, b.away)
	goodEnough := winner != 0 && b.heard(winner).covers(b.live.Mark(b.g)) && b.patienceOver(winner)
	switch {
	case winner == 0, len(away) > 0 && !goodEnough:
		return 0, b.awaiting(away)
	case !b.willing(winner):
		return 0, fmt.Sprintf("broker %d has the longest log, and cannot write to its disk", winner)
	}
	return winner, ""
}

func (b ballot) awaiting(away []int64) string {
	text := fmt.Sprintf("brokers %v are down, and may hold messages that no other has", away)
	if short := those(b.trusted, func(id int64) bool { return b.live.short(b.g, id) }); len(short) > 0 {
		text = fmt.Sprintf("brokers %v came back with less than the %d bytes that were confirmed; %s", short, b.live.Mark(b.g).Offset, text)
	}
	return text + ": start them, or give those messages up by removing them with mqadmin cleanBrokerMetadata"
}
