package raw

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/wire"
	"github.com/goddard-mq/goddard/protocol"
)

// A link is a connection to one server. Unlike a remoting client it sends any
// bytes, and keeps every frame that arrives, expected or not.
type link struct {
	socket net.Conn
	name   string
	tap    *wire.Tap

	mu       sync.Mutex
	changed  chan struct{} // closed and replaced whenever a field below changes
	replies  []*protocol.Frame
	requests []*protocol.Frame
	closed   bool
}

func newLink(socket net.Conn, name string, tap *wire.Tap) *link {
	l := &link{socket: tap.Watch(socket), name: name, tap: tap, changed: make(chan struct{})}
	go l.read()
	return l
}

func (l *link) read() {
	for {
		f, err := readFrame(l.socket)
		l.mu.Lock()
		switch {
		case err != nil:
			l.closed = true
		case f.IsResponse():
			l.replies = append(l.replies, f)
		default:
			l.requests = append(l.requests, f)
		}
		close(l.changed)
		l.changed = make(chan struct{})
		if err == nil {
			l.tap.Record(l.name, true, f)
		}
		l.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func readFrame(r io.Reader) (*protocol.Frame, error) {
	raw := make([]byte, protocol.PrefixSize)
	if _, err := io.ReadFull(r, raw); err != nil {
		return nil, err
	}
	size, err := protocol.Size(raw, protocol.MaxFrame)
	if err != nil {
		return nil, err
	}
	raw = append(raw, make([]byte, size-len(raw))...)
	if _, err := io.ReadFull(r, raw[protocol.PrefixSize:]); err != nil {
		return nil, err
	}
	f := new(protocol.Frame)
	return f, f.Decode(raw)
}

// write ignores a failure, which shows as a closed connection.
func (l *link) write(raw []byte) { _, _ = l.socket.Write(raw) }

func (l *link) send(f *protocol.Frame) {
	l.tap.Record(l.name, false, f)
	l.write(f.AppendTo(nil))
}

// await waits until ready, which runs under the lock, or the connection's end.
func (l *link) await(ctx context.Context, limit time.Duration, ready func() bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		l.mu.Lock()
		done, changed := ready() || l.closed, l.changed
		l.mu.Unlock()
		if done {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// reply takes the reply to a request, or returns nil.
func (l *link) reply(ctx context.Context, limit time.Duration, opaque int32) (reply *protocol.Frame) {
	l.await(ctx, limit, func() bool {
		i := slices.IndexFunc(l.replies, func(f *protocol.Frame) bool { return f.Opaque == opaque })
		if i >= 0 {
			reply = l.replies[i]
			l.replies = slices.Delete(l.replies, i, i+1)
		}
		return i >= 0
	})
	return reply
}

// heard takes the requests that the server has sent, once there are at least n.
func (l *link) heard(ctx context.Context, limit time.Duration, n int) []*protocol.Frame {
	l.await(ctx, limit, func() bool { return len(l.requests) >= n })
	l.mu.Lock()
	defer l.mu.Unlock()
	requests := l.requests
	l.requests = nil
	return requests
}

func (l *link) state() (unclaimed []*protocol.Frame, closed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.replies), l.closed
}
