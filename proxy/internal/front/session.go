package front

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// A session is the front's side of one client's connection.
type session struct {
	front *Front
	conn  *remoting.Conn
	life  context.Context // ends with the connection, or the front
	end   context.CancelFunc

	errands, asked *semaphore.Weighted
	halves         halves

	// Only the connection's goroutine uses these.
	request  request
	written  []*link       // since the connection was last drained
	previous chan struct{} // closed when the last errand that keeps its order has ended

	mu sync.Mutex
	// links has the latest link to each broker group that gets the client's heartbeats, or
	// nil where none has been opened yet.
	links      map[string]*link
	membership membership
	rights     backend.Rights // of the last heartbeat that went to the brokers
}

func newSession(f *Front, conn *remoting.Conn) *session {
	s := &session{
		front: f, conn: conn, links: map[string]*link{},
		errands: semaphore.NewWeighted(errandBytes), asked: semaphore.NewWeighted(maxAsked),
	}
	s.life, s.end = context.WithCancel(f.life)
	return s
}

// Request implements remoting.Handler.
func (s *session) Request(frame *protocol.Frame) {
	serve := s.front.handlers[frame.Code]
	if serve == nil {
		s.conn.Reply(remoting.TicketOf(frame), remoting.NotSupported(frame))
		return
	}
	frame.Remark = nil // where a broker looks for the mark of a forwarded request; no signature covers it
	r := &s.request
	*r = request{session: s, frame: frame, caller: callerOf(frame)}
	var err error
	if guard := s.front.cfg.Guard; guard != nil {
		r.rights, err = guard.Frame(s.life, frame, r.peer())
		err = denial(err)
	}
	if err == nil {
		err = serve(r)
	}
	if err != nil {
		s.answer(r.caller, protocol.ErrorResponse(err))
	}
	*r = request{} // which lets go of the frame's memory
}

func (s *session) answer(to caller, resp *protocol.Frame) {
	if !to.misreads(resp) {
		s.conn.Reply(to.ticket, resp)
	}
}

// Drained implements remoting.Handler. The client is not read again until its brokers have
// taken most of what it sent.
func (s *session) Drained() {
	for _, l := range s.written {
		l.flush()
	}
	clear(s.written)
	s.written = s.written[:0]
}

// Closed implements remoting.Handler.
func (s *session) Closed(error) {
	s.end()
	s.front.forget(s)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setMembership(membership{})
}

// An answerer makes the reply to a request that no single broker answers.
type answerer func(*request) (*protocol.Frame, error)

// errand runs an answerer on a goroutine of its own. The room for those is the client's, so
// one whose brokers are slow delays no other client.
func errand(answer answerer) handler {
	return func(r *request) error { return r.session.startErrand(*r, answer) }
}

// errandInOrder is errand for the requests that change a client's memberships.
func errandInOrder(answer answerer) handler {
	return func(r *request) error {
		s := r.session
		previous, done := s.previous, make(chan struct{})
		err := s.startErrand(*r, func(r *request) (*protocol.Frame, error) {
			defer close(done)
			if previous != nil {
				<-previous
			}
			return answer(r)
		})
		if err == nil {
			s.previous = done
		}
		return err
	}
}

func (s *session) startErrand(r request, answer answerer) error {
	size := sizeOf(r.frame)
	if size > errandBytes {
		return tooLarge(r.frame, size)
	}
	room := int64(max(size, smallErrand))
	if !s.errands.TryAcquire(room) {
		s.conn.Flush()
		if s.errands.Acquire(s.life, room) != nil {
			return errStopping
		}
	}
	r.frame = r.frame.Clone()
	started := s.front.spawn(func() {
		defer s.errands.Release(room)
		resp, err := answer(&r)
		if err != nil {
			resp = protocol.ErrorResponse(err)
		}
		s.answer(r.caller, resp)
	})
	if !started {
		s.errands.Release(room)
		return errStopping
	}
	return nil
}

func sizeOf(frame *protocol.Frame) int {
	const fieldOverhead = 48
	size := len(frame.Body)
	for _, f := range frame.Fields {
		size += fieldOverhead + len(f.Key) + len(f.Value)
	}
	return size
}
