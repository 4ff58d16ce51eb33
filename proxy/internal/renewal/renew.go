package renewal

// When messages are renewed, and the workers that renew them.

import (
	"context"
	"time"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

const (
	// workersPerBroker is how many changes are under way at one broker at most.
	workersPerBroker = 32
	// callTimeout also limits how long Settle waits for a renewal.
	callTimeout = 5 * time.Second
	// releasedFor is how long a released message stays invisible.
	releasedFor = time.Second
	// A failed change is repeated after firstRetry, and then at doubling intervals. A renewal
	// has only seconds in which to succeed, while a release may have an hour.
	firstRetry       = 250 * time.Millisecond
	lastRenewalRetry = time.Second
	lastReleaseRetry = 16 * time.Second
	// tickBatch is how many entries a tick handles before others get the lock.
	tickBatch = 1024
)

// step returns how long a message is hidden by the renewal that follows so many others.
func step(renewals int) time.Duration {
	minutes := [...]time.Duration{1, 3, 5, 10, 30, 60}
	return minutes[min(renewals, len(minutes)-1)] * time.Minute
}

// renewalTime returns when to renew a message that is invisible for some time from now. It
// waits for half of that time at least, so that no setting makes renewals follow without a pause.
func (t *Table) renewalTime(now time.Time, left time.Duration) time.Time {
	return now.Add(max(left-t.cfg.Ahead, left/2))
}

// schedule puts an entry that is in no queue into the table's, for the next thing that it needs.
func (t *Table) schedule(e *entry) {
	at := e.expires
	if !e.renewAt.IsZero() && e.renewAt.Before(at) {
		at = e.renewAt
	}
	if grown := e.since.Add(saveAfter); e.young && grown.Before(at) {
		at = grown
	}
	t.waiting.add(e, at)
	t.setAlarm(at)
}

// setAlarm has tick run at a time, or sooner. An alarm is never put off, so the messages
// that are settled before it rings cost no timer.
func (t *Table) setAlarm(at time.Time) {
	if t.closed || !t.alarmAt.IsZero() && !at.Before(t.alarmAt) {
		return
	}
	t.alarmAt = at
	if t.alarm == nil {
		t.alarm = time.AfterFunc(time.Until(at), t.tick)
	} else {
		t.alarm.Reset(time.Until(at))
	}
}

// tick handles the entries whose time has come, and looks at no other.
func (t *Table) tick() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for range tickBatch {
		if t.closed || len(t.waiting) == 0 || t.waiting[0].at.After(now) {
			break
		}
		e := t.waiting[0]
		e.dequeue()
		switch {
		case !now.Before(e.expires):
			t.end(e)
		case e.young && !now.Before(e.since.Add(saveAfter)):
			t.save(e)
			t.schedule(e)
		default:
			t.dispatch(e)
		}
	}
	t.alarmAt = time.Time{}
	if len(t.waiting) > 0 {
		t.setAlarm(t.waiting[0].at)
	}
}

// A lane has the entries of one broker whose change is due, with the first to expire in front.
type lane struct {
	due     queue
	workers int
}

func (t *Table) dispatch(e *entry) {
	broker := e.Handle.Broker
	l := t.lanes[broker]
	if l == nil {
		l = new(lane)
		t.lanes[broker] = l
	}
	l.due.add(e, e.expires)
	if l.workers < workersPerBroker {
		l.workers++
		t.workers.Go(func() { t.work(broker, l) })
	}
}

// work makes a lane's changes until none is due.
func (t *Table) work(broker string, l *lane) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(l.due) > 0 && !t.closed {
		e := l.due[0]
		e.dequeue()
		t.change(e)
		t.free(e)
	}
	l.workers--
	if l.workers == 0 {
		delete(t.lanes, broker)
	}
}

// change renews or releases a claimed entry. It gives up the lock while it calls the broker.
func (t *Table) change(e *entry) {
	began := time.Now()
	if !began.Before(e.expires) {
		t.end(e)
		return
	}
	release := e.holder == nil
	limit := e.since.Add(t.cfg.Longest)
	invisible := min(step(e.renewals), limit.Sub(began))
	switch {
	case release:
		invisible = releasedFor
	case e.abandoned || !limit.After(e.expires):
		e.renewAt = time.Time{} // its newest handle still settles it until that expires
		return
	}
	m := Message{e.Group, e.Topic, e.newest}

	t.mu.Unlock()
	next, err := t.call(m, invisible, release)
	t.mu.Lock()

	switch {
	case e.ended:
	case err != nil:
		e.retry(release)
	case next.InvisibleMillis <= 0: // a broker's answer about an ordered message that is already acknowledged
		t.end(e)
	case release:
		e.newest = next // for a Settle that waits
		t.end(e)
	default:
		e.newest, e.expires, e.failures = next, began.Add(invisible), 0
		e.renewals++
		if e.holder != nil { // or it was released meanwhile, and is due already
			e.renewAt = t.renewalTime(began, invisible)
		}
		t.save(e)
	}
}

func (t *Table) call(m Message, invisible time.Duration, suspend bool) (messaging.Handle, error) {
	ctx, cancel := context.WithTimeout(t.calls, callTimeout)
	defer cancel()
	next, err := t.cfg.Change(ctx, m, invisible, suspend)
	if err != nil && t.calls.Err() == nil {
		t.cfg.Log.Warn("could not change a held message's invisible time; trying again until its handle expires",
			"broker", m.Handle.Broker, "group", m.Group, "topic", m.Topic, "cause", err)
	}
	return next, err
}

func (e *entry) retry(release bool) {
	longest := lastRenewalRetry
	if release {
		longest = lastReleaseRetry
	}
	pause := firstRetry << e.failures
	if pause < longest {
		e.failures++
	}
	e.renewAt = time.Now().Add(min(pause, longest))
}
