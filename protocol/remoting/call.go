package remoting

import (
	"context"
	"fmt"

	"github.com/goddard-mq/goddard/protocol"
)

// Call sends a request and waits for its reply, whatever code that has: see
// Frame.Err. It keeps nothing of req. A Handler must not call it, since replies
// arrive on the handler's goroutine.
func (c *Conn) Call(ctx context.Context, req *protocol.Frame) (*protocol.Frame, error) {
	call, err := c.Start(req)
	if err != nil {
		return nil, err
	}
	return call.Wait(ctx)
}

// CallFrom is Call with a body in place of req's, which is read as the peer takes it, and
// is released in any case. The body is not signed.
func (c *Conn) CallFrom(ctx context.Context, req *protocol.Frame, body Source) (_ *protocol.Frame, err error) {
	call := Pending{conn: c, code: req.Code, reply: make(chan *protocol.Frame, 1)}
	if call.opaque, err = c.ask(req, body, call.reply); err != nil {
		body.Release()
		return nil, err
	}
	return call.Wait(ctx)
}

// Pending is a request that has been queued. It must be waited for.
type Pending struct {
	conn   *Conn
	code   protocol.Code
	opaque int32
	reply  chan *protocol.Frame
}

// Start is the first half of Call, for sending several requests in order before
// their replies come. If it fails, the request was not sent.
func (c *Conn) Start(req *protocol.Frame) (call Pending, err error) {
	call = Pending{conn: c, code: req.Code, reply: make(chan *protocol.Frame, 1)}
	call.opaque, err = c.ask(req, nil, call.reply)
	return call, err
}

// Wait is the second half of Call.
func (p Pending) Wait(ctx context.Context) (_ *protocol.Frame, err error) {
	c := p.conn
	select {
	case resp := <-p.reply:
		return resp, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-c.Done():
		err = fmt.Errorf("connection lost: %w", c.Err())
	}
	c.forget(p.opaque)
	select {
	case resp := <-p.reply: // it came just before the end
		return resp, nil
	default:
		return nil, fmt.Errorf("%s to %s: %w", p.code.RequestName(), c.peer, err)
	}
}

// Notify queues a one-way request. It never waits for the peer.
func (c *Conn) Notify(req *protocol.Frame) error {
	_, err := c.ask(req, nil, nil)
	return err
}

// ask queues a request, which is one-way if reply is nil.
func (c *Conn) ask(req *protocol.Frame, body Source, reply chan<- *protocol.Frame) (opaque int32, err error) {
	if reply == nil {
		return c.queueRequest(req, body, protocol.FlagOneWay, nil)
	}
	return c.queueRequest(req, body, 0, reply)
}

func (c *Conn) queueRequest(req *protocol.Frame, body Source, flag int32, reply chan<- *protocol.Frame) (opaque int32, err error) {
	f := *req
	if c.cfg.Sign != nil {
		signed := req.Clone()
		c.cfg.Sign(signed)
		f = *signed
	}
	f.Flag = flag
	c.mu.Lock()
	defer c.mu.Unlock()
	c.opaque++
	for c.calls[c.opaque] != nil { // the counter has come round
		c.opaque++
	}
	f.Opaque = c.opaque
	if len(c.calls) >= maxCalls || c.unsent() > c.backlog() {
		err = ErrBacklog
	} else {
		err = c.queue(&f, body)
	}
	if err != nil {
		return 0, fmt.Errorf("%s to %s: %w", req.Name(), c.peer, err)
	}
	if reply != nil {
		if c.calls == nil {
			c.calls = map[int32]chan<- *protocol.Frame{}
		}
		c.calls[f.Opaque] = reply
	}
	return f.Opaque, nil
}

// backlog is the unsent output behind which a request is refused. A server has
// many connections to bound, and a client few.
func (c *Conn) backlog() int {
	if c.listener != nil {
		return c.cfg.MaxFrame / 2
	}
	return 4 * c.cfg.MaxFrame
}

// deliver hands a reply to its call. One that comes too late is dropped, unless there is a Relay.
func (r *reader) deliver(resp *protocol.Frame) {
	if reply := r.forget(resp.Opaque); reply != nil {
		reply <- resp.Clone()
	} else if relay, ok := r.handler.(Relay); ok {
		relay.Response(resp)
	}
}

func (c *Conn) forget(opaque int32) chan<- *protocol.Frame {
	c.mu.Lock()
	defer c.mu.Unlock()
	reply := c.calls[opaque]
	delete(c.calls, opaque)
	return reply
}
