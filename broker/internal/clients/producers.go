package clients

import (
	"math/rand/v2"

	"github.com/goddard-mq/goddard/broker/internal/txn"
)

// AnyProducer returns the way to ask one member of a producer group that may end
// a topic's transactions, or nil if it has none. Anyone may join a group, and a check
// carries the message. The choice is random, so that a hung one is not asked every time.
func (t *Table) AnyProducer(group string, topic []byte) (check func(*txn.Check) error) {
	fit := 0
	t.walk(t.roster(Group{Name: group}), func(m member) {
		if m.MayEnd != nil && !m.MayEnd(topic) {
			return
		}
		fit++
		if rand.IntN(fit) == 0 {
			check = m.Peer.CheckTransaction
		}
	})
	return check
}

// Producer returns the connection of the last producer's heartbeat with a client id, or nil.
func (t *Table) Producer(clientID string) Peer {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.producers[clientID].peer
}

// route is where a producer is reached, and the groups that it has joined there.
type route struct {
	peer   Peer
	groups map[string]struct{}
}

func (t *Table) addRoute(c Client, group string) {
	if t.producers[c.ID].peer != c.Peer {
		t.producers[c.ID] = route{c.Peer, map[string]struct{}{}}
	}
	t.producers[c.ID].groups[group] = struct{}{}
}

func (t *Table) removeRoute(c Client, group string) {
	if r := t.producers[c.ID]; r.peer == c.Peer {
		if delete(r.groups, group); len(r.groups) == 0 {
			delete(t.producers, c.ID)
		}
	}
}
