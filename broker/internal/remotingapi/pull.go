package remotingapi

// PULL_MESSAGE and LITE_PULL_MESSAGE. Data that is in memory is copied on the connection's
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

// maxKeptBuffer is the size beyond which the memory of a reply is not kept for reuse.
const maxKeptBuffer = 1 << 20

// pull is a core.Pull, and the request that it came from.
type pull struct {
	core.Pull
	session *session
	ticket  remoting.Ticket
}

func (a *API) pull(r *request) (*protocol.Frame, error) {
	s := r.session
	p := s.decodePull(r)
	buffer := s.takeBuffer()
	result, err := a.core.Consumer.Pull(&r.Caller, &p.Pull, *buffer)
	p.answer(result, err, buffer)
	switch {
	case err == nil && result.Status == core.PullHeld:
	case err == nil && result.Status == core.PullCold:
		s.conn.Go(r.frame, func(*protocol.Frame) *protocol.Frame {
			p.resume()
			return nil
		})
	default:
		s.sparePull = p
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

// takeBuffer returns empty memory for a reply's records, once the connection has room for them.
func (s *session) takeBuffer() *[]byte {
	s.conn.AwaitRoom()
	return s.api.buffers.Get().(*[]byte)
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
	buffer := p.session.takeBuffer()
	result, err := p.session.api.core.Consumer.ResumePull(&p.Pull, *buffer)
	p.answer(result, err, buffer)
}

// answer replies if an attempt has ended the pull, and gives its buffer back.
func (p *pull) answer(result core.PullResult, err error, buffer *[]byte) {
	switch {
	case err != nil:
		p.session.conn.Reply(p.ticket, pullRefusal(err))
	case result.Status != core.PullHeld && result.Status != core.PullCold:
		p.session.conn.Reply(p.ticket, pullReply(&result))
	}
	if size := cap(result.Records); size > cap(*buffer) && size <= maxKeptBuffer {
		*buffer = result.Records[:0]
	}
	p.session.api.buffers.Put(buffer)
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
	}), result.Records)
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
