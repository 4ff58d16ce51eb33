package remoting

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// reader is the state of a connection's read loop.
type reader struct {
	*Conn
	handler Handler
	frame   protocol.Frame
	buf     []byte // what has been read and not handled
	awaited int    // the size of the frame that buf starts, if known
	arrived int    // bytes since stalling was last ruled out
}

// run reads until the connection fails, or returns nil when told to stop.
func (r *reader) run() error {
	defer func() {
		r.readingSince.Store(0)
		r.budget.release(r.Conn, cap(r.buf)-smallBuffer)
	}()
	for early := len(r.buf); r.reading.Err() == nil; early = 0 {
		n, err := early, error(nil) // what greet read comes first
		if n == 0 {
			n, err = r.stream.Read(r.buf[len(r.buf):cap(r.buf)])
			r.buf = r.buf[:len(r.buf)+n]
		}
		filled := len(r.buf) == cap(r.buf)
		if n > 0 {
			r.lastActive.Store(r.now())
			if r.arrived += n; r.arrived >= stallBytes || len(r.buf) >= r.awaited {
				r.arrived = 0
				r.readingSince.Store(0)
			}
			if err := r.batch(); err != nil {
				return err
			}
		}
		nudged := errors.Is(err, os.ErrDeadlineExceeded)
		if nudged {
			err = r.socket.SetReadDeadline(time.Time{})
		}
		if err != nil {
			return err
		}
		r.fit(filled, nudged)
		if cap(r.buf) > smallBuffer && len(r.buf) > 0 {
			r.readingSince.CompareAndSwap(0, r.now())
		}
	}
	return nil
}

// nudge makes the read loop look up from its socket.
func (c *Conn) nudge() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) } // fails only once closed

// batch handles every whole frame in the buffer and sends the replies.
func (r *reader) batch() (err error) {
	rest := r.buf
	for {
		if r.awaited, err = protocol.Size(rest, r.cfg.MaxFrame); err != nil || r.awaited == 0 || r.awaited > len(rest) {
			break
		}
		if err = r.frame.Decode(rest[:r.awaited]); err != nil {
			break
		}
		rest = rest[r.awaited:]
		if r.frame.IsResponse() {
			r.deliver(&r.frame)
		} else {
			r.request()
		}
	}
	if r.corked { // only this goroutine writes it
		r.handler.Drained()
		r.uncork()
	}
	if err != nil {
		return explain(err, rest)
	}
	if len(rest) < len(r.buf) {
		r.buf = r.buf[:copy(r.buf, rest)]
		if cap(r.buf) > smallBuffer {
			r.budget.release(r.Conn, 0) // a frame is whole, which ends an overdraft
		}
	}
	return nil
}

// explain names what came in place of a frame, if it is something well known.
func explain(err error, input []byte) error {
	switch begins := func(s string) bool { return bytes.HasPrefix(input, []byte(s)) }; {
	case begins(tlsRecord):
		return fmt.Errorf("%w: it is a TLS handshake, and this port serves plain text", protocol.ErrMalformed)
	case begins(proxyV1[:4]), begins(proxyV2[:4]):
		return fmt.Errorf("%w: %w", protocol.ErrMalformed, ErrUntrusted)
	}
	return err
}

func (r *reader) request() {
	defer r.survive(&r.frame)
	r.cork()
	r.frame.Arrived = r.arrival()
	r.handler.Request(&r.frame)
}

// fit sizes the buffer for the next read. It grows only when the peer has filled
// it, so a frame's announced length alone reserves nothing.
func (r *reader) fit(filled, nudged bool) {
	size := cap(r.buf)
	switch {
	case len(r.buf) == size:
		grown := min(2*size, max(r.awaited, batchBuffer))
		r.readingSince.Store(0) // waiting for the budget is not the peer's fault
		if r.budget.take(r.Conn, grown-size, r.awaited) {
			r.resize(grown)
		}
	case filled && size < batchBuffer:
		if grown := min(2*size, batchBuffer); r.budget.spare(grown - size) {
			r.resize(grown)
		}
	case size > smallBuffer && r.awaited <= size/2 && (nudged || size > batchBuffer || r.budget.used.Load() > budgetSize):
		shrunk := max(smallBuffer, r.awaited)
		r.resize(shrunk)
		r.frame = protocol.Frame{} // it points into the old buffer
		r.readingSince.Store(0)
		r.budget.release(r.Conn, size-shrunk)
	}
}

func (r *reader) resize(size int) {
	r.buf = append(make([]byte, 0, size), r.buf...)
	r.grown.Store(size > smallBuffer)
}
