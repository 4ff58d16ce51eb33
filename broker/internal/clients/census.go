package clients

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

// Party is one member of a group.
type Party struct {
	ID       string
	Peer     netip.AddrPort
	Language protocol.Language
	Version  protocol.Version

	declared declaration
}

// Team is a group that has members, as it was at some time.
type Team struct {
	Group
	Members []Party // by id and address
	Kind    body.ConsumeType
	Topics  []string
}

// Teams returns every group that has members.
func (t *Table) Teams() []Team {
	t.mu.RLock()
	teams := make([]Team, 0, len(t.groups))
	for group, r := range t.groups {
		team := Team{Group: group, Kind: r.kind, Topics: slices.Collect(maps.Keys(r.subscriptions))}
		for conn, m := range r.members {
			team.Members = append(team.Members, Party{m.ID, conn.RemoteAddr(), m.Language, m.Version, m.declared})
		}
		teams = append(teams, team)
	}
	t.mu.RUnlock()
	slices.SortFunc(teams, func(a, b Team) int { return cmp.Compare(a.Name, b.Name) })
	for _, team := range teams {
		slices.SortFunc(team.Members, func(a, b Party) int { return cmp.Or(cmp.Compare(a.ID, b.ID), a.Peer.Compare(b.Peer)) })
	}
	return teams
}

// Twins returns two members that have one client id, or nil.
func (t *Team) Twins() []Party {
	for i := 1; i < len(t.Members); i++ {
		if t.Members[i-1].ID == t.Members[i].ID {
			return t.Members[i-1 : i+1]
		}
	}
	return nil
}

// Rivals returns two members that have different subscriptions, or nil.
func (t *Team) Rivals() (pair []Party) {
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
