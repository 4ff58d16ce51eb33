package pop

import (
	"container/heap"
	"container/list"
	"errors"
	"slices"
	"sync"
	"unique"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/broker/internal/topics"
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

	parked  map[identity]*checkpoint // see parked.go
	early   map[identity]earlyAcks
	swept   int64
	unacked map[Place]int64 // messages of open and parked checkpoints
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
	provenance

	lane   *lane
	offset int64 // of its record
	stored int64 // the same, in the log
	inLane *list.Element
	due    int64 // in steady time, as look is
	look   int64 // when it next needs attention, which is no later than due
	index  int   // in the agenda
}

func (l *ledger) newCheckpoint(b *checkpointBody, from provenance, in *lane) *checkpoint {
	return &checkpoint{
		identity: b.identity(), invisible: b.Invisible, distances: b.Distances, acked: uint32(b.Acked), suspend: b.Suspend,
		provenance: from, lane: in, due: l.cfg.steadyOf(deadline(b.PopTime, b.Invisible), from.since) + grace,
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
	l := &ledger{cfg: cfg, topic: topics.RevivePrefix + cfg.Settings.BrokerClusterName, grew: make(chan struct{}, 1)}
	return l, l.load(cfg.Store.Following())
}

// load replays the topic. A slave's ledger stays empty.
func (l *ledger) load(following bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	cfg := l.cfg
	l.lanes, l.open, l.agenda = map[int32]*lane{}, map[identity]*checkpoint{}, nil
	l.parked, l.early, l.unacked = map[identity]*checkpoint{}, map[identity]earlyAcks{}, map[Place]int64{}
	for queue := range l.width() {
		l.lanes[queue] = &lane{queue: queue}
	}
	for _, queue := range cfg.Store.Queues() { // reviveQueueNum may have been greater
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
		_, end := cfg.Store.Bounds(l.queueID(in))
		// Java may have saved an offset and lost the end of its log.
		in.next = min(max(handled, -1), end-1) + 1
		mended = mended || handled >= end
		// The reviver reads on once the store has tried to mend the damage.
		if err := l.catchUp(in); err != nil && !errors.Is(err, store.ErrMending) {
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
		if _, end := l.cfg.Store.Bounds(l.queueID(in)); in.next >= end {
			return nil
		}
		records, err := l.cfg.Relay.Read(l.queueID(in), in.next, readCount)
		if relay.IsDamage(err) {
			first, _ := l.cfg.Store.Bounds(l.queueID(in))
			in.next = max(in.next, first)
			l.passDamaged(in, in.next, err)
			in.next++
			continue
		}
		if err != nil || len(records) == 0 {
			return err
		}
		earliest := l.cfg.steady() + patience
		for i := range records {
			r := &records[i]
			e, err := decodeEntry(string(r.Properties.Get(message.PropTags)), r.Body)
			if err != nil {
				l.passDamaged(in, r.QueueOffset, err)
			} else {
				l.apply(in, r, e, earliest)
			}
			in.next = r.QueueOffset + 1
		}
	}
	return nil
}

// passDamaged reports a record that cannot be read. Nothing says whose messages a
// damaged checkpoint had, so it counts as one message of the revive topic.
func (l *ledger) passDamaged(in *lane, offset int64, cause error) {
	entries, _ := l.cfg.Store.Entries(l.queueID(in), offset, 1) // without its tag, it may be a checkpoint
	if len(entries) == 1 && entries[0].TagsCode != int64(message.Hash(checkpointTag)) {
		l.cfg.Log.Error("a record of the revive topic cannot be read; if it was an ack, its messages will come again",
			"queue", in.queue, "offset", offset, "error", cause)
		return
	}
	l.cfg.Skips.Add(skips.Series{Topic: l.topic, Reason: skips.Damaged}, 1, "queue", in.queue, "offset", offset, "error", cause)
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

func (l *ledger) apply(in *lane, r *message.Record, e entry, earliest int64) {
	l.note(e, rate.CheckpointsRead, rate.AcksRead, in.queue)
	if e.ack != nil {
		if c := l.open[e.ack.identity()]; c != nil && !c.follows(r) {
			l.applyAck(c, e.ack.offsets())
			l.closeIfDone(c)
		} else if leftWheel(r) {
			l.keepEarly(e.ack.identity(), e.ack.offsets())
		}
		return
	}
	c := l.newCheckpoint(e.checkpoint, provenanceOf(r), in)
	c.offset, c.stored, c.due = r.QueueOffset, r.LogOffset, max(c.due, earliest)
	if later := l.open[c.identity]; later != nil && later.follows(r) {
		return
	}
	l.rejoin(c)
	if leftWheel(r) {
		c.ack(l.early[c.identity].offsets)
	}
	if old := l.open[c.identity]; old != nil { // as in Java, the later record counts
		l.close(old)
	}
	c.look = c.due
	if now := l.cfg.steady(); c.due > now+2*stay {
		c.look = now + stay
	}
	l.open[c.identity] = c
	c.inLane = in.open.PushBack(c)
	heap.Push(&l.agenda, c)
	l.tally(c, 1)
	l.closeIfDone(c)
}

// follows reports whether a checkpoint was stored after a record. A replay goes lane
// by lane, so it may come second to the records of an earlier pop of the same identity.
func (c *checkpoint) follows(r *message.Record) bool { return c.stored > r.LogOffset }

func (l *ledger) applyAck(c *checkpoint, acked []int64) {
	l.tally(c, -1)
	c.ack(acked)
	l.tally(c, 1)
}

func (l *ledger) closeIfDone(c *checkpoint) {
	if c.acked&c.all() == c.all() {
		l.close(c)
	}
}

func (l *ledger) close(c *checkpoint) {
	delete(l.open, c.identity)
	l.tally(c, -1)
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
	if err := l.cfg.Appender.Append(records...); err != nil {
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
		l.apply(in, r, entries[i], 0)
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
			taken = taken || l.find(b.identity()) != nil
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
	if c := l.parked[id]; c != nil {
		return l.ackParked(c, acked)
	}
	late := l.record(e, in.queue)
	wait := min(deadline(h.PopTime, h.Invisible)-late.BornTime, l.cfg.Settings.TimerMaxDelay.Milliseconds()+grace)
	l.cfg.postpone(late, l.cfg.steady()+wait)
	return l.cfg.Appender.Append(late)
}

// ackParked sends an ack after its checkpoint, through the wheel. l.mu is held.
func (l *ledger) ackParked(c *checkpoint, acked []int64) error {
	late := l.record(ackOf(l.subject(c.identity), acked), c.lane.queue)
	l.cfg.postpone(late, c.due-grace)
	if err := l.cfg.Appender.Append(late); err != nil {
		return err
	}
	l.applyAck(c, acked)
	return nil
}

// change moves one message to a checkpoint of its own, and returns that one's handle.
func (l *ledger) change(h *Handle, offset, invisible int64, suspend bool) (Handle, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) >= MaxCheckpoints {
		return Handle{}, errTooMany()
	}
	old := l.find(h.identity())
	inFlight := old != nil && slices.Contains(old.unacked(), offset)
	if !inFlight && l.isOfLaterTopic(h.place(), offset, h.PopTime) || l.isLeftover(h.place(), offset) {
		return Handle{}, protocol.Errorf(protocol.NoMessage, "the message went with its topic, which has been deleted since the pop")
	}
	in := l.laneOf(h.ReviveQueue)
	next := Handle{h.Key, h.Queue, offset, l.cfg.wall(), invisible, in.queue}
	// With the old one's time, it could be closed by the old one's ack.
	if h.PopTime >= next.PopTime && h.PopTime < next.PopTime+grace {
		next.PopTime = h.PopTime + 1
	}
	b := &checkpointBody{subject: l.subject(next.identity()), Invisible: invisible, Count: 1, Distances: []int32{0}, Suspend: suspend}
	next.PopTime = l.stamp(next.PopTime, b)
	return next, l.ackAfter(h, []int64{offset}, entry{checkpoint: b})
}

// isOfLaterTopic guesses, for a pop whose place in the log is not known, whether
// the message at its offset is of a topic that has been made again since.
func (l *ledger) isOfLaterTopic(at Place, offset, popTime int64) bool {
	if l.cfg.Store.DeletedAt(at.Topic) == 0 {
		return false
	}
	stored, err := l.cfg.Store.StoreTimeAt(at.queueID(), offset)
	return err == nil && stored > popTime
}

// isLeftover reports whether a retry is of a deleted topic, and stays only because
// its retry topic is shared.
func (l *ledger) isLeftover(at Place, offset int64) bool {
	deletedAt := retrytopic.PoppedDeletedAt(l.cfg.Store, at.Topic, at.Group)
	if deletedAt == 0 {
		return false
	}
	stored, err := l.cfg.Store.LogOffsetFrom(at.queueID(), offset)
	return err == nil && stored < deletedAt
}

// forget acknowledges everything of the topics and groups that match, and counts it.
func (l *ledger) forget(match func(offsets.Key) bool) (dropped map[offsets.Key]int64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	dropped = map[offsets.Key]int64{}
	acks := map[*lane][]entry{}
	for id, c := range l.open {
		if match(id.key.Value()) {
			acks[c.lane] = append(acks[c.lane], ackOf(l.subject(id), c.unacked()))
		}
	}
	for in, entries := range acks {
		for some := range slices.Chunk(entries, readCount) {
			if err := l.write(in, nil, some...); err != nil {
				return dropped, err
			}
			for _, e := range some {
				dropped[e.ack.identity().key.Value()] += int64(len(e.ack.offsets()))
			}
		}
	}
	for id, c := range l.parked {
		if pending := c.unacked(); len(pending) > 0 && match(id.key.Value()) {
			if err := l.ackParked(c, pending); err != nil {
				return dropped, err
			}
			dropped[id.key.Value()] += int64(len(pending))
		}
	}
	return dropped, nil
}
