package pop

import (
	"container/heap"
	"container/list"
	"slices"
	"sync"
	"time"
	"unique"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/protocol"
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
	// lead is how long before its time Java has the wheel deliver a checkpoint.
	lead = 1000
	// patience is how long a checkpoint that was read waits for acks from the wheel.
	patience = 3000
	// stay is how long a checkpoint that is far from due is kept out of the wheel.
	stay = 60_000
)

// A ledger is the revive topic, and the checkpoints in it that are still open.
//
// Java sends every checkpoint and ack through the timer wheel, so that they meet
// in the revive topic when they are due. Here they are appended to it at once, and
// a revival appends an ack too. So replaying the topic gives the exact state, and
// Java's reviver, which merges whatever it finds, can do the same.
//
// A checkpoint that stays open for long would hold up the topic's offset, and all
// behind it in Java's reviver, so it moves to the wheel. The ack of a checkpoint
// that is not here follows it through the wheel, which also serves Java's own.
type ledger struct {
	cfg   *Config
	topic string
	grew  chan struct{}

	mu     sync.Mutex // held through an append, so that memory changes in the log's order
	lanes  map[int32]*lane
	open   map[identity]*checkpoint
	agenda agenda
}

// lane is a queue of the revive topic.
type lane struct {
	queue int32
	next  int64     // every record before it has been applied
	open  list.List // of *checkpoint, by offset
}

// identity is what an ack and its checkpoint have in common.
type identity struct {
	key            unique.Handle[offsets.Key]
	start, popTime int64
	queue          int32
}

func (s *subject) identity() identity {
	return identity{unique.Make(offsets.Key{Topic: s.Topic, Group: s.Group}), s.Start, s.PopTime, s.Queue}
}

// checkpoint is a pop from one queue, with a message that is not acknowledged.
type checkpoint struct {
	identity
	invisible int64
	distances []int32
	acked     uint32
	suspend   bool

	lane   *lane
	offset int64 // of its record
	inLane *list.Element
	due    int64
	look   int64 // when it next needs attention, which is no later than due
	index  int   // in the agenda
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

// agenda is a heap, with the next checkpoint to look at first.
type agenda []*checkpoint

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].look < a[j].look }
func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].index, a[j].index = i, j
}

func (a *agenda) Push(c any) {
	c.(*checkpoint).index = len(*a)
	*a = append(*a, c.(*checkpoint))
}

func (a *agenda) Pop() any {
	last := len(*a) - 1
	c := (*a)[last]
	(*a)[last], *a = nil, (*a)[:last]
	return c
}

func openLedger(cfg *Config) (*ledger, error) {
	l := &ledger{cfg: cfg, topic: "rmq_sys_REVIVE_LOG_" + cfg.Settings.BrokerClusterName, grew: make(chan struct{}, 1)}
	return l, l.load(cfg.Relay.Store.Following())
}

// load replays the topic. A slave's ledger stays empty.
func (l *ledger) load(following bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	cfg := l.cfg
	l.lanes, l.open, l.agenda = map[int32]*lane{}, map[identity]*checkpoint{}, nil
	for queue := range l.width() {
		l.lanes[queue] = &lane{queue: queue}
	}
	for _, queue := range cfg.Relay.Store.Queues() { // reviveQueueNum may have been greater
		if queue.Topic == l.topic {
			l.lanes[queue.Queue] = &lane{queue: queue.Queue}
		}
	}
	if following {
		return nil
	}
	mended := false
	for _, in := range l.lanes {
		handled, _ := cfg.Offsets.Get(l.progressKey(), in.queue)
		_, end := cfg.Relay.Store.Bounds(l.queueID(in))
		// Java may have saved an offset and lost the end of its log.
		in.next, mended = min(max(handled, -1), end-1)+1, mended || handled >= end
		if err := l.catchUp(in); err != nil {
			return err
		}
	}
	if mended {
		return cfg.Offsets.Flush()
	}
	return nil
}

func (l *ledger) width() int32 { return int32(min(l.cfg.Settings.ReviveQueueNum, OrderedQueue)) }

