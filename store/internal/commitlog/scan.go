package commitlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/goddard-mq/goddard/protocol/message"
)

// ErrNoRecord means that the bytes at an offset are not a whole record.
var ErrNoRecord = errors.New("no whole record")

const (
	scanChunk    = 256 << 10
	atLogOffset  = 28
	atBodyLength = 84
	// maxBesideBody is the most that a record holds apart from its body.
	maxBesideBody = message.MaxHead + 4 + message.MaxTopicV2 + message.MaxProperties
)

// Check returns the record that starts b if it belongs at offset and, with
// verify, matches its CRC.
func Check(b []byte, offset int64, verify bool) (message.View, error) {
	v, err := message.Parse(b)
	switch {
	case err != nil:
	case v.LogOffset() != offset:
		err = fmt.Errorf("the record says that it lies at %d", v.LogOffset())
	case verify:
		err = v.Verify()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoRecord, err)
	}
	return v, nil
}

// Scanner walks the log in order, by pread, so that it neither waits on a page
// fault nor leaves the whole log mapped.
type Scanner struct {
	reader  Reader
	verify  bool
	inPlace bool // it takes views, and has no buffer
	chunk   int64
	at      int64
	buf     []byte // the log's bytes from bufAt on
	bufAt   int64
	// previous is the header of the last frame that was read, if that lies just before at.
	previous []byte
}

// Scanner returns a Scanner at a boundary. With verify it checks each CRC.
func (l *Log) Scanner(start int64, verify bool) *Scanner {
	return &Scanner{reader: l.Reader(), verify: verify, at: start, chunk: 4096}
}

// Offset is the boundary that the scan has reached.
func (s *Scanner) Offset() int64 { return s.at }

// Header returns the header of the frame whose record Next has just returned.
func (s *Scanner) Header() []byte { return s.previous }

// MoveTo goes to a boundary and forgets what was read ahead.
func (s *Scanner) MoveTo(start int64) { s.at, s.buf, s.previous = start, s.buf[:0], s.previous[:0] }

// Close releases the descriptor. The Scanner may be used, and closed, again.
func (s *Scanner) Close() {
	s.reader.Close()
	if cap(s.buf) > 2*scanChunk { // it grew for one large record
		s.buf = nil
	}
}

// Next returns the next record, which is valid until the next call, or nil if
// its frame does not end by limit. It passes over end markers. After an error, which is
// ErrNoRecord unless the disk failed, Offset is where the trouble starts.
func (s *Scanner) Next(limit int64) (message.View, error) {
	l := s.reader.log
	for limit-s.at >= MarkerSize {
		room := l.Room(s.at)
		if room < MarkerSize {
			return nil, fmt.Errorf("%w: the segment has no end marker", ErrNoRecord)
		}
		b, err := s.peek(MarkerSize, limit)
		if err != nil {
			return nil, err
		}
		p := l.framingAt(s.at).DecodePrefix(b)
		marker := p.Kind == EndMarker && p.Size == room
		frame := p.Kind == Frame && l.RecordSize(s.at, s.at+p.Size) >= message.MinSize && p.Size <= room-MarkerSize
		if !marker && !frame {
			return nil, fmt.Errorf("%w: size %d, magic %08X", ErrNoRecord, p.Size, p.Magic)
		}
		if p.Size > limit-s.at {
			break
		}
		if frame {
			return s.readFrame(p.Size, limit)
		}
		s.at += room
	}
	return nil, nil
}

// readFrame returns the record in the frame that starts here, and moves past it.
func (s *Scanner) readFrame(frameSize, limit int64) (message.View, error) {
	l := s.reader.log
	offset, size := l.RecordOffset(s.at), l.RecordSize(s.at, s.at+frameSize)
	header := offset - s.at
	if size > scanChunk {
		head, err := s.peek(header+message.MaxHead, limit)
		if err != nil {
			return nil, err
		}
		if !plausible(head[header:], offset, size) {
			return nil, fmt.Errorf("%w: size %d", ErrNoRecord, size)
		}
	}
	b, err := s.peek(frameSize, limit)
	if err != nil {
		return nil, err
	}
	if err := l.framingAt(s.at).CheckFrame(b[:frameSize], s.at, s.previous); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoRecord, err)
	}
	v, err := Check(b[header:header+size], offset, s.verify)
	if err != nil {
		return nil, err
	}
	if int64(len(v)) != size {
		return nil, fmt.Errorf("%w: a record of %d bytes is in a frame for %d", ErrNoRecord, len(v), size)
	}
	s.at += frameSize
	if !s.inPlace { // which reads one record, and allocates nothing
		s.previous = append(s.previous[:0], b[:header]...)
	}
	return v, nil
}

