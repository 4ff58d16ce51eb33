package timer

// Steps of the wall clock.
//
// The wheel goes by the wall clock, as Java's does, which is right for a message
// that names a time. One that names a length must move by each step that came after
// it was stored, and moves by being stored again with another slot.
//
// After a step forward its slot comes too soon, and it moves then. After a step back
// its slot would come too late, and the wheel may be past the clock. So the wheel is
// rewound: every waiting record is stored again, and the files start afresh with the
// copies. Whether that is needed follows from the files and the store's steps alone,
// so a rewind that a crash cuts short is done again.

import (
	"context"
	"crypto/sha256"
	"slices"
	"strconv"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

const (
	// propOwed is the milliseconds by which a record has still to move. It also marks
	// a record of the broker's own as one that waits for a length of time.
	propOwed = "GODDARD_TIMER_OWED_MS"
	// propFirstSlot is where a record was before it moved. A recall handle names that slot.
	propFirstSlot = "GODDARD_TIMER_FIRST_SLOT"

	// stepTolerance is a step back, in milliseconds, that is not worth a rewind.
	stepTolerance = 1000
)

func waitsForLength(p message.Properties) bool {
	return p.Get(message.PropTimerDelaySec) != nil || p.Get(message.PropTimerDelayMs) != nil || p.Get(propOwed) != nil
}

// retime makes up for the steps since a record was stored, as it leaves its slot. A
// record moves to a later slot only from its last, where any recall has met it.
func (t *Timers) retime(record *message.Record, leaving int64, last bool) {
	p := record.Properties
	slot, ok := Slot(record)
	if !ok || !waitsForLength(p) || p.Get(relay.PropCancels) != nil {
		return
	}
	owed, _ := protocol.ParseInt(p.Get(propOwed))
	_, stepped := t.store.Stepped(record.LogOffset)
	owed += stepped
	if owed == 0 && stepped == 0 {
		return
	}
	move := t.wholeSlots(owed)
	if first, moved := protocol.ParseInt(p.Get(propFirstSlot)); moved && t.slotOf(first) > max(slot, leaving) {
		move = min(move, first-slot) // where a recall may yet come for it
	}
	if move < 0 || move > 0 && last {
		if p.Get(propFirstSlot) == nil {
			p = p.With(propFirstSlot, strconv.FormatInt(slot, 10))
		}
		p = p.With(PropSlot, strconv.FormatInt(max(0, slot+move), 10))
		owed -= move
	}
	plain := record.Properties
	record.Properties = p.With(propOwed, strconv.FormatInt(owed, 10))
	if !t.appender.Trim(record) { // the slot matters most
		record.Properties = plain.With(PropSlot, strconv.FormatInt(max(0, slot+move), 10))
	}
}

// wholeSlots rounds up, so that a move makes nothing early.
func (t *Timers) wholeSlots(millis int64) int64 {
	whole := millis / t.precision * t.precision
	if whole < millis {
		whole += t.precision
	}
	return whole
}

// MarkerCopies returns copies of a marker for the slots to which long steps back may have
// moved its message. After a short step the message finds the marker itself, but a
// marker that is far enough off is still rolling when the message is due.
func (t *Timers) MarkerCopies(marker *message.Record) (copies []*message.Record) {
	slot, _ := Slot(marker)
	now, steps := t.store.Steps()
	var sum int64
	for _, step := range slices.Backward(steps) {
		sum += step.Millis
		moved := slot + t.wholeSlots(sum)
		if -sum >= t.window/3*t.precision && moved+t.precision > now.UnixMilli() {
			duplicate := *marker
			duplicate.Properties = marker.Properties.With(PropSlot, strconv.FormatInt(moved, 10))
			copies = append(copies, &duplicate)
		}
	}
	return copies
}

// markerCopyForRewind is MarkerCopies for a long step back that comes after the recall. The copy
// is for slaves and rebuilds, which do not see the rewind drop the message.
func (t *Timers) markerCopyForRewind(record *message.Record) []*message.Record {
	_, stepped := t.store.Stepped(record.LogOffset)
	if record.Properties.Get(relay.PropCancels) == nil || -stepped < t.window/3*t.precision {
		return nil
	}
	slot, _ := Slot(record)
	duplicate := *record
	duplicate.Properties = record.Properties.With(PropSlot, strconv.FormatInt(max(0, slot+t.wholeSlots(stepped)), 10))
	return []*message.Record{&duplicate}
}

// needsRewind reports whether the clock has left the wheel, or a waiting record,
// behind. So has a step forward that is longer than the window, through which each
// record would roll again and again.
func (t *Timers) needsRewind() (bool, error) {
	if t.appender.Escapes() {
		return false, nil
	}
	now, steps := t.store.Steps()
	if t.rewinding || t.read > now.UnixMilli()+stepTolerance {
		return true, nil
	}
	if len(steps) == 0 || steps[len(steps)-1] == t.checkedStep {
		return false, nil
	}
	if err := t.startScan(); err != nil {
		return false, err
	}
	oldest := t.store.End()
	for more := true; more; {
		found, unfinished, err := t.oldestWaiting()
		if err != nil {
			return false, err
		}
		oldest, more = min(oldest, found), unfinished
	}
	var sum int64
	for _, step := range slices.Backward(steps) {
		sum += step.Millis
		if step.At > oldest && (sum < -stepTolerance || sum > t.window*t.precision) {
			return true, nil
		}
	}
	t.checkedStep = steps[len(steps)-1]
	return false, nil
}

// A recall is what a marker cancels: a message's key, and the slot in its handle.
type recall struct {
	key  [sha256.Size]byte
	slot int64
}

func recallOf(marker *message.Record) recall {
	slot, _ := Slot(marker)
	return recall{sha256.Sum256(marker.Properties.Get(relay.PropCancels)), slot}
}

// gatherRecalls lets a rewind drop the recalled messages, which several steps could
// otherwise move to where no marker or copy of one meets them.
func (t *Timers) gatherRecalls() error {
	if t.recalls != nil {
		return nil
	}
	all := map[recall]bool{}
	note := func(u unit) error {
		if u.flags&flagMarker == 0 { // one that rolls counts too
			return nil
		}
		marker, err := t.recordOf(u)
		if marker != nil {
			all[recallOf(marker)] = true
		}
		return err
	}
	for _, slot := range t.wheel.waiting {
		if _, _, err := t.walkChain(slot, note); err != nil {
			return err
		}
	}
	t.recalls = all
	return nil
}

// rewind empties the wheel into the timer topic, and starts it again at the clock's
// time. After a failure it resumes where it stopped.
func (t *Timers) rewind(ctx context.Context) error {
	t.rewinding = true
	if err := t.gatherRecalls(); err != nil {
		return err
	}
	for slot, waiting := t.wheel.first(); waiting; slot, waiting = t.wheel.first() {
		if err := t.deliver(slot, allUnits); err != nil || ctx.Err() != nil {
			return err
		}
	}
	if err := t.appender.WaitDurable(); err != nil {
		return err
	}
	// The checkpoint stays, so that after a crash the rebuild knows what was delivered.
	if err := t.remove(t.wheel.path, t.units.dir); err != nil {
		return err
	}
	if err := t.wheel.create(); err != nil { // a torn one would mean a rebuild by the new checkpoint
		return err
	}
	next := t.next
	t.forget()
	clear(t.overdue)
	t.read, t.next, t.dirty = t.slotOf(t.now())-t.precision, next, true
	t.log.Info("the timer wheel was set to the clock, and its messages were stored again")
	t.Grew()
	return t.save()
}

// recheckSteps is for a record that is enqueued. One from before the last step may need a rewind.
func (t *Timers) recheckSteps(record *message.Record) {
	if record.LogOffset < t.checkedStep.At {
		t.checkedStep = store.Step{}
	}
}

func (t *Timers) now() int64 { return t.clock.Now().UnixMilli() }
