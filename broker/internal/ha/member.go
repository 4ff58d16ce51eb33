package ha

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store/vfs"
)

// reviewPeriod is how often a master looks for slaves that have fallen behind.
const reviewPeriod = 500 * time.Millisecond

// doubtPeriod is for how long a proposal that got no answer is taken to be on its
// way. Until then a refusal of its repeat does not settle it.
const doubtPeriod = 15 * time.Second

// Term is one epoch of a group, as the controller tells it.
type Term struct {
	Epoch      int32
	Self       int64 // this broker's id
	Master     int64
	MasterAddr string
	InSync     body.SyncStateSet
}

// MemberConfig is what a Member needs.
type MemberConfig struct {
	Replica
	FS    vfs.FS
	Root  string // of the store
	Group header.BrokerGroup
	Addr  func() string // the broker's, as name servers have it
	// Assume takes the broker's part in a new term, and returns its Master if that is
	// the part. After an error it is called again.
	Assume func(Term) (*Master, error)
	// Vacate ends the broker's part in a term when no other follows. id is the broker's own.
	Vacate func(id int64)
	// Unfit says why the broker cannot write to its disk, or returns nil. It must not block.
	Unfit func() error
}

// Member is a broker's seat in a group under a controller. It believes only what
// the controller's leader answers, and without one it changes nothing.
type Member struct {
	MemberConfig
	wire        remoting.Config
	client      *remoting.Client
	poke        chan struct{}
	controllers atomic.Pointer[[]string]
	self        atomic.Int64 // 0 until the controller has granted an id
	reached     atomic.Bool
	leader      atomic.Pointer[string] // nil until it has been sought
	seat        atomic.Pointer[seat]   // only Run replaces it
	roster      roster
	lease       lease
	turnedDown  atomic.Bool // the controller has refused something

	// What heartbeats say.
	audible  atomic.Bool   // they are being sent; see restart.go
	news     chan struct{} // one may be worth sending now
	unfit    atomic.Bool
	declined atomic.Int32            // an epoch, until the broker is fit again
	attempt  atomic.Pointer[attempt] // nil unless a term as master is being begun

	// The rest belongs to Run.
	startEpoch int32 // the last in the log when the broker started
	claim      identity
	registered string    // the address that the controller has
	unanswered time.Time // when a proposal last got no answer
}

// A seat is the broker's part in a term.
type seat struct {
	Term
	master *Master                           // nil unless that is the part
	vacant bool                              // it has left its part, and has no other
	set    atomic.Pointer[body.SyncStateSet] // a master's, as the controller last gave it
	left   chan struct{}                     // closed when the broker has its next part
}

// settle is Master.settle, for heartbeats too.
func (s *seat) settle(set body.SyncStateSet, refused bool) {
	if set.Epoch > s.set.Load().Epoch {
		s.set.Store(&set)
	}
	s.master.settle(set, refused)
}

// NewMember reads the broker's identity, and does nothing else until Run.
func NewMember(cfg MemberConfig) (*Member, error) {
	m := &Member{MemberConfig: cfg, poke: make(chan struct{}, 1), news: make(chan struct{}, 1), startEpoch: cfg.Epochs.Last()}
	m.lease.due = make(chan struct{}, 1)
	m.seat.Store(&seat{left: make(chan struct{})})
	if err := m.roster.load(cfg.FS, cfg.Root, !cfg.Store.LastRun().Ours); err != nil {
		m.Log.Warn("cannot remove an outdated list of the group's brokers", "cause", err)
	}
	return m, m.loadIdentity()
}

// Poke says that the term may have changed. It does not block.
func (m *Member) Poke() { wakeup.Send(m.poke) }

// ExpectsRole reports whether a controller has answered, and has not yet refused anything.
func (m *Member) ExpectsRole() bool { return m.reached.Load() && !m.turnedDown.Load() }

// Run follows the controller until ctx ends. It then hangs up, which starts an
// election if this broker is the master.
func (m *Member) Run(ctx context.Context, wire remoting.Config) {
	m.wire, m.client = wire, remoting.NewClient(wire, m.lease.watch)
	defer m.client.Close() //nolint:errcheck // it never fails
	defer m.sayFarewell()
	addrs := m.lookUp(ctx)
	m.controllers.Store(&addrs)
	var beating sync.WaitGroup
	defer beating.Wait()
	beating.Go(func() { m.beat(ctx) })
	beating.Go(func() { m.keepLease(ctx) })
	beating.Go(func() { m.watchFitness(ctx) })

	var askAt time.Time
	for retry, complaint := firstRetry, ""; ; {
		var err error
		if !time.Now().Before(askAt) {
			if err = m.refresh(ctx); err == nil {
				askAt = time.Now().Add(m.Settings.SyncBrokerMetadataPeriod)
			}
		}
		wait, changed := time.Until(askAt), chan struct{}(nil)
		if seat := m.seat.Load(); err == nil && seat.master != nil {
			wait, changed, err = min(wait, reviewPeriod), seat.master.inSync.changed, m.review(ctx, seat)
		}
		if err == nil {
			retry, complaint = firstRetry, ""
		} else if ctx.Err() == nil {
			if err.Error() != complaint && retry > firstRetry { // one retry is usual, as a heartbeat may lag
				complaint = err.Error()
				m.turnedDown.Store(true)
				m.Log.Warn("the controller is not settling this broker's role; trying until it does", "cause", err)
			}
			askAt, wait, changed, retry = time.Time{}, retry, nil, min(2*retry, lastRetry)
		}
		select {
		case <-ctx.Done():
			return
		case <-m.poke:
			askAt = time.Time{}
		case <-changed:
		case <-time.After(wait):
		}
	}
}

// review has the controller change the in-sync set, if that is due.
func (m *Member) review(ctx context.Context, seat *seat) error {
	proposal, ok := seat.master.propose()
	if !ok {
		return nil
	}
	if members := seat.set.Load().Members; slices.ContainsFunc(proposal.Members, func(id int64) bool { return !slices.Contains(members, id) }) {
		m.remember(members, proposal.Members)
	}
	var set body.SyncStateSet
	h := header.AlterSyncStateSet{BrokerName: m.Group.BrokerName, MasterBrokerID: seat.Self, MasterEpoch: seat.Epoch}
	err := m.askAfterHeartbeat(ctx, protocol.ControllerAlterSyncStateSet, &h, &proposal, nil, &set)
	switch {
	case err == nil:
		seat.settle(set, false)
		m.remember(seat.set.Load().Members)
	case !isVerdict(err):
		m.unanswered = time.Now()
	default:
		// It may have been refused because an earlier try went through, which only the set's epoch shows.
		var master header.Master
		if failed := m.ask(ctx, protocol.ControllerGetReplicaInfo, &header.GetReplicaInfo{BrokerName: m.Group.BrokerName}, nil, &master, &set); failed != nil {
			return errors.Join(err, failed)
		}
		if master.Epoch.Value == seat.Epoch {
			seat.settle(set, time.Since(m.unanswered) >= doubtPeriod)
		}
	}
	return err
}
