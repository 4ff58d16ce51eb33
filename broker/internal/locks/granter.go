package locks

import (
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store"
)

// A request that waits for other brokers counts as waitBytes, and its queues as leases.
const (
	waitBytes       = 16 << 10
	maxWaitingBytes = 64 << 20
)

// ErrNotGranting refuses a client that should ask another broker of the group.
var ErrNotGranting = errors.New("this broker is not the master, or may have been replaced, so it keeps no queue locks for clients")

// A Term is an elected master's stay in its role.
type Term interface {
	// Fenced reports whether the master may have been replaced.
	Fenced() bool
	// Confirmed waits until no failover will cut the log back before end.
	Confirmed(end int64) error
}

// Config is what a Granter needs.
type Config struct {
	Settings *conf.Broker
	Addr     func() string // the broker's, as name servers have it
	Host     netip.AddrPort
	Log      *slog.Logger
	Clock    *clock.Clock
	Table    *Table
	Store    *store.Store
	Appender *appender.Appender
	Relay    *relay.Relay
	Peers    Peers
	// Term returns nil unless the broker is the master.
	Term func() Term
}

// A Granter answers requests for queue locks, so that two consumers do not hold one queue
// when another broker takes over. A client believes in its lock for 30 s, whatever its
// broker forgets, and a renewal looks like any other request. So the next broker has to
// know the holder before the holder gets its answer. It learns in two ways, and a grant
// waits for each that applies:
//
//   - An elected master appends every grant, renewal and release to its log,
//     and answers a grant once the record is confirmed. An elected broker replays the
//     records that are younger than a lease. A master that has been replaced cannot get a
//     record confirmed, so it grants nothing even before it learns of the election. See log.go.
//   - With lockInStrictMode, in any mode, the broker passes the request on to the rest of
//     its group, and grants what a majority of totalReplicas grants. This is Java's protocol,
//     and the only one that a Java broker takes part in. See quorum.go.
//
// A request that is marked onlyThisBroker is another broker's, and asks for a vote in that
// protocol. It is served from the table in any role. For the same reason the table outlasts
// a change of role: a former master's leases are its votes.
type Granter struct {
	cfg     Config
	waiting *semaphore.Weighted
	members atomic.Pointer[map[int64]string] // as the name servers last listed them, or nil

	// mu is held from a change of the table until it has its place in the log and in the
	// line of each peer, so that all see the changes in one order. It is taken before the table's.
	mu    sync.Mutex
	lines map[line]chan struct{}
}

// NewGranter returns a Granter, which needs Run.
func NewGranter(cfg Config) *Granter {
	return &Granter{cfg: cfg, waiting: semaphore.NewWeighted(maxWaitingBytes), lines: map[line]chan struct{}{}}
}

// admit says whether this broker serves clients. It returns a term only where the master is elected.
func (g *Granter) admit() (Term, error) {
	if !g.cfg.Settings.ElectsMaster() {
		if g.mayAct() && g.isOutranked() {
			return nil, ErrNotGranting
		}
		return nil, nil
	}
	term := g.cfg.Term()
	if term == nil || term.Fenced() {
		return nil, ErrNotGranting
	}
	return term, nil
}

// Lock grants or renews those of some queues that no other member holds. It does not wait.
// Unless it fails, it calls done once, perhaps before it returns.
func (g *Granter) Lock(req *body.LockRequest, done func([]body.MessageQueue, error)) (err error) {
	var term Term
	if !req.OnlyThisBroker {
		term, err = g.admit()
		if err != nil {
			return err
		}
	}
	if req.OnlyThisBroker || term == nil && g.quorum() == 1 {
		granted, err := g.cfg.Table.lock(req.Group, req.ClientID, req.Queues, false)
		if err == nil {
			done(granted.queues, nil)
		}
		return err
	}
	weight := weightOf(req)
	if !g.waiting.TryAcquire(weight) {
		return protocol.Errorf(protocol.SystemBusy, "the lock requests that wait for other brokers would pass their limit of %d MiB", maxWaitingBytes>>20)
	}
	p, err := g.begin(req, term)
	if err != nil {
		g.waiting.Release(weight)
		return err
	}
	go func() {
		defer g.waiting.Release(weight)
		done(g.finish(p))
		p.votes.calls.Wait()
	}()
	return nil
}

func weightOf(req *body.LockRequest) int64 {
	weight := waitBytes
	for _, queue := range req.Queues {
		weight += size(req.Group, req.ClientID, queue)
	}
	return int64(weight)
}

// pending is a grant of the table's, of which other brokers have still to hear.
type pending struct {
	grant
	term   Term  // or nil
	logEnd int64 // after its records
	votes  *poll
}

func (g *Granter) begin(req *body.LockRequest, term Term) (_ *pending, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := &pending{term: term}
	p.grant, err = g.cfg.Table.lock(req.Group, req.ClientID, req.Queues, term != nil)
	if err != nil {
		return nil, err
	}
	if term != nil {
		if err := g.log(lockTag, req.Group, req.ClientID, p.queues); err != nil {
			g.cfg.Table.revoke(&p.grant, p.fresh)
			return nil, err
		}
		p.logEnd = g.cfg.Store.End()
	}
	p.votes = g.askPeers(req.Group, req.ClientID, p.queues, g.cfg.Peers.Lock)
	return p, nil
}

// finish waits for the other brokers, and returns what the client may be told.
func (g *Granter) finish(p *pending) ([]body.MessageQueue, error) {
	if len(p.queues) == 0 {
		return nil, nil
	}
	votes := p.votes.count(len(p.queues), g.quorum()-1)
	isLost := func(queue body.MessageQueue) bool { return 1+votes[queue] < g.quorum() }
	// A queue that was free here and is taken elsewhere must stay free for its holder's renewal.
	g.takeBack(p, slices.DeleteFunc(p.fresh, func(queue body.MessageQueue) bool { return !isLost(queue) }))
	if p.term != nil {
		if err := g.awaitLog(p); err != nil {
			return nil, protocol.Errorf(protocol.ServiceNotAvailable, "the queue locks would not outlast a failover: %v", err)
		}
	}
	return slices.DeleteFunc(slices.Clone(p.queues), isLost), nil
}

func (g *Granter) takeBack(p *pending, queues []body.MessageQueue) {
	g.mu.Lock()
	defer g.mu.Unlock()
	revoked := g.cfg.Table.revoke(&p.grant, queues)
	if p.term != nil {
		_ = g.log(unlockTag, p.group, p.client, revoked) // without the record, the next master lets the leases run out
	}
}

// Unlock gives up those of some queues that the client holds. It does not wait: a broker
// that never hears of it lets the leases run out.
func (g *Granter) Unlock(req *body.LockRequest) error {
	if req.OnlyThisBroker {
		g.cfg.Table.unlock(req.Group, req.ClientID, req.Queues)
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	released := g.cfg.Table.unlock(req.Group, req.ClientID, req.Queues)
	g.releaseOnPeers(req)
	if !g.cfg.Settings.ElectsMaster() {
		return nil
	}
	if g.cfg.Term() == nil {
		return ErrNotGranting
	}
	return g.log(unlockTag, req.Group, req.ClientID, released)
}
