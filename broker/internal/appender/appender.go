// Package appender is the only way into the commit log, and alone knows when an
// append is safe.
package appender

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// Reasons why a record that is written does not count as copied.
var (
	ErrNoSlave     = errors.New("too few slaves are in sync")
	ErrCopyTimeout = errors.New("the slaves did not copy it in time")
	ErrDeposed     = errors.New("this broker is no longer the master")
	ErrFenced      = errors.New("this master has lost touch with the controller and its slaves, and may have been replaced")
)

// A Replicator knows how far a master's log has been copied. Each replication mode
// has its own, and each lasts for one term as master.
type Replicator interface {
	// Ready returns why a send must be refused before it is stored, or nil.
	Ready() error
	// Waits reports whether a send may have to wait for a copy.
	Waits() bool
	// Await calls done once the log has, up to end, the copies that a send needs, or
	// with the reason why it has not. done does not block.
	Await(end int64, done func(error))
	// Copied is Await for the broker's own records, and for a caller that can wait.
	Copied(end int64) error
	// Confirmed waits until no failover will cut the log back before end.
	Confirmed(end int64) error
}

// Config is what an Appender needs.
type Config struct {
	Store     *store.Store
	Meters    *rate.Meters
	SyncFlush bool
	Timeout   time.Duration // of a wait for a sync
}

// An Appender writes records to the log: those of sends, and those of retries, timers,
// commits and revivals, which the broker makes itself.
//
// A record passes three marks, and whoever appended it waits for the one that it needs.
//
//   - It is written when the append returns. It then outlives kill -9, but neither a
//     power cut nor a failover.
//   - It is safe once it has what the settings promise to a producer: a sync under
//     SYNC_FLUSH, and the copies that the Replicator asks for. A client is told that
//     something is stored only from this mark on. Sends wait for it in [Term.Await],
//     and everything else in [Appender.WaitSafe].
//   - It is durable once it is synced and no failover can cut it off, whatever the
//     settings. Progress that rests on a record is saved only after
//     [Appender.WaitDurable], or a power cut could keep the progress and lose the record.
//
// The role machine says where appends go. A master's go to its log, under its
// Replicator. An acting master's escape to another group. A slave's store refuses them.
type Appender struct {
	cfg     Config
	target  atomic.Pointer[target]
	waiting *semaphore.Weighted // bytes of sends that are written and not yet safe
	batches sync.Pool           // of *store.Batch
}

// target is where appends go. Both fields are nil on a slave.
type target struct {
	replicator Replicator
	escape     func([]*message.Record) error
}

// New returns the Appender of a broker that is not a master yet.
func New(cfg Config) *Appender {
	a := &Appender{cfg: cfg, waiting: semaphore.NewWeighted(maxWaitingBytes)}
	a.batches.New = func() any { return new(store.Batch) }
	a.Follow()
	return a
}

// Lead begins a term as master.
func (a *Appender) Lead(r Replicator) { a.target.Store(&target{replicator: r}) }

// Escape has a slave that acts as master store its records through send instead.
func (a *Appender) Escape(send func([]*message.Record) error) { a.target.Store(&target{escape: send}) }

// Follow ends the effect of Lead or Escape.
func (a *Appender) Follow() { a.target.Store(new(target)) }

// Escapes reports whether appends go to another group, which takes nothing that still waits.
func (a *Appender) Escapes() bool { return a.target.Load().escape != nil }

// Waits reports whether WaitSafe may have to wait.
func (a *Appender) Waits() bool { return a.waits(a.target.Load().replicator) }

func (a *Appender) waits(r Replicator) bool { return a.cfg.SyncFlush || r != nil && r.Waits() }

// WaitSafe waits until all that has been appended is as safe as an acknowledged send.
func (a *Appender) WaitSafe() error {
	replicator, end := a.target.Load().replicator, a.cfg.Store.End()
	if a.cfg.SyncFlush {
		if err := a.sync(end); err != nil {
			return err
		}
	}
	if replicator == nil {
		return nil
	}
	return replicator.Copied(end)
}

// WaitVisible is WaitSafe for a caller that is to read its records back. With
// allAckInSyncStateSet=false, a record is safe before it is confirmed and so can be read.
func (a *Appender) WaitVisible() error {
	replicator, end := a.target.Load().replicator, a.cfg.Store.End()
	if err := a.WaitSafe(); err != nil || replicator == nil {
		return err
	}
	return replicator.Confirmed(end)
}

// IsHidden reports whether an offset is in the log, but cannot be read yet.
func (a *Appender) IsHidden(logOffset int64) bool {
	return logOffset >= a.cfg.Store.Marks().Visible && logOffset < a.cfg.Store.End()
}

// WaitDurable waits until all that has been appended will outlive a power cut, and a failover.
func (a *Appender) WaitDurable() error {
	replicator, end := a.target.Load().replicator, a.cfg.Store.End()
	if err := a.sync(end); err != nil || replicator == nil {
		return err
	}
	return replicator.Confirmed(end)
}

// WaitConfirmed waits until no failover can cut off what has been appended.
func (a *Appender) WaitConfirmed() error {
	if replicator := a.target.Load().replicator; replicator != nil {
		return replicator.Confirmed(a.cfg.Store.End())
	}
	return nil
}

// WaitCopied waits until the slaves have all that has been appended, if sends wait for them.
func (a *Appender) WaitCopied() error {
	if replicator := a.target.Load().replicator; replicator != nil {
		return replicator.Copied(a.cfg.Store.End())
	}
	return nil
}

func (a *Appender) sync(end int64) error {
	done := make(chan error, 1)
	a.cfg.Store.Await(store.Condition{Synced: end}, a.cfg.Timeout, func(err error) { done <- err })
	return <-done
}

// Drain is for a broker that stops. It returns once no send waits to be safe, and no
// send may wait after it.
func (a *Appender) Drain() {
	_ = a.waiting.Acquire(context.Background(), maxWaitingBytes) // every wait ends by its timeout
}
