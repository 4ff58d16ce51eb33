package quorum

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/raft"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/store"
)

const (
	// parkPatience is how long an APPEND waits for the entries before it.
	parkPatience = time.Second
	// greetRetry is the pause after a failure of FollowerConfig.Greet.
	greetRetry = 50 * time.Millisecond
)

// FollowerConfig is the broker's part in following one leader.
type FollowerConfig struct {
	Of raft.Status
	// Greet tells the leader's broker how this one copies metadata. No push is answered
	// until it has succeeded, or the leader would not hold entries back for that.
	Greet func(context.Context) error
	// QueueEnds returns where the leader's queues stood at a log offset, if it says.
	QueueEnds func(logOffset int64) ([]store.QueueEnd, error)
	// Cut shortens the log to an offset and then runs then. No service runs meanwhile.
	Cut func(offset int64, then func() error) error
}

// A Follower carries out the pushes of one leader in one term, on one goroutine.
//
// It takes all the pushes that have arrived, writes their entries at once, syncs once, and
// then answers them. So the more a leader sends, the less each entry costs.
type Follower struct {
	*Member
	link FollowerConfig

	matches   atomic.Bool
	lastHeard atomic.Int64 // in Unix milliseconds

	// These belong to Run.
	gathered    dledger.Entries // accepted, and not yet written
	gatheredTo  int64           // the index of the last of those
	accepted    []*request      // to be answered OK once the log is durable
	parked      map[int64]*request
	parkedBytes int
}

// Follow returns the Follower of a term. The store must be following.
func (m *Member) Follow(link FollowerConfig) *Follower {
	return &Follower{Member: m, link: link, parked: map[int64]*request{}}
}

// Matches reports whether the log here is known to be a part of the leader's.
func (f *Follower) Matches() bool { return f.matches.Load() }

// Status describes the link.
func (f *Follower) Status() body.HAStatus {
	heard := f.lastHeard.Load()
	link := body.MasterLink{MasterAddr: f.group.AddrOf(f.link.Of.Leader), End: f.cfg.Store.End(), LastRead: heard, LastWrite: heard}
	return body.HAStatus{Slaves: []body.SlaveLink{}, Link: link}
}

// Run follows until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	began := time.Now()
	for err := f.link.Greet(ctx); err != nil; err = f.link.Greet(ctx) {
		if time.Since(began) >= callTimeout && ctx.Err() == nil && f.warned.isDue("a greeting that failed") {
			f.cfg.Log.Warn("this member takes no entries until it reaches the leader's listenPort, from which it copies topics and groups",
				"leader", f.link.Of.LeaderAddr, "cause", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(greetRetry):
		}
	}
	isOurs := func(r *request) bool { return r.Term == f.link.Of.Term && r.Leader == f.link.Of.Leader }
	for overdue := time.Tick(parkPatience / 2); ; {
		for _, r := range f.inbox.take(isOurs) {
			f.lastHeard.Store(r.arrived.UnixMilli())
			for r != nil {
				r = f.handle(r)
			}
		}
		f.finish()
		select {
		case <-ctx.Done():
			return
		case <-f.inbox.arrived:
		case <-overdue:
			f.refuseOverdue()
		}
	}
}

// handle returns a parked request whose turn has come, or nil.
func (f *Follower) handle(r *request) *request {
	if r.Type == dledger.Compare || r.Type == dledger.Truncate {
		f.finish()
		clear(f.parked) // unanswered, as on Java: an answer would start the leader's search again
		f.parkedBytes = 0
	}
	held, err := f.countHeld(r.Entries)
	if err != nil {
		f.refuse(err, r)
		return nil
	}
	var verdict raft.Verdict
	if !f.step(func(m *raft.Machine) { verdict = m.Push(r.Push, held) }) {
		f.step(func(m *raft.Machine) { m.Wrote(f.ledger.Extent(), false) })
		f.gathered = f.gathered[:0]
		f.refuse(errors.New("the term and the vote are not saved"), append(f.takeAccepted(), r)...)
		return nil
	}
	switch {
	case verdict.Work == raft.Park:
		f.park(r)
	case verdict.Code != dledger.OK:
		r.answer(verdict.Code, f.ledger.Extent())
	case verdict.Work == raft.Extend:
		f.gathered, f.accepted = append(f.gathered, verdict.Entries...), append(f.accepted, r)
		f.gatheredTo = verdict.Entries.Last().Index()
		return f.unpark(f.gatheredTo + 1)
	case verdict.Work == raft.NoWork:
		f.accepted = append(f.accepted, r)
	default:
		f.accepted = append(f.accepted, r)
		f.wrote(f.truncate(r.Entries.First(), verdict.Work == raft.Restart))
	}
	return nil
}

