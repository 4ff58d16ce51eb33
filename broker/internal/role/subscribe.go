package role

// A slave's copying of metadata by change.

import (
	"context"
	"errors"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/internal/wakeup"
)

// announcePatience bounds what a master's main port can add to a link in the fixed mode.
const announcePatience = time.Second

// Failed polls are repeated at intervals in this range.
const firstResubscribe, lastResubscribe = 20 * time.Millisecond, time.Second

var errNoMaster = errors.New("this slave knows of no master")

// copyChanges runs for the term. While the master gives only whole tables, it leaves them to the rounds.
func (f *follower) copyChanges(ctx context.Context) {
	for retry, complaint := firstResubscribe, ""; ; retry = min(2*retry, lastResubscribe) {
		var worked bool
		var again <-chan time.Time
		err := errNoMaster
		if addr := f.masterAddr(); addr != "" {
			worked, err = f.subscriber.Run(ctx, addr)
		}
		if worked {
			retry, complaint = firstResubscribe, ""
		}
		switch {
		case errors.Is(err, mirror.ErrWholeTables):
			wakeup.Send(f.mirrorNow)
		case errors.Is(err, errNoMaster):
		case err != nil && ctx.Err() == nil && retry == lastResubscribe && err.Error() != complaint:
			complaint = err.Error()
			f.parts.Log.Warn("cannot copy the changes to the master's metadata; trying until it works", "cause", err)
			fallthrough
		default:
			again = time.After(retry)
		}
		select {
		case <-ctx.Done():
			return
		case <-f.subscribeNow:
		case <-again:
		}
	}
}

// announcing has the master hear of the subscription before each link for the log, or it
// would take this slave for Java's and not wait for its metadata. Under a controller, where
// that could get the slave elected, there is no link without it.
func (f *follower) announcing(locate func(context.Context) (string, error), required bool) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		haAddr, err := locate(ctx)
		addr := f.masterAddr()
		if err != nil || addr == "" {
			return haAddr, err
		}
		if !required { // the link must not wait long for an address that it does not need
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, announcePatience)
			defer cancel()
		}
		switch err := f.subscriber.Announce(ctx, addr); {
		case err == nil:
			wakeup.Send(f.subscribeNow)
		case required && !errors.Is(err, mirror.ErrWholeTables):
			return "", err
		}
		return haAddr, nil
	}
}
