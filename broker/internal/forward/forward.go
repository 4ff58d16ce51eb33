// Package forward passes requests on to the master of a broker's group, where the master is elected.
package forward

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	// staleRoutes is how long a client may take a former master for the master. Clients
	// refresh their routes every 30 s, and may miss a refresh.
	staleRoutes = 2 * time.Minute
	// openPatience is how long requests wait for a master that takes none. It is within
	// the 3 s after which clients give up.
	openPatience = 2500 * time.Millisecond
	// The pause before a refused request is tried again grows with the time waited.
	shortestPause, longestPause = 2 * time.Millisecond, 100 * time.Millisecond
)

// A Request is a client's request on its way to the master.
type Request struct {
	// Frame comes from [Mark].
	Frame *protocol.Frame
	// Answer is called once, with the master's reply or with a refusal in its place.
	Answer func(*protocol.Frame)
	// IsChange marks an operator's request, which must be forwarded alone.
	IsChange bool

	refusal *protocol.Frame // of the last try
}

// A Forwarder keeps a change of master from being an outage. A client learns of the new
// master only when it next refreshes its routes, and until then the former master passes
// its requests on and relays the replies. The master may be Java's or Goddard's.
//
// A request goes as the client signed it, so the master judges it by its own users. It
// carries a [Mark], and a broker never forwards a request that has one. So there are no
// loops: after a second election the former master is refused, and tries again at the
// master that the controller names by then.
//
// A request is tried again only if it was not sent, or if its refusal says that nothing
// was done. So forwarding stores nothing twice. While the master may refuse sends, they go
// one at a time, or a later one could be taken just after an earlier one was refused.
//
// An operator whose change fails repeats it, and goes on to others. If the first try then got
// through a partition, it could undo those, as by deleting a topic that has been made again.
// So changes have a connection of their own, which is reset when one is given up.
//
// The Forwarder has no queue. Its callers wait, and so their connections are not read.
type Forwarder struct {
	log     *slog.Logger
	calls   *remoting.Client
	changes *remoting.Client
	open    context.Context
	close   context.CancelFunc

	master atomic.Pointer[master] // nil until the controller has named one

	started  time.Time
	lastSend atomic.Int64 // since started, or 0
}

// master is where requests go during one epoch.
type master struct {
	addr string
	// staleUntil is when the last client should have learnt that this broker is not the master.
	staleUntil time.Time

	// vetting is a lock on the next two, which is held during a call.
	vetting chan struct{}
	vetted  bool
	verdict error

	mu         sync.Mutex
	takesSends bool
	// The first and the latest of a run of refusals.
	firstRefusal, lastRefusal time.Time
}

// New returns a Forwarder that knows of no master. wire must not sign requests.
func New(wire remoting.Config, log *slog.Logger) *Forwarder {
	f := &Forwarder{log: log, calls: remoting.NewClient(wire, nil), started: time.Now()}
	wire.DiscardUnsent = true
	f.changes = remoting.NewClient(wire, nil)
	f.open, f.close = context.WithCancel(context.Background())
	return f
}

// Close refuses the requests that are on their way, and all later ones.
func (f *Forwarder) Close() {
	f.close()
	_, _ = f.calls.Close(), f.changes.Close() // they never fail
}

// Elected takes the address of the master of a new epoch, which may be this broker.
// wasMaster says that this broker served clients as the master until now.
func (f *Forwarder) Elected(addr string, wasMaster bool) {
	next := &master{addr: addr, vetting: make(chan struct{}, 1)}
	if wasMaster {
		next.staleUntil = time.Now().Add(staleRoutes)
	} else if last := f.master.Load(); last != nil {
		next.staleUntil = last.staleUntil
	}
	f.master.Store(next)
}

// KnowsMaster reports whether requests have anywhere to go.
func (f *Forwarder) KnowsMaster() bool { return f.master.Load() != nil }

// RoutesMayBeStale reports whether clients may still take this broker for the master that it was.
func (f *Forwarder) RoutesMayBeStale() bool {
	m := f.master.Load()
	return m != nil && time.Now().Before(m.staleUntil)
}

// Forward passes requests on in their order, and returns once each has been answered.
// The Forwarder must know a master. beforeWait is called before each wait for it.
func (f *Forwarder) Forward(ctx context.Context, requests []Request, beforeWait func()) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(f.open, cancel)()
	for len(requests) > 0 {
		m := f.master.Load()
		n := m.window(requests)
		beforeWait()
		refused := f.try(ctx, m, requests[:n])
		requests = append(refused, requests[n:]...)
		if len(refused) > 0 && !pause(ctx, m.refused()) {
			f.giveUp(m, requests)
			return
		}
	}
}

// window returns how many of the requests may go at once.
func (m *master) window(requests []Request) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := 0; i < len(requests) && !m.takesSends; i++ {
		if isSend(requests[i].Frame.Code) {
			return i + 1
		}
	}
	return len(requests)
}

// try sends requests together, answers those that the master takes, and returns the rest.
func (f *Forwarder) try(ctx context.Context, m *master, requests []Request) (refused []Request) {
	client := f.calls
	if requests[0].IsChange {
		client = f.changes
	}
	conn, err := client.Conn(ctx, m.addr)
	if err == nil {
		err = m.vet(ctx, conn)
	}
	calls := make([]remoting.Pending, 0, len(requests))
	for err == nil && len(calls) < len(requests) {
		var call remoting.Pending
		if call, err = conn.Start(requests[len(calls)].Frame); err == nil {
			calls = append(calls, call)
		}
	}
	for i, r := range requests {
		if i >= len(calls) {
			r.refusal = unavailable("the request was not passed on to the master", err)
			refused = append(refused, r)
			continue
		}
		switch resp, err := calls[i].Wait(ctx); {
		case err != nil:
			if r.IsChange {
				conn.Abort(err)
			}
			r.Answer(unavailable("the request was passed on to the master, which may have carried it out", err))
		case isNotOpen(r.Frame.Code, resp):
			r.refusal = resp
			refused = append(refused, r)
		default:
			m.took(r.Frame.Code, resp)
			r.Answer(resp)
		}
	}
	return refused
}

// giveUp answers requests of which the first has been refused.
func (f *Forwarder) giveUp(m *master, requests []Request) {
	cause := requests[0].refusal.Err()
	f.log.Warn("requests were refused: the master does not take them", "master", m.addr, "requests", len(requests), "cause", cause)
	for _, r := range requests {
		if r.refusal == nil {
			r.refusal = unavailable("the request was not passed on to the master", errors.New("it refused an earlier one"))
		}
		r.Answer(r.refusal)
	}
}

func unavailable(what string, cause error) *protocol.Frame {
	return protocol.ErrorResponse(protocol.Errorf(protocol.ServiceNotAvailable, "%s: %v", what, cause))
}

func (m *master) took(code protocol.Code, resp *protocol.Frame) {
	if isSend(code) && resp.Code == protocol.Success {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.takesSends, m.lastRefusal = true, time.Time{}
	}
}

// refused notes a refusal, and returns for how long the master has been refusing.
func (m *master) refused() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if now.Sub(m.lastRefusal) > openPatience {
		m.firstRefusal = now
	}
	m.takesSends, m.lastRefusal = false, now
	return now.Sub(m.firstRefusal)
}

// pause waits before another try, unless it reports that there is to be none. Once a master
// has been closed for long, clients do better to hear so at once and try another group.
func pause(ctx context.Context, closedFor time.Duration) bool {
	if closedFor >= openPatience {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(min(max(closedFor/8, shortestPause), longestPause)):
		return true
	}
}
