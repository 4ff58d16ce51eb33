package accounting

// A client's connection, which it makes again when it is lost.

import (
	"context"
	"fmt"
	"net"
	"testing/synctest"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// These are the official clients'.
const (
	callTimeout       = 3 * time.Second
	heartbeatInterval = 30 * time.Second
)

type peer struct {
	w        *world
	language protocol.Language
	conn     *remoting.Conn
	lastBeat time.Time
	// asked takes the broker's requests, on another goroutine. It may be nil.
	asked func(*protocol.Frame)
}

// answer is what came of a request.
type answer struct {
	// Frame is nil if there was no reply, and may be a ghost's.
	*protocol.Frame
	// status takes its place in the reply of a proxy.
	status *messaging.Status
	// heard says that the reply reached the client.
	heard bool
}

// is reports whether the client heard a code.
func (a answer) is(code protocol.Code) bool { return a.heard && a.Frame != nil && a.Code == code }

func (a answer) ok() bool { return a.heard && a.mayHaveWorked() }

// refused reports whether the client heard an error.
func (a answer) refused() bool { return a.heard && !a.mayHaveWorked() }

// mayHaveWorked reports whether the broker or its ghost answered with success.
func (a answer) mayHaveWorked() bool {
	return a.Frame != nil && a.Code == protocol.Success || a.status.GetCode() == messaging.Code_OK
}

func (a answer) String() string {
	switch {
	case !a.heard:
		return "no reply"
	case a.ok():
		return "ok"
	case a.status != nil:
		return fmt.Sprintf("%v (%.160s)", a.status.Code, abridge(a.status.Message))
	}
	return fmt.Sprintf("code %d (%.160s)", a.Code, abridge(string(a.Remark)))
}

func request(code protocol.Code, h header.Header, content any) *protocol.Frame {
	req := protocol.NewRequest(code, nil, nil)
	if h != nil {
		req.Fields = header.Encode(h)
	}
	if content != nil {
		req.Body = fastjson.Marshal(content)
	}
	return req
}

func (p *peer) dial(ctx context.Context, addr string) (net.Conn, error) {
	socket, err := p.w.network.Dial(ctx, addr)
	return &pausingSocket{Conn: socket}, err
}

// A pausingSocket stops reading once, in the middle of a large reply, as a JVM does to collect garbage.
type pausingSocket struct {
	net.Conn
	paused bool
}

func (s *pausingSocket) Read(p []byte) (int, error) {
	if len(p) >= 1<<20 && !s.paused {
		s.paused = true
		time.Sleep(callTimeout / 2)
	}
	return s.Conn.Read(p)
}

func (p *peer) connect() *remoting.Conn {
	if p.conn != nil && p.conn.Err() == nil {
		return p.conn
	}
	conn, err := remoting.Dial(context.Background(), brokerAddr, remoting.Config{Dial: p.dial},
		remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
			if p.asked != nil {
				p.asked(req)
			}
			return protocol.NewResponse(protocol.Success, nil, nil)
		}))
	p.w.must(err)
	p.conn, p.lastBeat = conn, time.Time{}
	return conn
}

func (p *peer) hangUp() {
	if p.conn != nil {
		_ = p.conn.Close() // it may be lost already
		p.conn = nil
		synctest.Wait()
	}
}

func (w *world) hangUpAll() {
	w.operator.hangUp()
	w.producer.hangUp()
	for _, g := range w.groups {
		g.hangUp()
	}
}

// do sends a request, unless the broker has crashed.
func (p *peer) do(req *protocol.Frame) answer {
	if p.w.server.crashed() {
		return answer{}
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	req.Language = p.language
	resp, err := p.connect().Call(ctx, req)
	if err != nil {
		synctest.Wait()
		return answer{}
	}
	return answer{Frame: resp, heard: !p.w.server.crashed()}
}

func (p *peer) ask(code protocol.Code, h header.Header, content any) answer {
	return p.do(request(code, h, content))
}

// insist is ask for a request that nothing but a crash may keep from working.
func (p *peer) insist(code protocol.Code, h header.Header, content any) answer {
	req := request(code, h, content)
	a := p.do(req)
	if !a.ok() && !p.w.server.crashed() {
		p.w.failf("%s %+v: %v", req.Name(), h, a)
	}
	return a
}

// beat sends a heartbeat if one is due, and reports whether it did.
func (p *peer) beat(content func() *body.Heartbeat) bool {
	if p.w.server.crashed() {
		return false
	}
	p.connect()
	if time.Since(p.lastBeat) < heartbeatInterval {
		return false
	}
	p.lastBeat = time.Now()
	return p.insist(protocol.Heartbeat, nil, content()).ok()
}

func (w *world) decodeHeader(a answer, into header.Header) { w.must(header.Decode(a.Fields, into)) }

func (w *world) decodeBody(a answer, into any) { w.must(fastjson.Unmarshal(a.Body, into)) }

func (w *world) offsetIn(a answer) int64 {
	var h header.Offset
	w.decodeHeader(a, &h)
	return h.Offset
}
