package renewal

// The journal's format. The file begins with the line journalHeader, and goes on with frames:
//
//	uint32  the length of the payload, big-endian
//	uint32  its CRC-32C
//	payload varints, and strings that each follow their length as a varint
//
// A payload begins with an entry's id. If that is all, the entry has ended. Otherwise the
// rest replaces what earlier frames said of it: the times of its pop and of its expiry in Unix
// milliseconds, the number of its renewals, then its client, group, topic, first handle and
// newest handle.

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

const (
	journalHeader = "goddard renewals 1\n"
	frameHeader   = 8
	maxPayload    = 64 << 10
)

var errForeign = errors.New("the file is not a journal of renewals in format 1")

// A record is what the journal keeps of an entry.
type record struct {
	Message
	id             uint64 // rises with each Hold, and means nothing outside one file
	client         string
	newest         messaging.Handle
	since, expires time.Time
	renewals       int
}

func checksum(payload []byte) uint32 {
	return crc32.Checksum(payload, crc32.MakeTable(crc32.Castagnoli))
}

// appendFrame appends the frame that has a record, or its end. A record that is too long to
// be read back counts as ended.
func appendFrame(b []byte, r *record, ended bool) []byte {
	start := len(b)
	b = append(b, make([]byte, frameHeader)...)
	b = binary.AppendVarint(b, int64(r.id))
	if idEnd := len(b); !ended {
		b = binary.AppendVarint(b, r.since.UnixMilli())
		b = binary.AppendVarint(b, r.expires.UnixMilli())
		b = binary.AppendVarint(b, int64(r.renewals))
		for _, text := range [...]string{r.client, r.Group, r.Topic, r.Handle.String(), r.newest.String()} {
			b = binary.AppendVarint(b, int64(len(text)))
			b = append(b, text...)
		}
		if len(b)-start-frameHeader > maxPayload {
			b = b[:idEnd]
		}
	}
	payload := b[start+frameHeader:]
	binary.BigEndian.PutUint32(b[start:], uint32(len(payload)))
	binary.BigEndian.PutUint32(b[start+4:], checksum(payload))
	return b
}

// readJournal returns the records that have not ended, oldest first. With an error, they are
// those that the frames before the damage give.
func readJournal(file io.Reader) ([]*record, error) {
	in := bufio.NewReaderSize(file, frameHeader+maxPayload)
	header, err := in.Peek(len(journalHeader))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(header) != journalHeader {
		return nil, errForeign
	}
	offset, _ := in.Discard(len(header))
	live := map[uint64]*record{}
	for {
		if _, end := in.Peek(1); errors.Is(end, io.EOF) {
			break
		}
		size, damage := readFrame(in, live)
		if damage != nil {
			err = fmt.Errorf("at byte %d: %w", offset, damage)
			break
		}
		offset += size
	}
	return slices.SortedFunc(maps.Values(live), func(a, b *record) int { return cmp.Compare(a.id, b.id) }), err
}

// readFrame applies the next frame to live, and returns its size.
func readFrame(in *bufio.Reader, live map[uint64]*record) (int, error) {
	frame, err := in.Peek(frameHeader)
	if err == nil {
		length := binary.BigEndian.Uint32(frame)
		if length == 0 || length > maxPayload {
			return 0, fmt.Errorf("no frame is %d bytes long", length)
		}
		frame, err = in.Peek(frameHeader + int(length))
	}
	switch {
	case errors.Is(err, io.EOF):
		return 0, errors.New("the file is cut off")
	case err != nil:
		return 0, err
	case binary.BigEndian.Uint32(frame[4:]) != checksum(frame[frameHeader:]):
		return 0, errors.New("the checksum is wrong")
	}
	if err := applyPayload(frame[frameHeader:], live); err != nil {
		return 0, err
	}
	return in.Discard(len(frame))
}

func applyPayload(payload []byte, live map[uint64]*record) error {
	f := fields{rest: payload}
	id := uint64(f.number(math.MaxInt64))
	if f.err == nil && len(f.rest) == 0 {
		delete(live, id)
		return nil
	}
	r := &record{id: id}
	r.since = time.UnixMilli(f.number(math.MaxInt64))
	r.expires = time.UnixMilli(f.number(math.MaxInt64))
	r.renewals = int(f.number(math.MaxInt32))
	r.client, r.Group, r.Topic = f.text(), f.text(), f.text()
	r.Handle, r.newest = f.handle(), f.handle()
	if f.err == nil {
		live[id] = r
	}
	return f.err
}

// fields reads a payload, and remembers the first error.
type fields struct {
	rest []byte
	err  error
}

func (f *fields) number(limit int64) int64 {
	n, size := binary.Varint(f.rest)
	if size <= 0 || n < 0 || n > limit {
		f.err = cmp.Or(f.err, errors.New("a number is missing or out of range"))
		return 0
	}
	f.rest = f.rest[size:]
	return n
}

func (f *fields) text() string {
	length := f.number(maxPayload)
	if length > int64(len(f.rest)) {
		f.err = cmp.Or(f.err, errors.New("a string runs past the end of its frame"))
		return ""
	}
	text := string(f.rest[:length])
	f.rest = f.rest[length:]
	return text
}

func (f *fields) handle() messaging.Handle {
	h, err := messaging.ParseHandle(f.text())
	f.err = cmp.Or(f.err, err)
	return h
}
