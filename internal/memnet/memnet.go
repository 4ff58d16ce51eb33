// Package memnet is a network in memory, for tests on testing/synctest's clock.
// Its connections have no buffer: a write returns once the peer has read it all.
package memnet

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"syscall"
)

// Network joins listeners and those who dial them. The zero value is ready.
type Network struct {
	mu        sync.Mutex
	listeners map[netip.AddrPort]*listener
	lastPort  uint16
}

// Listen listens on a numeric address. Port 0 takes a free one.
func (n *Network) Listen(addr string) (net.Listener, error) {
	at, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if at.Port() == 0 {
		at = n.free(at.Addr())
	}
	if n.listeners[at] != nil {
		return nil, syscall.EADDRINUSE
	}
	if n.listeners == nil {
		n.listeners = map[netip.AddrPort]*listener{}
	}
	l := &listener{network: n, at: at, backlog: make(chan net.Conn, 1024), closed: make(chan struct{})}
	n.listeners[at] = l
	return l, nil
}

func (n *Network) free(host netip.Addr) netip.AddrPort {
	n.lastPort = max(n.lastPort, 30000) + 4 // a broker also wants the ports nearby
	return netip.AddrPortFrom(host, n.lastPort)
}

// Dial connects to a listener.
func (n *Network) Dial(_ context.Context, addr string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[to]
	if l == nil || len(l.backlog) == cap(l.backlog) {
		return nil, syscall.ECONNREFUSED
	}
	from := n.free(to.Addr())
	near, far := net.Pipe()
	l.backlog <- conn{far, to, from}
	return conn{near, from, to}, nil
}

type conn struct {
	net.Conn
	local, remote netip.AddrPort
}

func (c conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.local) }
func (c conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }

type listener struct {
	network *Network
	at      netip.AddrPort
	backlog chan net.Conn
	closed  chan struct{}
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.at) }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.backlog:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.network.listeners[l.at] != l {
		return net.ErrClosed
	}
	delete(l.network.listeners, l.at)
	close(l.closed)
	for {
		select {
		case c := <-l.backlog:
			_ = c.Close() // a pipe's never fails
		default:
			return nil
		}
	}
}
