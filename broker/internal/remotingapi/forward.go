package remotingapi

// Requests that only the master serves. Each goes to the core first, which checks the
// caller's rights. One that the core refuses only for the broker's role is passed on to the
// master through package forward. Java's brokers refuse them all.

import (
	"context"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/forward"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	// How long the master has to answer a client, which gives up after 3 s, an operator's tool,
	// which may after 5 s, and a long poll.
	clientPatience, adminPatience, pollPatience = 2800 * time.Millisecond, 4500 * time.Millisecond, 2 * time.Minute

	// A forwarded long poll counts as pollBytes and its own size, which allows about 1,000.
	pollBytes, maxPollBytes = 32 << 10, 32 << 20
)

// Role counts the requests at work on a master, which lets them finish before it hands over.
type Role interface {
	// Enter counts a request, unless it reports that the broker is not the master.
	Enter() bool
	// Extend counts more work for a request that has entered.
	Extend()
	// Leave ends an Enter or an Extend.
	Leave()
}

// forwardRoutes has the master's requests passed on when this broker is not the master.
func (a *API) forwardRoutes() {
	wrap := func(how func(handler) handler, codes ...protocol.Code) {
		for _, code := range codes {
			row := a.routes[code]
			row.serve = how(row.serve)
			a.routes[code] = row
		}
	}
	// A former master forwards these while clients' routes may be stale.
	wrap(a.forwardInOrder,
		protocol.SendMessage, protocol.SendMessageV2, protocol.SendBatchMessage, protocol.SendReplyMessage, protocol.SendReplyMessageV2,
		protocol.EndTransaction, protocol.AckMessage, protocol.UpdateConsumerOffset, protocol.LockBatchMQ, protocol.UnlockBatchMQ)
	wrap(a.forwardFromPool,
		protocol.ConsumerSendMsgBack, protocol.RecallMessage, protocol.BatchAckMessage, protocol.ChangeMessageInvisibleTime)
	wrap(a.forwardPoll, protocol.PopMessage, protocol.Notification)
	// Any slave forwards these, since Java's admin tools send some of them to every broker.
	wrap(a.forwardChange,
		protocol.UpdateAndCreateTopic, protocol.UpdateAndCreateTopicList, protocol.DeleteTopicInBroker,
		protocol.UpdateAndCreateSubscriptionGroup, protocol.UpdateAndCreateSubscriptionGroupList, protocol.DeleteSubscriptionGroup,
		protocol.UpdateAndGetGroupForbidden, protocol.SetMessageRequestMode, protocol.InvokeBrokerToResetOffset, protocol.CloneGroupOffset,
		protocol.ResumeCheckHalfMessage)
}

// mayBeForwarded excludes a malformed request, whose caller's rights may not have been checked.
func (r *request) mayBeForwarded() bool {
	return r.Malformed == nil && !r.Origin.IsValid() && r.session.api.cfg.Forwarder.KnowsMaster()
}

func (r *request) hasStaleRoute() bool {
	return r.mayBeForwarded() && r.session.api.cfg.Forwarder.RoutesMayBeStale()
}

// marked returns the request as the master is to get it.
func (r *request) marked() *protocol.Frame {
	frame := forward.Mark(r.frame, r.Addr(), r.session.api.brokersSecret())
	if frame.Code == protocol.ConsumerSendMsgBack {
		frame.Language = protocol.Java // or a failure would be withheld from this broker too
	}
	return frame
}

func (a *API) brokersSecret() string {
	return a.cfg.Settings.Get().InnerClientAuthenticationCredentials.SecretKey
}

// forwardInOrder is for the requests that run on the connection's goroutine. They are
// gathered until the connection is drained, and none that follows one is served here.
func (a *API) forwardInOrder(serve handler) handler {
	return func(r *request) (*protocol.Frame, error) {
		s := r.session
		s.entered = s.entered || a.cfg.Role.Enter()
		r.OffMaster = !s.entered || len(s.forwards) > 0
		resp, err := serve(r)
		if core.IsNotMaster(err) && r.hasStaleRoute() {
			return r.gatherToForward()
		}
		return resp, err
	}
}

