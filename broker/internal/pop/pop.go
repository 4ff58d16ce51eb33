// Package pop owns messages that are popped: taken by one member of a group, hidden
// from the others for a while, and brought back unless acknowledged in time.
//
// A group's consumer offset is the next message to pop. What lies before it and is
// still in flight is in the ledger, or for ordered pops in consumerOrderInfo.json.
//
// Locks are taken in this order: a group's, the ledger's or the order table's, the
// waiters'.
package pop

import (
	"context"
	"errors"
	"hash/maphash"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/reader"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/longlock"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Config is what pops work with.
type Config struct {
	Settings *conf.Broker
	FS       vfs.FS
	Log      *slog.Logger
	Host     netip.AddrPort
	Store    *store.Store
	Clock    *clock.Clock
	Meters   *rate.Meters
	Appender *appender.Appender
	Reader   *reader.Reader
	Relay    *relay.Relay
	Waiters  *waiters.Pops
	Offsets  *offsets.Table
	Progress *progress.Table
	Topics   *topics.Table
	Skips    *skips.Counter
	HasGroup func(name string) bool
	Wheel    Wheel
	// EnsureTopic creates a retry topic, unless it exists.
	EnsureTopic func(name string) error
	// Postpone readdresses a record to the timer wheel, unless it is due.
	Postpone func(record *message.Record, wait time.Duration)
}

// Pops is the state of every POP consumer.
type Pops struct {
	cfg             Config
	ledger          *ledger
	orders          *orders
	nextReviveQueue atomic.Uint32
	floor           atomic.Int64 // the log before this offset is about to be deleted
	remote          Remote
	remoteFailedAt  int64 // in steady time; it belongs to Run
	following       atomic.Bool

	seed   maphash.Seed
	groups [256]longlock.Mutex // held from reading a group's offset to moving it
}

// Open loads the pops that are in flight.
func Open(cfg Config) (_ *Pops, err error) {
	p := &Pops{cfg: cfg, seed: maphash.MakeSeed()}
	p.ledger, err = openLedger(&p.cfg)
	if err != nil {
		return nil, err
	}
	p.orders, err = openOrders(&p.cfg)
	return p, err
}

func (p *Pops) lock(group string) (unlock func()) {
	mu := &p.groups[maphash.String(p.seed, group)%uint64(len(p.groups))]
	mu.Lock()
	return mu.Unlock
}

// awaitTakes returns once the pops that are under way have ended.
func (p *Pops) awaitTakes() {
	for i := range p.groups {
		p.groups[i].Lock()
		p.groups[i].Unlock() //nolint:staticcheck // a barrier
	}
}

// Grew takes the queues that have more messages, and wakes Run if one is of the revive
// topic. It does not block.
func (p *Pops) Grew(ends []store.QueueEnd) {
	for _, end := range ends {
		if end.Topic == p.ledger.topic {
			p.ledger.wakeReviver()
		}
	}
}

// Run brings messages back as they fall due, until ctx ends.
func (p *Pops) Run(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var finding sync.WaitGroup
	defer finding.Wait()
	finding.Go(func() { p.findParked(ctx) })
	for {
		select {
		case <-ctx.Done():
			if err := p.ledger.moveAllToWheel(); err != nil {
				p.cfg.Log.Warn("long pops were left in the revive topic, where they would hold up Java's", "error", err)
			}
			return nil
		case <-p.ledger.grew:
		case <-timer.C:
		}
		timer.Reset(p.revive())
	}
}

// Reload forgets all but what is stored, for a new role. Run must not be running.
//
// A slave is not told of ordered pops, so what it knew of them would go stale. They end on disk
// too, or a restart would bring them back, to block their queues and to take acks for offsets
// that have been reset or cut since.
func (p *Pops) Reload(following bool) error {
	p.following.Store(following)
	if following {
		p.awaitTakes()
		p.orders.remove(func(Place) bool { return true })
		if err := p.Flush(); err != nil { // the periodic flush tries again
			p.cfg.Log.Error("cannot save the end of ordered pops", "error", err)
		}
	}
	return p.ledger.load(following)
}

// Flush saves the state of ordered pops. The rest is in the log and the offsets.
func (p *Pops) Flush() error { return p.orders.flush() }

// Close ends the timers, and flushes.
func (p *Pops) Close() error {
	p.orders.stop()
	return p.Flush()
}

// Reset runs reset, which moves a group's offsets in some queues, between pops.
// As in Java, ordered pops start afresh, and other messages in flight still return.
func (p *Pops) Reset(key offsets.Key, targets map[int32]int64, reset func() error) error {
	defer p.cfg.Waiters.WakeGroup(key)
	defer p.lock(key.Group)()
	p.orders.remove(func(at Place) bool {
		_, isReset := targets[at.Queue]
		return isReset && at.Key == key
	})
	return errors.Join(p.Flush(), reset())
}

// Forget drops what is in flight for the topics and groups that match.
func (p *Pops) Forget(match func(offsets.Key) bool) error {
	p.orders.remove(func(at Place) bool { return match(at.Key) })
	dropped, err := p.ledger.forget(match)
	for key, count := range dropped {
		if !p.hasTopic(key.Topic) || !p.hasTopic(Origin(key)) { // or else it is the group that has gone
			p.skip(key, skips.Deleted, count)
		}
	}
	return errors.Join(err, p.Flush())
}

// Place is a group's reading of a queue.
type Place struct {
	offsets.Key
	Queue int32
}

func (at Place) queueID() store.QueueID { return store.QueueID{Topic: at.Topic, Queue: at.Queue} }

// deadline adds two numbers of milliseconds that a peer chose, without overflow.
func deadline(start, wait int64) int64 {
	const farthest = 1 << 50
	return min(max(start, 0), farthest) + min(max(wait, 0), farthest)
}
