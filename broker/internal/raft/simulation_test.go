package raft

import (
	"bytes"
	"container/heap"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol/dledger"
)

// A simulation is a group of machines on one goroutine. Its seed decides everything: when each
// message, write and sync happens, and which are lost or repeated.
type simulation struct {
	random *rand.Rand
	now    time.Duration
	events events
	nodes  []*node
	plant  plant

	// The network's faults.
	cut                map[[2]string]bool
	loss, repeat, slow float64

	leaders   map[int64]string // by term
	committed []commitment     // by index
	proposals int
	violation string
}

type commitment struct {
	entry dledger.Entry
	term  int64 // of the member that first said so
}

// A plant is a bug. Each hook runs just before the machine takes that event.
type plant struct {
	vote, push, count func(*Machine)
	skipsSync         bool
}

type event struct {
	at    time.Duration
	order int
	run   func()
}

type events struct {
	queue []event
	added int
}

func (e *events) Len() int      { return len(e.queue) }
func (e *events) Swap(i, j int) { e.queue[i], e.queue[j] = e.queue[j], e.queue[i] }
func (e *events) Push(x any)    { e.queue = append(e.queue, x.(event)) }

func (e *events) Less(i, j int) bool {
	a, b := e.queue[i], e.queue[j]
	return a.at < b.at || a.at == b.at && a.order < b.order
}

func (e *events) Pop() any {
	last := e.queue[len(e.queue)-1]
	e.queue = e.queue[:len(e.queue)-1]
	return last
}

func newSimulation(seed uint64, size int, p plant, preferred ...string) *simulation {
	s := &simulation{random: rand.New(rand.NewPCG(seed, 1)), plant: p, cut: map[[2]string]bool{}, leaders: map[int64]string{}}
	var ids []string
	for i := range size {
		ids = append(ids, fmt.Sprint("n", i))
	}
	for _, id := range ids {
		s.nodes = append(s.nodes, &node{s: s, cfg: Config{Group: "g", Self: id, Members: ids, Preferred: preferred}})
	}
	for _, n := range s.nodes {
		n.start()
	}
	return s
}

func (s *simulation) after(d time.Duration, run func()) {
	s.events.added++
	heap.Push(&s.events, event{s.now + d, s.events.added, run})
}

func (s *simulation) upTo(d time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(d)))
}
func (s *simulation) chance(p float64) bool { return s.random.Float64() < p }

func (s *simulation) run(d time.Duration) {
	end := s.now + d
	for s.violation == "" && s.events.Len() > 0 && s.events.queue[0].at <= end {
		e := heap.Pop(&s.events).(event)
		s.now = e.at
		e.run()
	}
	s.now = end
}

func (s *simulation) violate(format string, args ...any) {
	if s.violation == "" {
		s.violation = fmt.Sprintf("at %v: ", s.now) + fmt.Sprintf(format, args...)
	}
}

func (s *simulation) node(id string) *node {
	return s.nodes[slices.IndexFunc(s.nodes, func(n *node) bool { return n.cfg.Self == id })]
}

// leader returns the one of the highest term, or nil.
func (s *simulation) leader() (leader *node) {
	for _, n := range s.nodes {
		if n.m != nil && n.m.role == Leader && (leader == nil || n.ballot.Term > leader.ballot.Term) {
			leader = n
		}
	}
	return leader
}

func (s *simulation) isolate(n *node) {
	for _, other := range s.nodes {
		s.cut[[2]string{n.cfg.Self, other.cfg.Self}], s.cut[[2]string{other.cfg.Self, n.cfg.Self}] = true, true
	}
}

// carry delivers a message, in no order with any other, and perhaps twice or never.
func (s *simulation) carry(from, to string, deliver func()) {
	for more := true; more; more = s.chance(s.repeat) {
		delay := s.upTo(2 * time.Millisecond)
		if s.chance(s.slow) {
			delay = s.upTo(4 * time.Second)
		}
		if !s.cut[[2]string{from, to}] && !s.chance(s.loss) {
			s.after(delay, deliver)
		}
	}
}

// call gives done one reply, or nil, unless the caller has crashed by then.
func call[Reply any](from *node, to string, serve func(*node, func(*Reply)), done func(*Reply)) {
	s, caller, answered := from.s, from.m, false
	finish := func(reply *Reply) {
		if !answered && from.m == caller {
			answered = true
			done(reply)
		}
	}
	s.after(3*time.Second, func() { finish(nil) })
	s.carry(from.cfg.Self, to, func() {
		answer := func(reply *Reply) { s.carry(to, from.cfg.Self, func() { finish(reply) }) }
		if server := s.node(to); server.m == nil {
			answer(nil)
		} else {
			serve(server, answer)
		}
	})
}

