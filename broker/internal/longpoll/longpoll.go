// Package longpoll holds requests that wait for a queue to grow. Each is an
// entry in a table and a timer, not a goroutine.
package longpoll

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/store"
)

// A held request counts as pollBytes and what it says it holds. The limits come
// to about 250,000 requests, and 65,000 for one owner.
const (
	pollBytes     = 512
	maxBytes      = 128 << 20
	maxOwnerBytes = maxBytes / 4
)

// ErrFull means that a request was not held.
var ErrFull = errors.New("too many requests are waiting for messages")

// Reason is why a wait ended.
type Reason int

// The ends of a wait.
const (
	Grew Reason = iota
	TimedOut
	Closed // the table was
)

// Poll is a waiting request.
type Poll struct {
	Owner  *Owner
	Queue  store.QueueID
	Offset int64 // it waits for a message here
	Bytes  int   // of memory that Wake keeps alive, if that is much
	// Wake is called once, unless the owner is dropped first. It must not block.
	Wake func(Reason)

	timer *time.Timer
}

// Owner is a connection's share of the table. The zero value is ready.
type Owner struct {
	polls   map[*Poll]struct{}
	bytes   int
	dropped bool
}

// Table is all the waiting requests. The zero value is ready.
type Table struct {
	bytes atomic.Int64 // written under mu; lets a send with no waiter skip the lock

	mu     sync.Mutex // also guards every Owner
	queues map[store.QueueID]map[*Poll]struct{}
	closed bool
}

// Hold adds p. The queue may have grown since the caller looked, so it must look
// again afterwards and pass what it finds to Grew.
func (t *Table) Hold(p *Poll, timeout time.Duration) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	size := pollBytes + p.Bytes
	switch {
	case p.Owner.dropped:
		return nil
	case t.closed:
		p.Wake(Closed)
		return nil
	case p.Owner.bytes+size > maxOwnerBytes || t.bytes.Load()+int64(size) > maxBytes:
		return ErrFull
	}
	if t.queues == nil {
		t.queues = map[store.QueueID]map[*Poll]struct{}{}
	}
	t.queues[p.Queue] = with(t.queues[p.Queue], p)
	p.Owner.polls = with(p.Owner.polls, p)
	p.Owner.bytes += size
	t.bytes.Add(int64(size))
	p.timer = time.AfterFunc(timeout, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if _, held := p.Owner.polls[p]; held {
			t.remove(p)
			p.Wake(TimedOut)
		}
	})
	return nil
}

func with(polls map[*Poll]struct{}, p *Poll) map[*Poll]struct{} {
	if polls == nil {
		polls = map[*Poll]struct{}{}
	}
	polls[p] = struct{}{}
	return polls
}

func (t *Table) remove(p *Poll) {
	p.timer.Stop()
	if delete(t.queues[p.Queue], p); len(t.queues[p.Queue]) == 0 {
		delete(t.queues, p.Queue)
	}
	delete(p.Owner.polls, p)
	p.Owner.bytes -= pollBytes + p.Bytes
	t.bytes.Add(-int64(pollBytes + p.Bytes))
}

// Grew wakes the requests that the new ends of these queues satisfy.
func (t *Table) Grew(ends []store.QueueEnd) {
	if t.bytes.Load() == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, end := range ends {
		for p := range t.queues[end.QueueID] {
			if end.End > p.Offset {
				t.remove(p)
				p.Wake(Grew)
			}
		}
	}
}

// Drop forgets an owner's requests, now and in future.
func (t *Table) Drop(o *Owner) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o.dropped = true
	for p := range o.polls {
		t.remove(p)
	}
}

// Close wakes every request, now and in future.
func (t *Table) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	for _, polls := range t.queues {
		for p := range polls {
			t.remove(p)
			p.Wake(Closed)
		}
	}
}

// Len returns how many requests wait.
func (t *Table) Len() (n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, polls := range t.queues {
		n += len(polls)
	}
	return n
}
