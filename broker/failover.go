package broker

// Controller mode: the changes of role that a controller orders.

import (
	"context"
	"errors"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/ha"
	"github.com/goddard-mq/goddard/broker/internal/registrar"
	"github.com/goddard-mq/goddard/protocol/body"
)

// How long a start waits for its role, if no controller answers and if one does.
const quorumPatience, rolePatience = 3 * time.Second, 20 * time.Second

func (b *Broker) startMember() {
	b.stopMember = background(func(ctx context.Context) { b.seat.Run(ctx, b.wire) })
	for began := time.Now(); b.registrar.Identity().Withheld; time.Sleep(5 * time.Millisecond) {
		if waited := time.Since(began); waited >= rolePatience || waited >= quorumPatience && !b.seat.Reached() {
			b.log.Warn("this broker has no role yet, and stays out of the routes until the controller gives it one")
			return
		}
	}
	b.registrar.Announce()
}

// assume runs on the member's goroutine, which a master needs for its in-sync set.
func (b *Broker) assume(term ha.Term) (*ha.Master, error) {
	err := b.endSpell(true)
	b.endSpell = func(bool) error { return nil }
	if err != nil {
		b.log.Error("the last role did not end cleanly", "error", err)
	}
	if term.Master != term.Self {
		b.log.Info("the controller made this broker a slave", "epoch", term.Epoch, "id", term.Self, "master", term.MasterAddr)
		b.store.Cap(true)
		s := b.newStandby(term)
		b.standby.Store(s)
		end, stopShowing := s.start(), background(func(context.Context) { b.show(term.Self) })
		b.endSpell = func(deposed bool) error {
			stopShowing()
			return end(deposed)
		}
		return nil, nil
	}
	// The epoch must not outlast the log before it.
	if err := errors.Join(b.store.Truncate(b.store.Marks().Written), b.appender.WaitDurable()); err != nil {
		return nil, err
	}
	if err := b.replica.Epochs.Begin(term.Epoch, b.store.End()); err != nil {
		return nil, err
	}
	b.log.Info("the controller made this broker the master", "epoch", term.Epoch, "id", term.Self, "logEnd", b.store.End(), "inSync", term.InSync.Members)
	m, stopDuties := b.beginLead(term), func() error { return nil }
	stopOpening := background(func(ctx context.Context) {
		for ctx.Err() == nil {
			err := b.openAsMaster(m, term)
			if err == nil {
				stopDuties = b.startDuties()
				b.show(body.MasterID)
				return
			}
			if !errors.Is(err, ha.ErrDeposed) {
				b.log.Warn("this master takes no sends yet", "cause", err)
			}
			pause(ctx, 100*time.Millisecond)
		}
	})
	b.endSpell = func(deposed bool) error {
		if !b.serving.Load() {
			m.Stop() // which ends the wait for the in-sync set
		}
		stopOpening()
		return b.endLead(deposed, stopDuties)
	}
	return m, nil
}

// openAsMaster waits until the whole log is visible, since the duties work out
// their state from it, and then takes sends.
func (b *Broker) openAsMaster(m *ha.Master, term ha.Term) error {
	if err := m.Confirmed(b.store.End()); err != nil {
		return err
	}
	b.leadReaders(true)
	if err := b.reloadDuties(false, true); err != nil {
		return err
	}
	// Name servers believe the master with the higher state version.
	if err := b.topics.AdvanceVersion(int64(term.Epoch)); err != nil {
		return err
	}
	b.store.Follow(false)
	b.serving.Store(true)
	return nil
}

// show registers the broker under an id.
func (b *Broker) show(id int64) {
	b.registrar.Change(func(identity *registrar.Identity) { identity.Header.BrokerID, identity.Withheld = id, false })
}
