package remoting

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

const sweepInterval = stallGrace / 4

// Server accepts connections on any number of listeners.
type Server struct {
	cfg    Config
	accept func(*Conn) Handler
	budget *budget

	accepting sync.WaitGroup
	running   sync.WaitGroup // the sweep and every connection
	stopSweep context.CancelFunc

	mu        sync.Mutex
	draining  bool
	listeners []net.Listener
	conns     map[*Conn]struct{}
}

// NewServer returns a server that gives each connection the handler that accept
// returns. It must be shut down.
func NewServer(cfg Config, accept func(*Conn) Handler) *Server {
	s := &Server{cfg: cfg.withDefaults(), accept: accept, budget: newBudget(), conns: map[*Conn]struct{}{}}
	ctx, cancel := context.WithCancel(context.Background())
	s.stopSweep = cancel
	s.running.Go(func() { s.sweep(ctx) })
	return s
}

// Serve starts accepting from l, which it now owns, and returns at once.
func (s *Server) Serve(l net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining {
		_ = l.Close()
		return
	}
	s.listeners = append(s.listeners, l)
	s.accepting.Go(func() {
		for {
			socket, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				// Descriptors have run out, most likely, and will come back.
				s.cfg.Log.Error("cannot accept a connection", "listener", l.Addr(), "error", err)
				time.Sleep(100 * time.Millisecond)
				continue
			}
			s.admit(l, socket)
		}
	})
}

func (s *Server) admit(l net.Listener, socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= maxConns {
		s.cfg.Log.Warn("connection refused: too many are open", "peer", socket.RemoteAddr(), "limit", maxConns)
		_ = socket.Close()
		return
	}
	c := newConn(&s.cfg, socket, s.budget)
	c.listener = l.Addr()
	s.conns[c] = struct{}{}
	s.running.Go(func() {
		c.serve(s.accept)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
	})
}

func (s *Server) appendConns(conns []*Conn) []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.AppendSeq(conns, maps.Keys(s.conns))
}

// sweep closes idle and stalled connections, and takes back the buffers of quiet
// ones. One sweep costs less than a timer on every read and write.
func (s *Server) sweep(ctx context.Context) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	var conns []*Conn
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		short, wall := s.budget.short(), time.Now()
		crowded := s.budget.wantHandshake.Load() > 0
		conns = s.appendConns(conns[:0])
		for _, c := range conns {
			now := int64(wall.Sub(c.born)) + 1
			stalled := func(since int64) bool { return since != 0 && now-since >= int64(stallGrace) }
			shaking := c.shakingSince.Load()
			switch quiet := time.Duration(now - c.lastActive.Load()); {
			case s.cfg.MaxIdle > 0 && quiet >= s.cfg.MaxIdle:
				c.Abort(ErrIdle)
			case short && (stalled(c.readingSince.Load()) || stalled(c.writingSince.Load())):
				c.Abort(ErrStalled)
			case crowded && shaking != 0 && now-shaking >= int64(handshakeGrace):
				c.Abort(ErrStalled)
			case quiet >= sweepInterval && c.grown.Load():
				c.nudge()
			}
		}
		clear(conns)
	}
}

// Drain stops accepting and reading, and waits until every request that was
// read has been through its handler. Replies can still be sent. When ctx ends,
// connections that hold it up are closed.
func (s *Server) Drain(ctx context.Context) {
	s.mu.Lock()
	s.draining = true
	for _, l := range s.listeners {
		_ = l.Close() // it is closed either way
	}
	s.listeners = nil
	s.mu.Unlock()
	s.accepting.Wait()
	s.each(ctx, func(c *Conn) {
		c.stopReading()
		c.nudge()
		c.work.Wait()
	})
}

// Shutdown drains, sends what is unsent until ctx ends, closes every connection
// and waits for their handlers.
func (s *Server) Shutdown(ctx context.Context) {
	s.Drain(ctx)
	s.each(ctx, (*Conn).finish)
	s.stopSweep()
	s.running.Wait()
}

// each runs wait for all connections at once, and closes those that outlast ctx.
func (s *Server) each(ctx context.Context, wait func(*Conn)) {
	var all sync.WaitGroup
	for _, c := range s.appendConns(nil) {
		all.Go(func() {
			defer context.AfterFunc(ctx, func() { c.Abort(ErrClosed) })()
			wait(c)
		})
	}
	all.Wait()
}
