// Package renewal keeps a push consumer's messages invisible while it works on them.
//
// Each renewal gives a message a new receipt handle, of which the client never learns. So
// the package also knows the newest handle that belongs to the one which the client has,
// and keeps that knowledge across a restart.
package renewal

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/store/vfs"
)

// The most messages that a table holds for one client, and for all.
const (
	MaxPerClient = 1 << 14
	MaxHeld      = 1 << 19
)

// closeGrace is how long Close waits for the renewals under way, whose handles it would lose.
const closeGrace = 2 * time.Second

// A Message is one that a group has received.
type Message struct {
	Group, Topic string
	// Handle is the one that the client was given.
	Handle messaging.Handle
}

// Change hides a message for a time from now, and returns its new handle. It is called with
// the newest handle in m, and must return when ctx ends. With suspend, the message's return
// does not count as an attempt.
type Change func(ctx context.Context, m Message, invisible time.Duration, suspend bool) (messaging.Handle, error)

// Config is what a table needs.
type Config struct {
	Change Change
	FS     vfs.FS
	// Path is the journal's file, which no other table may use. Without one nothing is kept on disk.
	Path string
	Log  *slog.Logger
	// Ahead is how much of its invisible time a message has left when it is renewed: 10 s if zero.
	Ahead time.Duration
	// Longest is how long a message is kept invisible in all: 3 h if zero.
	Longest time.Duration
}

// A Table holds messages, and renews them until they are settled.
//
// A held message is an entry, which is in one of three places. It waits in the table's
// queue for the time when it must be saved, renewed or dropped. When a change is due, it
// waits in its broker's lane for one of that lane's workers, so a broker that does not
// answer delays no other's messages. Or it is claimed, by a worker or by Settle, and is in
// no queue. Only the claim's owner speaks to the broker about the message, so an ack never
// names a handle that a renewal has just replaced. An entry can end in any of these places.
//
// Times are the proxy's own, since a handle has the broker's, whose clock may differ.
//
// One lock guards all of this. It is never held across a call to a broker or to the disk.
type Table struct {
	cfg Config

	mu      sync.Mutex
	entries map[identity]*entry
	holders map[string]*holder
	lastID  uint64
	waiting queue
	lanes   map[string]*lane // by broker name, while they have workers
	alarm   *time.Timer      // runs tick
	alarmAt time.Time        // zero while the alarm is off
	closed  bool
	// unsaved are the entries of which the journal lacks the latest, be that their end.
	unsaved map[*entry]struct{}

	calls   context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	saver   *saver // nil without a path
}

// An identity is the same for every delivery of one stored message to one group.
type identity struct {
	group, topic, broker string
	queue, retryTopic    int32
	offset               int64
}

func (m *Message) identity() identity {
	h := &m.Handle
	return identity{m.Group, m.Topic, h.Broker, h.Queue, h.RetryTopic, h.Offset}
}

type entry struct {
	record

	holder     *holder // nil once the message is released or ended
	prev, next *entry  // among the holder's

	in    *queue // nil while the entry is claimed, and after its end
	index int
	at    time.Time // what its queue is ordered by

	renewAt   time.Time     // zero if no change is to come
	failures  uint8         // of changes, in a row
	young     bool          // not yet held for long enough to be saved
	saved     bool          // the journal may have it
	abandoned bool          // it is renewed no more, and is not saved
	ended     bool          // it has left the table
	freed     chan struct{} // made by whoever waits for the claim, and closed when that ends
}

// A holder is a client with held messages.
type holder struct {
	first *entry // the latest to be held
	count int
}

// Open returns a table with what the journal has. A journal that cannot be read is no error,
// as its loss only repeats messages.
func Open(cfg Config) (*Table, error) {
	switch {
	case cfg.Change == nil:
		return nil, errors.New("renewal: there is no function to change a message's invisible time")
	case cfg.Ahead < 0 || cfg.Longest < 0:
		return nil, errors.New("renewal: a duration is negative")
	}
	cfg.Ahead = cmp.Or(cfg.Ahead, 10*time.Second)
	cfg.Longest = cmp.Or(cfg.Longest, 3*time.Hour)
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	if cfg.FS == nil {
		cfg.FS = vfs.OS()
	}
	t := &Table{
		cfg:     cfg,
		entries: map[identity]*entry{},
		holders: map[string]*holder{},
		lanes:   map[string]*lane{},
		unsaved: map[*entry]struct{}{},
	}
	t.calls, t.cancel = context.WithCancel(context.Background())
	if cfg.Path != "" {
		t.restore()
	}
	return t, nil
}

// Room returns how many more messages a client may hold.
func (t *Table) Room(client string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.room(client)
}

func (t *Table) room(client string) int {
	room := MaxPerClient
	if h := t.holders[client]; h != nil {
		room -= h.count
	}
	return min(room, MaxHeld-len(t.entries))
}

