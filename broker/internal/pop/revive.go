package pop

import (
	"container/heap"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

const (
	firstPopKey    = "1ST_POP_TIME"
	originGroupKey = "ORIGIN_GROUP"

	// round is how many checkpoints are dealt with between looks at the revive topic.
	round = 256
	// backOff is the milliseconds after which a checkpoint that failed is tried again.
	backOff = 5000
)

// revive does some of what is due, and returns how long there will be no more.
func (p *Pops) revive() time.Duration {
	l := p.ledger
	if err := l.catchUpAll(); err != nil {
		p.cfg.Log.Error("cannot read the revive topic, and will try again", "error", err)
		return backOff * time.Millisecond
	}
	for range round {
		c, pending, wait := l.next()
		if c == nil {
			return wait
		}
		var err error
		if time.Now().UnixMilli() < c.due {
			err = l.retire(c)
		} else {
			err = p.bringBack(c, pending)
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
	for _, in := range l.lanes {
		err = errors.Join(err, l.catchUp(in))
	}
	return err
}

// next returns a checkpoint that needs attention, and puts it down for another
// try in case it stays open. If there is none it returns how long to wait.
func (l *ledger) next() (c *checkpoint, pending []int64, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now().UnixMilli()
	look := now + stay // the wall clock may be set while a timer runs
	if len(l.agenda) > 0 {
		look = min(look, l.agenda[0].look)
	}
	if look > now {
		return nil, nil, time.Duration(look-now) * time.Millisecond
	}
	c = l.agenda[0]
	if c.look = now + backOff; now < c.due {
		c.look = min(now+stay, c.due)
	}
	heap.Fix(&l.agenda, 0)
	return c, c.unacked(), 0
}

// retireAll is for a stop, after which Java may be the next to start.
func (l *ledger) retireAll() error {
	l.mu.Lock()
	all := slices.Clone(l.agenda)
	l.mu.Unlock()
	for _, c := range all {
		if err := l.retire(c); err != nil {
			return err
		}
	}
	return nil
}

// retire moves a checkpoint to the timer wheel, unless it will soon be due.
func (l *ledger) retire(c *checkpoint) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[c.identity] != c || c.due-time.Now().UnixMilli() < stay {
		return nil
	}
	about := l.subject(c.identity)
	moved := l.record(entry{checkpoint: &checkpointBody{
		subject: about, Invisible: c.invisible, Acked: int32(c.acked), Count: int32(len(c.distances)), Distances: c.distances, Suspend: c.suspend,
	}}, c.lane.queue)
	l.cfg.Postpone(moved, deadline(c.popTime, c.invisible)-lead)
	return l.write(c.lane, []*message.Record{moved}, ackOf(about, c.unacked()))
}

// bringBack copies messages to their retry topic. It reads them under no lock, so
// an ack may still overtake it.
func (p *Pops) bringBack(c *checkpoint, pending []int64) error {
	key := c.key.Value()
	retry := key.Topic
	if retryMark(retry) == 0 {
		retry = RetryTopic(key, p.cfg.Settings.EnableRetryTopicV2)
	}
	copies := map[int64]*message.Record{}
	if _, exists := p.cfg.Topics.Get(key.Topic); exists {
		for _, offset := range pending {
			records, err := p.cfg.Relay.Read(store.QueueID{Topic: key.Topic, Queue: c.queue}, offset, 1)
			if err != nil {
				return err
			}
			if len(records) == 0 || records[0].QueueOffset != offset {
				p.cfg.Log.Warn("an unacknowledged message is no longer stored", "topic", key.Topic, "group", key.Group, "queue", c.queue, "offset", offset)
				continue
			}
			copies[offset] = p.retried(&records[0], c, retry)
		}
	}
	if len(copies) > 0 {
		if err := p.cfg.EnsureTopic(retry); err != nil {
			return err
		}
		// With an offset, the retry topic shows in the group's lag.
		if err := p.cfg.Offsets.Advance(offsets.Key{Topic: retry, Group: key.Group}, 0, -1, 0); err != nil {
			return err
		}
	}
	defer p.Waiters.WakeGroup(origin(key))
	return p.ledger.replace(c, copies)
}

// retried turns a message into its next attempt.
func (p *Pops) retried(r *message.Record, c *checkpoint, retry string) *message.Record {
	marked := r.Properties.With(originGroupKey, c.key.Value().Group)
	if r.ReconsumeTimes == 0 || marked.Get(firstPopKey) == nil {
		marked = marked.With(firstPopKey, strconv.FormatInt(c.popTime, 10))
	}
	if len(marked) <= message.MaxProperties { // better unmarked than lost
		r.Properties = marked
	}
	if !c.suspend {
		r.ReconsumeTimes++
	}
	r.Topic, r.Queue, r.BornHost, r.StoreHost, r.PreparedOffset = retry, 0, p.cfg.Host, p.cfg.Host, 0
	return r
}

// replace appends the copies of messages that are still in flight, and closes their checkpoint.
func (l *ledger) replace(c *checkpoint, copies map[int64]*message.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[c.identity] != c {
		return nil
	}
	pending := c.unacked()
	var records []*message.Record
	for _, offset := range pending {
		records = append(records, copies[offset])
	}
	records = slices.DeleteFunc(records, func(r *message.Record) bool { return r == nil })
	err := l.write(c.lane, records, ackOf(l.subject(c.identity), pending))
	if key := c.key.Value(); err == nil && len(records) > 0 {
		l.cfg.Relay.Rates.Add(rate.Key{Topic: key.Topic, Group: key.Group, Kind: rate.Revived}, len(records), 0)
	}
	return err
}
