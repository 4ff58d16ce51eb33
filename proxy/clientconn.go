package proxy

import (
	"math"
	"net"
	"sync"
	"sync/atomic"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

const smallInput, largeInput = 256, 32 << 10

var largeInputs = sync.Pool{New: func() any { return new([largeInput]byte) }}

// A clientConn is a connection as the gRPC server sees it. Its preface has been read, and is read again.
//
// It buffers its input in place of the server, which would keep a buffer for each connection.
// It waits with room for a heartbeat, and borrows a large buffer only after a read that filled its room.
type clientConn struct {
	net.Conn
	from      *handover
	unhandled atomic.Int64

	unread []byte // in small or large
	small  [smallInput]byte
	large  *[largeInput]byte
	filled bool
	err    error // follows unread
}

func newClientConn(socket net.Conn, from *handover) *clientConn {
	c := &clientConn{Conn: socket, from: from}
	c.unread = append(c.small[:0], messaging.Preface...)
	return c
}

func (c *clientConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 && c.err == nil {
		c.fill()
	}
	if len(c.unread) == 0 {
		return 0, c.err
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *clientConn) fill() {
	c.unread = nil
	if c.large != nil {
		largeInputs.Put(c.large)
		c.large = nil
	}
	room := c.small[:]
	if c.filled {
		c.large = largeInputs.Get().(*[largeInput]byte)
		room = c.large[:]
	}
	n, err := c.Conn.Read(room)
	c.err = c.count(n)
	if c.err == nil {
		c.unread, c.filled, c.err = room[:n], n == len(room), err
	}
}

func (c *clientConn) Close() error {
	c.from.forget(c)
	defer c.countOff(math.MaxInt64)
	return c.Conn.Close()
}