// Hold begins to renew messages that have just been popped. Each takes the place of an earlier
// delivery of itself. Those for which there is no room are not renewed.
func (t *Table) Hold(client string, messages []Message) {
	now := time.Now()
	refused := 0
	t.mu.Lock()
	for i := range messages {
		m := &messages[i]
		e := &entry{young: t.saver != nil}
		e.Message, e.client, e.newest, e.since = *m, client, m.Handle, now
		e.expires = now.Add(time.Duration(m.Handle.InvisibleMillis) * time.Millisecond)
		// The handle says less if the pop's reply was slow, or if the broker's clock is behind.
		e.renewAt = t.renewalTime(now, min(e.expires.Sub(now), m.Handle.Expiry().Sub(now)))
		if !t.add(e) {
			refused++
		}
	}
	t.mu.Unlock()
	if refused > 0 {
		t.cfg.Log.Warn("too many messages are held, so some will not be renewed", "client", client, "messages", refused,
			"limitPerClient", MaxPerClient, "limit", MaxHeld)
	}
}

func (t *Table) add(e *entry) bool {
	id := e.identity()
	if earlier := t.entries[id]; earlier != nil {
		t.end(earlier)
	}
	if t.room(e.client) <= 0 {
		return false
	}
	t.lastID++
	e.id = t.lastID
	t.entries[id] = e
	t.attach(e)
	t.schedule(e)
	return true
}

func (t *Table) attach(e *entry) {
	h := t.holders[e.client]
	if h == nil {
		h = new(holder)
		t.holders[e.client] = h
	}
	if h.first != nil {
		h.first.prev = e
	}
	e.holder, e.next = h, h.first
	h.first = e
	h.count++
}

func (t *Table) detach(e *entry) {
	h := e.holder
	if h == nil {
		return
	}
	if e.prev != nil {
		e.prev.next = e.next
	} else {
		h.first = e.next
	}
	if e.next != nil {
		e.next.prev = e.prev
	}
	e.holder, e.prev, e.next = nil, nil, nil
	h.count--
	if h.count == 0 {
		delete(t.holders, e.client)
	}
}

// end takes an entry out of the table, even if it is claimed.
func (t *Table) end(e *entry) {
	if e.ended {
		return
	}
	e.ended = true
	delete(t.entries, e.identity())
	t.detach(e)
	e.dequeue()
	if e.saved {
		t.save(e)
	} else if !e.young {
		delete(t.unsaved, e)
	}
}

// Settle runs op, which acknowledges a message, changes its invisible time or dead-letters it.
// It first waits for a renewal that is under way, and gives op the newest handle, which is
// m's own if the message is not held. The renewals end only if op succeeds, so a client can
// repeat a failed call with the handle that it has.
func (t *Table) Settle(m Message, op func(newest messaging.Handle) error) error {
	e, newest := t.claim(&m)
	if e == nil {
		return op(newest)
	}
	settled := false
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if settled {
			t.end(e)
		}
		t.free(e)
	}()
	err := op(newest)
	settled = err == nil
	return err
}

// claim returns the newest handle of a message and, if it is held, its entry.
func (t *Table) claim(m *Message) (*entry, messaging.Handle) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entries[m.identity()]
	if e == nil || e.Handle != m.Handle {
		return nil, m.Handle
	}
	for e.in == nil && !e.ended {
		if e.freed == nil {
			e.freed = make(chan struct{})
		}
		freed := e.freed
		t.mu.Unlock()
		<-freed
		t.mu.Lock()
	}
	if e.ended {
		return nil, e.newest
	}
	e.dequeue()
	return e, e.newest
}

// free ends a claim.
func (t *Table) free(e *entry) {
	if !e.ended {
		t.schedule(e)
	}
	if e.freed != nil {
		close(e.freed)
		e.freed = nil
	}
}

// Release has the messages of a client that has gone return in a second, without using up an
// attempt. It does not wait for the brokers.
func (t *Table) Release(client string) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	for h := t.holders[client]; h != nil && h.first != nil; {
		e := h.first
		t.detach(e)
		e.renewAt, e.failures = now, 0
		if e.in != nil {
			e.dequeue()
			t.schedule(e)
		}
	}
}

// Abandon ends the renewals of messages that may not have reached their client. They return
// when their handles expire. Until then they can still be settled or released.
func (t *Table) Abandon(messages []Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range messages {
		e := t.entries[messages[i].identity()]
		if e == nil || e.Handle != messages[i].Handle {
			continue
		}
		e.abandoned = true
		if !e.young {
			t.save(e)
		}
	}
}

// Clients returns the clients that hold messages, in order.
func (t *Table) Clients() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(maps.Keys(t.holders))
}

// Len returns the number of messages in the table, with those whose release is yet to reach their broker.
func (t *Table) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.entries)
}

// Close ends the renewals and saves every message. It releases none, since their clients are
// still at work on them. Call it after the last Settle.
func (t *Table) Close() error {
	t.mu.Lock()
	wasClosed := t.closed
	t.closed = true
	if t.alarm != nil {
		t.alarm.Stop()
	}
	t.mu.Unlock()
	if wasClosed {
		return nil
	}
	impatience := time.AfterFunc(closeGrace, t.cancel)
	t.workers.Wait()
	impatience.Stop()
	t.cancel()
	if t.saver == nil {
		return nil
	}
	return t.saver.close()
}
