// Package remoting moves frames over connections. Both ends of a connection may
// send requests, two-way or one-way, and replies are matched in any order.
//
// Each connection has one goroutine, which reads once, hands every whole frame
// to its [Handler], and writes all the replies at once. Other goroutines only
// queue output, so none of them ever waits on a peer's socket; a second
// goroutine exists while there is such output to write. The end that dialled leaves
// its replies to that goroutine too, so that one of the two ends always reads.
//
// A server's connections share one budget, which keeps slow peers from costing
// memory or holding up others: see budget.
//
// One port serves plain text, TLS and the PROXY protocol, which a server tells
// apart by a connection's first bytes.
//
// Lock order: Conn.mu, then budget.mu. Server.mu is never held with either.
package remoting

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// Limits on what peers can make a server hold.
const (
	maxConns  = 100_000
	maxCalls  = 65_535 // of ours on one connection, awaiting replies
	slowSlots = 128    // slow requests at work; a large one takes several
	slotBytes = 256 << 10

	smallBuffer = 4 << 10   // what a connection holds outside the budget
	batchBuffer = 256 << 10 // the most that is read at once, unless one frame needs more
	poolSize    = 32 << 20  // of each of the two pools of input buffers
	spoolSize   = 2 << 30

	outputSize  = 32 << 20  // unsent output at which memory is short
	largeBody   = 32 << 10  // a body that then goes to the spool
	bulkCeiling = 64 << 20  // such bodies in memory, at which no more are made
	highWater   = 256 << 10 // unsent output at which a connection stops taking work
	lowWater    = 16 << 10  // the same while memory is short

	// A peer has stalled when it has moved no byte of a frame for this long.
	stallGrace = 30 * time.Second
)

// Reasons for which a connection closes, beside those of the network and
// protocol.ErrMalformed.
var (
	ErrClosed  = errors.New("closed by this end")
	ErrIdle    = errors.New("idle for too long")
	ErrStalled = errors.New("stalled while holding room that others need")
)

// ErrBacklog means that a request was not sent, because the peer has left too
// many unread or unanswered.
var ErrBacklog = errors.New("the peer is not keeping up")

// Config is what a server or a client needs. The zero value works.
type Config struct {
	// Codec encodes every frame that this end sends, replies too, as on 5.x.
	Codec protocol.Codec
	// MaxFrame limits a frame in bytes. The default is protocol.MaxFrame.
	MaxFrame int
	// MaxIdle is how long a server keeps a silent connection; 0 is for ever.
	MaxIdle time.Duration
	// SpoolDir is where a server keeps the large frames of slow peers, in files without
	// names. The default is the system's directory for temporary files.
	SpoolDir string
	Log      *slog.Logger
	// Dial opens a TCP connection, or what stands in for one.
	Dial func(ctx context.Context, addr string) (net.Conn, error)
	// DiscardUnsent has the end of a dialled connection discard what has not reached the
	// peer. Otherwise the kernel goes on sending it, and it may arrive minutes later.
	DiscardUnsent bool
	// Sign may change every outgoing request. It is given a copy.
	Sign func(*protocol.Frame)
	// Observe, unless nil, hears of every answered request. It must not block.
	Observe func(Exchange)

	// ServerTLS, unless nil, lets a server's peers begin with a TLS handshake, and
	// RequireTLS makes them. ClientTLS, unless nil, secures what this end dials.
	// Each is called for every handshake, so certificates may change.
	ServerTLS, ClientTLS func() (*tls.Config, error)
	RequireTLS           bool
	// Proxies are the peers whose PROXY header a server believes.
	Proxies []netip.Prefix
	// Divert takes the connections of another protocol away from a server.
	Divert Diversion
}

func (c Config) withDefaults() Config {
	c.MaxFrame = cmp.Or(c.MaxFrame, protocol.MaxFrame)
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	if c.Dial == nil {
		c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		}
	}
	return c
}

func (c *Config) dial(ctx context.Context, addr string) (net.Conn, error) {
	socket, err := c.Dial(ctx, addr)
	if tcp, ok := socket.(interface{ SetLinger(seconds int) error }); ok && err == nil && c.DiscardUnsent {
		_ = tcp.SetLinger(0) // it fails only if the connection has ended
	}
	return socket, err
}

// Handler serves the requests that arrive on one connection. Its methods run on
// that connection's goroutine, so work that may wait belongs in [Conn.Go].
type Handler interface {
	// Request takes one request, which is valid until it returns.
	Request(*protocol.Frame)
	// Drained says that no more requests are at hand. A handler that gathers
	// work does it now.
	Drained()
	// Closed is the last call.
	Closed(reason error)
}

// Answer returns an accept function for a peer that keeps no state of its own
// for a connection. answer runs on the connection's goroutine, and may return
// nil for no reply.
func Answer(answer func(*Conn, *protocol.Frame) *protocol.Frame) func(*Conn) Handler {
	return func(c *Conn) Handler { return answerer{c, answer} }
}

type answerer struct {
	conn   *Conn
	answer func(*Conn, *protocol.Frame) *protocol.Frame
}

func (a answerer) Request(req *protocol.Frame) {
	if resp := a.answer(a.conn, req); resp != nil {
		a.conn.Reply(TicketOf(req), resp)
	}
}
func (answerer) Drained()     {}
func (answerer) Closed(error) {}

// NotSupported returns the reply to a request that this end does not serve.
func NotSupported(req *protocol.Frame) *protocol.Frame {
	return protocol.ErrorResponse(protocol.Errorf(protocol.RequestCodeNotSupported, " request type %d not supported", req.Code))
}

// Ticket is what it takes to answer a request once its frame is gone.
type Ticket struct {
	Opaque int32
	OneWay bool
	unread bool // the sender will not look at a reply
	// These are for Config.Observe. A handler sets Held when it makes a long poll wait.
	Held    bool
	Code    protocol.Code
	arrived int64
}

// TicketOf returns a request's ticket.
func TicketOf(req *protocol.Frame) Ticket {
	return Ticket{Opaque: req.Opaque, OneWay: req.IsOneWay(), unread: unread(req), Code: req.Code, arrived: req.Arrived}
}

// unread reports whether a request is one-way in effect. The Go client never sets
// the flag, but drops the replies to these three.
func unread(req *protocol.Frame) bool {
	if req.IsOneWay() {
		return true
	}
	return req.Language == protocol.Go &&
		(req.Code == protocol.EndTransaction || req.Code == protocol.UpdateConsumerOffset || req.Code == protocol.UnlockBatchMQ)
}
