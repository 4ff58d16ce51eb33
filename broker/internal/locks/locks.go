// Package locks owns the leases by which orderly consumers keep a queue to one
// member of a group. A lease belongs to a client id, not to a connection.
//
// A [Table] holds one broker's leases, and a [Granter] keeps them true across a failover.
package locks

import (
	"fmt"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol/body"
)

// A lease counts as leaseBytes and its names. The limit is about 500,000 leases.
const (
	leaseBytes = 128
	maxBytes   = 96 << 20
)

type lease struct {
	client string
	until  time.Time
	// request numbers the request that granted or last renewed it.
	request int64
	// logged says that the commit log has it too.
	logged bool
	// rival is another client's lease on the queue, which ends no later. See [Table.inherit].
	rival *lease
}

// admits reports whether no other client may believe that it holds the queue.
func (l lease) admits(client string, now time.Time) bool {
	return (l.client == client || now.After(l.until)) && (l.rival == nil || l.rival.admits(client, now))
}

func (l lease) size(group string, queue body.MessageQueue) int {
	if l.rival == nil {
		return size(group, l.client, queue)
	}
	return size(group, l.client, queue) + l.rival.size(group, queue)
}

// Table is all the leases.
type Table struct {
	lifetime time.Duration

	mu       sync.Mutex
	groups   map[string]map[body.MessageQueue]lease
	bytes    int
	requests int64
}

// New returns a table whose leases last for lifetime unless they are renewed.
func New(lifetime time.Duration) *Table {
	return &Table{lifetime: lifetime, groups: map[string]map[body.MessageQueue]lease{}}
}

func size(group, client string, queue body.MessageQueue) int {
	return leaseBytes + len(group) + len(client) + len(queue.Topic) + len(queue.BrokerName)
}

// A grant is what one request got from a Table.
type grant struct {
	group, client string
	request       int64
	queues        []body.MessageQueue
	// fresh are those of the queues that the client did not hold before.
	fresh []body.MessageQueue
}

// lock grants or renews those of the queues that no other member holds.
func (t *Table) lock(group, client string, queues []body.MessageQueue, logged bool) (grant, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests++
	g := grant{group: group, client: client, request: t.requests}
	now, wanted := time.Now(), 0
	seen := make(map[body.MessageQueue]bool, len(queues))
	for _, queue := range queues {
		held := t.groups[group][queue]
		if seen[queue] || !held.admits(client, now) {
			continue
		}
		seen[queue] = true
		g.queues = append(g.queues, queue)
		if now.After(held.until) {
			g.fresh = append(g.fresh, queue)
		}
		if held.client != client {
			wanted += size(group, client, queue)
		}
	}
	if t.bytes+wanted > maxBytes {
		return grant{}, fmt.Errorf("the broker's queue locks would pass their limit of %d MiB", maxBytes>>20)
	}
	for _, queue := range g.queues {
		t.put(group, queue, lease{client: client, until: now.Add(t.lifetime), request: g.request, logged: logged})
	}
	return g, nil
}

// unlock gives up those of the queues that client holds, and returns them.
func (t *Table) unlock(group, client string, queues []body.MessageQueue) []body.MessageQueue {
	return t.removeIf(group, queues, func(held lease) bool { return held.client == client })
}

// revoke takes back some queues of a grant, unless a later request has renewed them, and returns them.
func (t *Table) revoke(g *grant, queues []body.MessageQueue) []body.MessageQueue {
	return t.removeIf(g.group, queues, func(held lease) bool { return held.request == g.request })
}

func (t *Table) removeIf(group string, queues []body.MessageQueue, match func(lease) bool) (removed []body.MessageQueue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, queue := range queues {
		if t.drop(group, queue, match) {
			removed = append(removed, queue)
		}
	}
	return removed
}

// drop removes those of a queue's leases that match, and reports whether any did.
func (t *Table) drop(group string, queue body.MessageQueue, match func(lease) bool) bool {
	held, exists := t.groups[group][queue]
	rivalStays := held.rival != nil && !match(*held.rival)
	switch {
	case exists && match(held) && rivalStays:
		t.put(group, queue, *held.rival)
	case exists && match(held):
		t.remove(group, queue)
	case held.rival != nil && !rivalStays:
		held.rival = nil
		t.put(group, queue, held)
	default:
		return false
	}
	return true
}

// inherit replaces the leases that came from the log with those of another table.
//
// The log may name one client for a queue, and this broker's vote another. Either request may
// have failed, and the times do not say which. So both leases stay, and neither is renewed
// until the other has been released or has run out.
func (t *Table) inherit(logged *Table) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep(func(held lease) bool { return held.logged })
	for group, leases := range logged.groups {
		for queue, held := range leases {
			if vote, exists := t.groups[group][queue]; exists {
				held = merge(held, vote)
			}
			t.put(group, queue, held)
		}
	}
}

// merge takes two leases on one queue that have no rivals.
func merge(a, b lease) lease {
	if !a.until.After(b.until) {
		a, b = b, a
	}
	if a.client != b.client {
		a.rival = &b
	}
	return a
}

func (t *Table) put(group string, queue body.MessageQueue, held lease) {
	t.remove(group, queue)
	if t.groups[group] == nil {
		t.groups[group] = map[body.MessageQueue]lease{}
	}
	t.groups[group][queue] = held
	t.bytes += held.size(group, queue)
}

func (t *Table) remove(group string, queue body.MessageQueue) {
	if held, ok := t.groups[group][queue]; ok {
		t.bytes -= held.size(group, queue)
		delete(t.groups[group], queue)
		if len(t.groups[group]) == 0 {
			delete(t.groups, group)
		}
	}
}

// Held reports whether a group has any live lease.
func (t *Table) Held(group string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for _, held := range t.groups[group] {
		if !now.After(held.until) {
			return true
		}
	}
	return false
}

// Sweep frees the memory of leases that have run out.
func (t *Table) Sweep() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	t.sweep(func(held lease) bool { return now.After(held.until) })
}

func (t *Table) sweep(match func(lease) bool) {
	for group, leases := range t.groups {
		for queue := range leases {
			t.drop(group, queue, match)
		}
	}
}
