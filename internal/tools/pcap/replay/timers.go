package replay

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Delays run on the broker's clock, and a replay does not keep the capture's. One that is
// ahead holds a request back until its message will come in the captured order. One that has
// fallen behind, by waiting for something else, may find a message that the captured broker
// had yet to deliver. That is set aside only if the message's time has come in the replay.

// A timer is a message that the replay's broker is to deliver after a delay.
type timer struct {
	by    *exchange
	delay time.Duration
	due   time.Time
}

// timerSlot is how much earlier than its time a broker may deliver a timer message.
const timerSlot = time.Second

// parseLevels reads the setting messageDelayLevel.
func parseLevels(text string) (levels []time.Duration) {
	for word := range strings.FieldsSeq(text) {
		level, _ := time.ParseDuration(strings.Replace(word, "d", "h", 1))
		if strings.HasSuffix(word, "d") {
			level *= 24
		}
		levels = append(levels, level)
	}
	return levels
}

func (s *server) level(n int64) time.Duration {
	if n < 1 || len(s.levels) == 0 {
		return 0
	}
	return s.levels[min(n, int64(len(s.levels)))-1]
}

// delay returns the least time for which a request has the broker keep a message, and the
// topics that it may then go to. There are none if it has no such message.
func (x *exchange) delay() (time.Duration, []string) {
	// A first retry has this level, unless the consumer chooses one.
	const firstRetry = 3
	const longest = 365 * 24 * time.Hour
	b := x.conn.server
	if x.code() == protocol.ConsumerSendMsgBack {
		level, _ := number(x.request.Frame, "delayLevel")
		if level == 0 {
			level = firstRetry
		}
		return b.level(level), []string{message.RetryPrefix + x.group}
	}
	if (x.code() == protocol.PopMessage || x.code() == protocol.ChangeMessageInvisibleTime) && x.answered(protocol.Success) {
		millis, _ := number(x.request.Frame, "invisibleTime")
		return time.Duration(min(max(millis, 0), longest.Milliseconds())) * time.Millisecond, x.popRetryTopics()
	}
	if x.stored == nil || !x.stored.deferred || x.isHalf() {
		return 0, nil
	}
	value := func(name string) int64 {
		n, _ := protocol.ParseInt(x.sentProperties()[0].Get(name))
		return max(n, 0)
	}
	if level := value(message.PropDelayLevel); level > 0 {
		return b.level(level), []string{x.topic}
	}
	millis := max(min(value(message.PropTimerDelaySec), longest.Milliseconds())*1000, value(message.PropTimerDelayMs),
		value(message.PropTimerDeliverMs)-x.began.UnixMilli())
	return time.Duration(min(millis, longest.Milliseconds())) * time.Millisecond, []string{x.topic}
}

// maxTimers limits those that are kept for a topic, the oldest going first.
const maxTimers = 1024

func (p *player) startTimers(x *exchange) {
	delay, topics := x.delay()
	for _, topic := range topics {
		// A pop starts one for each message.
		for range max(1, len(x.delivered())) {
			p.startTimer(x, delay, x.subject(messages, topic))
		}
	}
}

// startTimer notes a request's delay. It first waits until the message will be due after
// those that reached the captured queue before it, for no longer than the capture did.
func (p *player) startTimer(x *exchange, delay time.Duration, about subject) {
	timers := p.timers[about]
	for _, t := range timers {
		if before, after := t.by.arrival, x.arrival; before != nil && after != nil && before.queue == after.queue && before.offset < after.offset && t.delay > delay {
			inOrder, atPace := t.due.Add(timerSlot-delay), t.due.Add(x.began.Sub(t.by.began)-t.delay)
			p.sleep(min(time.Until(inOrder), time.Until(atPace)))
		}
	}
	p.timers[about] = append(timers[max(0, len(timers)+1-maxTimers):], timer{x, delay, time.Now().Add(delay)})
}

// overtaking counts the messages that are due in the replay's queue, and that the captured
// one had not got below an offset, for want of time or through an outage.
func (p *player) overtaking(d mismatch, end int64) (n int64) {
	for _, t := range p.timers[d.subject(messages, d.topic)] {
		due := t.due
		if t.by.isTimer() {
			due = due.Add(-timerSlot)
		}
		if a := t.by.arrival; due.After(time.Now()) || (a != nil && (a.queue != d.queue || a.offset < end)) || (t.by.stored != nil && t.by.queue != d.queue) {
			continue
		}
		// Java counts a retry's delay up from the first level, which is all that delay gives.
		// One that did come in the end was late there, which is no fault of the replay's broker.
		if t.by.stored == nil || t.by.arrival != nil || d.began.Sub(t.by.ended) < t.delay+lag || d.conn.server.wasDownBetween(t.by.first, d.last) {
			n++
		}
	}
	return n
}

