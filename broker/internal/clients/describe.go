package clients

import (
	"cmp"
	"slices"

	"github.com/goddard-mq/goddard/protocol/body"
)

// Subscribers returns the consumer groups whose members subscribe to a topic.
func (t *Table) Subscribers(topic string) (groups []string) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for group, r := range t.groups {
		if r.subscriptions[topic] != nil {
			groups = append(groups, group.Name)
		}
	}
	return groups
}

// ConsumersWithID returns a consumer group's members, or with an id only those that have it.
func (t *Table) ConsumersWithID(group, clientID string) (found []Client) {
	t.walk(t.roster(Group{group, true}), func(m member) {
		if clientID == "" || m.ID == clientID {
			found = append(found, m.Client)
		}
	})
	return found
}

// Producers describes the members of every producer group.
func (t *Table) Producers() map[string][]body.Producer {
	all := map[string][]body.Producer{}
	for group, r := range t.rosters() {
		if group.Consumes {
			continue
		}
		t.walk(r, func(m member) {
			all[group.Name] = append(all[group.Name], body.Producer{
				ClientID: m.ID, Addr: "/" + m.Peer.RemoteAddr().String(), Language: m.Language.String(),
				Version: int32(m.Version), LastSeen: m.seen.UnixMilli(),
			})
		})
		slices.SortFunc(all[group.Name], func(a, b body.Producer) int { return cmp.Compare(a.ClientID, b.ClientID) })
	}
	return all
}

// SubscriptionData returns a group's subscription to a topic as its members gave it, or nil.
func (t *Table) SubscriptionData(group, topic string) *body.SubscriptionData {
	if sub, _ := t.Subscription(group, topic); sub != nil {
		return &sub.SubscriptionData
	}
	return nil
}
