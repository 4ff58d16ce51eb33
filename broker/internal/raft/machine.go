// Package raft is DLedger's consensus as a state machine that has no I/O and no clock.
// Package quorum connects it to the store and the network.
//
// DLedger is close to Raft, and Java members must be able to share the group. So the
// machine speaks DLedger, and is stricter than Java only where Java cannot tell:
//
//   - A leader counts copies only from an entry of its own term on, which it appends when it
//     is elected. Java commits whatever a majority has, and may later overwrite it.
//   - No member leads twice in one term. Java can, and may then reuse an index.
//   - A follower checks the term and the leader of every push. It takes entries only once its
//     whole log is known to be the leader's, since an APPEND does not name the entry before it.
//   - A leader steps down for any higher term, so a member whose term ran ahead can rejoin.
//   - A member that may have lost entries holds its vote back: see dledger.Ballot.Refilling.
package raft

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
)

// TickPeriod is how often the owner of a Machine lets it see the time, if nothing happens.
const TickPeriod = 25 * time.Millisecond

const (
	heartbeatPeriod = 300 * time.Millisecond
	// A follower gives up on a leader after this long without a heartbeat. Java's sends one every 2 s.
	leaderTimeout, javaLeaderTimeout = 2500 * time.Millisecond, 6 * time.Second
)

// Role is a member's part in its term.
type Role int

// The roles. Every member starts as a candidate.
const (
	Candidate Role = iota
	Follower
	Leader
)

func (r Role) String() string { return [...]string{"candidate", "follower", "leader"}[r] }

// Fitness is how well a member could lead.
type Fitness int

// The degrees.
const (
	Fit Fitness = iota
	// Reluctant is for a member that refuses sends or is stopping. It hands the lead to a
	// member that is fit, and stands only when the group has had no leader for a while.
	Reluctant
	// Broken is for a member that could not write when it last tried. It does not keep the lead.
	// It stands as a Reluctant one does, since no other can win while it has the longest log,
	// and then leads just long enough for the others to copy that.
	Broken
)

// Config describes a member.
type Config struct {
	Group, Self string
	Members     []string // with Self, and in the same order on every member
	Preferred   []string
	Seed        uint64
}

// A Message is a request that the Machine wants sent. Its reply, or its failure, must be
// given to the method that its Code names.
type Message struct {
	To   string
	Code protocol.Code // RequestVote for VoteAnswered, or SendHeartbeat for HeartbeatAnswered
	Body any
	// term is the sender's, and round tells one vote in that term from the next.
	term, round int64
	sent        time.Duration
}

// A Machine is one member of a group. Its owner serialises the calls, and makes each as a step:
//
//  1. Observe gives the time and the log.
//  2. One other method takes an event, or none does.
//  3. Advance does what has fallen due, and returns the requests to send.
//  4. If Ballot has changed, the owner saves it durably. Only then may it send those requests
//     or the event's reply, or act on Status.
//
// The transitions are these:
//
//	           a majority votes for it
//	Candidate ─────────────────────────► Leader
//	  │   ▲ ▲                              │
//	  │   │ └──────────────────────────────┘ a higher term, no majority, or Resign
//	  │   │ no heartbeat, a closed connection, a higher term, or a transfer
//	  ▼   │
//	 Follower ◄── from any role, at a heartbeat of its own term or a higher one
//
// Two things hold whatever is lost, repeated or delayed, as long as disks keep what they have
// synced and all members are Goddard's: a term has at most one leader, and every later leader
// has each entry that was committed. A crash leaves the ballot and the log, and nothing else is needed.
type Machine struct {
	cfg    Config
	random *rand.Rand
	now    time.Duration

	ballot dledger.Ballot
	role   Role
	// leader is "" unless one is known in this term, and believed to be alive.
	leader string
	log    dledger.Extent
	commit int64 // the highest index known to be committed

	fitness    Fitness
	brokerAddr string
	outbox     []Message

	election  election  // of a candidate
	following following // of a follower
	leading   *leading  // nil unless the role is Leader
	// writing holds while log is ahead of the store: from a Verdict with work until Wrote.
	writing bool
}

