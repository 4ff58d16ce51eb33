package replay

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A broker relays some messages into a queue by itself: a retry, a dead letter, a
// delayed message, a commit, a popped message that returns. No request fixes when,
// so a replay may be behind the capture or ahead of it. One that is behind waits.
// One that is ahead is set aside only if the captured queue was about to follow.

// relays reports whether a change is a message that the broker has yet to move.
func (c change) relays() bool {
	return c.table == messages && c.effect == adds && (c.by.stored == nil || c.by.stored.deferred || c.name != c.by.topic)
}

// waits reports whether it does so on a timer.
func (c change) waits() bool {
	return c.by.code() != protocol.EndTransaction && !strings.HasPrefix(c.name, message.DeadLetterPrefix)
}

// A seenEnd is a queue's end in a captured reply.
type seenEnd struct {
	end int64
	at  time.Time
}

// reached returns when the captured queue was first seen to have an end.
func (q *queue) reached(end int64) (time.Time, bool) {
	for _, s := range q.sightings {
		if s.end >= end {
			return s.at, true
		}
	}
	return time.Time{}, false
}

// rawEndIn returns the end of a queue in a reply of the replay's.
func (x *exchange) rawEndIn(got *protocol.Frame) (int64, bool) {
	if x.code() == protocol.GetMaxOffset {
		return number(got, "offset")
	}
	return number(got, "maxOffset")
}

// endIn returns the same as a captured offset.
func (x *exchange) endIn(got *protocol.Frame) (int64, bool) {
	q := x.queue
	if got == nil || q == nil {
		return 0, false
	}
	end, ok := x.rawEndIn(got)
	if q.whole {
		return end - q.start, ok
	}
	// Among gaps, only arrivals can make the replay's queue longer or shorter than the captured one.
	seen, ordered := x.seen()
	surplus := end - q.translate(seen)
	switch next := q.arrivedBefore(seen) + surplus; {
	case !ok || !ordered || next < 0 || next > int64(len(q.arrivals)):
		return 0, false
	case surplus > 0:
		return q.arrivals[next-1] + 1, true
	case surplus < 0:
		return q.arrivals[next], true
	}
	return seen, true
}

// relayTime is how long the replay's broker may take over what the captured one had
// relayed by the end of an exchange.
func (p *player) relayTime(x *exchange) time.Duration { return x.ended.Sub(p.began) + p.settling }

// lacksRelayed reports whether a reader saw less than the captured one, for want of
// a message that no send brought.
func (p *player) lacksRelayed(x *exchange, got *protocol.Frame) bool {
	seen, ordered := x.seen()
	end, ok := x.endIn(got)
	return ordered && ok && end < seen && !x.queue.stalled && !x.queue.covers(end, seen) && !p.hasDiverged(x)
}

// awaitRelayed holds a send back until what was relayed before it is in its queue.
func (p *player) awaitRelayed(x *exchange) error {
	s, q := x.stored, x.queue
	if s == nil || !s.placed || s.deferred || q.stalled || s.offset == 0 || q.covers(s.offset-1, s.offset) || p.hasDiverged(x) {
		return nil
	}
	if !q.whole && q.arrivedBefore(s.offset) == 0 {
		return nil
	}
	if !p.relaysTo(x) { // then the gap is a fault, which the reply will show
		return nil
	}
	if err := p.connect(x.conn); err != nil {
		return err
	}
	deadline := time.Now().Add(p.relayTime(x))
	for pause := time.Millisecond; p.ctx.Err() == nil; pause *= 2 {
		reply, _ := admin{p, x.conn.link}.call(protocol.GetMaxOffset, protocol.Fields{}.With("topic", q.topic).With("queueId", formatInt(q.id)), nil)
		if reply == nil { // the send will meet the same
			break
		}
		if end, ok := number(reply, "offset"); !ok || end >= q.translate(s.offset) {
			break
		}
		if q.stalled = time.Now().After(deadline); q.stalled {
			break
		}
		p.sleep(min(pause, 50*time.Millisecond))
	}
	return nil
}

