package index

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
)

// Search is a look-up of one hash, as the index stood when it was made.
type Search struct {
	index      *Index
	hash       int32
	begin, end int64
	files      []file
	head       int32 // of the chain in the last file, or -1 if the disk has it
}

// Search starts a look-up for store times from begin to end. It must follow a Flush.
func (x *Index) Search(hash int32, begin, end int64) Search {
	s := Search{index: x, hash: hash, begin: begin, end: end, files: slices.Clone(x.files), head: -1}
	if x.open != nil {
		s.head = int32(x.table[int(hash)%x.Slots])
	}
	return s
}

// Walk yields log offsets, newest first, until yield returns false. As in Java,
// an entry's time is rounded down to whole seconds after its file's first.
func (s Search) Walk(ctx context.Context, yield func(offset int64) bool) error {
	head := s.head
	for _, f := range slices.Backward(s.files) {
		if s.begin <= f.LastTime && s.end >= f.FirstTime {
			if more, err := s.walk(ctx, f, head, yield); !more {
				return err
			}
		}
		if f.FirstTime < s.begin {
			break
		}
		head = -1
	}
	return nil
}

func (s Search) walk(ctx context.Context, f file, n int32, yield func(int64) bool) (more bool, err error) {
	x := s.index
	in, err := x.fs.Open(x.path(f.name))
	if err != nil {
		return false, err
	}
	defer in.Close() //nolint:errcheck // only read
	b := make([]byte, entrySize)
	read := func(at int64) error {
		if _, err := in.ReadAt(b, at); err != nil {
			return fmt.Errorf("read %s at byte %d: %w", x.path(f.name), at, err)
		}
		return ctx.Err()
	}
	if n < 0 {
		if err := read(slotAt(int(s.hash) % x.Slots)); err != nil {
			return false, err
		}
		n = int32(binary.BigEndian.Uint32(b))
	}
	// A chain only runs backwards, which also ends one that is damaged. It may
	// start past f.Count, if the file was sealed since the search began.
	for limit := int32(x.Entries); n > 0 && n < limit; {
		if err := read(x.entryAt(n)); err != nil {
			return false, err
		}
		e := decodeEntry(b)
		at := f.FirstTime + int64(e.seconds)*1000
		if at < s.begin {
			break
		}
		if e.hash == s.hash && at <= s.end && n < f.Count && !yield(e.offset) {
			return false, nil
		}
		n, limit = e.previous, n
	}
	return true, nil
}
