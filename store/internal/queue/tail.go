package queue

import (
	"encoding/binary"
	"slices"
)

// A packed entry has 40 bits of log offset, 24 of size and 32 of tags code.
const (
	packedSize = 12
	offsetBits = 40
	sizeBits   = 24
)

// tail is a queue's entries that its files lack. With a million queues the tails are most
// of a broker's memory, so entries are packed for as long as all of them fit. One that
// does not, such as an entry with a due time, turns the tail to the files' format.
//
// Adding changes no byte that a copy of the tail can see.
type tail struct {
	data []byte
	high int32 // the bits above offsetBits, which packed entries share
	wide bool
}

func (t *tail) len() int {
	if t.wide {
		return len(t.data) / EntrySize
	}
	return len(t.data) / packedSize
}

func (t *tail) add(e Entry) {
	if len(t.data) == 0 {
		t.high, t.wide = int32(e.Offset>>offsetBits), false
	}
	fits := e.Offset>>offsetBits == int64(t.high) && e.Size>>sizeBits == 0 && e.TagsCode == int64(int32(e.TagsCode))
	if !fits && !t.wide {
		t.data, t.wide = t.appendTo(nil, 0, t.len()), true
	}
	if t.wide {
		t.data = e.appendTo(t.data)
		return
	}
	if cap(t.data)-len(t.data) < packedSize {
		// Doubling, as append does, would leave a quarter of all the tails' memory unused.
		room := len(t.data) + max(8*packedSize, len(t.data)/4)
		t.data = append(slices.Grow([]byte(nil), room), t.data...)
	}
	le := binary.LittleEndian
	t.data = le.AppendUint32(le.AppendUint64(t.data, uint64(e.Offset)<<sizeBits|uint64(e.Size)), uint32(e.TagsCode))
}

func (t *tail) at(i int) Entry {
	if t.wide {
		return Decode(t.data[i*EntrySize:])
	}
	b := t.data[i*packedSize:][:packedSize]
	word := binary.LittleEndian.Uint64(b)
	return Entry{
		Offset: int64(t.high)<<offsetBits | int64(word>>sizeBits), Size: int32(word % (1 << sizeBits)),
		TagsCode: int64(int32(binary.LittleEndian.Uint32(b[8:]))),
	}
}

// appendTo adds the entries from one index up to another, in the files' format.
func (t *tail) appendTo(dst []byte, from, to int) []byte {
	if t.wide {
		return append(dst, t.data[from*EntrySize:to*EntrySize]...)
	}
	for i := from; i < to; i++ {
		dst = t.at(i).appendTo(dst)
	}
	return dst
}

// discard takes out the first n entries. No copy of the tail may be in use.
func (t *tail) discard(n int) {
	size := packedSize
	if t.wide {
		size = EntrySize
	}
	t.data = append(t.data[:0], t.data[n*size:]...)
}

// shrink gives up a buffer that is mostly unused.
func (t *tail) shrink() {
	if cap(t.data) > 8*len(t.data) {
		t.data = append([]byte(nil), t.data...)
	}
}
