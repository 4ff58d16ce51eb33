package ha

import (
	"context"
	"errors"
	"fmt"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

var (
	errNotMaster   = errors.New("this broker is not the master")
	errNoSuccessor = errors.New("no slave is in sync and connected")
)

// Resign has the controller elect one of a master's successors, and returns once this
// broker has taken its part in the new term. Any goroutine may call it. It fails at once
// if the broker is not the master, has no successor, or reaches no controller.
func (m *Member) Resign(ctx context.Context) error {
	seat := m.seat.Load()
	if seat.master == nil {
		return errNotMaster
	}
	if err := m.nominate(ctx, seat.master.Successors()); err != nil {
		return err
	}
	select {
	case <-seat.left:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for the new term: %w", ctx.Err())
	}
}

// nominate has the controller elect the first of some brokers that it accepts. It does
// not touch the disk.
func (m *Member) nominate(ctx context.Context, ids []int64) error {
	defer m.lease.waive()()
	err := errNoSuccessor
	for _, id := range ids {
		h := header.ElectMaster{BrokerGroup: m.Group, BrokerID: id, Designate: true}
		err = m.ask(ctx, protocol.ControllerElectMaster, &h, nil, nil, nil)
		if codeOf(err) == protocol.ControllerNotLeader { // now it seeks the new one
			err = m.ask(ctx, protocol.ControllerElectMaster, &h, nil, nil, nil)
		}
		if err == nil || codeOf(err) == protocol.ControllerMasterStillExist {
			m.Poke()
			return nil
		}
		if !isVerdict(err) {
			break
		}
	}
	return err
}
