package timer

// What retention must leave of the log, and how a message gets out of its way.
//
// A message is carried by appending it to the topic again and voiding its old
// unit. The copy names the record that it replaces, so a slave, or a start after a
// crash, voids that unit too. To Java a void unit is a marker that cancels nothing.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"
	"sort"
	"strconv"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	propReplaces = "GODDARD_CARRIED_FROM"
	flagVoid     = 8
	voidFlags    = flagBase | flagMarker | flagVoid
	atFlags      = 12

	// soon is a wait, in milliseconds, that is not worth a copy.
	soon = 60_000
	// scanUnits is how many units one call looks at, while deliveries wait.
	scanUnits = 1 << 18
)

// held is how far retention has got in the timer log, whose units are in the
// order of their records. The zero value has not looked yet.
type held struct {
	known bool
	first int64 // where the files begin
	past  int64 // every unit before this is of a slot that is over
	live  int64 // or is void
	found int64 // the last unit that a copy replaced

	scanned int64
	watched []int64 // the units before scanned that Waiting may want
}

func (t *Timers) waits(u unit) bool { return u.slot >= t.read && u.flags&flagVoid == 0 }

func (t *Timers) locate() error {
	if t.held.known {
		return nil
	}
	entries, err := t.fs.List(t.units.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var first int64
	for _, entry := range slices.Backward(entries) {
		if base, ok := vfs.ParseOffsetName(entry.Name); ok {
			first = base
		}
	}
	t.held = held{known: true, first: first, past: first, live: first, found: first, scanned: first}
	return nil
}

// walk moves a position over the units that pass takes, and over damaged ones. It
// reports whether it stopped only to let others work.
func (t *Timers) walk(position *int64, pass func(u unit, position int64) bool) (more bool, err error) {
	for range scanUnits {
		at := t.units.fit(*position)
		if at >= t.units.end() {
			return false, nil
		}
		u, err := t.units.at(at)
		if err != nil && !errors.Is(err, errNoUnit) {
			return false, err
		}
		if err == nil && !pass(u, at) {
			return false, nil
		}
		*position = at + unitSize
	}
	return true, nil
}

// oldestWaiting returns the log offset of the first record on the wheel that still waits,
// or math.MaxInt64 if none does. With more, it has not looked at every unit yet.
func (t *Timers) oldestWaiting() (logOffset int64, more bool, err error) {
	logOffset = math.MaxInt64
	more, err = t.walk(&t.held.live, func(u unit, _ int64) bool {
		if t.waits(u) {
			logOffset = u.logOffset
		}
		return !t.waits(u)
	})
	return logOffset, more, err
}

// inSteps has Run call step until it wants no more.
func (t *Timers) inSteps(ctx context.Context, step func() (more bool, err error)) (err error) {
	for more := true; more && err == nil; {
		err = t.calls.Do(ctx, func() (err error) {
			if err = t.locate(); err == nil {
				more, err = step()
			}
			return err
		})
	}
	return err
}

// OldestNeeded returns the log offset of the oldest message that waits, if that is before
// below. It also deletes the timer log's files that are done with. It needs Run.
func (t *Timers) OldestNeeded(ctx context.Context, below int64) (int64, error) {
	if _, end := t.store.Bounds(queue()); end == 0 {
		at, err := t.store.LogOffsetFrom(queue(), 0)
		return min(at, below), err
	}
	err := t.inSteps(ctx, func() (bool, error) {
		if more, err := t.walk(&t.held.past, func(u unit, _ int64) bool { return u.slot < t.saved.read }); more || err != nil {
			return more, err
		}
		if err := t.trim(); err != nil {
			t.log.Error("cannot delete an old file of the timer log", "error", err)
		}
		untaken, err := t.store.LogOffsetFrom(queue(), t.next)
		if err != nil {
			return false, err
		}
		t.held.live = max(t.held.live, t.held.past)
		oldest, more, err := t.oldestWaiting()
		if more || err != nil {
			return more, err
		}
		below = min(below, oldest, untaken)
		// After a crash, a slot that fired again would find its records gone, and report them lost.
		if t.dirty {
			err = t.save()
		}
		return false, err
	})
	return below, err
}

// trim keeps the file with the checkpoint's last unit, which a start looks at.
func (t *Timers) trim() error {
	for h := &t.held; h.first+t.units.fileSize < min(h.past, t.saved.logEnd); h.first += t.units.fileSize {
		t.units.close()
		if err := t.fs.Remove(t.units.path(h.first)); err != nil {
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
	err = t.inSteps(ctx, func() (bool, error) {
		n, more, err := t.carrySome(below)
		bytes += n
		return more, err
	})
	return bytes, err
}

func (t *Timers) carrySome(below int64) (size int64, more bool, err error) {
	var positions []int64
	var readErr error
	l := &leaving{left: map[string]int64{}}
	if t.firing != nil { // some of its units have left, and look as if they wait
		return 0, false, errors.New("a slot is half delivered")
	}
	from, latest := t.held.live, t.now()+soon
	more, err = t.walk(&from, func(u unit, position int64) bool {
		if !t.waits(u) {
			return true
		}
		if u.logOffset >= below || u.slot < latest || size >= batchBytes {
			return false
		}
		var record *message.Record
		record, readErr = t.open(l, u)
		if record != nil {
			t.markAsCopy(record)
			l.records = append(l.records, record)
		}
		positions, size = append(positions, position), size+int64(u.size)
		return readErr == nil
	})
	err = errors.Join(err, readErr)
	if err == nil {
		err = t.leave(l)
	}
	if err != nil {
		return 0, false, err
	}
	for _, position := range positions {
		t.void(position)
	}
	t.held.live = from
	return size, more || size >= batchBytes, nil
}

// markAsCopy readies a record to be appended again. One that has no room for the
// mark goes without, and a crash may then deliver it twice.
func (t *Timers) markAsCopy(record *message.Record) {
	t.retime(record, 0, false)
	plain := record.Properties
	record.Properties = plain.With(propReplaces, strconv.FormatInt(record.LogOffset, 10))
	if !t.appender.Fits(record) {
		record.Properties = plain
	}
}

func (t *Timers) void(position int64) {
	if t.units.voided == nil {
		t.units.voided = map[int64]bool{}
	}
	t.units.voided[position], t.dirty = true, true
}

// voidOriginal is for a record that is being taken in. Any producer can set the
// property, so it counts only on a true copy.
func (t *Timers) voidOriginal(record *message.Record) error {
	logOffset, marked := protocol.ParseInt(record.Properties.Get(propReplaces))
	if !marked || logOffset >= record.LogOffset || logOffset < t.store.Marks().Start {
		return nil
	}
	u, position, err := t.unitOf(logOffset)
	if err != nil || u.logOffset != logOffset || !t.waits(u) {
		return err
	}
	original, err := t.recordOf(u)
	if original != nil && original.BornTime == record.BornTime && original.BornHost == record.BornHost && bytes.Equal(original.Body, record.Body) &&
		bytes.Equal(lasting(original), lasting(record)) {
		t.void(position)
		t.census.add(string(destination(original)), -u.weight())
	}
	return err
}

// lasting returns the properties that all copies of a record share.
func lasting(record *message.Record) message.Properties {
	return record.Properties.Without(propReplaces, PropSlot, propOwed, propFirstSlot)
}

// unitOf finds a record's unit, or else a zero one. Copies come in their
// originals' order, so it first tries the unit after the last that it found.
func (t *Timers) unitOf(logOffset int64) (u unit, position int64, err error) {
	if err := t.locate(); err != nil {
		return u, 0, err
	}
	l := &t.units
	at := func(position int64) unit {
		u, readErr := l.at(position)
		if readErr != nil {
			u = unit{logOffset: -1}
			if !errors.Is(readErr, errNoUnit) {
				err = readErr
			}
		}
		return u
	}
	position = l.fit(t.held.found + unitSize)
	if at(position).logOffset != logOffset {
		perFile := (l.fileSize - endSize) / unitSize
		nth := func(n int) int64 { return t.held.first + int64(n)/perFile*l.fileSize + int64(n)%perFile*unitSize }
		files := (l.end()-t.held.first)/l.fileSize + 1
		position = nth(sort.Search(int(files*perFile), func(n int) bool { return nth(n) >= l.end() || at(nth(n)).logOffset >= logOffset }))
	}
	t.held.found = position
	return at(position), position, err
}

// saveVoids follows the save of the tail. The flags never cross a sector.
func (l *unitLog) saveVoids() error {
	l.block = l.block[:0]
	positions := slices.Sorted(maps.Keys(l.voided))
	for i, position := range positions {
		if err := l.use(position); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if _, err := l.file.WriteAt(binary.BigEndian.AppendUint32(nil, voidFlags), position-l.fileBase+atFlags); err != nil {
			return err
		}
		if i+1 == len(positions) || positions[i+1] >= l.fileBase+l.fileSize {
			if err := l.file.Sync(); err != nil {
				return err
			}
		}
	}
	l.voided = nil
	return nil
}

// Waiting visits the messages that wait to go to a topic, which is the same at
// every call. visit runs on Run's goroutine.
func (t *Timers) Waiting(ctx context.Context, topic string, visit func(*message.Record)) error {
	if err := t.appender.WaitDurable(); err != nil { // which shows all that has been parked
		return err
	}
	if _, end := t.store.Bounds(queue()); end == 0 {
		return nil
	}
	hash := message.Hash(topic)
	return t.inSteps(ctx, func() (bool, error) {
		if err := t.appender.WaitDurable(); err != nil { // a message may just have rolled
			return false, err
		}
		h := &t.held
		h.scanned = max(h.scanned, h.live)
		if more, err := t.walk(&h.scanned, func(u unit, position int64) bool {
			if u.topicHash == hash && t.waits(u) {
				h.watched = append(h.watched, position)
			}
			return true
		}); more || err != nil {
			return more, err
		}
		return false, errors.Join(t.visitWatched(topic, visit), t.visitUntaken(topic, visit))
	})
}

func (t *Timers) visitWatched(topic string, visit func(*message.Record)) (failure error) {
	t.held.watched = slices.DeleteFunc(t.held.watched, func(position int64) bool {
		u, err := t.units.at(position)
		if errors.Is(err, errNoUnit) || err == nil && !t.waits(u) {
			return true
		}
		var record *message.Record
		if err == nil {
			record, err = t.recordOf(u)
		}
		if err != nil {
			failure = err
		} else if record != nil && string(destination(record)) == topic {
			visit(record)
		}
		return false
	})
	return failure
}

func (t *Timers) visitUntaken(topic string, visit func(*message.Record)) error {
	_, end := t.store.Bounds(queue())
	_, err := t.relay.Scan(queue(), t.next, end, func(record *message.Record) {
		if string(destination(record)) == topic {
			visit(record)
		}
	}, relay.IgnoreDamage)
	return err
}
