package capture

import (
	"encoding/binary"
	"fmt"
	"time"

	"golang.org/x/net/http2"

	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/rpc"
)

const (
	http2HeaderSize = 9
	// maxSoughtFrame limits a frame that is found by searching. It is the size that senders keep to by default.
	maxSoughtFrame = 16 << 10
)

// A block is a side's headers, while they come in more than one frame.
type block struct {
	stream uint32 // 0 if there is none
	data   []byte
	size   int64 // on the wire
	ends   bool  // its stream
}

// http2Header reads the frame header that b starts with, and reports whether it can be one of a gRPC connection.
func http2Header(b []byte) (h http2.FrameHeader, sound bool) {
	be := binary.BigEndian
	h = http2.FrameHeader{Length: be.Uint32(b) >> 8, Type: http2.FrameType(b[3]), Flags: http2.Flags(b[4]), StreamID: be.Uint32(b[5:])}
	ofCall := h.StreamID%2 == 1 && h.StreamID < 1<<31
	switch h.Type {
	case http2.FrameData:
		return h, ofCall && h.Flags&^(http2.FlagDataEndStream|http2.FlagDataPadded) == 0
	case http2.FrameHeaders, http2.FrameContinuation:
		return h, ofCall && h.Flags&0xd2 == 0
	case http2.FramePriority:
		return h, h.StreamID != 0 && h.Flags == 0 && h.Length == 5
	case http2.FrameRSTStream:
		return h, ofCall && h.Flags == 0 && h.Length == 4
	case http2.FrameSettings:
		return h, h.StreamID == 0 && h.Flags <= 1 && h.Length%6 == 0
	case http2.FramePing:
		return h, h.StreamID == 0 && h.Flags <= 1 && h.Length == 8
	case http2.FrameGoAway:
		return h, h.StreamID == 0 && h.Flags == 0 && h.Length >= 8
	case http2.FrameWindowUpdate:
		return h, (ofCall || h.StreamID == 0) && h.Flags == 0 && h.Length == 4
	}
	// An extension, such as the security frame of gRPC's C core.
	return h, h.Type > http2.FrameContinuation && h.StreamID == 0
}

// isHTTP2 reports whether b is whole HTTP/2 frames, and whether one of them holds a whole gRPC message.
func isHTTP2(b []byte) (is, hasMessage bool) {
	for len(b) >= http2HeaderSize {
		h, sound := http2Header(b)
		size := http2HeaderSize + int(h.Length)
		if !sound || h.Type > http2.FrameContinuation || size > len(b) {
			break
		}
		data := b[http2HeaderSize:size]
		hasMessage = hasMessage || h.Type == http2.FrameData && len(data) > rpc.PrefixSize && rpc.StartsMessage(data) && rpc.Size(data) <= int64(len(data))
		if b = b[size:]; len(b) == 0 {
			return true, hasMessage
		}
	}
	return false, false
}

// seekHTTP2 returns the number of bytes before the first frame in b. Nine bytes prove little,
// so a frame counts only if another follows it, if it ends where b does, or if a message starts it.
func seekHTTP2(b []byte) int {
	sought := func(b []byte) (h http2.FrameHeader, sound bool) {
		if len(b) >= http2HeaderSize && b[0] == 0 {
			h, sound = http2Header(b)
		}
		return h, sound && h.Length <= maxSoughtFrame && h.Type <= http2.FrameContinuation
	}
	for at := range b {
		h, sound := sought(b[at:])
		if !sound || h.Length == 0 { // runs of zeros are common
			continue
		}
		data := b[at+http2HeaderSize:]
		_, followed := sought(data[min(int(h.Length), len(data)):])
		if followed || len(data) == int(h.Length) || h.Type == http2.FrameData && len(data) > rpc.PrefixSize && rpc.StartsMessage(data) {
			return at
		}
	}
	return len(b)
}

// readHTTP2 cuts a side's next bytes into frames.
func (s *stream) readHTTP2(from int, at time.Time, b []byte) {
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
			n := seekHTTP2(b)
			d.skipped, b = d.skipped+int64(n), b[n:]
			d.synced = len(b) > 0
		}
		if len(b) < http2HeaderSize {
			break
		}
		h, sound := http2Header(b)
		size := http2HeaderSize + int(h.Length)
		if sound && len(b) < size {
			d.size = size
			break
		}
		if !sound {
			s.loseSide(from, at, Malformed)
			s.skip(from, at, 1, Malformed)
			d.synced, size = false, 1
		} else if err := s.readHTTP2Frame(from, at, b[:size]); err != nil {
			s.loseSide(from, at, Malformed)
			s.skip(from, at, int64(size), Malformed)
			d.detail = err.Error()
		}
		b = b[size:]
	}
	if len(b) == 0 {
		s.setBuffer(d, nil)
	} else if !buffered || len(b) < whole {
		s.setBuffer(d, append(grow(nil, len(b), d.size), b...))
	}
}

