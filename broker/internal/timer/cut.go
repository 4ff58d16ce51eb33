package timer

// Going back to the slots whose deliveries are cut from the log.

import (
	"context"
	"math"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// maxAppendDelay is the most milliseconds between a record's leaving the wheel and its append.
const maxAppendDelay = 3_600_000

// A Cut collects what the records that are to be cut from the log say of the wheel.
type Cut struct {
	timers *Timers
	// slot is the first that they were delivered from, and next their first offset in the topic.
	slot, next int64
	// moved says that one is the copy of a message that still waits, whose own unit is done with.
	moved bool
}

// BeginCut begins a cut of the log. Run must not be running, and Reload must follow the cut.
func (t *Timers) BeginCut() *Cut { return &Cut{timers: t, slot: math.MaxInt64, next: math.MaxInt64} }

// Note takes a record that is to be cut off.
func (c *Cut) Note(record *message.Record) {
	p := record.Properties
	if record.Topic == message.TimerTopic {
		c.next = min(c.next, record.QueueOffset)
		c.moved = c.moved || p.Get(propRolls) != nil || p.Get(message.PropCarriedFrom) != nil
	}
	slot, hasWaited := protocol.ParseInt(p.Get(PropSlot))
	dequeued, isDated := protocol.ParseInt(p.Get(propDequeued))
	// A retry keeps these properties from a delivery that may be long past.
	if hasWaited && slot > 0 && (!isDated || dequeued >= record.StoreTime-maxAppendDelay) && !isRetry(record) {
		c.slot = min(c.slot, slot)
	}
}

func isRetry(record *message.Record) bool {
	return record.Topic == message.ScheduleTopic || record.Properties.Get(message.PropDelayLevel) != nil && record.ReconsumeTimes > 0
}

// Rewind rebuilds the files if they rest on records that are cut off. That is rare, since a
// Goddard master saves its progress only once the in-sync set has its log.
func (c *Cut) Rewind() error {
	t := c.timers
	from := t.saved
	if from.read == 0 || c.slot >= from.read && c.next >= from.next && !c.moved {
		return nil
	}
	t.log.Warn("the timer files are being rebuilt, because they rest on records that are cut from the log")
	defer t.close()
	from.read, from.next = min(from.read, c.slot), min(from.next, c.next)
	t.following = true
	skip, err := t.rebuild(from)
	if err != nil {
		return err
	}
	if err := t.enqueue(context.Background(), c.next, skip); err != nil {
		return err
	}
	t.dirty = true
	return t.save()
}
