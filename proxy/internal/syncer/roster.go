package syncer

import (
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol/body"
)

// rosterBytes limits the records that a roster keeps. Each counts as its size and entryBytes.
const rosterBytes, entryBytes = 64 << 20, 512

// A roster is the members on Java's proxies, as the last record of each channel left them.
//
// Records come through several brokers, and so out of order. One that is older than its
// channel's last is ignored, and for that a member that has left is remembered until it expires.
type roster struct {
	groups map[string]map[channel]entry
	bytes  int
}

type entry struct {
	event
	heard time.Time
}

// replaces reports whether an event tells of its channel's state better than another does.
func (e event) replaces(other event) bool {
	switch {
	case e.joined == other.joined:
		return e.time >= other.time
	case e.joined:
		return e.time > other.time && !e.trails(other)
	}
	return !other.replaces(e)
}

// trails reports whether an event is a heartbeat that was on its way when its member left. A
// client's connection closes next, which Java's proxy acts on and tells nobody. A member that
// has really joined again has subscribed anew, and a subscription's version is its time.
func (e event) trails(leaving event) bool {
	const longestWay = 3000 // milliseconds, after which a client gives a heartbeat up
	isNewer := func(s body.SubscriptionData) bool { return s.Version > leaving.time }
	return e.time-leaving.time < longestWay && !slices.ContainsFunc(e.member.Subscriptions, isNewer)
}

// apply takes an event, and reports whether it changed its group's members, or else whether there was no room.
func (r *roster) apply(e event, heard time.Time) (changed, full bool) {
	group := e.member.Group
	last, known := r.groups[group][e.channel]
	if known && !e.replaces(last.event) {
		return false, false
	}
	grown := e.size - last.size
	if !known {
		grown += entryBytes
	}
	if r.bytes+grown > rosterBytes {
		return false, true
	}
	if r.groups == nil {
		r.groups = map[string]map[channel]entry{}
	}
	if r.groups[group] == nil {
		r.groups[group] = map[channel]entry{}
	}
	r.groups[group][e.channel] = entry{e, heard}
	r.bytes += grown
	return e.joined != last.joined || e.joined && e.member.ClientID != last.member.ClientID, false
}

// expire forgets what was last heard before a time, and returns the groups that lost members.
func (r *roster) expire(before time.Time) (changed map[string]bool) {
	changed = map[string]bool{}
	for group, entries := range r.groups {
		for c, e := range entries {
			if e.heard.Before(before) {
				delete(entries, c)
				r.bytes -= e.size + entryBytes
				if e.joined {
					changed[group] = true
				}
			}
		}
		if len(entries) == 0 {
			delete(r.groups, group)
		}
	}
	return changed
}

func (r *roster) members(group string) (members []*Member) {
	for _, e := range r.groups[group] {
		if e.joined {
			members = append(members, e.member)
		}
	}
	return members
}
