package remotingapi

// PULL_MESSAGE and LITE_PULL_MESSAGE. Data that is in memory is checked on the connection's
// goroutine, and the rest in the pool of slow requests. A pull that waited for a message
// goes on as a task of its connection, only as fast as the consumer reads.

import (
	"errors"

	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// pull is a core.Pull, and the request that it came from.
type pull struct {
	core.Pull
	session *session
	ticket  remoting.Ticket
}

func (a *API) pull(r *request) (*protocol.Frame, error) {
	s := r.session
	p := s.decodePull(r)
	found := a.newRecords()
	result, err := a.core.Consumer.Pull(&r.Caller, &p.Pull, &found.Records)
	p.answer(result, err, found)
	switch {
	case err == nil && result.Status == core.PullHeld:
	case err == nil && result.Status == core.PullCold:
		s.conn.Go(r.frame, func(*protocol.Frame) *protocol.Frame {
			p.resume()
			return nil
		})
	default:
		s.sparePull = p
		s.giveWay(p.Offset, &result)
	}
	return nil, nil
}

func (s *session) decodePull(r *request) *pull {
	h := &s.pullHeader
	*h = header.Pull{}
	r.reject(header.Decode(r.frame.Fields, h))
	p := s.sparePull
	s.sparePull = nil
	if p == nil {
		p = &pull{session: s}
	}
	p.ticket = remoting.TicketOf(r.frame)
	p.Pull = core.Pull{
		GroupQueue: groupQueue(h.Group, h.Topic, h.Queue), Offset: h.QueueOffset, MaxCount: h.MaxCount,
		Lite: r.frame.Code == protocol.LitePullMessage, OfLiteTopic: h.LiteTopic != "",
		Subscribes: h.SysFlag&header.PullSubscribes != 0, Filter: core.Expression{Type: h.ExpressionType, Text: h.Subscription}, SubVersion: h.SubVersion,
		Commits: h.SysFlag&header.PullCommits != 0, CommitOffset: h.CommitOffset, WaitMillis: h.WaitMillis,
	}
	if h.SysFlag&header.PullMayWait != 0 {
		p.Waker = p
	}
	return p
}

func groupQueue(group, topic string, queue int32) core.GroupQueue {
	return core.GroupQueue{Key: offsets.Key{Topic: topic, Group: group}, Queue: queue}
}

// Wake implements core.Waker.
func (p *pull) Wake(stopping bool) {
	p.ticket.Held = true
	if stopping {
		// After PULL_NOT_FOUND the client would pull again at once, and wait on a dead connection.
		p.session.conn.Reply(p.ticket, protocol.ErrorResponse(core.Stopping()))
		return
	}
	p.session.conn.Later(func() { p.resume() })
}

func (p *pull) resume() {
	found := p.session.api.newRecords()
	result, err := p.session.api.core.Consumer.ResumePull(&p.Pull, &found.Records)
	p.answer(result, err, found)
}

// answer replies if an attempt has ended the pull, and sees that found is released.
func (p *pull) answer(result core.PullResult, err error, found *records) {
	switch {
	case err != nil:
		p.session.conn.Reply(p.ticket, pullRefusal(err))
	case result.Status != core.PullHeld && result.Status != core.PullCold:
		p.session.conn.ReplyFrom(p.ticket, pullReply(&result), found)
		return
	}
	found.Release()
}

func pullReply(result *core.PullResult) *protocol.Frame {
	codes := [...]protocol.Code{
		core.PullFound: protocol.Success, core.PullNoNewMessage: protocol.PullNotFound,
		core.PullAgain: protocol.PullRetryImmediately, core.PullOffsetMoved: protocol.PullOffsetMoved,
	}
	remarks := [...]string{
		core.Found: "FOUND", core.NoMatchedMessage: "NO_MATCHED_MESSAGE", core.NoMessageInQueue: "NO_MESSAGE_IN_QUEUE",
		core.OffsetTooSmall: "OFFSET_TOO_SMALL", core.OffsetOverflowOne: "OFFSET_OVERFLOW_ONE",
		core.OffsetOverflowBadly: "OFFSET_OVERFLOW_BADLY", core.OffsetReset: "OFFSET_RESET",
	}
	resp := protocol.NewResponse(codes[result.Status], header.Encode(&header.PullReply{
		SuggestedBrokerID: result.SuggestedBroker, NextOffset: result.Next, MinOffset: result.Min, MaxOffset: result.Max,
		TopicSysFlag: result.TopicSysFlag, GroupSysFlag: result.GroupSysFlag,
	}), nil)
	resp.Remark = []byte(remarks[result.Read])
	return resp
}

// pullRefusal has fields, if only an empty map of them, where Java refuses a pull by its checks.
func pullRefusal(err error) *protocol.Frame {
	refused, ok := errors.AsType[*core.PullRefusal](err)
	switch {
	case !ok:
		return protocol.ErrorResponse(err)
	case refused.Forbidden == 0:
		return refusal(protocol.Fields{}, err)
	}
	types := [...]int32{
		core.BrokerForbidden: header.BrokerForbidden, core.GroupForbidden: header.GroupForbidden, core.TopicForbidden: header.TopicForbidden,
		core.BroadcastForbidden: header.BroadcastForbidden, core.SubscriptionForbidden: header.SubscriptionForbidden,
	}
	return refusal(header.Encode(&header.PullRefusal{ForbiddenType: types[refused.Forbidden]}), err)
}
