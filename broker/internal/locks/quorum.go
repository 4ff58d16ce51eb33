package locks

// lockInStrictMode, and what the name servers say of the rest of the group.

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/body"
)

const (
	// peerPatience is how long Java waits for another broker's vote.
	peerPatience = time.Second
	// maxPeers limits the brokers that are asked, whatever a name server lists.
	maxPeers = 64
)

// Peers is the other brokers of the group.
type Peers interface {
	// Members returns the addresses of the group's brokers by id.
	Members(ctx context.Context) (map[int64]string, error)
	Lock(ctx context.Context, addr string, req *body.LockRequest) ([]body.MessageQueue, error)
	Unlock(ctx context.Context, addr string, req *body.LockRequest) error
}

// quorum returns how many brokers must grant a lock, this one included.
func (g *Granter) quorum() int {
	if !g.cfg.Settings.LockInStrictMode {
		return 1
	}
	return g.cfg.Settings.TotalReplicas/2 + 1
}

// mayAct reports whether this is a slave that name servers may give to clients as their master.
func (g *Granter) mayAct() bool {
	s := g.cfg.Settings
	return s.EnableSlaveActingMaster && s.BrokerRole == conf.Slave && !s.EnableControllerMode
}

// isOutranked reports whether the group has a broker with a lower id, which clients with a fresh route ask.
func (g *Granter) isOutranked() bool {
	members := g.members.Load()
	return members != nil && slices.Min(slices.Collect(maps.Keys(*members))) < g.cfg.Settings.BrokerID
}

// Run follows the group's members, if locks depend on them, until ctx ends. While no name
// server answers, the last list stands.
func (g *Granter) Run(ctx context.Context) {
	if g.quorum() == 1 && !g.mayAct() {
		return
	}
	for {
		if members, err := g.cfg.Peers.Members(ctx); err == nil && len(members) > 0 {
			g.members.Store(&members)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(g.cfg.Settings.SyncBrokerMemberGroupPeriod):
		}
	}
}

// peers returns the brokers that vote. One whose role is changing may be listed under two ids.
func (g *Granter) peers() []string {
	members := g.members.Load()
	if members == nil || g.quorum() == 1 {
		return nil
	}
	addrs := slices.Compact(slices.Sorted(maps.Values(*members)))
	addrs = slices.DeleteFunc(addrs, func(addr string) bool { return addr == g.cfg.Addr() })
	return addrs[:min(len(addrs), maxPeers)]
}

// A line is one consumer group's requests to one peer. Each is sent when the one before it
// has been answered, since a release that arrived late would take back a later vote.
type line struct{ addr, group string }

// A poll is one request on its way to all the peers.
type poll struct {
	answers chan []body.MessageQueue // takes one from each peer, which is nil if the peer failed
	calls   sync.WaitGroup
}

type peerCall func(ctx context.Context, addr string, req *body.LockRequest) ([]body.MessageQueue, error)

// askPeers does not wait. g.mu is held.
func (g *Granter) askPeers(group, client string, queues []body.MessageQueue, call peerCall) *poll {
	if len(queues) == 0 {
		return new(poll)
	}
	req := &body.LockRequest{Group: group, ClientID: client, Queues: queues, OnlyThisBroker: true}
	peers := g.peers()
	p := &poll{answers: make(chan []body.MessageQueue, len(peers))}
	for _, addr := range peers {
		in, answered := line{addr, group}, make(chan struct{})
		before := g.lines[in]
		g.lines[in] = answered
		p.calls.Go(func() {
			defer g.leave(in, answered)
			ctx, cancel := context.WithTimeout(context.Background(), peerPatience)
			defer cancel()
			if before != nil {
				<-before // whose time runs out first
			}
			granted, err := call(ctx, addr, req)
			if err != nil {
				g.cfg.Log.Debug("a broker of the group did not answer a request about queue locks", "broker", addr, "error", err)
				granted = nil
			}
			p.answers <- slices.DeleteFunc(granted, outside(queues))
		})
	}
	return p
}

// outside returns a test that passes each of some queues once, and picks all else. A peer's
// answer thus has one vote for a queue at most.
func outside(queues []body.MessageQueue) func(body.MessageQueue) bool {
	left := make(map[body.MessageQueue]bool, len(queues))
	for _, queue := range queues {
		left[queue] = true
	}
	return func(queue body.MessageQueue) bool {
		isLeft := left[queue]
		delete(left, queue)
		return !isLeft
	}
}

func (g *Granter) leave(in line, answered chan struct{}) {
	close(answered)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lines[in] == answered {
		delete(g.lines, in)
	}
}

// count returns the peers' votes. It stops waiting once all the queues have enough, because
// a client's patience is no longer than that with a peer that is down.
func (p *poll) count(queues, enough int) map[body.MessageQueue]int {
	votes := map[body.MessageQueue]int{}
	for answered, won := 0, 0; answered < cap(p.answers) && won < queues; answered++ {
		for _, queue := range <-p.answers {
			votes[queue]++
			if votes[queue] == enough {
				won++
			}
		}
	}
	return votes
}

// releaseOnPeers does nothing while too many requests wait. g.mu is held.
func (g *Granter) releaseOnPeers(req *body.LockRequest) {
	weight := weightOf(req)
	if g.quorum() == 1 || !g.waiting.TryAcquire(weight) {
		return
	}
	p := g.askPeers(req.Group, req.ClientID, req.Queues, func(ctx context.Context, addr string, req *body.LockRequest) ([]body.MessageQueue, error) {
		return nil, g.cfg.Peers.Unlock(ctx, addr, req)
	})
	go func() {
		defer g.waiting.Release(weight)
		p.calls.Wait()
	}()
}
