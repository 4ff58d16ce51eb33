package front

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	openPatience = 10 * time.Second
	// A link is closed when its broker has kept its client from being read for stallPatience,
	// or has answered none of the front's calls for silenceLimit.
	stallPatience, silenceLimit = 5 * time.Second, 20 * time.Second
	// pendingLife is how long a request's place is kept. Its client has given up long before.
	pendingLife = 5 * time.Minute
)

var (
	errStalled = errors.New("the broker takes no more requests")
	errSilent  = errors.New("the broker does not answer")
)

// A link is one client's connection to one broker. It is opening, then open or failed, and is
// never opened again. Its first request is the client's last heartbeat, so a broker that has
// restarted or taken over knows the client before it sees a pull.
type link struct {
	session    *session
	name, addr string
	awaitUntil time.Time
	confirmed  time.Time // when the routes last named addr; session.mu guards it
	life       context.Context
	end        context.CancelFunc

	// The next three are set before settled is closed.
	settled  chan struct{}
	conn     *upstream
	err      error
	failedAt time.Time

	mu          sync.Mutex
	pending     map[int32]pending // by the opaque on the link
	nextSweep   time.Time
	silentSince time.Time
}

type pending struct {
	caller
	since time.Time
	half  string // the id of the half message that the request sends, or ""
}

func newLink(s *session, name, addr string, patience time.Duration) *link {
	now := time.Now()
	l := &link{
		session: s, name: name, addr: addr, awaitUntil: now.Add(patience), confirmed: now,
		settled: make(chan struct{}), pending: map[int32]pending{},
	}
	l.life, l.end = context.WithCancel(s.life)
	return l
}

// run is the link's life.
func (l *link) run() {
	defer l.end()
	conn, err := l.open()
	l.settle(conn, err)
	if err != nil {
		if l.life.Err() == nil {
			l.session.front.cfg.Log.Warn("a remoting client's requests cannot be passed on", "broker", l.name, "address", l.addr, "cause", err)
		}
		return
	}
	select {
	case <-conn.Done():
		l.session.front.dialer.doubt(l.addr)
	case <-l.life.Done():
		limit := time.AfterFunc(closePatience, func() { conn.Abort(errStalled) })
		conn.Finish() // one-way requests may be on their way
		limit.Stop()
	}
}

func (l *link) open() (*upstream, error) {
	ctx, cancel := context.WithTimeout(l.life, openPatience)
	defer cancel()
	conn, err := l.session.front.dialer.dial(ctx, l.addr, l.session.conn.RemoteAddr(), func(c *remoting.Conn) remoting.Handler { return &relay{l, c} })
	if err != nil {
		return nil, err
	}
	if beat := l.session.lastHeartbeat(); beat != nil {
		if err = conn.vet(ctx, beat); err == nil {
			_, err = conn.Call(ctx, beat) // the client hears of a refusal at its next heartbeat
		}
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func (l *link) settle(conn *upstream, err error) {
	l.conn, l.err, l.failedAt = conn, err, time.Now()
	close(l.settled)
}

func (l *link) isSettled() bool {
	select {
	case <-l.settled:
		return true
	default:
		return false
	}
}

func (l *link) isOpen() bool { return l.isSettled() && l.err == nil && l.conn.Err() == nil }

// isOver reports whether another link should take this one's place.
func (l *link) isOver() bool {
	return l.isSettled() && !l.isOpen() && (l.err == nil || time.Since(l.failedAt) >= redialPause)
}

// await returns a refusal unless the link opens in time.
func (l *link) await() error {
	if !l.isSettled() {
		select {
		case <-l.settled:
		case <-time.After(time.Until(l.awaitUntil)):
			return unavailable(l.name, errSilent)
		}
	}
	if l.err != nil {
		return unavailable(l.name, l.err)
	}
	return nil
}

// retire closes a link whose broker group has moved, once prompt replies have had their time.
func (l *link) retire() {
	if l.isOpen() {
		time.AfterFunc(callPatience, l.end)
	} else {
		l.end()
	}
}

// pass queues a client's request. Its reply goes straight to the client.
func (l *link) pass(req *protocol.Frame, p pending) error {
	if err := l.conn.vet(l.life, req); err != nil {
		return unavailable(l.name, err)
	}
	p.since = time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sweep(p.since)
	if len(l.pending) >= maxPending {
		return protocol.Errorf(protocol.SystemBusy, "%d of the client's requests await the broker %s, which is the proxy's limit", maxPending, l.name)
	}
	opaque, err := l.conn.Pass(req)
	if err != nil {
		return unavailable(l.name, err)
	}
	if !req.IsOneWay() {
		l.pending[opaque] = p
	}
	return nil
}

// sweep forgets the requests that the broker has chosen not to answer. l.mu is held.
func (l *link) sweep(now time.Time) {
	if now.Before(l.nextSweep) {
		return
	}
	maps.DeleteFunc(l.pending, func(_ int32, p pending) bool { return now.Sub(p.since) > pendingLife })
	l.nextSweep = now.Add(pendingLife / 5)
}

// flush waits until the broker has taken most of what was passed.
func (l *link) flush() {
	limit := time.AfterFunc(stallPatience, func() { l.conn.Abort(errStalled) })
	defer limit.Stop()
	l.conn.Flush()
}

// call puts a client's request to the broker, for the front to read the reply.
func (l *link) call(ctx context.Context, req *protocol.Frame) (*protocol.Frame, error) {
	var resp *protocol.Frame
	err := l.conn.vet(ctx, req)
	if err == nil {
		resp, err = l.conn.Call(ctx, req)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err == nil:
		l.silentSince = time.Time{}
		return l.forClient(resp), nil
	case l.silentSince.IsZero():
		l.silentSince = time.Now()
	case time.Since(l.silentSince) >= silenceLimit:
		l.conn.Abort(errSilent)
	}
	return nil, unavailable(l.name, err)
}

// forClient keeps a broker's GO_AWAY from the client, which would leave the proxy and all its other brokers.
func (l *link) forClient(resp *protocol.Frame) *protocol.Frame {
	if resp.Code != protocol.GoAway {
		return resp
	}
	return protocol.ErrorResponse(unavailable(l.name, errors.New("it is stopping")))
}

func (l *link) take(opaque int32) (p pending, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p, found = l.pending[opaque]
	delete(l.pending, opaque)
	return p, found
}

// lost refuses the requests that awaited replies.
func (l *link) lost(reason error) {
	l.mu.Lock()
	unanswered := l.pending
	l.pending = map[int32]pending{}
	l.mu.Unlock()
	refusal := protocol.ErrorResponse(unavailable(l.name, fmt.Errorf("the connection closed, and the request may have been carried out: %w", reason)))
	for _, p := range unanswered {
		l.session.answer(p.caller, refusal)
	}
}

func (l *link) awaitsPromptReply() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.pending {
		if !p.ticket.Held && time.Since(p.since) < closePatience {
			return true
		}
	}
	return false
}
