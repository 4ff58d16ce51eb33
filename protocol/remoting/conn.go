package remoting

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// Conn is one end of a connection. Its methods may be called concurrently.
type Conn struct {
	cfg      *Config
	socket   net.Conn
	stream   net.Conn        // what frames are read from and written to: socket, or TLS on it
	raw      syscall.RawConn // of socket, if that is TCP
	listener net.Addr
	peer     netip.AddrPort
	budget   *budget

	open        context.Context // its cause is why the connection closed
	close       context.CancelCauseFunc
	reading     context.Context // ends with open, or when the server drains
	stopReading context.CancelFunc
	work        sync.WaitGroup // the read loop and the slow requests that it started

	// For the server's sweep. Times are by c.now.
	born         time.Time
	lastActive   atomic.Int64
	lastRead     atomic.Int64
	readingSince atomic.Int64 // 0 unless a frame in the budget awaits the peer
	writingSince atomic.Int64 // 0 unless in a write, and then its last progress
	shakingSince atomic.Int64 // 0 unless in a TLS handshake
	grown        atomic.Bool  // the read buffer is in the budget
	inKernel     int          // the sweep's own: unacknowledged bytes when it last looked

	lending lending // the writer's

	mu      sync.Mutex
	room    sync.Cond // signalled when out is taken, a writer retires, or the connection closes
	out     *output   // unsent frames, or nil
	replies int       // how many of those bytes are replies
	writing bool      // a goroutine is writing, and will see to out before it stops
	corked  bool      // the read loop is in a batch, and will see to out after it
	tasks   []func()
	tasking bool // a goroutine is running tasks, and will see to out after them
	calls   map[int32]chan<- *protocol.Frame
	opaque  int32
}

func newConn(cfg *Config, socket net.Conn, shared *budget) *Conn {
	c := &Conn{cfg: cfg, socket: socket, stream: socket, budget: shared, born: time.Now(), peer: addrPort(socket.RemoteAddr())}
	if tcp, ok := socket.(*net.TCPConn); ok {
		c.raw, _ = tcp.SyscallConn() // nil is as good
	}
	c.room.L = &c.mu
	c.open, c.close = context.WithCancelCause(context.Background())
	c.reading, c.stopReading = context.WithCancel(c.open)
	c.work.Add(1)
	return c
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, ok := addr.(*net.TCPAddr)
	if !ok {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	}
	both := tcp.AddrPort()
	return netip.AddrPortFrom(both.Addr().Unmap().WithZone(""), both.Port())
}

// now is the connection's age, which is never 0.
func (c *Conn) now() int64 { return int64(time.Since(c.born)) + 1 }

// RemoteAddr returns the peer's address: behind a trusted proxy, that of its client.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.peer }

// LocalAddr returns this end's address.
func (c *Conn) LocalAddr() netip.AddrPort { return addrPort(c.socket.LocalAddr()) }

// Listener returns the address of the listener that accepted the connection, or
// nil if it was dialled.
func (c *Conn) Listener() net.Addr { return c.listener }

// Done is closed when the connection is.
func (c *Conn) Done() <-chan struct{} { return c.open.Done() }

// Err returns why the connection closed, or nil while it is open.
func (c *Conn) Err() error { return context.Cause(c.open) }

// Close closes the connection at once, dropping unsent output. It does not wait
// for the handler.
func (c *Conn) Close() error {
	c.Abort(ErrClosed)
	return nil
}

// Abort is Close with a reason, for the log and the handler.
func (c *Conn) Abort(reason error) {
	c.close(reason)
	_ = c.socket.Close() // a second close fails, harmlessly
	c.mu.Lock()
	defer c.mu.Unlock()
	c.room.Broadcast()
}

// serve is the connection's goroutine.
func (c *Conn) serve(accept func(*Conn) Handler) {
	if accept == nil {
		accept = Answer(func(_ *Conn, req *protocol.Frame) *protocol.Frame { return NotSupported(req) })
	}
	r := reader{Conn: c, buf: make([]byte, 0, smallBuffer)}
	var err error
	if c.listener != nil {
		if err = r.greet(); errors.Is(err, errDiverted) {
			r.divert()
			return
		} else if err != nil && c.reading.Err() != nil {
			err = ErrClosed // the server is stopping
		}
	}
	if r.handler = accept(c); err == nil {
		err = r.run()
	}
	if err != nil {
		c.Abort(err)
	}
	c.work.Done()
	<-c.Done() // a draining server still has replies to send

	reason, level := c.Err(), slog.LevelWarn
	for _, ordinary := range []error{io.EOF, ErrClosed, ErrIdle, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(reason, ordinary) {
			level = slog.LevelDebug
		}
	}
	c.cfg.Log.Log(context.Background(), level, "connection closed", "peer", c.peer, "reason", reason)
	r.handler.Closed(reason)
}

// Go answers a request that may take time, away from the connection's
// goroutine. Only the Handler's Request and Drained may call it. While the server has too many
// such requests it waits, and so the peer is not read. answer may return nil
// for no reply. Go reports false if the connection closed first, and answer will not run.
func (c *Conn) Go(req *protocol.Frame, answer func(*protocol.Frame) *protocol.Frame) bool {
	size := len(req.Body) + len(req.Remark)
	for _, f := range req.Fields {
		size += len(f.Key) + len(f.Value)
	}
	slots := min(1+int64(size/slotBytes), slowSlots)
	if !c.budget.slots.TryAcquire(slots) {
		c.Flush()
		if c.budget.slots.Acquire(c.open, slots) != nil {
			return false
		}
	}
	req = req.Clone()
	c.work.Go(func() {
		defer c.budget.slots.Release(slots)
		defer c.survive(req)
		if resp := answer(req); resp != nil {
			c.Reply(TicketOf(req), resp)
		}
	})
	return true
}

// survive keeps a bug in one request's handler from ending the process.
func (c *Conn) survive(req *protocol.Frame) {
	if cause := recover(); cause != nil {
		c.cfg.Log.Error("a request met a bug in the server", "request", req.Name(), "peer", c.peer,
			"panic", cause, "stack", string(debug.Stack()))
		c.Reply(TicketOf(req), protocol.ErrorResponse(fmt.Errorf("internal error in %s: see the server's log", req.Name())))
	}
}
