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

// A Wait is one batch's wait to be safe. The zero value is ready. One that is used again,
// from when its Waiter has been told, allocates nothing.
type Wait struct {
	term      Term
	waiter    Waiter
	end, size int64
	// These are its methods synced and done, which are bound only once.
	onSynced, onDone func(error)
}

// Await tells waiter when a batch that has been appended is safe. extra is the bytes
// that waiter holds besides the batch.
func (t Term) Await(w *Wait, batch *store.Batch, extra int, waiter Waiter) {
	if w.onDone == nil {
		w.onSynced, w.onDone = w.synced, w.done
	}
	a := t.appender
	w.term, w.waiter, w.end, w.size = t, waiter, batch.End(), min(int64(batch.Size()+extra+waitingOverhead), maxWaitingBytes)
	if !a.waiting.TryAcquire(w.size) {
		waiter.Blocked()
		_ = a.waiting.Acquire(context.Background(), w.size) // every holder ends by its timeout
	}
	if a.cfg.SyncFlush {
		a.cfg.Store.Await(store.Condition{Synced: w.end}, a.cfg.Timeout, w.onSynced)
	} else {
		t.replicator.Await(w.end, w.onDone)
	}
}

func (w *Wait) synced(err error) {
	if err == nil && w.term.replicator.Waits() {
		w.term.replicator.Await(w.end, w.onDone)
	} else {
		w.done(err)
	}
}

func (w *Wait) done(err error) {
	waiting, size := w.term.appender.waiting, w.size // w is the waiter's again once that is told
	w.waiter.Safe(err)
	waiting.Release(size)
}
