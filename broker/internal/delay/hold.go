package delay

// What retention must leave of the log, and how a message gets out of its way.

import (
	"context"
	"errors"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/protocol/message"
)

// soon is a wait that is not worth a copy.
const soon = time.Minute

func (l *Levels) storedLevels() (levels []int32) {
	for _, queue := range l.relay.Store.Queues() {
		if queue.Topic == message.ScheduleTopic {
			levels = append(levels, queue.Queue+1)
		}
	}
	return levels
}

// Need returns the log offset of the oldest message that waits, if that is before
// below. It goes by the file, so it holds in any role.
func (l *Levels) Need(_ context.Context, below int64) (int64, error) {
	if below <= l.relay.Store.Marks().Start {
		return below, nil
	}
	file := l.Saved()
	for _, level := range l.storedLevels() {
		at, err := l.relay.Store.LogOffsetFrom(queueOf(level), file.Offsets[level])
		if err != nil {
			return 0, err
		}
		below = min(below, at)
	}
	return below, nil
}

// Carry turns the messages that wait before below into timer messages, which
// postpone does, and returns their bytes. A copy in its own level would start its
// wait again, here and on Java. It needs Run.
func (l *Levels) Carry(ctx context.Context, below int64, postpone func(*message.Record, int64)) (bytes int64, err error) {
	for _, level := range l.storedLevels() {
		for more := true; more && err == nil; {
			err = l.calls.Do(ctx, func() error {
				n, err := l.carrySome(level, below, postpone)
				bytes, more = bytes+n, n > 0
				return err
			})
		}
	}
	return bytes, errors.Join(err, l.calls.Do(ctx, l.save))
}

func (l *Levels) carrySome(level int32, below int64, postpone func(*message.Record, int64)) (bytes int64, err error) {
	records, err := l.relay.Read(queueOf(level), l.next[level], batchCount)
	if err != nil {
		return 0, err
	}
	var copies []*message.Record
	next, delay := l.next[level], l.delays[min(int(level), len(l.delays))-1]
	for i := range records {
		record := &records[i]
		due := time.UnixMilli(record.StoreTime + 1).Add(delay)
		if record.LogOffset >= below || time.Until(due) < soon {
			break
		}
		next, bytes = record.QueueOffset+1, bytes+int64(record.Size())
		if err := relay.Unpark(record); err != nil {
			l.log.Error("a delayed message was skipped", "error", err)
			continue
		}
		// Java would delay it again on its way out of the timer wheel.
		record.Properties = record.Properties.Without(message.PropDelayLevel)
		postpone(record, due.UnixMilli())
		copies = append(copies, record)
	}
	if err := l.relay.Append(copies...); err != nil || bytes == 0 {
		return 0, err
	}
	l.next[level] = next
	return bytes, nil
}
