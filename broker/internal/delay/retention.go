package delay

// What retention must leave of the log, and how a message gets out of its way.

import (
	"context"
	"errors"
	"time"

	"github.com/goddard-mq/goddard/protocol/message"
)

// minCopyWait is the shortest wait that is worth a copy.
const minCopyWait = time.Minute

func (l *Levels) storedLevels() (levels []int32) {
	for _, queue := range l.store.QueuesOf(message.ScheduleTopic) {
		levels = append(levels, queue.Queue+1)
	}
	return levels
}

// OldestNeeded returns the log offset of the oldest message that waits, if that is before
// below. It goes by the file, so it holds in any role.
func (l *Levels) OldestNeeded(_ context.Context, below int64) (int64, error) {
	if below <= l.store.Marks().Start {
		return below, nil
	}
	file := l.Saved()
	for _, level := range l.storedLevels() {
		at, err := l.store.LogOffsetFrom(queueOf(level), file.Offsets[level])
		if err != nil {
			return 0, err
		}
		below = min(below, at)
	}
	return below, nil
}

// CopyForward turns the messages that wait before below into timer messages, which
// postpone does, and returns their bytes. A copy in its own level would start its
// wait again, here and on Java. It needs Run.
func (l *Levels) CopyForward(ctx context.Context, below int64, postpone func(*message.Record, time.Duration)) (bytes int64, err error) {
	for _, level := range l.storedLevels() {
		for more := true; more && err == nil; {
			err = l.calls.Do(ctx, func() error {
				n, err := l.copySome(level, below, postpone)
				bytes, more = bytes+n, n > 0
				return err
			})
		}
	}
	return bytes, errors.Join(err, l.calls.Do(ctx, l.save))
}

func (l *Levels) copySome(level int32, below int64, postpone func(*message.Record, time.Duration)) (bytes int64, err error) {
	records, err := l.read(level, batchCount)
	if err != nil {
		return 0, err
	}
	old := 0
	for ; old < len(records) && records[old].LogOffset < below && l.left(level, &records[old]) >= minCopyWait; old++ {
		bytes += int64(records[old].Size())
	}
	err = l.forward(level, records[:old], func(record *message.Record, left time.Duration) {
		// Java would delay it again on its way out of the timer wheel.
		record.Properties = record.Properties.Without(message.PropDelayLevel)
		postpone(record, left)
	})
	if err != nil {
		return 0, err
	}
	return bytes, nil
}
