package proxy

// The limit on requests in memory. gRPC reads a request whole before its handler sees it,
// and limits only the size of each. So a connection counts the bytes that it reads, and
// handlers count off those that they are done with.

import (
	"errors"
	"net"
	"net/netip"
)

const (
	// Beyond maxUnhandled in all, a connection that has over smallShare of it is closed.
	maxUnhandled, smallShare = 1 << 30, 256 << 10
	// callOverhead is counted off with each request, for its headers and the frames between calls.
	callOverhead = 1 << 10
)

var errTooMuch = errors.New("the requests that are being read or served have passed their limit")

// count takes the bytes of a read.
func (c *clientConn) count(n int) error {
	h := c.from
	own, all := c.unhandled.Add(int64(n)), h.unhandled.Add(int64(n))
	if all <= h.maxUnhandled || own <= smallShare {
		return nil
	}
	h.warnings.Do(func() {
		h.log.Warn("a gRPC connection was closed: "+errTooMuch.Error(), "peer", c.RemoteAddr(), "limitMiB", h.maxUnhandled>>20)
	})
	return errTooMuch
}

func (c *clientConn) countOff(n int64) {
	for {
		own := c.unhandled.Load()
		if less := min(own, n); c.unhandled.CompareAndSwap(own, own-less) {
			c.from.unhandled.Add(-less)
			return
		}
	}
}

// RemoteAddr is how a handler finds the connection of its call.
func (c *clientConn) RemoteAddr() net.Addr { return origin{c.Conn.RemoteAddr(), c} }

// origin implements grpcapi.Origin.
type origin struct {
	net.Addr
	conn *clientConn
}

func (o origin) AddrPort() netip.AddrPort {
	if tcp, ok := o.Addr.(*net.TCPAddr); ok {
		return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
	}
	return netip.AddrPort{}
}

func (o origin) Handled(size int) { o.conn.countOff(int64(size) + callOverhead) }
