package simnet

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
)

const errReset = syscall.ECONNRESET

// A segment is the bytes of one write, or the end of the stream.
type segment struct {
	data    []byte
	err     error
	arrives time.Time // zero while it is held back
}

func (s segment) isHeld() bool { return s.arrives.IsZero() }

// conn is one end of a connection. One goroutine at a time may read it.
type conn struct {
	process *Process
	addr    netip.AddrPort
	peer    *conn
	wake    chan struct{}
	timer   *time.Timer // the reader's

	queue    []segment // on their way to this end, or waiting to be read
	deadline time.Time
	closed   bool
	mute     bool // nothing more that this end writes will arrive
	abortive bool // closing discards what is held back
}

func newConn(p *Process, addr netip.AddrPort) *conn {
	c := &conn{process: p, addr: addr, wake: make(chan struct{}, 1)}
	p.network.conns[c] = struct{}{}
	return c
}

func (c *conn) inbound() path { return path{c.peer.addr.Addr(), c.addr.Addr()} }

func (c *conn) isReachable() bool {
	return c.process.network.carries(c.inbound()) && c.peer.process.pauses == 0
}

func (c *conn) nudge() {
	wakeup.Send(c.wake)
}

// receive puts a segment on its way to this end.
func (c *conn) receive(s segment) {
	if c.closed || c.peer.mute {
		return
	}
	if c.isReachable() {
		s.arrives = time.Now().Add(c.process.network.delays[c.inbound()])
	}
	c.queue = append(c.queue, s)
	c.nudge()
}

// release retransmits the segments that were held back, if they can pass now.
func (c *conn) release() {
	if c.isReachable() && slices.ContainsFunc(c.queue, segment.isHeld) {
		arrives := time.Now().Add(time.Duration(c.process.network.random.Int64N(int64(maxRetransmission))))
		for i := range c.queue {
			if c.queue[i].isHeld() {
				c.queue[i].arrives = arrives
			}
		}
	}
	c.nudge()
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		n, next, err := c.take(p)
		if n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
		if next.IsZero() {
			<-c.wake
			continue
		}
		if c.timer == nil {
			c.timer = time.AfterFunc(time.Until(next), c.nudge)
		} else {
			c.timer.Reset(time.Until(next))
		}
		<-c.wake
		c.timer.Stop()
	}
}

// take reads what has arrived. With nothing to return, it says when to look again, if ever.
func (c *conn) take(p []byte) (n int, next time.Time, err error) {
	c.process.network.mu.Lock()
	defer c.process.network.mu.Unlock()
	now := time.Now()
	switch {
	case c.closed:
		return 0, next, net.ErrClosed
	case c.process.pauses > 0:
		return 0, next, nil
	case !c.deadline.IsZero() && !now.Before(c.deadline):
		return 0, next, os.ErrDeadlineExceeded
	}
	for n < len(p) && len(c.queue) > 0 && !c.queue[0].isHeld() {
		s := &c.queue[0]
		if s.arrives.After(now) {
			next = s.arrives
			break
		}
		if s.err != nil && n == 0 {
			return 0, next, s.err
		}
		if s.err != nil {
			break
		}
		copied := copy(p[n:], s.data)
		n, s.data = n+copied, s.data[copied:]
		if len(s.data) == 0 {
			c.queue = slices.Delete(c.queue, 0, 1)
		}
	}
	if next.IsZero() || !c.deadline.IsZero() && c.deadline.Before(next) {
		next = c.deadline
	}
	return n, next, nil
}

func (c *conn) Write(p []byte) (int, error) {
	c.process.network.mu.Lock()
	defer c.process.network.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	if len(c.queue) > 0 && c.queue[0].err != nil && !c.queue[0].isHeld() && c.peer.mute {
		return 0, syscall.EPIPE
	}
	if len(p) > 0 {
		c.peer.receive(segment{data: bytes.Clone(p)})
	}
	return len(p), nil
}

func (c *conn) Close() error {
	c.process.network.mu.Lock()
	defer c.process.network.mu.Unlock()
	c.close(io.EOF)
	return nil
}

func (c *conn) close(cause error) {
	if c.closed {
		return
	}
	if c.abortive {
		c.peer.queue, cause = slices.DeleteFunc(c.peer.queue, segment.isHeld), errReset
	}
	c.peer.receive(segment{err: cause})
	c.closed, c.queue = true, nil
	delete(c.process.network.conns, c)
	c.nudge()
}

// SetLinger is as for TCP, but tells only 0 from other times.
func (c *conn) SetLinger(seconds int) error {
	c.process.network.mu.Lock()
	defer c.process.network.mu.Unlock()
	c.abortive = seconds == 0
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.addr) }
func (c *conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.peer.addr) }

func (c *conn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

func (c *conn) SetReadDeadline(t time.Time) error {
	c.process.network.mu.Lock()
	defer c.process.network.mu.Unlock()
	c.deadline = t
	c.nudge()
	return nil
}

// SetWriteDeadline does nothing, since a write never waits.
func (*conn) SetWriteDeadline(time.Time) error { return nil }
