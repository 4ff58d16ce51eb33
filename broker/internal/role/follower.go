package role

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/ha"
	"github.com/goddard-mq/goddard/broker/internal/mailbox"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/registrar"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store"
)

const (
	mirrorPeriod = 3 * time.Second
	// mirrorGap is the least time between two copies of the metadata.
	mirrorGap = 200 * time.Millisecond
)

// follower is the Follower of both of Java's streams. It copies the log through
// package ha, and the metadata through package mirror.
type follower struct {
	log       *slog.Logger
	topics    *topics.Table
	registrar *registrar.Registrar
	ownAddr   func() string
	term      *Term
	slave     *ha.Slave
	metadata  *mirror.Follower
	master    atomic.Pointer[addresses]
	mirrorNow chan struct{}
	// extraRounds runs them on the goroutine that makes the others.
	extraRounds mailbox.Mailbox

	undeleter    *mirror.Undeleter
	subscriber   *mirror.Subscriber
	subscribeNow chan struct{}

	// The mode sets these before Run. beside runs for the term, and afterRound after each
	// copy of the metadata. Either may be nil.
	beside     func(context.Context)
	afterRound func()

	// ahead holds from when the slave acts as master until the master has taken that
	// progress and registered. It belongs to the machine's goroutine.
	ahead bool
}

// newFollower completes link, in which the mode has said how the master is found.
func newFollower(p *parts, term *Term, masterAddr string, link ha.SlaveConfig) *follower {
	f := &follower{log: p.Log, topics: p.Topics, registrar: p.Registrar, ownAddr: p.Addr, term: term, mirrorNow: make(chan struct{}, 1)}
	f.extraRounds = make(mailbox.Mailbox)
	f.master.Store(&addresses{Addr: masterAddr})
	f.metadata = mirror.Follow(p.Metadata, f.exclusive)
	f.undeleter = f.metadata.Undeleter(term.Cut)
	p.Metadata.Backfill.Follow()
	elected, self := link.Epochs != nil, changes.Slave{ID: link.ID}
	if !elected {
		self.Addr = p.Addr()
	}
	f.subscribeNow = make(chan struct{}, 1)
	f.subscriber = f.metadata.Subscribe(mirror.SubscriberConfig{
		Self: self, Wire: p.Wire, Master: f.masterAddr, Electable: elected,
		TopicsChanged: p.Registrar.Prompt, Subscribed: func() { signal(f.mirrorNow) },
	})
	link.Dial, link.Locate = p.Wire.Dial, f.undeleting(f.announcing(link.Locate, elected))
	link.Cut = func(offset int64) error {
		return term.Cut(func() error {
			if err := p.Services.Rewind(offset); err != nil {
				return err
			}
			defer signal(f.subscribeNow) // the logs no longer differ
			defer p.Deletions.Cut()
			defer p.Metadata.Backfill.Follow()
			return errors.Join(p.Store.Truncate(offset), p.Progress.TakeBack())
		})
	}
	f.slave = ha.NewSlave(link)
	f.metadata.LogMatches = f.slave.Matches
	return f
}

// exclusive implements [mirror.Exclusive].
func (f *follower) exclusive(change func(ahead bool) error) error {
	return f.term.Exclusive(func() error { return change(f.ahead) })
}

// Run implements Follower.
func (f *follower) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer f.subscriber.Close()
	defer running.Wait()
	running.Go(func() { f.copyChanges(ctx) })
	running.Go(func() { f.slave.Run(ctx) })
	if f.beside != nil {
		running.Go(func() { f.beside(ctx) })
	}
	f.copyMetadata(ctx)
}

func (f *follower) copyMetadata(ctx context.Context) {
	for complaint := ""; ; {
		if err := f.round(ctx); err == nil {
			complaint = ""
		} else if ctx.Err() == nil && err.Error() != complaint {
			complaint = err.Error()
			f.log.Warn("cannot copy the master's metadata; trying until it works", "cause", err)
		}
		if f.afterRound != nil {
			f.afterRound()
		}
		if !f.rest(ctx, mirrorGap, nil) || !f.rest(ctx, mirrorPeriod-mirrorGap, f.mirrorNow) {
			return
		}
	}
}

// masterAddr returns "" unless another broker is known to be the master.
func (f *follower) masterAddr() string {
	if addr := f.master.Load().Addr; addr != f.ownAddr() {
		return addr
	}
	return ""
}

func (f *follower) round(ctx context.Context) error {
	addr := f.masterAddr()
	if addr == "" {
		return nil
	}
	topicsChanged, err := f.metadata.Round(ctx, addr)
	if topicsChanged {
		f.registrar.Prompt()
	}
	if err != nil {
		return err
	}
	return f.undeleter.Run(ctx, addr)
}

// Copied implements Follower. It has a topic that is new to this slave looked up at once.
func (f *follower) Copied(ends []store.QueueEnd) {
	for _, end := range ends {
		if _, known := f.topics.Get(end.Topic); !known && !f.topics.IsSystem(end.Topic) {
			signal(f.mirrorNow)
		}
	}
}

// Status implements Follower.
func (f *follower) Status() body.HAStatus { return f.slave.Status() }
