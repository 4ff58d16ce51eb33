package timer

import (
	"context"
	"errors"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	enqueueCount = 512
	// maxUnsaved limits the units in memory, and so the changed slots too.
	maxUnsaved = 1 << 16
)

// enqueue puts what the timer topic has before an offset on the wheel, but for the
// records that skip, if not nil, picks. It appends nothing to the commit log.
func (t *Timers) enqueue(ctx context.Context, before int64, skip func(*message.Record) bool) error {
	defer func() { t.publishedNext.Store(t.next) }()
	first, end := t.store.Bounds(queue())
	if (t.unused && end > 0) || end < t.next && t.store.Stored(queue()) < t.next { // the second: the topic was deleted
		if err := t.discard(); err != nil {
			return err
		}
	}
	end = min(end, before)
	t.next = max(t.next, first)
	for t.next < end && ctx.Err() == nil {
		records, err := t.relay.Read(queue(), t.next, int(min(enqueueCount, end-t.next)))
		if relay.IsDamage(err) {
			t.skipNext(message.TimerTopic, err)
			t.next, t.dirty = t.next+1, true
			continue
		}
		if len(records) == 0 {
			return err
		}
		for i := range records {
			if err := t.voidOriginal(&records[i]); err != nil {
				return err
			}
			if t.following {
				t.rolls.note(&records[i])
			}
			if record := &records[i]; skip == nil || !skip(record) {
				if err := t.addUnit(record); err != nil {
					return err
				}
			}
			t.next, t.dirty = records[i].QueueOffset+1, true
		}
	}
	return nil
}

// skipNext reports that the topic's next record gets no unit. A slave's master
// may have a sound copy.
func (t *Timers) skipNext(topic string, cause error) {
	if t.following {
		t.log.Error("a record of the timer topic cannot be read; if it still waits, this broker will not deliver it", "offset", t.next, "error", cause)
		return
	}
	t.relay.Skip(topic, skips.Damaged, 1, "timerOffset", t.next, "cause", cause)
}

// addUnit gives a record its unit. Java delivers an overdue record without one, and
// so again at its next start, which resumes after the last unit. Here it joins
// the first slot that is still to come.
func (t *Timers) addUnit(record *message.Record) error {
	due, ok := Slot(record)
	if !ok {
		t.skipNext(relay.Destination(record), errors.New("it does not say when it is due"))
		return nil
	}
	t.recheckSteps(record)
	// Nothing moves read while the wheel is idle, so it catches up here.
	reached := t.slotOf(min(record.StoreTime, due, t.now()))
	if slot, waiting := t.wheel.first(); waiting {
		reached = min(reached, slot)
	}
	if t.passed == 0 {
		t.read = max(t.read, reached)
	}

	// The window starts at read and not at the clock, so that after a long stop
	// the wheel turns as it would have, and meets each recall before its message.
	u := unit{
		flags: flagBase, enqueued: t.read, slot: max(t.slotOf(due), t.read, t.passed),
		logOffset: record.LogOffset, size: int32(record.Size()), topicHash: message.Hash(destination(record)),
	}
	if beyond := (u.slot-t.read)/t.precision - t.window; beyond >= 0 {
		u.flags, u.slot = u.flags|flagRoll, t.read+t.window*t.precision
		// A slave's slot should not come before its master's. But a recall that rolled in
		// the slot in which it is due would miss its message.
		if t.following && beyond > 0 {
			beyond += max(0, t.read-record.StoreTime)/t.precision + blankSlots
		}
		if beyond < max(t.window/3, 1) { // a roll keeps well clear of the due time
			u.slot = t.read + t.window/2*t.precision
		}
	}
	if earliest, noted := t.overdue[u.slot]; due < u.slot && (!noted || due < earliest) && !t.following {
		t.overdue[u.slot] = t.slotOf(due)
	}
	if record.Properties.Get(relay.PropCancels) != nil {
		u.flags, t.unsavedRecall = u.flags|flagMarker, true
	}
	if u.slot >= t.saved.read+t.wheel.turn() || t.units.unsaved() >= maxUnsaved {
		t.dirty = true
		if err := t.save(); err != nil {
			return err
		}
	}
	s, err := t.wheel.get(u.slot)
	if err == nil {
		u.previous = s.last
		t.wheel.link(s, u, t.units.add(u))
		t.countEnqueued(record, u, due)
		t.counts.add(string(destination(record)), u.weight())
	}
	return err
}
