package raft

// Leading: heartbeats, and the commit index.

import (
	"cmp"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol/dledger"
)

// majorityTimeout is how long a leader goes on without heartbeats that a majority accepts.
const majorityTimeout = 6 * time.Second

// brokenLead is how long a member leads that was Broken when it won.
const brokenLead = 3 * time.Second

type leading struct {
	brokenUntil time.Duration // it may lead until then, though Broken
	peers       []*peer
	// opened is the first entry of the term. Nothing is pushed or committed until there is one.
	opened    *dledger.Point
	durable   dledger.Point // this member's own copy
	committed dledger.Point // in this term; its Index is -1 until then
}

// A peer is a follower as its leader sees it.
type peer struct {
	id string

	heartbeatDue time.Duration
	calling      bool // a heartbeat is on its way
	// accepts says that it accepted the last heartbeat. Only then does it get pushes: Java
	// queues them in any other role, and DLedger 0.3.2 hangs once 100 are queued.
	accepts      bool
	acceptsSince time.Duration
	heard        time.Duration // when the last heartbeat that it accepted was sent
	brokerAddr   string        // "" for Java
	canLead      bool
	// offered says that it is Java's, and is being given the lead. It takes up to a second to stand,
	// and a heartbeat meanwhile would make it a follower again, or have this leader stand before it.
	offered bool

	progress progress
}

func (l *leading) peer(id string) *peer {
	if l == nil {
		return nil
	}
	for _, p := range l.peers {
		if p.id == id {
			return p
		}
	}
	return nil
}

func (m *Machine) becomeLeader() {
	none := dledger.NoEntries(0).Last
	m.role, m.leader, m.election.spent, m.ballot.Refilling = Leader, m.cfg.Self, true, false
	m.leading = &leading{durable: none, committed: none}
	if m.fitness == Broken {
		m.leading.brokenUntil = m.now + brokenLead
	}
	for _, id := range m.others() {
		p := &peer{id: id, heard: m.now} // its vote counts as a heartbeat
		p.progress.restart(m.now)
		m.leading.peers = append(m.leading.peers, p)
	}
}

// leads reports whether this member is the leader of a term.
func (m *Machine) leads(term int64) bool { return m.role == Leader && m.ballot.Term == term }

func (m *Machine) lead() {
	isBroken := m.fitness == Broken && len(m.cfg.Members) > 1 && m.now >= m.leading.brokenUntil
	if isBroken || m.now-m.majorityHeard() >= majorityTimeout {
		m.becomeCandidate()
		return
	}
	for _, p := range m.leading.peers {
		if !p.calling && !p.offered && m.now >= p.heartbeatDue {
			p.calling, p.heartbeatDue = true, m.now+heartbeatPeriod
			m.send(p.id, dledger.SendHeartbeat, &dledger.Heartbeat{Head: m.head(p.id), BrokerAddr: m.brokerAddr})
		}
	}
}

// majorityHeard returns the latest time since which a majority has accepted a heartbeat.
func (m *Machine) majorityHeard() time.Duration {
	times := append(make([]time.Duration, 0, 8), m.now)
	for _, p := range m.leading.peers {
		times = append(times, p.heard)
	}
	slices.Sort(times)
	return times[len(times)-m.majority()]
}

// Fenced reports whether the leader of a term may have been replaced.
func (m *Machine) Fenced(term int64) bool {
	return !m.leads(term) || m.now-m.majorityHeard() >= leaderTimeout
}

// HeartbeatAnswered takes the reply to a Message, or nil if the call failed.
func (m *Machine) HeartbeatAnswered(request Message, reply *dledger.HeartbeatReply) {
	if !m.leads(request.term) {
		return
	}
	p := m.leading.peer(request.To)
	p.calling = false
	if reply != nil && reply.Code == dledger.OK {
		if !p.accepts {
			p.accepts, p.acceptsSince = true, m.now
		}
		p.heard, p.brokerAddr, p.canLead = max(p.heard, request.sent), reply.BrokerAddr, reply.CanLead
		return
	}
	if p.accepts {
		p.accepts = false
		p.progress.restart(m.now)
	}
	switch {
	case reply == nil:
	case reply.Code == dledger.TermNotReady:
		p.heartbeatDue = m.now + TickPeriod
	case reply.Code == dledger.ExpiredTerm && reply.Term > m.ballot.Term && reply.Term <= maxTerm:
		m.adopt(reply.Term)
		m.election.due = m.now
	case reply.Code == dledger.InconsistentLeader:
		m.becomeCandidate()
	}
}

// Resign has the leader of a term step down. It stands again after a pause, unless another has won by then.
func (m *Machine) Resign(term int64, pause time.Duration) {
	if m.leads(term) {
		m.becomeCandidate()
		m.election.due = m.now + pause
	}
}

// Opened gives the leader of a term the first entry that it has appended in that term.
func (m *Machine) Opened(term int64, first dledger.Point) {
	if m.leads(term) {
		m.leading.opened = &first
	}
}

// Durable tells the leader of a term that its own log is as durable as the settings ask, up to an entry.
func (m *Machine) Durable(term int64, upTo dledger.Point) {
	if m.leads(term) && upTo.Index > m.leading.durable.Index {
		m.leading.durable = upTo
		m.count()
	}
}

// count commits what a majority has, if that reaches into this term. An older entry that
// a majority has can still be replaced by a leader whose last term is higher.
func (m *Machine) count() {
	l := m.leading
	copies := append(make([]dledger.Point, 0, 8), l.durable)
	for _, p := range l.peers {
		copies = append(copies, p.progress.match)
	}
	slices.SortFunc(copies, func(a, b dledger.Point) int { return cmp.Compare(b.Index, a.Index) })
	shared := copies[m.majority()-1]
	if l.opened != nil && shared.Index >= l.opened.Index && shared.Index > l.committed.Index {
		l.committed, m.commit = shared, max(m.commit, shared.Index)
	}
}

// CommittedIn returns the last entry that this member has committed as the leader of a term.
func (m *Machine) CommittedIn(term int64) (_ dledger.Point, found bool) {
	if !m.leads(term) {
		return dledger.Point{}, false
	}
	return m.leading.committed, m.leading.committed.Index >= 0
}

// A Peer is what a leader knows of another member.
type Peer struct {
	ID string
	// Following says that it accepts heartbeats, and Matched that the leader knows how far its log reaches.
	Following, Matched bool
	BrokerAddr         string        // "" for Java
	Match              dledger.Point // the last entry that it is known to have; its Index is -1 if none
	Sent               int64         // the log offset up to which entries have been sent
}

// Peers returns the other members, or nil unless this one leads.
func (m *Machine) Peers() (peers []Peer) {
	if m.leading == nil {
		return nil
	}
	for _, p := range m.leading.peers {
		peers = append(peers, Peer{
			ID: p.id, Following: p.accepts, Matched: p.progress.phase == appending, BrokerAddr: p.brokerAddr,
			Match: p.progress.match, Sent: p.progress.sent.End,
		})
	}
	return peers
}
