package pop

import (
	"container/heap"
	"errors"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	// reviveBatch is how many checkpoints are dealt with between looks at the revive topic.
	reviveBatch = 256
	// backOff is the milliseconds after which a checkpoint that failed is tried again.
	backOff = 5000
)

// revive does some of what is due, and returns how long there will be no more.
func (p *Pops) revive() time.Duration {
	l := p.ledger
	longest := parkDelay * time.Millisecond
	if err := l.catchUpAll(); err != nil {
		p.cfg.Log.Error("cannot read the revive topic, and will try again", "error", err)
		longest = backOff * time.Millisecond
	}
	l.replaceLostParked()
	for range reviveBatch {
		c, pending, wait := l.next()
		if c == nil {
			return min(wait, longest)
		}
		var err error
		if p.cfg.steady() < c.due {
			err = l.moveToWheel(c)
		} else {
			err = p.reviveCheckpoint(c, pending)
		}
		if err != nil {
			key := c.key.Value()
			p.cfg.Log.Error("cannot deal with unacknowledged messages, and will try again",
				"topic", key.Topic, "group", key.Group, "queue", c.queue, "offset", c.start, "error", err)
		}
	}
	return 0
}

func (l *ledger) catchUpAll() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, in := range l.queues {
		err = errors.Join(err, l.catchUp(in))
	}
	return err
}

// next returns a checkpoint that needs attention, and puts it down for another
// try in case it stays open. If there is none it returns how long to wait.
func (l *ledger) next() (c *checkpoint, pending []int64, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.cfg.steady()
	wakeAt := now + parkDelay
	if len(l.schedule) > 0 {
		wakeAt = min(wakeAt, l.schedule[0].wakeAt)
	}
	if wakeAt > now {
		return nil, nil, time.Duration(wakeAt-now) * time.Millisecond
	}
	c = l.schedule[0]
	c.wakeAt = now + backOff
	if now < c.due {
		c.wakeAt = min(now+parkDelay, c.due)
	}
	heap.Fix(&l.schedule, 0)
	return c, c.unacked(), 0
}

// moveAllToWheel is for a stop, after which Java may be the next to start.
func (l *ledger) moveAllToWheel() error {
	l.mu.Lock()
	all := slices.Clone(l.schedule)
	l.mu.Unlock()
	for _, c := range all {
		if err := l.moveToWheel(c); err != nil {
			return err
		}
	}
	return nil
}

// moveToWheel moves a checkpoint to the timer wheel, unless it will soon be due.
func (l *ledger) moveToWheel(c *checkpoint) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[c.identity] != c || c.due-l.cfg.steady() < parkDelay {
		return nil
	}
	moved := l.recordAgain(c)
	l.cfg.postpone(moved, c.due-grace-wheelLead)
	parked := *c // before the ack that closes it in the topic
	if err := l.write(c.reviveQueue, []*message.Record{moved}, ackOf(l.subject(c.identity), c.unacked())); err != nil {
		return err
	}
	l.park(&parked)
	return nil
}

// fetch reads a message of a checkpoint, or says why it is no longer to be had.
func (p *Pops) fetch(c *checkpoint, offset int64) (*message.Record, skips.Reason, error) {
	if c.isEscaped() {
		return p.fetchEscaped(c, offset)
	}
	key, s := c.key.Value(), p.cfg.Store
	switch first, _ := s.Bounds(c.queueID()); {
	case !p.hasTopic(key.Topic), c.since < max(s.DeletedAt(key.Topic), retrytopic.PoppedDeletedAt(s, key.Topic, key.Group)):
		return nil, skips.Deleted, nil
	case offset < first:
		return nil, skips.Expired, nil
	}
	records, err := p.cfg.Relay.Read(c.queueID(), offset, 1)
	switch {
	case relay.IsDamage(err):
		return nil, skips.Damaged, nil
	case err != nil:
		return nil, "", err
	case len(records) > 0 && records[0].QueueOffset > offset:
		return nil, skips.Expired, nil
	case len(records) == 0, records[0].LogOffset > c.since,
		c.inexact && p.ledger.isOfLaterTopic(Place{key, c.queue}, offset, c.popTime):
		return nil, skips.Deleted, nil
	}
	return &records[0], "", nil
}

func (p *Pops) hasTopic(name string) bool {
	_, exists := p.cfg.Topics.Get(name)
	return exists
}

// retryTopic returns where the messages of a checkpoint return to.
func (p *Pops) retryTopic(c *checkpoint) string {
	key := c.key.Value()
	if retrytopic.Version(key.Topic) != 0 {
		return key.Topic
	}
	return RetryTopic(key, p.cfg.Settings.EnableRetryTopicV2)
}

// prepareRetries makes a retry topic. With an offset there, it shows in the group's lag.
func (p *Pops) prepareRetries(retry, group string) error {
	if err := p.cfg.EnsureTopic(retry); err != nil {
		return err
	}
	key := offsets.Key{Topic: retry, Group: group}
	if stored, _ := p.cfg.Offsets.Get(key, 0); stored >= 0 {
		return nil
	}
	first, _ := p.cfg.Store.Bounds(Place{key, 0}.queueID())
	if err := p.cfg.Offsets.Advance(key, 0, -1, first); err != nil {
		return err
	}
	p.saveStart(key)
	return nil
}

// reviveCheckpoint copies messages to their retry topic. It reads them under no lock, so
// an ack may still overtake it.
func (p *Pops) reviveCheckpoint(c *checkpoint, pending []int64) error {
	key, retry := c.key.Value(), p.retryTopic(c)
	copies, missing := map[int64]*message.Record{}, map[int64]skips.Reason{}
	for _, offset := range pending {
		record, reason, err := p.fetch(c, offset)
		switch {
		case err != nil:
			return err
		case record == nil:
			missing[offset] = reason
		default:
			copies[offset] = p.retried(record, c, retry)
		}
	}
	if len(copies) > 0 {
		if err := p.prepareRetries(retry, key.Group); err != nil {
			return err
		}
	}
	defer p.cfg.Waiters.WakeGroup(originKey(key))
	closed, err := p.ledger.replace(c, copies)
	for _, offset := range closed {
		if reason, isMissing := missing[offset]; isMissing {
			p.skip(key, reason, 1, "queue", c.queue, "offset", offset)
		}
	}
	return err
}

// replace appends the copies of messages that are still in flight, and closes their
// checkpoint. It returns the offsets that were in flight.
func (l *ledger) replace(c *checkpoint, copies map[int64]*message.Record) ([]int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[c.identity] != c {
		return nil, nil
	}
	pending := c.unacked()
	var records []*message.Record
	for _, offset := range pending {
		records = append(records, copies[offset])
	}
	records = slices.DeleteFunc(records, func(r *message.Record) bool { return r == nil })
	if err := l.write(c.reviveQueue, records, ackOf(l.subject(c.identity), pending)); err != nil {
		return nil, err
	}
	if key := c.key.Value(); len(records) > 0 {
		l.cfg.Meters.Add(rate.Key{Topic: key.Topic, Group: key.Group, Kind: rate.Revived}, len(records), 0)
	}
	return pending, nil
}
