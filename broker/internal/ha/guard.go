package ha

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	// registerPatience is how long an unknown peer waits for word of it. With
	// enableSlaveActingMaster, Java's slave registers only once it is connected.
	registerPatience = 3 * time.Second
	// lookupGap is the least time between two look-ups of the group.
	lookupGap = 500 * time.Millisecond
	// memberLife is how long an address is believed without another look-up.
	memberLife = time.Minute
	// maxKnown limits the addresses that a Guard remembers.
	maxKnown = 1024
)

// A Guard decides who may copy the log. Neither of Java's streams carries a
// credential, so it goes by a connection's source address.
//
// A peer passes at once if it is listed, or was found in the group within memberLife.
// Any other waits, unread, while the group is looked up again. All who wait share
// those look-ups, so strangers cannot make the broker flood its name servers. While
// no look-up succeeds, the addresses that were found last stay good.
type Guard struct {
	log     *slog.Logger
	listed  func(netip.Addr) bool
	members func(context.Context) ([]netip.Addr, error)

	turn     chan struct{} // holds an element through a look-up, and guards the next two
	lookedAt time.Time
	failure  error

	mu    sync.Mutex
	known map[netip.Addr]time.Time // when each was last found; see ThisHost
}

// ThisHost stands, among a group's addresses, for a broker on this machine. Its
// connections come from whichever address they are made to.
func ThisHost() netip.Addr { return netip.Addr{} }

// NewGuard takes the test for the addresses that are always allowed, and the look-up
// of those of the group's other brokers. The look-up fails if nobody answers.
func NewGuard(log *slog.Logger, listed func(netip.Addr) bool, members func(context.Context) ([]netip.Addr, error)) *Guard {
	return &Guard{log: log, listed: listed, members: members, turn: make(chan struct{}, 1), known: map[netip.Addr]time.Time{}}
}

// Add notes addresses of the group's brokers.
func (g *Guard) Add(addrs ...netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.known) >= maxKnown {
		g.expire()
	}
	for _, addr := range addrs {
		addr = bare(addr)
		if _, known := g.known[addr]; known || len(g.known) < maxKnown {
			g.known[addr] = time.Now()
		}
	}
}

// expire runs under mu.
func (g *Guard) expire() {
	maps.DeleteFunc(g.known, func(_ netip.Addr, found time.Time) bool { return time.Since(found) > memberLife })
}

// ends are the addresses of a connection.
type ends struct{ remote, local netip.Addr }

func endsOf(conn net.Conn) ends {
	hostOf := func(addr net.Addr) netip.Addr {
		parsed, _ := netip.ParseAddrPort(addr.String())
		return bare(parsed.Addr())
	}
	return ends{hostOf(conn.RemoteAddr()), hostOf(conn.LocalAddr())}
}

func bare(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// Admit reports whether a connection may copy the log, and logs a refusal. It may wait.
func (g *Guard) Admit(ctx context.Context, remote, local netip.Addr) bool {
	conn := ends{bare(remote), bare(local)}
	if g.knows(conn, memberLife) {
		return true
	}
	err := g.await(ctx, conn)
	if err != nil && ctx.Err() == nil {
		g.logRefusal(conn.remote, remote, err)
	}
	return err == nil
}

// knows reports whether a peer is listed, or was found in the group at most age ago.
func (g *Guard) knows(conn ends, age time.Duration) bool {
	peer := conn.remote
	if !peer.IsValid() {
		return false
	}
	if g.listed(peer) {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	has := func(addr netip.Addr) bool {
		found, known := g.known[addr]
		return known && time.Since(found) <= age
	}
	return has(peer) || peer == conn.local && has(ThisHost())
}

// await returns nil once a peer turns out to be in the group.
func (g *Guard) await(ctx context.Context, conn ends) error {
	for began := time.Now(); ; {
		err := g.lookUp(ctx)
		switch {
		case g.knows(conn, memberLife), err != nil && g.knows(conn, math.MaxInt64):
			return nil
		case time.Since(began) < registerPatience:
		case err != nil:
			return fmt.Errorf("cannot look up the group's brokers: %w", err)
		default:
			return errors.New("no broker of the group is known at that address")
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lookupGap):
		}
	}
}

// lookUp returns the outcome of a look-up that ended within lookupGap.
func (g *Guard) lookUp(ctx context.Context) error {
	g.turn <- struct{}{}
	defer func() { <-g.turn }()
	if time.Since(g.lookedAt) < lookupGap {
		return g.failure
	}
	addrs, err := g.members(ctx)
	g.lookedAt, g.failure = time.Now(), err
	if err == nil {
		g.mu.Lock()
		g.expire()
		g.mu.Unlock()
	}
	g.Add(addrs...)
	return err
}

func (g *Guard) refuse(conn net.Conn, cause error) {
	g.logRefusal(endsOf(conn).remote, conn.RemoteAddr(), cause)
	_ = conn.Close() // nothing was written
}

func (g *Guard) logRefusal(host netip.Addr, peer fmt.Stringer, cause error) {
	g.log.Warn("a connection to the replication port was refused; if it is a slave, add this line to the config file, or its address to that line",
		"line", "haAllowedAddresses="+host.String(), "peer", peer, "cause", cause)
}
