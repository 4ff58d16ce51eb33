package accounting

// Push consumers, which pull. They act as the official clients do, mistakes included.

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

// moveDelay is how long a client goes on committing its old offset after code 21.
const moveDelay = 10 * time.Second

// A phase is what a client does next in a queue.
type phase uint8

const (
	askingOffset phase = iota // request 14
	askingEnd                 // request 30, after code 22
	pulling
	moving // after code 21
)

// position is what a client knows of a queue. It knows the queue only by name, so
// it keeps its offset through a deletion of the topic and a restart of the broker.
type position struct {
	topic string
	id    int32
	phase phase
	queue *queue // the one that its offsets came from
	next  int64
	// inHand are the messages that it has yet to consume, and will not commit past.
	inHand    []*delivery
	committed int64
	movedTo   int64
	movedAt   time.Time
	held      chan *protocol.Frame // the reply to a long poll, or nil if that failed
}

func (p *position) String() string { return fmt.Sprintf("%s/%d", p.topic, p.id) }

func (p *position) consumed() int64 {
	if len(p.inHand) > 0 {
		return p.inHand[0].offset
	}
	return p.next
}

type puller struct {
	*group
	positions []*position
}

func newPuller(g *group) *puller { return &puller{group: g} }

func (c *puller) forget()               { c.positions = nil }
func (*puller) blockedUntil() time.Time { return time.Time{} }

func (c *puller) act() (busy bool) {
	c.heartbeat()
	if !c.w.slips(4) {
		c.rebalance()
	}
	for _, p := range c.positions {
		if !c.w.slips(4) && !c.w.server.crashed() {
			busy = c.advance(p) || busy
		}
	}
	return busy
}

// rebalance follows the routes. A topic that has none keeps its queues.
func (c *puller) rebalance() {
	for _, name := range c.subscribed() {
		t := c.w.topics[name]
		if t == nil {
			continue
		}
		for id := range int32(maxQueues) {
			i := slices.IndexFunc(c.positions, func(p *position) bool { return p.topic == name && p.id == id })
			switch {
			case i < 0 && id < t.read:
				c.positions = append(c.positions, &position{topic: name, id: id})
			case i >= 0 && id >= t.read && c.positions[i].held == nil:
				c.positions = slices.Delete(c.positions, i, i+1)
			}
		}
	}
}

func (c *puller) advance(p *position) (busy bool) {
	switch p.phase {
	case askingOffset:
		return c.askOffset(p)
	case askingEnd:
		c.askEnd(p)
		return true
	case moving:
		c.move(p)
		return true
	}
	busy = c.pull(p)
	busy = c.work(p) || busy
	if p.phase == pulling && (c.w.calm || p.committed != p.consumed() && c.w.oneIn(2)) {
		c.commit(p, p.consumed())
	}
	return busy
}

func (c *puller) askOffset(p *position) (busy bool) {
	w := c.w
	at := w.cursor(c.group, p.topic, p.id)
	if at == nil {
		return false
	}
	a := c.ask(protocol.QueryConsumerOffset, &header.QueryConsumerOffset{Group: c.name, Queue: header.Queue{Topic: p.topic, ID: p.id}}, nil)
	if !a.heard {
		return true
	}
	at.join()
	p.queue, p.phase, p.next, p.committed = at.queue, pulling, 0, -1
	if a.ok() {
		p.next = w.offsetIn(a)
		w.logf("%s: its offset in %v is %d", c.name, p, p.next)
		w.observe()
		w.checkPassed(at, p.next)
		return true
	}
	w.logf("%s: its offset in %v: %v", c.name, p, a)
	if !a.is(protocol.QueryNotFound) || !w.mayStartLate(at) {
		w.failf("%v must start at the queue's first message, and is not told so", at)
	}
	if c.fromLatest && p.topic != c.retryTopic() {
		p.phase = askingEnd
	}
	return true
}

// mayStartLate reports whether a group is new to a queue that is not young.
func (w *world) mayStartLate(c *cursor) bool {
	return c.unplaced && (c.queue.min > 0 || w.settings["accessMessageInMemoryMaxRatio"] == "0")
}

func (c *puller) askEnd(p *position) {
	w := c.w
	a := c.insist(protocol.GetMaxOffset, &header.Queue{Topic: p.topic, ID: p.id}, nil)
	if !a.heard {
		return
	}
	p.next, p.phase = w.offsetIn(a), pulling
	w.logf("%s: starts at the end of %v, which is %d", c.name, p, p.next)
	w.count("starts at a queue's end")
	at := w.cursor(c.group, p.topic, p.id)
	if at == nil {
		return
	}
	at.allow(start, p.next)
	at.allow(commit, p.next) // it may commit before it pulls
	if at.queue != p.queue || !at.unplaced || at.moved {
		at.markBelow(p.next, waived) // the answer that it acts on is out of date
	}
	p.queue = at.queue
}

