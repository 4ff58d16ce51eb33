package ha

// How a Member learns each term, and takes its part in it.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

// refresh learns the term, and acts on it.
func (m *Member) refresh(ctx context.Context) error {
	var term Term
	err := m.join(ctx)
	if err == nil {
		term, err = m.consult(ctx)
	}
	switch codeOf(err) {
	case protocol.ControllerBrokerMetadataNotExist:
		m.registered = ""
	case protocol.ControllerBrokerIDInvalid, protocol.ControllerBrokerNeedToBeRegistered:
		return errors.Join(err, m.loseID(codeOf(err) == protocol.ControllerBrokerIDInvalid))
	}
	if err != nil {
		m.attempt.Store(nil)
		return err
	}
	if a := m.attempt.Load(); a != nil && (a.epoch != term.Epoch || m.Epochs.hasDeclined(a.epoch)) {
		m.attempt.Store(nil)
	}
	switch seat := m.seat.Load(); {
	case term.Epoch < max(seat.Epoch, m.Epochs.Last()):
		return fmt.Errorf("the controller gives epoch %d, and this broker has reached epoch %d: "+
			"the controller has lost its state, or is another group's", term.Epoch, max(seat.Epoch, m.Epochs.Last()))
	case term.Master == 0:
		if seat.master != nil {
			m.Log.Warn("this broker is no longer the master, and the group has no other")
			m.vacate()
		}
		return cmp.Or(m.elect(ctx), errors.New("the group has no master yet"))
	case term.Master == term.Self && term.MasterAddr != m.Addr():
		m.registered = ""
		return fmt.Errorf("the controller has this broker's id at %.300q", term.MasterAddr)
	case term.Master == term.Self && (term.Epoch > seat.Epoch || seat.master == nil):
		return m.lead(ctx, term)
	case term.Master == term.Self:
		seat.settle(term.InSync, false)
		if time.Since(m.unanswered) >= doubtPeriod {
			m.remember(seat.set.Load().Members)
		}
	case term.Epoch > seat.Epoch || term.MasterAddr != seat.MasterAddr:
		err = m.assume(term)
		fallthrough
	default:
		m.remember(term.InSync.Members, []int64{term.Master})
	}
	return err
}

// join gets the broker an id, starts its heartbeats and gives the controller its address.
func (m *Member) join(ctx context.Context) error {
	if m.self.Load() == 0 {
		if err := m.obtainID(ctx); err != nil {
			return err
		}
	}
	if !m.audible.Load() {
		if err := m.breakSilence(ctx); err != nil {
			return err
		}
	}
	addr := m.Addr()
	if m.registered == addr {
		return nil
	}
	h := header.RegisterReplica{BrokerGroup: m.Group, BrokerID: m.self.Load(), BrokerAddr: addr}
	var reply header.RegisterReplicaReply
	if err := m.askAfterHeartbeat(ctx, protocol.ControllerRegisterBroker, &h, nil, &reply, nil); err != nil {
		return err
	}
	// The controller may still name a master that it knows to be dead, which is not to be followed.
	if !reply.Master.BrokerID.Set && m.seat.Load().master == nil {
		if err := m.elect(ctx); err != nil {
			return err
		}
	}
	m.registered = addr
	return nil
}

func (m *Member) elect(ctx context.Context) error {
	err := m.askAfterHeartbeat(ctx, protocol.ControllerElectMaster, &header.ElectMaster{BrokerGroup: m.Group, BrokerID: m.self.Load()}, nil, nil, nil)
	if codeOf(err) == protocol.ControllerMasterStillExist {
		return nil
	}
	return err
}

// lead begins a term as master, unless the broker must not.
func (m *Member) lead(ctx context.Context, term Term) error {
	declined := m.Epochs.hasDeclined(term.Epoch)
	switch {
	case declined && m.unfit.Load():
		return cmp.Or(m.yield(ctx, &term, 0), errDeclined)
	case declined, term.Epoch <= max(m.startEpoch, m.seat.Load().Epoch):
		m.audible.Store(false)
		return fmt.Errorf("it names this broker as the master of epoch %d, which is over", term.Epoch)
	case m.restarted():
		if err := m.yield(ctx, &term, 1); err != nil {
			return err
		}
	}
	m.attempt.CompareAndSwap(nil, &attempt{term.Epoch, time.Now()})
	err := m.assume(term)
	if err == nil && m.roster.ids == nil { // an older one names more than it must, and can wait
		m.remember(term.InSync.Members)
	}
	return err
}

func (m *Member) assume(term Term) error {
	m.lease.holdFor(nil, 0)
	master, err := m.Assume(term)
	if err != nil {
		m.vacate()
		return err
	}
	m.attempt.Store(nil)
	m.take(term, master)
	return nil
}

// vacate leaves the broker with no part in the term that it last knew.
func (m *Member) vacate() {
	if seat := m.seat.Load(); !seat.vacant {
		m.lease.holdFor(nil, 0)
		m.Vacate(m.self.Load())
		m.sit(vacantSeat(seat.Epoch))
	}
}

func vacantSeat(epoch int32) *seat { return &seat{Term: Term{Epoch: epoch}, vacant: true} }

func (m *Member) take(term Term, master *Master) {
	next := &seat{Term: term, master: master}
	next.set.Store(&term.InSync)
	m.sit(next)
}

func (m *Member) sit(next *seat) {
	next.left = make(chan struct{})
	close(m.seat.Swap(next).left)
	m.lease.holdFor(next.master, next.Epoch)
	wakeup.Send(m.news)
}
