package replay

import (
	"cmp"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

// A position is a place in the replay: that of a captured event, or near it.
type position struct{ event, nudge int64 }

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.event, other.event), cmp.Compare(p.nudge, other.nudge))
}

func (p position) before(other position) bool { return p.compare(other) < 0 }
func (p position) nudged(by int64) position   { return position{p.event, p.nudge + by} }

// A step begins an exchange, finishes it, or both. Only a long poll has two.
type step struct {
	x             *exchange
	position      position
	begin, finish bool
	// since is no later than this step's, or any later one's, captured time.
	since time.Time
}

// at is when the step happened in the capture.
func (s *step) at() time.Time {
	if s.begin {
		return s.x.began
	}
	return s.x.ended
}

// order puts each request where it was made, which is after every reply that
// could have caused it. Where requests overlapped, their replies tell more: sends
// go in the order of the log, and a reader of a queue between the last message
// that it saw and the next.
func (s *script) order() {
	s.orderSends()
	// settled is where each subject was last changed.
	settled := map[subject]position{}
	for _, x := range s.exchanges {
		at := position{event: x.first}
		if x.stored != nil {
			at = x.stored.position
		} else if x.committed != nil {
			at = x.committed.position
		}
		seen, ok := x.seen()
		if ok {
			x.queue.noteSeen(seen, x.last)
			if n := len(x.queue.sightings); n == 0 || x.queue.sightings[n-1].end < seen {
				x.queue.sightings = append(x.queue.sightings, seenEnd{seen, x.ended})
			}
		}
		switch {
		case ok && s.wasEndedByReset(x):
			s.steps = append(s.steps, step{x: x, position: position{event: x.last}, begin: true, finish: true})
		case ok && x.wasHeld() && !x.gotRelayed():
			s.steps = append(s.steps, step{x: x, position: at, begin: true},
				step{x: x, position: x.between(seen, at.nudged(1), at.nudged(1)), finish: true})
		case ok && x.wasHeld(), !ok && x.reply != nil && x.mayWait():
			s.steps = append(s.steps, step{x: x, position: at, begin: true}, step{x: x, position: position{event: x.last}, finish: true})
		case ok:
			at = x.between(seen, at, x.earliest(settled))
			fallthrough
		default:
			s.steps = append(s.steps, step{x: x, position: at, begin: true, finish: true})
		}
		for _, c := range x.writes {
			if c.table != messages && (x.queue == nil || c.table != offsets) {
				settled[c.subject] = at
			}
		}
	}
	s.hangUpLast()
	slices.SortStableFunc(s.steps, func(a, b step) int { return a.position.compare(b.position) })
	since := s.ended
	for i := len(s.steps) - 1; i >= 0; i-- {
		if step := &s.steps[i]; step.finish && step.at().Before(since) {
			since = step.at()
		}
		s.steps[i].since = since
	}
}

// orderSends delays a send or a commit until those that were stored before it have been made.
func (s *script) orderSends() {
	logs := map[*server][]*stored{}
	for _, x := range s.exchanges {
		if send := cmp.Or(x.stored, x.committed); send != nil {
			send.position = position{event: x.first}
			if send.placed {
				logs[x.conn.server] = append(logs[x.conn.server], send)
			}
		}
	}
	for _, log := range logs {
		slices.SortStableFunc(log, func(a, b *stored) int { return cmp.Compare(a.logOffset, b.logOffset) })
		for i := 1; i < len(log); i++ {
			earlier, later := log[i-1], log[i]
			// One that had been answered already belongs to an earlier log.
			if later.position.before(earlier.position) && (later.x.reply == nil || earlier.position.event < later.x.last) {
				later.position = earlier.position.nudged(4)
			}
		}
	}
}

// seen returns the end of the queue as the captured reply has it.
func (x *exchange) seen() (int64, bool) {
	switch {
	case x.queue == nil || !x.succeeded():
		return 0, false
	case x.code() == protocol.GetMaxOffset:
		return number(x.reply.Frame, "offset")
	case !isPull(x.code()):
		return 0, false
	}
	end, ok := number(x.reply.Frame, "maxOffset")
	// Java reads the queue's end first, and may then find messages beyond it.
	if next, _ := number(x.reply.Frame, "nextBeginOffset"); next > end && x.answered(protocol.Success) {
		x.misplaced = true
		return next, ok
	}
	return end, ok
}

// mayWait reports whether a request lets the broker hold it.
func (x *exchange) mayWait() bool {
	return x.pullFlag(header.PullMayWait) || x.code() == protocol.PopMessage || x.code() == protocol.Notification
}

// wasHeld reports whether a pull found nothing when it came.
func (x *exchange) wasHeld() bool {
	if !x.mayWait() || x.answered(protocol.PullOffsetMoved) {
		return false
	}
	offset, _ := number(x.request.Frame, "queueOffset")
	i := x.queue.from(offset)
	return i == len(x.queue.sends) || x.queue.sends[i].position.event > x.first
}

// wasEndedByReset reports whether a long poll was told of a reset that came while it was held.
func (s *script) wasEndedByReset(x *exchange) bool {
	return x.mayWait() && x.answered(protocol.PullOffsetMoved) && slices.ContainsFunc(s.changes[x.subject(offsets, x.group)], func(c change) bool {
		return c.by.code() == protocol.InvokeBrokerToResetOffset && c.by.topic == x.topic && c.by.first > x.first && c.by.first < x.last
	})
}

// gotRelayed reports whether a pull's first message came from no send to its queue.
// A retry, a delay or a commit put it there, at any time up to the reply.
func (x *exchange) gotRelayed() bool {
	offset, _ := number(x.request.Frame, "queueOffset")
	return x.answered(protocol.Success) && !x.queue.covers(offset, offset+1)
}

// earliest is how far a reader may be brought forward: not past a change to
// anything else that it depends on.
func (x *exchange) earliest(settled map[subject]position) (limit position) {
	for _, about := range x.reads {
		if at := settled[about].nudged(1); limit.before(at) {
			limit = at
		}
	}
	return limit
}

// between moves a reader from at to where the queue ends at seen, but not before
// limit. It may have to go back, since Java answers a send before its queue has it.
func (x *exchange) between(seen int64, at, limit position) position {
	sends := x.queue.sends
	next := x.queue.from(seen)
	if next > 0 && at.before(sends[next-1].position) {
		if last := sends[next-1].position; last.event < x.last {
			at = last.nudged(1)
		}
	}
	if next < len(sends) && !at.before(sends[next].position) {
		unseen := sends[next]
		if x.began.Sub(unseen.x.ended) > lag {
			return at
		}
		if moved := unseen.position.nudged(-1); !moved.before(limit) {
			at = moved
		} else {
			x.misplaced = true
		}
	}
	// Java adds a batch to its queue one message at a time.
	x.misplaced = x.misplaced || (next < len(sends) && sends[next].offset < seen)
	return at
}
