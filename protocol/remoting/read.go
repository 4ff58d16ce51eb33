package remoting

import (
	"bytes"
	"cmp"
	"fmt"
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
	held    int    // the size of buf if that is from a pool, or 0

	nudgePlanned bool

	receiving receiving
}

// run reads until the connection fails, or returns nil when told to stop.
func (r *reader) run() error {
	defer r.giveUp()
	relay, _ := r.handler.(Relay)
	for early := len(r.buf); r.reading.Err() == nil; early = 0 {
		n, nudged, err := early, false, error(nil) // what greet read comes first
		if n == 0 {
			n, nudged, err = r.read(r.space())
			r.buf = r.buf[:len(r.buf)+n]
		}
		filled := len(r.buf) == cap(r.buf) && r.held <= batchBuffer
		if n > 0 {
			err = cmp.Or(r.batch(), err)
		}
		if relay != nil && err == nil {
			relay.Pace()
		}
		if err == nil {
			err = r.fit(filled, nudged)
		}
		if relay != nil && err == nil {
			err = r.planNudge(nudged)
		}
		if err != nil {
			return err
		}
		if r.held > 0 && len(r.buf) > 0 {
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
		if len(rest) == len(r.buf) {
			r.readingSince.Store(0)
		}
		rest = rest[r.awaited:]
		if r.frame.IsResponse() {
			r.deliver(&r.frame)
		} else {
			r.request()
		}
	}
	corked := r.corked // only this goroutine writes it
	if corked {
		r.handler.Drained()
	}
	if err != nil {
		err = explain(err, rest)
	} else if len(rest) < len(r.buf) {
		r.buf = r.buf[:copy(r.buf, rest)]
		if r.held > batchBuffer { // it was for one frame, and must not wait with the replies
			r.shrink()
		}
	}
	if corked {
		r.uncork()
	}
	return err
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
