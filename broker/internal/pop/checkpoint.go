package pop

// A checkpoint as the ledger holds it in memory.

import (
	"container/list"
	"slices"
	"unique"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// identity is what an ack and its checkpoint have in common.
type identity struct {
	key            unique.Handle[offsets.Key]
	start, popTime int64
	queue          int32
	broker         unique.Handle[string] // zero unless the pop was in another broker group
}

func (s *subject) identity() identity {
	id := identity{key: unique.Make(offsets.Key{Topic: s.Topic, Group: s.Group}), start: s.Start, popTime: s.PopTime, queue: s.Queue}
	if s.escaped {
		id.broker = unique.Make(s.BrokerName)
	}
	return id
}

func (h *Handle) identity() identity {
	return identity{key: unique.Make(h.Key), start: h.Start, popTime: h.PopTime, queue: h.Queue}
}

// checkpoint is a pop from one queue, with a message that is not acknowledged.
type checkpoint struct {
	identity
	invisible int64
	distances []int32
	acked     uint32
	suspend   bool
	popPosition

	reviveQueue *reviveQueue
	offset      int64 // of its record
	stored      int64 // the same, in the log
	inQueue     *list.Element
	due         int64 // in steady time, as wakeAt is
	wakeAt      int64 // when it next needs attention, which is no later than due
	index       int   // in the schedule
}

func (l *ledger) newCheckpoint(b *checkpointBody, from popPosition, in *reviveQueue) *checkpoint {
	return &checkpoint{
		identity: b.identity(), invisible: b.Invisible, distances: b.Distances, acked: uint32(b.Acked), suspend: b.Suspend,
		popPosition: from, reviveQueue: in, due: l.cfg.steadyOf(deadline(b.PopTime, b.Invisible), from.since) + grace,
	}
}

// all returns the bits of its messages.
func (c *checkpoint) all() uint32 { return uint32(uint64(1)<<len(c.distances) - 1) }

func (c *checkpoint) ack(acked []int64) {
	for i, distance := range c.distances {
		if slices.Contains(acked, c.start+int64(distance)) {
			c.acked |= 1 << i
		}
	}
}

// unacked returns the offsets of its messages that are still in flight.
func (c *checkpoint) unacked() (pending []int64) {
	for i, distance := range c.distances {
		if c.acked&(1<<i) == 0 {
			pending = append(pending, c.start+int64(distance))
		}
	}
	return pending
}

// follows reports whether a checkpoint was stored after a record. A replay goes queue
// by queue, so it may come second to the records of an earlier pop of the same identity.
func (c *checkpoint) follows(r *message.Record) bool { return c.stored > r.LogOffset }

func (c *checkpoint) queueID() store.QueueID {
	return store.QueueID{Topic: c.key.Value().Topic, Queue: c.queue}
}

// schedule is a heap, with the next checkpoint to look at first.
type schedule []*checkpoint

func (a schedule) Len() int           { return len(a) }
func (a schedule) Less(i, j int) bool { return a[i].wakeAt < a[j].wakeAt }
func (a schedule) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].index, a[j].index = i, j
}

func (a *schedule) Push(c any) {
	c.(*checkpoint).index = len(*a)
	*a = append(*a, c.(*checkpoint))
}

func (a *schedule) Pop() any {
	last := len(*a) - 1
	c := (*a)[last]
	(*a)[last], *a = nil, (*a)[:last]
	return c
}