// A node is the owner of a machine, as package quorum is.
type node struct {
	s       *simulation
	cfg     Config
	fitness Fitness

	// The disk. A power cut keeps at least the synced entries.
	ballot dledger.Ballot
	log    []dledger.Entry
	synced int

	m       *Machine // nil while it is down
	started time.Duration
	opened  int64 // the last term that it has opened
	checked int64 // the commit index that has been compared with the others'
	// pushes wait here while one is at work.
	pushes []func()
}

func (n *node) extent() dledger.Extent {
	if len(n.log) == 0 {
		return dledger.NoEntries(0)
	}
	return dledger.Extent{First: n.log[0].Index(), Last: n.log[len(n.log)-1].Point()}
}

func (n *node) entry(index int64) dledger.Entry {
	if !n.extent().Has(index) {
		return nil
	}
	return n.log[index-n.log[0].Index()]
}

// later runs something unless the node has crashed by then.
func (n *node) later(d time.Duration, run func()) {
	m := n.m
	n.s.after(d, func() {
		if n.m == m {
			run()
		}
	})
}

func (n *node) start() {
	n.cfg.Seed, n.started, n.opened, n.checked, n.pushes = n.s.random.Uint64(), n.s.now, -1, -1, nil
	n.m, n.synced = New(n.cfg, n.ballot, n.extent(), -1), len(n.log)
	var tick func()
	tick = func() {
		n.step(nil)
		n.later(TickPeriod, tick)
	}
	n.later(n.s.upTo(TickPeriod), tick)
}

// crash is kill -9, whose closed connections the followers notice, or a power cut.
func (n *node) crash(power bool) {
	n.m = nil
	if power {
		n.log = n.log[:n.synced+n.s.random.IntN(len(n.log)-n.synced+1)]
		return
	}
	for _, other := range n.s.nodes {
		if other.m != nil && other.m.leader == n.cfg.Self {
			other.later(n.s.upTo(time.Millisecond), func() { other.step((*Machine).Disconnected) })
		}
	}
}

// wipe starts a node that is down on an empty disk.
func (n *node) wipe() {
	n.ballot, n.log = dledger.Ballot{Refilling: true}, nil
	n.start()
}

func (n *node) observe() {
	n.m.Observe(Observation{Now: n.s.now - n.started, Log: n.extent(), Fitness: n.fitness, BrokerAddr: n.cfg.Self})
}

func (n *node) step(event func(*Machine)) {
	n.observe()
	if event != nil {
		event(n.m)
	}
	messages := n.m.Advance()
	n.ballot = n.m.Ballot()
	for _, message := range messages {
		n.send(message)
	}
	n.check()
	if n.m.role == Leader {
		n.lead(n.ballot.Term)
	}
}

func (n *node) send(message Message) {
	switch request := message.Body.(type) {
	case *dledger.Vote:
		call(n, message.To, func(voter *node, answer func(*dledger.VoteReply)) {
			voter.step(func(m *Machine) {
				apply(n.s.plant.vote, m)
				answer(m.Vote(request))
			})
		}, func(reply *dledger.VoteReply) { n.step(func(m *Machine) { m.VoteAnswered(message, reply) }) })
	case *dledger.Heartbeat:
		call(n, message.To, func(follower *node, answer func(*dledger.HeartbeatReply)) {
			follower.step(func(m *Machine) { answer(m.Heartbeat(request, true)) })
		}, func(reply *dledger.HeartbeatReply) { n.step(func(m *Machine) { m.HeartbeatAnswered(message, reply) }) })
	}
}

func apply(hook func(*Machine), m *Machine) {
	if hook != nil {
		hook(m)
	}
}

// check is the two properties: one leader for a term, and committed entries stay.
func (n *node) check() {
	s, self, term := n.s, n.cfg.Self, n.ballot.Term
	if n.m.role == Leader && n.opened != term {
		if other, taken := s.leaders[term]; taken {
			s.violate("two leaders: %s and %s in term %d", other, self, term)
		}
		s.leaders[term] = self
		for index, c := range s.committed {
			if c.term < term && int64(index) >= n.extent().First && !bytes.Equal(n.entry(int64(index)), c.entry) {
				s.violate("a committed entry is gone: %s leads in term %d without entry %d", self, term, index)
			}
		}
	}
	if n.m.writing {
		return
	}
	for index := max(n.checked+1, n.extent().First); index >= 0 && index <= n.m.Committed(); index++ {
		switch n.checked = index; {
		case index == int64(len(s.committed)):
			s.committed = append(s.committed, commitment{n.entry(index), term})
		case index > int64(len(s.committed)) || !bytes.Equal(n.entry(index), s.committed[index].entry):
			s.violate("a committed entry is gone: %s has committed another entry %d", self, index)
		}
	}
}

