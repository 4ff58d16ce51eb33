package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Limits on the lists in one cause's evidence.
const (
	maxNamed   = 5
	maxCounted = 256 // beyond this, a list only says that there are more
)

// A mark is a place in the capture. The zero mark is none.
type mark struct {
	frame int64 // 0 for an event that is no frame
	time  time.Time
}

func at(e *capture.Event) mark { return mark{e.Number, e.Time} }

func (m mark) isSet() bool { return !m.time.IsZero() }

func clock(t time.Time) string { return t.UTC().Format("15:04:05.000") }

// with completes a cause. A frame of 0 is left out.
func with(c cause.Cause, count int, frames []int64, format string, args ...any) cause.Cause {
	frames = slices.DeleteFunc(slices.Clone(frames), func(frame int64) bool { return frame == 0 })
	slices.Sort(frames)
	c.Count, c.Frames, c.Evidence = count, slices.Compact(frames), fmt.Sprintf(format, args...)
	return c
}

// text returns a field of a frame at a length that a table can afford.
func text(f *protocol.Frame, name string) string { return traffic.Clip(traffic.Field(f, name)) }

// A sample is the first few of a set of values, and how many there are.
type sample[T comparable] struct {
	values []T
	more   bool // than maxCounted
}

func (s *sample[T]) add(value T) {
	switch {
	case s.more, slices.Contains(s.values, value):
	case len(s.values) == maxCounted:
		s.more = true
	default:
		s.values = append(s.values, value)
	}
}

// list names the values. Those with one name count as one.
func (s *sample[T]) list(name func(T) string) string {
	var names []string
	for _, value := range s.values {
		if n := name(value); !slices.Contains(names, n) {
			names = append(names, n)
		}
	}
	rest := max(len(names)-maxNamed, 0)
	names = names[:len(names)-rest]
	if s.more {
		names = append(names, "many more")
	} else if rest > 0 {
		names = append(names, fmt.Sprintf("%d more", rest))
	}
	return join(names)
}

func join(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " and " + words[len(words)-1]
}

// maxLabel limits the keys and the id in a label.
const maxLabel = 64

// A label is how users know a message.
type label struct{ keys, id string }

func labelOf(p message.Properties) label {
	var keys, id []byte
	for name, value := range p.All() {
		switch string(name) {
		case message.PropKeys:
			keys = value[:min(len(value), maxLabel)]
		case message.PropUniqKey:
			id = value[:min(len(value), maxLabel)]
		}
	}
	both := string(keys) + string(id) // one allocation
	return label{both[:len(keys)], both[len(keys):]}
}

func (l label) String() string {
	keys := strings.TrimSpace(l.keys)
	if keys != "" && l.id != "" {
		return display.Word(keys) + " (id " + display.Word(l.id) + ")"
	}
	return display.Word(cmp.Or(keys, l.id, "unnamed"))
}

// A peer is the client of one connection.
type peer struct {
	conn     *capture.Conn
	id       string // from its heartbeats, or its last gRPC call
	producer string // the group of a send that went wrong
	lossy    bool   // some of the connection's bytes were not decoded
	heard    bool   // a reply has been seen

	stalledUntil       time.Time // when either end last began to read again
	lastGap            time.Time // in which a reply may have been
	lastPull           time.Time
	toClient, toServer int64    // the numbers of the last frames
	answeredPush       int64    // the number of the newest that has a reply, if the client is a DLedger leader
	transfer           transfer // if the client is a slave
	everStyles         [ownOffsets + 1]bool
	membership
}

// name returns the client's id, or else what is known of it.
func (p *peer) name() string {
	host := p.conn.Client.Addr()
	if p.conn.Origin.IsValid() {
		host = p.conn.Origin.Addr()
	}
	switch {
	case p.id != "" && strings.HasPrefix(p.id, host.String()+"@"):
		return display.Word(p.id)
	case p.id != "":
		return display.Word(p.id) + " at " + host.String()
	case p.producer != "":
		return "a producer of group " + display.Word(p.producer) + " at " + host.String()
	}
	return host.String()
}

func (p *peer) lastFrameTo(client bool) int64 {
	if client {
		return p.toClient
	}
	return p.toServer
}

// noteProducer remembers the group of a send, for a client that has not given its id.
func (p *peer) noteProducer(request *protocol.Frame) {
	if p.producer == "" && traffic.IsSend(request) {
		p.producer = text(request, "producerGroup")
	}
}
