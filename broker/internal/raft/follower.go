package raft

// Following a leader: its heartbeats, and its pushes.

import (
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol/dledger"
)

// staleHeartbeatLimit is how many heartbeats of a lower term show that 403 has had no effect.
const staleHeartbeatLimit = 3

// maxBrokerAddr is the longest host name, and a port.
const maxBrokerAddr = 253 + len(":65535")

type following struct {
	heard      time.Duration
	leaderAddr string
	// matched is the highest index up to which the log is known to be the leader's, or -1.
	matched int64
}

func (f *following) timeout() time.Duration {
	if f.leaderAddr == "" {
		return javaLeaderTimeout
	}
	return leaderTimeout
}

// Heartbeat answers a leader. canLead says whether the broker is ready to take over from it.
func (m *Machine) Heartbeat(h *dledger.Heartbeat, canLead bool) *dledger.HeartbeatReply {
	if code := m.Addressed(&h.Head); code != dledger.OK {
		return &dledger.HeartbeatReply{Head: m.Refusal(&h.Head, code)}
	}
	answer := func(code dledger.Code, term int64) *dledger.HeartbeatReply {
		return &dledger.HeartbeatReply{Head: dledger.Head{Code: code, Term: term}}
	}
	switch {
	case !slices.Contains(m.cfg.Members, h.Leader):
		return answer(dledger.UnknownMember, m.ballot.Term)
	case h.Leader == m.cfg.Self:
		return answer(dledger.UnexpectedMember, m.ballot.Term)
	case len(h.BrokerAddr) > maxBrokerAddr:
		return answer(dledger.UnexpectedArgument, -1)
	case h.Term < m.ballot.Term:
		m.noteStaleLeader(h)
		return answer(dledger.ExpiredTerm, m.ballot.Term)
	case h.Term > m.ballot.Term:
		m.adopt(h.Term)
	case m.leader != "" && m.leader != h.Leader:
		return answer(dledger.InconsistentLeader, -1)
	}
	if m.role != Follower {
		m.becomeCandidate()
		m.role, m.leader, m.following.matched, m.election.staleHeartbeats = Follower, h.Leader, -1, 0
	}
	if m.ballot.Vote == "" { // nobody else can win this term
		m.ballot.Vote = h.Leader
	}
	m.following.heard, m.following.leaderAddr = m.now, h.BrokerAddr
	reply := answer(dledger.OK, -1)
	if h.BrokerAddr != "" {
		reply.BrokerAddr, reply.CanLead = m.brokerAddr, canLead && m.canLead()
	}
	return reply
}

// noteStaleLeader gets a member whose term ran ahead back into the group. DLedger 0.3.1.2 leads
// on whatever term a minority reports, and no member heeds a vote for a shorter log. But a
// heartbeat of a higher term makes Java enter that term as a candidate, and it follows nobody yet.
func (m *Machine) noteStaleLeader(h *dledger.Heartbeat) {
	if m.role != Candidate || h.BrokerAddr != "" {
		return
	}
	m.election.staleHeartbeats++
	if m.election.staleHeartbeats >= staleHeartbeatLimit {
		m.election.staleHeartbeats = 0
		m.send(h.Leader, dledger.SendHeartbeat, &dledger.Heartbeat{Head: m.head(h.Leader)})
	}
}

// Disconnected says that the connection has closed on which the last heartbeat came. A
// process that is killed closes its connections at once.
func (m *Machine) Disconnected() {
	if m.role == Follower {
		m.loseLeader()
	}
}

func (m *Machine) loseLeader() {
	lost := m.leader
	m.becomeCandidate()
	m.election.due = m.now + m.turn(lost)
}

// Admit returns OK if a push is from the leader that this member follows, or why it is refused.
func (m *Machine) Admit(p *dledger.Push) dledger.Code {
	switch code := m.Addressed(&p.Head); {
	case code != dledger.OK:
		return code
	case m.role == Follower && p.Term == m.ballot.Term && p.Leader == m.leader:
		return dledger.OK
	case p.Type == dledger.Append: // this is the only answer at which Java's leader compares again
		return dledger.InconsistentState
	}
	return dledger.NotFollower // InconsistentState to a COMPARE would have the leader cut the log
}

// Work is what a push asks of the log.
type Work int

