package replay

import (
	"cmp"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
)

// timeFields are those in which a request gives a time on the broker's clock.
var timeFields = [...]string{"timestamp", "beginTimestamp", "endTimestamp"}

// A clock moves captured times to the replay's, in Unix milliseconds, for one
// topic. A replay is faster than its capture, so there is no one amount to move
// them by: a time between two messages must stay between them.
type clock struct {
	// anchors pair the store times of the topic's messages, in order.
	anchors []anchor
	// lastCaptured and lastReplayed are when the latest send was made.
	lastCaptured, lastReplayed time.Time
}

// An anchor gives the range in which the replay stored what was stored at captured.
type anchor struct{ captured, from, to int64 }

// clocks returns one for each topic in which the capture looks something up by time.
func (s *script) clocks(b *server) map[string]*clock {
	clocks := map[string]*clock{}
	for _, x := range s.exchanges {
		if x.code() == 0 || x.conn.server != b {
			continue
		}
		for _, key := range timeFields {
			if at, _ := number(x.request.Frame, key); isTime(at) {
				clocks[x.topic] = new(clock)
			}
		}
	}
	return clocks
}

// isTime tells a reading of a clock from 0, -1 or the largest number.
func isTime(millis int64) bool { return millis > 1e12 && millis < 1e13 }

// spacing is how long a send must wait for its message to have a time of its own.
func (c *clock) spacing(x *exchange) time.Duration {
	const enough = 10 * time.Millisecond
	return time.Until(c.lastReplayed.Add(min(x.began.Sub(c.lastCaptured), enough)))
}

func (c *clock) learnSend(x *exchange, got compare.Half) {
	c.lastCaptured, c.lastReplayed = x.began, got.Ended
	captured := cmp.Or(x.stored.storeTime, x.ended.Add(x.conn.server.ahead).UnixMilli())
	if i, found := c.find(captured); found {
		c.anchors[i].to = got.Ended.UnixMilli()
	} else {
		c.anchors = slices.Insert(c.anchors, i, anchor{captured, got.Began.UnixMilli(), got.Ended.UnixMilli()})
	}
}

// learnRecords narrows the anchors of messages that both sides have read back.
func (c *clock) learnRecords(x *exchange, got *protocol.Frame) {
	captured, replayed := records(x.code(), x.reply.Frame), records(x.code(), got)
	last := -1
	for n := range min(len(captured), len(replayed)) {
		if i, found := c.find(captured[n].StoreTime()); found {
			if c.anchors[i].to = replayed[n].StoreTime(); i != last {
				c.anchors[i].from, last = replayed[n].StoreTime(), i
			}
		}
	}
}

func (c *clock) find(captured int64) (int, bool) {
	return slices.BinarySearchFunc(c.anchors, captured, func(a anchor, at int64) int { return cmp.Compare(a.captured, at) })
}

// shift moves a time that begins or ends a range. now is the captured time of this moment.
func (c *clock) shift(at int64, ends bool, now time.Time) int64 {
	if !isTime(at) {
		return at
	}
	present := anchor{now.UnixMilli(), time.Now().UnixMilli(), 0}
	i, found := c.find(at)
	switch {
	case found && ends:
		return c.anchors[i].to
	case found:
		return c.anchors[i].from
	case at >= present.captured || len(c.anchors) == 0:
		return present.from + at - present.captured
	case i == 0:
		return c.anchors[0].from + at - c.anchors[0].captured
	}
	before, after := c.anchors[i-1], present
	if i < len(c.anchors) {
		after = c.anchors[i]
	}
	share := float64(at-before.captured) / float64(after.captured-before.captured)
	between := before.to + int64(share*float64(after.from-before.to))
	return max(before.to+1, min(between, after.from-1))
}
