package capture

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/packet"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/queue"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/tcp"
)

// endpoints are the addresses of a connection's two sides, the lesser first.
type endpoints [2]netip.AddrPort

const nobody = -1 // in place of a side

// A stream is the reader's state of one TCP connection. It stays in the table
// after the close, so that late copies of its packets are known as copies.
type stream struct {
	r      *Reader
	ends   endpoints
	link   queue.Link[*stream]
	dial   queue.Link[*stream] // in r.dials
	flow   tcp.Flow
	sides  [2]side
	start  time.Time
	since  time.Time // of its entry in r.stalls; zero while it holds no segment
	conn   *Conn     // nil until the protocol is recognised
	client int
	closer int       // the side that ended first
	left   time.Time // when it did, unless that was by a reset
	done   bool
	bytes  int64 // of data, in both directions
	clues  clues
	log    logTail
	calls  *calls // if it is of gRPC
}

// A side is one direction of a stream.
type side struct {
	buffer []byte // the start of a frame, or of what may be one
	size   int    // of that frame, once known
	aside  int64  // bytes to pass over before the next frame
	synced bool   // a frame starts at buffer, or after aside
	ended  bool
	full   time.Time // since when its window has been closed

	skipped int64 // bytes passed over and not yet reported
	why     Reason
	detail  string

	requests map[int32]*request
}

// A stall notes that a stream has held segments since some time. It is stale if
// the stream says another time.
type stall struct {
	since  time.Time
	stream *stream
}

func (a stall) Before(b stall) bool { return a.since.Before(b.since) }

// stallWeight counts an entry of r.stalls as held memory, so that stale ones cannot pile up.
const stallWeight = 64

// firstStall returns the stream that has waited longest for a segment, or nil.
func (r *Reader) firstStall() *stream {
	for len(r.stalls) > 0 {
		if first := r.stalls[0]; first.stream.since.Equal(first.since) {
			return first.stream
		}
		r.stalls.Pop()
		r.held -= stallWeight
	}
	return nil
}

func (r *Reader) add(segment *packet.Segment) {
	r.now = segment.Time
	r.expireDials()
	r.expireRequests()
	if segment.Missing > 0 {
		r.stats.Snapped++
	}
	ends, from := endpoints{segment.Src, segment.Dst}, 0
	if segment.Src.Compare(segment.Dst) > 0 {
		ends, from = endpoints{segment.Dst, segment.Src}, 1
	}
	s := r.streams[ends]
	if s != nil && segment.SYN && s.flow.Foreign(from, segment) {
		s.forget(from, Reused)
		s = nil
	}
	first := s == nil
	if first {
		if !segment.SYN && len(segment.Payload)+segment.Missing == 0 {
			return
		}
		s = r.newStream(ends)
	}
	if s.done {
		r.stats.Repeated += int64(len(segment.Payload))
		return
	}
	r.live.Push(&s.link)
	if segment.SYN && s.client == nobody {
		if s.client = from; segment.ACK {
			s.client = 1 - from
		}
	}
	if segment.RST {
		s.close(from, r.now, Reset)
		return
	}
	s.followDial(segment, first)
	s.followWindow(from, segment)
	s.update(func() { s.flow.Add(from, segment) })
}

func (r *Reader) newStream(ends endpoints) *stream {
	for k := r.closed.First(); k != nil && r.now.Sub(k.Item.flow.Clock(time.Time{})) > linger; k = r.closed.First() {
		k.Item.forget(0, Finished)
	}
	if len(r.streams) >= r.limits.connections {
		oldest := r.closed.First()
		if oldest == nil {
			oldest = r.live.First()
		}
		oldest.Item.forget(0, OverLimit)
	}
	s := &stream{r: r, ends: ends, start: r.now, client: nobody, closer: nobody}
	s.link.Item, s.flow.Sink = s, s
	s.sides[0].why, s.sides[1].why = MidStream, MidStream
	r.streams[ends] = s
	r.stats.Connections++
	return s
}

// update runs a change to the flow, and keeps the reader's accounts of it.
func (s *stream) update(change func()) {
	r, held, extra := s.r, s.flow.Held, s.flow.Extra
	change()
	r.held += s.flow.Held - held
	r.stats.Repeated += s.flow.Extra - extra
	if s.flow.Held == 0 {
		s.since = time.Time{}
	} else if since := s.flow.Since(); !since.Equal(s.since) {
		s.since = since
		r.stalls.Push(stall{since, s})
		r.held += stallWeight
	}
	if s.sides[0].ended && s.sides[1].ended {
		s.close(s.closer, time.Time{}, Finished)
	}
	if r.buffered > r.limits.buffered {
		r.shed()
	}
}

