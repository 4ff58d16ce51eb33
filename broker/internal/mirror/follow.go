package mirror

import (
	"context"
	"errors"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// logPatience is how long one round waits for the log to reach the progress that it has fetched.
const logPatience = time.Second

// Follower is a slave's copying of its master. One goroutine uses it.
type Follower struct {
	Broker
	// exclusive runs a change to the progress, unless the slave is working on that itself.
	exclusive func(change func() error) error

	conn    *remoting.Conn
	pending *progress
	copied  body.Offsets // this slave's, at its start or when it last adopted the master's
	away    bool         // the master has been out of reach since
}

// Follow returns a Follower. It takes the offsets that are here now for copies.
func Follow(b Broker, exclusive func(change func() error) error) *Follower {
	return &Follower{Broker: b, exclusive: exclusive, copied: b.Offsets.All().Offsets}
}

// Round copies once from the master at addr, and reports whether the topics changed.
func (f *Follower) Round(ctx context.Context, addr string) (topicsChanged bool, err error) {
	dialling, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	conn, err := f.Client.Conn(dialling, addr)
	if conn != f.conn || err != nil {
		f.conn, f.pending, f.away = conn, nil, true
	}
	if err != nil {
		return false, err
	}
	master := peer{&f.Broker, addr}
	topicsChanged, err = master.copyTopics(ctx)
	if err = errors.Join(err, master.copyGroups(ctx), master.copyModes(ctx)); err == nil && f.pending == nil {
		f.pending, err = master.progress(ctx)
	}
	if err != nil {
		f.pending, f.away = nil, true
		return topicsChanged, err
	}
	for deadline := time.Now().Add(logPatience); f.Store.End() < f.pending.logEnd; time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return topicsChanged, nil // the next round looks again
		}
	}
	got := f.pending
	f.pending = nil
	return topicsChanged, f.exclusive(func() error { return f.adopt(ctx, master, got) })
}

// commit is an offset that consumers gave this slave while the master was away.
type commit struct {
	offsets.Key
	queue  int32
	offset int64
}

func (f *Follower) adopt(ctx context.Context, master peer, got *progress) error {
	// The master may not have these at all, if it was killed before it saved them.
	var own []commit
	if f.away {
		for name, queues := range f.Offsets.All().Offsets {
			for queue, ours := range queues {
				theirs, has := got.offsets.Offsets[name][queue]
				if was, had := f.copied[name][queue]; (!had || ours != was) && (!has || ours > theirs) {
					own = append(own, commit{offsets.ParseKey(name), queue, ours})
					delete(got.offsets.Offsets[name], queue)
				}
			}
		}
	}
	f.Offsets.Merge(&got.offsets, func(_ offsets.Key, _ int32, _, theirs int64) int64 { return theirs })
	// A Java master does not ask for them.
	for _, c := range own {
		h := header.UpdateConsumerOffset{Topic: c.Topic, Group: c.Group, Queue: header.Some(c.queue), Offset: header.Some(c.offset)}
		if _, err := master.call(ctx, protocol.UpdateConsumerOffset, &h); err != nil {
			if _, refused := errors.AsType[*protocol.Error](err); !refused {
				return err
			}
			f.Log.Warn("the master refused an offset that was committed here while it was away", "error", err)
		}
	}
	f.copied, f.away = f.Offsets.All().Offsets, false
	if got.timers.Checkpoint != nil {
		if err := f.Timers.Adopt(got.timers); err != nil {
			return err
		}
	}
	return f.Delays.Adopt(&got.delays)
}
