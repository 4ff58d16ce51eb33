package quorum

import (
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// The pushes that wait for a follower are limited, and so are those that it has parked. A
// Java leader has at most 1,000 on their way, and sends again those that were refused.
const maxWaitingPushes, maxWaitingBytes = 4096, 64 << 20

// A request is a push that has not been answered.
type request struct {
	*dledger.Push
	conn    *remoting.Conn
	ticket  remoting.Ticket
	arrived time.Time
}

func (r *request) answer(code dledger.Code, log dledger.Extent) {
	r.conn.Reply(r.ticket, dledger.Reply(r.Reply(code, log)))
}

// An inbox holds pushes until the Follower of their term takes them. The broker may still be
// changing its role when the first arrive.
type inbox struct {
	arrived chan struct{}

	mu      sync.Mutex
	waiting []*request
	bytes   int
}

// add reports false if the inbox is full.
func (b *inbox) add(r *request) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) >= maxWaitingPushes || b.bytes+len(r.Entries) > maxWaitingBytes {
		return false
	}
	b.waiting, b.bytes = append(b.waiting, r), b.bytes+len(r.Entries)
	return true
}

// notify wakes the Follower, if there is anything for it.
func (b *inbox) notify() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) > 0 {
		wakeup.Send(b.arrived)
	}
}

// take removes the requests that match, and returns them in their order.
func (b *inbox) take(match func(*request) bool) (taken []*request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = slices.DeleteFunc(b.waiting, func(r *request) bool {
		matches := match(r)
		if matches {
			taken, b.bytes = append(taken, r), b.bytes-len(r.Entries)
		}
		return matches
	})
	return taken
}

// expire refuses the requests that no Follower has taken in time.
func (b *inbox) expire(log dledger.Extent) {
	for _, r := range b.take(func(r *request) bool { return time.Since(r.arrived) > callTimeout-time.Second/2 }) {
		r.answer(dledger.NotFollower, log)
	}
	b.notify() // the Follower of an earlier term may have taken the signal
}
