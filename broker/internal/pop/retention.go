package pop

// What retention must leave of the log, and how a message gets out of its way.

import (
	"context"
	"maps"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// maxSegmentWait is how many milliseconds of invisibility a segment waits for.
const maxSegmentWait = 3_600_000

// Wheel visits the timer messages that wait to go to a topic.
type Wheel func(ctx context.Context, topic string, visit func(*message.Record)) error

// OldestNeeded returns the log offset of the oldest record that a pop in flight needs, if
// that is before below. Until the next call, pops take no new message from before
// below, or a slow group could keep the oldest segment for ever. reviving says
// that Run is running; otherwise it goes by the saved progress.
func (p *Pops) OldestNeeded(ctx context.Context, below int64, reviving bool, wheel Wheel) (int64, error) {
	p.floor.Store(below)
	if below <= p.cfg.Store.Marks().Start {
		return below, nil
	}
	p.awaitTakes() // which have not seen the floor
	// A checkpoint may be moving from the topic to the wheel, or back.
	oldest := oldestOffsets{}
	if err := p.noteTopic(oldest, reviving); err != nil {
		return 0, err
	}
	parked, err := p.readWheel(ctx, wheel)
	if err == nil {
		err = p.cfg.Appender.WaitDurable()
	}
	if err == nil {
		err = p.noteTopic(oldest, reviving)
	}
	if err != nil {
		return 0, err
	}
	for _, c := range parked.open(p.ledger) {
		p.noteUnacked(oldest, c)
	}
	p.orders.noteUnacked(oldest)
	for queue, offset := range oldest {
		at, err := p.cfg.Store.LogOffsetFrom(queue, offset)
		if err != nil {
			return 0, err
		}
		below = min(below, at)
	}
	return below, nil
}

// oldestOffsets is the lowest offset that is needed of each queue.
type oldestOffsets map[store.QueueID]int64

func (f oldestOffsets) add(queue store.QueueID, offset int64) {
	if old, known := f[queue]; !known || offset < old {
		f[queue] = offset
	}
}

// noteUnacked passes over a message that has gone already.
func (p *Pops) noteUnacked(oldest oldestOffsets, c *checkpoint) {
	first, _ := p.cfg.Store.Bounds(c.queueID())
	for _, offset := range c.unacked() {
		if offset >= first && !c.isEscaped() {
			oldest.add(c.queueID(), offset)
		}
	}
}

// noteTopic adds the revive topic's open checkpoints, and its own records that a replay reads.
func (p *Pops) noteTopic(oldest oldestOffsets, reviving bool) error {
	l := p.ledger
	if reviving {
		if err := l.catchUpAll(); err != nil {
			return err
		}
	}
	replayed := mergedPops{}
	l.mu.Lock()
	queues := maps.Clone(l.queues)
	l.mu.Unlock()
	for _, in := range queues {
		handled, _ := p.cfg.Offsets.Get(l.progressKey(), in.id)
		oldest.add(l.queueID(in), handled+1)
		if reviving {
			continue
		}
		_, end := p.cfg.Store.Bounds(l.queueID(in))
		_, err := p.cfg.Relay.Scan(l.queueID(in), handled+1, end, func(r *message.Record) { replayed.add(l, r, in.id) }, relay.IgnoreDamage)
		if err != nil {
			return err
		}
	}
	open := replayed.open(l)
	l.mu.Lock()
	defer l.mu.Unlock()
	if reviving {
		open = l.schedule
	}
	for _, c := range open {
		p.noteUnacked(oldest, c)
	}
	return nil
}

// unackedFrom returns the first message of a queue's last ordered pop that is in flight.
func (t *orders) unackedFrom(at Place, o *orderedPop) (offset int64, found bool) {
	committed, _ := t.cfg.Offsets.Get(at.Key, at.Queue)
	for i, offset := range o.offsets() {
		if o.Acked&(1<<i) == 0 && offset >= committed {
			return offset, true
		}
	}
	return 0, false
}

func (t *orders) noteUnacked(oldest oldestOffsets) {
	t.mu.Lock()
	last := maps.Clone(t.last)
	t.mu.Unlock()
	for at, o := range last {
		first, _ := t.cfg.Store.Bounds(at.queueID())
		if offset, found := t.unackedFrom(at, &o); found && offset >= first && t.now(&o)-o.LastUse <= orderLife {
			oldest.add(at.queueID(), offset)
		}
	}
}

// pastFloor moves a pop's start past the messages that are about to be deleted,
// unless it is to repeat an ordered pop. It runs under the group's lock.
func (p *Pops) pastFloor(at Place, from int64) (int64, error) {
	floor, s := p.floor.Load(), p.cfg.Store
	if floor <= s.Marks().Start {
		return from, nil
	}
	if o, exists := p.orders.get(at); exists && p.orders.now(&o)-o.LastUse <= orderLife {
		if offset, found := p.orders.unackedFrom(at, &o); found && offset >= from {
			return from, nil
		}
	}
	if logOffset, err := s.LogOffsetFrom(at.queueID(), from); err != nil || logOffset >= floor {
		return from, err
	}
	return s.OffsetFrom(at.queueID(), floor)
}

// CopyForward deals with the messages before below that are to stay invisible for long.
// It has the wheel take each to its retry topic at that time, and acknowledges it,
// so an ack from its consumer no longer keeps it from returning. It returns their bytes.
func (p *Pops) CopyForward(ctx context.Context, below int64, wheel Wheel) (bytes int64, err error) {
	parked, err := p.readWheel(ctx, wheel)
	if err != nil {
		return 0, err
	}
	for _, c := range parked.open(p.ledger) {
		if c.due <= p.cfg.steady()+maxSegmentWait || c.isEscaped() {
			continue
		}
		size, err := p.copyCheckpoint(c, below)
		if err != nil {
			return bytes, err
		}
		bytes += size
		if err := ctx.Err(); err != nil {
			return bytes, err
		}
	}
	return bytes, nil
}

func (p *Pops) copyCheckpoint(c *checkpoint, below int64) (bytes int64, err error) {
	key, retry := c.key.Value(), p.retryTopic(c)
	var copies []*message.Record
	var copied []int64
	for _, offset := range c.unacked() {
		record, _, err := p.fetch(c, offset) // one that is missing is reported when it is due
		if err != nil {
			return 0, err
		}
		if record != nil && record.LogOffset < below {
			again := p.retried(record, c, retry)
			p.cfg.postpone(again, c.due)
			copies = append(copies, again)
			copied = append(copied, offset)
			bytes += int64(again.Size())
		}
	}
	if len(copies) == 0 {
		return 0, nil
	}
	if err := p.prepareRetries(retry, key.Group); err != nil {
		return 0, err
	}
	if err := p.cfg.Appender.Append(copies...); err != nil {
		return 0, err
	}
	return bytes, p.ledger.ack(&Handle{key, c.queue, c.start, c.popTime, c.invisible, c.reviveQueue.id}, copied)
}
