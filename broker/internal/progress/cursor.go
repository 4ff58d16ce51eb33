package progress

import (
	"slices"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/skips"
)

// The starts that are not offsets.
const (
	// undecided is for a queue that had messages when the group joined.
	undecided = -1
	// choosing is undecided, once the group has been told to choose for itself.
	choosing = -2
)

// maxSpans limits a cursor's spans. Beyond it the lowest gap counts as read.
const maxSpans = 16

// span is the offsets from one up to, and not including, another.
type span struct{ from, to int64 }

// cursor is a reader's state in one queue.
type cursor struct {
	// These two are in the journal.
	start int64  // where the group begins without an offset
	stale *stale // nil unless the queue was deleted under the group

	// Everything below accounted, and in ahead, has been handed out or counted.
	accounted int64
	ahead     []span // in order, with a gap before each

	// Offsets from doubted on are in doubt, unless it is 0. After a sound pull only
	// commits are, until doubtEnds, since a member that lost the queue commits late.
	doubted      int64
	doubtEnds    time.Time
	hasRequested bool // the group has asked for its offset or pulled since this broker became master
}

// top returns the offset after the furthest that is accounted for.
func (c *cursor) top() int64 {
	if len(c.ahead) > 0 {
		return c.ahead[len(c.ahead)-1].to
	}
	return c.accounted
}

// account adds a span to what is accounted for.
func (c *cursor) account(s span) {
	if s.to <= max(s.from, c.accounted) {
		return
	}
	if s.from <= c.accounted && len(c.ahead) == 0 {
		c.accounted = s.to
		return
	}
	c.ahead = slices.DeleteFunc(c.ahead, func(other span) bool {
		touches := other.from <= s.to && s.from <= other.to
		if touches {
			s = span{min(s.from, other.from), max(s.to, other.to)}
		}
		return touches
	})
	at := slices.IndexFunc(c.ahead, func(other span) bool { return other.from > s.from })
	if at < 0 {
		at = len(c.ahead)
	}
	c.ahead = slices.Insert(c.ahead, at, s)
	if c.ahead[0].from <= c.accounted || len(c.ahead) > maxSpans {
		c.accounted = c.ahead[0].to
		c.ahead = slices.Delete(c.ahead, 0, 1)
	}
}

// pass accounts for everything below an offset, and returns what was not yet.
func (c *cursor) pass(to int64) (gaps []span) {
	from := c.accounted
	for _, s := range c.ahead {
		if from < to {
			gaps = append(gaps, span{from, min(s.from, to)})
		}
		from = s.to
	}
	if from < to {
		gaps = append(gaps, span{from, to})
	}
	c.account(span{0, to})
	return gaps
}

// place is a reader in one queue, as it stands during one request.
type place struct {
	*cursor
	table      *Table
	reader     *reader
	id         int32
	first, end int64 // the queue's bounds
	committed  int64 // or -1
}

func (t *Table) place(r *reader, queue int32) place {
	p := place{cursor: t.cursor(r, queue), table: t, reader: r, id: queue}
	p.first, p.end = t.cfg.Store.Bounds(r.queue(queue))
	p.committed, _ = t.cfg.Offsets.Get(r.key, queue)
	if resume := p.resume(); resume >= 0 {
		p.account(span{0, min(resume, p.end)})
	}
	return p
}

// resume returns the committed offset or else the start, which may be undecided.
func (p place) resume() int64 {
	if p.committed >= 0 {
		return p.committed
	}
	return p.start
}

func (p place) decided() bool { return p.resume() >= 0 }

// skip moves the reader up to an offset, and reports what it passes unread.
func (p place) skip(to int64, reason skips.Reason) { p.report(p.pass(to), reason) }

func (p place) report(gaps []span, reason skips.Reason) {
	if !p.table.cfg.Master() {
		return
	}
	series := skips.Series{Topic: p.reader.key.Topic, Group: p.reader.key.Group, Reason: reason}
	for _, gap := range gaps {
		p.table.cfg.Skips.Add(series, gap.to-gap.from, "queue", p.id, "from", gap.from, "to", gap.to)
	}
}

// skipExpired is for a reader that comes to a queue whose front has gone.
func (p place) skipExpired() {
	if p.decided() {
		p.skip(p.first, skips.Expired)
	}
}

// trustInherited takes a client's word that its group has read up to an offset, as far
// as that can have happened before this broker became master.
func (p place) trustInherited(offset int64) {
	if offset > p.accounted {
		p.account(span{0, min(offset, p.table.inherited[p.reader.key.Topic][p.id])})
	}
}

// begin decides the start. chosen says that the group knew what it would miss.
func (p *place) begin(offset int64, chosen bool) {
	p.start = min(max(offset, p.first), p.end)
	p.account(span{0, p.first})
	if gaps := p.pass(p.start); chosen {
		p.report(gaps, skips.Start)
	}
	p.table.record(p.reader, p.id)
}
