package remotingapi

// POP_MESSAGE, PEEK_MESSAGE, NOTIFICATION and POLLING_INFO, and the assignment of queues
// by the broker. As on Java, a refusal of the first four has the fields of an empty reply.

import (
	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// poll is a core.Poll, and the request that it came from.
type poll struct {
	core.Poll
	session *session
	ticket  remoting.Ticket
}

func newPoll(r *request, h *header.Notification) *poll {
	p := &poll{session: r.session, ticket: remoting.TicketOf(r.frame)}
	p.Poll = core.Poll{
		Request: pop.Request{Key: offsets.Key{Topic: h.Topic, Group: h.Group}, Queue: h.Queue, Ordered: h.Order, AttemptID: h.AttemptID},
		Filter:  core.Expression{Type: h.ExpressionType, Text: h.Expression}, BornTime: h.BornTime, PollMillis: h.PollMillis, Waker: p,
	}
	return p
}

func (a *API) pop(r *request, h *header.Pop) (*protocol.Frame, error) {
	p := newPoll(r, &h.Notification)
	p.MaxCount, p.InvisibleMillis, p.FromFirst = h.MaxCount, h.InvisibleMillis, h.InitMode == 0
	return a.poll(r, p)
}

func (a *API) notification(r *request, h *header.Notification) (*protocol.Frame, error) {
	p := newPoll(r, h)
	p.NotifyOnly = true
	return a.poll(r, p)
}

func (a *API) poll(r *request, p *poll) (*protocol.Frame, error) {
	result, err := a.core.Popper.Poll(&r.Caller, &p.Poll)
	if err != nil {
		return r.refuseWith(p.emptyFields(), err)
	}
	p.answer(&result)
	return nil, nil
}

// Wake implements core.Waker.
func (p *poll) Wake(stopping bool) {
	p.ticket.Held = true
	if stopping {
		p.session.conn.Reply(p.ticket, protocol.ErrorResponse(core.Stopping()))
		return
	}
	p.session.conn.Later(p.resume)
}

func (p *poll) resume() {
	conn, popper := p.session.conn, p.session.api.core.Popper
	if conn.Err() != nil { // what it took would be hidden for nothing
		popper.AbandonPoll(&p.Poll)
		return
	}
	if role := p.session.api.cfg.Role; role.Enter() {
		defer role.Leave()
	}
	result, err := popper.ResumePoll(&p.Poll)
	if err != nil {
		conn.Reply(p.ticket, refusal(p.emptyFields(), err))
	} else {
		p.answer(&result)
	}
}

func (p *poll) emptyFields() protocol.Fields {
	if p.NotifyOnly {
		return header.Encode(new(header.NotificationReply))
	}
	return header.Encode(new(header.PopReply))
}

// answer replies, unless the poll is held.
func (p *poll) answer(result *core.PollResult) {
	codes := [...]protocol.Code{core.PollFound: protocol.Success, core.PollEmpty: protocol.PollingTimeout, core.PollFull: protocol.PollingFull}
	switch {
	case result.Status == core.PollHeld:
	case p.NotifyOnly:
		h := header.NotificationReply{HasMessage: result.Status == core.PollFound, PollingFull: result.Status == core.PollFull}
		p.session.conn.Reply(p.ticket, protocol.NewResponse(protocol.Success, header.Encode(&h), nil))
	default:
		p.session.replyWith(p.ticket, popReply(codes[result.Status], popHeader(&result.Result)), &result.Records)
	}
}

func popReply(code protocol.Code, h *header.PopReply) *protocol.Frame {
	resp := protocol.NewResponse(code, header.Encode(h), nil)
	resp.Remark = []byte("FOUND")
	if code != protocol.Success {
		resp.Remark = []byte("NO_MESSAGE_IN_QUEUE")
	}
	return resp
}

func (a *API) peek(r *request, h *header.Peek) (*protocol.Frame, error) {
	seen, err := a.core.Popper.Peek(&r.Caller, groupQueue(h.Group, h.Topic, h.Queue), h.MaxCount)
	switch {
	case err != nil:
		return r.refuseWith(header.Encode(new(header.PopReply)), err)
	case seen.Count == 0:
		return popReply(protocol.PullNotFound, peekHeader(&seen)), nil
	}
	return r.replyRecords(popReply(protocol.Success, peekHeader(&seen)), &seen.Records)
}

func (a *API) pollingInfo(r *request, h *header.PopQueue) (*protocol.Frame, error) {
	waiting, err := a.core.Popper.Waiting(&r.Caller, groupQueue(h.Group, h.Topic, h.Queue))
	if err != nil {
		return r.refuseWith(header.Encode(new(header.PollingInfoReply)), err)
	}
	return reply(&header.PollingInfoReply{Waiting: int32(waiting)}, nil, nil)
}

func (a *API) assign(r *request, query *body.AssignmentQuery) (*protocol.Frame, error) {
	r.require("topic", query.Topic != "")
	r.require("messageModel", query.MessageModel != "")
	list, err := a.core.Popper.Assign(&r.Caller, query)
	return replyJSON(&body.Assignments{List: list}, err)
}

func (a *API) setMode(r *request, setting *body.ModeSetting) (*protocol.Frame, error) {
	r.require("topic", setting.Topic != "")
	return done(a.core.Popper.SetMode(&r.Caller, *setting))
}

func (a *API) allModes(r *request) (*protocol.Frame, error) {
	return replyJSON(a.core.Popper.Modes(&r.Caller))
}
