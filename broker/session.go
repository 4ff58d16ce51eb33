package broker

import (
	"net/netip"

	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// session is the broker's side of one connection.
type session struct {
	*Broker
	conn      *remoting.Conn
	fastPort  bool
	extraHost netip.AddrPort // the advertised address of its listener, if that is an extra one
	held      waiters.Owner
	polling   waiters.Owner
	checking  checking

	// What has been gathered since the last append. Only the connection's goroutine uses them.
	sends *sends // or nil
	acks  []gatheredAck
}

func (b *Broker) newSession(conn *remoting.Conn) remoting.Handler {
	return &session{Broker: b, conn: conn, fastPort: conn.Listener().String() == b.fastPort.String(), extraHost: b.extraHosts[b.extra.NameOf(conn)]}
}

// Request implements remoting.Handler.
func (s *session) Request(req *protocol.Frame) {
	r, served := s.routes[req.Code]
	if !served || r.lane != gathered {
		s.Drained() // a request sees the sends that came before it
	}
	if req.Code == protocol.ConsumerSendMsgBack {
		r.serve = withholdFailure(req, r.serve)
	}
	if s.guard != nil && s.refuses(req) {
		return
	}
	var resp *protocol.Frame
	switch {
	case !served, (r.lane == mainInline || r.lane == mainSlow) && s.fastPort:
		resp = notServed(req)
	case req.Version > protocol.V5_3_1 && s.goingAway.Load():
		resp = protocol.ErrorResponse(protocol.Errorf(protocol.GoAway, "the broker is stopping"))
	case r.roles&s.role() == 0:
		resp = protocol.ErrorResponse(protocol.Errorf(protocol.ServiceNotAvailable, "only a master serves %s", req.Name()))
	case r.lane == slow, r.lane == mainSlow:
		s.conn.AwaitRoom()
		s.conn.Go(req, func(req *protocol.Frame) *protocol.Frame { return s.answer(r.serve, req) })
	default:
		resp = s.answer(r.serve, req)
	}
	if resp != nil {
		s.conn.Reply(remoting.TicketOf(req), resp)
	}
}

func (s *session) answer(serve handler, req *protocol.Frame) *protocol.Frame {
	resp, err := s.timed(serve, req)
	if err != nil {
		resp = protocol.ErrorResponse(err)
	}
	return resp
}

// Drained implements remoting.Handler.
func (s *session) Drained() {
	s.settleSends()
	s.settleAcks()
}

// Closed implements remoting.Handler.
func (s *session) Closed(error) {
	s.polls.Drop(&s.held)
	s.popWaiters.Drop(&s.polling)
	s.clients.Drop(s.conn)
}
