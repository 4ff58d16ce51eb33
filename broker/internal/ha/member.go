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

	// The rest belongs to Run.
	leader     string
	claim      identity
	registered string // the address that the controller has
	term       Term
	master     *Master
	unanswered time.Time // when a proposal last got no answer
}

// NewMember reads the broker's identity, and does nothing else until Run.
func NewMember(cfg MemberConfig) (*Member, error) {
	m := &Member{MemberConfig: cfg, poke: make(chan struct{}, 1)}
	return m, m.loadIdentity()
}

// Poke says that the term may have changed. It does not block.
func (m *Member) Poke() { nudge(m.poke) }

// Reached reports whether any controller has ever answered.
func (m *Member) Reached() bool { return m.reached.Load() }

// Run follows the controller until ctx ends. It then hangs up, which starts an
// election if this broker is the master.
func (m *Member) Run(ctx context.Context, wire remoting.Config) {
	m.client = remoting.NewClient(wire, nil)
	defer m.client.Close() //nolint:errcheck // it never fails
	addrs := m.lookUp(ctx)
	m.controllers.Store(&addrs)
	var beating sync.WaitGroup
	defer beating.Wait()
	beating.Go(func() { m.beat(ctx) })

	var askAt time.Time
	for retry, complaint := firstRetry, ""; ; {
		var err error
		if !time.Now().Before(askAt) {
			if err = m.refresh(ctx); err == nil {
				askAt = time.Now().Add(m.Settings.SyncBrokerMetadataPeriod)
			}
		}
		wait, changed := time.Until(askAt), chan struct{}(nil)
		if err == nil && m.master != nil {
			wait, changed, err = min(wait, reviewPeriod), m.master.inSync.changed, m.review(ctx)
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
		m.heartbeat(ctx, m.leader)
		m.registered = addr
	}
	var master header.Master
	var set body.SyncStateSet
	asked := time.Now()
	err := m.ask(ctx, protocol.ControllerGetReplicaInfo, &header.GetReplicaInfo{BrokerName: m.Group.BrokerName}, nil, &master, &set)
	switch {
	case codeOf(err) == protocol.ControllerBrokerMetadataNotExist:
		m.registered = ""
		return err
	case err != nil:
		return err
	case !master.BrokerID.Set || master.Addr == "":
		return cmp.Or(m.elect(ctx), errors.New("the group has no master yet"))
	case master.Epoch.Value > m.term.Epoch || master.Epoch.Value == m.term.Epoch && master.Addr != m.term.MasterAddr:
		term := Term{master.Epoch.Value, self, master.BrokerID.Value, master.Addr, set}
		if m.master, err = m.Assume(term); err == nil {
			m.term = term
		}
	case master.Epoch.Value == m.term.Epoch && m.master != nil:
		m.master.settle(set, false)
	}
	if err == nil && master.Epoch.Value == m.term.Epoch && m.master != nil {
		m.master.Lease(asked.Add(m.Settings.ControllerHeartbeatTimeout - m.Settings.BrokerHeartbeatInterval))
	}
	return err
}

func (m *Member) elect(ctx context.Context) error {
	m.heartbeat(ctx, m.leader)
	err := m.ask(ctx, protocol.ControllerElectMaster, &header.ElectMaster{BrokerGroup: m.Group, BrokerID: m.self.Load()}, nil, nil, nil)
	if codeOf(err) == protocol.ControllerMasterStillExist {
		return nil
	}
	return err
}

// review has the controller change the in-sync set, if that is due.
func (m *Member) review(ctx context.Context) error {
	proposal, ok := m.master.propose()
	if !ok {
		return nil
	}
	var set body.SyncStateSet
	h := header.AlterSyncStateSet{BrokerName: m.Group.BrokerName, MasterBrokerID: m.term.Self, MasterEpoch: m.term.Epoch}
	err := m.ask(ctx, protocol.ControllerAlterSyncStateSet, &h, &proposal, nil, &set)
	switch {
	case err == nil:
		m.master.settle(set, false)
	case !isVerdict(err):
		m.unanswered = time.Now()
	default:
		// It may have been refused because an earlier try went through, which only the set's epoch shows.
		var master header.Master
		if failed := m.ask(ctx, protocol.ControllerGetReplicaInfo, &header.GetReplicaInfo{BrokerName: m.Group.BrokerName}, nil, &master, &set); failed != nil {
			return errors.Join(err, failed)
		}
		if master.Epoch.Value == m.term.Epoch {
			m.master.settle(set, time.Since(m.unanswered) >= doubtPeriod)
		}
	}
	return err
}
