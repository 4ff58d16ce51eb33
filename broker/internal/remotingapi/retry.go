package remotingapi

// CONSUMER_SEND_MSG_BACK, by which a consumer gives back a message that it failed on.

import (
	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func (a *API) sendBack(r *request, h *header.SendBack) (*protocol.Frame, error) {
	return done(a.core.Consumer.SendBack(&r.Caller, core.SendBack{
		Group: h.Group, LogOffset: h.LogOffset, DelayLevel: h.DelayLevel, UnitMode: h.UnitMode,
		RetryLimit: retryLimit(r.frame.Version, h.MaxReconsumeTimes),
	}))
}

// retryLimit ignores what a client before 3.4.9 says, as Java does.
func retryLimit(version protocol.Version, asked header.Optional[int32]) core.RetryLimit {
	return core.RetryLimit{Value: asked.Value, Set: asked.Set && version >= protocol.V3_4_9}
}

// withholdFailure keeps a failed send-back from being answered, unless its client is
// known to read the answer's code. The Go client takes any reply for success, but
// when none comes it keeps the message and consumes it again.
//
// The request becomes one-way, which covers every refusal on the way to its handler,
// and the handler that is returned answers a success by the original ticket.
func withholdFailure(frame *protocol.Frame, serve handler) handler {
	if frame.Language == protocol.Java || frame.Language == protocol.CPP || header.Decode(frame.Fields, new(header.SendBack)) != nil {
		return serve
	}
	ticket := remoting.TicketOf(frame)
	frame.Flag |= protocol.FlagOneWay
	return func(r *request) (*protocol.Frame, error) {
		resp, err := serve(r)
		if err != nil || resp.Code != protocol.Success { // the master may have refused it
			return resp, err
		}
		r.session.conn.Reply(ticket, resp)
		return nil, nil
	}
}