// plausible keeps a damaged size from deciding how much memory is taken.
func plausible(head []byte, offset, size int64) bool {
	for at := atBodyLength; at < message.MaxHead; at += 12 {
		if rest := size - int64(binary.BigEndian.Uint32(head[at:])); rest > 0 && rest <= maxBesideBody {
			return int64(binary.BigEndian.Uint64(head[atLogOffset:])) == offset
		}
	}
	return false
}

// peek returns at least n bytes from the offset on. They lie in one segment, before limit.
func (s *Scanner) peek(n, limit int64) ([]byte, error) {
	if skip := s.at - s.bufAt; skip >= 0 && skip+n <= int64(len(s.buf)) {
		return s.buf[skip:], nil
	}
	b, err := s.fetch(n, limit)
	if errors.Is(err, fs.ErrNotExist) || err != nil && !s.reader.log.dirs.has(s.reader.log.Base(s.at)) {
		err = fmt.Errorf("%w: the segment is missing or empty", ErrNoRecord)
	}
	return b, err
}

func (s *Scanner) fetch(n, limit int64) ([]byte, error) {
	if s.inPlace {
		return s.reader.View(s.at, int(n), s.reader.Resident(s.at, int(n)))
	}
	// Reads grow, so that looking at one record stays cheap.
	want := max(n, min(s.chunk, s.reader.log.Room(s.at), limit-s.at))
	s.chunk = min(4*s.chunk, scanChunk)
	s.buf, s.bufAt = slices.Grow(s.buf[:0], int(want))[:want], s.at
	err := s.reader.pread(s.buf, s.at)
	if err != nil {
		s.buf = s.buf[:0]
	}
	return s.buf, err
}

// RecordAt returns a copy of the verified record at offset, if its frame ends by limit.
func (l *Log) RecordAt(offset, limit int64) (message.View, error) {
	s := l.Scanner(l.FrameStart(offset), true)
	defer s.Close()
	return s.only(offset, limit)
}

// only returns the record at an offset that a peer may have made up. The scanner stands at its frame.
func (s *Scanner) only(offset, limit int64) (message.View, error) {
	l := s.reader.log
	if offset < l.Start() || offset >= limit || l.FrameStart(offset) < l.Base(offset) {
		return nil, ErrNoRecord
	}
	v, err := s.Next(min(limit, offset+l.Room(offset)))
	if v == nil && err == nil {
		err = ErrNoRecord
	}
	return v, err
}

// FindFrame returns the start of the first whole frame in [from, limit), or limit if
// there is none. from need not be a boundary.
func (l *Log) FindFrame(from, limit int64) (start int64, err error) {
	for ; from < limit; from += l.Room(from) {
		v, err := l.findInSegment(from, min(limit, from+l.Room(from)))
		if err != nil {
			return limit, err
		}
		if v != nil {
			return l.FrameStart(v.LogOffset()), nil
		}
	}
	return limit, nil
}

func (l *Log) findInSegment(from, limit int64) (message.View, error) {
	f, err := l.fs.Open(l.Path(from))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // only read
	// Both versions' magic starts with these three bytes, four bytes into a record.
	magic := binary.BigEndian.AppendUint32(nil, message.MagicV1)[:3]
	base, buf := l.Base(from), make([]byte, min(scanChunk, limit-from))
	for at := l.RecordOffset(from) + 4 - base; ; {
		start, end, err := f.Extent(at)
		if err != nil || start >= end || limit-base-start < message.MinSize-4 {
			return nil, err
		}
		p := buf[:min(int64(len(buf)), limit-base-start)]
		if _, err := f.ReadAt(p, start); err != nil {
			return nil, err
		}
		for i := 0; ; i++ {
			next := bytes.Index(p[i:], magic)
			if next < 0 {
				break
			}
			i += next
			if v, err := l.RecordAt(base+start+int64(i)-4, limit); !errors.Is(err, ErrNoRecord) {
				return v, err
			}
		}
		at = start + int64(len(p)-len(magic)+1)
	}
}
