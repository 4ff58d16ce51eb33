package accounting

// POP consumers, ordered or not.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// lease is a popped message, with the handle that a client makes for it.
type lease struct {
	*entry
	ack  header.Ack
	wait *wait // of its return, unless the pop was ordered
}

type popper struct {
	*group
	leases []*lease
	// blocked is when the last ordered pop stops holding its queue.
	blocked time.Time
}

func (c *popper) forget() { c.leases = nil }
func (*popper) collect()  {}

func (c *popper) blockedUntil() time.Time { return c.blocked }

func (c *popper) act() (busy bool) {
	c.heartbeat()
	for _, name := range c.topics {
		if t := c.w.topics[name]; t != nil && !c.w.slips(4) {
			busy = c.pop(t) || busy
		}
	}
	for _, l := range slices.Clone(c.leases) {
		busy = true
		switch {
		case c.w.slips(5): // still at work
			continue
		case c.w.slips(6):
			c.changeInvisibility(l)
			continue
		case !c.w.slips(3):
			c.ack(l)
		}
		c.leases = slices.DeleteFunc(c.leases, func(other *lease) bool { return other == l })
	}
	return busy
}

func (c *popper) invisibility() time.Duration {
	if c.w.slips(20) && c.style == popping {
		return 2 * time.Hour
	}
	return pick(c.w, []time.Duration{5, 5, 10, 30, 64, 150}) * time.Second
}

func (c *popper) pop(t *topic) (busy bool) {
	w, r := c.w, c.w.reading(c.group, t)
	invisible := c.invisibility()
	h := &header.Pop{MaxCount: pick(w, []int32{1, 4, 32}), InvisibleMillis: invisible.Milliseconds()}
	h.PopQueue, h.Order = header.PopQueue{Group: c.name, Topic: t.name, Queue: -1}, c.style == poppingInOrder
	h.ExpressionType, h.Expression = c.filter(t.name)
	asked := r.cursors[:t.read]
	if w.slips(4) {
		h.Queue = w.random.Int32N(t.read)
		asked = asked[h.Queue : h.Queue+1]
	}
	if c.fromLatest {
		h.InitMode = 1
		for _, at := range asked {
			if w.mayStartLate(at) {
				at.allow(start, at.queue.end())
			}
		}
	}
	a := c.ask(protocol.PopMessage, h, nil)
	w.logf("%s: pops %s/%d for %v: %v", c.name, t.name, h.Queue, invisible, a)
	answered := a.ok() || a.is(protocol.PollingTimeout)
	if answered {
		r.join()
	}
	w.observe()
	for _, at := range asked {
		at.unplaced = at.unplaced && !answered
	}
	if !a.mayHaveWorked() {
		return !a.heard || answered && a.Fields.Get("restNum") != "0" // a filter looks only so far at a time
	}
	var reply header.PopReply
	w.decodeHeader(a, &reply)
	for _, d := range c.receive(a) {
		l := c.leaseOf(d, &reply)
		w.logf("  got: %v", d.entry)
		c.hide(l, invisible, a.heard)
		if a.heard {
			w.checkPassed(c.cursorOf(d.entry), d.offset)
			c.leases = append(c.leases, l)
		}
	}
	return true
}

// hide notes that a message is invisible from now on.
func (c *popper) hide(l *lease, length time.Duration, certain bool) {
	if c.style == poppingInOrder {
		if !c.w.calm { // or else its ack follows at once
			c.blocked = later(c.blocked, time.Now().Add(length+lateness))
		}
		return
	}
	l.wait = c.w.expectRetry(c.group, l.entry, byPop, length)
	l.wait.owed = certain && c.cursorOf(l.entry) != nil
}

func (c *popper) leaseOf(d *delivery, reply *header.PopReply) *lease {
	l := &lease{entry: d.entry}
	l.ack.PopQueue, l.ack.Offset = header.PopQueue{Group: c.name, Topic: d.record.Topic, Queue: d.record.Queue}, d.offset
	l.ack.Handle = string(d.record.Properties.Get(message.PropPopHandle))
	mark := "0"
	if l.ack.Handle != "" {
		mark = strings.Fields(l.ack.Handle)[4]
	} else if d.source != nil {
		mark = map[bool]string{false: "1", true: "2"}[strings.Contains(d.record.Topic, "+")]
	}
	if mark != "0" {
		l.ack.Topic = c.popRetryTopics(d.topicName)[mark[0]-'1']
	}
	for item := range strings.SplitSeq(reply.StartOffsets.Value, ";") {
		if first, found := strings.CutPrefix(item, fmt.Sprintf("%s %d ", mark, d.record.Queue)); found && l.ack.Handle == "" {
			l.ack.Handle = handle(first, &reply.Invisibility, mark, d.record.Queue)
		}
	}
	return l
}

func handle(first any, i *header.Invisibility, mark string, queue int32) string {
	return fmt.Sprintf("%v %d %d %d %s %s %d", first, i.PopTime, i.InvisibleMillis, i.ReviveQueue, mark, brokerName, queue)
}

// settle is for the reply to an ack, or to a change of invisibility, which ends the old pop too.
func (l *lease) settle(a answer) {
	if l.wait != nil && !l.wait.revoked && a.ok() && time.Now().Before(l.wait.due) && l.wait.length < time.Minute {
		l.wait.acked = true
	}
}

// ack follows the message's consumption, so the group is done with it whatever the reply.
func (c *popper) ack(l *lease) {
	c.noteAck(l, c.ask(protocol.AckMessage, &l.ack, nil))
}

func (c *popper) noteAck(l *lease, a answer) {
	c.w.logf("%s: acks %v: %v", c.name, l.entry, a)
	c.mark(l.entry, done)
	l.settle(a)
	for _, x := range l.waits {
		if x.group == c.group && x.from == l.entry {
			x.owed = false
		}
	}
	c.w.observe()
}

func (c *popper) noteChange(l *lease, length time.Duration, a answer) {
	c.w.logf("%s: hides %v for %v: %v", c.name, l.entry, length, a)
	if a.refused() {
		return
	}
	old := l.wait
	l.settle(a)
	c.hide(l, length, a.ok() && old != nil && old.pending())
	if old != nil {
		old.owed = false
	}
}

func (c *popper) changeInvisibility(l *lease) {
	length := c.invisibility()
	a := c.ask(protocol.ChangeMessageInvisibleTime, &header.ChangeInvisibility{Ack: l.ack, InvisibleMillis: length.Milliseconds()}, nil)
	c.noteChange(l, length, a)
	if a.ok() {
		var reply header.Invisibility
		c.w.decodeHeader(a, &reply)
		l.ack.Handle = handle(l.offset, &reply, strings.Fields(l.ack.Handle)[4], l.ack.Queue)
	}
	c.w.observe()
}
