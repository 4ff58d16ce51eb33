package routes

import "time"

// Member is a registered broker.
type Member struct {
	Cluster, Name, Addr string
	ID                  int64
	Heard               time.Time
}

// AllMembers returns every broker, and how many topics have a route.
func (t *Table) AllMembers() (members []Member, topics int) {
	for _, g := range t.groups {
		for _, b := range g.members {
			members = append(members, Member{b.cluster, g.name, b.addr, b.id, b.heard})
		}
	}
	return members, len(t.topics)
}
