package capture

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

const (
	// maxSoughtHeader limits the header of a frame that is found by searching.
	// Properties, the only long field, have at most 32 KiB.
	maxSoughtHeader = 256 << 10
	// signatureSize is how much of a frame tells whether it can be one.
	signatureSize = protocol.PrefixSize + 17
)

// readFrames cuts a side's next bytes into frames.
func (s *stream) readFrames(from int, at time.Time, b []byte) {
	d := &s.sides[from]
	buffered := len(d.buffer) > 0
	if buffered {
		s.setBuffer(d, append(grow(d.buffer, len(b), d.size), b...))
		if b = d.buffer; len(b) < d.size {
			return
		}
	}
	whole := len(b)
	for d.size = 0; len(b) > 0; {
		if !d.synced {
			n, found := s.r.seek(b)
			d.skipped, b = d.skipped+int64(n), b[n:]
			if d.synced = found; !found {
				break
			}
		}
		size, err := protocol.Size(b, protocol.MaxFrame)
		if err == nil && (size == 0 || len(b) < size) {
			if len(b) >= protocol.PrefixSize {
				d.size = size
			}
			break
		}
		if err == nil {
			// A frame that fills most of the buffer may have it, as it is not used again.
			keep := buffered && size >= cap(d.buffer)*3/4
			err = s.emitFrame(from, &Event{Kind: Frame, Time: at, Size: int64(size)}, b[:size], keep)
		}
		if err != nil {
			if d.skipped == 0 || d.why != Malformed {
				s.reportSkipped(from, at)
				d.why, d.detail = Malformed, err.Error()
			}
			d.synced, size = false, 1
			d.skipped++
		}
		b = b[size:]
	}
	if len(b) == 0 {
		s.setBuffer(d, nil)
	} else if !buffered || len(b) < whole {
		s.setBuffer(d, append(grow(nil, len(b), d.size), b...))
	}
}

// settle ends a search that waits for the rest of what may be a header. Whole
// frames may lie behind a false start.
func (s *stream) settle(from int, at time.Time) {
	const maxFalseStarts = 8
	d := &s.sides[from]
	for range maxFalseStarts {
		if d.synced || len(d.buffer) <= signatureSize || s.conn != nil && s.conn.Protocol != Remoting {
			return
		}
		rest := d.buffer[1:]
		d.skipped++
		s.setBuffer(d, nil)
		s.readFrames(from, at, rest)
	}
}

// grow makes room for n more bytes of a frame. It believes the frame's stated
// size only as far as its bytes have come.
func grow(b []byte, n, size int) []byte {
	need := len(b) + n
	if need <= cap(b) || size == 0 {
		return slices.Grow(b, n)
	}
	return append(make([]byte, 0, max(need, min(size, 4*need))), b...)
}

// seek returns the number of bytes before the first frame in b. If it finds
// none, the bytes after that number may yet turn out to start one.
func (r *Reader) seek(b []byte) (int, bool) {
	for at := 0; ; at++ {
		// A frame is shorter than 16 MiB, so its first byte is 0.
		n := bytes.IndexByte(b[at:], 0)
		if n < 0 {
			return len(b), false
		}
		if at += n; len(b)-at < signatureSize {
			return at, false
		}
		end := headerEnd(b[at:])
		switch {
		case end == 0:
		case end > len(b)-at:
			return at, false
		case r.isHeader(b[at : at+end]):
			return at, true
		}
	}
}

// headerEnd returns where the header ends, if b has a frame's signature, or 0.
func headerEnd(b []byte) int {
	be := binary.BigEndian
	size, header := be.Uint32(b), be.Uint32(b[4:])&0xFFFFFF
	if b[4] > byte(protocol.Binary) || header < signatureSize-protocol.PrefixSize || header > maxSoughtHeader || header+4 > size {
		return 0
	}
	h := b[protocol.PrefixSize:]
	if protocol.Codec(b[4]) == protocol.JSON {
		if h[0] != '{' || h[1] != '"' && h[1] > ' ' {
			return 0
		}
	} else if h[2] > 31 || be.Uint32(h[9:]) > protocol.FlagResponse|protocol.FlagOneWay || header < 21 || be.Uint32(h[13:]) > header-21 {
		return 0
	} else if fields := 17 + be.Uint32(h[13:]); int(fields)+4 <= len(h) && be.Uint32(h[fields:]) != header-fields-4 {
		return 0
	}
	return protocol.PrefixSize + int(header)
}

// isHeader reports whether b is a frame up to its body. It asks for more than a
// server would, as other protocols also put JSON after a length.
func (r *Reader) isHeader(b []byte) bool {
	h := b[protocol.PrefixSize:]
	if protocol.Codec(b[4]) == protocol.JSON && (!bytes.HasSuffix(bytes.TrimSpace(h), []byte("}")) ||
		!bytes.Contains(h, []byte(`"code"`)) || !bytes.Contains(h, []byte(`"opaque"`))) {
		return false
	}
	return r.scratch.Decode(shorten(bytes.Clone(b))) == nil
}

// shorten makes the start of a frame a whole one.
func shorten(b []byte) []byte {
	binary.BigEndian.PutUint32(b, uint32(len(b)-4))
	return b
}

// emitFrame reports the frame in raw, which the event may point into if keep is set.
func (s *stream) emitFrame(from int, e *Event, raw []byte, keep bool) error {
	f := &s.r.scratch
	if err := f.Decode(raw); err != nil {
		return err
	}
	e.Frame = &protocol.Frame{
		Codec: f.Codec, Code: f.Code, Language: f.Language, Version: f.Version, Opaque: f.Opaque, Flag: f.Flag,
		Remark: bytes.Clone(f.Remark), Fields: f.Fields.Clone(), Body: f.Body,
	}
	if e.kept = len(raw); !keep {
		e.Frame.Body = bytes.Clone(f.Body)
	}
	if s.conn == nil {
		s.open(Remoting, s.guessClient(from, e.Frame), e.Time)
	}
	s.reportSkipped(from, e.Time)
	s.pair(from, e)
	return nil
}

// emitPartial reports the frame in a side's buffer, if its header is whole.
func (s *stream) emitPartial(from int, at time.Time, why Reason) bool {
	d := &s.sides[from]
	if !d.synced || d.size == 0 || s.conn != nil && s.conn.Protocol != Remoting {
		return false
	}
	return s.emitFrame(from, &Event{Kind: Partial, Time: at, Size: int64(d.size), Why: why}, shorten(d.buffer), false) == nil
}
