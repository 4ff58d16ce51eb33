package clients

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

// Member is one member of a group.
type Member struct {
	ID       string
	Peer     netip.AddrPort
	Language protocol.Language
	Version  protocol.Version
	GRPC     bool

	declared declaration
}

// LiveGroup is a group that has members, as it was at some time.
type LiveGroup struct {
	Group
	Members []Member // by id and address
	Kind    body.ConsumeType
	Topics  []string
}

// Groups returns every group that has members.
func (t *Table) Groups() []LiveGroup {
	rosters := t.rosters()
	all := make([]LiveGroup, 0, len(rosters))
	for group, r := range rosters {
		t.mu.RLock()
		live := LiveGroup{Group: group, Kind: r.kind, Topics: slices.Collect(maps.Keys(r.subscriptions))}
		t.mu.RUnlock()
		t.walk(r, func(m member) {
			live.Members = append(live.Members, Member{m.ID, m.Peer.RemoteAddr(), m.Language, m.Version, m.GRPC, m.declared})
		})
		if len(live.Members) > 0 {
			all = append(all, live)
		}
	}
	slices.SortFunc(all, func(a, b LiveGroup) int { return cmp.Compare(a.Name, b.Name) })
	for _, live := range all {
		slices.SortFunc(live.Members, func(a, b Member) int { return cmp.Or(cmp.Compare(a.ID, b.ID), a.Peer.Compare(b.Peer)) })
	}
	return all
}

// WithOneID returns two members that have one client id, or nil.
func (t *LiveGroup) WithOneID() []Member {
	for i := 1; i < len(t.Members); i++ {
		if t.Members[i-1].ID == t.Members[i].ID {
			return t.Members[i-1 : i+1]
		}
	}
	return nil
}

// WithOtherSubscriptions returns two members that have different subscriptions, or nil.
func (t *LiveGroup) WithOtherSubscriptions() (pair []Member) {
	for _, m := range t.Members {
		switch {
		case m.declared == declaration{}:
		case pair == nil:
			pair = append(pair, m)
		case m.declared != pair[0].declared:
			return append(pair, m)
		}
	}
	return nil
}
