package role

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/ha"
	"github.com/goddard-mq/goddard/broker/internal/mailbox"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store"
)

const (
	mirrorPeriod = 3 * time.Second
	// mirrorGap is the least time between two copies of the metadata.
	mirrorGap = 200 * time.Millisecond
)

// A link is how a slave gets its master's log.
type link interface {
	Run(ctx context.Context)
	// Matches reports whether the log here is known to be a part of the master's.
	Matches() bool
	Status() body.HAStatus
}

// follower is the Follower of every mode. It copies the log through the mode's link, and
// the metadata through package mirror.
type follower struct {
	parts     *parts
	began     time.Time
	term      *Term
	link      link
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
	// topicsChanged tells the name servers of a copy. The mode may replace it before Run.
	topicsChanged func()

	// ahead holds from when the slave acts as master until the master has taken that
	// progress and registered. It belongs to the machine's goroutine.
	ahead bool
}

// newFollower returns one that lacks its link. A slave that is named by an id can be elected.
func newFollower(p *parts, term *Term, masterAddr string, self changes.Slave) *follower {
	f := &follower{parts: p, began: time.Now(), term: term, mirrorNow: make(chan struct{}, 1), subscribeNow: make(chan struct{}, 1)}
	f.extraRounds, f.topicsChanged = make(mailbox.Mailbox), p.Registrar.Prompt
	f.master.Store(&addresses{Addr: masterAddr})
	f.metadata = mirror.Follow(p.Metadata, f.exclusive)
	f.undeleter = f.metadata.Undeleter(term.Cut)
	p.Metadata.Backfill.Follow()
	f.subscriber = f.metadata.Subscribe(mirror.SubscriberConfig{
		Self: self, Wire: p.Wire, Master: f.masterAddr, Electable: self.Addr == "",
		TopicsChanged: func() { f.topicsChanged() }, Subscribed: func() { wakeup.Send(f.mirrorNow) },
	})
	return f
}

func (f *follower) useLink(l link) { f.link, f.metadata.LogMatches = l, l.Matches }

// followStream returns the follower of either of Java's streams. It completes stream, in which
// the mode has said how the master is found.
func followStream(p *parts, term *Term, masterAddr string, stream ha.SlaveConfig) *follower {
	elected, self := stream.Epochs != nil, changes.Slave{ID: stream.ID}
	if !elected {
		self.Addr = p.Addr()
	}
	f := newFollower(p, term, masterAddr, self)
	stream.Dial, stream.Locate = p.Wire.Dial, f.greeting(stream.Locate, elected)
	stream.Cut = func(offset int64) error { return f.cut(offset, func() error { return nil }) }
	stream.Begin = func(offset int64) error { return f.beginStream(offset, elected) }
	f.useLink(ha.NewSlave(stream))
	return f
}

// greeting adds to locate what a slave must do before each link.
func (f *follower) greeting(locate func(context.Context) (string, error), elected bool) func(context.Context) (string, error) {
	return f.undeleting(f.announcing(locate, elected))
}

// cut shortens the log to an offset, and runs then before the services start again.
func (f *follower) cut(offset int64, then func() error) error {
	p := f.parts
	return f.term.Cut(func() error {
		if err := p.Services.Rewind(offset); err != nil {
			return err
		}
		defer wakeup.Send(f.subscribeNow) // the logs no longer differ
		defer p.Deletions.Cut()
		defer p.Metadata.Backfill.Cut()
		err := p.Store.Truncate(offset)
		if err = errors.Join(err, p.Progress.TakeBack()); err != nil {
			return err
		}
		return then()
	})
}

// queueEnds asks the master where its queues stood at the offset at which the log here is to start.
// A Java leader's address takes a while to find, and the log does not wait for ever.
func (f *follower) queueEnds(logOffset int64) ([]store.QueueEnd, error) {
	if logOffset == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(f.term.ctx, announcePatience)
	defer cancel()
	for f.masterAddr() == "" && pause(ctx, firstLookUp) {
	}
	switch addr := f.masterAddr(); {
	case addr != "":
		return f.subscriber.QueueEnds(f.term.ctx, addr, logOffset)
	case time.Since(f.began) < progressPatience:
		return nil, errNoMaster
	}
	f.parts.Log.Warn("the master's address is not known, so a queue whose messages have all expired may begin again at offset 0 when this broker leads")
	return nil, nil
}

// beginStream is for a log that starts in the middle of the master's. A slave that nobody will
// elect may know only the master's replication port, so it goes on in any case.
func (f *follower) beginStream(offset int64, elected bool) error {
	ends, err := f.queueEnds(offset)
	switch {
	case err != nil && elected:
		return err
	case err != nil:
		f.parts.Log.Warn("cannot ask the master where its queues stand; one that gets no new message begins again at offset 0 if this broker is made the master", "cause", err)
	}
	return f.parts.Store.BeginCopyAt(offset, ends)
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
	running.Go(func() { f.link.Run(ctx) })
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
			f.parts.Log.Warn("cannot copy the master's metadata; trying until it works", "cause", err)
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
	if addr := f.master.Load().Addr; addr != f.parts.Addr() {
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
		f.topicsChanged()
	}
	if err != nil {
		return err
	}
	return f.undeleter.Run(ctx, addr)
}

// Copied implements Follower. It has a topic that is new to this slave looked up at once.
func (f *follower) Copied(ends []store.QueueEnd) {
	for _, end := range ends {
		if _, known := f.parts.Topics.Get(end.Topic); !known && !f.parts.Topics.IsSystem(end.Topic) {
			wakeup.Send(f.mirrorNow)
		}
	}
}

// Status implements Follower.
func (f *follower) Status() body.HAStatus { return f.link.Status() }
