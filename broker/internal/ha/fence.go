package ha

// Fencing, on a master under a controller. The controller can replace a master only by
// a member of its in-sync set, and only once the master's heartbeats have stopped. So a
// master is sure of its role in two ways: by a lease, which lasts as long as the
// controller would wait for its next heartbeat, or because each member has copied the
// record in question, which a member that had been elected would not have done.
//
// With allAckInSyncStateSet=false, a send is acknowledged on the lease alone. Without a
// lease it waits for the members as with true, so a master whose controllers are all down
// serves on. One that has lost its lease and a member too is fenced, and refuses sends.

import "time"

// Lease says that the controller cannot replace this master before a time. The zero time
// revokes the lease.
func (m *Master) Lease(until time.Time) {
	m.change(func() {
		if !m.stopped {
			m.lease.Store(&until)
		}
	})
}

func (m *Master) leased() bool { return time.Until(*m.lease.Load()) > 0 }

// Fenced reports whether this master may have been replaced, and has no way to find out.
func (m *Master) Fenced() bool {
	if m.inSync == nil || m.leased() {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	silence := m.Settings.HASendHeartbeatInterval + m.Settings.SlaveTimeout
	fenced := false
	m.inSync.electable(func(id int64) {
		f := m.feedOf(id)
		if f == nil || f.acked < m.overdue || time.Since(f.heard) > silence {
			fenced = true
		}
	})
	return fenced
}
