// Package quorum makes a broker a member of a DLedger group. It runs the state machine of
// package raft on the store's ledger and on the group's port. Package role turns the member's
// Status into the broker's role, and runs a [Leader] or a [Follower] for each term.
package quorum

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/raft"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/longlock"
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
)

// callTimeout is Java's for every request between members.
const callTimeout, dialTimeout = 3 * time.Second, time.Second

// Config is what a Member needs.
type Config struct {
	Settings *conf.Broker
	Log      *slog.Logger
	Store    *store.Store
	Changes  *changes.Log

	// These must not block. BrokerAddr is where the broker serves clients. CanLead reports
	// whether a follower's copy of the consumers' offsets is recent.
	BrokerAddr func() string
	Fitness    func() raft.Fitness
	CanLead    func() bool
	// PrepareToLead has a follower copy those offsets once more.
	PrepareToLead func()
	// HandOver has the leader of a term hand over to a successor, and returns the outcome.
	HandOver func(ctx context.Context, term int64, successor string) dledger.Code
}

// A Member is a broker's seat in its group, from its start to its stop.
//
// Every event is one step of the state machine, under one lock. The only I/O under that lock
// is saving the ballot, so heartbeats and votes never wait for the log. Entries are read by
// the Leader's goroutines and written by the Follower's. Pushes have connections of their own.
//
// Lock order: mu, then the inbox's or a Leader's.
type Member struct {
	cfg     Config
	group   *conf.DLedger
	ledger  *store.Ledger
	started time.Time

	mu      longlock.Mutex
	machine *raft.Machine
	saved   dledger.Ballot
	unsaved bool // the ballot could not be saved, so the member keeps silent
	closed  bool
	// heartbeats is the connection on which the last accepted one came.
	heartbeats *remoting.Conn

	status  atomic.Pointer[raft.Status]
	changed chan struct{}
	leader  atomic.Pointer[Leader] // the latest
	inbox   inbox
	warned  warnings

	server        *remoting.Server
	calls, pushes *remoting.Client
	open          context.Context
	cancel        context.CancelFunc
	running       sync.WaitGroup
}

// NewMember returns a member that has not spoken yet.
func NewMember(cfg Config) (*Member, error) {
	ledger, group := cfg.Store.Ledger(), &cfg.Settings.DLedger
	committed, err := ledger.Committed()
	if err != nil {
		return nil, err
	}
	m := &Member{cfg: cfg, group: group, ledger: ledger, saved: ledger.Ballot(), changed: make(chan struct{}, 1)}
	m.inbox.arrived = make(chan struct{}, 1)
	m.machine = raft.New(raft.Config{
		Group: group.Group, Self: group.Self, Members: group.IDs(), Preferred: group.Preferred, Seed: rand.Uint64(),
	}, m.saved, ledger.Extent(), committed)
	m.status.Store(new(m.machine.Status()))
	return m, nil
}

// Status returns the member's role and term, and its leader.
func (m *Member) Status() raft.Status { return *m.status.Load() }

// Changed gets a signal after the Status has changed. It is for one receiver.
func (m *Member) Changed() <-chan struct{} { return m.changed }

// tick lets the machine see the time, and whoever waits look again.
func (m *Member) tick() {
	for ticks := time.Tick(raft.TickPeriod); ; {
		select {
		case <-m.open.Done():
			return
		case <-ticks:
		}
		m.step(nil)
		m.inbox.expire(m.ledger.Extent())
		if l := m.leader.Load(); l != nil {
			l.tick()
		}
	}
}

// step runs an event, which may be nil, as one step of the machine. If it reports false, the
// event's result must not reach a peer.
func (m *Member) step(event func(*raft.Machine)) bool {
	m.mu.Lock()
	if m.closed {
		m.mu.Unlock()
		return false
	}
	m.machine.Observe(raft.Observation{
		Now: time.Since(m.started), Log: m.ledger.Extent(), Fitness: m.fitness(), BrokerAddr: m.cfg.BrokerAddr(),
	})
	if event != nil {
		event(m.machine)
	}
	messages := m.machine.Advance()
	saved := m.saveBallot()
	for _, message := range messages {
		m.running.Go(func() { m.send(message, saved) })
	}
	m.publish(saved)
	l := m.leader.Load()
	if l == nil {
		m.mu.Unlock()
		return saved
	}
	committed, found := m.machine.CommittedIn(l.term)
	l.fenced.Store(m.machine.Fenced(l.term))
	m.mu.Unlock()
	if found {
		l.commit(committed.End)
	}
	return saved
}

