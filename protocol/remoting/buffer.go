package remoting

// The size of a connection's input buffer, and the frames that arrive by way of the spool.

import (
	"context"
	"fmt"

	"github.com/goddard-mq/goddard/protocol"
)

// space returns the part of the buffer that the next read fills. While others wait for
// memory the read stops at the end of a frame, so that the buffer can then be given up.
func (r *reader) space() []byte {
	end := cap(r.buf)
	if r.held > 0 && r.awaited > len(r.buf) && r.budget.poolOf(r.held).isWanted() {
		end = min(end, r.awaited)
	}
	return r.buf[len(r.buf):end]
}

// fit sizes the buffer for the next read. It grows only when the peer has filled it, so a
// frame's announced length alone reserves nothing. nudged says that the peer is quiet or slow.
func (r *reader) fit(filled, nudged bool) error {
	size, pool := cap(r.buf), r.budget.poolOf(r.held)
	switch {
	case len(r.buf) == size && size < r.awaited:
		return r.grow()
	case r.held > 0 && len(r.buf) < smallBuffer && (nudged || pool.isWanted()):
		r.shrink()
	case r.held > 0 && nudged && pool.isCrowded():
		if file := r.budget.spool.open(r.buf); file != nil {
			return r.spoolRest(file)
		}
	case filled && size < batchBuffer:
		if grown := min(2*size, batchBuffer); pool.spare(grown) {
			r.giveUp()
			r.move(grown)
		}
	}
	return nil
}

// grow makes room for all of the frame that has filled the buffer.
func (r *reader) grow() error {
	r.giveUp() // first, or connections could each hold some memory and all wait for more
	size := max(r.awaited, min(2*cap(r.buf), batchBuffer))
	pool := r.budget.poolOf(size)
	if !pool.try(size) && !r.takeSoon(pool, size) {
		if file := r.budget.spool.open(r.buf); file != nil {
			return r.spoolRest(file)
		}
		if !r.take(pool, size) {
			return nil
		}
	}
	r.move(size)
	return nil
}

// takeSoon gives memory the moment that fast peers need to pass it on, which is cheaper than the spool.
func (r *reader) takeSoon(p *pool, size int) bool {
	moment, cancel := context.WithTimeout(r.reading, sweepInterval)
	defer cancel()
	return p.take(moment, size)
}

// take waits for memory, and fails only if the connection stops reading.
func (r *reader) take(p *pool, size int) bool {
	r.readingSince.Store(0) // the wait is not the peer's fault
	return p.try(size) || p.take(r.reading, size)
}

// spoolRest reads the rest of a frame into the file that has its start, and then brings
// the frame into the buffer. If the spool fails on the way, it does that early.
func (r *reader) spoolRest(file *spooled) error {
	defer file.Release()
	r.buf = r.buf[:0]
	r.shrink()
	for file.size < r.awaited && len(r.buf) == 0 {
		if r.reading.Err() != nil {
			return nil
		}
		r.readingSince.CompareAndSwap(0, r.now())
		n, _, err := r.read(r.buf[:min(cap(r.buf), r.awaited-file.size)])
		if err != nil {
			return err
		}
		if !file.add(r.buf[:n]) {
			r.buf = r.buf[:n]
		}
	}
	if !r.take(r.budget.poolOf(r.awaited), r.awaited) {
		return nil
	}
	unspooled := r.buf
	r.buf = nil
	r.move(r.awaited)
	r.buf = append(r.buf[:file.size], unspooled...)
	if err := file.Copy(r.buf[:file.size], 0); err != nil {
		return fmt.Errorf("read a frame back from the spool: %w", err)
	}
	return r.batch()
}

// move puts what is in the buffer into one whose memory has been taken from its pool.
func (r *reader) move(size int) {
	r.replace(size)
	r.held = size
	r.grown.Store(true)
	r.readingSince.Store(0)
}

// shrink goes back to the connection's own buffer, which must fit what has been read.
func (r *reader) shrink() {
	r.giveUp()
	r.replace(smallBuffer)
}

func (r *reader) replace(size int) {
	r.buf = append(make([]byte, 0, size), r.buf...)
	r.frame = protocol.Frame{} // it points into the old buffer
}

// giveUp returns the buffer's memory to its pool.
func (r *reader) giveUp() {
	if r.held > 0 {
		r.budget.poolOf(r.held).release(r.held)
		r.held = 0
		r.grown.Store(false)
		r.readingSince.Store(0)
	}
}
