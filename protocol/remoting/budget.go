package remoting

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// budget is what the connections of one server share. Its aim is that a slow peer costs
// little memory, holds up no other, and is not closed for being slow.
//
// Input. A connection owns a small buffer. For a frame that outgrows it, the connection
// takes memory for the whole frame from a pool, so half-read frames never wait for each
// other. If it gets none soon, or is slow while others want some, the frame goes on in the
// spool, and takes memory again only for as long as it is being handled.
//
// Output. A body that is a [Source] stays where it is. Any other is copied, into the spool
// if it is large and memory is short. A connection takes no more requests while it has a
// backlog of its own, and the backlog that it may have shrinks when memory is short.
//
// If the spool is full or fails, large frames and large replies wait for memory. Only
// while something is short are peers closed, and only those that hold some of it and have
// moved no byte for stallGrace.
type budget struct {
	batches, frames *pool // input buffers of up to batchBuffer, and larger ones
	spool           *spool

	output  atomic.Int64 // bytes of unsent output in memory
	outputs sync.Pool    // of *output

	// bulk is the part of output that is large bodies.
	bulk     atomic.Int64
	mu       sync.Mutex
	relieved chan struct{} // closed when bulk falls under its ceiling; nil if none waits

	slots, turns  *semaphore.Weighted // for slow requests, and for bulky replies
	handshakes    *semaphore.Weighted
	wantHandshake atomic.Int32 // connections that wait for one of those
}

func newBudget(disk *spool) *budget {
	b := &budget{
		batches: newPool(poolSize), frames: newPool(poolSize), spool: disk,
		slots: semaphore.NewWeighted(slowSlots), turns: semaphore.NewWeighted(allTurns), handshakes: semaphore.NewWeighted(maxHandshakes),
	}
	b.outputs.New = func() any { return new(output) }
	return b
}

// poolOf returns the pool of an input buffer. With two, small frames never queue behind large ones.
func (b *budget) poolOf(size int) *pool {
	if size > batchBuffer {
		return b.frames
	}
	return b.batches
}

// memory returns the bytes that are in use beyond the connections' own small buffers.
func (b *budget) memory() int64 {
	return b.batches.used.Load() + b.frames.used.Load() + b.output.Load()
}

func (b *budget) inputIsShort() bool {
	return b.batches.isWanted() || b.frames.isWanted() || b.spool.isShort()
}

func (b *budget) outputIsShort() bool { return b.output.Load() >= outputSize }

// release gives back the memory of output, of which bulk is large bodies.
func (b *budget) release(bytes, bulk int) {
	b.output.Add(-int64(bytes))
	if bulk == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bulk.Add(-int64(bulk)) < bulkCeiling && b.relieved != nil {
		close(b.relieved)
		b.relieved = nil
	}
}

// relief returns a channel to wait on while large bodies are at their ceiling, or nil.
func (b *budget) relief() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bulk.Load() < bulkCeiling {
		return nil
	}
	if b.relieved == nil {
		b.relieved = make(chan struct{})
	}
	return b.relieved
}

// A pool is bytes of memory, given out in the order asked. A buffer that is larger than
// the pool takes all of it.
type pool struct {
	size    int64
	free    *semaphore.Weighted
	used    atomic.Int64
	waiting atomic.Int32
}

func newPool(size int64) *pool { return &pool{size: size, free: semaphore.NewWeighted(size)} }

// spare takes bytes that would be of use, if there are plenty.
func (p *pool) spare(bytes int) bool { return p.used.Load()+int64(bytes) <= p.size/2 && p.try(bytes) }

func (p *pool) try(bytes int) bool {
	if !p.free.TryAcquire(min(int64(bytes), p.size)) {
		return false
	}
	p.used.Add(int64(bytes))
	return true
}

func (p *pool) take(ctx context.Context, bytes int) bool {
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	if p.free.Acquire(ctx, min(int64(bytes), p.size)) != nil {
		return false
	}
	p.used.Add(int64(bytes))
	return true
}

func (p *pool) release(bytes int) {
	p.used.Add(-int64(bytes))
	p.free.Release(min(int64(bytes), p.size))
}

// isWanted reports whether a connection is kept waiting.
func (p *pool) isWanted() bool { return p.waiting.Load() > 0 }

// isCrowded reports whether one soon may be.
func (p *pool) isCrowded() bool { return p.isWanted() || p.used.Load() > p.size/2 }
