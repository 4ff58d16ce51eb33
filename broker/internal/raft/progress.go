package raft

// A leader's pushes to one follower.

import (
	"math"
	"time"

	"github.com/goddard-mq/goddard/protocol/dledger"
)

const (
	// The appends that are on their way to a follower are limited in number and in bytes. While
	// they are at the limit, new entries gather into one batch. Single entries need more.
	maxBatches, maxSingles, maxUnanswered = 4, 512, 2 << 20
	// commitDelay is how long a new commit index waits for an APPEND that could carry it.
	commitDelay = TickPeriod
	// commitPeriod is how often an idle follower gets a COMMIT, whose reply shows if it has lost its log.
	commitPeriod = time.Second
	// longestRetry limits the growing pause after a push has failed.
	longestRetry = time.Second
)

type phase int

const (
	comparing phase = iota
	truncating
	appending
)

// progress is where a leader stands with one follower's log.
//
// It begins by comparing, to find the last entry that the two share. Each COMPARE carries a
// whole entry, so the search goes back in growing steps and then bisects. If the follower has
// more, or nothing in common, a TRUNCATE follows. From then on entries are appended. Any
// failure starts the search again, and what is still on its way no longer counts.
type progress struct {
	phase    phase
	attempt  int64 // counts the searches
	due      time.Duration
	failures int // since the follower last took entries
	inFlight int
	singly   bool // the follower refuses batches, as DLedger does before 0.2.3 unless told otherwise

	// The follower has the entry shared and lacks the entry lacked, so the answer lies between.
	// shared is -1 until an entry has matched, and no entry before floor can.
	shared, lacked, floor, step int64

	sent, match dledger.Point
	toldCommit  int64
	lastPush    time.Duration
}

func (p *progress) restart(now time.Duration) {
	none := dledger.NoEntries(0).Last
	retry := min(longestRetry, TickPeriod*time.Duration(p.failures*p.failures))
	*p = progress{
		attempt: p.attempt + 1, due: now + retry, failures: min(p.failures+1, 100), singly: p.singly,
		shared: -1, lacked: math.MaxInt64, step: 1, sent: none, match: none, toldCommit: -1,
	}
}

// probe returns the index to compare next.
func (p *progress) probe(log dledger.Extent) int64 {
	if p.lacked > log.Last.Index && p.shared < 0 {
		return log.Last.Index
	}
	low := max(p.shared, max(p.floor, log.First)-1)
	return max(log.First, p.lacked-p.step, (low+p.lacked)/2)
}

// An Order is a push for the owner to fill with entries and send. It tells Sending first, and
// Pushed of the outcome.
type Order struct {
	Push dledger.Push
	// Index is that of the entry of a COMPARE or a TRUNCATE.
	Index int64
	// After is the entry that those of an APPEND follow.
	After dledger.Point

	attempt int64
	limit   int64
	last    dledger.Point
	// known is the index up to which the follower had the log when the order was made.
	known int64
}

// Allows reports whether an APPEND may carry the entry after a point. See NextPush.
func (o *Order) Allows(after dledger.Point) bool {
	return after.End < o.limit || after.Index+1 < o.Push.CommitIndex
}

