//go:build linux && conformance

package faults

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A server binds one loopback address and advertises another, where the network listens
// in its stead. Clients come from a third, and reach every server whatever is cut.
const (
	advertised = "127.0.0.1"
	bound      = "127.0.0.2"
	clients    = "127.0.0.3"
)

// A network carries every connection between servers, and holds up what is sent across
// a cut, a close included, as TCP would. It needs no privileges.
type network struct {
	ctx   context.Context
	nodes []*node

	mu      sync.Mutex
	changed chan struct{} // closed and replaced when a cut is healed
	cuts    map[direction]int
	resets  map[direction]int // a connection dies when this moves on
}

// A direction leads from one node to another. A client is nil.
type direction struct{ from, to *node }

func (w direction) back() direction { return direction{w.to, w.from} }

func newNetwork(t *testing.T, nodes []*node) *network {
	n := &network{ctx: t.Context(), nodes: nodes, changed: make(chan struct{}), cuts: map[direction]int{}, resets: map[direction]int{}}
	for _, to := range nodes {
		for _, port := range []int{to.port, to.port + 1} { // the second is for replication
			l, err := net.Listen("tcp", net.JoinHostPort(advertised, strconv.Itoa(port)))
			require.NoError(t, err)
			t.Cleanup(func() { _ = l.Close() })
			go func() {
				for {
					conn, err := l.Accept()
					if err != nil {
						return
					}
					go n.carry(conn, to, port)
				}
			}()
		}
	}
	return n
}

// cut returns what heals the ways. With reset, their connections do not survive it, and
// what was held up is lost.
func (n *network) cut(ways []direction, reset bool) (heal func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, w := range ways {
		n.cuts[w]++
	}
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, w := range ways {
			if n.cuts[w]--; reset {
				n.resets[w]++
			}
		}
		close(n.changed)
		n.changed = make(chan struct{})
	}
}

// pass waits until a way is open, and returns its count of resets, or -1 at the test's end.
func (n *network) pass(w direction) int {
	for {
		n.mu.Lock()
		open, resets, changed := n.cuts[w] == 0, n.resets[w], n.changed
		n.mu.Unlock()
		if open {
			return resets
		}
		select {
		case <-changed:
		case <-n.ctx.Done():
			return -1
		}
	}
}

func (n *network) carry(caller net.Conn, to *node, port int) {
	defer func() { _ = caller.Close() }()
	w := direction{to: to}
	if caller.RemoteAddr().(*net.TCPAddr).IP.String() != clients {
		if w.from = n.owner(caller); w.from == nil {
			return // it has hung up already
		}
	}
	out, back := n.pass(w), n.pass(w.back())
	server, err := net.Dial("tcp", net.JoinHostPort(bound, strconv.Itoa(port)))
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	ended := make(chan struct{}, 2)
	pump := func(from, to net.Conn, w direction, resets int) {
		defer func() { ended <- struct{}{} }()
		buf := make([]byte, 16<<10)
		for {
			size, err := from.Read(buf)
			if now := n.pass(w); now != resets || now < 0 || err != nil {
				return
			}
			_, _ = to.Write(buf[:size]) // the other pump sees that end go, and tells of it in its turn
		}
	}
	go pump(caller, server, w, out)
	go pump(server, caller, w.back(), back)
	<-ended
}

// owner finds the process that holds the other end of a connection.
func (n *network) owner(conn net.Conn) *node {
	ends := fmt.Sprintf(" 0100007F:%04X 0100007F:%04X ", conn.RemoteAddr().(*net.TCPAddr).Port, conn.LocalAddr().(*net.TCPAddr).Port)
	for range 3 { // the table can skip a row while it changes
		table, _ := os.ReadFile("/proc/net/tcp")
		_, row, _ := strings.Cut(string(table), ends)
		row, _, _ = strings.Cut(row, "\n")
		const inode = 6
		if columns := strings.Fields(row); len(columns) > inode {
			for _, candidate := range n.nodes {
				dir := fmt.Sprintf("/proc/%d/fd/", candidate.pid())
				files, _ := os.ReadDir(dir)
				for _, f := range files {
					if target, _ := os.Readlink(dir + f.Name()); target == "socket:["+columns[inode]+"]" {
						return candidate
					}
				}
			}
		}
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}

func dialAsClient(ctx context.Context, addr string) (net.Conn, error) {
	return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(clients)}}).DialContext(ctx, "tcp", addr)
}
