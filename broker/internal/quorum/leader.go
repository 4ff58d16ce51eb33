package quorum

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/raft"
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/body"
)

// commitTimeout is Java's limit on the wait for a majority.
const commitTimeout = 2500 * time.Millisecond

// errNoMajority is not appender.ErrCopyTimeout, whose status tells a producer that its message is stored.
var errNoMajority = fmt.Errorf("no majority of the DLedger group had it within %v", commitTimeout)

var errFenced = errors.New("this leader has lost touch with a majority of its DLedger group, and may have been replaced")

// A Leader is a member's term as the master: the replicator of its appends. One goroutine
// pushes to each follower, and one tells the machine how far the log here is durable.
type Leader struct {
	*Member
	term   int64
	fenced atomic.Bool
	wakes  []chan struct{} // of its goroutines

	leading context.Context
	stop    context.CancelFunc
	working sync.WaitGroup

	waitsMu   sync.Mutex
	committed atomic.Int64 // a log offset; raised under waitsMu
	waits     []wait       // by deadline
	stopped   bool

	marker marker
}

type wait struct {
	end      int64
	deadline time.Time
	late     error
	done     func(error)
}

// Lead opens a term that the member has won, with an entry that commits all before it. The
// store must be following.
func (m *Member) Lead(term int64) (*Leader, error) {
	l := &Leader{Member: m, term: term}
	l.leading, l.stop = context.WithCancel(m.open)
	l.marker.change = m.cfg.Changes.Last()
	first, err := m.ledger.Mark(term)
	if err != nil {
		l.stop()
		return nil, fmt.Errorf("append the first entry of term %d: %w", term, err)
	}
	l.marker.end = first.End
	others := m.group.Others()
	for range len(others) + 1 {
		l.wakes = append(l.wakes, make(chan struct{}, 1))
	}
	m.cfg.Changes.Lead(l.Grew)
	m.leader.Store(l)
	m.step(func(machine *raft.Machine) { machine.Opened(term, first) })
	l.working.Go(func() { l.reportDurable(l.wakes[0]) })
	for i, member := range others {
		l.working.Go(func() { (&pusher{Leader: l, id: member.ID}).run(l.wakes[i+1]) })
	}
	return l, nil
}

// Stop fails the waits. It may be called again.
func (l *Leader) Stop() {
	l.waitsMu.Lock()
	left, wasStopped := l.waits, l.stopped
	l.waits, l.stopped = nil, true
	l.waitsMu.Unlock()
	if !wasStopped {
		l.cfg.Changes.Follow()
	}
	l.stop()
	l.marker.mu.Lock() // so that no marker follows
	l.marker.closed = true
	l.marker.mu.Unlock()
	for _, w := range left {
		w.done(appender.ErrDeposed)
	}
	l.working.Wait()
}

// Grew says that there may be more to push. It does not block.
func (l *Leader) Grew() {
	for _, wake := range l.wakes {
		wakeup.Send(wake)
	}
}

// sleep reports false once the term has ended.
func (l *Leader) sleep(wake chan struct{}) bool {
	select {
	case <-l.leading.Done():
		return false
	case <-wake:
		return true
	}
}

func (l *Leader) reportDurable(wake chan struct{}) {
	for reported := int64(-1); ; {
		if last := l.ledger.Extent().Last; last.Index > reported && l.sync(last.End) == nil {
			l.step(func(m *raft.Machine) { m.Durable(l.term, last) })
			reported = last.Index
		}
		if !l.sleep(wake) {
			return
		}
	}
}

// commit shows readers the log up to an offset, and then answers those who wait for it.
func (l *Leader) commit(end int64) {
	if end <= l.committed.Load() {
		return
	}
	l.cfg.Store.Confirm(end)
	l.waitsMu.Lock()
	l.committed.Store(max(end, l.committed.Load()))
	ready := l.takeWaits(func(w *wait) bool { return w.end <= end })
	l.waitsMu.Unlock()
	for _, w := range ready {
		w.done(nil)
	}
}

func (l *Leader) takeWaits(match func(*wait) bool) (taken []wait) {
	l.waits = slices.DeleteFunc(l.waits, func(w wait) bool {
		matches := match(&w)
		if matches {
			taken = append(taken, w)
		}
		return matches
	})
	return taken
}

func (l *Leader) tick() {
	if l.leading.Err() != nil {
		return
	}
	l.Grew()
	now := time.Now()
	l.waitsMu.Lock()
	late := l.takeWaits(func(w *wait) bool { return !w.deadline.After(now) })
	l.waitsMu.Unlock()
	for _, w := range late {
		w.done(w.late)
	}
}

func (l *Leader) park(w wait) {
	var err error
	l.waitsMu.Lock()
	switch {
	case w.end <= l.committed.Load():
	case l.stopped:
		err = appender.ErrDeposed
	default:
		l.waits = append(l.waits, w)
		l.waitsMu.Unlock()
		return
	}
	l.waitsMu.Unlock()
	w.done(err)
}

// Ready implements [appender.Replicator].
func (l *Leader) Ready() error {
	if l.Fenced() {
		return appender.NotStored(errFenced)
	}
	return nil
}

// Waits implements [appender.Replicator].
func (*Leader) Waits() bool { return true }

// Await implements [appender.Replicator]. The caller bounds how many wait.
func (l *Leader) Await(end int64, done func(error)) {
	l.park(wait{end, time.Now().Add(commitTimeout), errNoMajority, done})
}

// Copied implements [appender.Replicator].
func (l *Leader) Copied(end int64) error { return l.Confirmed(end) }

// Confirmed implements [appender.Replicator].
func (l *Leader) Confirmed(end int64) error { return l.waitUntil(end, time.Now().Add(commitTimeout)) }

func (l *Leader) waitUntil(end int64, deadline time.Time) error {
	result := make(chan error, 1)
	l.park(wait{end, deadline, appender.ErrCopyTimeout, func(err error) { result <- err }})
	return <-result
}

// Fenced reports whether this leader may have been replaced.
func (l *Leader) Fenced() bool { return l.fenced.Load() }

// HasFed reports whether another member has copied the log in this term, as one has before it opens.
func (l *Leader) HasFed() bool { return !l.isAlone() }

func (l *Leader) isAlone() bool { return len(l.group.Members) == 1 }

// Status describes the followers.
func (l *Leader) Status() body.HAStatus {
	status := body.HAStatus{Master: true, MasterEnd: l.cfg.Store.End(), Slaves: []body.SlaveLink{}}
	for _, p := range l.Report().Peers {
		if !p.Matched {
			continue
		}
		link := body.SlaveLink{Addr: l.group.AddrOf(p.ID), Acked: p.Match.End, Lag: max(0, status.MasterEnd-p.Match.End), Sent: p.Sent}
		link.InSync = link.Lag < l.cfg.Settings.HAMaxGapNotInSync
		if link.InSync {
			status.InSyncSlaves++
		}
		status.Slaves = append(status.Slaves, link)
	}
	return status
}