const (
	overtakenReason = "a delayed message took another place in its queue, which it has only at the captured pace"
	behindReason    = "a delayed message was due in the replay, which had fallen behind the captured pace"
)

// timing covers the length and the order of a queue to which delayed messages go.
func (p *player) timing(d mismatch) string {
	if reason := p.createdByTimer(d); reason != "" {
		return reason
	}
	q := d.queue
	if q == nil || len(p.timers[d.subject(messages, d.topic)]) == 0 {
		return ""
	}
	if s := d.stored; s != nil {
		want, _ := strconv.ParseInt(d.Want, 10, 64)
		got, _ := strconv.ParseInt(d.Got, 10, 64)
		if d.Path == "fields/queueOffset" && !s.deferred && got > want && got-want <= p.overtaking(d, s.offset) {
			return overtakenReason
		}
		return ""
	}
	seen, ordered := d.seen()
	if !ordered {
		return ""
	}
	if end, ok := d.rawEndIn(d.got); ok && d.isAboutTheEnd() && end > q.translate(seen) && end-q.translate(seen) <= p.overtaking(d, seen) {
		return behindReason
	}
	i, inRecord := d.recordIndex()
	if !inRecord {
		return ""
	}
	want, got := records(d.code(), d.want), records(d.code(), d.got)
	// A pull with a filter may show one of two messages that changed places, and so only its offset.
	if q.overtaken && strings.HasSuffix(d.Path, "/queueOffset") && i < min(len(want), len(got)) && mayChangePlaces(want[i], got[i]) {
		return overtakenReason
	}
	displaced := func(i int) bool {
		return i < min(len(want), len(got)) && d.conn.server.areOtherMessages(want[i], got[i])
	}
	for first := range min(i+1, len(want)) {
		if displaced(i) && displaced(first) {
			if q.overtaken || mayChangePlaces(want[first], got[first]) {
				return overtakenReason
			}
			break
		}
	}
	return ""
}

// reviveTime is how long after its invisible time Java may take to bring a popped message back.
const reviveTime = 10 * time.Second

// createdByTimer covers a pop's retry topic, which a broker creates when the first message returns.
func (p *player) createdByTimer(d mismatch) string {
	topic, isRow := strings.CutPrefix(d.Path, "body/topicConfigTable/")
	if !isRow && d.Path == "code" && d.answered(protocol.TopicNotExist) {
		topic = d.topic
	}
	for _, t := range p.timers[d.subject(messages, topic)] {
		// The side that has had longer since the pop may have the topic.
		captured, replayed := d.began.Sub(t.by.ended), time.Since(t.due)+t.delay
		switch {
		case t.by.stored != nil || t.by.code() == protocol.ConsumerSendMsgBack:
		case d.captureLacks() && replayed > t.delay && (captured < max(replayed+lag, t.delay+reviveTime) || d.conn.server.wasDownBetween(t.by.first, d.last)):
			return behindReason
		case d.replayLacks() && captured > t.delay && replayed < captured:
			return "a popped message had time to return, which it has only at the captured pace"
		}
	}
	return ""
}

// areOtherMessages reports whether a captured record is of a message that the capture sent,
// and the replay's record is of another.
func (s *server) areOtherMessages(want, got message.View) bool {
	key := want.Properties().Get(message.PropUniqKey)
	if !s.sent[string(key)].IsZero() && !bytes.Equal(key, got.Properties().Get(message.PropUniqKey)) {
		return true
	}
	return !bytes.Equal(want.Body(), got.Body()) && !s.sent[checksum(want.Body())].IsZero()
}

// mayChangePlaces reports whether one of two messages has waited. Those of one delay level keep their order.
func mayChangePlaces(a, b message.View) bool {
	waits := func(v message.View) string {
		if p := v.Properties(); p.Get("TIMER_OUT_MS") != nil || p.Get(firstPopTime) != nil {
			return "timer"
		}
		return string(v.Properties().Get(message.PropDelayLevel))
	}
	return waits(a) != waits(b) || waits(a) == "timer"
}