func (r *request) gatherToForward() (*protocol.Frame, error) {
	s, ticket := r.session, remoting.TicketOf(r.frame)
	s.forwards = append(s.forwards, forward.Request{Frame: r.marked(), Answer: func(resp *protocol.Frame) { s.conn.Reply(ticket, resp) }})
	return nil, nil
}

// leaveAndForward follows the storing of what the connection has gathered.
func (s *session) leaveAndForward() {
	if s.entered {
		s.entered = false
		s.api.cfg.Role.Leave()
	}
	if len(s.forwards) == 0 {
		return
	}
	requests := s.forwards
	s.forwards = nil
	ctx, cancel := context.WithTimeout(context.Background(), clientPatience)
	defer cancel()
	s.api.cfg.Forwarder.Forward(ctx, requests, s.conn.Flush)
}

// asMaster runs a handler in the pool, as a request that is at work on the master.
func (a *API) asMaster(r *request, serve handler) (*protocol.Frame, error) {
	r.OffMaster = !a.cfg.Role.Enter()
	if !r.OffMaster {
		defer a.cfg.Role.Leave()
	}
	return serve(r)
}

// forwardFromPool is for clients' slow requests, which wait for the master in the pool.
func (a *API) forwardFromPool(serve handler) handler {
	return func(r *request) (*protocol.Frame, error) {
		resp, err := a.asMaster(r, serve)
		if !core.IsNotMaster(err) || !r.hasStaleRoute() {
			return resp, err
		}
		return a.forwardOne(forward.Request{Frame: r.marked()}, clientPatience), nil
	}
}

// forwardChange is forwardFromPool for an operator's requests.
func (a *API) forwardChange(serve handler) handler {
	return func(r *request) (*protocol.Frame, error) {
		resp, err := a.asMaster(r, serve)
		if !core.IsNotMaster(err) || !r.mayBeForwarded() {
			return resp, err
		}
		return a.forwardOne(forward.Request{Frame: r.marked(), IsChange: true}, adminPatience), nil
	}
}

func (a *API) forwardOne(one forward.Request, patience time.Duration) (resp *protocol.Frame) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	one.Answer = func(answer *protocol.Frame) { resp = answer }
	a.cfg.Forwarder.Forward(ctx, []forward.Request{one}, func() {})
	return resp
}

// forwardPoll is for pops and notifications, which the master may hold for long. Each
// waits on a goroutine of its own, and counts until its client has room for the reply.
func (a *API) forwardPoll(serve handler) handler {
	return func(r *request) (*protocol.Frame, error) {
		resp, err := a.asMaster(r, serve)
		if !core.IsNotMaster(err) || !r.hasStaleRoute() {
			return resp, err
		}
		conn, ticket, marked := r.session.conn, remoting.TicketOf(r.frame), r.marked()
		size := int64(pollBytes + len(marked.AppendHead(nil)) + len(marked.Body))
		if !a.forwardedPolls.TryAcquire(size) {
			return nil, err
		}
		ticket.Held = true
		go func() {
			conn.Reply(ticket, a.forwardOne(forward.Request{Frame: marked}, pollPatience))
			conn.Later(func() { a.forwardedPolls.Release(size) })
		}()
		return nil, nil
	}
}

// checkMark lets a request speak for another address only if a broker of the group has
// marked it, or a peer that may do anything. It is then judged by that address alone, so
// the rights of the forwarding broker's address never become the client's.
func (s *session) checkMark(frame *protocol.Frame) error {
	if forward.IsProved(frame, s.api.brokersSecret()) {
		return nil
	}
	peer, err := s.api.cfg.Guard.Authenticate(&s.verifier, frame, s.peer.RemoteAddr().Addr())
	if err != nil || peer.Unlimited() {
		return err
	}
	return protocol.Errorf(protocol.NoPermission, "the request was forwarded by a broker that does not have this one's innerClientAuthenticationCredentials")
}
