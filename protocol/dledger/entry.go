package dledger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
)

const (
	// HeaderSize is the size of what precedes the body of an entry.
	HeaderSize = 48
	// MaxEntry limits an entry with its header. A Java member copies each entry through
	// a buffer of this size, and could never get past a larger one.
	MaxEntry = 4 << 20
	// Magic starts an entry. EndMagic, and then the room that is left, closes a data file.
	Magic, EndMagic uint32 = 1, 0xFFFFFFFF
	// maxNumber keeps sums and products of indexes, terms and positions from overflowing.
	maxNumber = 1 << 56
)

// Where a header's fields lie. Java leaves the channel and the two checksums at 0.
const (
	atSize     = 4
	atIndex    = 8
	atTerm     = 16
	atPos      = 24
	atChannel  = 32
	atChainCRC = 36
	atBodyCRC  = 40
	atBodySize = 44
)

// An Entry is a header and a body, as they lie in a data file. In a broker's ledger the
// body is one record. The methods other than Body need only the header.
type Entry []byte

func (e Entry) int32At(at int) int32 { return int32(binary.BigEndian.Uint32(e[at:])) }
func (e Entry) int64At(at int) int64 { return int64(binary.BigEndian.Uint64(e[at:])) }

// Size returns the bytes of the header and the body.
func (e Entry) Size() int { return int(e.int32At(atSize)) }

// Index returns the entry's number. The first is 0.
func (e Entry) Index() int64 { return e.int64At(atIndex) }

// Term returns the term of the leader that made the entry.
func (e Entry) Term() int64 { return e.int64At(atTerm) }

// Pos returns the log offset of the header, which is the same on every member.
func (e Entry) Pos() int64 { return e.int64At(atPos) }

// Body returns what follows the header.
func (e Entry) Body() []byte { return e[HeaderSize:] }

// Point returns the entry's place.
func (e Entry) Point() Point { return Point{e.Index(), e.Term(), e.Pos() + int64(e.Size())} }

// AppendHeader adds to dst the header of an entry whose body has bodySize bytes.
func AppendHeader(dst []byte, index, term, pos int64, bodySize int) []byte {
	var h [HeaderSize]byte
	binary.BigEndian.PutUint32(h[:], Magic)
	binary.BigEndian.PutUint32(h[atSize:], uint32(HeaderSize+bodySize))
	binary.BigEndian.PutUint64(h[atIndex:], uint64(index))
	binary.BigEndian.PutUint64(h[atTerm:], uint64(term))
	binary.BigEndian.PutUint64(h[atPos:], uint64(pos))
	binary.BigEndian.PutUint32(h[atBodySize:], uint32(bodySize))
	return append(dst, h[:]...)
}

// CheckHeader fails unless b starts with the header of an entry.
func CheckHeader(b []byte) error {
	if len(b) < HeaderSize {
		return errors.New("an entry's header is cut short")
	}
	e := Entry(b)
	switch size := e.Size(); {
	case binary.BigEndian.Uint32(e) != Magic:
		return fmt.Errorf("an entry has the magic number %d, and only %d is known", e.int32At(0), Magic)
	case size < HeaderSize || size > MaxEntry:
		return fmt.Errorf("an entry has %d bytes, which is outside %d to %d", size, HeaderSize, MaxEntry)
	case int(e.int32At(atBodySize)) != size-HeaderSize:
		return fmt.Errorf("an entry of %d bytes has a body of %d", size, e.int32At(atBodySize))
	case uint64(e.Index()) > maxNumber || uint64(e.Term()) > maxNumber || uint64(e.Pos()) > maxNumber:
		return fmt.Errorf("an entry has the index %d, the term %d and the position %d", e.Index(), e.Term(), e.Pos())
	}
	return nil
}

// CheckOrder fails unless an entry may be the one after a point.
func CheckOrder(previous Point, e Entry) error {
	if e.Index() != previous.Index+1 || e.Term() < previous.Term || e.Pos() < previous.End {
		return fmt.Errorf("entry %d of term %d at position %d cannot follow entry %d of term %d, which ends at %d",
			e.Index(), e.Term(), e.Pos(), previous.Index, previous.Term, previous.End)
	}
	return nil
}

// Entries are whole entries with good headers, end to end.
type Entries []byte

// First returns the first entry. There must be one.
func (es Entries) First() Entry { return Entry(es[:Entry(es).Size()]) }

// Last returns the last entry. There must be one.
func (es Entries) Last() (last Entry) {
	for e := range es.All() {
		last = e
	}
	return last
}

// All yields each entry.
func (es Entries) All() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for rest := es; len(rest) > 0; {
			e := rest.First()
			if !yield(e) {
				return
			}
			rest = rest[len(e):]
		}
	}
}

// Count returns how many there are.
func (es Entries) Count() (n int) {
	for range es.All() {
		n++
	}
	return n
}

// Skip returns all but the first n. There must be as many.
func (es Entries) Skip(n int) Entries {
	for range n {
		es = es[Entry(es).Size():]
	}
	return es
}

// A Point is the place of an entry: its index, its term, and the log offset at which it ends.
type Point struct{ Index, Term, End int64 }

// An Extent is the entries that a ledger holds.
type Extent struct {
	First int64 // an index
	Last  Point
}

// NoEntries returns the Extent of an empty ledger, which will begin at a log offset.
func NoEntries(start int64) Extent { return Extent{-1, Point{-1, -1, start}} }

// Empty reports whether there is no entry.
func (x Extent) Empty() bool { return x.Last.Index < 0 }

// Has reports whether there is an entry with an index.
func (x Extent) Has(index int64) bool { return index >= max(0, x.First) && index <= x.Last.Index }

// A Ballot is what a member must remember of elections.
type Ballot struct {
	Term int64
	Vote string // whom it has voted for in that term, or ""
	// Refilling says that the member may have lost entries that it had acknowledged, and
	// has not caught up with a leader since. Only Goddard keeps it.
	Refilling bool
}
