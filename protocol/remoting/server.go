package remoting

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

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
	refused   int64

	refusals, acceptFailures episode
}

// NewServer returns a server that gives each connection the handler that accept
// returns. It must be shut down.
func NewServer(cfg Config, accept func(*Conn) Handler) *Server {
	cfg = cfg.withDefaults()
	disk := &spool{dir: cmp.Or(cfg.SpoolDir, os.TempDir()), limit: spoolSize, log: cfg.Log}
	s := &Server{cfg: cfg, accept: accept, budget: newBudget(disk), conns: map[*Conn]struct{}{}}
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
				if s.acceptFailures.note() {
					s.cfg.Log.Error("cannot accept a connection", "listener", l.Addr(), "error", err)
				}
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
	if len(s.conns) >= maxConns || isReserved(socket) {
		s.refused++
		if s.refusals.note() {
			s.cfg.Log.Warn("connections are being refused: too many are open for the limit, or for ulimit -n",
				"firstPeer", socket.RemoteAddr(), "open", len(s.conns), "limit", maxConns, "ulimit", descriptorLimit())
		}
		_ = socket.Close()
		return
	}
	c := newConn(&s.cfg, socket, s.budget)
	c.listener = l.Addr()
	if c.raw != nil {
		limitUnsent(c.raw)
	}
	s.conns[c] = struct{}{}
	s.running.Go(func() {
		c.serve(s.accept)
		c.work.Wait() // its slow requests outlive it, and a drain must still find them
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
