// Package simnet is a network of hosts that can fail, for tests on testing/synctest's
// clock. Package memnet is the simpler choice for a test that needs no faults.
//
// Connections behave as TCP's do. A write never blocks, and its bytes arrive whole and
// in order or not at all. A cut is silent: it holds the bytes back until it is healed,
// and neither end learns of it except by its own timeouts. Buffers have no limit.
package simnet

import (
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"
)

// maxRetransmission is the longest that a connection takes to notice that a cut is healed.
const maxRetransmission = time.Second

// Network joins hosts, each of which runs one [Process] at a time.
type Network struct {
	mu        sync.Mutex // guards the network's processes and connections too
	random    *rand.Rand
	processes map[netip.Addr]*Process // the latest on each host
	cuts      map[path]int            // how many cuts lie on each path
	delays    map[path]time.Duration
	conns     map[*conn]struct{} // the ends that are open
	changed   chan struct{}      // closed and replaced when a path may have opened
	lastPort  uint16
}

// A path is one direction between two hosts.
type path struct{ from, to netip.Addr }

// New returns a network without hosts. The seed decides when held bytes arrive.
func New(seed uint64) *Network {
	return &Network{
		random: rand.New(rand.NewPCG(seed, 0)), processes: map[netip.Addr]*Process{}, cuts: map[path]int{},
		delays: map[path]time.Duration{}, conns: map[*conn]struct{}{}, changed: make(chan struct{}),
	}
}

// Cut holds back what one host sends to another, until heal is called. The other
// direction still carries data, but no new connection can be made in either.
func (n *Network) Cut(from, to netip.Addr) (heal func()) {
	n.change(func() { n.cuts[path{from, to}]++ })
	return sync.OnceFunc(func() {
		n.change(func() { n.cuts[path{from, to}]-- })
	})
}

// SetDelay sets how long bytes take from one host to another. The default is no time.
func (n *Network) SetDelay(from, to netip.Addr, delay time.Duration) {
	n.change(func() { n.delays[path{from, to}] = delay })
}

// Reset breaks every connection between two hosts, and drops the bytes on their way.
func (n *Network) Reset(a, b netip.Addr) {
	n.change(func() {
		for c := range n.conns {
			if p := c.inbound(); p == (path{a, b}) || p == (path{b, a}) {
				c.queue = []segment{{err: errReset, arrives: time.Now()}}
				c.peer.mute = true
			}
		}
	})
}

// change applies a change, and then sends on whatever is no longer held back.
func (n *Network) change(apply func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	apply()
	for c := range n.conns {
		c.release()
	}
	close(n.changed)
	n.changed = make(chan struct{})
}

// carries reports whether the network and both machines let a packet through.
func (n *Network) carries(p path) bool {
	isOn := func(host netip.Addr) bool { return n.processes[host] == nil || !n.processes[host].off }
	return n.cuts[p] == 0 && isOn(p.from) && isOn(p.to)
}

func (n *Network) freePort(host netip.Addr) netip.AddrPort {
	n.lastPort = max(n.lastPort+1, 30000)
	return netip.AddrPortFrom(host, n.lastPort)
}
