package index

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sort"
	"time"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Load reads the headers of the files in dir. Nothing on disk changes until
// RemoveStale, so KeepJavaFiles, Restore and Rewind may first choose what to keep.
// With shapeKnown, a file of another size is damage and not a wrong setting.
func Load(fsys vfs.FS, dir string, g Geometry, shapeKnown bool) (*Index, error) {
	entries, err := fsys.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	x := &Index{fs: fsys, dir: dir, Geometry: g}
	for _, e := range entries {
		if e.Dir || !IsFile(e.Name) {
			continue
		}
		if e.Size != g.FileSize() && e.Size != 0 && !shapeKnown {
			return nil, fmt.Errorf("%s has %d bytes where %d are expected: set maxHashSlotNum and maxIndexNum to "+
				"what the store was made with, or remove %s to have it rebuilt", x.path(e.Name), e.Size, g.FileSize(), dir)
		}
		// The index can only be continued from its end, so nothing after a bad file is kept.
		if e.Size != g.FileSize() || len(x.stale) > 0 {
			x.stale = append(x.stale, e.Name)
			continue
		}
		var b [headerSize]byte
		if err := x.read(e.Name, b[:], 0); err != nil {
			return nil, err
		}
		x.files = append(x.files, file{e.Name, decodeHeader(&b)})
	}
	return x, nil
}

// IsFile reports whether a name is one that an index file has.
func IsFile(name string) bool {
	if len(name) != 17 {
		return false
	}
	_, err := time.Parse("20060102150405.000", name[:14]+"."+name[14:])
	return err == nil
}

func (x *Index) read(name string, p []byte, at int64) error {
	f, err := x.fs.Open(x.path(name))
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // only read
	if _, err := f.ReadAt(p, at); err != nil {
		return fmt.Errorf("read %s at byte %d: %w", x.path(name), at, err)
	}
	return nil
}

// firstFrom returns the number of f's first entry for a record at or past offset, or its count.
func (x *Index) firstFrom(f file, offset int64) (n int32, err error) {
	return 1 + int32(sort.Search(int(f.Count-1), func(i int) bool {
		e, readErr := x.entry(f, int32(i+1))
		err = errors.Join(err, readErr)
		return e.offset >= offset
	})), err
}

func (x *Index) entry(f file, n int32) (entry, error) {
	var b [entrySize]byte
	err := x.read(f.name, b[:], x.entryAt(n))
	return decodeEntry(b[:]), err
}

// keep gives up all but the first n files.
func (x *Index) keep(n int) {
	for _, f := range x.files[n:] {
		x.stale = append(x.stale, f.name)
	}
	x.files, x.sealed = x.files[:n], x.sealed && n == len(x.files)
}

func (x *Index) validHeader(h Header) bool { return h.Count > 1 && int(h.Count) <= x.Entries }

// KeepJavaFiles keeps what Java vouches for: every file after a clean stop, else the
// full ones that end by fullTime. frameStart gives the boundary before a record.
func (x *Index) KeepJavaFiles(clean bool, fullTime int64, frameStart func(offset int64) int64) error {
	if bad := slices.IndexFunc(x.files, func(f file) bool {
		return !x.validHeader(f.Header) || !clean && (!x.full(f.Header) || f.LastTime > fullTime)
	}); bad >= 0 {
		x.keep(bad)
	}
	x.next, x.skip, x.sealed = 0, 0, true
	if len(x.files) == 0 {
		return nil
	}
	// The last record's keys may have run on into a file that is gone.
	last := x.last().LastOffset
	x.next = frameStart(last)
	for _, f := range slices.Backward(x.files) {
		n, err := x.firstFrom(f, last)
		x.skip += int(f.Count - n)
		if err != nil || n > 1 {
			return err
		}
	}
	return nil
}

// A FileBreak lies between the last record of one file, or -1, and the first of the next.
type FileBreak struct{ After, Before int64 }

// FileBreaks returns the one before each file.
func (x *Index) FileBreaks() (breaks []FileBreak) {
	after := int64(-1)
	for _, f := range x.files {
		breaks, after = append(breaks, FileBreak{after, f.FirstOffset}), f.LastOffset
	}
	return breaks
}

// Restore goes back to p, and reports whether the files still hold it. If they
// don't, it keeps nothing. With expired, files may be gone from the front.
func (x *Index) Restore(p Position, clean, expired bool) (bool, error) {
	n := 1 + slices.IndexFunc(x.files, func(f file) bool { return f.name == p.File })
	for ; n > p.Files; n-- { // they had been given up, and were still to be deleted
		x.stale, x.files = append(x.stale, x.files[0].name), x.files[1:]
	}
	ok := n == p.Files || expired && n > 0
	if ok && n > 0 {
		ok = x.validHeader(p.Header) && !slices.ContainsFunc(x.files[:n-1], func(f file) bool { return !x.validHeader(f.Header) })
	}
	if ok && n > 0 {
		e, err := x.entry(x.files[n-1], p.Header.Count-1)
		if err != nil {
			return false, err
		}
		ok = e.offset == p.Header.LastOffset
	}
	if !ok || p.Skip < 0 {
		x.keep(0)
		return false, nil
	}
	x.keep(n)
	x.next, x.skip = p.Next, p.Skip
	if n > 0 {
		x.sealed = clean && x.last().Header == p.Header
		x.last().Header = p.Header
	}
	return true, nil
}

// Rewind forgets the records at or past offset, and so must follow a Flush.
// timeAt gives the store time of an earlier record.
func (x *Index) Rewind(offset int64, timeAt func(offset int64) (int64, bool)) error {
	if x.next < offset || x.next == offset && x.skip == 0 {
		return nil
	}
	if err := x.closeFile(); err != nil {
		return err
	}
	x.next, x.skip = offset, 0
	for len(x.files) > 0 {
		f := x.last()
		n, err := x.firstFrom(*f, offset)
		if err != nil {
			return err
		}
		if n == 1 {
			x.keep(len(x.files) - 1)
			continue
		}
		if n == f.Count {
			return nil
		}
		e, err := x.entry(*f, n-1)
		if err != nil {
			return err
		}
		f.Count, f.LastOffset, x.sealed = n, e.offset, false
		if t, ok := timeAt(e.offset); ok {
			f.LastTime = t
		}
		return nil
	}
	return nil
}

// RemoveStale removes the files that were given up.
func (x *Index) RemoveStale() error {
	if len(x.stale) == 0 {
		return nil
	}
	for _, name := range x.stale {
		if err := x.fs.Remove(x.path(name)); err != nil {
			return err
		}
	}
	x.stale = nil
	if err := x.fs.SyncDir(x.dir); !errors.Is(err, fs.ErrNotExist) {
		return vfs.SyncError(err)
	}
	return nil
}
