package commitlog

import (
	"encoding/binary"
	"math"

	"github.com/goddard-mq/goddard/protocol/message"
)

// MarkerSize is the size of an end marker, and of the Prefix that starts every frame.
const MarkerSize = 8

// A Framing is the format of a segment: what surrounds each record, and what closes
// the segment. Together with the methods of Log in this file and in scan.go, it is
// all that the store knows about how one record follows another.
//
// A segment is a run of frames, then an end marker, then zeros. A frame is one record
// after a header of a fixed size. In Java's ordinary log, which is
// Plain, that is empty, so the records lie end to end. In DLedger's, the header
// has 48 bytes.
//
//	boundary   record offset    boundary                           next segment
//	|          |                |                                  |
//	[ header ] [ record ..... ] [ header ] ... [ end marker ] 0000
//
// So there are two kinds of log offset, which are equal only in a Plain log.
//
//   - A record offset is where a record's own bytes start. The record states it, and
//     queue entries, index entries and message ids hold it.
//   - A boundary is where a frame, an end marker or a segment starts, or the log ends.
//     Every mark and checkpoint is a boundary, and so is any place at which a scan
//     starts or the log is cut.
//
// The two may be compared: a record lies before a boundary exactly if its offset is
// less. To turn one into the other, use FrameStart, FrameEnd and RecordOffset.
//
// Appending. Place gives each record its offset, and WriteRecords writes the frames.
// A frame never crosses segments, and leaves room for an end marker after it. When the
// next one does not fit, the marker closes the segment.
//
// Scanning. A Scanner reads the Prefix at a boundary, which tells a frame from a marker
// and gives the next boundary. It returns a record only if the frame and the record
// both pass their checks. After damage, FindFrame looks for the next frame that does.
//
// Cutting. A crash can leave any part of the unsynced frames. Recovery scans to the
// first that fails, and Cut erases the log from that boundary on. A failed write and a
// follower's truncation end in Cut too.
//
// The log's one writer calls AppendFrame and Truncate. Anyone may call the other methods.
type Framing interface {
	// Layout is asked once, when the log is loaded.
	Layout() Layout
	// AppendFrame adds to dst the frame of a record, for the boundary start.
	AppendFrame(dst []byte, start int64, record message.View) []byte
	// AppendEndMarker adds the MarkerSize bytes that close a segment with room bytes left.
	AppendEndMarker(dst []byte, room int64) []byte
	// DecodePrefix reads the MarkerSize bytes at a boundary. Zeros must be Unknown.
	DecodePrefix(b []byte) Prefix
	// CheckFrame checks the header of the frame at start. previous is the
	// header of the frame before it, or empty if the scan has not seen that.
	CheckFrame(frame []byte, start int64, previous []byte) error
	// Truncate tells a framing that numbers or indexes its frames that those from the
	// boundary end on are gone. Every start calls it with the log's end.
	Truncate(end int64) error
}

// Layout is the sizes of a Framing, in bytes.
type Layout struct {
	Header int64
	// MaxFrame limits a frame, as does the size of a segment.
	MaxFrame int64
	// From is the first segment in this framing. Earlier ones are Plain, as in a store
	// that was switched to DLedger, and the last of them takes no more records.
	From int64
}

// A Prefix is what the first bytes at a boundary say.
type Prefix struct {
	Kind  Kind
	Size  int64 // of the whole frame, or the room that a marker closes
	Magic uint32
}

// Kind is what starts at a boundary.
type Kind int

// The kinds.
const (
	Unknown Kind = iota
	Frame
	EndMarker
)

// Plain is the framing of Java's ordinary commit log: a frame is just its record.
type Plain struct{}

func (Plain) Layout() Layout                         { return Layout{MaxFrame: math.MaxInt32} }
func (Plain) CheckFrame([]byte, int64, []byte) error { return nil }
func (Plain) Truncate(int64) error                   { return nil }

func (Plain) AppendFrame(dst []byte, _ int64, record message.View) []byte {
	return append(dst, record...)
}

func (Plain) AppendEndMarker(dst []byte, room int64) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(room))
	return binary.BigEndian.AppendUint32(dst, message.MagicSegmentEnd)
}

func (Plain) DecodePrefix(b []byte) Prefix {
	p := Prefix{Size: int64(binary.BigEndian.Uint32(b)), Magic: binary.BigEndian.Uint32(b[4:])}
	switch p.Magic {
	case message.MagicV1, message.MagicV2:
		p.Kind = Frame
	case message.MagicSegmentEnd:
		p.Kind = EndMarker
	}
	return p
}