func (m *Member) fitness() raft.Fitness {
	if m.unsaved {
		return raft.Broken
	}
	return m.cfg.Fitness()
}

// saveBallot syncs under ASYNC_FLUSH too, since elections are rare.
func (m *Member) saveBallot() bool {
	ballot := m.machine.Ballot()
	if ballot == m.saved && !m.unsaved {
		return true
	}
	err := m.ledger.SaveBallot(ballot)
	if err != nil && !m.unsaved {
		m.cfg.Log.Error("cannot save the term and the vote, so this member takes no part in its group until it can", "error", err)
	}
	m.saved, m.unsaved = ballot, err != nil
	return err == nil
}

func (m *Member) publish(saved bool) {
	status := m.machine.Status()
	if !saved {
		status = raft.Status{Role: raft.Candidate, Term: m.Status().Term}
	}
	if status != m.Status() {
		m.status.Store(new(status))
		wakeup.Send(m.changed)
	}
}

// send makes one of the machine's calls, or only reports it as failed.
func (m *Member) send(message raft.Message, allowed bool) {
	answered := func(reply any, head *dledger.Head) bool {
		if !allowed || m.call(message.To, dledger.Request(message.Code, message.Body), reply) != nil {
			return false
		}
		m.warnOfStranger(message.To, head.Code)
		return true
	}
	if message.Code == dledger.RequestVote {
		reply := new(dledger.VoteReply)
		if !answered(reply, &reply.Head) {
			reply = nil
		}
		m.step(func(machine *raft.Machine) { machine.VoteAnswered(message, reply) })
		return
	}
	reply := new(dledger.HeartbeatReply)
	if !answered(reply, &reply.Head) {
		reply = nil
	}
	m.step(func(machine *raft.Machine) { machine.HeartbeatAnswered(message, reply) })
	if l := m.leader.Load(); l != nil {
		l.Grew() // a follower that has just accepted can be pushed to
	}
}

func (m *Member) warnOfStranger(id string, code dledger.Code) {
	if (code == dledger.UnknownGroup || code == dledger.UnknownMember) && m.warned.isDue(id) {
		m.cfg.Log.Error("a peer is not the member that this one takes it for: give every member the same dLegerGroup and dLegerPeers",
			"member", id, "address", m.group.AddrOf(id), "answer", code)
	}
}

func (m *Member) call(id string, req *protocol.Frame, reply any) error {
	conn, call, err := m.start(m.open, m.calls, id, req)
	if err != nil {
		return err
	}
	return m.await(m.open, conn, call, reply)
}

// start sends a request. A peer's name is resolved again each time that it is dialled.
func (m *Member) start(ctx context.Context, client *remoting.Client, id string, req *protocol.Frame) (*remoting.Conn, remoting.Pending, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := client.Conn(ctx, m.group.AddrOf(id))
	if err != nil {
		return nil, remoting.Pending{}, err
	}
	call, err := conn.Start(req)
	return conn, call, err
}

func (m *Member) await(ctx context.Context, conn *remoting.Conn, call remoting.Pending, reply any) error {
	patience, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := call.Wait(patience)
	switch {
	case err != nil && ctx.Err() == nil:
		conn.Abort(err) // a new one gets through sooner after a partition
		return err
	case err != nil:
		return err
	case resp.Code != dledger.Answered:
		return fmt.Errorf("the answer has code %d, so that is not the port of a DLedger member", resp.Code)
	}
	return fastjson.Unmarshal(resp.Body, reply)
}

// warnPeriod is how often a fault that lasts is logged.
const warnPeriod = time.Minute

// warnings has when each of a fixed set of faults was last logged.
type warnings struct {
	mu   sync.Mutex
	last map[string]time.Time
}

func (w *warnings) isDue(fault string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last, logged := w.last[fault]; logged && time.Since(last) < warnPeriod {
		return false
	}
	if w.last == nil {
		w.last = map[string]time.Time{}
	}
	w.last[fault] = time.Now()
	return true
}

// sync waits until the log is as durable as the settings ask, up to an offset.
func (m *Member) sync(end int64) error {
	if m.cfg.Settings.FlushDiskType != conf.SyncFlush {
		return nil
	}
	done := make(chan error, 1)
	m.cfg.Store.Await(store.Condition{Synced: end}, m.cfg.Settings.SyncFlushTimeout, func(err error) { done <- err })
	return <-done
}
