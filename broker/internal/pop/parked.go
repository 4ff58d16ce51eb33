package pop

// Checkpoints that wait in the timer wheel. The wheel's copy is the one that counts.
// The ledger remembers up to MaxCheckpoints of them, so that they show as lag, go
// with their topic or group, and outlive damage to that copy.

import (
	"context"
	"maps"
	"math/bits"
	"slices"
)

// countUnacked adds a checkpoint's unacknowledged messages to its queue's count, or with
// sign -1 takes them off. l.mu is held.
func (l *ledger) countUnacked(c *checkpoint, sign int64) {
	if c.isEscaped() {
		return
	}
	at := Place{c.key.Value(), c.queue}
	l.unacked[at] += sign * int64(len(c.distances)-bits.OnesCount32(c.acked&c.all()))
	if l.unacked[at] == 0 {
		delete(l.unacked, at)
	}
}

func (l *ledger) unackedIn(at Place) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unacked[at]
}

// park remembers a checkpoint that is in the wheel. l.mu is held.
func (l *ledger) park(c *checkpoint) {
	if len(l.parked) < MaxCheckpoints && l.find(c.identity) == nil {
		l.parked[c.identity] = c
		l.countUnacked(c, 1)
	}
}

// unpark undoes park. l.mu is held.
func (l *ledger) unpark(c *checkpoint) {
	delete(l.parked, c.identity)
	l.countUnacked(c, -1)
}

// find returns a checkpoint that is open or parked, or nil. l.mu is held.
func (l *ledger) find(id identity) *checkpoint {
	if c := l.open[id]; c != nil {
		return c
	}
	return l.parked[id]
}

// mergeParkedAcks gives a checkpoint that has left the wheel the acks that are still behind it. l.mu is held.
func (l *ledger) mergeParkedAcks(c *checkpoint) {
	if old := l.parked[c.identity]; old != nil {
		l.unpark(old)
		if slices.Equal(old.distances, c.distances) {
			c.acked |= old.acked
		}
	}
}

// earlyAcks left the wheel before their checkpoint, as they may when both are overdue.
type earlyAcks struct {
	offsets []int64
	until   int64
}

// keepEarly remembers acks for a while, of up to MaxCheckpoints checkpoints. l.mu is held.
func (l *ledger) keepEarly(id identity, acked []int64) {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.early[id].offsets, acked))))
	if len(all) <= MaxCount && len(l.early) < MaxCheckpoints {
		l.early[id] = earlyAcks{all, l.cfg.steady() + parkDelay}
	}
}

// replaceLostParked looks, once in a while, for checkpoints that should have left the wheel long
// ago, and appends them to the revive topic itself.
func (l *ledger) replaceLostParked() {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.cfg.steady()
	if now < l.lostCheckedAt+parkDelay {
		return
	}
	l.lostCheckedAt = now
	maps.DeleteFunc(l.early, func(_ identity, acks earlyAcks) bool { return now > acks.until })
	for _, c := range l.parked {
		if now <= c.due+parkDelay {
			continue
		}
		if len(c.unacked()) == 0 {
			l.unpark(c)
		} else if err := l.cfg.Appender.Append(l.recordAgain(c)); err != nil { // reading it unparks it
			l.cfg.Log.Error("cannot replace a checkpoint that has not left the timer wheel, and will try again", "error", err)
			return
		}
	}
}

// findParked learns of the checkpoints that an earlier run, or Java, left in the wheel.
func (p *Pops) findParked(ctx context.Context) {
	l := p.ledger
	found, err := p.readWheel(ctx, p.cfg.Wheel)
	if err != nil {
		if ctx.Err() == nil {
			p.cfg.Log.Warn("cannot look for pops in the timer wheel, so they will not show as lag", "error", err)
		}
		return
	}
	all := found.open(l)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range all {
		if c.due > l.cfg.steady()+ackWait { // or it may have left since the look
			l.park(c)
		}
	}
}
