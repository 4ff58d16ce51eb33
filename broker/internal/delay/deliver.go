package delay

// Delivering a level's messages, and how long each has still to wait.

import (
	"time"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/protocol/message"
)

// An observedEnd says that a level had the messages before an offset at some moment.
// It limits the wait of those that a clock which was ahead dated in the future.
type observedEnd struct {
	end int64
	at  time.Time
}

// read returns a level's next messages, and passes over those that are damaged.
func (l *Levels) read(level int32, count int) ([]message.Record, error) {
	queue := queueOf(level)
	for {
		first, _ := l.store.Bounds(queue)
		offset := max(l.next[level], first)
		records, err := l.relay.Read(queue, offset, count)
		if !relay.IsDamage(err) {
			return records, err
		}
		l.relay.Skip(queue.Topic, skips.Damaged, 1, "level", level, "offset", offset, "cause", err)
		l.next[level] = offset + 1
	}
}

// left returns how long a message has still to wait.
func (l *Levels) left(level int32, record *message.Record) time.Duration {
	delay := l.delays[min(int(level), len(l.delays))-1]
	began, now := l.relay.Began(record)
	if began > now.UnixMilli() && record.QueueOffset >= l.observed[level].end {
		_, end := l.store.Bounds(queueOf(level))
		l.observed[level] = observedEnd{end, time.Now()}
	}
	// A store time is cut to the millisecond, so one more keeps a delivery from being early.
	left := time.UnixMilli(began + 1).Add(delay).Sub(now)
	if observed := l.observed[level]; record.QueueOffset < observed.end {
		left = min(left, delay-time.Since(observed.at))
	}
	return left
}

// forward moves a level past its next records. It readdresses each, has prepare
// finish it if that is not nil, and appends it.
func (l *Levels) forward(level int32, records []message.Record, prepare func(*message.Record, time.Duration)) error {
	if len(records) == 0 {
		return nil
	}
	next := records[len(records)-1].QueueOffset + 1
	var ready []*message.Record
	var failures []error
	for i := range records {
		record := &records[i]
		var left time.Duration
		if prepare != nil {
			left = l.left(level, record)
		}
		if err := relay.Unpark(record); err != nil {
			failures = append(failures, err)
			continue
		}
		if prepare != nil {
			prepare(record, left)
		}
		ready = append(ready, record)
	}
	if _, err := l.relay.Forward(ready); err != nil {
		return err
	}
	for _, err := range failures {
		l.relay.Skip(message.ScheduleTopic, skips.Damaged, 1, "level", level, "cause", err)
	}
	l.next[level] = next
	return nil
}

// deliver forwards one batch of a level's due messages. It returns when there will
// be more to do, or zero if the level is empty.
func (l *Levels) deliver(level int32) time.Time {
	due, err := l.deliverDue(level)
	if err != nil {
		l.log.Error("cannot deliver delayed messages, and will try again", "level", level, "offset", l.next[level], "error", err)
		return time.Now().Add(retryInterval)
	}
	return due
}

func (l *Levels) deliverDue(level int32) (time.Time, error) {
	records, err := l.read(level, 1)
	if len(records) == 0 {
		return time.Time{}, err
	}
	if left := l.left(level, &records[0]); left > 0 {
		return time.Now().Add(left), nil
	}
	if records, err = l.read(level, batchCount); err != nil {
		return time.Time{}, err
	}
	due := 0
	for due < len(records) && l.left(level, &records[due]) <= 0 {
		due++
	}
	return time.Now(), l.forward(level, records[:due], nil)
}
