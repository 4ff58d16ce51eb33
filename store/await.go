package store

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/store/internal/queue"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Condition is what a parked reply waits for.
type Condition struct {
	// Synced is how far the log must be durable, such as Batch.End or Store.End.
	Synced int64
}

// waits is what waits for a sync or a confirmation: parked replies and queue ends.
type waits struct {
	mu        sync.Mutex
	released  int64 // durable below this
	confirmed int64 // while Store.capped, nothing past this becomes visible
	hidden    []hiddenEnd
	parked    []parked
	timer     *time.Timer
	alarm     time.Time // when the timer fires, or zero
	closed    bool

	// The group committer's.
	ends  []QueueEnd
	ready []parked
}

type hiddenEnd struct {
	queue       *queue.Queue
	end, logEnd int64
}

type parked struct {
	Condition
	deadline time.Time
	done     func(error)
}

// Await calls done once: with nil when c holds, with ErrTimeout, or with the
// reason why it never will. If the outcome is known it calls done before it
// returns; otherwise it parks it, without a goroutine. done must not block. The
// caller bounds how many are parked.
func (s *Store) Await(c Condition, timeout time.Duration, done func(error)) {
	w := &s.waits
	w.mu.Lock()
	var err error
	if c.Synced > w.released {
		err = s.failed()
		if err == nil && w.closed {
			err = ErrClosed
		}
		if err == nil {
			deadline := time.Now().Add(timeout)
			w.parked = append(w.parked, parked{c, deadline, done})
			w.setAlarm(deadline)
			w.mu.Unlock()
			wakeup.Send(s.wakeSync)
			return
		}
	}
	w.mu.Unlock()
	done(err)
}

func (w *waits) setAlarm(at time.Time) {
	if !w.alarm.IsZero() && !at.Before(w.alarm) {
		return
	}
	w.alarm = at
	if w.timer == nil {
		w.timer = time.AfterFunc(time.Until(at), w.expire)
	} else {
		w.timer.Reset(time.Until(at))
	}
}

// expire runs on the timer, since the group committer may be stuck in a sync.
func (w *waits) expire() {
	now := time.Now()
	w.mu.Lock()
	late := w.take(nil, func(p *parked) bool { return !p.deadline.After(now) })
	w.alarm = time.Time{}
	for i := range w.parked {
		w.setAlarm(w.parked[i].deadline)
	}
	w.mu.Unlock()
	answer(late, ErrTimeout)
}

// take moves the parked replies that match to dst.
func (w *waits) take(dst []parked, match func(*parked) bool) []parked {
	kept := 0
	for i := range w.parked {
		if p := &w.parked[i]; match(p) {
			dst = append(dst, *p)
		} else {
			w.parked[kept] = *p
			kept++
		}
	}
	clear(w.parked[kept:])
	w.parked = w.parked[:kept]
	return dst
}

func answer(replies []parked, err error) {
	for i := range replies {
		replies[i].done(err)
	}
	clear(replies)
}

func (w *waits) hide(touched []*queue.Queue, logEnd int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, q := range touched {
		if i == 0 || q != touched[i-1] {
			w.hidden = append(w.hidden, hiddenEnd{q, q.End(), logEnd})
		}
	}
}

// reveal shows the appends that no longer wait for anything, and adds their
// queues to ends. waits.mu is held.
func (s *Store) reveal(ends []QueueEnd) []QueueEnd {
	w := &s.waits
	// whole is read first: an append hides its queues before it moves that mark.
	whole := s.wholeEnd.Load()
	bound := min(whole, s.confirmed())
	if s.cfg.SyncFlush {
		bound = min(bound, w.released)
	}
	due := 0
	for due < len(w.hidden) && w.hidden[due].logEnd <= bound {
		due++
	}
	// The visible mark stays at a boundary.
	if bound == whole {
		s.showLog(whole)
	} else if due > 0 {
		s.showLog(w.hidden[due-1].logEnd)
	}
	// Newest first, so that each queue is announced once.
	for _, h := range slices.Backward(w.hidden[:due]) {
		ends = show(ends, h.queue, h.end)
	}
	w.hidden = slices.Delete(w.hidden, 0, due)
	return ends
}

// showLog raises the visible mark, which an append may be raising too.
func (s *Store) showLog(end int64) {
	for {
		if old := s.visible.Load(); old >= end || s.visible.CompareAndSwap(old, end) {
			return
		}
	}
}

func (w *waits) hiddenCount() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.hidden)
}

func (w *waits) close() {
	w.mu.Lock()
	left := w.parked
	w.parked, w.closed = nil, true
	if w.timer != nil {
		w.timer.Stop()
	}
	w.mu.Unlock()
	answer(left, ErrClosed)
}

// groupCommit syncs once for everyone who waits. Records become visible before
// their sends are answered. Only one goroutine runs it.
func (s *Store) groupCommit() error {
	err := s.classify(s.syncLog())
	w := &s.waits
	w.mu.Lock()
	w.released = min(s.wholeEnd.Load(), s.log.Synced())
	w.ends = s.reveal(w.ends)
	w.ready = w.take(w.ready[:0], func(p *parked) bool { return p.Synced <= w.released })
	var refused []parked
	if errors.Is(err, ErrFailed) {
		refused, w.parked = w.parked, nil
	}
	w.mu.Unlock()

	s.notifyVisible(w.ends)
	w.ends = w.ends[:0]
	answer(w.ready, nil)
	answer(refused, err)
	return err
}

// syncLog syncs the log and notes how far.
func (s *Store) syncLog() error {
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	if err := s.failed(); err != nil {
		return err
	}
	if err := s.log.Sync(); err != nil {
		return err
	}
	if synced := min(s.wholeEnd.Load(), s.log.Synced()); synced > s.mark.offset {
		return s.mark.write(synced)
	}
	return nil
}

// syncAndMark durably marks the log as synced up to end. Recovery takes a record past
// that mark for torn if it looks so, so one that looks so by its content is
// covered by the mark before anyone hears of it. It runs under appendMu.
func (s *Store) syncAndMark(end int64) error {
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	if err := s.log.Sync(); err != nil {
		return err
	}
	if err := s.mark.save(end); err != nil {
		return fmt.Errorf("%w: note it in %s: %w", vfs.ErrSync, markFile, err)
	}
	return nil
}
