package raft

// Handing the lead to another member.

import (
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol/dledger"
)

const (
	// maxTransferLag is Java's limit on the entries that a successor may lack when a transfer begins.
	maxTransferLag = 1000
	// javaSettling is how long a Java member must have followed before it is given the lead
	// unasked. It copies consumer offsets only every 10 s, and may wait 30 s for the leader's address.
	javaSettling = 45 * time.Second
)

func (m *Machine) canLead() bool { return m.fitness == Fit && !m.ballot.Refilling }

// CanSucceed returns OK if the leader of a term can hand over to a member, or why it cannot.
func (m *Machine) CanSucceed(term int64, id string) dledger.Code {
	p := m.leading.peer(id)
	switch {
	case !slices.Contains(m.cfg.Members, id):
		return dledger.UnknownMember
	case term != m.ballot.Term:
		return dledger.InconsistentTerm
	case m.role != Leader:
		return dledger.NotLeader
	case p == nil:
		return dledger.UnknownMember
	case !p.accepts || p.progress.phase != appending || m.log.Last.Index-p.progress.match.Index >= maxTransferLag:
		return dledger.FallBehindTooMuch
	case p.brokerAddr != "" && !p.canLead:
		return dledger.TakeLeadershipFailed
	}
	return dledger.OK
}

// Successor returns the member to which the leader of a term should hand over now, or "". A
// leader that is Fit does so only for a preferred member, and only if it is not one itself.
// A preferred member comes first, then one of Goddard's, and then the one that lags least.
func (m *Machine) Successor(term int64) string {
	isPreferred := func(id string) bool { return slices.Contains(m.cfg.Preferred, id) }
	if !m.leads(term) || m.fitness == Fit && isPreferred(m.cfg.Self) {
		return ""
	}
	best, bestRank := "", []int64{-1}
	for _, p := range m.leading.peers {
		settled := p.brokerAddr != "" || m.now-p.acceptsSince >= javaSettling
		rank := []int64{count(settled), count(isPreferred(p.id)), count(p.brokerAddr != ""), p.progress.match.Index}
		wanted := m.fitness != Fit || settled && isPreferred(p.id)
		if wanted && m.CanSucceed(term, p.id) == dledger.OK && slices.Compare(rank, bestRank) > 0 {
			best, bestRank = p.id, rank
		}
	}
	return best
}

func count(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// Hush ends the heartbeats to a successor that is Java's, and reports whether none is on its way.
// The leader of the term must then make its Offer, or Resign.
func (m *Machine) Hush(term int64, successor string) bool {
	p := m.leading.peer(successor)
	if !m.leads(term) || p == nil || p.brokerAddr != "" {
		return true
	}
	p.offered, p.accepts = true, false
	return !p.calling
}

// Offer returns the request that has a successor stand, once the leader of a term appends no more.
func (m *Machine) Offer(term int64, successor string) (_ *dledger.Transfer, leads bool) {
	return &dledger.Transfer{Head: m.head(successor), Old: m.cfg.Self, Successor: successor, LastIndex: m.log.Last.Index}, m.leads(term)
}

// Offered judges a leader's offer. FallBehindTooMuch means that it may be asked again shortly.
func (m *Machine) Offered(t *dledger.Transfer) dledger.Code {
	switch {
	case m.role != Follower || t.Old != m.leader:
		return dledger.InconsistentLeader
	case t.Term != m.ballot.Term:
		return dledger.InconsistentTerm
	case !m.canLead():
		return dledger.TakeLeadershipFailed
	case m.log.Last.Index < t.LastIndex:
		return dledger.FallBehindTooMuch
	}
	return dledger.OK
}

// TakeOver stands in the next term, if Offered still allows it.
func (m *Machine) TakeOver(t *dledger.Transfer) dledger.Code {
	code := m.Offered(t)
	if code == dledger.OK {
		m.standInNextTerm()
	}
	return code
}
