package timer

// What retention must leave of the log, and how a message gets out of its way.

import (
	"context"
	"errors"

	"github.com/goddard-mq/goddard/protocol/message"
)

// minCopyWait is the shortest wait, in milliseconds, that is worth a copy.
const minCopyWait = 60_000

// OldestNeeded returns the log offset of the oldest message that waits, if that is before
// below. It also deletes the timer log's files that are done with. It needs Run.
func (t *Timers) OldestNeeded(ctx context.Context, below int64) (int64, error) {
	if _, end := t.store.Bounds(queue()); end == 0 {
		at, err := t.store.LogOffsetFrom(queue(), 0)
		return min(at, below), err
	}
	err := t.onRun(ctx, func() (bool, error) {
		if more, err := t.walk(&t.scan.past, func(u unit, _ int64) bool { return u.slot < t.saved.read }); more || err != nil {
			return more, err
		}
		if err := t.deleteOldFiles(); err != nil {
			t.log.Error("cannot delete an old file of the timer log", "error", err)
		}
		notEnqueued, err := t.store.LogOffsetFrom(queue(), t.next)
		if err != nil {
			return false, err
		}
		t.scan.live = max(t.scan.live, t.scan.past)
		oldest, more, err := t.oldestWaiting()
		if more || err != nil {
			return more, err
		}
		below = min(below, oldest, notEnqueued)
		// After a crash, a slot that was delivered again would find its records gone, and report them lost.
		if t.dirty {
			err = t.save()
		}
		return false, err
	})
	return below, err
}

// deleteOldFiles keeps the file with the checkpoint's last unit, which a start looks at.
func (t *Timers) deleteOldFiles() error {
	for s := &t.scan; s.first+t.units.fileSize < min(s.past, t.saved.logEnd); s.first += t.units.fileSize {
		t.units.close()
		if err := t.fs.Remove(t.units.path(s.first)); err != nil {
			return err
		}
		if err := t.fs.SyncDir(t.units.dir); err != nil { // Java drops all that follows a gap
			return err
		}
	}
	return nil
}

// CopyForward appends again the messages that wait before below, as far as the first
// that will soon be due, and returns their bytes. It needs Run.
func (t *Timers) CopyForward(ctx context.Context, below int64) (bytes int64, err error) {
	err = t.onRun(ctx, func() (bool, error) {
		n, more, err := t.copySome(below)
		bytes += n
		return more, err
	})
	return bytes, err
}

func (t *Timers) copySome(below int64) (size int64, more bool, err error) {
	var positions []int64
	var readErr error
	b := &batch{left: map[string]int64{}}
	if t.delivering != nil { // some of its units have left, and look as if they wait
		return 0, false, errors.New("a slot is half delivered")
	}
	from, latest := t.scan.live, t.now()+minCopyWait
	more, err = t.walk(&from, func(u unit, position int64) bool {
		if !t.waits(u) {
			return true
		}
		if u.logOffset >= below || u.slot < latest || size >= batchBytes {
			return false
		}
		var record *message.Record
		record, readErr = t.addToBatch(b, u)
		if record != nil {
			t.markAsCopy(record)
			b.records = append(b.records, record)
		}
		positions = append(positions, position)
		size += int64(u.size)
		return readErr == nil
	})
	err = errors.Join(err, readErr)
	if err == nil {
		err = t.appendBatch(b)
	}
	if err != nil {
		return 0, false, err
	}
	for _, position := range positions {
		t.void(position)
	}
	t.scan.live = from
	return size, more || size >= batchBytes, nil
}