// relaysTo reports whether the replay has given its broker anything to relay into a topic.
func (p *player) relaysTo(x *exchange) bool {
	if isBrokersOwn(x.topic) {
		return len(p.relayed) > 0
	}
	return p.relayed[x.subject(messages, x.topic)]
}

// relayedEarlier finds a reader to whom the replay's broker showed a relayed
// message which the captured one had not yet.
func (p *player) relayedEarlier(d mismatch) string {
	seen, ordered := d.seen()
	end, ok := d.endIn(d.got)
	if !ordered || !ok || end <= seen || d.queue.covers(seen, seen+1) || !d.isAboutTheEnd() {
		return ""
	}
	at, followed := d.queue.reached(end)
	if followed && at.Sub(d.ended) <= lag {
		return "it raced with a message that the broker was about to deliver"
	}
	for _, c := range p.changesNear(d.subject(messages, d.topic), d.began, d.ended) {
		if followed && c.relays() && !c.waits() {
			return "it raced with " + c.cause()
		}
	}
	return ""
}

// isAboutTheEnd reports whether more messages in a queue can account for a difference.
func (d mismatch) isAboutTheEnd() bool {
	switch d.Path {
	case "fields/offset", "fields/maxOffset", "fields/nextBeginOffset", "remark":
		return true
	case "code":
		return !compare.IsError(d.got) && d.got.Code != protocol.PullOffsetMoved
	}
	return d.inBody() && d.Want == compare.Absent && strings.Count(d.Path, "/") <= 1
}

// relayedAmongGaps covers a queue whose earlier messages the capture lacks. Its offsets
// close up over all that is neither a send nor an arrival, though the replay's broker relays its strays.
func (p *player) relayedAmongGaps(d mismatch) string {
	isSent := d.stored != nil && !d.stored.deferred
	if d.queue == nil || d.queue.whole || !d.queue.strays || !p.relaysTo(d.exchange) || (isSent && d.Path != "fields/queueOffset") || (!isSent && !d.reaches(messages)) {
		return ""
	}
	if _, ordered := d.seen(); (!ordered && !isSent) || d.isWithinOneMessage() {
		return ""
	}
	return fmt.Sprintf("the broker delivers waiting messages to %s, among others from before the capture", quoted(d.topic))
}

// isTimer reports whether a send goes to the timer topic.
func (x *exchange) isTimer() bool {
	if x.stored == nil || !x.stored.deferred {
		return false
	}
	p := x.sentProperties()[0]
	level, _ := strconv.Atoi(string(p.Get(message.PropDelayLevel)))
	return level == 0 && string(p.Get(message.PropTransaction)) != "true"
}

// timerOffset returns the place in the timer topic that a send should be told. Once
// something has been popped, a broker keeps records of its own there, as many as it
// sees fit. Any offset after the last send's is then right.
func (r *rewriter) timerOffset(captured int64, got *protocol.Frame) int64 {
	if got == nil || !r.popped {
		return captured
	}
	offset, _ := number(got, "queueOffset")
	return max(offset, r.nextTimer)
}

func (r *rewriter) noteTimerTopic(x *exchange, got *protocol.Frame) {
	r.popped = r.popped || (x.code() == protocol.PopMessage && x.succeeded())
	if got != nil && x.isTimer() {
		offset, _ := number(got, "queueOffset")
		r.nextTimer = offset + 1
	}
}

// wasRelayed reports whether a record is in its queue by the broker's doing.
func wasRelayed(r *message.Record) bool {
	return r.Properties.Get(message.PropRealTopic) != nil || r.Properties.Get(message.PropPopHandle) != nil || r.Properties.Get(firstPopTime) != nil ||
		r.SysFlag.Transaction() == message.Committed || strings.HasPrefix(r.Topic, message.DeadLetterPrefix)
}