func (l *ledger) progressKey() offsets.Key { return offsets.Key{Topic: l.topic, Group: reviveGroup} }

func (l *ledger) queueID(in *lane) store.QueueID {
	return store.QueueID{Topic: l.topic, Queue: in.queue}
}

func (l *ledger) nudge() {
	select {
	case l.grew <- struct{}{}:
	default:
	}
}

// laneOf takes a queue that a client named.
func (l *ledger) laneOf(queue int32) *lane {
	if in := l.lanes[queue]; in != nil {
		return in
	}
	return l.lanes[0]
}

func (l *ledger) subject(id identity) subject {
	key := id.key.Value()
	return subject{key.Topic, key.Group, id.queue, id.start, id.popTime, l.cfg.Settings.BrokerName}
}

func (h *Handle) identity() identity {
	return identity{unique.Make(h.Key), h.Start, h.PopTime, h.Queue}
}

// catchUp applies the records that others have appended. l.mu is held.
func (l *ledger) catchUp(in *lane) error {
	defer l.commit(in)
	for len(l.open) < 2*MaxCheckpoints {
		if _, end := l.cfg.Relay.Store.Bounds(l.queueID(in)); in.next >= end {
			return nil
		}
		records, err := l.cfg.Relay.Read(l.queueID(in), in.next, readCount)
		if err != nil || len(records) == 0 {
			return err
		}
		earliest := time.Now().UnixMilli() + patience
		for _, r := range records {
			e, err := decodeEntry(string(r.Properties.Get(message.PropTags)), r.Body)
			if err != nil {
				l.cfg.Log.Error("a record of the revive topic was skipped", "queue", r.Queue, "offset", r.QueueOffset, "error", err)
			} else {
				l.apply(in, r.QueueOffset, e, earliest)
			}
			in.next = r.QueueOffset + 1
		}
	}
	return nil
}

// commit notes the last record that no replay needs, which is Java's meaning of
// the offset. The table saves it only once the log is synced.
func (l *ledger) commit(in *lane) {
	needed := in.next
	if first := in.open.Front(); first != nil {
		needed = first.Value.(*checkpoint).offset
	}
	old, _ := l.cfg.Offsets.Get(l.progressKey(), in.queue)
	_ = l.cfg.Offsets.Advance(l.progressKey(), in.queue, old, needed-1) // without room, a replay is only longer
}

func (l *ledger) apply(in *lane, offset int64, e entry, earliest int64) {
	l.note(e, rate.CheckpointsRead, rate.AcksRead, in.queue)
	if e.ack != nil {
		if c := l.open[e.ack.identity()]; c != nil {
			for _, acked := range e.ack.offsets() {
				if i := slices.IndexFunc(c.distances, func(d int32) bool { return c.start+int64(d) == acked }); i >= 0 {
					c.acked |= 1 << i
				}
			}
			l.closeIfDone(c)
		}
		return
	}
	b := e.checkpoint
	c := &checkpoint{
		identity: b.identity(), invisible: b.Invisible, distances: b.Distances, acked: uint32(b.Acked), suspend: b.Suspend,
		lane: in, offset: offset, due: max(deadline(b.PopTime, b.Invisible)+grace, earliest),
	}
	if old := l.open[c.identity]; old != nil { // as in Java, the later record counts
		l.close(old)
	}
	c.look = c.due
	if now := time.Now().UnixMilli(); c.due > now+2*stay {
		c.look = now + stay
	}
	l.open[c.identity], c.inLane = c, in.open.PushBack(c)
	heap.Push(&l.agenda, c)
	l.closeIfDone(c)
}

func (l *ledger) closeIfDone(c *checkpoint) {
	if all := uint32(uint64(1)<<len(c.distances) - 1); c.acked&all == all {
		l.close(c)
	}
}

func (l *ledger) close(c *checkpoint) {
	delete(l.open, c.identity)
	c.lane.open.Remove(c.inLane)
	heap.Remove(&l.agenda, c.index)
}

