package index

import (
	"encoding/binary"
	"errors"

	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	pageSize = 4096
	// chunk is a whole number of pages, slots and entries.
	chunk = 60 * pageSize
)

func (x *Index) clearTable() {
	if x.table == nil { // fresh memory is not resident until it is touched
		x.table, x.dirty = make([]uint32, x.Slots), make([]bool, slotAt(x.Slots)/pageSize+1)
		return
	}
	clear(x.table)
	clear(x.dirty)
}

// link makes entry n the newest of its slot and returns the one before it.
func (x *Index) link(h *Header, hash uint32, n int32) uint32 {
	slot := int(hash % uint32(x.Slots))
	previous := x.table[slot]
	x.table[slot], x.dirty[slotAt(slot)/pageSize] = uint32(n), true
	if previous == 0 {
		h.Used++
	}
	return previous
}

// writeTable writes the pages that changed, so a small index stays a sparse file.
func (x *Index) writeTable() error {
	buf := make([]byte, 0, min(chunk, x.Slots*slotSize))
	for page := 0; page < len(x.dirty); page++ {
		if !x.dirty[page] {
			continue
		}
		first := page
		for page+1 < len(x.dirty) && x.dirty[page+1] && page+1-first < chunk/pageSize {
			page++
		}
		from, to := max(0, first*pageSize-headerSize)/slotSize, min(x.Slots, ((page+1)*pageSize-headerSize)/slotSize)
		buf = buf[:0]
		for _, n := range x.table[from:to] {
			buf = binary.BigEndian.AppendUint32(buf, n)
		}
		if _, err := x.open.WriteAt(buf, slotAt(from)); err != nil {
			return err
		}
		clear(x.dirty[first : page+1])
	}
	return nil
}

// loadTable opens the last file for more entries.
func (x *Index) loadTable() error {
	f, err := x.fs.Edit(x.path(x.last().name))
	if err != nil {
		return err
	}
	x.clearTable()
	err = x.readTable(f)
	if err == nil && !x.sealed {
		err = x.rebuildTable(f)
	}
	if err != nil {
		return errors.Join(err, f.Close())
	}
	x.open = f
	return nil
}

// readTable takes the table of a sealed file. Of any other it only notes the
// pages that hold something, which must be written over.
func (x *Index) readTable(f vfs.File) error {
	buf := make([]byte, min(chunk, x.Slots*slotSize))
	count := uint32(x.last().Count)
	for at := slotAt(0); at < slotAt(x.Slots); {
		start, end, err := f.Extent(at)
		end = min(end, slotAt(x.Slots))
		if err != nil || start >= end {
			return err
		}
		p := buf[:min(int64(len(buf)), end-start)]
		if _, err := f.ReadAt(p, start); err != nil {
			return err
		}
		for at = start; len(p) > 0; p, at = p[slotSize:], at+slotSize {
			switch n := binary.BigEndian.Uint32(p); {
			case n == 0:
			case x.sealed && n < count:
				x.table[(at-headerSize)/slotSize] = n
			default:
				x.dirty[at/pageSize] = true
			}
		}
	}
	return nil
}

// rebuildTable links the entries that count, and erases the rest.
func (x *Index) rebuildTable(f vfs.File) error {
	h := &x.last().Header
	h.Used = 0
	buf := make([]byte, min(chunk, int(h.Count)*entrySize))
	for n := int32(1); n < h.Count; {
		p := buf[:min(len(buf), int(h.Count-n)*entrySize)]
		if _, err := f.ReadAt(p, x.entryAt(n)); err != nil {
			return err
		}
		for ; len(p) > 0; p, n = p[entrySize:], n+1 {
			x.link(h, binary.BigEndian.Uint32(p), n)
		}
	}
	return vfs.Zero(f, x.entryAt(h.Count), x.FileSize())
}
