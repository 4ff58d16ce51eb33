package pop

import (
	"math/bits"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/rate"
)

// countPopped counts what a pop gives out.
func (p *Pops) countPopped(topic string, reads []queueRead) {
	for _, taken := range reads {
		p.cfg.Progress.Popped(taken.Key, taken.Queue, taken.start, taken.next)
		key := rate.Key{Topic: topic, Group: taken.Group, Kind: rate.Popped}
		if taken.Topic != topic {
			key.Kind = rate.PoppedAgain
		}
		p.cfg.Meters.Add(key, taken.records.Count(), taken.records.Len())
	}
}

// countEntry counts an entry as one of two kinds.
func (l *ledger) countEntry(e entry, checkpoints, acks rate.Kind, queue int32) {
	if a := e.ack; a != nil {
		l.cfg.Meters.Add(rate.Key{Topic: a.Topic, Group: a.Group, Kind: acks, Queue: queue}, len(a.offsets()), 0)
	} else {
		l.cfg.Meters.Add(rate.Key{Topic: e.checkpoint.Topic, Group: e.checkpoint.Group, Kind: checkpoints, Queue: queue}, 1, 0)
	}
}

// Flight is the messages of a place that are popped and not acknowledged.
type Flight struct {
	// Behind lie before the group's offset, from Oldest on. Ahead are of an ordered
	// pop, which leaves the offset where it is.
	Behind, Oldest, Ahead int64
}

// Revival is how far behind a queue of the revive topic is.
type Revival struct {
	Unread  int64
	Overdue time.Duration
}

// Figures describes the pops in flight.
type Figures struct {
	Flights     map[Place]Flight
	Revivals    map[int32]Revival
	Checkpoints int
}

// Figures may be called at any time.
func (p *Pops) Figures() Figures {
	f := Figures{Flights: map[Place]Flight{}, Revivals: map[int32]Revival{}}
	p.ledger.describe(&f)
	p.orders.mu.Lock()
	defer p.orders.mu.Unlock()
	for at, o := range p.orders.last {
		flight := f.Flights[at]
		flight.Ahead = int64(max(0, len(o.Offsets)-bits.OnesCount64(uint64(o.Acked))))
		f.Flights[at] = flight
	}
	return f
}

func (l *ledger) describe(f *Figures) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f.Checkpoints = len(l.open)
	now := l.cfg.steady()
	for _, in := range l.queues {
		_, end := l.cfg.Store.Bounds(l.queueID(in))
		revival := Revival{Unread: max(0, end-in.next)}
		for e := in.open.Front(); e != nil; e = e.Next() {
			c := e.Value.(*checkpoint)
			if c.due < now {
				revival.Overdue = max(revival.Overdue, time.Duration(now-c.due)*time.Millisecond)
			}
			f.addFlights(c)
		}
		f.Revivals[in.id] = revival
	}
	for _, c := range l.parked {
		f.addFlights(c)
	}
}

func (f *Figures) addFlights(c *checkpoint) {
	at := Place{c.key.Value(), c.queue}
	flight := f.Flights[at]
	for _, offset := range c.unacked() {
		flight.Behind++
		if flight.Behind == 1 || offset < flight.Oldest {
			flight.Oldest = offset
		}
	}
	f.Flights[at] = flight
}

// Unacked counts the messages before a group's offset that are popped and not acknowledged.
func (p *Pops) Unacked(key offsets.Key, queue int32) int64 {
	return p.ledger.unackedIn(Place{key, queue})
}
