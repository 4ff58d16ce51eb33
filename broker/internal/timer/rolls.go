package timer

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// maxRolls limits the copies that a slave remembers. Beyond it, a promotion repeats messages.
const maxRolls = 1 << 18

// rolls is what a slave has seen its master roll.
//
// Each broker picks the slot of a roll for itself, from where its own wheel stood. So a
// checkpoint that has passed a slave's slot does not show that the master has rolled the
// message. Only the copy in the timer topic does. A slave drops a unit that is to roll
// once it has seen that copy, or once the message is overdue, and otherwise gives the
// record another unit. What it forgets can repeat a message, and cannot lose one.
type rolls struct {
	next   int64 // the first offset of the topic that has not been noted
	copies map[rollKey]rollCopies
	pruned int64 // the slot before which none is due
}

// A rollKey stands for a message, and for how often it had rolled before.
type rollKey [16]byte

type rollCopies struct{ count, due int64 }

func rollKeyOf(record *message.Record, before int64) rollKey {
	p, hash := record.Properties, sha256.New()
	fmt.Fprintf(hash, "%d %d %q %q %q %q ", before, record.BornTime,
		p.Get(message.PropUniqKey), p.Get(message.PropRealTopic), p.Get(message.PropRealQueue), p.Get(relay.PropCancels))
	hash.Write(record.Body)
	return rollKey(hash.Sum(nil))
}

func rollCount(record *message.Record) int64 {
	count, _ := protocol.ParseInt(record.Properties.Get(propRolls))
	return count
}

// note takes a record of the timer topic. It ignores one that it has had.
func (r *rolls) note(record *message.Record) {
	if record.QueueOffset < r.next {
		return
	}
	r.next = record.QueueOffset + 1
	// A record that was copied forward keeps the count of its last roll.
	if rollCount(record) == 0 || record.Properties.Get(message.PropCarriedFrom) != nil || len(r.copies) >= maxRolls {
		return
	}
	if r.copies == nil {
		r.copies = map[rollKey]rollCopies{}
	}
	key := rollKeyOf(record, rollCount(record)-1)
	due, _ := Slot(record)
	r.copies[key] = rollCopies{r.copies[key].count + 1, due}
}

// take reports whether a record's copy has been seen, and forgets that copy.
func (r *rolls) take(record *message.Record) bool {
	key := rollKeyOf(record, rollCount(record))
	seen, found := r.copies[key]
	if seen.count > 1 {
		r.copies[key] = rollCopies{seen.count - 1, seen.due}
	} else {
		delete(r.copies, key)
	}
	return found
}

// prune forgets, once a minute, the copies that were due before a slot.
func (r *rolls) prune(slot int64) {
	if slot >= r.pruned+60_000 {
		maps.DeleteFunc(r.copies, func(_ rollKey, c rollCopies) bool { return c.due < slot })
		r.pruned = slot
	}
}

// keepUnrolled is for the first slot of the wheel, before it is dropped because another
// broker has delivered all that was due before reached.
func (t *Timers) keepUnrolled(slot, reached int64) error {
	_, _, err := t.walkChain(slot, func(u unit) error {
		if u.flags&flagRoll == 0 {
			return nil
		}
		record, err := t.recordOf(u)
		if record == nil {
			return err
		}
		if due, _ := Slot(record); due < reached {
			return nil
		}
		if _, err := t.relay.Scan(queue(), max(t.next, t.rolls.next), math.MaxInt64, t.rolls.note, relay.IgnoreDamage); err != nil {
			return err
		}
		if t.rolls.take(record) {
			return nil
		}
		t.read = max(t.read, slot) // so that the new unit has a later slot
		return t.addUnit(record)
	})
	return err
}
