// Package tcp puts the segments of one connection back in order. gopacket's
// reassembly will not do: it corrupts a retransmission at the sequence wrap,
// and holds back a connection whose start it did not see.
package tcp

import (
	"bytes"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/packet"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/queue"
)

// A Sink is told what each side of a connection sent. The sides are 0 and 1, and
// times never go back.
type Sink interface {
	// Data gives a side's next bytes, which last only for the call.
	Data(side int, at time.Time, b []byte)
	// Gap stands for a side's next n bytes, which were lost or cut by the snap length.
	Gap(side int, at time.Time, n int64, snapped bool)
	// End says that a side has sent its last byte.
	End(side int, at time.Time)
}

const (
	// maxWindow is TCP's largest window. A number further ahead is not of this connection.
	maxWindow = 1 << 30
	// heldOverhead is about what a held segment costs beside its payload.
	heldOverhead = 128
)

// Flow is both directions of a connection.
//
// A segment waits for the bytes before it, and also for the other side's bytes
// that it acknowledges. So a reply never comes before its request, even where
// the capture has them the other way round.
type Flow struct {
	Sink  Sink
	Held  int   // bytes of memory in waiting segments
	Extra int64 // bytes that came more than once
	sides [2]side
	last  time.Time
	count int64
}

// Positions in a side's stream count from its first byte, and so do not wrap.
type side struct {
	started bool
	opened  bool // its SYN was seen
	ended   bool
	first   uint32               // the sequence number of position 0
	next    int64                // what the sink gets next
	sent    int64                // how far the side is known to have sent
	early   queue.Heap[*piece]   // wait for bytes of this side
	due     queue.Heap[duePiece] // wait only for bytes of the other
}

type piece struct {
	time    time.Time
	arrival int64
	at      int64
	data    []byte
	missing int
	fin     bool
	needs   int64 // the position of the other side that it acknowledges
}

func (p *piece) Before(q *piece) bool { return p.at < q.at || p.at == q.at && p.arrival < q.arrival }
func (p *piece) end() int64           { return p.at + int64(len(p.data)+p.missing) }

// duePiece orders pieces by what they need, since a retransmission may acknowledge more than its original.
type duePiece struct{ *piece }

func (p duePiece) Before(q duePiece) bool {
	return p.needs < q.needs || p.needs == q.needs && p.arrival < q.arrival
}

// head returns the held segment that is next in line, or nil.
func (s *side) head() *piece {
	if len(s.due) > 0 {
		return s.due[0].piece
	} else if len(s.early) > 0 {
		return s.early[0]
	}
	return nil
}

func (s *side) position(seq uint32) int64 {
	return s.next + int64(int32(seq-s.first-uint32(s.next)))
}

// Opened reports whether a side's stream is known from its first byte.
func (f *Flow) Opened(from int) bool { return f.sides[from].opened }

// Foreign reports whether a SYN starts another connection between the same ports.
func (f *Flow) Foreign(from int, syn *packet.Segment) bool {
	s := &f.sides[from]
	switch {
	case s.opened:
		return syn.Seq+1 != s.first
	case s.started: // another file may have the start that this one lacks
		return s.first-(syn.Seq+1) > 1<<24
	}
	return !syn.ACK && f.sides[1-from].started && !f.sides[1-from].opened
}

// Add takes a segment that one side sent.
func (f *Flow) Add(from int, segment *packet.Segment) {
	s, peer := &f.sides[from], &f.sides[1-from]
	seq, size := segment.Seq, len(segment.Payload)+segment.Missing
	if segment.SYN {
		seq++
	}
	if segment.SYN && segment.ACK && !peer.started {
		peer.started, peer.opened, peer.first = true, true, segment.Ack
	}
	// A keep-alive has the number of the byte before, so it cannot set the start.
	if !s.started && (segment.SYN || segment.FIN || size > 1) {
		s.started, s.opened, s.first = true, segment.SYN, seq
	}
	p := piece{time: segment.Time, at: s.position(seq), data: segment.Payload, missing: segment.Missing, fin: segment.FIN}
	if acked := peer.position(segment.Ack); segment.ACK && peer.started && acked < peer.next+maxWindow {
		p.needs, peer.sent = acked, max(peer.sent, acked)
	}
	if !s.started || p.at > s.next+maxWindow {
		return
	}
	s.sent = max(s.sent, p.end())
	switch {
	case s.ended || p.end() <= s.next && !p.fin:
		f.Extra += int64(size)
	case size == 0 && !p.fin:
	case f.ready(from, &p):
		f.deliver(from, &p)
		f.drain()
	default:
		held := p
		f.count++
		held.data, held.arrival = bytes.Clone(p.data), f.count
		f.Held += len(held.data) + heldOverhead
		s.early.Push(&held)
		f.drain()
	}
}

