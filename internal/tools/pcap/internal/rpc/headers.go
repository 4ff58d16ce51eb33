package rpc

import (
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"time"

	"golang.org/x/net/http2/hpack"
)

const (
	// MaxBlock limits a block of headers, both as it is sent and as it is decoded.
	MaxBlock = 64 << 10
	// HPACK's table has the default size until the sender names another, which may be up to maxTable here.
	defaultTable, maxTable = 4 << 10, 64 << 10
)

var (
	errTruncated = errors.New("the block of headers ends inside a field")
	errTooLong   = errors.New("the headers are too long to read")
)

// Headers are a call's metadata in one direction.
type Headers struct {
	Fields []hpack.HeaderField
	// Unknown counts the fields that refer to earlier ones which the capture lacks.
	Unknown int
}

// Get returns the last value of a field, or "".
func (h *Headers) Get(name string) string {
	for _, f := range slices.Backward(h.Fields) {
		if f.Name == name {
			return f.Value
		}
	}
	return ""
}

// Weight is about how much memory they hold.
func (h *Headers) Weight() (n int) {
	for _, f := range h.Fields {
		n += int(f.Size())
	}
	return n
}

// Timeout returns the deadline that a client gave its call, up to a day, or 0.
func (h *Headers) Timeout() time.Duration {
	text := h.Get("grpc-timeout")
	if text == "" {
		return 0
	}
	unit := map[byte]time.Duration{'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': 1}[text[len(text)-1]]
	n, err := strconv.ParseUint(text[:len(text)-1], 10, 32)
	if err != nil || unit == 0 {
		return 0
	}
	return min(time.Duration(n), 24*time.Hour/unit) * unit
}

// A Table reads the blocks of headers that one side of a connection sends. The zero value works.
//
// HPACK lets a block refer to the fields of earlier blocks, counting back from the newest.
// A table that has missed the oldest blocks is therefore right about every field that it
// holds, and a reference beyond those is to a field that it never saw. It leaves such a field
// out and goes on. After a block is lost the count is wrong, and the table must be made anew.
type Table struct {
	decoder     *hpack.Decoder
	size, added int // the sender's limit, and the most that it may have filled
	headers     *Headers
	decoded     int
}

// Weight is about how much memory it holds.
func (t *Table) Weight() int {
	if t.decoder == nil {
		return 0
	}
	const fixed = 512
	return fixed + 2*min(t.size, t.added)
}

// Read adds the fields of a block to h. After an error the table is empty.
func (t *Table) Read(block []byte, h *Headers) error {
	if t.decoder == nil {
		t.decoder, t.size = hpack.NewDecoder(defaultTable, t.take), defaultTable
		t.decoder.SetAllowedMaxDynamicTableSize(maxTable)
	}
	t.headers, t.decoded = h, h.Weight()
	err := t.readFields(block)
	t.headers = nil
	if err != nil {
		*t = Table{}
	}
	return err
}

func (t *Table) readFields(block []byte) error {
	for len(block) > 0 {
		f, err := cutField(block)
		if err != nil {
			return err
		}
		raw := block[:f.size]
		block = block[f.size:]
		if f.resizes {
			t.size = int(min(f.newSize, maxTable))
		}
		_, err = t.decoder.Write(raw)
		var unknown hpack.DecodingError
		if errors.As(err, &unknown) && errors.As(unknown.Err, new(hpack.InvalidIndexError)) {
			if f.indexes { // the entry must still take its place, under an empty name
				_, err = t.decoder.Write(append([]byte{0x40, 0}, raw[f.valueAt:]...))
			} else {
				t.headers.Unknown++
				err = nil
			}
		}
		// Closing after each field also allows two changes of size in a row.
		if err = errors.Join(err, t.decoder.Close()); err != nil {
			return err
		}
		if t.decoded > MaxBlock {
			return errTooLong
		}
	}
	return nil
}

// take leaves out a value whose name is unknown, since it may be a secret.
func (t *Table) take(f hpack.HeaderField) {
	t.added = min(t.added+int(f.Size()), maxTable)
	t.decoded += int(f.Size())
	if f.Name == "" {
		t.headers.Unknown++
	} else {
		t.headers.Fields = append(t.headers.Fields, f)
	}
}

// A field is the extent of one of HPACK's representations.
type field struct {
	size, valueAt int
	indexes       bool // it adds an entry to the table
	resizes       bool // it only gives the table a new size
	newSize       uint64
}

func cutField(b []byte) (f field, err error) {
	integer := func(bits int) uint64 {
		if err != nil || f.size >= len(b) {
			err = errTruncated
			return 0
		}
		full := uint64(1)<<bits - 1
		n := uint64(b[f.size]) & full
		f.size++
		if n < full {
			return n
		}
		more, length := binary.Uvarint(b[f.size:])
		if length <= 0 || more > 1<<32 {
			err = errTruncated
			return 0
		}
		f.size += length
		return n + more
	}
	text := func() {
		if length := integer(7); length > uint64(len(b)-f.size) {
			err = errTruncated
		} else {
			f.size += int(length)
		}
	}
	literal := func(bits int) {
		if integer(bits) == 0 {
			text()
		}
		f.valueAt = f.size
		text()
	}
	switch first := b[0]; {
	case first&0x80 != 0: // a field of the table
		integer(7)
	case first&0x40 != 0:
		f.indexes = true
		literal(6)
	case first&0x20 != 0:
		f.resizes = true
		f.newSize = integer(5)
	default:
		literal(4)
	}
	return f, err
}