// The kinds of work.
const (
	NoWork Work = iota
	// Park keeps an APPEND, unanswered, until the entries before it have come.
	Park
	// Extend appends the Verdict's entries.
	Extend
	// Cut removes all that follows the push's entry.
	Cut
	// Restart makes the push's entry the only one.
	Restart
)

// A Verdict is a follower's decision on a push. After Extend, Cut and Restart the owner
// calls Wrote. It may first gather several Extends. It answers OK only once the log is as
// durable as the settings ask, whether or not this push changed it.
type Verdict struct {
	Code    dledger.Code
	Work    Work
	Entries dledger.Entries
}

// Push judges a push. held is how many of its entries, from the first on, the log has byte for byte.
func (m *Machine) Push(p *dledger.Push, held int) Verdict {
	if code := m.Admit(p); code != dledger.OK {
		return Verdict{Code: code}
	}
	f := &m.following
	if f.leaderAddr != "" && m.log.Last.Term == p.Term { // Goddard's leader is the only one of its term
		f.matched = m.log.Last.Index
	}
	rest := p.Entries.Skip(held)
	if held > 0 {
		f.matched = max(f.matched, p.Entries.First().Index()+int64(held)-1)
	}
	differs := len(rest) > 0 && m.log.Has(rest.First().Index())
	if differs {
		f.matched = min(f.matched, rest.First().Index()-1)
	}
	verdict := Verdict{Code: dledger.OK}
	switch {
	case p.Type == dledger.Compare && held > 0:
		return verdict
	case p.Type == dledger.Truncate:
		verdict.Work = m.truncate(p.Entries.First(), held > 0)
	case p.Type == dledger.Commit && (m.Matched() || m.wasMatched(p)):
		f.matched = m.log.Last.Index
	case p.Type != dledger.Append, differs, !m.Matched():
		return Verdict{Code: dledger.InconsistentState}
	case len(rest) == 0:
	case rest.First().Index() > m.log.Last.Index+1:
		return Verdict{Work: Park}
	case dledger.CheckOrder(m.log.Last, rest.First()) != nil:
		return Verdict{Code: dledger.InconsistentState}
	default:
		verdict.Work, verdict.Entries = Extend, rest
		m.log.Last, m.writing = rest.Last().Point(), true
		f.matched = m.log.Last.Index
	}
	m.commit = max(m.commit, min(p.CommitIndex, f.matched))
	return verdict
}

// Matched reports whether a follower's whole log is known to be its leader's.
func (m *Machine) Matched() bool {
	return m.role == Follower && !m.log.Empty() && m.following.matched == m.log.Last.Index
}

// wasMatched is for a follower that has started again under a Java leader. That takes no
// notice of the answer to a COMMIT, and would not compare until it has a new entry. It sends
// one only to a follower that it has compared, which must be this log if that ends in the
// leader's term or at its commit index.
func (m *Machine) wasMatched(commit *dledger.Push) bool {
	return m.following.leaderAddr == "" && !m.log.Empty() && (m.log.Last.Term == commit.Term || m.log.Last.Index == commit.CommitIndex)
}

// truncate leaves the log as it is if that is all the leader's. The request is then late or
// repeated, and the leader may have counted the entries that follow.
func (m *Machine) truncate(e dledger.Entry, held bool) Work {
	if m.Matched() && e.Index() <= m.log.Last.Index {
		return NoWork
	}
	m.log.Last, m.following.matched, m.writing = e.Point(), e.Index(), true
	m.commit = min(m.commit, e.Index()) // only a Java leader takes back what was committed
	if held {
		return Cut
	}
	m.log.First, m.commit = e.Index(), -1
	return Restart
}

// Wrote says that the work of the verdicts so far has been done, or has failed, and gives the log as it is.
func (m *Machine) Wrote(log dledger.Extent, ok bool) {
	m.writing, m.log = false, log
	if !ok {
		m.following.matched, m.commit = -1, -1
	}
}

// Refilled says that the log is durable, and that a push with a commit index has been answered.
// It ends dledger.Ballot.Refilling once the member has all that the group has committed.
func (m *Machine) Refilled(p *dledger.Push) {
	if p.Type == dledger.Compare || m.Admit(p) != dledger.OK || !m.Matched() || m.log.Last.Index < p.CommitIndex {
		return
	}
	// A new leader's commit index may be old, but its own first entry follows all that was committed.
	if m.log.Last.Term == p.Term || m.following.leaderAddr == "" {
		m.ballot.Refilling = false
	}
}
