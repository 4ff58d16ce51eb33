package timer

import (
	"crypto/sha256"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// A run is as much of a slot's chain as is held in memory, and batchBytes as much
// of its messages, but for the last.
const (
	runUnits   = 512
	batchBytes = 512 << 10
)

// firing is a slot that is being delivered. Its chain leads from the newest unit
// to the oldest, and messages leave in the order in which they came.
type firing struct {
	heads     []int64 // where each run that is left starts, the newest first
	run       []unit  // what is left of the current one, the oldest first
	cancelled map[[sha256.Size]byte]bool
}

// deliver relays the first slot of the wheel. After a failure it resumes where it stopped.
func (t *Timers) deliver(slot int64) (err error) {
	if t.firing == nil {
		if t.firing, err = t.survey(slot); err != nil {
			return err
		}
	}
	for f := t.firing; len(f.run)+len(f.heads) > 0; {
		if len(f.run) == 0 {
			run, err := t.units.chain(f.heads[len(f.heads)-1], runUnits)
			if err != nil && !errors.Is(err, errNoUnit) {
				return err
			}
			slices.Reverse(run)
			f.run, f.heads = run, f.heads[:len(f.heads)-1]
		}
		if err := t.relayBatch(f); err != nil {
			return err
		}
	}
	if t.wheel.dropFirst(); len(t.wheel.waiting) == 0 {
		t.census.replace(nil) // whatever a lost record or an old file has left
	}
	t.read, t.firing, t.dirty = slot+t.step, nil, true
	return nil
}

// survey walks a slot's chain, to find its runs and what its markers cancel.
func (t *Timers) survey(slot int64) (*firing, error) {
	s, err := t.wheel.get(slot)
	if err != nil {
		return nil, err
	}
	f := &firing{cancelled: map[[sha256.Size]byte]bool{}}
	for at := s.last; at != noUnit; {
		f.heads = append(f.heads, at)
		run, err := t.units.chain(at, runUnits)
		switch {
		case errors.Is(err, errNoUnit):
			t.log.Error("timer messages were skipped; to find them, stop the broker and remove config/timercheck", "error", err)
			at = noUnit
		case err != nil:
			return nil, err
		default:
			at = run[len(run)-1].previous
		}
		for _, u := range run {
			if !u.cancels() {
				continue
			}
			marker, err := t.recordOf(u)
			if err != nil {
				return nil, err
			}
			if marker != nil {
				f.cancelled[sha256.Sum256(marker.Properties.Get(propCancels))] = true
			}
		}
	}
	return f, nil
}

func (t *Timers) relayBatch(f *firing) error {
	var batch []*message.Record
	left := map[string]int64{} // by topic
	rest, now := f.run, time.Now().UnixMilli()
	for size := 0; len(rest) > 0 && size < batchBytes; rest = rest[1:] {
		u := rest[0]
		record, err := t.recordOf(u)
		if err != nil {
			return err
		} else if record == nil {
			continue
		}
		left[string(destination(record))] += u.weight()
		if !u.cancels() && !t.isCancelled(f, record) && t.release(record, u, now) {
			batch, size = append(batch, record), size+int(u.size)
		}
	}
	if len(batch) > 0 {
		if err := t.relay.Append(batch...); err != nil {
			return err
		}
	}
	for topic, count := range left {
		t.census.add(topic, -count)
	}
	t.noteRelayed(batch)
	f.run = rest
	return nil
}

// recordOf returns nil for a record that is gone for good, which must not hold up the rest.
func (t *Timers) recordOf(u unit) (*message.Record, error) {
	if u.flags&flagVoid != 0 {
		return nil, nil
	}
	data, err := t.relay.Store.SizedRecordAt(nil, u.logOffset, int(u.size))
	if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrDamaged) {
		return nil, err
	}
	var record message.Record
	if err == nil {
		record, _, err = message.Decode(data)
	}
	if err != nil || record.Topic != Topic {
		t.log.Error("a timer message was skipped: the commit log no longer has it", "logOffset", u.logOffset, "error", err)
		return nil, nil
	}
	return &record, nil
}

func (t *Timers) isCancelled(f *firing, record *message.Record) bool {
	p := record.Properties
	return len(f.cancelled) > 0 &&
		f.cancelled[sha256.Sum256([]byte(t.cancelKey(string(p.Get(message.PropRealTopic)), string(p.Get(message.PropUniqKey)))))]
}

// release turns a waiting record into the one that leaves its slot, and reports
// whether there is one.
func (t *Timers) release(record *message.Record, u unit, now int64) bool {
	waited := record.Properties
	p := message.AppendProperty(waited.Without(propTaken, propDelivered, propReplaces), propTaken, strconv.FormatInt(u.taken, 10))
	p = message.AppendProperty(p, propDelivered, strconv.FormatInt(now, 10))
	// The record has the last word: after Java lost the end of its commit log, a
	// unit may point at a newer message.
	if due, _ := Slot(record); u.flags&flagRoll != 0 || t.slotOf(due) > u.slot {
		rolls, _ := protocol.ParseInt(waited.Get(propRolls))
		p = p.With(propRolls, strconv.FormatInt(rolls+1, 10))
	} else if waited.Get(propCancels) != nil {
		return false
	} else if err := relay.Unpark(record); err != nil {
		t.log.Error("a timer message was skipped", "error", err)
		return false
	}
	record.Properties, record.PreparedOffset = p, 0
	// Java drops a message that has no room for the broker's notes. Here the notes go.
	if len(p) > message.MaxProperties || record.Size() > t.relay.Store.MaxJoinedSize() {
		if record.Properties = waited; record.Topic != Topic {
			record.Properties = waited.Without(message.PropRealTopic)
		}
	}
	return true
}
