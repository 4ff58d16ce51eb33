package broker

// Transactions: a half message's outcome (37), and checking one again (323).
//
// Unlike Java, a second outcome is refused, where a second commit would deliver
// the message twice.

import (
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

func (s *session) endTransaction(req *protocol.Frame) (*protocol.Frame, error) {
	var h header.EndTransaction
	if err := header.Decode(req.Fields, &h); err != nil {
		return nil, err
	}
	switch message.SysFlag(h.Outcome) {
	case 0: // the producer does not know yet, and Java does not answer
		return nil, nil
	case message.Committed, message.RolledBack:
	default:
		return nil, protocol.Errorf(protocol.SystemError, "header field commitOrRollback is %d, which is not 0, 8 or 12", h.Outcome)
	}
	outcome := txn.Outcome{LogOffset: h.LogOffset, QueueOffset: h.QueueOffset, ProducerGroup: h.ProducerGroup, Commit: message.SysFlag(h.Outcome) == message.Committed, FromCheck: h.FromCheck}
	if err := s.transactions.End(outcome); err != nil || req.IsOneWay() || !s.appender.Waits() {
		return done(err)
	}
	s.conn.Go(req, func(req *protocol.Frame) *protocol.Frame {
		return s.answer(func(*session, *protocol.Frame) (*protocol.Frame, error) { return done(s.appender.WaitSafe()) }, req)
	})
	return nil, nil
}

func (s *session) resumeCheck(h *header.ResumeCheck) (*protocol.Frame, error) {
	id, err := message.ParseOffsetID(h.OffsetID)
	if err != nil {
		return nil, protocol.Annotate(err, "header field msgId")
	}
	if err := s.transactions.Resume(id.LogOffset); err != nil {
		return nil, err
	}
	return done(s.appender.WaitSafe())
}
