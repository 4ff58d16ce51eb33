// Package index owns the key index: files that each hold a header, a table of
// hash slots, and entries chained from the slots, newest first.
//
// Entries are only ever appended. The slot table takes a random write for each
// key, so the newest file's table lives in memory and is written only when the
// file is sealed: once it is full, and at a clean stop. After a crash the table
// is rebuilt from the entries.
//
// Nothing here locks. Only Sync, Purge and Search.Walk may overlap other calls.
package index

import (
	"encoding/binary"
	"errors"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Index is the files of one store.
type Index struct {
	fs  vfs.FS
	dir string
	Geometry

	files   []file   // oldest first; only the last takes entries
	stale   []string // found, and not usable
	expired []string // for Purge
	next    int64
	skip    int

	// The last file.
	open    vfs.File
	table   []uint32
	dirty   []bool // by page of the file
	pending []byte // the newest entries, not yet written
	linked  int    // bytes of pending that are in the table
	sealed  bool   // the disk has the header and the table
}

type file struct {
	name string
	Header
}

// Position is a state of the index that Restore can return to, once Sync has made it durable.
type Position struct {
	File   string `json:",omitempty"` // the newest
	Files  int
	Header Header
	// Next is the boundary in the log before the first record that is not wholly indexed, and Skip how many of its keys are.
	Next int64
	Skip int
}

// Hash returns what the index keeps of a key's String.hashCode.
func Hash(hashCode int32) int32 {
	if hashCode == math.MinInt32 {
		return 0
	}
	return max(hashCode, -hashCode)
}

func (x *Index) path(name string) string { return filepath.Join(x.dir, name) }
func (x *Index) last() *file             { return &x.files[len(x.files)-1] }

// Next returns the boundary in the log that indexing continues from.
func (x *Index) Next() int64 { return x.next }

// Advance notes that no record before offset is left to add.
func (x *Index) Advance(offset int64) {
	if offset > x.next {
		x.next, x.skip = offset, 0
	}
}

// Position is valid after a Flush that succeeded.
func (x *Index) Position() Position {
	p := Position{Files: len(x.files), Next: x.next, Skip: x.skip}
	if p.Files > 0 {
		p.File, p.Header = x.last().name, x.last().Header
	}
	return p
}

// FullTime returns the last store time in the newest full file that is durable.
// After a crash Java deletes every file with a later one.
func (x *Index) FullTime() int64 {
	for i := len(x.files) - 1; i >= 0; i-- {
		if f := x.files[i]; x.full(f.Header) && (x.sealed || i < len(x.files)-1) {
			return f.LastTime
		}
	}
	return 0
}

// Add indexes the keys of the next record, which lies at offset in the frame at start.
// After an error, add that record again.
func (x *Index) Add(start, offset, storeTime int64, hashes []int32) error {
	x.Advance(start)
	for ; x.skip < len(hashes); x.skip++ {
		if x.open == nil || x.full(x.last().Header) {
			if err := x.makeRoom(); err != nil {
				return err
			}
		}
		h := &x.last().Header
		var seconds int64
		if h.FirstTime > 0 {
			seconds = min(max(storeTime-h.FirstTime, 0)/1000, math.MaxInt32)
		}
		x.pending = entry{hash: hashes[x.skip], offset: offset, seconds: int32(seconds)}.appendTo(x.pending)
		if h.Count == 1 {
			h.FirstTime, h.FirstOffset = storeTime, offset
		}
		h.LastTime, h.LastOffset = storeTime, offset
		h.Count++
		x.sealed = false
	}
	return nil
}

// makeRoom leaves the last file open, with its table loaded and room for an entry.
func (x *Index) makeRoom() error {
	header, after := Header{Count: 1}, ""
	if len(x.files) > 0 {
		last := x.last()
		if !x.full(last.Header) {
			return x.loadTable()
		}
		if err := x.Seal(); err != nil {
			return err
		}
		// Java starts from the previous file's end, so the first entry's seconds count from there.
		header, after = Header{FirstTime: last.LastTime, LastTime: last.LastTime, Count: 1}, last.name
	}
	if err := errors.Join(x.closeFile(), vfs.MkdirAll(x.fs, x.dir)); err != nil {
		return err
	}
	name := nameAfter(after)
	f, err := x.fs.Create(x.path(name), x.FileSize())
	if err != nil {
		return err
	}
	x.files, x.open, x.sealed = append(x.files, file{name, header}), f, false
	x.clearTable()
	return nil
}

// nameAfter is the local time, as in Java, but never sorts before the previous name.
func nameAfter(previous string) string {
	const layout = "20060102150405.000"
	name := func(t time.Time) string { return strings.Replace(t.Format(layout), ".", "", 1) }
	if now := name(time.Now()); now > previous {
		return now
	}
	t, _ := time.Parse(layout, previous[:14]+"."+previous[14:]) // Load takes no other names
	return name(t.Add(time.Millisecond))
}

// Flushed reports whether Flush has nothing to write.
func (x *Index) Flushed() bool { return len(x.pending) == 0 && !x.needsTable() }

func (x *Index) needsTable() bool { return len(x.files) > 0 && x.open == nil && !x.sealed }

// Flush writes the entries that were added. It may be repeated after an error.
func (x *Index) Flush() error {
	if x.needsTable() {
		return x.loadTable()
	}
	if len(x.pending) == 0 {
		return nil
	}
	h := &x.last().Header
	first := h.Count - int32(len(x.pending)/entrySize)
	// Apart from Add, so that the table's cache misses overlap.
	for ; x.linked < len(x.pending); x.linked += entrySize {
		e := x.pending[x.linked:][:entrySize]
		binary.BigEndian.PutUint32(e[atPrevious:], x.link(h, binary.BigEndian.Uint32(e), first+int32(x.linked/entrySize)))
	}
	if _, err := x.open.WriteAt(x.pending, x.entryAt(first)); err != nil {
		return err
	}
	x.pending, x.linked = x.pending[:0], 0
	return nil
}

// Sync makes the entries of a position durable.
func (x *Index) Sync(p Position) error {
	if p.File == "" {
		return nil
	}
	if err := vfs.SyncFile(x.fs, x.path(p.File)); err != nil {
		return err
	}
	return vfs.SyncDirAndName(x.fs, x.dir)
}

// Seal durably completes the last file, as Java would read it.
func (x *Index) Seal() error {
	if err := x.Flush(); err != nil || x.sealed || len(x.files) == 0 {
		return err
	}
	// The header vouches for the table, so it goes second.
	if err := x.writeTable(); err != nil {
		return err
	}
	if err := vfs.SyncError(x.open.Sync()); err != nil {
		return err
	}
	if _, err := x.open.WriteAt(x.last().encode(), 0); err != nil {
		return err
	}
	if err := vfs.SyncError(errors.Join(x.open.Sync(), x.fs.SyncDir(x.dir))); err != nil {
		return err
	}
	x.sealed = true
	return nil
}

func (x *Index) closeFile() (err error) {
	if x.open != nil {
		err, x.open = x.open.Close(), nil
	}
	return err
}

// Close releases the descriptor and the table. It does not write.
func (x *Index) Close() error {
	x.table = nil
	return x.closeFile()
}