// Framing returns the framing of the segments from FramingFrom on.
func (l *Log) Framing() Framing { return l.framing }

// FramingFrom returns the From of the log's Layout.
func (l *Log) FramingFrom() int64 { return l.layout.From }

// BeginFraming sets it, before anyone else uses the log.
func (l *Log) BeginFraming(from int64) { l.layout.From = from }

// framingAt returns the framing of the segment that holds offset.
func (l *Log) framingAt(offset int64) Framing {
	if offset < l.layout.From {
		return Plain{}
	}
	return l.framing
}

// header returns the size of the header in the segment that holds offset.
func (l *Log) header(offset int64) int64 {
	if offset < l.layout.From {
		return 0
	}
	return l.layout.Header
}

// FrameStart returns the boundary before the record at offset.
func (l *Log) FrameStart(offset int64) int64 { return offset - l.header(offset) }

// FrameEnd returns the boundary after the record at offset, which has size bytes.
func (l *Log) FrameEnd(offset int64, size int) int64 { return offset + int64(size) }

// RecordOffset returns the offset of the record whose frame starts at a boundary.
func (l *Log) RecordOffset(start int64) int64 { return start + l.header(start) }

// RecordSize returns the size of the record whose frame lies between two boundaries.
func (l *Log) RecordSize(start, end int64) int64 { return end - l.RecordOffset(start) }

// MaxRecordSize is the most bytes that a new record may have.
func (l *Log) MaxRecordSize() int {
	return int(min(l.size-MarkerSize, l.layout.MaxFrame) - l.layout.Header)
}

// Fits reports whether a frame may lie between two boundaries.
func (l *Log) Fits(start, end int64) bool { return end-start <= l.Room(start)-MarkerSize }

// CanHold reports whether a record of size bytes could lie at offset, and end by limit.
func (l *Log) CanHold(offset int64, size int, limit int64) bool {
	return size >= message.MinSize && offset >= l.Start() && offset <= limit-int64(size) && int64(size) <= l.Room(offset)
}

// Place returns the offset of a record of size bytes that is to follow the boundary
// end, and the boundary after it.
//
// Java keeps the records of a client's batch in one segment. joined is the size of them
// all for the first record, and 0 for the others. That holds only where records lie end
// to end: DLedger places each frame by itself, and its members must all agree.
func (l *Log) Place(end int64, size, joined int) (offset, next int64) {
	need := int64(joined)
	if l.layout.Header > 0 {
		need = int64(size) + l.layout.Header
	}
	if need > 0 {
		if room := l.Room(end); need+MarkerSize > room || end+room == l.layout.From {
			end += room
		}
	}
	offset = l.RecordOffset(end)
	return offset, l.FrameEnd(offset, size)
}

// WriteRecords is Write for a run of records that state the offsets which Place gave
// them, starting from the boundary end. It takes one call for each segment.
func (l *Log) WriteRecords(records []byte, end int64) error {
	for len(records) > 0 {
		start := l.FrameStart(firstRecord(records).LogOffset())
		if start != end {
			if err := l.Write(l.AppendEndMarker(make([]byte, 0, MarkerSize), end), end); err != nil {
				return err
			}
		}
		var frames []byte
		frames, records = l.frameSegment(records, start)
		if err := l.Write(frames, start); err != nil {
			return err
		}
		end = start + int64(len(frames))
	}
	return nil
}

// frameSegment returns the frames of the records that lie in the segment of start, and
// the other records. Records with nothing around them are their own frames, with no copy.
func (l *Log) frameSegment(records []byte, start int64) (frames, rest []byte) {
	limit, bare := start+l.Room(start), l.header(start) == 0
	l.frames, rest = l.frames[:0], records
	for len(rest) > 0 {
		v := firstRecord(rest)
		if v.LogOffset() >= limit {
			break
		}
		if !bare {
			l.frames = l.AppendFrame(l.frames, v)
		}
		rest = rest[len(v):]
	}
	if bare {
		return records[:len(records)-len(rest)], rest
	}
	return l.frames, rest
}

func firstRecord(records []byte) message.View { return records[:binary.BigEndian.Uint32(records)] }

// AppendFrame adds to dst the frame of a record that states its offset.
func (l *Log) AppendFrame(dst []byte, record message.View) []byte {
	start := l.FrameStart(record.LogOffset())
	return l.framingAt(start).AppendFrame(dst, start, record)
}

// AppendEndMarker adds to dst the marker that closes a segment at the boundary end.
func (l *Log) AppendEndMarker(dst []byte, end int64) []byte {
	return l.framingAt(end).AppendEndMarker(dst, l.Room(end))
}
