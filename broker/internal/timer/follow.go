package timer

// On a slave. The wheel enqueues what its master has enqueued, and drops the slots
// that its master has delivered, so that a promotion finds it current.

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Progress is how far a broker has come, as its checkpoint and its counts tell it.
type Progress struct {
	Checkpoint []byte
	Metrics    *body.TimerMetrics // may be nil
}

// published is the last save, and the first slot that was then waiting.
type published struct {
	checkpoint
	waiting int64
	// overdue is the earliest slot that a unit was due in which waits in a later one. Another
	// broker goes by the due time, and must not take that message for delivered.
	overdue int64
}

func (t *Timers) publish() {
	p := published{t.saved, math.MaxInt64, math.MaxInt64}
	for slot, due := range t.overdue {
		if slot < t.saved.read {
			delete(t.overdue, slot)
		} else {
			p.overdue = min(p.overdue, due)
		}
	}
	if slot, waiting := t.wheel.first(); waiting {
		p.waiting = slot
	}
	if t.dirty || t.following || t.passed != 0 {
		p.waiting = p.read
	}
	t.published.Store(&p)
}

// Checkpoint returns the saved progress in Java's form. Any goroutine may call it.
func (t *Timers) Checkpoint() []byte {
	p := t.published.Load()
	c := p.checkpoint
	// Nothing moves read while the wheel is idle, and Java's slave would keep every slot since.
	c.read = max(c.read, min(p.waiting, t.slotOf(t.now())-t.precision))
	c.read = min(c.read, p.overdue)
	stood := t.stood.Load()
	if stood != nil && stood.outdated {
		c.read = min(c.read, stood.from)
	}
	data := c.bytes()[:checkpointSize]
	if stood != nil && !stood.outdated && stood.passed > c.read { // see acting.go
		data = binary.BigEndian.AppendUint64(data, uint64(min(stood.passed, p.overdue)))
	}
	return data
}

// Adopt has Run move on to another broker's progress. This one's log must hold all
// that the other's did when it gave that.
func (t *Timers) Adopt(p Progress) error {
	if len(p.Checkpoint) < checkpointSize {
		return fmt.Errorf("a timer checkpoint has %d bytes, not %d", len(p.Checkpoint), checkpointSize)
	}
	t.offered.Store(&p)
	t.Grew()
	return nil
}

// Reload forgets all but the files, for a new role. Run must not be running.
func (t *Timers) Reload(following bool) error {
	t.close()
	t.forget()
	t.following, t.dirty, t.delivering = following, false, nil
	t.offered.Store(nil)
	return t.load()
}

func (t *Timers) adopt(ctx context.Context, p *Progress) error {
	c := parseCheckpoint(p.Checkpoint)
	if len(p.Checkpoint) == checkpointSize+8 && !t.following { // see acting.go
		c.read = int64At(p.Checkpoint, checkpointSize)
	}
	c.read = t.slotOf(min(max(c.read, 0), t.now(), t.firstUnseenBy(c)))
	t.stood.Store(nil)
	if _, end := t.store.Bounds(queue()); t.unused && end == 0 || c.read == 0 {
		return nil
	}
	if t.read > t.now()+stepTolerance { // the clock was set back, and the wheel must follow the master's
		if _, err := t.rebuild(c); err != nil {
			return err
		}
	}
	if err := t.enqueue(ctx, 0, nil); err != nil { // which makes the files, the first time
		return err
	}
	if !t.following {
		if err := t.deliverPops(c.read); err != nil {
			return err
		}
	}
	for slot, waiting := t.wheel.first(); waiting && slot < c.read; slot, waiting = t.wheel.first() {
		if err := t.keepUnrolled(slot, c.read); err != nil {
			return err
		}
		t.wheel.dropFirst()
		t.dirty = true
	}
	t.rolls.prune(c.read)
	t.read = max(t.read, c.read)
	err := t.enqueue(ctx, c.next, t.deliveredBy(c))
	if p.Metrics != nil {
		counts := map[string]int64{}
		for topic, entry := range p.Metrics.Topics {
			counts[topic] = entry.Count
		}
		t.counts.replace(counts)
	}
	return err
}

// firstUnseenBy returns a time before the slots of the records that are on this wheel, and that
// another broker had not enqueued. Its checkpoint says nothing of those, whatever slot it has reached.
func (t *Timers) firstUnseenBy(c checkpoint) int64 {
	first, _ := t.store.Bounds(queue())
	unseen := max(c.next, first)
	if unseen >= t.next {
		return math.MaxInt64
	}
	stored, _ := t.store.StoreTimeAt(queue(), unseen) // without it, nothing is adopted
	return max(0, stored-max(t.precision, 1000))
}

// deliveredBy returns a test for the records that a checkpoint shows to be delivered.
func (t *Timers) deliveredBy(c checkpoint) func(*message.Record) bool {
	return func(record *message.Record) bool {
		// An overdue record is in a slot near the time when it was stored.
		due, _ := Slot(record)
		return record.QueueOffset < c.next && due < c.read && record.StoreTime+max(t.precision, 1000) < c.read
	}
}
