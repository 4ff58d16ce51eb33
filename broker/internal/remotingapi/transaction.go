package remotingapi

// END_TRANSACTION and RESUME_CHECK_HALF_MESSAGE.

import (
	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/stats"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

func (a *API) endTransaction(r *request, h *header.EndTransaction) (*protocol.Frame, error) {
	if r.frame.Fields.Get("commitLogOffset") == "" {
		h.LogOffset = noOffset
	}
	outcome := message.SysFlag(h.Outcome)
	if outcome != 0 && outcome != message.Committed && outcome != message.RolledBack {
		r.reject(protocol.Errorf(protocol.SystemError, "header field commitOrRollback is %d, which is not 0, 8 or 12", h.Outcome))
	}
	end := core.TransactionEnd{
		Outcome: txn.Outcome{
			LogOffset: h.LogOffset, QueueOffset: h.QueueOffset, ProducerGroup: h.ProducerGroup,
			Commit: outcome == message.Committed, FromCheck: h.FromCheck, MessageID: r.frame.Fields.Get("msgId"),
		},
		Topic: r.frame.Fields.Get("topic"), Unknown: outcome == 0,
	}
	wait := a.core.Producer.AwaitHalf(h.LogOffset)
	if r.OffMaster && r.hasStaleRoute() && !r.Principal.Unlimited() { // whose rights are judged by the half's topic
		wait = a.core.Producer.AwaitCopyOfHalf(h.LogOffset)
	}
	if wait != nil && !end.Unknown {
		r.session.answerInPool(*r, func(r *request) (*protocol.Frame, error) { return a.endAfter(wait, r, end) }, stats.ForTransactions)
		return nil, nil
	}
	waitSafe, err := a.core.Producer.EndTransaction(&r.Caller, end)
	switch {
	case outcome == 0 && (err == nil || core.IsNotMaster(err) && r.hasStaleRoute()): // which Java does not answer
		return nil, nil
	case waitSafe == nil || r.frame.IsOneWay():
		return done(err)
	}
	r.session.answerInPool(*r, func(*request) (*protocol.Frame, error) { return done(waitSafe()) }, stats.ForTransactions)
	return nil, nil
}

// endAfter ends a transaction in the pool, once its half message can be read.
func (a *API) endAfter(wait func() error, r *request, end core.TransactionEnd) (*protocol.Frame, error) {
	_ = wait() // if the half is still hidden, EndTransaction says so
	serve := func(r *request) (*protocol.Frame, error) {
		waitSafe, err := a.core.Producer.EndTransaction(&r.Caller, end)
		if waitSafe != nil && !r.frame.IsOneWay() {
			err = waitSafe()
		}
		return done(err)
	}
	return a.forwardFromPool(serve)(r)
}

func (a *API) resumeCheck(r *request, h *header.ResumeCheck) (*protocol.Frame, error) {
	half := core.MessageRef{LogOffset: r.logOffsetOf(h.OffsetID), Topic: r.frame.Fields.Get("topic")}
	return done(a.core.Producer.ResumeCheck(&r.Caller, half))
}
