package raft

// Standing for election, and voting.
//
// Java has no pre-vote, but a candidate first asks in the term that it is in. A member that
// cannot have its own vote there, because it voted for the last leader or was that leader,
// is only probing. It raises the term if a majority answers and nobody has a leader, so a
// member that is cut off keeps its term and disturbs nobody when it returns.

import (
	"cmp"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol/dledger"
)

const (
	// turnGap sets the members apart when they lose their leader at one moment.
	turnGap = 3 * TickPeriod
	// The pause between two rounds is in this range.
	shortestPause, longestPause = 150 * time.Millisecond, 450 * time.Millisecond
	// A round waits this long for every answer, and at most roundTimeout for a majority.
	roundPatience, roundTimeout = 300 * time.Millisecond, 2 * time.Second
	// yieldPatience is how long a candidate leaves the lead to a member with a longer log,
	// though a majority would elect it. That majority may count on a disk that was replaced.
	yieldPatience = 3 * time.Second
	// reluctance is how long a group must have had no leader before a member that is not Fit stands.
	reluctance = 5 * time.Second
	// refillPatience is how long it must have had none before a member that is refilling votes.
	refillPatience = 30 * time.Second
)

type election struct {
	since  time.Duration // when the member last had a leader
	due    time.Duration // of the next round
	rounds int64
	// outranked is when it first heard of a longer log since then, or 0.
	outranked time.Duration
	round     *round // nil between rounds
	// spent says that the member must not win this term: it has led in it, or lost a round.
	spent bool
	// probed says that the group was just asked, so that a majority is enough.
	probed bool
	// staleHeartbeats counts those of a Java leader that takes no notice of a higher term.
	staleHeartbeats int
}

// A round is one request to every member, and the answers so far. They include the candidate's own.
type round struct {
	began   time.Duration
	binding bool // the candidate has voted for itself, and can win
	waiting []string

	answered, accepted, notReady, longer int
	hasLeader                            bool
}

func (m *Machine) pause() time.Duration {
	return shortestPause + time.Duration(m.random.Int64N(int64(longestPause-shortestPause)))
}

// turn returns how long this member waits to stand, among all but the leader that they have lost.
func (m *Machine) turn(lost string) time.Duration {
	wait := TickPeriod // for the others to notice the loss too
	for i, id := range slices.Concat(m.cfg.Preferred, m.cfg.Members) {
		if id == m.cfg.Self {
			break
		}
		if id != lost && (i < len(m.cfg.Preferred) || !slices.Contains(m.cfg.Preferred, id)) {
			wait += turnGap
		}
	}
	return wait
}

// withholdsVote reports whether a candidate could lack entries that only this member's lost
// copy had made committed. In a group of two, the other member has them all.
func (m *Machine) withholdsVote(candidateLast int64) bool {
	return m.ballot.Refilling && candidateLast >= 0 && len(m.cfg.Members) > 2 && m.now-m.election.since < refillPatience
}

func (m *Machine) mayStand() bool {
	waited := m.now - m.election.since
	willing := m.fitness == Fit || waited >= reluctance || len(m.cfg.Members) == 1
	return willing && !m.writing && !m.withholdsVote(m.log.Last.Index)
}

func (m *Machine) campaign() {
	e := &m.election
	if e.round != nil {
		m.judgeRound()
	}
	// A group of one goes through a probe and a vote without waiting for anyone.
	for m.role == Candidate && e.round == nil && m.now >= e.due && m.mayStand() {
		m.beginRound()
		m.judgeRound()
	}
}

func (m *Machine) beginRound() {
	e := &m.election
	e.rounds++
	e.round = &round{began: m.now, waiting: m.others(), answered: 1}
	if !e.spent && (m.ballot.Vote == "" || m.ballot.Vote == m.cfg.Self) {
		m.ballot.Vote, e.round.binding, e.round.accepted = m.cfg.Self, true, 1
	}
	for _, id := range e.round.waiting {
		vote := &dledger.Vote{Head: m.head(id), LastIndex: m.log.Last.Index, LastTerm: m.log.Last.Term}
		if m.log.Empty() {
			vote.Start = m.log.Last.End
		}
		m.send(id, dledger.RequestVote, vote)
	}
}

