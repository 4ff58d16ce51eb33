package ha

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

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
	Group header.BrokerGroup
	Addr  func() string // the broker's, as name servers have it
	// Assume takes the broker's part in a new term, and returns its Master if that is
	// the part. After an error it is called again.
	Assume func(Term) (*Master, error)
	// Vacate ends the broker's part in a term when no other follows. id is the broker's own.
	Vacate func(id int64)
}

// Member is a broker's seat in a group under a controller. It believes only what
// the controller's leader answers, and without one it changes nothing.
type Member struct {
	MemberConfig
	client      *remoting.Client
	poke        chan struct{}
	controllers atomic.Pointer[[]string]
	self        atomic.Int64 // 0 until the controller has granted an id
	reached     atomic.Bool
	leader      atomic.Pointer[string] // nil until it has been sought
	seat        atomic.Pointer[seat]   // only Run replaces it
	lease       lease

	// The rest belongs to Run.
	claim      identity
	registered string    // the address that the controller has
	unanswered time.Time // when a proposal last got no answer
}

// A seat is the broker's part in a term. It never changes.
type seat struct {
	Term
	master *Master       // nil unless that is the part
	left   chan struct{} // closed when the broker has its next part
}

// NewMember reads the broker's identity, and does nothing else until Run.
func NewMember(cfg MemberConfig) (*Member, error) {
	m := &Member{MemberConfig: cfg, poke: make(chan struct{}, 1)}
	m.lease.due = make(chan struct{}, 1)
	m.seat.Store(&seat{left: make(chan struct{})})
	return m, m.loadIdentity()
}

// Poke says that the term may have changed. It does not block.
func (m *Member) Poke() { nudge(m.poke) }

// Reached reports whether any controller has ever answered.
func (m *Member) Reached() bool { return m.reached.Load() }

// Run follows the controller until ctx ends. It then hangs up, which starts an
// election if this broker is the master.
func (m *Member) Run(ctx context.Context, wire remoting.Config) {
	m.client = remoting.NewClient(wire, m.lease.watch)
	defer m.client.Close() //nolint:errcheck // it never fails
	addrs := m.lookUp(ctx)
	m.controllers.Store(&addrs)
	var beating sync.WaitGroup
	defer beating.Wait()
	beating.Go(func() { m.beat(ctx) })
	beating.Go(func() { m.keepLease(ctx) })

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

// refresh learns the term, and acts on it.
func (m *Member) refresh(ctx context.Context) error {
	if m.self.Load() == 0 {
		if err := m.obtainID(ctx); err != nil {
			return err
		}
	}
	self, addr := m.self.Load(), m.Addr()
	if m.registered != addr {
		h := header.RegisterReplica{BrokerGroup: m.Group, BrokerID: self, BrokerAddr: addr}
		var reply header.RegisterReplicaReply
		if err := m.ask(ctx, protocol.ControllerRegisterBroker, &h, nil, &reply, nil); err != nil {
			return err
		}
		// The controller may still name a master that it knows to be dead, such as this one's last run.
		if !reply.Master.BrokerID.Set {
			if err := m.elect(ctx); err != nil {
				return err
			}
		}
		m.registered = addr
	}
	term, err := m.consult(ctx)
	switch seat := m.seat.Load(); {
	case codeOf(err) == protocol.ControllerBrokerMetadataNotExist:
		m.registered = ""
		return err
	case err != nil:
		return err
	case term.Master == 0:
		if seat.master != nil && term.Epoch > seat.Epoch {
			m.vacate()
		}
		return cmp.Or(m.elect(ctx), errors.New("the group has no master yet"))
	case term.Epoch > seat.Epoch || term.Epoch == seat.Epoch && term.MasterAddr != seat.MasterAddr:
		return m.assume(term)
	case term.Epoch == seat.Epoch && seat.master != nil:
		seat.master.settle(term.InSync, false)
	}
	return nil
}

func (m *Member) assume(term Term) error {
	m.lease.holdFor(nil, 0)
	master, err := m.Assume(term)
	if err != nil {
		m.take(m.seat.Load().Term, nil)
		return err
	}
	m.take(term, master)
	return nil
}

func (m *Member) vacate() {
	m.Log.Warn("this broker is no longer the master, and the group has no other")
	m.lease.holdFor(nil, 0)
	m.Vacate(m.self.Load())
	m.take(m.seat.Load().Term, nil)
}

func (m *Member) take(term Term, master *Master) {
	m.lease.holdFor(master, term.Epoch)
	close(m.seat.Swap(&seat{term, master, make(chan struct{})}).left)
}

func (m *Member) elect(ctx context.Context) error {
	if err := m.ask(ctx, protocol.BrokerHeartbeat, m.report(), nil, nil, nil); err != nil {
		return err
	}
	err := m.ask(ctx, protocol.ControllerElectMaster, &header.ElectMaster{BrokerGroup: m.Group, BrokerID: m.self.Load()}, nil, nil, nil)
	if codeOf(err) == protocol.ControllerMasterStillExist {
		return nil
	}
	return err
}

// review has the controller change the in-sync set, if that is due.
func (m *Member) review(ctx context.Context, seat *seat) error {
	proposal, ok := seat.master.propose()
	if !ok {
		return nil
	}
	var set body.SyncStateSet
	h := header.AlterSyncStateSet{BrokerName: m.Group.BrokerName, MasterBrokerID: seat.Self, MasterEpoch: seat.Epoch}
	err := m.ask(ctx, protocol.ControllerAlterSyncStateSet, &h, &proposal, nil, &set)
	switch {
	case err == nil:
		seat.master.settle(set, false)
	case !isVerdict(err):
		m.unanswered = time.Now()
	default:
		// It may have been refused because an earlier try went through, which only the set's epoch shows.
		var master header.Master
		if failed := m.ask(ctx, protocol.ControllerGetReplicaInfo, &header.GetReplicaInfo{BrokerName: m.Group.BrokerName}, nil, &master, &set); failed != nil {
			return errors.Join(err, failed)
		}
		if master.Epoch.Value == seat.Epoch {
			seat.master.settle(set, time.Since(m.unanswered) >= doubtPeriod)
		}
	}
	return err
}