// shed drops the unfinished frames of the longest idle connections.
func (r *Reader) shed() {
	for k := r.live.First(); k != nil && r.buffered > r.limits.buffered*3/4; k = k.Next() {
		s := k.Item
		for from := range s.sides {
			if len(s.sides[from].buffer) > 0 {
				s.interrupt(from, s.flow.Clock(r.now), 0, OverLimit)
			}
		}
		s.dropLog()
		s.dropCalls(s.flow.Clock(r.now), OverLimit)
	}
}

func (s *stream) forget(by int, why Reason) {
	s.close(by, s.r.now, why)
	s.link.Remove()
	delete(s.r.streams, s.ends)
}

func (s *stream) close(by int, at time.Time, why Reason) {
	if s.done {
		return
	}
	s.done = true
	s.r.closed.Push(&s.link)
	if s.dialling() {
		s.closeDial(by, at, why)
	}
	s.update(func() { s.flow.Flush(at) })
	if s.closer != nobody { // the other side's answer to the close may be a reset, or not captured
		by, why = s.closer, Finished
	} else if why == Reset {
		s.closer = by
	}
	at = s.flow.Clock(at)
	for from := range s.sides {
		s.finish(from, at, why)
	}
	s.dropCalls(at, why)
	for from := range s.sides {
		s.reportSkipped(from, at)
		s.endStall(from, at)
	}
	s.dropLog()
	if s.conn == nil {
		if s.bytes > 0 {
			s.r.stats.Others++
			s.r.stats.OtherBytes += s.bytes
		}
		return
	}
	s.abandonRequests(at, why)
	if why != CaptureEnd {
		s.emit(by, &Event{Kind: Closed, Time: at, Why: why, Lasted: at.Sub(cmp.Or(s.left, at))})
	}
}

// finish reports what is left over at the end of a side.
func (s *stream) finish(from int, at time.Time, why Reason) {
	s.settle(from, at)
	if d := &s.sides[from]; d.synced && len(d.buffer) > 0 {
		s.interrupt(from, at, 0, why)
	} else {
		d.skipped += int64(len(d.buffer))
		s.setBuffer(d, nil)
	}
}

// Data implements tcp.Sink.
func (s *stream) Data(from int, at time.Time, b []byte) {
	s.bytes += int64(len(b))
	if s.conn == nil {
		if b = s.recognise(from, at, b); len(b) == 0 {
			return
		}
	}
	d := &s.sides[from]
	n := min(d.aside, int64(len(b)))
	d.aside, d.skipped, b = d.aside-n, d.skipped+n, b[n:]
	switch {
	case len(b) == 0:
	case s.conn == nil || s.conn.Protocol == Remoting:
		s.readFrames(from, at, b)
	case s.conn.Protocol == GRPC:
		s.readHTTP2(from, at, b)
	case s.conn.Protocol == TLS:
		d.skipped += int64(len(b))
	default:
		s.readReplication(from, at, b)
	}
}

// Gap implements tcp.Sink.
func (s *stream) Gap(from int, at time.Time, n int64, snapped bool) {
	why := Lost
	if snapped {
		why = SnapLength
	}
	if s.conn != nil && s.conn.Protocol == TLS {
		return
	}
	s.clues.past[from] = true
	s.interrupt(from, at, n, why)
	if s.conn != nil {
		s.emit(from, &Event{Kind: Gap, Time: at, Size: n, Why: why})
	}
}

// End implements tcp.Sink.
func (s *stream) End(from int, at time.Time) {
	if s.sides[from].ended = true; s.closer == nobody {
		s.closer, s.left = from, at
	}
}

// interrupt ends the frame in progress, as the next n bytes will not come. If
// they end inside that frame, the place of the next one is still known.
func (s *stream) interrupt(from int, at time.Time, n int64, why Reason) {
	s.settle(from, at)
	d := &s.sides[from]
	rest := d.aside
	if d.synced && d.size > 0 {
		rest = int64(d.size - len(d.buffer))
	}
	if s.calls != nil {
		s.interruptHTTP2(from, at, n, rest, why)
	}
	if len(d.buffer) > 0 && !s.emitPartial(from, at, why) {
		if d.synced {
			s.reportSkipped(from, at)
		}
		d.skipped += int64(len(d.buffer))
	}
	d.synced = d.synced && rest > 0 && n <= rest
	if d.aside = 0; d.synced {
		d.aside = rest - n
	}
	d.size, d.why, d.detail = 0, why, ""
	s.setBuffer(d, nil)
}

func (s *stream) setBuffer(d *side, b []byte) {
	s.r.buffered += cap(b) - cap(d.buffer)
	d.buffer = b
}

func (s *stream) reportSkipped(from int, at time.Time) {
	if d := &s.sides[from]; d.skipped > 0 && s.conn != nil {
		s.emit(from, &Event{Kind: Skipped, Time: at, Size: d.skipped, Why: d.why, Detail: d.detail})
		d.skipped = 0
	}
}

func (s *stream) emit(from int, e *Event) {
	e.Conn, e.FromClient = s.conn, from == s.client
	s.r.push(e)
}
