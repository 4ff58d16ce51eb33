package waiters

import (
	"math"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/store"
)

// maxOwnerBytes comes to about 65,000 pulls of one connection.
const maxOwnerBytes = maxBytes / 4

// Pulls holds pulls. They do not compete, so the pulls of all groups share a queue's
// line, and a message wakes every one that waits for it.
type Pulls struct{ table }

// NewPulls returns an empty table.
func NewPulls() *Pulls {
	return &Pulls{table{
		limits: limits{count: math.MaxInt64, perLine: math.MaxInt, ownerBytes: maxOwnerBytes},
		lines:  map[Line]*line{},
	}}
}

func lineOf(queue store.QueueID) Line {
	return Line{Key: offsets.Key{Topic: queue.Topic}, Queue: queue.Queue}
}

// Hold has w wait for a message at an offset, unless it returns ErrFull. The queue may
// have grown since the caller looked, so it must look again afterwards and pass what
// it finds to Grew.
func (p *Pulls) Hold(w Waiter, queue store.QueueID, offset int64, timeout time.Duration) error {
	return p.hold(w, lineOf(queue), offset, timeout)
}

// Grew wakes the pulls that the new ends of these queues satisfy.
func (p *Pulls) Grew(ends []store.QueueEnd) {
	if p.Len() == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, end := range ends {
		p.wakeIf(end.QueueID, func(offset int64) bool { return offset < end.End })
	}
}

// WakeAll wakes every pull of these queues, whatever offset it waits for.
func (p *Pulls) WakeAll(queues ...store.QueueID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, queue := range queues {
		p.wakeIf(queue, func(int64) bool { return true })
	}
}

// wakeIf wakes a queue's pulls whose offsets match. p.mu is held.
func (p *Pulls) wakeIf(queue store.QueueID, match func(offset int64) bool) {
	in := p.lines[lineOf(queue)]
	if in == nil {
		return
	}
	for e := in.first; e != nil; {
		next := e.next
		if match(e.offset) {
			p.wake(e)
		}
		e = next
	}
}
