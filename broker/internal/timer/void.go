package timer

// A waiting message is copied forward by appending it to the topic again and voiding its
// old unit. The copy names the record that it replaces, so a slave, or a start after a
// crash, voids that unit too. To Java a void unit is a marker that cancels nothing.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sort"
	"strconv"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	flagVoid  = 8
	voidFlags = flagBase | flagMarker | flagVoid
	atFlags   = 12 // where a unit has its flags
)

// markAsCopy readies a record to be appended again. One that has no room for the
// mark goes without, and a crash may then deliver it twice.
func (t *Timers) markAsCopy(record *message.Record) {
	t.retime(record, 0, false)
	plain := record.Properties
	record.Properties = plain.With(message.PropCarriedFrom, strconv.FormatInt(record.LogOffset, 10))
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

// voidOriginal is for a record that is being enqueued. Any producer can set the
// property, so it counts only on a true copy.
func (t *Timers) voidOriginal(record *message.Record) error {
	logOffset, marked := protocol.ParseInt(record.Properties.Get(message.PropCarriedFrom))
	if !marked || logOffset >= record.LogOffset || logOffset < t.store.Marks().Start {
		return nil
	}
	u, position, err := t.unitOf(logOffset)
	if err != nil || u.logOffset != logOffset || !t.waits(u) {
		return err
	}
	original, err := t.recordOf(u)
	if original != nil && original.BornTime == record.BornTime && original.BornHost == record.BornHost && bytes.Equal(original.Body, record.Body) &&
		bytes.Equal(sharedProperties(original), sharedProperties(record)) {
		t.void(position)
		t.counts.add(string(destination(original)), -u.weight())
	}
	return err
}

// sharedProperties returns the properties that all copies of a record share.
func sharedProperties(record *message.Record) message.Properties {
	return record.Properties.Without(message.PropCarriedFrom, PropSlot, propOwed, propFirstSlot)
}

// unitOf finds a record's unit, or else a zero one. Copies come in their
// originals' order, so it first tries the unit after the last that it found.
func (t *Timers) unitOf(logOffset int64) (u unit, position int64, err error) {
	if err := t.startScan(); err != nil {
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
	position = l.fit(t.scan.found + unitSize)
	if at(position).logOffset != logOffset {
		perFile := (l.fileSize - endSize) / unitSize
		nth := func(n int) int64 { return t.scan.first + int64(n)/perFile*l.fileSize + int64(n)%perFile*unitSize }
		files := (l.end()-t.scan.first)/l.fileSize + 1
		position = nth(sort.Search(int(files*perFile), func(n int) bool { return nth(n) >= l.end() || at(nth(n)).logOffset >= logOffset }))
	}
	t.scan.found = position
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
