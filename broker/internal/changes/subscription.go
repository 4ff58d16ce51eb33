package changes

import (
	"fmt"
	"time"
)

// subscription is one slave's queue. Each key in it has a position, which counts from 0.
// It is guarded by Log.mu.
type subscription struct {
	// session is empty while the slave is only announced, or must subscribe again.
	session string
	run     string // see Report.Run
	owner   any    // the connection on which it last asked, or nil once that has closed
	heard   time.Time

	// The keys that the slave has not received: those of whole, and then those of queue.
	position int64 // of the first
	whole    []Key
	queue    []change
	unsent   map[Key]struct{} // keys in queue whose values are still to be read
	// unsettled, unless nil, is the Mark from before something that the slave has
	// received and not yet carried out.
	unsettled *Mark
	awaitsLog int64         // see Report.AwaitsLog; 0 until it has received all of whole
	waiting   chan struct{} // closed to end the slave's wait
}

// change is a key in a queue, and the Mark of a slave that has all before it.
type change struct {
	key    Key
	before Mark
}

// restart forgets what the slave has.
func (s *subscription) restart() {
	s.wake()
	since := time.Now()
	if mark := s.mark(); !mark.IsComplete() {
		since = mark.Since
	}
	*s = subscription{run: s.run, owner: s.owner, heard: s.heard, unsettled: &Mark{Since: since}}
}

func (s *subscription) wake() {
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

func (s *subscription) isPresent() bool { return s.owner != nil && time.Since(s.heard) < Silence }

func (s *subscription) mark() Mark {
	switch {
	case s.unsettled != nil:
		return *s.unsettled
	case len(s.queue) > 0:
		return s.queue[0].before
	}
	return Complete()
}

func (s *subscription) add(keys []Key, number, logEnd int64) {
	if s.unsent == nil || len(keys) == 0 {
		return
	}
	before := Mark{Change: number - 1, LogEnd: logEnd, Since: time.Now()}
	for _, key := range keys {
		if _, queued := s.unsent[key]; !queued {
			s.unsent[key] = struct{}{}
			s.queue = append(s.queue, change{key, before})
		}
	}
	if len(s.queue) > MaxQueued {
		s.restart()
	}
	s.wake()
}

// drop removes the keys before a position.
func (s *subscription) drop(position int64) error {
	count := position - s.position
	if count < 0 || count > int64(len(s.whole)+len(s.queue)) {
		return fmt.Errorf("the slave has received %d changes, and the master expects from %d to %d", position, s.position, s.position+int64(len(s.whole)+len(s.queue)))
	}
	ofWhole := min(int(count), len(s.whole))
	ofQueue := int(count) - ofWhole
	if ofQueue > 0 && s.unsettled == nil {
		before := s.queue[0].before
		s.unsettled = &before
	}
	s.position, s.whole, s.queue = position, s.whole[ofWhole:], s.queue[ofQueue:]
	if len(s.whole) == 0 {
		s.whole = nil // which frees it
	}
	return nil
}
