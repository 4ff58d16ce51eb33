package store

// When the queues' tails go from memory to their files.

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// queueLimits decide when tails are written. Tests set smaller ones.
//
// To write a queue costs as much as ten or twenty sends do, however few entries it has. While
// few queues are dirty, each checkpoint writes them all. When many are, they are written in
// turn, longest waiting first, at a pace that keeps the cost for each send low: one for
// so many entries, or for logPerTurn bytes of log, and at least idleTurns in each
// checkpointInterval. That bounds how long a queue waits for each queue ahead of it.
// Checkpoints are meanwhile held back to what the files have: see holdBack.
//
// Memory is bounded apart from that. Past the budget the longest tails are written out of
// turn, and past the budget and its slack appenders do that themselves, or fail.
type queueLimits struct {
	entriesPerTurn, budget func(queues int64) (entries int64)
	slack                  int64 // entries
}

const logPerTurn = 128 << 10

func (l queueLimits) withDefaults() queueLimits {
	if l.entriesPerTurn == nil {
		// The more queues, the likelier that a file's page must first be read from the disk.
		l.entriesPerTurn = func(queues int64) int64 { return min(max(16, queues/4096), 72) }
	}
	if l.budget == nil {
		// Queues that take turns hold half of entriesPerTurn on average.
		l.budget = func(queues int64) int64 { return min(200_000+80*queues, 2_000_000+37*queues, 39_000_000) }
	}
	l.slack = cmp.Or(l.slack, 600_000)
	return l
}

// idleTurns is how many queues are written, and how many checked, in a checkpointInterval
// without sends.
func (s *Store) idleTurns() int { return (s.cfg.FewQueues + 1) / 2 }

// pace is where the store stood when queues last had their turns.
type pace struct {
	added, logEnd atomic.Int64
	at            time.Time // the queue writer's

	relieving sync.Mutex
}

func (s *Store) tailsBudget() int64 { return s.cfg.queueLimits.budget(int64(s.queues.Len())) }

func (s *Store) tailsAreFull() bool {
	return s.queues.Pending() >= s.tailsBudget()+s.cfg.queueLimits.slack
}

func (s *Store) manyAreDirty() bool { return s.queues.Dirty() > s.cfg.FewQueues }

// turnsDue returns how many turns the entries, and the bytes of log, since the last ones have earned.
func (s *Store) turnsDue() (byEntries, byLog int64) {
	return (s.queues.Added() - s.pace.added.Load()) / s.entriesPerTurn(), (s.wholeEnd.Load() - s.pace.logEnd.Load()) / logPerTurn
}

func (s *Store) entriesPerTurn() int64 {
	return s.cfg.queueLimits.entriesPerTurn(int64(s.queues.Len()))
}

// tailsAreLong reports whether writeTails has enough to do to be woken.
func (s *Store) tailsAreLong() bool {
	if s.queues.Pending() >= s.tailsBudget() {
		return true
	}
	if !s.manyAreDirty() {
		return false
	}
	byEntries, byLog := s.turnsDue()
	return max(byEntries, byLog) > int64(s.cfg.FewQueues/64)
}

func (s *Store) startPace() {
	s.pace.added.Store(s.queues.Added())
	s.pace.logEnd.Store(s.wholeEnd.Load())
	s.pace.at = time.Now()
}

// takeTurns returns how many queues are due to be written, and counts them as written.
func (s *Store) takeTurns() int {
	byEntries, byLog := s.turnsDue()
	s.pace.added.Add(byEntries * s.entriesPerTurn())
	s.pace.logEnd.Add(byLog * logPerTurn)
	byTime := math.Round(float64(s.idleTurns()) * min(1, time.Since(s.pace.at).Seconds()/checkpointInterval.Seconds()))
	s.pace.at = time.Now()
	return int(max(byEntries, byLog, int64(byTime)))
}

// writeTails is the queue writer's work.
func (s *Store) writeTails() (err error) {
	turns := s.takeTurns()
	if s.manyAreDirty() {
		err = s.queues.WriteOldest(turns)
	}
	return cmp.Or(s.relieveTails(func() bool { return s.queues.Pending() >= s.tailsBudget() }), err)
}

// relieveTails brings the tails within their budget, if that is still needed when its turn comes.
func (s *Store) relieveTails(needed func() bool) error {
	s.pace.relieving.Lock()
	defer s.pace.relieving.Unlock()
	switch {
	case !needed():
		return nil
	case s.manyAreDirty():
		return s.queues.WriteLongest(s.tailsBudget() * 63 / 64)
	}
	return s.queues.Write()
}

// boundTails makes the appender write the tails once they are at their limit.
func (s *Store) boundTails() error {
	for s.tailsAreFull() {
		if err := s.relieveTails(s.tailsAreFull); err != nil && s.tailsAreFull() {
			return s.classify(err)
		}
	}
	return nil
}