// countHeld returns how many entries, from the first on, the log has byte for byte.
func (f *Follower) countHeld(entries dledger.Entries) (held int, _ error) {
	if len(entries) == 0 {
		return 0, nil
	}
	if len(f.gathered) > 0 && entries.First().Index() <= f.gatheredTo {
		f.write()
	}
	for e := range entries.All() {
		if !f.ledger.Extent().Has(e.Index()) {
			break
		}
		own, err := f.ledger.Entry(e.Index())
		if err != nil || !bytes.Equal(own, e) {
			return held, err
		}
		held++
	}
	return held, nil
}

func (f *Follower) truncate(e dledger.Entry, restart bool) (err error) {
	cutTo, then := e.Point().End, func() error { return nil }
	if restart {
		if cutTo, err = f.ledger.PlanRestart(e); err != nil {
			return err
		}
		ends, err := f.link.QueueEnds(e.Pos())
		if err != nil {
			return err
		}
		then = func() error { return f.ledger.Restart(e, ends...) }
		if log := f.ledger.Extent(); !log.Empty() {
			f.cfg.Log.Warn("this member's log has no entry in common with the leader's, and starts again at the leader's oldest",
				"firstIndex", log.First, "lastIndex", log.Last.Index, "leaderFirstIndex", e.Index())
		}
	}
	if committed := f.cfg.Store.Marks().Visible; cutTo < committed {
		f.cfg.Log.Error("the leader takes back entries that were committed, which consumers may have read",
			"leader", f.link.Of.Leader, "fromOffset", cutTo, "toOffset", committed)
	}
	return f.link.Cut(cutTo, then)
}

func (f *Follower) write() {
	if len(f.gathered) == 0 {
		return
	}
	err := f.ledger.Append(f.gathered)
	f.gathered = f.gathered[:0]
	if cap(f.gathered) > 2*dledger.MaxEntry {
		f.gathered = nil
	}
	f.wrote(err)
}

func (f *Follower) wrote(err error) {
	f.step(func(m *raft.Machine) { m.Wrote(f.ledger.Extent(), err == nil) })
	if err != nil {
		f.refuse(err, f.takeAccepted()...)
	}
}

func (f *Follower) takeAccepted() []*request {
	accepted := f.accepted
	f.accepted = nil
	return accepted
}

// finish answers the accepted requests, and shows readers what is committed.
func (f *Follower) finish() {
	f.write()
	accepted := f.takeAccepted()
	if len(accepted) == 0 {
		return
	}
	if err := f.sync(f.cfg.Store.End()); err != nil {
		f.refuse(err, accepted...)
		return
	}
	log := f.ledger.Extent()
	for _, r := range accepted {
		r.answer(dledger.OK, log)
	}
	committed := int64(-1)
	f.step(func(m *raft.Machine) {
		m.Refilled(accepted[len(accepted)-1].Push)
		committed = m.Committed()
		f.matches.Store(m.Matched())
	})
	if !log.Has(committed) {
		return
	}
	if point, err := f.ledger.Locate(committed); err == nil {
		f.cfg.Store.Confirm(point.End)
	} else {
		f.refuse(err)
	}
}

// refuse never answers InconsistentState to a COMPARE, which would have the leader cut the log.
func (f *Follower) refuse(cause error, requests ...*request) {
	if f.warned.isDue("a push that failed") {
		f.cfg.Log.Error("cannot take the leader's entries; it will keep trying", "leader", f.link.Of.Leader, "error", cause)
	}
	code := dledger.DiskError
	if errors.Is(cause, store.ErrFull) {
		code = dledger.DiskFull
	}
	for _, r := range requests {
		r.answer(code, f.ledger.Extent())
	}
}

func (f *Follower) park(r *request) {
	index := r.Entries.First().Index()
	switch {
	case f.parked[index] != nil:
		r.answer(dledger.RepeatedPush, f.ledger.Extent())
	case len(f.parked) >= maxWaitingPushes || f.parkedBytes+len(r.Entries) > maxWaitingBytes:
		r.answer(dledger.InconsistentState, f.ledger.Extent())
	default:
		f.parked[index] = r
		f.parkedBytes += len(r.Entries)
	}
}

func (f *Follower) unpark(index int64) *request {
	r := f.parked[index]
	if r != nil {
		delete(f.parked, index)
		f.parkedBytes -= len(r.Entries)
	}
	return r
}

// refuseOverdue has the leader compare again, since what it sent before these is lost.
func (f *Follower) refuseOverdue() {
	for index, r := range f.parked {
		if time.Since(r.arrived) >= parkPatience {
			f.unpark(index).answer(dledger.InconsistentState, f.ledger.Extent())
		}
	}
}