// readHTTP2Frame counts the frame's bytes somewhere, unless it returns an error.
func (s *stream) readHTTP2Frame(from int, at time.Time, raw []byte) error {
	r, size := s.r, int64(len(raw))
	if r.framer == nil {
		r.framer = http2.NewFramer(nil, &r.payload)
	}
	// The framer is shared, so it must not check the order of frames, as its own ReadFrame does.
	r.payload.Reset(raw)
	h, _ := http2.ReadFrameHeader(&r.payload) // raw is a whole frame
	frame, err := r.framer.ReadFrameForHeader(h)
	r.payload.Reset(nil)
	if err != nil {
		return err
	}
	open := &s.calls.blocks[from]
	if open.stream != 0 && (h.Type != http2.FrameContinuation || h.StreamID != open.stream) {
		return fmt.Errorf("the headers of stream %d do not end", open.stream)
	}
	switch f := frame.(type) {
	case *http2.DataFrame:
		s.callData(from, at, f.StreamID, f.Data(), size)
		if f.StreamEnded() {
			s.endHalf(from, at, f.StreamID)
		}
	case *http2.HeadersFrame:
		*open = block{stream: f.StreamID, ends: f.StreamEnded()}
		s.addToBlock(from, at, f.HeaderBlockFragment(), size, f.HeadersEnded())
	case *http2.ContinuationFrame:
		if open.stream == 0 { // the block's start was lost
			s.skip(from, at, size, s.sides[from].why)
		} else {
			s.addToBlock(from, at, f.HeaderBlockFragment(), size, f.HeadersEnded())
		}
	case *http2.RSTStreamFrame:
		r.stats.ControlBytes += size
		s.resetCall(from, at, f.StreamID, f.ErrCode)
	case *http2.GoAwayFrame:
		r.stats.ControlBytes += size
		s.goAway(from, at, f)
	default:
		r.stats.ControlBytes += size
	}
	return nil
}

func (s *stream) addToBlock(from int, at time.Time, fragment []byte, size int64, last bool) {
	open, table := &s.calls.blocks[from], &s.calls.tables[from]
	open.size += size
	if len(open.data)+len(fragment) > rpc.MaxBlock {
		s.loseHeaders(from, at, OverLimit)
		return
	}
	open.data = append(open.data, fragment...)
	s.r.buffered += len(fragment)
	if !last {
		return
	}
	var headers rpc.Headers
	s.r.buffered -= table.Weight()
	err := table.Read(open.data, &headers)
	s.r.buffered += table.Weight()
	if err != nil {
		s.loseHeaders(from, at, Malformed)
		s.sides[from].detail = err.Error()
		return
	}
	whole := *open
	*open = block{}
	s.r.buffered -= len(whole.data)
	s.callHeaders(from, at, whole.stream, headers, whole.size)
	if whole.ends {
		s.endHalf(from, at, whole.stream)
	}
}

// loseHeaders forgets the fields that a side has sent, since a block of them is missing.
func (s *stream) loseHeaders(from int, at time.Time, why Reason) {
	open, table := &s.calls.blocks[from], &s.calls.tables[from]
	if open.size > 0 {
		s.skip(from, at, open.size, why)
	}
	s.r.buffered -= len(open.data) + table.Weight()
	*open, *table = block{}, rpc.Table{}
}

// interruptHTTP2 ends the frame in progress, of which rest bytes are to come, as the next n will not.
func (s *stream) interruptHTTP2(from int, at time.Time, n, rest int64, why Reason) {
	d := &s.sides[from]
	ofData := d.aside > 0 // what is passed over has been dealt with
	if d.size > 0 {
		h, _ := http2Header(d.buffer)
		if ofData = h.Type == http2.FrameData && !h.Flags.Has(http2.FlagDataPadded); ofData {
			s.callData(from, at, h.StreamID, d.buffer[http2HeaderSize:], int64(len(d.buffer)))
			s.loseData(s.callOf(at, h.StreamID), from, at, why)
			s.setBuffer(d, nil)
		}
	}
	if !ofData || n > rest {
		s.loseSide(from, at, why)
	}
	s.reportSkipped(from, at)
}

// skip counts bytes that are in no event for a reason.
func (s *stream) skip(from int, at time.Time, n int64, why Reason) {
	d := &s.sides[from]
	if d.why != why {
		s.reportSkipped(from, at)
		d.why, d.detail = why, ""
	}
	d.skipped += n
}
