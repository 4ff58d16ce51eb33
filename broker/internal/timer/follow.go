package timer

// On a slave. The wheel enqueues what its master has enqueued, and drops the slots
// that its master has delivered, so that a promotion finds it current.

import (
	"context"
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
}

func (t *Timers) publish() {
	p := published{t.saved, math.MaxInt64}
	if slot, waiting := t.wheel.first(); waiting {
		p.waiting = slot
	}
	if t.dirty || t.following {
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
	return c.bytes()[:checkpointSize]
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
	c.read = t.slotOf(min(c.read, t.now()))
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
	for slot, waiting := t.wheel.first(); waiting && slot < c.read; slot, waiting = t.wheel.first() {
		t.wheel.dropFirst()
		t.dirty = true
	}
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

// deliveredBy returns a test for the records that a checkpoint shows to be delivered.
func (t *Timers) deliveredBy(c checkpoint) func(*message.Record) bool {
	return func(record *message.Record) bool {
		// An overdue record is in a slot near the time when it was stored.
		due, _ := Slot(record)
		return record.QueueOffset < c.next && due < c.read && record.StoreTime+max(t.precision, 1000) < c.read
	}
}
