package timer

// On an acting master, and on the master that returns.
//
// An acting master delivers through another group. The checkpoints and acks of pops wait in
// the wheel too, but they are of use only in their own group's revive topic, which only its
// master can write. So the acting master passes over them, and its checkpoint stays at the
// first slot that has one. Whoever goes on from that checkpoint, be it Java's master or this
// slave after a promotion, finds them, and repeats the messages that were delivered since.
//
// A Goddard master repeats none. The checkpoint that it is given ends with one more number,
// which Java does not read: the first slot that may have anything else to deliver. From the
// slots before that, the master delivers only the records of pops.

import "github.com/goddard-mq/goddard/protocol/message"

// A selection is the units of a slot that a delivery takes.
type selection uint8

const (
	allUnits selection = iota
	allButPops
	onlyPops
)

func (t *Timers) selects(s selection, u unit) bool {
	return s == allUnits || (u.topicHash == message.Hash(t.reviveTopic)) == (s == onlyPops)
}

// standIn is what a slave remembers of its deliveries as acting master, until it follows a master again.
type standIn struct {
	// from and logEnd are the first slot and the log's end before those deliveries.
	from, logEnd int64
	// passed is Timers.passed, which a Reload forgets.
	passed int64
	// outdated says that the master has come back with records that this slave lacked.
	outdated bool
}

// moveOn notes that a slot's delivery is over.
func (t *Timers) moveOn(slot int64, d *slotDelivery) {
	next, leaves := slot+t.precision, d.selection == allButPops && (d.passedOver || t.passed != 0)
	if d.selection == allButPops {
		stood := standIn{from: t.read, logEnd: t.store.End()}
		if earlier := t.stood.Load(); earlier != nil {
			stood.from, stood.logEnd = earlier.from, earlier.logEnd
		}
		stood.passed = next
		t.stood.Store(&stood)
	}
	switch {
	case !leaves:
		t.read = next
	case t.passed == 0:
		t.read, t.passed = slot, next
	default:
		t.passed = next
	}
}

// MasterReturns takes where the log of a master ends that is about to ask for this slave's
// progress. If that log has records that the slave lacked while it acted, the slots that the
// slave delivered may hold more, so it offers the progress that it had before.
func (t *Timers) MasterReturns(logEnd int64) {
	if stood := t.stood.Load(); stood != nil && logEnd > stood.logEnd {
		outdated := *stood
		outdated.outdated = true
		t.stood.Store(&outdated)
	}
}

// deliverPops is for a master that takes over an acting master's progress, up to a slot.
func (t *Timers) deliverPops(before int64) error {
	for slot, waiting := t.wheel.first(); waiting && slot < before; slot, waiting = t.wheel.first() {
		if err := t.deliver(slot, onlyPops); err != nil {
			return err
		}
	}
	return nil
}
