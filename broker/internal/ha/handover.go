package ha

// A planned change of master. The elected slave goes on copying until the old master hangs
// up, which that does once the slave has everything.

import (
	"cmp"
	"slices"
	"time"
)

// Successors returns the linked slaves of the in-sync set, the most complete first.
func (m *Master) Successors() (ids []int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.inSync == nil {
		return nil
	}
	for _, id := range m.inSync.Members {
		if id != m.inSync.self && m.feedOf(id) != nil {
			ids = append(ids, id)
		}
	}
	slices.SortStableFunc(ids, func(a, b int64) int { return cmp.Compare(m.feedOf(b).acked, m.feedOf(a).acked) })
	return ids
}

// HandOver is for a master that has learnt who was elected, and takes no more sends. From
// now on only the successor's copy counts. It reports whether that slave came to have
// everything, and gives up when its link ends or patience runs out.
func (m *Master) HandOver(successor int64, patience time.Duration) bool {
	m.change(func() {
		m.lease.Store(new(time.Time))
		m.inSync.successor = successor
		m.awaitMembers()
	})
	for deadline := time.Now().Add(patience); ; time.Sleep(drainStep) {
		m.mu.Lock()
		f := m.feedOf(successor)
		complete := f != nil && m.hasEverything(f) && len(m.parked) == 0
		m.mu.Unlock()
		if complete || f == nil || time.Now().After(deadline) {
			return complete
		}
	}
}

// hasEverything runs under mu.
func (m *Master) hasEverything(f *feed) bool {
	return f.reported >= m.Store.End() && m.markOf(f).IsComplete()
}

// AwaitHangUp waits, up to patience, until the link that the slave has now has ended.
func (s *Slave) AwaitHangUp(patience time.Duration) {
	s.mu.Lock()
	ended := s.linkEnded
	s.mu.Unlock()
	if ended == nil {
		return
	}
	select {
	case <-ended:
	case <-time.After(patience):
	}
}
