package cluster

// POP consumers, ordered or not.

import (
	"fmt"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// invisibility is in milliseconds.
func (w *world) invisibility() int64 {
	if w.slowPops && w.slips(10) {
		return 70_000
	}
	return pick[int64](w, 5000, 5000, 8000, 12000)
}

func (a *actor) popForEver(c *consumer, topic string) {
	for {
		h := &header.Pop{MaxCount: pick[int32](a.world, 4, 32), InvisibleMillis: a.invisibility()}
		h.PopQueue, h.Order = header.PopQueue{Group: c.name, Topic: topic, Queue: -1}, c.style == poppingInOrder
		h.ExpressionType, h.Expression = c.filter(topic)
		h.BornTime, h.PollMillis = time.Now().UnixMilli(), 5000
		if c.startsAtEnd(topic) {
			h.InitMode = 1
		}
		r := a.call(c.client, c.master(), request(protocol.PopMessage, h, nil), 5*time.Second+callTimeout)
		if !r.is(protocol.PollingTimeout) {
			a.logf("%s: pops %s for %d ms: %v", c.name, topic, h.InvisibleMillis, r)
		}
		if !r.ok() {
			a.sleep(time.Second)
			continue
		}
		var reply header.PopReply
		a.decodeHeader(r, &reply)
		for _, d := range a.receive(c.group, r) {
			ack := ackOf(c.group, d, &reply)
			if c.style == popping {
				a.spawn(func(a *actor) { a.settle(c, d, ack) })
			} else if !a.settle(c, d, ack) {
				break
			}
		}
		if a.slips(3) {
			a.sleepUpTo(backOff)
		}
	}
}

// ackOf makes a message's receipt handle, as a client does.
func ackOf(g *group, d delivery, reply *header.PopReply) header.Ack {
	ack := header.Ack{
		PopQueue: header.PopQueue{Group: g.name, Topic: d.topic, Queue: d.record.Queue},
		Offset:   d.at.offset, Handle: string(d.record.Properties.Get(message.PropPopHandle)),
	}
	mark := "0"
	switch {
	case ack.Handle != "":
		mark = strings.Fields(ack.Handle)[4]
	case strings.Contains(d.record.Topic, "+"):
		mark = "2"
	case strings.HasPrefix(d.record.Topic, retryPrefix):
		mark = "1"
	}
	if mark != "0" {
		ack.Topic = g.retryTopic() + map[string]string{"1": "_", "2": "+"}[mark] + d.topic
	}
	for item := range strings.SplitSeq(reply.StartOffsets.Value, ";") {
		if first, found := strings.CutPrefix(item, fmt.Sprintf("%s %d ", mark, ack.Queue)); found && ack.Handle == "" {
			ack.Handle = handle(first, &reply.Invisibility, mark, ack.Queue)
		}
	}
	return ack
}

func handle(first any, i *header.Invisibility, mark string, queue int32) string {
	return fmt.Sprintf("%v %d %d %d %s %s %d", first, i.PopTime, i.InvisibleMillis, i.ReviveQueue, mark, brokerName, queue)
}

// settle works on a popped message, perhaps until another broker is the master. It reports
// whether the message was consumed. If not, the broker must bring it back.
func (a *actor) settle(c *consumer, d delivery, ack header.Ack) (consumed bool) {
	if a.slips(5) {
		a.sleepUpTo(4 * time.Second)
	}
	if a.slips(8) {
		h := &header.ChangeInvisibility{Ack: ack, InvisibleMillis: a.invisibility()}
		r := a.ask(c.client, c.master(), protocol.ChangeMessageInvisibleTime, h, nil)
		a.logf("%s: hides %v for %d ms: %v", c.name, d.entry, h.InvisibleMillis, r)
		if r.ok() {
			var reply header.Invisibility
			a.decodeHeader(r, &reply)
			ack.Handle = handle(ack.Offset, &reply, strings.Fields(ack.Handle)[4], ack.Queue)
		}
	}
	if a.slips(6) {
		a.logf("%s: drops %v", c.name, d.entry)
		return false
	}
	c.consumed[d.sent] = true
	r := a.ask(c.client, c.master(), protocol.AckMessage, &ack, nil)
	a.logf("%s: acks %v: %v", c.name, d.entry, r)
	return true
}
