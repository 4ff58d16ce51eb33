package proxy

import (
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// maxConnections limits those of gRPC clients.
const maxConnections = 100_000

// handover is the gRPC server's listener, which is fed by the remoting server.
type handover struct {
	addr     net.Addr
	log      *slog.Logger
	warnings rate.Sometimes
	taken    chan net.Conn
	closed   chan struct{}
	closing  sync.Once

	unhandled    atomic.Int64 // bytes of requests
	maxUnhandled int64

	open  atomic.Int64
	mu    sync.Mutex
	conns map[*clientConn]struct{}
}

func newHandover(addr net.Addr, log *slog.Logger) *handover {
	return &handover{
		addr: addr, log: log, maxUnhandled: maxUnhandled, warnings: rate.Sometimes{Interval: time.Minute},
		taken: make(chan net.Conn), closed: make(chan struct{}), conns: map[*clientConn]struct{}{},
	}
}

// take is a remoting.Diversion's.
func (h *handover) take(socket net.Conn) {
	c := newClientConn(socket, h)
	h.mu.Lock()
	h.conns[c] = struct{}{}
	h.mu.Unlock()
	if h.open.Add(1) > maxConnections {
		h.warnings.Do(func() {
			h.log.Warn("gRPC connections are being refused: too many are open", "peer", socket.RemoteAddr(), "limit", maxConnections)
		})
		_ = c.Close()
		return
	}
	select {
	case h.taken <- c:
	case <-h.closed:
		_ = c.Close()
	}
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case c := <-h.taken:
		return c, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handover) Addr() net.Addr { return h.addr }

func (h *handover) Close() error {
	h.closing.Do(func() { close(h.closed) })
	return nil
}

func (h *handover) closeConnections() {
	h.mu.Lock()
	conns := slices.Collect(maps.Keys(h.conns))
	h.mu.Unlock()
	for _, c := range conns {
		_ = c.SetDeadline(time.Unix(1, 0)) // closing TLS would wait for the peer
		go c.Close()                       //nolint:errcheck // it is closed either way
	}
}

// forget may be called twice for one connection.
func (h *handover) forget(c *clientConn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, isOpen := h.conns[c]; isOpen {
		delete(h.conns, c)
		h.open.Add(-1)
	}
}
