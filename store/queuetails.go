package store

// When the queues' tails go from memory to their files.

// Limits on the queue entries that appends leave in memory.
const (
	tailsWake  = 4 << 20  // bytes of queue entries at which they are written out
	tailEach   = 1 << 10  // and more for each queue that has some
	tailsLimit = 16 << 20 // at which the appender writes them itself, or fails
)

// writeLongTails ignores a wake that came during the last write: finding the
// tails empty, Write would free buffers that are about to fill again.
func (s *Store) writeLongTails() error {
	if !s.tailsAreLong() {
		return nil
	}
	return s.queues.Write()
}

// tailsAreLong waits longer when many queues are in use, as each costs a file's opening.
func (s *Store) tailsAreLong() bool {
	return s.queues.Pending() >= min(tailsWake+tailEach*s.queues.Listed(), 3*tailsLimit/4)
}

// boundTails makes the appender write the tails once they are at their limit.
func (s *Store) boundTails() error {
	if s.queues.Pending() < tailsLimit {
		return nil
	}
	if err := s.queues.Write(); err != nil && s.queues.Pending() >= tailsLimit {
		return s.classify(err)
	}
	return nil
}
