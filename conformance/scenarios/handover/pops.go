package handover

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

const popGroup = "popping"

// A lease is what one pop took from queue 0 of a topic.
type lease struct {
	topic                                  string
	start, popTime, invisible, reviveQueue int64
}

func (l lease) due() time.Time { return time.UnixMilli(l.popTime + l.invisible) }

func (l lease) request(code protocol.Code, offset int64, pairs ...any) *protocol.Frame {
	handle := fmt.Sprintf("%d %d %d %d 0 broker-a 0 %d", l.start, l.popTime, l.invisible, l.reviveQueue, offset)
	return ask(code, append(pairs, "consumerGroup", popGroup, "topic", l.topic, "queueId", 0, "offset", offset, "extraInfo", handle)...)
}

// pops is what the last turn left for this one to acknowledge.
type pops struct {
	ordered, held lease
	heldWork      *pendingMessage
}

func (s *handover) leaseOf(reply *protocol.Frame, topic string, start int64) lease {
	return lease{topic, start, s.number(reply, "popTime"), s.number(reply, "invisibleTime"), s.number(reply, "reviveQid")}
}

func popRequest(topic string, count int, invisible time.Duration, ordered bool) *protocol.Frame {
	return ask(protocol.PopMessage, "consumerGroup", popGroup, "topic", topic, "queueId", 0, "maxMsgNums", count,
		"invisibleTime", invisible.Milliseconds(), "pollTime", 0, "bornTime", time.Now().UnixMilli(), "initMode", 0, "order", ordered)
}

// pop must get count messages from an offset on.
func (s *handover) pop(topic string, start int64, count int, invisible time.Duration, ordered bool) lease {
	reply := s.ok(popRequest(topic, count, invisible, ordered))
	records := s.records(reply)
	require.Len(s, records, count)
	require.Equal(s, start, records[0].QueueOffset, "where a pop of %s starts on %s", topic, s.broker.Server().Name())
	return s.leaseOf(reply, topic, start)
}

// fill makes a topic whose messages have their offsets for text.
func (s *handover) fill(topic string, count int) {
	s.createTopic(topic, 1, 1)
	for i := range count {
		s.send(topic, 0, fmt.Sprint(i))
	}
	s.await("the messages of "+topic, func() error { return atLeast(count, len(s.pull(topic, 0))) })
}

// popInOrder leaves a queue held by the first of two messages.
func (s *handover) popInOrder() {
	topic := name("ordered", s.turn)
	s.fill(topic, 3)
	s.ordered = s.pop(topic, 0, 2, time.Hour, true)
	s.ok(s.ordered.request(protocol.AckMessage, 1))
}

func (s *handover) awaitOrderedPopSaved() {
	s.awaitFile("consumerOrderInfo.json", func(text string) bool {
		_, entry, _ := strings.Cut(text, s.ordered.topic+"@")
		entry, _, _ = strings.Cut(entry, "@")
		return strings.Contains(entry, `"cm":2`)
	})
}

// leavePops leaves, for each level's wait, a message that is acknowledged and one that is not,
// and then two more that are hidden for long: one for the next server to acknowledge.
func (s *handover) leavePops(levels []int) {
	topic := name("popped", s.turn)
	s.fill(topic, 2*len(levels)+2)
	returns := func(l lease, offset int64, f expectation) *pendingMessage {
		return s.owe("pop", message.RetryPrefix+popGroup+"_"+topic, fmt.Sprint(offset), l.due(), f)
	}
	var offset int64
	for _, level := range levels {
		l := s.pop(topic, offset, 2, waitOf(level), false)
		s.ok(l.request(protocol.AckMessage, offset))
		returns(l, offset, neverComes)
		returns(l, offset+1, comes)
		offset += 2
	}
	// This must outlast the start of a JVM, if that is next. When Goddard stops, it
	// moves a pop of over a minute to the timer wheel.
	long := 70 * time.Second
	if s.onJava() || s.turn == 0 {
		long = waitOf(levels[len(levels)-1])
	}
	s.held = s.pop(topic, offset, 2, long, false)
	s.heldWork = returns(s.held, offset, neverComes)
	changed := s.ok(s.held.request(protocol.ChangeMessageInvisibleTime, offset+1, "invisibleTime", (long + time.Second).Milliseconds()))
	returns(s.leaseOf(changed, topic, offset+1), offset+1, comes)
	// Java commits a pop's offset in the background.
	s.await("the offset of the pops", func() error { return atLeast(int(offset+2), int(s.offsetOf(popGroup, topic))) })
}

// finishPops uses the handles that the last server gave.
func (s *handover) finishPops() {
	s.ok(s.held.request(protocol.AckMessage, s.held.start))
	if time.Until(s.held.due()) < 3*time.Second {
		s.heldWork.expectation = mayCome
		s.Logf("the hand-over outlasted %v", s.heldWork)
	}
	assert.Equal(s, s.held.start+2, s.offsetOf(popGroup, s.held.topic), "the offset of the pops")

	blocked := s.call(popRequest(s.ordered.topic, 1, time.Hour, true))
	assert.Equal(s, protocol.PollingTimeout, blocked.Code, "a pop of a held queue on %s", s.broker.Server().Name())
	s.ok(s.ordered.request(protocol.AckMessage, 0))
	s.pop(s.ordered.topic, 2, 1, time.Hour, true)
}
