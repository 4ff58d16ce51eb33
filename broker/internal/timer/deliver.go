package timer

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A run is as much of a slot's chain as is held in memory, and batchBytes as much
// of its messages, but for the last.
const (
	runUnits   = 512
	batchBytes = 512 << 10
)

// A slotDelivery is a slot that is being delivered. Its chain leads from the newest unit
// to the oldest, and messages leave in the order in which they came.
type slotDelivery struct {
	heads      []int64 // where each run that is left starts, the newest first
	run        []unit  // what is left of the current one, the oldest first
	cancelled  map[[sha256.Size]byte]bool
	selection  selection
	passedOver bool // a unit was not selected

	unread      int64                   // messages whose units are damaged
	formerSlots map[int64]*slotDelivery // the slots that its messages have moved from
}

// deliver forwards the first slot of the wheel. After a failure it resumes where it stopped.
func (t *Timers) deliver(slot int64, selected selection) (err error) {
	if t.delivering == nil {
		t.delivering, err = t.beginDelivery(slot)
		if err != nil {
			return err
		}
		t.delivering.selection = selected
	}
	d := t.delivering
	for len(d.run)+len(d.heads) > 0 {
		if len(d.run) == 0 {
			run, err := t.units.chain(d.heads[len(d.heads)-1], runUnits)
			if err != nil && !errors.Is(err, errNoUnit) {
				return err
			}
			slices.Reverse(run)
			d.run, d.heads = run, d.heads[:len(d.heads)-1]
		}
		if err := t.deliverBatch(d); err != nil {
			return err
		}
	}
	t.relay.Skip(message.TimerTopic, skips.Damaged, d.unread, "slot", slot,
		"cause", "the timer log is damaged; to find the messages, stop the broker and remove config/timercheck")
	t.wheel.dropFirst()
	if len(t.wheel.waiting) == 0 {
		t.counts.replace(nil) // whatever a lost record or an old file has left
	}
	t.moveOn(slot, d)
	t.delivering, t.dirty = nil, true
	return nil
}

