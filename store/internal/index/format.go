package index

import "encoding/binary"

const (
	headerSize = 40
	slotSize   = 4
	entrySize  = 20
	atPrevious = 16
)

// Geometry is the shape of a file, which the file does not record.
type Geometry struct{ Slots, Entries int }

// FileSize is that of every file of this shape.
func (g Geometry) FileSize() int64       { return g.entryAt(int32(g.Entries)) }
func (g Geometry) entryAt(n int32) int64 { return slotAt(g.Slots) + int64(n)*entrySize }
func (g Geometry) full(h Header) bool    { return int(h.Count) >= g.Entries }
func slotAt(slot int) int64              { return headerSize + int64(slot)*slotSize }

// Header starts a file.
type Header struct {
	FirstTime, LastTime     int64
	FirstOffset, LastOffset int64
	Used                    int32 // slots
	Count                   int32 // the next entry's number; the first is 1
}

func (h Header) encode() []byte {
	b, _ := binary.Append(nil, binary.BigEndian, h) // fixed size
	return b
}

func decodeHeader(b *[headerSize]byte) (h Header) {
	_, _ = binary.Decode(b[:], binary.BigEndian, &h) // fixed size
	return h
}

type entry struct {
	hash     int32
	offset   int64
	seconds  int32 // since the header's FirstTime
	previous int32 // in the same slot, or 0
}

func (e entry) appendTo(dst []byte) []byte {
	be := binary.BigEndian
	dst = be.AppendUint64(be.AppendUint32(dst, uint32(e.hash)), uint64(e.offset))
	return be.AppendUint32(be.AppendUint32(dst, uint32(e.seconds)), uint32(e.previous))
}

func decodeEntry(b []byte) entry {
	be := binary.BigEndian
	return entry{int32(be.Uint32(b)), int64(be.Uint64(b[4:])), int32(be.Uint32(b[12:])), int32(be.Uint32(b[atPrevious:]))}
}
