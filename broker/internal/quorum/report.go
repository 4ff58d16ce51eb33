package quorum

import (
	"github.com/goddard-mq/goddard/broker/internal/raft"
	"github.com/goddard-mq/goddard/protocol/dledger"
)

// A Report is what a member knows of its group, for people and their tools.
type Report struct {
	raft.Status
	Self      string
	Log       dledger.Extent
	Committed int64 // an index, or -1
	// Refilling says that the member holds its vote back: see [dledger.Ballot].
	Refilling bool
	// Peers is nil unless the member leads.
	Peers []raft.Peer
}

// Report returns what the member knows now.
func (m *Member) Report() Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Report{
		Status: m.Status(), Self: m.group.Self, Log: m.ledger.Extent(), Committed: m.machine.Committed(),
		Refilling: m.machine.Ballot().Refilling, Peers: m.machine.Peers(),
	}
}
