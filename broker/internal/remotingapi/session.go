package remotingapi

import (
	"net/netip"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/forward"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/stats"
	"github.com/goddard-mq/goddard/protocol"
	signing "github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// session is the broker's side of one connection.
type session struct {
	api      *API
	conn     *remoting.Conn
	client   core.Client
	peer     peer
	fastPort bool

	// Only the connection's goroutine uses the rest.
	verifier signing.Verifier
	request  request
	// For speakFor: the last challenge, and the client's address if the proxy was not believed.
	challenge string
	claimed   netip.Addr
	// What has been gathered since the connection was last drained.
	sends    *sendBatch // or nil
	acks     ackBatch
	forwards []forward.Request
	entered  bool // the Role counts them as at work
	// Memory that pulls use again and again.
	pullHeader header.Pull
	sparePull  *pull

	backlog backlogTurn
}

// Accept returns the handler of a new connection.
func (a *API) Accept(conn *remoting.Conn) remoting.Handler {
	s := &session{
		api: a, conn: conn, fastPort: conn.Listener().String() == a.cfg.FastPort.String(),
		peer: peer{conn: conn, brokerName: a.cfg.Settings.Get().BrokerName},
	}
	s.client = core.Client{Peer: &s.peer, Host: a.cfg.HostOf(conn)}
	return s
}

// Request implements remoting.Handler.
func (s *session) Request(frame *protocol.Frame) {
	row, served := s.api.routes[frame.Code]
	if !served || row.lane != gathered {
		s.Drained() // a request sees the sends that came before it
	}
	if frame.Code == header.SpeakForCode { // which a proxy may have to make unsigned
		(&request{session: s, frame: frame}).later()(s.speakFor(frame))
		return
	}
	if frame.Code == protocol.ConsumerSendMsgBack {
		row.serve = withholdFailure(frame, row.serve)
	}
	s.request = request{Caller: core.Caller{Client: &s.client, Request: frame.Code, Origin: forward.OriginOf(frame)}, session: s, frame: frame}
	var resp *protocol.Frame
	switch err := s.authenticate(&s.request); {
	case err != nil:
		resp = protocol.ErrorResponse(err)
	case !served, s.fastPort && (row.lane == mainInline || row.lane == mainSlow):
		resp = notServed(frame)
	case frame.Version > protocol.V5_3_1 && s.api.goingAway.Load():
		resp = protocol.ErrorResponse(protocol.Errorf(protocol.GoAway, "the broker is stopping"))
	case row.lane == slow, row.lane == mainSlow:
		s.answerInPool(s.request, row.serve, row.processor)
	case row.lane == listing:
		s.answerInTurn(s.request, row, remoting.Listing)
	case row.lane == table:
		s.answerInTurn(s.request, row, remoting.Table)
	default:
		resp = s.answer(&s.request, row.serve, row.processor)
	}
	s.request = request{} // which lets go of the frame's memory
	if resp != nil {
		s.conn.Reply(remoting.TicketOf(frame), resp)
	}
}

// authenticate finds who signed a request. Whether they may make it is the core's to say.
func (s *session) authenticate(r *request) (err error) {
	cfg := &s.api.cfg
	if cfg.Guard == nil {
		return nil
	}
	if r.Origin.IsValid() {
		if err := s.checkMark(r.frame); err != nil {
			acl.LogRefusal(cfg.Log, r.Request, s.conn.RemoteAddr(), err)
			return err
		}
	}
	r.Principal, err = s.principal(r)
	if err != nil {
		acl.LogRefusal(cfg.Log, r.Request, r.Addr(), err)
		if r.frame.Code == mirror.GetChanges {
			return refusePoll(err)
		}
		return err
	}
	if s.isFromSlave(r.frame) {
		cfg.AdmitSlave(s.conn.RemoteAddr().Addr())
	}
	return nil
}

// isFromSlave reports whether a request is one that only slaves make, signed with the
// brokers' own credentials. That finds a slave behind NAT, or with several addresses.
func (s *session) isFromSlave(frame *protocol.Frame) bool {
	if frame.Code != protocol.GetAllDelayOffset && frame.Code != protocol.ExchangeBrokerHAInfo {
		return false
	}
	return s.isSignedByBroker(frame)
}

func (s *session) isSignedByBroker(frame *protocol.Frame) bool {
	own := s.api.cfg.Settings.Get().InnerClientAuthenticationCredentials
	return own.AccessKey != "" && signer(frame) == own.AccessKey && s.verifier.Verify(frame, own.SecretKey)
}

func signer(frame *protocol.Frame) string { return frame.Fields.Get(signing.AccessKeyField) }

// answer runs a handler as a processor's work, and returns nil if it answers later.
func (s *session) answer(r *request, serve handler, processor stats.Processor) *protocol.Frame {
	if counters := s.api.cfg.Counters; processor != countedByCore {
		defer counters.End(processor, counters.Begin(processor))
	}
	resp, err := serve(r)
	if err != nil {
		return protocol.ErrorResponse(err)
	}
	return resp
}

// answerInPool is answer in the server's pool of slow requests.
func (s *session) answerInPool(r request, serve handler, processor stats.Processor) {
	s.conn.Go(r.frame, func(clone *protocol.Frame) *protocol.Frame {
		r.frame = clone
		return s.answer(&r, serve, processor)
	})
}

// answerInTurn is answerInPool for a request whose reply may be large.
func (s *session) answerInTurn(r request, row route, share remoting.Share) {
	if !s.conn.BeginTurn(share) {
		return
	}
	started := s.conn.Go(r.frame, func(clone *protocol.Frame) *protocol.Frame {
		defer s.conn.EndTurn(share)
		r.frame = clone
		if resp := s.answer(&r, row.serve, row.processor); resp != nil {
			s.conn.Reply(remoting.TicketOf(clone), resp)
		}
		return nil
	})
	if !started {
		s.conn.EndTurn(share)
	}
}

// Drained implements remoting.Handler.
func (s *session) Drained() {
	s.commitSends()
	s.storeAcks()
	s.leaveAndForward()
}

// Closed implements remoting.Handler.
func (s *session) Closed(error) { s.api.core.Members.Disconnect(&s.client) }
