package accounting

// The model of messages on their way to a queue.

import (
	"fmt"
	"slices"
	"time"
)

const (
	// lateness is how long after it is due a message may arrive. The broker may take
	// a minute more to notice that the wall clock was stepped.
	lateness   = 10 * time.Second
	stepNotice = time.Minute
)

// A cause is why a message is on its way.
type cause string

const (
	bySend     cause = "send"
	byDelay    cause = "delay"
	byTimer    cause = "timer"
	byCommit   cause = "transaction"
	bySendBack cause = "send-back"
	byPop      cause = "pop"
	// byDeadLetter is the proxy's word, or that of a gRPC consumer.
	byDeadLetter cause = "dead letter"
)

// A wait is a licence for a message to appear in a queue, from some time on. Every
// record in a topic must have one, which is what keeps messages from topics that
// they were not meant for. Delivery is at least once, so a licence is never used up.
//
// While it is owed, a wait is also a debt: the message must arrive by its deadline.
// An acknowledgement makes it owed. A wait that a crash has put in doubt is not.
type wait struct {
	*sent
	cause cause
	// A send goes to one queue of the message's topic, and a retry to its group's topics.
	group *group
	from  *entry // the copy that the group failed or popped

	length      time.Duration
	due         time.Time // on the test's own clock, which is never stepped
	deadline    time.Time
	wallTime    time.Time // instead of a length, for TIMER_DELIVER_MS
	ahead, back time.Duration

	owed, arrived bool
	revoked       bool
	acked         bool // a pop was settled in time
	crashes       int  // before it began

	// lost says why the broker will drop it, and mustCount that it must then say so.
	lost      reason
	mustCount bool
}

func (x *wait) String() string {
	if x.group != nil {
		return fmt.Sprintf("the %s of %v by %s", x.cause, x.sent, x.group.name)
	}
	return fmt.Sprintf("the %s of %v", x.cause, x.sent)
}

// expect issues a wait that is not yet owed.
func (w *world) expect(m *sent, why cause, length time.Duration) *wait {
	due := time.Now().Add(length)
	x := &wait{sent: m, cause: why, length: length, due: due, deadline: due.Add(lateness), crashes: w.crashes}
	m.waits, w.waits = append(m.waits, x), append(w.waits, x)
	if w.mayBeUndated(x) {
		x.deadline = x.deadline.Add(length)
	}
	return x
}

// mayBeUndated reports whether a delay may have begun while store times stood still,
// with no room to note when. It then waits from when it is first in its level.
func (w *world) mayBeUndated(x *wait) bool {
	return w.setBack && x.padding > 0 && (x.cause == byDelay || x.cause == bySendBack)
}

// expectRetry issues the wait of a message that a group has failed or popped.
func (w *world) expectRetry(g *group, e *entry, why cause, length time.Duration) *wait {
	x := w.expect(e.sent, why, length)
	x.group, x.from = g, e
	return x
}

func (x *wait) pending() bool { return x.owed && !x.arrived }

func (x *wait) leadsTo(e *entry) bool {
	q, name := e.queue, e.queue.topic.name
	switch x.cause {
	case bySendBack:
		return name == x.group.retryTopic() && !e.revived || name == deadLetterPrefix+x.group.name
	case byDeadLetter:
		return name == deadLetterPrefix+x.group.name
	case byPop:
		return e.revived && slices.Contains(x.group.popRetryTopics(x.topic.name), name)
	}
	return q.topic == x.topic && (x.queueID < 0 || q.id == x.queueID)
}

// arrive finds the wait that lets a record be where it is.
func (w *world) arrive(e *entry) {
	var best, early *wait
	for _, x := range e.waits {
		switch {
		case x.revoked || !x.leadsTo(e):
		case time.Now().Before(x.due.Add(-time.Millisecond)): // the broker counts in milliseconds
			early = x
		case best == nil || x.claimsBefore(best):
			best = x
		}
	}
	switch {
	case best == nil && early != nil && early.cause == byPop && time.Until(early.due) > never/2:
		w.failf("%v has returned, although its consumer has held it all the time", e)
	case best == nil && early != nil:
		w.failf("%v: %v is %v early", e, early, time.Until(early.due))
	case best == nil:
		w.failf("%v was not meant for that queue", e)
	}
	best.arrived, best.mustCount = true, false
	w.count("arrivals after a " + string(best.cause))
	e.owner = best.group
	if best.cause == byPop {
		e.source = e.topic
		w.reading(best.group, e.queue.topic).follow(e)
	}
	// The group's debt has moved to the new copy, whichever attempt that came of.
	for _, x := range e.waits {
		if x.group == best.group && (x.cause == byPop || x.cause == byDeadLetter && best.cause == byDeadLetter) {
			x.group.mark(x.from, done)
		}
	}
}

