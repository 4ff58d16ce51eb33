package store

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// maxClockSteps bounds the steps that are remembered. Beyond it the smallest is forgotten.
const maxClockSteps = 256

// foreignClock stands for the last reading of the clock while the log is a copy.
const foreignClock = -1

var errClockStepped = errors.New("the clock has been stepped")

// A Step is a jump of the wall clock.
//
// A time that was read from the wall clock before a step is off by that step
// afterwards. So the store records where the log ended at each one, durably and
// before it appends again, and the sum of the steps after a record turns a time
// in that record into one by today's clock.
//
// A clock that is behind at a start counts as stepped back to where it was last
// seen. One that is ahead cannot be told from a long stop. A slave records no steps,
// as the times in its log are from its master's clock.
type Step struct {
	// At is where the log ended.
	At int64
	// Millis is negative for a step back.
	Millis int64
}

// timeline is the steps that have records before them. It is replaced, under
// appendMu, and never changed.
type timeline struct {
	steps  []Step
	offset time.Duration // the clock's, when the last was recorded
}

// with returns t and one more step.
func (t timeline) with(step Step) *timeline {
	t.steps = append(slices.Clone(t.steps), step)
	if len(t.steps) > maxClockSteps {
		smallest := slices.MinFunc(t.steps, func(a, b Step) int { return cmp.Compare(max(a.Millis, -a.Millis), max(b.Millis, -b.Millis)) })
		i := slices.Index(t.steps, smallest)
		t.steps = slices.Delete(t.steps, i, i+1)
	}
	return &t
}

// within returns t for a log that reaches from start to end.
func (t timeline) within(start, end int64) *timeline {
	var kept []Step
	for _, step := range t.steps {
		step.At = min(step.At, end)
		if step.At > start {
			kept = append(kept, step)
		}
	}
	t.steps = kept
	return &t
}

func (t *timeline) since(logOffset int64) (millis int64) {
	for _, step := range slices.Backward(t.steps) {
		if step.At <= logOffset {
			break
		}
		millis += step.Millis
	}
	return millis
}

// Stepped returns the wall clock's time, and the milliseconds by which it has been
// stepped since the record at logOffset was stored. If there is a step to record, it
// takes a checkpoint.
func (s *Store) Stepped(logOffset int64) (now time.Time, millis int64) {
	now, line := s.readClock()
	return now, line.since(logOffset)
}

// Steps is Stepped for the whole log. Nobody may change the steps, which are in order.
func (s *Store) Steps() (now time.Time, steps []Step) {
	now, line := s.readClock()
	return now, line.steps
}

// LastTime returns the newest store time. Store times never fall, so while the
// clock is behind this, records get this time and not the clock's.
func (s *Store) LastTime() int64 {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	return s.lastTime
}

// readClock returns the time, and a timeline that has every step before it.
func (s *Store) readClock() (time.Time, *timeline) {
	for {
		line := s.timeline.Load()
		now, step := s.cfg.Clock.Read(line.offset)
		if step == 0 {
			return now, line
		}
		s.saveClockStep()
	}
}

func (s *Store) saveClockStep() {
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	s.appendMu.Lock()
	recorded := s.recordClockStep() && !s.closed
	s.appendMu.Unlock()
	if recorded {
		_ = s.classify(s.takeCheckpoint()) // the next checkpoint tries again, and reports
	}
}

// recordClockStep runs under appendMu, and reports whether there is a step to save.
func (s *Store) recordClockStep() bool {
	line := *s.timeline.Load()
	now, step := s.cfg.Clock.Read(line.offset)
	if step == 0 {
		return false
	}
	s.cfg.Log.Warn("the clock was stepped", "by", step.Round(time.Millisecond))
	line.offset += step
	if s.following.Load() {
		s.timeline.Store(&line)
		return false
	}
	s.lastClock = now.UnixMilli()
	s.timeline.Store(line.with(Step{s.wholeEnd.Load(), step.Round(time.Millisecond).Milliseconds()}))
	return true
}

// clockSeen is the state's LastClock. It runs under appendMu.
func (s *Store) clockSeen() int64 {
	if s.following.Load() {
		s.lastClock = foreignClock
	}
	return s.lastClock
}

// resumeClock looks for a step back since the store was last open.
func (r *recovery) resumeClock() {
	now := r.cfg.Clock.Now().UnixMilli()
	switch r.lastClock {
	case foreignClock:
		return
	case 0: // the store is new, or Java has had it
		r.lastClock = now
		return
	}
	seen := r.lastClock
	if r.endTime > r.ownState.reach().LastTime { // of a record that came after the checkpoint
		seen = max(seen, r.endTime)
	}
	if now < seen {
		r.cfg.Log.Warn("the clock was set back while the store was closed", "byAtLeast", time.Duration(seen-now)*time.Millisecond)
		r.lastClock = now
		r.timeline.Store(r.timeline.Load().with(Step{r.end, now - seen}))
	}
}
