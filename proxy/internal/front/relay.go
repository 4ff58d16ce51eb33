package front

// What comes up a link: replies, and the requests that a broker makes of a client.

import (
	"context"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// askPatience is how long a broker waits for a client's reply.
const askPatience = 10 * time.Second

// relay is the remoting.Relay of one of the connections that are made to open a link.
type relay struct {
	link *link
	conn *remoting.Conn
}

// isChosen reports whether the connection is the one that the link opened with.
func (r *relay) isChosen() bool {
	return r.link.isSettled() && r.link.err == nil && r.link.conn.Conn == r.conn
}

// Response implements remoting.Relay.
func (r *relay) Response(resp *protocol.Frame) {
	if !r.isChosen() {
		return
	}
	l := r.link
	p, found := l.take(resp.Opaque)
	if !found {
		return
	}
	if p.half != "" {
		l.session.halves.noteSend(p.half, resp, l.name)
	}
	l.session.answer(p.caller, l.forClient(resp))
}

// Pace implements remoting.Relay. While the client does not read, its replies stay with the broker.
func (r *relay) Pace() { r.link.session.conn.Flush() }

// Request implements remoting.Handler.
func (r *relay) Request(req *protocol.Frame) {
	s := r.link.session
	if req.Code == protocol.CheckTransactionState && !s.admitCheck(req, r.link.name) {
		return
	}
	if req.IsOneWay() {
		_ = s.conn.Notify(req) // a client that misses one rebalances on its timer, or is asked again
		return
	}
	ticket := remoting.TicketOf(req)
	if err := r.ask(req, ticket); err != nil {
		r.conn.Reply(ticket, protocol.ErrorResponse(err))
	}
}

// ask passes a broker's request to the client, and later the reply to the broker.
func (r *relay) ask(req *protocol.Frame, ticket remoting.Ticket) error {
	s := r.link.session
	if !s.asked.TryAcquire(1) {
		return protocol.Errorf(protocol.SystemBusy, "the client has left %d requests unanswered, which is the proxy's limit", maxAsked)
	}
	call, err := s.conn.Start(req)
	if err != nil {
		s.asked.Release(1)
		return err
	}
	go func() {
		defer s.asked.Release(1)
		ctx, cancel := context.WithTimeout(r.link.life, askPatience)
		defer cancel()
		resp, err := call.Wait(ctx)
		if err != nil {
			resp = protocol.ErrorResponse(err)
		}
		r.conn.Reply(ticket, resp)
	}()
	return nil
}

// Drained implements remoting.Handler.
func (*relay) Drained() {}

// Closed implements remoting.Handler.
func (r *relay) Closed(reason error) {
	if r.isChosen() {
		r.link.lost(reason)
	}
}
