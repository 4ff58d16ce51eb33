// Package waiters holds the pulls, pops and notifications that found no message: long
// polling. A held request is an entry in a table and a timer, not a goroutine.
package waiters

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// A held request counts as entryBytes and what it says it holds. A table's limit
// comes to about 250,000 requests.
const (
	entryBytes = 512
	maxBytes   = 128 << 20
)

// ErrFull means that a request was not held.
var ErrFull = errors.New("too many requests are waiting for messages")

// Waiter is a request that is to be held.
type Waiter struct {
	Owner *Owner
	Round uint64 // the table's, from before the request was checked
	Bytes int    // of memory that Wake keeps alive, if that is much
	// Wake is called once, unless the owner is dropped first. It runs under the table's
	// lock, and must not block. stopping says that the table has been closed.
	Wake func(stopping bool)
}

func (w Waiter) size() int { return entryBytes + w.Bytes }

// Owner is a connection's share of one table. The zero value is ready.
type Owner struct {
	entries map[*entry]struct{}
	bytes   int
	dropped bool
}

// limits are those of one kind of request, besides maxBytes.
type limits struct {
	count      int64
	perLine    int // as in Java, a line may hold one more than this
	ownerBytes int
}

// A table is what Pulls and Pops share: all but the choice of whom a message wakes.
//
// Each request stands in one line, in order of arrival, and belongs to one Owner. It
// leaves the table in one of five ways: a message wakes it, its time runs out, its round
// ends, the table is closed, or its owner is dropped. The first four call Wake. All five happen
// under mu, so exactly one of them does. Nothing is stored: the requests end with
// their connections.
type table struct {
	limits limits
	count  atomic.Int64  // written under mu; lets a send with no waiter skip the lock
	round  atomic.Uint64 // written under mu

	mu    sync.Mutex     // also guards every Owner
	lines map[Line]*line // none is empty
	// byTopic indexes the lines. It is nil in a table that finds them by name alone.
	byTopic map[string]map[*line]struct{}
	bytes   int
	closed  bool
}

// hold puts a request at the end of a line, unless it returns ErrFull.
func (t *table) hold(w Waiter, name Line, offset int64, timeout time.Duration) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	in := t.lines[name]
	switch {
	case w.Owner.dropped:
		return nil
	case t.closed, w.Round != t.round.Load():
		w.Wake(t.closed)
		return nil
	case t.count.Load() >= t.limits.count,
		t.bytes+w.size() > maxBytes,
		w.Owner.bytes+w.size() > t.limits.ownerBytes,
		in != nil && in.length > t.limits.perLine:
		return ErrFull
	}
	if in == nil {
		in = t.addLine(name)
	}
	e := &entry{Waiter: w, offset: offset}
	in.push(e)
	if w.Owner.entries == nil {
		w.Owner.entries = map[*entry]struct{}{}
	}
	w.Owner.entries[e] = struct{}{}
	w.Owner.bytes += w.size()
	t.bytes += w.size()
	t.count.Add(1)
	e.timer = time.AfterFunc(timeout, func() { t.timeOut(e) })
	return nil
}

func (t *table) timeOut(e *entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.line != nil { // or it left while the timer fired
		t.wake(e)
	}
}

// wake ends a request's wait. t.mu is held.
func (t *table) wake(e *entry) {
	t.remove(e)
	e.Wake(t.closed)
}

func (t *table) remove(e *entry) {
	e.timer.Stop()
	in := e.line
	in.remove(e)
	if in.length == 0 {
		t.removeLine(in)
	}
	delete(e.Owner.entries, e)
	e.Owner.bytes -= e.size()
	t.bytes -= e.size()
	t.count.Add(-1)
}

func (t *table) addLine(name Line) *line {
	in := &line{name: name}
	t.lines[name] = in
	if t.byTopic != nil {
		if t.byTopic[name.Topic] == nil {
			t.byTopic[name.Topic] = map[*line]struct{}{}
		}
		t.byTopic[name.Topic][in] = struct{}{}
	}
	return in
}

func (t *table) removeLine(in *line) {
	delete(t.lines, in.name)
	if t.byTopic != nil {
		delete(t.byTopic[in.name.Topic], in)
		if len(t.byTopic[in.name.Topic]) == 0 {
			delete(t.byTopic, in.name.Topic)
		}
	}
}

// Drop forgets an owner's requests, now and in future.
func (t *table) Drop(o *Owner) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o.dropped = true
	for e := range o.entries {
		t.remove(e)
	}
}

// Close wakes every request, now and in future.
func (t *table) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	t.wakeAll()
}

// Round counts the calls of EndRound.
func (t *table) Round() uint64 { return t.round.Load() }

// EndRound is for a change of the broker's role. It wakes every request that came before
// it, also one that is only about to be held.
func (t *table) EndRound() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.round.Add(1)
	t.wakeAll()
}

func (t *table) wakeAll() {
	for _, in := range t.lines {
		for in.first != nil {
			t.wake(in.first)
		}
	}
}

// Len returns how many requests wait.
func (t *table) Len() int { return int(t.count.Load()) }
