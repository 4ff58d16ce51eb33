package controller

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
	"github.com/goddard-mq/goddard/namesrv/controller/internal/quorum"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// A handler answers one kind of request. An error that is not a *protocol.Error goes
// out as SystemError.
type handler func(*session, *protocol.Frame) (*protocol.Frame, error)

type route struct {
	answer handler
	// quick requests are answered on their connection's goroutine. The rest wait for
	// the quorum or the disk, and must not hold up the heartbeats behind them.
	quick bool
}

// dispatch is the table of all that the controller serves.
func dispatch() map[protocol.Code]route {
	return map[protocol.Code]route{
		protocol.BrokerHeartbeat:           {answer: with((*session).heartbeat), quick: true},
		protocol.ControllerGetMetadataInfo: {answer: (*session).metadata, quick: true},

		protocol.ControllerGetNextBrokerID:   {answer: with((*session).nextID)},
		protocol.ControllerApplyBrokerID:     {answer: with((*session).claimID)},
		protocol.ControllerRegisterBroker:    {answer: with((*session).register)},
		protocol.ControllerElectMaster:       {answer: with((*session).elect)},
		protocol.ControllerAlterSyncStateSet: {answer: with((*session).alter)},
		protocol.ControllerGetReplicaInfo:    {answer: with((*session).replicaInfo)},
		protocol.ControllerGetSyncStateData:  {answer: (*session).syncStateData},
		protocol.CleanBrokerData:             {answer: with((*session).clean)},

		protocol.GetControllerConfig:    {answer: (*session).settings},
		protocol.UpdateControllerConfig: {answer: (*session).updateSettings},
	}
}

// Codes lists the requests that a controller serves, in order.
func Codes() []protocol.Code { return slices.Sorted(maps.Keys(dispatch())) }

// with makes a handler of a method that takes the request's header.
func with[H any, P interface {
	*H
	header.Header
}](answer func(*session, P, *protocol.Frame) (*protocol.Frame, error)) handler {
	return func(s *session, req *protocol.Frame) (*protocol.Frame, error) {
		h := P(new(H))
		if err := header.Decode(req.Fields, h); err != nil {
			return nil, err
		}
		return answer(s, h, req)
	}
}

// reply returns a success, or a refusal if there is one. Java's refusals have a header
// too. h and content may be nil.
func reply(refusal error, h header.Header, content any) *protocol.Frame {
	f := protocol.NewResponse(protocol.Success, nil, nil)
	if refusal != nil {
		f = protocol.ErrorResponse(refusal)
	}
	if h != nil {
		f.Fields = header.Encode(h)
	}
	if content != nil {
		f.Body = fastjson.Marshal(content)
	}
	return f
}

// session is the server as one connection sees it.
type session struct {
	*Server
	conn     *remoting.Conn
	requests map[protocol.Code]route
	// beats spares the table of heartbeats a search when mqadmin hangs up.
	beats   bool
	refused string // why the last heartbeat was, if it was
}

// Request implements remoting.Handler.
func (s *session) Request(req *protocol.Frame) {
	r, served := s.requests[req.Code]
	answer := func(req *protocol.Frame) *protocol.Frame {
		resp, err := r.answer(s, req)
		switch {
		case err == nil:
			return resp
		case errors.Is(err, quorum.ErrNotLeader), s.life.Err() != nil:
			err = protocol.Errorf(protocol.ControllerNotLeader, "%v", quorum.ErrNotLeader)
		}
		return protocol.ErrorResponse(err)
	}
	switch {
	case !served:
		s.conn.Reply(remoting.TicketOf(req), remoting.NotSupported(req))
	case r.quick:
		s.conn.Reply(remoting.TicketOf(req), answer(req))
	default:
		s.conn.AwaitRoom() // a small request can have a large answer
		s.conn.Go(req, answer)
	}
}

// Drained implements remoting.Handler.
func (*session) Drained() {}

// Closed implements remoting.Handler.
func (s *session) Closed(error) {
	if !s.beats {
		return
	}
	s.withLiveness(func(live *election.Liveness, now time.Time) { live.Close(s.conn, now) })
	s.alert()
}