// propose appends an entry to a leader's log. All have one size, so positions give nothing away.
func (n *node) propose() dledger.Point {
	n.s.proposals++
	last, term, text := n.extent().Last, n.ballot.Term, fmt.Appendf(nil, "%08d", n.s.proposals)
	e := dledger.Entry(append(dledger.AppendHeader(nil, last.Index+1, term, last.End, len(text)), text...))
	n.log = append(n.log, e)
	n.later(n.s.upTo(20*time.Millisecond), func() {
		if n.m.leads(term) {
			n.synced = max(n.synced, int(e.Index()-n.log[0].Index())+1)
			n.step(func(m *Machine) { m.Durable(term, e.Point()) })
		}
	})
	return e.Point()
}

func (n *node) lead(term int64) {
	if n.opened != term {
		n.opened = term
		n.m.Opened(term, n.propose())
		n.observe()
	}
	for _, id := range n.m.others() {
		for n.pushTo(term, id) {
		}
	}
}

func (n *node) pushTo(term int64, id string) bool {
	order, found := n.m.NextPush(term, id, func(bool) int64 { return math.MaxInt64 })
	if !found {
		return false
	}
	switch order.Push.Type {
	case dledger.Compare, dledger.Truncate:
		order.Push.Entries = dledger.Entries(n.entry(order.Index))
	case dledger.Append:
		for i := range 1 + n.s.random.Int64N(3) {
			if n.entry(order.After.Index+1) != nil {
				order.Push.Entries = append(order.Push.Entries, n.entry(order.After.Index+1+i)...)
			}
		}
	}
	n.m.Sending(&order)
	if order.Push.Type != dledger.Commit && len(order.Push.Entries) == 0 { // they have expired
		n.m.Pushed(&order, nil)
		return false
	}
	call(n, id, func(follower *node, answer func(*dledger.PushReply)) { follower.enqueue(&order.Push, answer, true) },
		func(reply *dledger.PushReply) {
			n.step(func(m *Machine) {
				if m.role == Leader {
					apply(n.s.plant.count, m)
				}
				m.Pushed(&order, reply)
			})
		})
	return true
}

func (n *node) enqueue(p *dledger.Push, answer func(*dledger.PushReply), mayPark bool) {
	n.pushes = append(n.pushes, func() { n.take(p, answer, mayPark) })
	if len(n.pushes) == 1 {
		n.pushes[0]()
	}
}

// take judges a push, writes, syncs and answers. Votes and heartbeats come in between.
func (n *node) take(p *dledger.Push, answer func(*dledger.PushReply), mayPark bool) {
	next := func() {
		if n.pushes = n.pushes[1:]; len(n.pushes) > 0 {
			n.pushes[0]()
		}
	}
	held := 0
	for e := range p.Entries.All() {
		if !bytes.Equal(n.entry(e.Index()), e) {
			break
		}
		held++
	}
	var verdict Verdict
	n.step(func(m *Machine) {
		apply(n.s.plant.push, m)
		verdict = m.Push(p, held)
	})
	switch {
	case verdict.Work == Park && mayPark:
		n.later(5*time.Millisecond, func() { n.enqueue(p, answer, false) })
		n.later(0, next)
	case verdict.Work == Park:
		answer(p.Reply(dledger.InconsistentState, n.extent()))
		n.later(0, next)
	case verdict.Code != dledger.OK:
		answer(p.Reply(verdict.Code, n.extent()))
		n.later(0, next)
	default:
		n.later(n.s.upTo(2*time.Millisecond), func() {
			n.write(p, verdict)
			written := n.extent().Last
			n.later(n.s.upTo(10*time.Millisecond), func() {
				if !n.s.plant.skipsSync {
					n.synced = max(n.synced, int(written.Index-n.extent().First)+1)
				}
				answer(p.Reply(dledger.OK, n.extent()))
				n.step(func(m *Machine) { m.Refilled(p) })
				next()
			})
		})
	}
}

func (n *node) write(p *dledger.Push, verdict Verdict) {
	switch verdict.Work {
	case Extend:
		n.log = slices.AppendSeq(n.log, verdict.Entries.All())
	case Cut:
		n.log = n.log[:p.Entries.First().Index()-n.log[0].Index()+1]
		n.synced = len(n.log)
	case Restart:
		n.log, n.synced = []dledger.Entry{p.Entries.First()}, 1
	default:
		return
	}
	n.step(func(m *Machine) { m.Wrote(n.extent(), true) })
}

// expire drops some of the oldest entries, as retention does. They are committed, synced and not the last.
func (n *node) expire() {
	if most := min(int(n.m.Committed()-n.extent().First), n.synced-1); most > 0 && !n.m.writing {
		count := 1 + n.s.random.IntN(most)
		n.log, n.synced = n.log[count:], n.synced-count
	}
}

// transfer has a leader offer the lead, if it has a successor in mind.
func (n *node) transfer() {
	n.observe()
	successor := n.m.Successor(n.ballot.Term)
	if successor == "" {
		return
	}
	offer, _ := n.m.Offer(n.ballot.Term, successor)
	call(n, successor, func(follower *node, _ func(*dledger.Head)) {
		follower.step(func(m *Machine) { m.TakeOver(offer) })
	}, func(*dledger.Head) {})
}
