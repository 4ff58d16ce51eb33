package cluster

// A valve delays a broker's metadata and not its log, which no cut between two hosts can do.

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
)

// A valve holds back the replies that a broker gets from other brokers' main ports, as a
// firewall or one slow connection would. The zero value is open.
type valve struct {
	opened atomic.Pointer[chan struct{}] // nil while it is open
}

// shut must not be called again before open.
func (v *valve) shut() (open func()) {
	opened := make(chan struct{})
	v.opened.Store(&opened)
	return func() {
		v.opened.Store(nil)
		close(opened)
	}
}

type dialFunc = func(ctx context.Context, addr string) (net.Conn, error)

// fit puts the valve on the connections that dial makes to a main port.
func (v *valve) fit(dial dialFunc) dialFunc {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := dial(ctx, addr)
		if err != nil || netip.MustParseAddrPort(addr).Port() != brokerPort {
			return conn, err
		}
		closed := make(chan struct{})
		return &valveConn{socket: conn.(socket), valve: v, closed: closed, noteClosed: sync.OnceFunc(func() { close(closed) })}, nil
	}
}

// A socket is what the servers use of a connection.
type socket interface {
	net.Conn
	SetLinger(seconds int) error
}

type valveConn struct {
	socket
	valve      *valve
	closed     chan struct{}
	noteClosed func()
}

func (c *valveConn) Read(p []byte) (int, error) {
	n, err := c.socket.Read(p)
	if opened := c.valve.opened.Load(); opened != nil && n > 0 {
		select {
		case <-*opened:
		case <-c.closed:
			return 0, net.ErrClosed
		}
	}
	return n, err
}

func (c *valveConn) Close() error {
	c.noteClosed()
	return c.socket.Close()
}

// holdMetadata leaves a broker with the log, and without the changes to topics, groups and offsets.
func (a *actor) holdMetadata(m *machine) func() {
	a.logf("the METADATA for %v is HELD", m)
	a.count("holds of metadata")
	open := m.fromPeers.shut()
	return func() {
		a.logf("the metadata for %v FLOWS again", m)
		open()
	}
}