// claimsBefore says which of two waits an arrival settles.
func (x *wait) claimsBefore(other *wait) bool {
	if x.pending() != other.pending() {
		return x.pending()
	}
	if x.arrived != other.arrived {
		return other.arrived
	}
	return x.deadline.Before(other.deadline)
}

func (w *world) checkDeadlines() {
	if w.server.crashed() {
		return
	}
	for _, x := range w.waits {
		if x.pending() && time.Now().After(x.deadline) {
			w.failf("%v was due %v ago, and has not arrived", x, time.Since(x.due))
		}
	}
	w.producer.checkDeadlines()
}

// nextDeadline returns when the next thing must have happened, if anything still may.
func (w *world) nextDeadline() (next time.Time, waiting bool) {
	consider := func(deadline time.Time) {
		if !waiting || deadline.Before(next) {
			next, waiting = deadline, true
		}
	}
	for _, x := range w.waits {
		open := !x.arrived && (!x.revoked || x.mustCount) && (x.cause != byPop || !x.group.has(x.from, done))
		if x.pending() || open && x.deadline.After(time.Now()) {
			consider(x.deadline)
		}
	}
	for _, h := range w.producer.halves {
		if h.awaitsCheck() {
			consider(h.checkBy)
		}
	}
	for _, g := range w.groups {
		if at := g.consumer.blockedUntil(); at.After(time.Now()) {
			consider(at)
		}
	}
	return next, waiting
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// allowUntil gives every wait until a time at least, as the broker could not write before.
func (w *world) allowUntil(at time.Time) {
	for _, x := range w.waits {
		x.deadline = later(x.deadline, at.Add(lateness))
	}
	w.producer.allowUntil(at)
	w.doubtRenewals()
}

// rescheduleAfterStep moves the timers that follow the wall clock. Other waits keep their length.
func (w *world) rescheduleAfterStep(step time.Duration) {
	now := time.Now()
	w.setBack = w.setBack || step < 0
	for _, x := range w.waits {
		if x.wallTime.IsZero() {
			x.ahead, x.back = x.ahead+max(step, 0), x.back+max(-step, 0)
			continue
		}
		due := now.Add(x.wallTime.Sub(w.wallClock()))
		if x.due.After(now) {
			x.due = due
		}
		x.deadline = later(due, now).Add(stepNotice + lateness)
	}
}

// rescheduleAfterStart allows for what a new process cannot know. It has only the
// wall clock to tell how long a message has waited, so a wait that has seen a
// step may be out by that much, and hold up others for their own length. So may
// one that began after a step back, and had no room to note when.
func (w *world) rescheduleAfterStart() {
	now := time.Now()
	stepped := slices.ContainsFunc(w.waits, func(x *wait) bool {
		return x.back > 0 || w.mayBeUndated(x) && x.pending()
	})
	for _, x := range w.waits {
		x.due, x.deadline = x.due.Add(-x.ahead), x.deadline.Add(x.back)
		x.ahead, x.back = 0, 0
		if stepped && !x.arrived {
			x.deadline = later(x.deadline, now.Add(x.length+lateness))
		}
	}
	for _, g := range w.groups {
		if c := g.popper(); c != nil && !c.blocked.IsZero() && !w.calm {
			c.blocked = later(c.blocked, now.Add(10*time.Minute)) // an ordered pop's time may begin again too
		}
	}
	w.allowUntil(now)
}

// doubtAfterCrash is for what no reply promised to be on disk. If a power cut takes
// a pop's checkpoint, the message must come again from where it was.
func (w *world) doubtAfterCrash(powerCut bool) {
	for _, x := range w.waits {
		if x.cause == byPop && powerCut {
			x.owed = false
		}
	}
}

// isFor reports whether the broker may count a wait under a topic's name.
func (x *wait) isFor(name string) bool {
	if x.cause == bySendBack {
		return name == x.group.retryTopic()
	}
	return name == x.topicName || x.cause == byPop && slices.Contains(x.group.popRetryTopics(x.topicName), name)
}

// goesWith reports whether a topic's deletion takes a wait with it.
func (x *wait) goesWith(t *topic) bool {
	if x.cause == bySendBack {
		return t.name == x.group.retryTopic()
	}
	return x.topic == t
}

// orphanWaits revokes the waits that go with a deleted topic.
func (w *world) orphanWaits(t *topic) {
	for _, x := range w.waits {
		if !x.goesWith(t) {
			continue
		}
		if x.lost == "" && x.cause != bySend {
			x.lost, x.mustCount = deleted, x.pending() && x.cause != byPop
		}
		x.owed, x.revoked = false, true
	}
}