func (c *puller) pull(p *position) (busy bool) {
	w := c.w
	if p.held != nil {
		return false
	}
	h := &header.Pull{Group: c.name, Topic: p.topic, Queue: p.id, QueueOffset: p.next, MaxCount: pick(w, []int32{1, 3, 32, 32})}
	h.ExpressionType, h.Subscription = c.filter(p.topic)
	at := w.cursor(c.group, p.topic, p.id)
	if p.consumed() > 0 && w.oneIn(2) {
		h.SysFlag, h.CommitOffset = header.PullCommits, p.consumed()
		at.noteCommit(h.CommitOffset)
	}
	if !w.slips(3) {
		return c.pulled(p, c.ask(protocol.PullMessage, h, nil))
	}
	h.SysFlag, h.WaitMillis = h.SysFlag|header.PullMayWait, 15_000
	conn, held := c.connect(), make(chan *protocol.Frame, 1)
	go func() {
		resp, _ := conn.Call(context.Background(), request(protocol.PullMessage, h, nil))
		held <- resp
	}()
	p.held = held
	w.logf("%s: polls %v at %d, committing %d", c.name, p, p.next, h.CommitOffset)
	w.observe()
	if p.held != nil && at != nil && !w.server.crashed() {
		c.noteRead(p, at, p.next)
	}
	return true
}

func (c *puller) collect() {
	for _, p := range c.positions {
		if len(p.held) > 0 {
			resp := <-p.held
			p.held = nil
			c.pulled(p, answer{Frame: resp, heard: resp != nil && !c.w.server.crashed()})
		}
	}
}

func (c *puller) pulled(p *position, a answer) (busy bool) {
	w := c.w
	if !a.ok() && !a.is(protocol.PullNotFound) && !a.is(protocol.PullRetryImmediately) && !a.is(protocol.PullOffsetMoved) {
		w.logf("%s: pulls %v at %d: %v", c.name, p, p.next, a)
		return !a.heard
	}
	var reply header.PullReply
	w.decodeHeader(a, &reply)
	w.logf("%s: pulls %v at %d: code %d, next %d", c.name, p, p.next, a.Code, reply.NextOffset)
	at := w.cursor(c.group, p.topic, p.id)
	if at == nil {
		w.failf("group %s could pull %v, which does not exist", c.name, p)
	}
	at.join()
	w.observe()
	if a.is(protocol.PullOffsetMoved) {
		p.phase, p.movedTo, p.movedAt = moving, reply.NextOffset, time.Now()
		w.checkPassed(at, p.movedTo)
		w.count("moves by code 21")
		return true
	}
	if p.queue != at.queue {
		p.inHand = nil
	}
	p.inHand = append(p.inHand, c.receive(a)...)
	c.noteRead(p, at, reply.NextOffset)
	busy, p.next = p.next != reply.NextOffset, reply.NextOffset
	return busy
}

// noteRead is for a pull that the broker took at its word, which fixes the group's start.
func (c *puller) noteRead(p *position, at *cursor, next int64) {
	at.join()
	at.unplaced, at.reached = false, max(at.reached, next)
	p.queue = at.queue
	c.w.checkPassed(at, next)
}

// move commits the old offset for a while, then the new one, and takes the queue anew.
func (c *puller) move(p *position) {
	if time.Since(p.movedAt) < moveDelay && c.w.slips(2) {
		c.commit(p, p.consumed())
		return
	}
	c.commit(p, p.movedTo)
	p.phase, p.inHand = askingOffset, nil
}

func (c *puller) commit(p *position, offset int64) {
	at := c.w.cursor(c.group, p.topic, p.id)
	at.noteCommit(offset)
	h := &header.UpdateConsumerOffset{Group: c.name, Topic: p.topic, Queue: header.Some(p.id), Offset: header.Some(offset)}
	a := c.ask(protocol.UpdateConsumerOffset, h, nil)
	c.w.logf("%s: commits %d in %v: %v", c.name, offset, p, a)
	p.committed = offset
	if a.ok() && at != nil {
		at.join()
	}
	c.w.observe()
}

// noteCommit keeps stored a lower bound, as the broker may ignore a commit.
func (c *cursor) noteCommit(offset int64) {
	if c != nil {
		c.stored = min(c.stored, offset)
	}
}

// commitTooFar is an application's mistake. It gives up the messages that it passes,
// but none that are yet to come. The broker can be sure of those from its own run.
func (w *world) commitTooFar() {
	c, pulls := pick(w, w.groups).consumer.(*puller)
	if !pulls {
		return
	}
	p := pickWhere(w, c.positions, func(p *position) bool {
		at := w.cursor(c.group, p.topic, p.id)
		return p.phase == pulling && at != nil && at.queue == p.queue && !at.unplaced
	})
	if p == nil {
		return
	}
	at, offset := w.cursor(c.group, p.topic, p.id), p.next+1+w.random.Int64N(8)
	at.allow(commit, offset)
	at.markWhere(waived, func(e *entry) bool { return e.offset < offset && e.run < w.runs })
	w.count("commits that go too far")
	c.heartbeat()
	c.commit(p, offset)
	c.stopConsumer()
}
