package simnet

import (
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"
)

// Process is one run of a program on a host. Its goroutines cannot be killed or
// stopped, so it is the network that makes a process seem dead or paused to its peers.
type Process struct {
	network   *Network
	host      netip.Addr
	listeners map[uint16]*listener
	pauses    int
	dead      bool
	off       bool // its host has no power
}

// Start turns a host on and starts a process there. It kills the host's last process.
func (n *Network) Start(host netip.Addr) *Process {
	p := &Process{network: n, host: host, listeners: map[uint16]*listener{}}
	n.change(func() {
		if last := n.processes[host]; last != nil {
			last.end(io.EOF)
		}
		n.processes[host] = p
	})
	return p
}

// Kill closes the process's connections and listeners, as the kernel does after kill -9.
func (p *Process) Kill() { p.network.change(func() { p.end(io.EOF) }) }

// PowerOff ends the process without a word to its peers, and drops the bytes that it
// could not send. Their connections are reset when the host starts again.
func (p *Process) PowerOff() {
	p.network.change(func() {
		p.off = true
		for c := range p.network.conns {
			if c.peer.process == p {
				c.queue = slices.DeleteFunc(c.queue, segment.isHeld)
				c.queue = append(c.queue, segment{err: errReset})
			}
		}
		p.end(errReset)
	})
}

func (p *Process) end(cause error) {
	p.dead, p.pauses = true, 0
	clear(p.listeners)
	for c := range p.network.conns {
		if c.process == p {
			c.close(cause)
		}
	}
}

// Pause keeps the process from reading, sending and dialling until resume is called.
// Its host still accepts connections and data for it, as after SIGSTOP.
func (p *Process) Pause() (resume func()) {
	p.network.change(func() { p.pauses++ })
	return func() {
		p.network.change(func() { p.pauses = max(p.pauses-1, 0) })
	}
}

// Listen listens on the port of a numeric address. The host is always the process's own.
func (p *Process) Listen(addr string) (net.Listener, error) {
	at, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	if p.listeners[at.Port()] != nil {
		return nil, syscall.EADDRINUSE
	}
	l := &listener{process: p, at: netip.AddrPortFrom(p.host, at.Port()), backlog: make(chan *conn, backlog), closed: make(chan struct{})}
	if !p.dead {
		p.listeners[at.Port()] = l
	}
	return l, nil
}

// Dial connects to a listener. It waits for as long as either direction is cut.
func (p *Process) Dial(ctx context.Context, addr string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	n := p.network
	for {
		n.mu.Lock()
		if p.dead || p.pauses == 0 && n.carries(path{p.host, to.Addr()}) && n.carries(path{to.Addr(), p.host}) {
			defer n.mu.Unlock()
			return p.connect(to)
		}
		changed := n.changed
		n.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (p *Process) connect(to netip.AddrPort) (net.Conn, error) {
	server := p.network.processes[to.Addr()]
	if p.dead || server == nil {
		return nil, syscall.EHOSTUNREACH
	}
	l := server.listeners[to.Port()]
	if l == nil || len(l.backlog) == backlog {
		return nil, syscall.ECONNREFUSED
	}
	near, far := newConn(p, p.network.freePort(p.host)), newConn(server, to)
	near.peer, far.peer = far, near
	l.backlog <- far
	return near, nil
}

const backlog = 128

type listener struct {
	process *Process
	at      netip.AddrPort
	backlog chan *conn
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
	l.process.network.mu.Lock()
	defer l.process.network.mu.Unlock()
	select {
	case <-l.closed:
		return net.ErrClosed
	default:
	}
	close(l.closed)
	delete(l.process.listeners, l.at.Port())
	for {
		select {
		case c := <-l.backlog:
			c.close(errReset)
		default:
			return nil
		}
	}
}