// NextPush returns what the leader of a term should send to a follower now, if anything.
//
// limit returns the log offset from which the entries depend on metadata that the follower lacks.
// It gets none of those that could have it elected, so every leader has the metadata of every
// committed entry. Entries before the last committed one are harmless, since no member that
// lacks that one can win.
func (m *Machine) NextPush(term int64, id string, limit func(isGoddard bool) int64) (o Order, found bool) {
	if !m.leads(term) || m.leading.opened == nil {
		return o, false
	}
	peer := m.leading.peer(id)
	p := &peer.progress
	if !peer.accepts || m.now < p.due {
		return o, false
	}
	o = Order{Push: dledger.Push{Head: m.head(id), CommitIndex: m.commit}, After: p.sent, attempt: p.attempt, limit: limit(peer.brokerAddr != ""), known: p.match.Index}
	window := maxBatches
	if p.singly {
		window = maxSingles
	}
	switch idle := m.now - p.lastPush; {
	case p.phase == appending && p.sent.Index < m.log.Last.Index && o.Allows(p.sent):
		o.Push.Type, o.Push.Batch = dledger.Append, !p.singly
		return o, p.inFlight < window && p.sent.End-p.match.End < maxUnanswered
	case p.inFlight > 0:
		return o, false
	case p.phase == comparing:
		o.Push.Type, o.Index = dledger.Compare, p.probe(m.log)
	case p.phase == truncating:
		o.Push.Type, o.Index = dledger.Truncate, max(p.shared, m.log.First)
	case idle >= commitPeriod, idle >= commitDelay && p.toldCommit < m.commit:
		o.Push.Type = dledger.Commit
	default:
		return o, false
	}
	return o, true
}

// progressOf returns nil if an order no longer counts.
func (m *Machine) progressOf(o *Order) *progress {
	if !m.leads(o.Push.Term) {
		return nil
	}
	if p := &m.leading.peer(o.Push.To).progress; p.attempt == o.attempt {
		return p
	}
	return nil
}

// Sending reports whether an order that has been filled may be sent. If the member has stopped
// leading meanwhile, the entries that were read may be another leader's.
func (m *Machine) Sending(o *Order) bool {
	p := m.progressOf(o)
	if p == nil {
		return false
	}
	p.inFlight, p.lastPush = p.inFlight+1, m.now
	if len(o.Push.Entries) > 0 {
		o.last = o.Push.Entries.Last().Point()
	}
	if o.Push.Type == dledger.Append && len(o.Push.Entries) > 0 {
		p.sent = o.last
	}
	if p.phase == appending {
		p.toldCommit = o.Push.CommitIndex
	}
	return true
}

// Pushed takes the reply to an order. It is nil if the call failed, or the entries could not be read.
func (m *Machine) Pushed(o *Order, reply *dledger.PushReply) {
	p := m.progressOf(o)
	if p == nil {
		return
	}
	p.inFlight--
	switch kind := o.Push.Type; {
	case reply == nil:
		p.restart(m.now)
	case kind == dledger.Compare && (reply.Code == dledger.OK || reply.Code == dledger.InconsistentState):
		m.compared(p, o, reply)
	case kind == dledger.Append && reply.Code == dledger.UnexpectedArgument:
		p.singly = o.Push.Batch
		p.restart(m.now)
	case reply.Code != dledger.OK, kind == dledger.Commit && reply.LastIndex < o.known:
		p.restart(m.now)
	case kind == dledger.Truncate:
		m.beginAppending(p, o.last)
	case kind == dledger.Append && o.last.Index > p.match.Index:
		p.match, p.failures = o.last, 0
		m.count()
	}
}

func (m *Machine) compared(p *progress, o *Order, reply *dledger.PushReply) {
	switch index := o.last.Index; {
	case reply.Code == dledger.OK && reply.LastIndex == index:
		m.beginAppending(p, o.last)
		return
	case reply.Code == dledger.OK && p.lacked == math.MaxInt64: // it has the entry that was the leader's last
		p.shared, p.lacked = index, index+1
	case reply.Code == dledger.OK:
		p.shared = index
	case reply.LastIndex < index:
		p.lacked, p.floor, p.step = max(0, reply.LastIndex+1), min(reply.FirstIndex, index), 1
	case reply.FirstIndex > reply.LastIndex, reply.FirstIndex > index:
		p.lacked, p.floor = index, index
	default:
		p.lacked, p.floor, p.step = index, reply.FirstIndex, min(2*p.step, 1<<40)
	}
	if p.lacked <= max(p.shared+1, p.floor, m.log.First) {
		p.phase = truncating
	}
}

func (m *Machine) beginAppending(p *progress, last dledger.Point) {
	p.phase, p.sent, p.match = appending, last, last
	m.count()
}