// New returns a candidate whose time begins at 0. committed is an index that it knew to be
// committed when it last ran, or -1.
func New(cfg Config, ballot dledger.Ballot, log dledger.Extent, committed int64) *Machine {
	m := &Machine{cfg: cfg, random: rand.New(rand.NewPCG(cfg.Seed, 0)), ballot: ballot, log: log, commit: committed}
	if ballot.Term < log.Last.Term { // Java does not sync its term, so the vote is not known either
		m.ballot.Term, m.ballot.Vote = log.Last.Term, cfg.Self
	}
	m.becomeCandidate()
	m.election.spent = true // it may have led in this term
	m.election.due = m.turn("")
	return m
}

// Observation is what a Machine cannot know by itself.
type Observation struct {
	Now        time.Duration // never less than before
	Log        dledger.Extent
	Fitness    Fitness
	BrokerAddr string
}

// Observe begins a step.
func (m *Machine) Observe(o Observation) {
	m.now, m.fitness, m.brokerAddr = o.Now, o.Fitness, o.BrokerAddr
	if !m.writing {
		m.log = o.Log
	}
}

// Advance ends a step, and returns the requests to send.
func (m *Machine) Advance() []Message {
	if m.role == Follower && m.now-m.following.heard >= m.following.timeout() {
		m.loseLeader()
	}
	if m.role == Candidate {
		m.campaign()
	}
	if m.role == Leader {
		m.lead()
	}
	messages := m.outbox
	m.outbox = nil
	return messages
}

// Ballot returns what must be durable.
func (m *Machine) Ballot() dledger.Ballot { return m.ballot }

// Status is a member's view of its group.
type Status struct {
	Role   Role
	Term   int64
	Leader string // "" if none is known
	// LeaderAddr is where a leader that is Goddard's serves clients, and "" for Java's.
	LeaderAddr string
}

// Status returns the view.
func (m *Machine) Status() Status {
	s := Status{Role: m.role, Term: m.ballot.Term, Leader: m.leader}
	if m.role == Follower {
		s.LeaderAddr = m.following.leaderAddr
	}
	return s
}

// Committed returns the highest index known to be committed, or -1.
func (m *Machine) Committed() int64 { return m.commit }

func (m *Machine) majority() int { return len(m.cfg.Members)/2 + 1 }

// others returns the rest of the group.
func (m *Machine) others() []string {
	return slices.DeleteFunc(slices.Clone(m.cfg.Members), func(id string) bool { return id == m.cfg.Self })
}

// head returns that of a request to a peer.
func (m *Machine) head(to string) dledger.Head {
	return dledger.Head{Group: m.cfg.Group, From: m.cfg.Self, To: to, Leader: m.cfg.Self, Term: m.ballot.Term, Code: dledger.OK}
}

func (m *Machine) send(to string, code protocol.Code, body any) {
	m.outbox = append(m.outbox, Message{To: to, Code: code, Body: body, term: m.ballot.Term, round: m.election.rounds, sent: m.now})
}

// maxTerm keeps a peer from raising the term to where it would overflow.
const maxTerm = 1 << 55

// Addressed returns OK if a request is meant for this member, or why it is not.
func (m *Machine) Addressed(h *dledger.Head) dledger.Code {
	switch {
	case h.To != m.cfg.Self:
		return dledger.UnknownMember
	case h.Group != m.cfg.Group:
		return dledger.UnknownGroup
	case h.Term > maxTerm:
		return dledger.UnexpectedArgument
	}
	return dledger.OK
}

// Refusal returns the reply to a request that is not Addressed, in Java's form.
func (m *Machine) Refusal(h *dledger.Head, code dledger.Code) dledger.Head {
	refusal := *h
	refusal.Code, refusal.Leader = code, m.leader
	return refusal
}

// adopt enters a higher term, in which the member has not voted and knows of no leader.
func (m *Machine) adopt(term int64) {
	m.ballot.Term, m.ballot.Vote = term, ""
	m.becomeCandidate()
	m.election.spent = false
}

// becomeCandidate leaves any round that was under way.
func (m *Machine) becomeCandidate() {
	e := &m.election
	if m.role != Candidate {
		e.since, e.outranked = m.now, 0
	}
	e.round, e.probed, e.due = nil, false, m.now+m.pause()
	m.role, m.leader, m.leading, m.following = Candidate, "", nil, following{}
}
