package appender

// Producers' batches. They are built by the caller, and wait without a goroutine.

import (
	"context"

	"github.com/goddard-mq/goddard/store"
)

const (
	// maxWaitingBytes limits the batches that wait to be safe. At the limit, Await blocks,
	// and so connections that send are not read.
	maxWaitingBytes = 32 << 20
	// waitingOverhead is what a waiting batch counts besides its records.
	waitingOverhead = 1 << 10
)

// A Term is the term as master in which a batch of sends is appended. It is taken
// before the append, so that no later master answers for this one's records.
type Term struct {
	appender   *Appender
	replicator Replicator
}

// A Waiter hears how a batch of sends fares.
type Waiter interface {
	// Blocked says that Await is about to block.
	Blocked()
	// Safe is called once: with nil, with store.ErrTimeout if the sync was late, or with
	// the error of the store or the Replicator. It must not block.
	Safe(error)
}

// Begin returns the current term, or why sends are refused: store.ErrFollowing if the
// broker is no master, and otherwise the Replicator's reason.
func (a *Appender) Begin() (Term, error) {
	replicator := a.target.Load().replicator
	if replicator == nil {
		return Term{}, store.ErrFollowing
	}
	return Term{a, replicator}, replicator.Ready()
}

// Append writes all of a batch or none of it.
func (t Term) Append(batch *store.Batch) error { return t.appender.cfg.Store.Append(batch) }

// Waits reports whether a batch may be written and not yet safe.
func (t Term) Waits() bool { return t.appender.waits(t.replicator) }

// Await tells w when a batch that has been appended is safe. extra is the bytes that w
// holds besides the batch.
func (t Term) Await(batch *store.Batch, extra int, w Waiter) {
	a, replicator := t.appender, t.replicator
	size := min(int64(batch.Size()+extra+waitingOverhead), maxWaitingBytes)
	if !a.waiting.TryAcquire(size) {
		w.Blocked()
		_ = a.waiting.Acquire(context.Background(), size) // every holder ends by its timeout
	}
	end := batch.End()
	done := func(err error) {
		w.Safe(err)
		a.waiting.Release(size)
	}
	if !a.cfg.SyncFlush {
		replicator.Await(end, done)
		return
	}
	a.cfg.Store.Await(store.Condition{Synced: end}, a.cfg.Timeout, func(err error) {
		if err == nil && replicator.Waits() {
			replicator.Await(end, done)
		} else {
			done(err)
		}
	})
}
