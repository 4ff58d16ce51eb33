// Package locks owns the leases by which orderly consumers keep a queue to one
// member of a group. A lease belongs to a client id, not to a connection.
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
}

// Table is all the leases.
type Table struct {
	lifetime time.Duration

	mu     sync.Mutex
	groups map[string]map[body.MessageQueue]lease
	bytes  int
}

// New returns a table whose leases last for lifetime unless they are renewed.
func New(lifetime time.Duration) *Table {
	return &Table{lifetime: lifetime, groups: map[string]map[body.MessageQueue]lease{}}
}

func size(group, client string, queue body.MessageQueue) int {
	return leaseBytes + len(group) + len(client) + len(queue.Topic) + len(queue.BrokerName)
}

// Lock grants or renews those of the queues that no other member holds.
func (t *Table) Lock(group, client string, queues []body.MessageQueue) (granted []body.MessageQueue, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, wanted := time.Now(), 0
	seen := make(map[body.MessageQueue]bool, len(queues))
	for _, queue := range queues {
		held := t.groups[group][queue]
		if !seen[queue] && (held.client == client || now.After(held.until)) {
			granted = append(granted, queue)
			if held.client != client {
				wanted += size(group, client, queue)
			}
		}
		seen[queue] = true
	}
	if t.bytes+wanted > maxBytes {
		return nil, fmt.Errorf("the broker's queue locks would pass their limit of %d MiB", maxBytes>>20)
	}
	for _, queue := range granted {
		t.remove(group, queue)
		if t.groups[group] == nil {
			t.groups[group] = map[body.MessageQueue]lease{}
		}
		t.groups[group][queue] = lease{client, now.Add(t.lifetime)}
		t.bytes += size(group, client, queue)
	}
	return granted, nil
}

// Unlock gives up those of the queues that client holds.
func (t *Table) Unlock(group, client string, queues []body.MessageQueue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, queue := range queues {
		if t.groups[group][queue].client == client {
			t.remove(group, queue)
		}
	}
}

func (t *Table) remove(group string, queue body.MessageQueue) {
	if held, ok := t.groups[group][queue]; ok {
		t.bytes -= size(group, held.client, queue)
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
	for group, leases := range t.groups {
		for queue, held := range leases {
			if now.After(held.until) {
				t.remove(group, queue)
			}
		}
	}
}
