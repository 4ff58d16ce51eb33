package controller

import (
	"context"
	"time"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// waiveTimeout is well within the 3 s that mqadmin waits for an election.
const waiveTimeout = time.Second

// endLease comes before an election that an operator asks for. With
// allAckInSyncStateSet=false, a master that had not heard of that election would go on
// acknowledging sends until its lease ran out, and its successor might never get them.
func (s *session) endLease(h *header.ElectMaster) error {
	var holder any
	s.look(func(t *election.Table, live election.View) {
		if g := t.Groups[h.BrokerName]; g != nil && g.Master != h.BrokerID {
			holder = live.LeaseHolder(g)
		}
	})
	conn, isHeld := holder.(*remoting.Conn)
	if !isHeld || conn == s.conn || s.member.Term() == 0 { // a master that resigns has waived its lease
		return nil
	}
	ctx, cancel := context.WithTimeout(s.life, waiveTimeout)
	defer cancel()
	resp, err := conn.Call(ctx, protocol.NewRequest(protocol.WaiveLease, nil, nil))
	if err == nil {
		err = resp.Err()
	}
	if err != nil {
		return protocol.Errorf(protocol.ControllerElectMasterFailed, "the master of group %q has not given up its lease, "+
			"and may be acknowledging sends that no other broker has (%v): try again, or stop that master", h.BrokerName, err)
	}
	return nil
}
