package remoting

// Moving output into the socket. Only the goroutine that has set Conn.writing does it.

import (
	"fmt"
	"os"
	"sync"
	"syscall"
)

const (
	// copyChunk is how much of a Source is in memory at a time if it cannot be lent, as under TLS.
	copyChunk = 64 << 10
	// maxPieces is how many runs of bytes go into one system call.
	maxPieces = 512
)

type gathering struct {
	pieces  [maxPieces][]byte
	vectors vectors
}

var (
	chunks     = sync.Pool{New: func() any { return new([copyChunk]byte) }}
	gatherings = sync.Pool{New: func() any { return new(gathering) }}
)

// send writes all of some output, or closes the connection.
func (c *Conn) send(o *output) {
	defer o.recycle(c.budget)
	if uncharged := cap(o.bytes) - o.charged; uncharged > smallBuffer {
		o.charge(c.budget, uncharged)
	}
	c.wrote()
	defer c.writingSince.Store(0)
	for !o.isSent() {
		if err := c.sendSome(o); err != nil {
			c.Abort(err)
			return
		}
	}
}

// wrote notes that output has made progress.
func (c *Conn) wrote() {
	now := c.now()
	c.writingSince.Store(now)
	c.lastActive.Store(now)
}

func (c *Conn) sendSome(o *output) error {
	if c.isDirect() {
		if err := c.sendLent(o); err != nil || o.isSent() {
			return err
		}
	} else if o.next == len(o.sources) {
		return c.sendBytes(o, o.bytes[o.sent:min(len(o.bytes), o.sent+highWater)])
	}
	chunk := chunks.Get().(*[copyChunk]byte)
	defer chunks.Put(chunk)
	c.budget.output.Add(copyChunk)
	defer c.budget.output.Add(-copyChunk)
	copied, err := o.copyTo(chunk[:0])
	if err != nil {
		return fmt.Errorf("the rest of a reply cannot be read: %w", err)
	}
	return c.sendBytes(o, copied)
}

// sendBytes writes bytes that are the next of o.
func (c *Conn) sendBytes(o *output, next []byte) error {
	n, err := c.stream.Write(next)
	o.advance(n)
	if err == nil && !o.isSent() {
		c.wrote()
	}
	return err
}

// sendLent writes until the output ends, or comes to bytes that cannot be lent. It holds no
// loan while it waits for the peer.
func (c *Conn) sendLent(o *output) error {
	if c.lending.try == nil {
		c.lending.try = c.tryLent
	}
	c.lending.output, c.lending.err = o, nil
	if err := c.raw.Write(c.lending.try); err != nil {
		return err
	}
	return c.lending.err
}

// lending is the state of sendLent, which as a closure would be allocated for each write.
type lending struct {
	try    func(fd uintptr) bool
	output *output
	err    error
}

// tryLent returns false to be called again when the socket has room.
func (c *Conn) tryLent(fd uintptr) bool {
	o, memory := c.lending.output, gatherings.Get().(*gathering)
	defer gatherings.Put(memory)
	for !o.isSent() {
		pieces, lent := o.borrow(memory.pieces[:0])
		if len(pieces) == 0 {
			break
		}
		n, errno := memory.vectors.writeSome(fd, pieces)
		clear(pieces)
		o.giveBack(lent)
		switch errno {
		case 0:
			o.advance(n)
			if !o.isSent() {
				c.wrote()
			}
		case syscall.EAGAIN:
			return false
		case syscall.EINTR:
		default:
			c.lending.err = os.NewSyscallError("write", errno)
			return true
		}
	}
	return true
}
