package capture

import (
	"net/netip"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/packet"
)

// This file follows what TCP itself says about a peer: that it takes no
// connection, or that it has stopped reading.

const (
	// dialWait is how long RocketMQ's clients wait for a connection.
	dialWait = 3 * time.Second
	// minStall is far above the time for which a burst closes the window of a busy reader.
	minStall = time.Second
)

// dialling reports whether the stream has only a SYN so far.
func (s *stream) dialling() bool { return s.dial.Item != nil }

// followDial takes each segment of a stream but a reset.
func (s *stream) followDial(segment *packet.Segment, first bool) {
	opens := segment.SYN && !segment.ACK
	if opens && first {
		s.dial.Item = s
		s.r.dials.Push(&s.dial)
	} else if !opens {
		s.endDial() // the client's next segment shows an answer too, if only one direction was captured
	}
}

func (s *stream) endDial() {
	s.dial.Remove()
	s.dial.Item = nil
}

// failDial reports an attempt to connect. If a late answer comes, the connection gets another number.
func (s *stream) failDial(at time.Time, why Reason) {
	s.endDial()
	r := s.r
	r.conns++
	conn := &Conn{ID: r.conns, Client: s.ends[s.client], Server: s.ends[1-s.client], Start: s.start}
	r.stats.FailedDials++
	if r.stats.FailedDials == 1 {
		r.stats.FirstFailed = conn.Server
	}
	r.push(&Event{Kind: DialFailed, FromClient: why == NoAnswer, Time: at, Conn: conn, Why: why, Lasted: at.Sub(s.start)})
}

// closeDial ends a stream that never got an answer.
func (s *stream) closeDial(by int, at time.Time, why Reason) {
	switch {
	case why == Reset && by != s.client:
		s.failDial(at, Refused)
	case why == Reset:
		s.failDial(at, NoAnswer)
	default:
		s.endDial()
	}
}

func (r *Reader) expireDials() {
	for k := r.dials.First(); k != nil && r.now.Sub(k.Item.start) > dialWait; k = r.dials.First() {
		k.Item.failDial(k.Item.start.Add(dialWait), NoAnswer)
	}
}

// followWindow notes when a side has no room for more bytes, and when it has again.
func (s *stream) followWindow(from int, segment *packet.Segment) {
	d := &s.sides[from]
	switch {
	case segment.Window > 0:
		s.endStall(from, segment.Time)
	case d.full.IsZero() && !segment.SYN:
		d.full = segment.Time
	}
}

func (s *stream) endStall(from int, at time.Time) {
	d := &s.sides[from]
	if d.full.IsZero() {
		return
	}
	if lasted := at.Sub(d.full); lasted >= minStall && s.conn != nil {
		s.emit(from, &Event{Kind: Stalled, Time: s.flow.Clock(at), Lasted: lasted})
	}
	d.full = time.Time{}
}

// Unresolved reports whether an address stands for a host name that did not
// resolve, which is how a relay records such a dial.
func Unresolved(addr netip.AddrPort) bool { return addr.Addr().IsUnspecified() }
