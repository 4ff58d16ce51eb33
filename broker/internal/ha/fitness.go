package ha

// A broker that cannot write to its disk is unfit. It says so in its heartbeats, and
// Goddard's controller then elects a fit broker of the in-sync set, if there is one. Java's
// does not, so an unfit master also resigns. It does that once until it has been fit again,
// so that unfit brokers do not pass the role around.
//
// A broker that is elected and cannot begin its term has no slaves to resign to. It declines
// the epoch, for good, and so the others of the last in-sync set may still be elected.
//
// None of this touches the disk, or waits for Run, which may be waiting for the disk.

import (
	"context"
	"errors"
	"time"
)

const (
	fitnessPeriod = 500 * time.Millisecond
	// How long a broker tries to begin a term if it is unfit, and if its disk seems to work.
	unfitPatience, beginPatience = 2 * time.Second, 10 * time.Second
	// stallMemory is for how long it is unfit after the latter.
	stallMemory = time.Minute
)

var (
	errDeclined = errors.New("this broker was elected, and cannot write to its disk to begin the term")
	errStalled  = errors.New("it was elected, and could not begin its term in time")
)

// An attempt is a broker's effort to begin a term as master.
type attempt struct {
	epoch int32
	since time.Time
}

// watchFitness runs until ctx ends.
func (m *Member) watchFitness(ctx context.Context) {
	var endWaiver func() // nil while the broker is fit
	var stalled time.Time
	for resigned := false; ctx.Err() == nil; pause(ctx, fitnessPeriod) {
		cause, attempt := m.Unfit(), m.attempt.Load()
		if attempt != nil && time.Since(attempt.since) >= beginPatience {
			stalled = time.Now()
		}
		if cause == nil && time.Since(stalled) < stallMemory {
			cause = errStalled
		}
		switch {
		case cause != nil && endWaiver == nil:
			m.Log.Error("this broker cannot write to its disk, and leaves the role of master to any broker that can", "cause", cause)
			endWaiver = m.lease.waive()
			m.unfit.Store(true)
		case cause == nil && endWaiver != nil:
			m.Log.Info("this broker can write to its disk again")
			m.unfit.Store(false)
			m.declined.Store(0)
			endWaiver()
			endWaiver, resigned = nil, false
		}
		switch master := m.lease.holder(); {
		case cause == nil:
		case master == nil:
			m.declineTerm(ctx, attempt)
		case !resigned:
			if successors := master.Successors(); len(successors) > 0 {
				resigned = m.nominate(ctx, successors) == nil
			}
		}
	}
}

// declineTerm gives up an unfit broker's attempt once its time is over. If there is none,
// it looks whether there should be, since Run may be waiting for the disk.
func (m *Member) declineTerm(ctx context.Context, a *attempt) {
	switch {
	case a == nil && m.audible.Load():
		term, err := m.lookUpTerm(ctx)
		if err == nil && term.Master == term.Self && !m.Epochs.hasDeclined(term.Epoch) && term.Epoch > m.Epochs.Last() {
			m.attempt.CompareAndSwap(nil, &attempt{term.Epoch, time.Now()})
		}
	case a != nil && time.Since(a.since) >= unfitPatience:
		if m.Epochs.decline(a.epoch) {
			m.declined.Store(a.epoch)
		}
		m.attempt.CompareAndSwap(a, nil)
	}
}
