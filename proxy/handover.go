package proxy

import (
	"log/slog"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/goddard-mq/goddard/protocol/messaging"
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
	c := &clientConn{Conn: socket, from: h, preface: messaging.Preface}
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

// clientConn is a connection whose preface has been read, and is read again.
type clientConn struct {
	net.Conn
	from      *handover
	preface   string
	unhandled atomic.Int64
}

func (c *clientConn) Read(p []byte) (int, error) {
	if c.preface == "" {
		n, err := c.Conn.Read(p)
		if err := c.count(n); err != nil {
			return 0, err
		}
		return n, err
	}
	n := copy(p, c.preface)
	c.preface = c.preface[n:]
	return n, nil
}

func (c *clientConn) Close() error {
	h := c.from
	h.mu.Lock()
	if _, isOpen := h.conns[c]; isOpen {
		delete(h.conns, c)
		h.open.Add(-1)
	}
	h.mu.Unlock()
	defer c.countOff(math.MaxInt64)
	return c.Conn.Close()
}