func (f *Flow) ready(from int, p *piece) bool {
	peer := &f.sides[1-from]
	return p.at <= f.sides[from].next && (p.needs <= peer.next || peer.ended)
}

func (f *Flow) deliver(from int, p *piece) {
	s := &f.sides[from]
	size := p.end() - p.at
	if s.ended {
		f.Extra += size
		return
	}
	seen := min(s.next-p.at, size)
	if f.Extra += seen; seen < int64(len(p.data)) {
		s.next = p.at + int64(len(p.data))
		f.Sink.Data(from, f.Clock(p.time), p.data[seen:])
	}
	if n := p.end() - s.next; n > 0 {
		s.next = p.end()
		f.Sink.Gap(from, f.Clock(p.time), n, true)
	}
	if p.fin {
		s.ended = true
		f.Sink.End(from, f.Clock(p.time))
	}
}

// Clock returns the time of something that happens now: t, or that of what was
// delivered before it, if that is later.
func (f *Flow) Clock(t time.Time) time.Time {
	if t.After(f.last) {
		f.last = t
	}
	return f.last
}

// drain delivers the held segments that wait for nothing.
func (f *Flow) drain() {
	for f.Held > 0 {
		for from := range f.sides {
			for s := &f.sides[from]; len(s.early) > 0 && s.early[0].at <= s.next; {
				s.due.Push(duePiece{s.early.Pop()})
			}
		}
		from := f.oldest()
		if !f.free(from) {
			if from = 1 - from; !f.free(from) {
				return
			}
		}
		p := f.sides[from].due.Pop().piece
		f.Held -= len(p.data) + heldOverhead
		f.deliver(from, p)
	}
}

// free reports whether a side's next held segment is ready, or has nothing new.
func (f *Flow) free(from int) bool {
	s := &f.sides[from]
	return len(s.due) > 0 && (f.ready(from, s.due[0].piece) || s.due[0].end() <= s.next && !s.due[0].fin)
}

// oldest returns the side whose next held segment came first.
func (f *Flow) oldest() int {
	if a, b := f.sides[0].head(), f.sides[1].head(); a == nil || b != nil && b.arrival < a.arrival {
		return 1
	}
	return 0
}

// Since returns the earliest time that a held segment can get. Held must not be 0.
func (f *Flow) Since() time.Time {
	if t := f.sides[f.oldest()].head().time; t.After(f.last) {
		return t
	}
	return f.last
}

// GiveUp takes what the oldest held segment waits for as lost. Held must not be 0.
func (f *Flow) GiveUp() {
	from := f.oldest()
	s, peer := &f.sides[from], &f.sides[1-from]
	switch p, q := s.head(), peer.head(); {
	case p.at > s.next:
		f.skip(from, p.at, p.time)
	case q == nil:
		f.skip(1-from, p.needs, p.time)
	case q.at > peer.next:
		f.skip(1-from, min(p.needs, q.at), p.time)
	default:
		// Each waits for the other, so the later is a retransmission whose original is missing.
		q.needs, q.time = 0, p.time
	}
	f.drain()
}

func (f *Flow) skip(from int, to int64, at time.Time) {
	s := &f.sides[from]
	n := to - s.next
	s.next = max(s.next, to)
	// A FIN takes one sequence number, so one byte at the very end is most likely that.
	if !s.ended && (n > 1 || n == 1 && (to < s.sent || s.head() != nil)) {
		f.Sink.Gap(from, f.Clock(at), n, false)
	}
}

// Flush gives up on everything that is still missing.
func (f *Flow) Flush(at time.Time) {
	for f.Held > 0 {
		f.GiveUp()
	}
	for from := range f.sides {
		f.skip(from, f.sides[from].sent, at)
	}
}
