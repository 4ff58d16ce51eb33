package timer

import (
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// Properties that the broker gives a timer message.
const (
	// PropSlot is the slot that the message is due in. One that has it has waited
	// already, and does not wait again if it is sent on.
	PropSlot = "TIMER_OUT_MS"

	propEnqueued = "TIMER_ENQUEUE_MS"
	propDequeued = "TIMER_DEQUEUE_MS"
	propRolls    = "TIMER_ROLL_TIMES"
)

func queue() store.QueueID { return store.QueueID{Topic: message.TimerTopic} }

// Park makes a record wait for the time that its properties ask for. If that has
// passed, it leaves the record alone.
func (t *Timers) Park(record *message.Record) error {
	now, limit := t.now(), t.settings.TimerMaxDelay.Milliseconds()
	name, unit, from := message.PropTimerDeliverMs, int64(1), int64(0)
	if record.Properties.Get(message.PropTimerDelaySec) != nil {
		name, unit, from = message.PropTimerDelaySec, 1000, now
	} else if record.Properties.Get(message.PropTimerDelayMs) != nil {
		name, from = message.PropTimerDelayMs, now
	}
	asked, ok := protocol.ParseInt(record.Properties.Get(name))
	// Compared before it is multiplied: on Java an overflow is a time in the past.
	switch {
	case !ok:
		return protocol.Errorf(protocol.MessageIllegal, "the property %s is not a whole number", name)
	case asked > (now+limit-from)/unit:
		return protocol.Errorf(protocol.MessageIllegal, "the property %s asks for a longer wait than timerMaxDelaySec, which is %d", name, limit/1000)
	case asked > now-from:
		if err := t.wheel.counts.admit(t.slotOf(from + asked*unit - 1)); err != nil {
			return err
		}
		t.park(record, from+asked*unit)
	case record.Properties.Get(relay.PropCancels) != nil:
		return protocol.Errorf(protocol.MessageIllegal, "the property %s needs a time that has not passed", relay.PropCancels)
	}
	return nil
}

// ParkUntil is Park for a record of the broker's own, which may wait for any time.
func (t *Timers) ParkUntil(record *message.Record, due int64) {
	record.Properties = record.Properties.With(message.PropTimerDeliverMs, strconv.FormatInt(due, 10))
	if due > t.now() {
		t.park(record, due)
	}
}

// ParkFor is ParkUntil for a wait that keeps its length if the clock is stepped.
func (t *Timers) ParkFor(record *message.Record, wait time.Duration) {
	t.ParkUntil(record, t.clock.Now().Add(wait+time.Millisecond-1).UnixMilli())
	if record.Topic == message.TimerTopic {
		record.Properties = message.AppendProperty(record.Properties, propOwed, "0")
	}
}

// park picks the first slot that ends at or after due.
func (t *Timers) park(record *message.Record, due int64) {
	p := record.Properties.Without(PropSlot, propOwed, propFirstSlot)
	record.Properties = message.AppendProperty(p, PropSlot, strconv.FormatInt(t.slotOf(due-1), 10))
	relay.Park(record, queue())
}

// Slot returns the slot that a parked record is due in.
func Slot(record *message.Record) (slot int64, ok bool) {
	slot, ok = protocol.ParseInt(record.Properties.Get(PropSlot))
	return slot, ok && slot >= 0 && record.Topic == message.TimerTopic
}
