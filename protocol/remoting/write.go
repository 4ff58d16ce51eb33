package remoting

import (
	"fmt"

	"github.com/goddard-mq/goddard/protocol"
)

// Reply queues the answer to a request, unless that was one-way. It never waits
// for the peer, and keeps nothing of resp. A server logs a refusal that its sender
// will not read.
func (c *Conn) Reply(to Ticket, resp *protocol.Frame) {
	if size := len(resp.Body); size > largeBody && size <= c.cfg.MaxFrame && !to.OneWay && c.budget.output.Load()+int64(size) > outputSize {
		if file := c.budget.spool.open(resp.Body); file != nil {
			c.reply(to, resp, nil, file)
			return
		}
	}
	c.reply(to, resp, resp.Body, nil)
}

// ReplyFrom is Reply with a body in place of resp's, which is read as the peer takes it.
// The body is released in any case.
func (c *Conn) ReplyFrom(to Ticket, resp *protocol.Frame, body Source) {
	c.reply(to, resp, nil, body)
}

func (c *Conn) reply(to Ticket, resp *protocol.Frame, body []byte, source Source) {
	c.observe(to, resp)
	if to.unread && resp.Code != protocol.Success && c.listener != nil {
		c.cfg.Log.Warn("a one-way request failed, and its sender will not know",
			"request", to.Code.RequestName(), "peer", c.peer, "error", resp.Err())
	}
	if to.OneWay {
		release(source)
		return
	}
	f := *resp
	f.Opaque, f.Flag, f.Body = to.Opaque, f.Flag|protocol.FlagResponse, body
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.queue(&f, source); err != nil {
		release(source)
		refusal := protocol.ErrorResponse(fmt.Errorf("the reply was not sent: %w", err))
		refusal.Opaque = to.Opaque
		_ = c.queue(refusal, nil) // a closed connection, or a limit too small even for this, leaves nothing to try
	}
}

func release(source Source) {
	if source != nil {
		source.Release()
	}
}

// queue adds a frame to the output and sees that it will be written. Its body is source,
// unless that is nil. c.mu is held.
func (c *Conn) queue(f *protocol.Frame, source Source) error {
	if c.open.Err() != nil {
		return c.Err()
	}
	if c.out == nil {
		c.out = c.budget.outputs.Get().(*output)
	}
	o, before, bodySize := c.out, len(c.out.bytes), len(f.Body)
	if source != nil {
		bodySize = source.Len()
	}
	f.Codec = c.cfg.Codec
	o.bytes = f.AppendHeadFor(o.bytes, bodySize)
	size := len(o.bytes) - before + bodySize
	if size > c.cfg.MaxFrame {
		o.bytes = o.bytes[:before]
		return fmt.Errorf("a frame of %d bytes is over the limit of %d", size, c.cfg.MaxFrame)
	}
	o.bytes = append(o.bytes, f.Body...)
	switch {
	case bodySize == 0:
		release(source)
	case source != nil:
		o.attach(source)
		o.charge(c.budget, source.Footprint())
	case bodySize > largeBody:
		o.bulk += bodySize
		c.budget.bulk.Add(int64(bodySize))
		o.charge(c.budget, bodySize)
	case bodySize > smallBuffer:
		o.charge(c.budget, bodySize)
	}
	if f.IsResponse() {
		c.replies += size
	}
	c.startWriter()
	return nil
}

// startWriter starts a goroutine for the output, unless another will see to it. c.mu is held.
func (c *Conn) startWriter() {
	if c.out != nil && !c.writing && !c.corked && !c.tasking {
		c.writing = true
		go func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.write()
		}()
	}
}

func (c *Conn) unsent() int { return c.out.size() }

// allowance is how much unsent output the connection may have and still take work.
func (c *Conn) allowance() int {
	if c.listener != nil && c.budget.outputIsShort() {
		return lowWater
	}
	return highWater
}

// write sends output until there is none, and then retires. The caller holds
// c.mu and has set c.writing.
func (c *Conn) write() {
	for c.out != nil {
		out := c.out
		c.out, c.replies = nil, 0
		c.room.Broadcast()
		c.mu.Unlock()
		c.send(out)
		c.mu.Lock()
	}
	c.writing = false
	c.room.Broadcast()
}

// push writes the output, or waits until the goroutine that is writing has
// brought it down to its allowance. Only the connection's own goroutines call it, with
// c.mu held.
func (c *Conn) push() {
	for c.writing && c.unsent() > c.allowance() && c.open.Err() == nil {
		c.room.Wait()
	}
	if !c.writing && c.out != nil {
		c.writing = true
		c.write()
	}
}

// Flush sends the replies that are held back for one write. A handler or a task
// calls it before it waits for something.
func (c *Conn) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.push()
}

// cork holds replies back for one write, until there are too many.
func (c *Conn) cork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corked = true
	held := c.unsent()
	if c.listener == nil {
		held = c.replies // its own requests must not keep a client from reading
	}
	if held > lowWater && held > c.allowance() {
		c.push()
	}
}

// uncork sends the replies. A server reads nothing until they have left, so a
// client that did the same could wait for a server that waits for it.
func (c *Conn) uncork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corked = false
	if c.listener == nil {
		c.startWriter()
		return
	}
	c.push()
}

// Later runs task on a goroutine of the connection's, after those given before
// it and only as fast as the peer takes their replies. It is for answering
// requests that were set aside; the caller limits how many those are.
func (c *Conn) Later(task func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tasks = append(c.tasks, task)
	if !c.tasking {
		c.tasking = true
		go c.runTasks()
	}
}

func (c *Conn) runTasks() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.tasks) > 0 {
		task := c.tasks[0]
		c.tasks[0] = nil
		c.tasks = c.tasks[1:]
		c.mu.Unlock()
		task()
		c.mu.Lock()
		if len(c.tasks) == 0 || c.unsent() > c.allowance() {
			c.push()
		}
	}
	c.tasks, c.tasking = nil, false
	c.room.Broadcast()
}

// finish waits until all tasks have run and all output is written, and closes.
func (c *Conn) finish() {
	c.mu.Lock()
	for (c.writing || c.tasking) && c.open.Err() == nil {
		c.room.Wait()
	}
	c.mu.Unlock()
	c.Abort(ErrClosed)
}
