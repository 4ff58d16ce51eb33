package index

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/goddard-mq/goddard/store/vfs"
)

// ErrBroken means that a look-up in a file could miss records.
var ErrBroken = errors.New("a look-up may miss records")

// Check builds a file's hash chains again from its entries, and compares them with
// the stored ones. The file must have the right size, and nobody may be writing it.
func Check(f vfs.File, g Geometry) error {
	var head [headerSize]byte
	if _, err := f.ReadAt(head[:], 0); err != nil {
		return err
	}
	h := decodeHeader(&head)
	if h.Count < 0 || int(h.Count) > g.Entries {
		return fmt.Errorf("%w: its header counts %d entries", ErrBroken, h.Count)
	}
	read := func(from, to int64) *bufio.Reader {
		return bufio.NewReaderSize(io.NewSectionReader(f, from, max(0, to-from)), 256<<10)
	}
	newest := make([]int32, g.Slots)
	var b [entrySize]byte
	entries := read(g.entryAt(1), g.entryAt(h.Count))
	for n := int32(1); n < h.Count; n++ {
		if _, err := io.ReadFull(entries, b[:]); err != nil {
			return err
		}
		e := decodeEntry(b[:])
		if e.hash < 0 || e.previous != newest[int(e.hash)%g.Slots] {
			return fmt.Errorf("%w: a hash chain breaks at entry %d, byte %d", ErrBroken, n, g.entryAt(n))
		}
		newest[int(e.hash)%g.Slots] = n
	}
	slots := read(slotAt(0), slotAt(g.Slots))
	for slot, want := range newest {
		if _, err := io.ReadFull(slots, b[:slotSize]); err != nil {
			return err
		}
		if int32(binary.BigEndian.Uint32(b[:])) != want {
			return fmt.Errorf("%w: a hash chain breaks at slot %d, byte %d", ErrBroken, slot, slotAt(slot))
		}
	}
	return nil
}