// write appends other records, and after them entries. A crash may keep just the
// start of that, so what replaces a message must come before its ack. l.mu is held.
func (l *ledger) write(in *lane, others []*message.Record, entries ...entry) error {
	records := slices.Clip(others)
	for _, e := range entries {
		records = append(records, l.record(e, in.queue))
	}
	if err := l.cfg.Relay.Append(records...); err != nil {
		return err
	}
	for _, e := range entries {
		l.note(e, rate.Checkpoints, rate.Acks, 0)
	}
	for i, r := range records[len(others):] {
		if r.QueueOffset != in.next {
			_ = l.catchUp(in) // the entries are stored, and the reviver reads again and reports
			return nil
		}
		l.apply(in, r.QueueOffset, entries[i], 0)
		in.next++
	}
	l.commit(in)
	return nil
}

func errTooMany() error {
	return protocol.Errorf(protocol.PollingFull, "a broker holds at most %d unacknowledged pops", MaxCheckpoints)
}

// begin records checkpoints, all with one pop time. It returns that time, which
// it makes later if need be, so that no ack can be taken for another pop's.
func (l *ledger) begin(queue int32, popTime int64, bodies []*checkpointBody) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) >= MaxCheckpoints {
		return 0, errTooMany()
	}
	popTime = l.stamp(popTime, bodies...)
	entries := make([]entry, len(bodies))
	for i, b := range bodies {
		entries[i].checkpoint = b
	}
	return popTime, l.write(l.lanes[queue], nil, entries...)
}

func (l *ledger) stamp(popTime int64, bodies ...*checkpointBody) int64 {
	for ; ; popTime++ {
		taken := false
		for _, b := range bodies {
			b.PopTime = popTime
			taken = taken || l.open[b.identity()] != nil
		}
		if !taken {
			return popTime
		}
	}
}

// ack records that messages need not return.
func (l *ledger) ack(h *Handle, acked []int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ackAfter(h, acked)
}

// ackAfter writes entries and then an ack, in one append. l.mu is held.
func (l *ledger) ackAfter(h *Handle, acked []int64, entries ...entry) error {
	in, id := l.laneOf(h.ReviveQueue), h.identity()
	if err := l.catchUp(in); err != nil {
		return err
	}
	e := ackOf(l.subject(id), acked)
	if c := l.open[id]; c != nil {
		return l.write(c.lane, nil, append(entries, e)...)
	}
	if len(entries) > 0 {
		if err := l.write(in, nil, entries...); err != nil {
			return err
		}
	}
	late := l.record(e, in.queue)
	l.cfg.Postpone(late, min(deadline(h.PopTime, h.Invisible), late.BornTime+l.cfg.Settings.TimerMaxDelay.Milliseconds()+grace))
	return l.cfg.Relay.Append(late)
}

// change moves one message to a checkpoint of its own, and returns that one's handle.
func (l *ledger) change(h *Handle, offset, invisible int64, suspend bool) (Handle, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) >= MaxCheckpoints {
		return Handle{}, errTooMany()
	}
	in := l.laneOf(h.ReviveQueue)
	next := Handle{h.Key, h.Queue, offset, time.Now().UnixMilli(), invisible, in.queue}
	// With the old one's time, it could be closed by the old one's ack.
	if h.PopTime >= next.PopTime && h.PopTime < next.PopTime+grace {
		next.PopTime = h.PopTime + 1
	}
	b := &checkpointBody{subject: l.subject(next.identity()), Invisible: invisible, Count: 1, Distances: []int32{0}, Suspend: suspend}
	next.PopTime = l.stamp(next.PopTime, b)
	return next, l.ackAfter(h, []int64{offset}, entry{checkpoint: b})
}

// forget acknowledges everything of the topics and groups that match.
func (l *ledger) forget(match func(offsets.Key) bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	acks := map[*lane][]entry{}
	for id, c := range l.open {
		if match(id.key.Value()) {
			acks[c.lane] = append(acks[c.lane], ackOf(l.subject(id), c.unacked()))
		}
	}
	for in, entries := range acks {
		for some := range slices.Chunk(entries, readCount) {
			if err := l.write(in, nil, some...); err != nil {
				return err
			}
		}
	}
	return nil
}
