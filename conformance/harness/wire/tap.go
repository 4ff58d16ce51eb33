// Package wire records the frames that pass between clients and servers, so
// that a scenario can assert on them and a failure can show them.
package wire

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// A tap keeps between keptFrames and twice that many of the latest frames, and
// the first keptBody bytes of each body.
const (
	keptFrames = 5000
	keptBody   = 4096
)

// A Frame is one that a tap saw. Its body may be cut short.
type Frame struct {
	*protocol.Frame
	At time.Time
	// Server names the server's end of the connection.
	Server string
	// Conn numbers the relayed connection from 1. It is 0 for [Tap.Record].
	Conn int
	// VIP tells that the connection is to a broker's second port.
	VIP        bool
	FromServer bool
	BodySize   int
}

// A Tap is a record of frames, and the relays that feed it.
type Tap struct {
	mu      sync.Mutex
	frames  []Frame
	dropped int
	conns   int
	relays  map[string]*relay // by the server's address
	closed  bool
	isApart map[string]bool // by the server's address

	packets, apart *pcap
	failedDials    atomic.Uint32
}

// NewTap returns a tap that must be closed.
func NewTap() *Tap {
	return &Tap{relays: map[string]*relay{}, isApart: map[string]bool{}, packets: newPcap(), apart: newPcap()}
}

// Record adds a copy of a frame that did not pass through a relay.
func (t *Tap) Record(server string, fromServer bool, f *protocol.Frame) {
	t.add(Frame{Frame: f, Server: server, FromServer: fromServer})
}

func (t *Tap) add(f Frame) {
	short := *f.Frame
	short.Body = short.Body[:min(len(short.Body), keptBody)]
	f.Frame, f.BodySize, f.At = short.Clone(), len(f.Body), time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.frames) == 2*keptFrames {
		t.frames = slices.Delete(t.frames, 0, keptFrames)
		t.dropped += keptFrames
	}
	t.frames = append(t.frames, f)
}

// Frames returns what the tap has seen, oldest first. A relay records a frame
// before it passes it on.
func (t *Tap) Frames() []Frame {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.frames)
}

// Requests returns the requests with one of the codes, from either side.
func (t *Tap) Requests(codes ...protocol.Code) []Frame {
	return slices.DeleteFunc(t.Frames(), func(f Frame) bool { return f.IsResponse() || !slices.Contains(codes, f.Code) })
}

// WriteText writes a line for each frame. All that peers sent is quoted.
func (t *Tap) WriteText(w io.Writer) error {
	t.mu.Lock()
	frames, dropped := slices.Clone(t.frames), t.dropped
	t.mu.Unlock()
	out := bufio.NewWriter(w)
	if dropped > 0 {
		fmt.Fprintf(out, "(%d earlier frames were not kept)\n", dropped)
	}
	for _, f := range frames {
		fmt.Fprintln(out, f)
	}
	return out.Flush()
}

func (f Frame) String() string {
	var b strings.Builder
	arrow := "->"
	if f.FromServer {
		arrow = "<-"
	}
	fmt.Fprintf(&b, "%s #%d %s %s", f.At.Format("15:04:05.000"), f.Conn, arrow, f.Server)
	if f.VIP {
		b.WriteString(" (VIP)")
	}
	fmt.Fprintf(&b, " %s(%d) opaque=%d flag=%d %s", f.Name(), f.Code, f.Opaque, f.Flag, f.Codec)
	if len(f.Remark) > 0 {
		fmt.Fprintf(&b, " remark=%q", f.Remark)
	}
	for key, value := range f.Fields.All() {
		fmt.Fprintf(&b, " %q:%q", key, value)
	}
	if f.BodySize > 0 {
		fmt.Fprintf(&b, " body[%d]=%q", f.BodySize, f.Body)
	}
	return b.String()
}
