package replay

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
	"github.com/goddard-mq/goddard/protocol"
)

// maxHeard limits the requests that a server may send and the replay not expect.
const maxHeard = 1024

// A link is a connection of the replay. Unlike a remoting client it keeps each
// request's codec, and lets a reply wait until its turn comes.
type link struct {
	socket  net.Conn
	timeout time.Duration
	// answer returns the reply to a server's two-way request.
	answer func(*protocol.Frame) *protocol.Frame
	// now is the captured time of the step being played.
	now    func() time.Time
	closed chan struct{}
	heard  chan heard

	mu      sync.Mutex
	opaque  int32
	waiting map[int32]chan received

	writing sync.Mutex
}

// A received is a reply, and a heard is a server's request with its captured and real times.
type (
	received struct {
		frame *protocol.Frame
		at    time.Time
	}
	heard struct {
		frame    *protocol.Frame
		at, real time.Time
	}
)

func dial(ctx context.Context, addr string, l *link) (*link, error) {
	var err error
	if l.socket, err = (&net.Dialer{Timeout: l.timeout}).DialContext(ctx, "tcp", addr); err != nil {
		return nil, err
	}
	l.closed, l.heard, l.waiting = make(chan struct{}), make(chan heard, maxHeard), map[int32]chan received{}
	forget := context.AfterFunc(ctx, func() { _ = l.socket.Close() })
	go func() {
		defer close(l.closed)
		defer forget()
		l.read()
		_ = l.socket.Close()
	}()
	return l, nil
}

func (l *link) read() {
	in := bufio.NewReader(l.socket)
	for {
		prefix, err := in.Peek(protocol.PrefixSize)
		size, malformed := protocol.Size(prefix, protocol.MaxFrame)
		if errors.Join(err, malformed) != nil {
			return
		}
		var raw bytes.Buffer
		f := new(protocol.Frame)
		if _, err := io.CopyN(&raw, in, int64(size)); err != nil || f.Decode(raw.Bytes()) != nil {
			return
		}
		if f.IsResponse() {
			l.deliver(f)
			continue
		}
		select {
		case l.heard <- heard{f, l.now(), time.Now()}:
		default: // The first of these are differences already.
		}
		if !f.IsOneWay() {
			reply := *l.answer(f)
			reply.Opaque = f.Opaque
			l.write(&reply)
		}
	}
}

func (l *link) deliver(reply *protocol.Frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if to := l.waiting[reply.Opaque]; to != nil {
		to <- received{reply, time.Now()}
		delete(l.waiting, reply.Opaque)
	}
}

// write ignores a failure, which shows as a closed connection.
func (l *link) write(f *protocol.Frame) {
	l.writing.Lock()
	defer l.writing.Unlock()
	_ = l.socket.SetWriteDeadline(time.Now().Add(l.timeout))
	if _, err := l.socket.Write(f.AppendTo(nil)); err != nil {
		_ = l.socket.Close()
	}
}

// A flight is a request that has been sent.
type flight struct {
	link    *link
	request *protocol.Frame
	began   time.Time
	reply   chan received
	// played is how many sends its queue had had.
	played int
}

// send gives the request its opaque.
func (l *link) send(request *protocol.Frame) *flight {
	f := &flight{link: l, request: request, began: time.Now(), reply: make(chan received, 1)}
	l.mu.Lock()
	l.opaque++
	if request.Opaque = l.opaque; !request.IsOneWay() {
		l.waiting[l.opaque] = f.reply
	}
	l.mu.Unlock()
	l.write(request)
	return f
}

// wait returns no frame if the time runs out or the connection ends.
func (f *flight) wait(limit time.Duration) received {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case reply := <-f.reply:
		return reply
	case <-timer.C:
	case <-f.link.closed:
	}
	select {
	case reply := <-f.reply:
		return reply
	default:
		return received{at: time.Now()}
	}
}

func (l *link) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

// hangUp gives the server a while to notice and close its end.
func (l *link) hangUp(patience time.Duration) {
	_ = record.CloseWrite(l.socket)
	_ = l.socket.SetReadDeadline(time.Now().Add(patience))
	<-l.closed
}
