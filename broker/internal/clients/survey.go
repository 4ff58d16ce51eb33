package clients

import (
	"cmp"
	"slices"

	"github.com/goddard-mq/goddard/protocol/body"
)

// Readers returns the consumer groups whose members subscribe to a topic.
func (t *Table) Readers(topic string) (groups []string) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for group, r := range t.groups {
		if r.subscriptions[topic] != nil {
			groups = append(groups, group.Name)
		}
	}
	return groups
}

// Reach returns a consumer group's members, or with an id only those that have it.
func (t *Table) Reach(group, clientID string) (found []Client) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if r := t.groups[Group{group, true}]; r != nil {
		for _, m := range r.members {
			if clientID == "" || m.ID == clientID {
				found = append(found, m.Client)
			}
		}
	}
	return found
}

// Producers describes the members of every producer group.
func (t *Table) Producers() map[string][]body.Producer {
	t.mu.RLock()
	defer t.mu.RUnlock()
	all := map[string][]body.Producer{}
	for group, r := range t.groups {
		if group.Consumes {
			continue
		}
		for _, m := range r.members {
			all[group.Name] = append(all[group.Name], body.Producer{
				ClientID: m.ID, Addr: "/" + m.Conn.RemoteAddr().String(), Language: m.Language.String(),
				Version: int32(m.Version), LastSeen: m.seen.UnixMilli(),
			})
		}
		slices.SortFunc(all[group.Name], func(a, b body.Producer) int { return cmp.Compare(a.ClientID, b.ClientID) })
	}
	return all
}
