package timer

import (
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"

	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	javaPlaces = 2 * 7 * 24 * 3600
	slotSize   = 32
)

// A slotState is the ends of a slot's chain. Java counts a marker as minus one.
type slotState struct {
	first, last int64
	count       int32
}

// wheel is the file timerwheel. A slot's place in it comes round again after one
// turn, and holds the slot's number to tell them apart. Delivery leaves it alone.
type wheel struct {
	fs                vfs.FS
	path              string
	precision, places int64

	file    vfs.File            // nil until there is one
	changed map[int64]slotState // by slot, until a sync succeeds
	waiting slotHeap            // the slots that are still to be delivered
	oldest  int64               // the lowest position that load found them to point at
	counts  *slotCounts         // of the waiting slots
}

func (w *wheel) turn() int64             { return w.places * w.precision }
func (w *wheel) offset(slot int64) int64 { return slot / w.precision % w.places * slotSize }

func (w *wheel) first() (slot int64, ok bool) {
	if len(w.waiting) == 0 {
		return 0, false
	}
	return w.waiting[0], true
}

func (w *wheel) dropFirst() { w.counts.set(heap.Pop(&w.waiting).(int64), 0) }

func (w *wheel) parse(b []byte) (slot int64, s slotState) {
	return int64At(b, 0) * w.precision, slotState{first: int64At(b, 8), last: int64At(b, 16), count: int32At(b, 24)}
}

// stored returns what the file has in a slot's place, which may be another slot.
func (w *wheel) stored(slot int64) (holder int64, s slotState, err error) {
	if w.file == nil {
		return -1, s, nil
	}
	var b [slotSize]byte
	_, err = w.file.ReadAt(b[:], w.offset(slot))
	holder, s = w.parse(b[:])
	return holder, s, err
}

func (w *wheel) get(slot int64) (slotState, error) {
	if s, ok := w.changed[slot]; ok {
		return s, nil
	}
	holder, s, err := w.stored(slot)
	if holder != slot {
		s = slotState{first: noUnit, last: noUnit}
	}
	return s, err
}

// link makes the unit at a position the last of its slot, whose state was s.
func (w *wheel) link(s slotState, u unit, position int64) {
	if s.last == noUnit {
		s.first = position
		heap.Push(&w.waiting, u.slot)
	}
	s.last = position
	s.count += int32(u.weight())
	w.counts.set(u.slot, s.count)
	if w.changed == nil {
		w.changed = map[int64]slotState{}
	}
	w.changed[u.slot] = s
}

func (w *wheel) create() (err error) {
	if err := create(w.fs, w.path, w.places*slotSize); err != nil {
		return err
	}
	w.file, err = w.fs.Edit(w.path)
	return err
}

func (w *wheel) save() error {
	if len(w.changed) == 0 {
		return nil
	}
	if w.file == nil {
		if err := w.create(); err != nil {
			return err
		}
	}
	var b []byte
	be, slots := binary.BigEndian, slices.Sorted(maps.Keys(w.changed))
	for i, slot := range slots {
		s := w.changed[slot]
		b = be.AppendUint64(be.AppendUint64(b, uint64(slot/w.precision)), uint64(s.first))
		b = be.AppendUint32(be.AppendUint32(be.AppendUint64(b, uint64(s.last)), uint32(s.count)), 0)
		if end := w.offset(slot) + slotSize; i+1 == len(slots) || w.offset(slots[i+1]) != end {
			if _, err := w.file.WriteAt(b, end-int64(len(b))); err != nil {
				return err
			}
			b = b[:0]
		}
	}
	if err := w.file.Sync(); err != nil {
		return err
	}
	w.changed = nil
	return nil
}

// load finds the slots from read on, and returns the highest position that they point at.
func (w *wheel) load(read int64) (highest int64, err error) {
	highest, w.oldest = noUnit, math.MaxInt64
	f, err := w.fs.Edit(w.path)
	if errors.Is(err, fs.ErrNotExist) {
		return highest, nil
	}
	if err != nil {
		return highest, err
	}
	w.file = f
	if size, err := f.Size(); err != nil {
		return highest, err
	} else if size != w.places*slotSize {
		return highest, fmt.Errorf("%w: the wheel has %d bytes", errMismatch, size)
	}
	buf := make([]byte, 2048*slotSize)
	for at := int64(0); ; {
		start, end, err := f.Extent(at)
		if err != nil {
			return highest, err
		}
		if start >= end {
			heap.Init(&w.waiting)
			return highest, f.Sync() // a killed process may not have
		}
		at = start - start%slotSize
		b := buf[:min(int64(len(buf)), w.places*slotSize-at)]
		if _, err := f.ReadAt(b, at); err != nil {
			return highest, err
		}
		for ; len(b) > 0; b, at = b[slotSize:], at+slotSize {
			if slot, s := w.parse(b); slot >= read {
				if slot >= read+w.turn() || w.offset(slot) != at || s.last < 0 {
					return highest, fmt.Errorf("%w: the slot at byte %d of the wheel is out of place", errMismatch, at)
				}
				w.waiting, highest = append(w.waiting, slot), max(highest, s.last)
				w.oldest = min(w.oldest, max(s.first, 0))
				w.counts.set(slot, s.count)
			}
		}
	}
}

func (w *wheel) close() {
	if w.file != nil {
		_ = w.file.Close() // what matters in it has been synced, or is still in changed
	}
	w.file = nil
}

type slotHeap []int64

func (h *slotHeap) Len() int           { return len(*h) }
func (h *slotHeap) Less(i, j int) bool { return (*h)[i] < (*h)[j] }
func (h *slotHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *slotHeap) Push(slot any)      { *h = append(*h, slot.(int64)) }

func (h *slotHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