// VoteAnswered takes the reply to a Message, or nil if the call failed.
func (m *Machine) VoteAnswered(request Message, reply *dledger.VoteReply) {
	e := &m.election
	r := e.round
	if r == nil || request.round != e.rounds || !slices.Contains(r.waiting, request.To) {
		return
	}
	r.waiting = slices.DeleteFunc(r.waiting, func(id string) bool { return id == request.To })
	if reply == nil || reply.Code != dledger.OK {
		return
	}
	switch reply.Result {
	case dledger.Accept:
		r.accepted++
	case dledger.RejectTermNotReady:
		r.notReady++
	case dledger.RejectAlreadyHasLeader:
		r.hasLeader = true
	case dledger.RejectExpiredLedgerTerm, dledger.RejectSmallLedgerEndIndex:
		r.longer++
		e.outranked = cmp.Or(e.outranked, m.now)
	case dledger.RejectExpiredVoteTerm, dledger.RejectTermSmallThanLedger:
		if reply.Term > m.ballot.Term && reply.Term <= maxTerm {
			m.adopt(reply.Term)
		}
	case dledger.RejectAlreadyVoted:
	default: // which includes a member that withholds its vote
		return
	}
	r.answered++
}

// judgeRound ends the round if it is decided.
func (m *Machine) judgeRound() {
	e, r, majority := &m.election, m.election.round, m.majority()
	waited := m.now - r.began
	won := r.binding && r.accepted >= majority
	// Java adopts a higher term a moment after it hears of it, and only then votes.
	early := r.binding && r.accepted+r.notReady >= majority
	switch {
	case len(r.waiting) == 0, waited >= roundTimeout, r.hasLeader, e.probed && early:
	case waited < roundPatience, r.answered-r.longer < majority:
		return
	}
	probed := e.probed
	e.round, e.probed, e.due = nil, false, m.now+m.pause()
	switch {
	case r.longer > 0 && !probed && m.now-e.outranked < yieldPatience:
	case won:
		m.becomeLeader()
	case r.hasLeader, r.answered-r.longer < majority:
	case early:
		e.probed, e.due = true, m.now+TickPeriod
	case r.binding: // the votes were split
		e.spent = true
	default:
		m.standInNextTerm()
	}
}

func (m *Machine) standInNextTerm() {
	m.adopt(m.ballot.Term + 1)
	m.election.probed, m.election.due = true, m.now
}

// Vote answers a candidate. It judges in Java's order, in which the log comes before the term.
func (m *Machine) Vote(v *dledger.Vote) *dledger.VoteReply {
	if code := m.Addressed(&v.Head); code != dledger.OK {
		return &dledger.VoteReply{Head: m.Refusal(&v.Head, code), Result: dledger.NoResult}
	}
	reply := &dledger.VoteReply{Head: v.Head, Result: m.judgeCandidate(v)}
	reply.Term, reply.Code = m.ballot.Term, dledger.OK
	return reply
}

func (m *Machine) judgeCandidate(v *dledger.Vote) dledger.VoteResult {
	last := m.log.Last
	switch {
	case !slices.Contains(m.cfg.Members, v.Leader):
		return dledger.RejectUnknownLeader
	case v.Leader == m.cfg.Self:
		return dledger.RejectUnexpectedLeader
	case m.role == Follower && v.Leader == m.leader && v.Term >= m.ballot.Term:
		m.loseLeader() // which has stepped down or started again
	}
	switch {
	case v.LastTerm < last.Term:
		return dledger.RejectExpiredLedgerTerm
	case v.LastTerm == last.Term && v.LastIndex < last.Index:
		return dledger.RejectSmallLedgerEndIndex
	case m.log.Empty() && v.LastIndex < 0 && v.Start < last.End: // the candidate lacks the ordinary log from before
		return dledger.RejectSmallLedgerEndIndex
	case v.Term < m.ballot.Term:
		return dledger.RejectExpiredVoteTerm
	case v.Term > m.ballot.Term:
		m.adopt(v.Term)
	}
	switch {
	case m.leader != "":
		return dledger.RejectAlreadyHasLeader
	case m.withholdsVote(v.LastIndex):
		return dledger.RejectTakingLeadership // which Java counts for nothing
	case m.ballot.Vote != "" && m.ballot.Vote != v.Leader:
		return dledger.RejectAlreadyVoted
	}
	m.ballot.Vote = v.Leader
	m.becomeCandidate()
	m.election.due += roundTimeout // the candidate's time to win, and Java's to send its first heartbeat
	return dledger.Accept
}
