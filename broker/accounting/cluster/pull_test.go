package cluster

// Push consumers, which pull. As the official clients do, they keep their offsets in
// memory whatever happens to the brokers, and read from a slave while there is no master.

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	pollTime          = 15 * time.Second
	backOff           = 3 * time.Second
	maxReconsumeTimes = 2
)

// rebalancer returns the function that keeps one actor on each queue in a consumer's routes.
func (a *actor) rebalancer(c *consumer) func() {
	readers := map[queueName]func(){}
	return func() {
		for _, topic := range c.subscribed() {
			for id := range int32(maxQueues) {
				q, wanted := queueName{topic, id}, id < c.client.routes[topic].ReadQueues
				switch stop := readers[q]; {
				case wanted && stop == nil:
					readers[q] = a.launch(func(a *actor) { a.readForEver(c, q) })
				case !wanted && stop != nil:
					stop()
					delete(readers, q)
				}
			}
		}
	}
}

func (c *consumer) source() string { return c.client.routes[mainTopic].source() }
func (c *consumer) master() string { return c.client.routes[mainTopic].master() }

func (a *actor) readForEver(c *consumer, q queueName) {
	for {
		if offset, found := a.findOffset(c, q); found {
			a.readFrom(c, q, offset)
		}
		a.sleepUpTo(backOff)
	}
}

// findOffset is what a client does when it is given a queue.
func (a *actor) findOffset(c *consumer, q queueName) (offset int64, found bool) {
	lock := &body.LockRequest{Group: c.name, ClientID: c.name, Queues: []body.MessageQueue{q.named()}}
	if c.style == orderly && !a.lock(c.client, lock) {
		return 0, false
	}
	h := &header.QueryConsumerOffset{Group: c.name, Queue: header.Queue{Topic: q.topic, ID: q.id}}
	r := a.ask(c.client, c.source(), protocol.QueryConsumerOffset, h, nil)
	if r.is(protocol.QueryNotFound) {
		a.logf("%s: has no offset in %v, says %s", c.name, q, r.from)
		if !c.startsAtEnd(q.topic) {
			return 0, true
		}
		r = a.ask(c.client, c.master(), protocol.GetMaxOffset, &h.Queue, nil)
	}
	if !r.ok() {
		return 0, false
	}
	a.logf("%s: starts %v at %d, says %s", c.name, q, a.offsetIn(r), r.from)
	return a.offsetIn(r), true
}

// readFrom consumes a queue until the broker moves the consumer, which then drops the queue.
func (a *actor) readFrom(c *consumer, q queueName, offset int64) {
	for {
		c.reached[q] = max(c.reached[q], offset)
		h := &header.Pull{
			Group: c.name, Topic: q.topic, Queue: q.id, QueueOffset: offset, MaxCount: pick[int32](a.world, 3, 32, 32),
			SysFlag: header.PullMayWait | header.PullSubscribes, WaitMillis: pollTime.Milliseconds(),
		}
		h.ExpressionType, h.Subscription = c.filter(q.topic)
		source := c.source()
		if addrs := c.client.routes[mainTopic].addrs; c.roams && a.slips(3) && len(addrs) > 0 {
			source = pick(a.world, slices.Sorted(maps.Values(addrs))...)
		}
		if offset > 0 && source == c.master() && !a.oneIn(4) {
			h.SysFlag, h.CommitOffset = h.SysFlag|header.PullCommits, offset
		}
		r := a.call(c.client, source, request(protocol.PullMessage, h, nil), pollTime+callTimeout)
		if !r.ok() && !r.is(protocol.PullNotFound) && !r.is(protocol.PullRetryImmediately) && !r.is(protocol.PullOffsetMoved) {
			a.logf("%s: pulls %v at %d: %v", c.name, q, offset, r)
			a.sleep(backOff)
			continue
		}
		var reply header.PullReply
		a.decodeHeader(r, &reply)
		if reply.NextOffset != offset || r.is(protocol.PullOffsetMoved) {
			a.logf("%s: pulls %v at %d: code %d from %s, next %d", c.name, q, offset, r.Code, r.from, reply.NextOffset)
		} else {
			a.sleep(time.Second) // a slave holds no pull that it cannot serve
		}
		if r.is(protocol.PullOffsetMoved) {
			a.count("moves by code 21")
			if a.slips(2) { // the client's timer commits the old offset once more
				a.commit(c, q, offset)
			}
			a.commit(c, q, reply.NextOffset)
			return
		}
		for _, d := range a.receive(c.group, r) {
			a.consume(c, d)
		}
		if r.ok() {
			c.pulls = append(c.pulls, position{place{q, reply.NextOffset}, r.ended})
		}
		offset = reply.NextOffset
		if a.slips(6) {
			a.commit(c, q, offset)
			a.sleepUpTo(2 * backOff)
		}
	}
}

func (a *actor) commit(c *consumer, q queueName, offset int64) {
	c.reached[q] = max(c.reached[q], offset)
	h := &header.UpdateConsumerOffset{Group: c.name, Topic: q.topic, Queue: header.Some(q.id), Offset: header.Some(offset)}
	r := a.ask(c.client, c.source(), protocol.UpdateConsumerOffset, h, nil)
	a.logf("%s: commits %d in %v: %v", c.name, offset, q, r)
}

// consume returns once the client is rid of a message.
func (a *actor) consume(c *consumer, d delivery) {
	for a.slips(8) {
		if a.sendBack(c, d) {
			return
		}
		a.sleep(backOff)
	}
	c.consumed[d.sent] = true
}

// sendBack reports whether the client believes that the broker has taken a failed message back.
func (a *actor) sendBack(c *consumer, d delivery) bool {
	var r answer
	if c.style != orderly {
		h := &header.SendBack{Group: c.name, LogOffset: d.position, DelayLevel: pick[int32](a.world, 0, 0, 1, -1), MaxReconsumeTimes: header.Some[int32](maxReconsumeTimes)}
		r = a.ask(c.client, c.master(), protocol.ConsumerSendMsgBack, h, nil)
	}
	if c.style != goPush && !r.ok() {
		h := sendHeader(d.sent, d.properties(message.PropRetryTopic, d.topic, message.PropDelayLevel, strconv.Itoa(3)))
		h.Topic, h.Queue, h.DefaultTopic, h.DefaultQueues = []byte(c.retryTopic()), 0, []byte("TBW102"), 1
		h.ReconsumeTimes, h.MaxReconsumeTimes = d.record.ReconsumeTimes+1, header.Some[int32](maxReconsumeTimes)
		r = a.call(c.client, c.master(), sendRequest(h, d.body()), callTimeout)
	}
	a.logf("%s: sends back %v at %s: %v", c.name, d.entry, a.stamp(r.began), r)
	a.count("send-backs")
	if r.ok() {
		c.sendBacks[d.sent] = append(c.sendBacks[d.sent], r)
	}
	return r.ok() || r.Frame != nil && c.style == goPush // it takes any reply for success
}
