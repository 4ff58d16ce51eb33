package pop

import (
	"container/heap"
	"container/list"
	"errors"
	"slices"
	"sync"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

const (
	// MaxCheckpoints limits the pops that are in flight and in memory.
	MaxCheckpoints = 1_000_000

	reviveGroup = "CID_RMQ_SYS_REVIVE_GROUP"
	readCount   = 512

	// The rest are milliseconds. grace is for an ack that is sent just in time.
	grace = 1000
	// wheelLead is how long before its time Java has the wheel deliver a checkpoint.
	wheelLead = 1000
	// ackWait is how long a checkpoint that was read waits for acks from the wheel.
	ackWait = 3000
	// parkDelay is how long a checkpoint that is far from due is kept out of the wheel.
	parkDelay = 60_000
)

// A ledger knows which messages of unordered pops are in flight, and so which must come
// back. It is the revive topic, and in memory the checkpoints there that are still open.
//
// The topic has two kinds of record, both in Java's formats. A checkpoint says that a pop
// took some messages from one queue, and for how long they are invisible. An ack says that
// some of those need not return. The two belong together if they have the same identity.
// A change of invisibility is a new checkpoint for one message, and an ack of the old.
//
// Java sends every checkpoint and ack through the timer wheel, so that they meet in the
// revive topic when they are due. Here they are appended to it at once. A checkpoint is
// in one of three states:
//
//   - Open: it is in the topic, and has a message with no ack. If that is still so when it
//     is due, Run revives it: one append copies those messages to the group's retry topic
//     and acks them.
//   - Parked: a copy waits in the timer wheel, and an ack has closed the original. This is
//     for a long invisibility, which would hold up the topic's offset, and everything
//     behind it in Java's reviver. The copy returns to the topic shortly before it is due,
//     and is then open. An ack of a checkpoint that is not open follows it through the
//     wheel, which also serves the checkpoints that Java left there. See parked.go.
//   - Closed: every message has an ack, and the ledger has forgotten it.
//
// These invariants hold:
//
//   - Every change to an open checkpoint is a record, revival included, and is applied in
//     its revive queue's order. So a replay gives the exact state, and Java's reviver,
//     which merges whatever it finds, can do the same.
//   - A checkpoint is appended before the group's offset moves past its messages, and
//     whatever takes a message's place is appended before the message's ack.
//   - The saved offset of a revive queue lies before its oldest open checkpoint, and is
//     saved only once the log is durable.
//
// A crash leaves the start of what was appended, and offsets that may be older. A start
// replays each queue from its saved offset. A message may then come twice, because its ack
// was lost or the group's offset was not saved, but none fails to come. For a cut of the log
// see cut.go, and for the checkpoints of other broker groups, escaped.go.
type ledger struct {
	cfg   *Config
	topic string
	grew  chan struct{}

	mu       sync.Mutex // held through an append, so that memory changes in the log's order
	queues   map[int32]*reviveQueue
	open     map[identity]*checkpoint
	schedule schedule

	parked        map[identity]*checkpoint // see parked.go
	early         map[identity]earlyAcks
	lostCheckedAt int64
	unacked       map[Place]int64 // messages of open and parked checkpoints
}

// reviveQueue is a queue of the revive topic.
type reviveQueue struct {
	id   int32
	next int64     // every record before it has been applied
	open list.List // of *checkpoint, by offset
}

func openLedger(cfg *Config) (*ledger, error) {
	l := &ledger{cfg: cfg, topic: topics.RevivePrefix + cfg.Settings.BrokerClusterName, grew: make(chan struct{}, 1)}
	return l, l.load(cfg.Store.Following())
}

// load replays the topic. A slave's ledger stays empty.
func (l *ledger) load(following bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	cfg := l.cfg
	l.queues, l.open, l.schedule = map[int32]*reviveQueue{}, map[identity]*checkpoint{}, nil
	l.parked, l.early, l.unacked = map[identity]*checkpoint{}, map[identity]earlyAcks{}, map[Place]int64{}
	for queue := range l.width() {
		l.queues[queue] = &reviveQueue{id: queue}
	}
	for _, queue := range cfg.Store.QueuesOf(l.topic) { // reviveQueueNum may have been greater
		l.queues[queue.Queue] = &reviveQueue{id: queue.Queue}
	}
	if following {
		return nil
	}
	clamped := false
	for _, in := range l.queues {
		handled, _ := cfg.Offsets.Get(l.progressKey(), in.id)
		_, end := cfg.Store.Bounds(l.queueID(in))
		// Java may have saved an offset and lost the end of its log.
		in.next = min(max(handled, -1), end-1) + 1
		clamped = clamped || handled >= end
		// The reviver reads on once the store has tried to repair the damage.
		if err := l.catchUp(in); err != nil && !errors.Is(err, store.ErrRebuilding) {
			return err
		}
	}
	if clamped {
		return cfg.Offsets.Flush()
	}
	return nil
}

func (l *ledger) width() int32 { return int32(min(l.cfg.Settings.ReviveQueueNum, OrderedQueue)) }

func (l *ledger) progressKey() offsets.Key { return offsets.Key{Topic: l.topic, Group: reviveGroup} }

func (l *ledger) queueID(in *reviveQueue) store.QueueID {
	return store.QueueID{Topic: l.topic, Queue: in.id}
}

func (l *ledger) wakeReviver() {
	wakeup.Send(l.grew)
}

// queueOf takes a queue that a client named.
func (l *ledger) queueOf(queue int32) *reviveQueue {
	if in := l.queues[queue]; in != nil {
		return in
	}
	return l.queues[0]
}

func (l *ledger) subject(id identity) subject {
	key := id.key.Value()
	about := subject{key.Topic, key.Group, id.queue, id.start, id.popTime, l.cfg.Settings.BrokerName, id.isEscaped()}
	if about.escaped {
		about.BrokerName = id.broker.Value()
	}
	return about
}

// catchUp applies the records that others have appended. l.mu is held.
func (l *ledger) catchUp(in *reviveQueue) error {
	defer l.commit(in)
	for len(l.open) < 2*MaxCheckpoints {
		if _, end := l.cfg.Store.Bounds(l.queueID(in)); in.next >= end {
			return nil
		}
		records, err := l.cfg.Relay.Read(l.queueID(in), in.next, readCount)
		if relay.IsDamage(err) {
			first, _ := l.cfg.Store.Bounds(l.queueID(in))
			in.next = max(in.next, first)
			l.skipDamaged(in, in.next, err)
			in.next++
			continue
		}
		if err != nil || len(records) == 0 {
			return err
		}
		earliest := l.cfg.steady() + ackWait
		for i := range records {
			r := &records[i]
			e, err := l.decode(r)
			if err != nil {
				l.skipDamaged(in, r.QueueOffset, err)
			} else {
				l.apply(in, r, e, earliest)
			}
			in.next = r.QueueOffset + 1
		}
	}
	return nil
}

// skipDamaged reports a record that cannot be read. Nothing says whose messages a
// damaged checkpoint had, so it counts as one message of the revive topic.
func (l *ledger) skipDamaged(in *reviveQueue, offset int64, cause error) {
	entries, _ := l.cfg.Store.Entries(l.queueID(in), offset, 1) // without its tag, it may be a checkpoint
	if len(entries) == 1 && entries[0].TagsCode != int64(message.Hash(checkpointTag)) {
		l.cfg.Log.Error("a record of the revive topic cannot be read; if it was an ack, its messages will come again",
			"queue", in.id, "offset", offset, "error", cause)
		return
	}
	l.cfg.Skips.Add(skips.Series{Topic: l.topic, Reason: skips.Damaged}, 1, "queue", in.id, "offset", offset, "error", cause)
}

// commit notes the last record that no replay needs, which is Java's meaning of
// the offset. The table saves it only once the log is synced.
func (l *ledger) commit(in *reviveQueue) {
	needed := in.next
	if first := in.open.Front(); first != nil {
		needed = first.Value.(*checkpoint).offset
	}
	old, _ := l.cfg.Offsets.Get(l.progressKey(), in.id)
	_ = l.cfg.Offsets.Advance(l.progressKey(), in.id, old, needed-1) // without room, a replay is only longer
}

func (l *ledger) apply(in *reviveQueue, r *message.Record, e entry, earliest int64) {
	l.countEntry(e, rate.CheckpointsRead, rate.AcksRead, in.id)
	if e.ack != nil {
		if c := l.open[e.ack.identity()]; c != nil && !c.follows(r) {
			l.applyAck(c, e.ack.offsets())
			l.closeIfDone(c)
		} else if leftWheel(r) {
			l.keepEarly(e.ack.identity(), e.ack.offsets())
		}
		return
	}
	c := l.newCheckpoint(e.checkpoint, popPositionOf(r), in)
	c.offset, c.stored, c.due = r.QueueOffset, r.LogOffset, max(c.due, earliest)
	if later := l.open[c.identity]; later != nil && later.follows(r) {
		return
	}
	l.mergeParkedAcks(c)
	if leftWheel(r) {
		c.ack(l.early[c.identity].offsets)
	}
	if old := l.open[c.identity]; old != nil { // as in Java, the later record counts
		l.close(old)
	}
	c.wakeAt = c.due
	if now := l.cfg.steady(); c.due > now+2*parkDelay {
		c.wakeAt = now + parkDelay
	}
	l.open[c.identity] = c
	c.inQueue = in.open.PushBack(c)
	heap.Push(&l.schedule, c)
	l.countUnacked(c, 1)
	l.closeIfDone(c)
}

func (l *ledger) applyAck(c *checkpoint, acked []int64) {
	l.countUnacked(c, -1)
	c.ack(acked)
	l.countUnacked(c, 1)
}

func (l *ledger) closeIfDone(c *checkpoint) {
	if c.acked&c.all() == c.all() {
		l.close(c)
	}
}

func (l *ledger) close(c *checkpoint) {
	delete(l.open, c.identity)
	l.countUnacked(c, -1)
	c.reviveQueue.open.Remove(c.inQueue)
	heap.Remove(&l.schedule, c.index)
}

// write appends other records, and after them entries. A crash may keep just the
// start of that, so what replaces a message must come before its ack. l.mu is held.
func (l *ledger) write(in *reviveQueue, others []*message.Record, entries ...entry) error {
	records := slices.Clip(others)
	for _, e := range entries {
		records = append(records, l.record(e, in.id))
	}
	if err := l.cfg.Appender.Append(records...); err != nil {
		return err
	}
	for _, e := range entries {
		l.countEntry(e, rate.Checkpoints, rate.Acks, 0)
	}
	for i, r := range records[len(others):] {
		if r.QueueOffset != in.next {
			_ = l.catchUp(in) // the entries are stored, and the reviver reads again and reports
			return nil
		}
		l.apply(in, r, entries[i], 0)
		in.next++
	}
	l.commit(in)
	return nil
}
