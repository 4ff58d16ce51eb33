// Package capture reads packet captures and yields the RocketMQ traffic in them,
// as events in the order of their times:
//
//	r, err := capture.Open(os.Stdin, "a.pcap", "b.pcapng.gz")
//	...
//	defer r.Close()
//	for event, err := range r.All() {
//
// It streams, and every table has a limit, so its memory does not grow with the
// capture. It never touches the network.
package capture

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/http2"

	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/packet"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/queue"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/rpc"
	"github.com/goddard-mq/goddard/protocol"
)

// Errors that callers may tell apart.
var (
	ErrNotCapture = packet.ErrNotCapture
	ErrNoTraffic  = errors.New("no RocketMQ traffic in the capture")
)

// limits bound a reader's memory. Sizes are in bytes.
type limits struct {
	connections int // open or lately closed; the longest idle goes first
	held        int // segments that wait for a missing one, and the events behind them
	buffered    int // frames that are not whole yet, and the state of gRPC connections
	pending     int // requests that wait for a reply
}

// Times, on the capture's clock.
const (
	// holeWait is how long a missing segment may take to be sent again.
	holeWait = 10 * time.Second
	// linger is how long a closed connection is remembered, and so how far the
	// clocks of two hosts that captured it may differ.
	linger = 2 * time.Minute
	// replyWait is far above any client's timeout.
	replyWait = 5 * time.Minute
)

// Stats counts what is not reported as events.
type Stats struct {
	packet.Stats
	Connections int   // all TCP connections, recognised or not
	Others      int   // those with data of no protocol that we know
	OtherBytes  int64 // their data
	Repeated    int64 // bytes that were captured more than once
	Snapped     int64 // packets that the snap length cut
	// ControlBytes are those of gRPC connections that belong to no message, such as settings and pings.
	ControlBytes int64
	FailedDials  int
	FirstFailed  netip.AddrPort // the address that the first of them was for
}

// Reader yields the events of a capture.
type Reader struct {
	packets *packet.Merger
	limits  limits
	stats   Stats
	now     time.Time
	err     error // what Next returns once the events run out
	ending  bool  // the packets have run out

	streams      map[endpoints]*stream
	live, closed queue.List[*stream] // by last packet
	dials        queue.List[*stream] // those without an answer, by age
	stalls       queue.Heap[stall]
	servers      map[netip.AddrPort]Protocol
	requests     queue.List[*request] // by age
	events       queue.Heap[*Event]

	held, buffered, pending int // against limits
	conns                   int
	order, frames           int64
	recognised              map[Protocol]int // connections
	scratch                 protocol.Frame
	framer                  *http2.Framer // of payload
	payload                 bytes.Reader
	decoder                 rpc.Decoder
}

// Open returns a reader of pcap or pcapng files, gzipped or not, which it merges
// by time. The path "-" stands for stdin, which may be nil otherwise.
func Open(stdin io.Reader, paths ...string) (*Reader, error) {
	packets, err := packet.Open(stdin, paths)
	if err != nil {
		return nil, err
	}
	return &Reader{
		packets:    packets,
		limits:     limits{connections: 1 << 15, held: 32 << 20, buffered: 48 << 20, pending: 40 << 20},
		streams:    map[endpoints]*stream{},
		servers:    map[netip.AddrPort]Protocol{},
		recognised: map[Protocol]int{},
	}, nil
}

// Close closes the files.
func (r *Reader) Close() { r.packets.Close() }

// Progress returns the bytes read so far and the size of all files, which is
// negative if one is a pipe. It may be called from any goroutine.
func (r *Reader) Progress() (read, size int64) { return r.packets.Progress() }

// Start returns the time of the first packet, once an event has been read.
func (r *Reader) Start() time.Time { return r.packets.Stats.First }

// Stats returns the counts, which are final once the events have run out.
func (r *Reader) Stats() Stats {
	stats := r.stats
	stats.Stats = r.packets.Stats
	return stats
}

// All yields each event, and then any error of Next other than io.EOF.
func (r *Reader) All() iter.Seq2[*Event, error] {
	return func(yield func(*Event, error) bool) {
		for {
			event, err := r.Next()
			if errors.Is(err, io.EOF) || !yield(event, err) || err != nil {
				return
			}
		}
	}
}

// Next returns the next event. After the last it returns io.EOF, or an error
// that wraps ErrNoTraffic if there was no frame at all. A file that is cut off
// or damaged is no error: see Stats.Warnings.
func (r *Reader) Next() (*Event, error) {
	var segment packet.Segment
	for {
		first := r.firstStall()
		// A connection that waits for a segment may yet report events of an earlier time.
		if len(r.events) > 0 && (first == nil || !r.events[0].Time.After(first.since)) {
			return r.pop(), nil
		}
		switch {
		case first != nil && (r.ending || r.held > r.limits.held || r.now.Sub(first.since) > holeWait):
			first.update(first.flow.GiveUp)
		case r.ending && r.live.Len() > 0:
			r.live.First().Item.close(0, r.now, CaptureEnd)
		case r.ending:
			if errors.Is(r.err, io.EOF) && r.frames == 0 {
				r.err = r.noTraffic()
			}
			return nil, r.err
		default:
			if r.err = r.packets.Next(&segment); r.err != nil {
				r.ending = true
			} else {
				r.add(&segment)
			}
		}
	}
}

func (r *Reader) push(e *Event) {
	r.order++
	e.order = r.order
	r.held += e.weight()
	r.events.Push(e)
}

func (r *Reader) pop() *Event {
	e := r.events.Pop()
	r.held -= e.weight()
	if e.Frame != nil || e.HA != nil || e.Call != nil {
		r.frames++
		e.Number = r.frames
	}
	return e
}

// noTraffic explains a capture without frames by what it has instead.
func (r *Reader) noTraffic() error {
	s := r.Stats()
	if s.Packets == 0 {
		return fmt.Errorf("%w: %s", ErrNoTraffic, strings.Join(append([]string{"it has no packets"}, s.Warnings...), "\n"))
	}
	lines := []string{fmt.Sprintf("packets: %d, TCP connections: %d", s.Packets, s.Connections)}
	if s.FailedDials > 0 {
		lines = append(lines, fmt.Sprintf("%d of the connections were refused or got no answer, the first of them at %s", s.FailedDials, s.FirstFailed))
	}
	if n := r.recognised[TLS]; n > 0 {
		lines = append(lines, fmt.Sprintf("TLS connections: %d. %s", n, TLS.Advice()))
	}
	if n := r.recognised[GRPC]; n > 0 {
		lines = append(lines, fmt.Sprintf("HTTP/2 connections: %d. None has a call of RocketMQ's gRPC service that can be read", n))
	}
	return fmt.Errorf("%w: %s", ErrNoTraffic, strings.Join(append(lines, s.Notes()...), "\n"))
}

// Notes says what is wrong with the capture itself, in a sentence each.
func (s Stats) Notes() []string {
	notes := append([]string(nil), s.Warnings...)
	note := func(n int64, format string, args ...any) {
		if n > 0 {
			notes = append(notes, fmt.Sprintf(format, append([]any{n}, args...)...))
		}
	}
	note(s.Snapped, "the snap length cut %d of the packets short; capture with -s 0")
	note(s.Unreadable, "the IP or TCP header is cut short or malformed in %d of the packets")
	note(s.Fragments, "IP fragments are not put together, which leaves out %d of the packets")
	note(s.UnknownLink, "%d of the packets have a link type that cannot be read (%d); capture with -i any, or on Ethernet", s.Link)
	return notes
}
