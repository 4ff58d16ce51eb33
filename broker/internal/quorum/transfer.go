package quorum

// Both sides of a planned change of leader.

import (
	"context"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/raft"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

const (
	// A successor waits this long for the leader's last entry, and then for the votes. With its
	// copy of the offsets, that stays within callTimeout.
	catchUpPatience, votePatience = time.Second, time.Second
	// lookPeriod is how often a step of a transfer is checked for its end.
	lookPeriod = time.Millisecond
)

// until reports whether a condition came to hold before ctx ended.
func until(ctx context.Context, holds func() bool) bool {
	for !holds() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(lookPeriod):
		}
	}
	return true
}

// Successor returns the member that should have the lead instead of this one, or "".
func (l *Leader) Successor() (id string) {
	l.step(func(m *raft.Machine) { id = m.Successor(l.term) })
	return id
}

// AwaitCopy reports whether the whole log is committed, and on a follower, before ctx ends.
func (l *Leader) AwaitCopy(ctx context.Context, id string) bool {
	return until(ctx, func() bool {
		end := l.cfg.Store.End()
		hasAll := func(p raft.Peer) bool { return p.ID == id && p.Match.End >= end }
		return l.committed.Load() >= end && slices.ContainsFunc(l.Report().Peers, hasAll)
	})
}

// Drain waits, up to patience, until the whole log is committed.
func (l *Leader) Drain(patience time.Duration) {
	if !l.Fenced() {
		_ = l.waitUntil(l.cfg.Store.End(), time.Now().Add(patience)) // what is not committed was not acknowledged
	}
}

// Offer has a successor stand for election, and returns the outcome. The log takes no more appends.
func (l *Leader) Offer(successor string) dledger.Code {
	hushing, cancel := context.WithTimeout(l.open, catchUpPatience)
	defer cancel()
	until(hushing, func() (hushed bool) {
		l.step(func(m *raft.Machine) { hushed = m.Hush(l.term, successor) })
		return hushed
	})
	var offer *dledger.Transfer
	var leads bool
	l.step(func(m *raft.Machine) { offer, leads = m.Offer(l.term, successor) })
	if !leads {
		return dledger.NotLeader
	}
	var reply dledger.Head
	if err := l.call(successor, dledger.Request(dledger.TransferLeadership, offer), &reply); err != nil {
		return dledger.NetworkError
	}
	return reply.Code
}

// Resign ends the member's lead in a term. It stands again after a pause, unless another has won.
func (m *Member) Resign(term int64, pause time.Duration) {
	m.step(func(machine *raft.Machine) { machine.Resign(term, pause) })
}

// transfer serves an operator's request to a leader, and a leader's to its successor.
func (h *handler) transfer(req *protocol.Frame) *protocol.Frame {
	var t dledger.Transfer
	if err := fastjson.Unmarshal(req.Body, &t); err != nil {
		return h.malformed(req, err)
	}
	code := h.judge(func(m *raft.Machine) dledger.Code { return m.Addressed(&t.Head) })
	switch {
	case code != dledger.OK:
	case t.Old == h.group.Self:
		code = h.judge(func(m *raft.Machine) dledger.Code { return m.CanSucceed(t.Term, t.Successor) })
		if code == dledger.OK {
			code = h.cfg.HandOver(h.open, t.Term, t.Successor)
		}
	case t.Successor == h.group.Self:
		code = h.takeOver(&t)
	default:
		code = dledger.UnexpectedArgument
	}
	reply := dledger.Head{Term: h.Status().Term, Code: code}
	if code != dledger.OK && code != dledger.UnexpectedArgument {
		h.step(func(m *raft.Machine) { reply = m.Refusal(&t.Head, code) })
	}
	return dledger.Reply(&reply)
}

func (m *Member) judge(verdict func(*raft.Machine) dledger.Code) (code dledger.Code) {
	if !m.step(func(machine *raft.Machine) { code = verdict(machine) }) {
		return dledger.DiskError
	}
	return code
}

// takeOver refuses at once if it is not ready, since a Java leader takes no sends while it
// waits, and asks a preferred member every second.
func (m *Member) takeOver(t *dledger.Transfer) (code dledger.Code) {
	if m.Status().Leader != t.Old {
		return dledger.InconsistentLeader
	}
	if !m.cfg.CanLead() {
		return dledger.TakeLeadershipFailed
	}
	catchingUp, cancel := context.WithTimeout(m.open, catchUpPatience)
	defer cancel()
	if !until(catchingUp, func() bool {
		code = m.judge(func(machine *raft.Machine) dledger.Code { return machine.Offered(t) })
		return code != dledger.FallBehindTooMuch
	}) {
		return dledger.TakeLeadershipFailed
	}
	if code != dledger.OK {
		return code
	}
	m.cfg.PrepareToLead()
	if code = m.judge(func(machine *raft.Machine) dledger.Code { return machine.TakeOver(t) }); code != dledger.OK {
		return code
	}
	voting, cancel := context.WithTimeout(m.open, votePatience)
	defer cancel()
	if until(voting, func() bool { return m.Status().Role != raft.Candidate }) && m.Status().Role == raft.Leader {
		return dledger.OK
	}
	return dledger.TakeLeadershipFailed
}
