package timer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

// errMismatch means that the files cannot be trusted to lead to every waiting message.
var errMismatch = errors.New("the timer files do not match")

func (t *Timers) load() error {
	data, err := vfs.ReadFile(t.fs, t.checkpointPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	t.loadCounts()
	defer t.publish()
	c := parseCheckpoint(data)
	end := t.store.Stored(queue())
	t.unused = end == 0 && c.next == 0 && c.logEnd == 0
	if t.unused {
		return nil
	}
	skip, err := t.resume(c, end)
	if errors.Is(err, errMismatch) {
		t.log.Warn("the timer files are being rebuilt from the timer topic, which may repeat messages", "cause", err)
		skip, err = t.rebuild(c)
	}
	if err != nil {
		return err
	}
	if err := t.recount(min(t.wheel.oldest, c.logEnd)); err != nil {
		t.log.Warn("the counts of waiting timer messages may be wrong", "cause", err)
	}
	// A full disk must not keep consumers out. Run tries again, and at worst repeats messages.
	if err := t.enqueue(context.Background(), math.MaxInt64, skip); err != nil {
		t.log.Error("timer messages are held up", "error", err)
	}
	if c.next <= end {
		return nil
	}
	// Java saved an offset and lost the end of its commit log. Unless that is
	// corrected now, the next start would pass over the messages that come next.
	t.dirty = true
	return t.save()
}

// resume brings the wheel up to the timer log, which is ahead of the checkpoint
// after a crash, and after any stop of Java's. It returns a test for the records
// that have their unit already.
func (t *Timers) resume(c checkpoint, end int64) (func(*message.Record) bool, error) {
	c.read = t.slotOf(c.read)
	if c.read == 0 {
		return nil, fmt.Errorf("%w: there is no checkpoint", errMismatch)
	}
	t.saved, t.read, t.next = c, c.read, min(c.next, end)
	highest, err := t.wheel.load(c.read)
	if err != nil {
		return nil, err
	}
	taken := map[int64]bool{}
	err = t.units.load(c.logEnd, func(u unit, position int64) error {
		taken[u.logOffset] = true
		t.dirty = true
		if u.slot < c.read {
			return nil
		}
		if u.slot >= c.read+t.wheel.turn() || u.slot != t.slotOf(u.slot) {
			return fmt.Errorf("%w: the unit at position %d has no place on the wheel", errMismatch, position)
		}
		s, err := t.wheel.get(u.slot)
		if err == nil && s.last < position {
			t.wheel.link(s, u, position)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if highest >= t.units.end() {
		return nil, fmt.Errorf("%w: the wheel points past the end of the timer log", errMismatch)
	}
	return func(record *message.Record) bool { return taken[record.LogOffset] }, t.checkLastUnit(c)
}

// checkLastUnit looks for the checkpoint's last unit on the wheel. No file records
// timerPrecisionMs, so this is also how a change to that shows.
func (t *Timers) checkLastUnit(c checkpoint) error {
	if c.logEnd == 0 {
		return nil
	}
	position := t.units.before(c.logEnd)
	u, err := t.units.at(position)
	if errors.Is(err, errNoUnit) {
		return fmt.Errorf("%w: %w", errMismatch, err)
	}
	if err != nil {
		return err
	}
	holder, s, err := t.wheel.stored(u.slot)
	if err == nil && (holder < u.slot || s.last < position) {
		err = fmt.Errorf("%w: the wheel is missing, is out of date or has another timerPrecisionMs", errMismatch)
	}
	return err
}

// rebuild starts from the topic's first record. It returns a test for those that
// the checkpoint shows to be delivered.
func (t *Timers) rebuild(c checkpoint) (func(*message.Record) bool, error) {
	err := t.discard()
	t.read = t.slotOf(c.read)
	return t.deliveredBy(c), err
}

// discard removes the files. The checkpoint goes first, so that a crash cannot
// leave it to vouch for the others.
func (t *Timers) discard() error {
	err := t.remove(t.checkpointPath(), t.wheel.path, t.units.dir)
	if err == nil {
		t.forget()
	}
	return err
}

func (t *Timers) remove(paths ...string) error {
	t.close()
	for _, path := range paths {
		if err := t.fs.Remove(path); err != nil {
			return err
		}
		if err := t.fs.SyncDir(filepath.Dir(path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// forget empties what is in memory.
func (t *Timers) forget() {
	t.units.synced, t.units.tail, t.wheel.changed, t.wheel.waiting = 0, nil, nil, nil
	t.units.voided, t.scan = nil, logScan{}
	t.rewinding, t.recalls, t.checkedStep = false, nil, store.Step{}
	t.passed, t.rolls = 0, rolls{}
	t.wheel.counts.clear()
	t.counts.replace(nil)
	t.read, t.next, t.rolled, t.saved, t.unused = 0, 0, 0, checkpoint{version: t.saved.version}, false
}