// beginDelivery walks a slot's chain, to find its runs and what its markers cancel.
func (t *Timers) beginDelivery(slot int64) (*slotDelivery, error) {
	d := &slotDelivery{cancelled: map[[sha256.Size]byte]bool{}, formerSlots: map[int64]*slotDelivery{}}
	var err error
	d.heads, d.unread, err = t.walkChain(slot, func(u unit) error {
		if !u.cancels() {
			return nil
		}
		marker, err := t.recordOf(u)
		if marker != nil {
			d.cancelled[recallOf(marker).key] = true
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return d, nil
}

// walkChain visits a slot's units that are not void, the newest first. It returns where
// each run starts, and how many messages are hidden by damage.
func (t *Timers) walkChain(slot int64, visit func(unit) error) (heads []int64, unread int64, err error) {
	s, err := t.wheel.get(slot)
	if err != nil {
		return nil, 0, err
	}
	unseen := int64(s.count)
	for at := s.last; at != noUnit; {
		heads = append(heads, at)
		run, err := t.units.chain(at, runUnits)
		if len(run) > 0 {
			at = run[len(run)-1].previous
		}
		if errors.Is(err, errNoUnit) {
			unread++
			at, err = t.units.lastOf(slot, s.first, at)
		}
		if err != nil {
			return nil, 0, err
		}
		for _, u := range run {
			if u.flags&flagVoid != 0 { // it was counted as a message
				unseen--
				continue
			}
			unseen -= u.weight()
			if err := visit(u); err != nil {
				return nil, 0, err
			}
		}
	}
	if unread > 0 { // one break in the chain may hide several units
		unread = max(unread, unseen)
	}
	return heads, unread, nil
}

// A batch is the records that leave their units in one append.
type batch struct {
	records []*message.Record
	left    map[string]int64 // the weight of their units, by topic
	lost    []lostUnit
}

type lostUnit struct {
	unit
	topic string
	loss  *relay.Loss
}

// addToBatch counts a unit as leaving, and returns its record, or nil if it is void or lost.
func (t *Timers) addToBatch(b *batch, u unit) (*message.Record, error) {
	record, loss, err := t.readUnit(u)
	switch {
	case record != nil:
		b.left[string(destination(record))] += u.weight()
	case loss != nil:
		topic, known := t.counts.nameOf(u.topicHash)
		if known {
			b.left[topic] += u.weight()
		}
		b.lost = append(b.lost, lostUnit{u, topic, loss})
	}
	return record, err
}

// appendBatch appends the records. Only then does it count, as a failure has them read again.
func (t *Timers) appendBatch(b *batch) error {
	kept, err := t.relay.Forward(b.records)
	if err != nil {
		return err
	}
	for topic, count := range b.left {
		t.counts.add(topic, -count)
	}
	for _, u := range b.lost {
		if u.flags&flagMarker != 0 {
			t.log.Error("a recall cannot be read, so it cancels nothing", "logOffset", u.logOffset, "error", u.loss)
		} else {
			t.relay.Skip(u.topic, u.loss.Reason, 1, "logOffset", u.logOffset, "cause", u.loss)
		}
	}
	for _, record := range kept {
		if record.Topic == message.TimerTopic {
			t.rolled = record.QueueOffset + 1
		}
	}
	t.countDelivered(kept)
	return nil
}

func (t *Timers) deliverBatch(d *slotDelivery) error {
	b := &batch{left: map[string]int64{}}
	rest, now := d.run, t.now()
	for size := 0; len(rest) > 0 && size < batchBytes; rest = rest[1:] {
		u := rest[0]
		if !t.selects(d.selection, u) {
			d.passedOver = true
			continue
		}
		record, err := t.addToBatch(b, u)
		if err != nil {
			return err
		}
		if record == nil || u.cancels() && !t.rewinding {
			continue
		}
		if cancelled, err := t.isCancelled(d, record, u); err != nil {
			return err
		} else if cancelled {
			continue
		}
		if t.rewinding {
			b.records = append(b.records, t.markerCopyForRewind(record)...)
			t.markAsCopy(record)
		} else {
			leaves := t.release(b, record, u, now)
			if !leaves {
				continue
			}
		}
		b.records = append(b.records, record)
		size += int(u.size)
	}
	if err := t.appendBatch(b); err != nil {
		return err
	}
	d.run = rest
	return nil
}

// readUnit returns a unit's record, or why that is gone for good. A void unit has neither.
func (t *Timers) readUnit(u unit) (*message.Record, *relay.Loss, error) {
	if u.flags&flagVoid != 0 {
		return nil, nil, nil
	}
	record, err := t.relay.Waiting(u.logOffset)
	if loss, lost := errors.AsType[*relay.Loss](err); lost {
		return nil, loss, nil
	}
	if err == nil && record.Topic != message.TimerTopic {
		return nil, &relay.Loss{Reason: skips.Damaged, Cause: fmt.Errorf("the log has a record of topic %s in its place", record.Topic)}, nil
	}
	return record, nil, err
}

// recordOf returns nil for a record that is gone, which is counted when its unit leaves.
func (t *Timers) recordOf(u unit) (*message.Record, error) {
	record, _, err := t.readUnit(u)
	return record, err
}

// isCancelled looks for a message's marker in its slot, and in the later one that
// it has moved from, if any. In a rewind it looks in all.
func (t *Timers) isCancelled(d *slotDelivery, record *message.Record, u unit) (bool, error) {
	p := record.Properties
	first, moved := protocol.ParseInt(p.Get(propFirstSlot))
	named := first
	if !moved {
		named, _ = Slot(record)
	}
	moved = moved && first > u.slot
	if u.flags&flagMarker != 0 || len(d.cancelled)+len(t.recalls) == 0 && !moved {
		return false, nil
	}
	key := sha256.Sum256([]byte(t.cancelKey(string(p.Get(message.PropRealTopic)), string(p.Get(message.PropUniqKey)))))
	if met := d.cancelled[key] || t.recalls[recall{key, named}]; met || !moved {
		return met, nil
	}
	if d.formerSlots[first] == nil {
		other, err := t.beginDelivery(first)
		if err != nil {
			return false, err
		}
		d.formerSlots[first] = other
	}
	return d.formerSlots[first].cancelled[key], nil
}

// release turns a waiting record into the one that leaves its slot, and reports
// whether there is one.
func (t *Timers) release(b *batch, record *message.Record, u unit, now int64) bool {
	t.retime(record, u.slot, u.flags&flagRoll == 0)
	waited := record.Properties
	p := message.AppendProperty(waited.Without(propEnqueued, propDequeued, message.PropCarriedFrom), propEnqueued, strconv.FormatInt(u.enqueued, 10))
	p = message.AppendProperty(p, propDequeued, strconv.FormatInt(now, 10))
	// The record has the last word: after Java lost the end of its commit log, a
	// unit may point at a newer message.
	if due, _ := Slot(record); u.flags&flagRoll != 0 || t.slotOf(due) > u.slot {
		rolls, _ := protocol.ParseInt(waited.Get(propRolls))
		p = p.With(propRolls, strconv.FormatInt(rolls+1, 10))
	} else if waited.Get(relay.PropCancels) != nil {
		return false
	} else if err := relay.Unpark(record); err != nil {
		b.lost = append(b.lost, lostUnit{u, message.TimerTopic, &relay.Loss{Reason: skips.Damaged, Cause: err}})
		return false
	} else if p.Get(propOwed) != nil {
		p = p.Without(propOwed, propFirstSlot)
	}
	record.Properties, record.PreparedOffset = p, 0
	// Java drops a message that has no room for the broker's notes. Here the notes go.
	if !t.appender.Fits(record) {
		record.Properties = waited
	}
	return true
}
