package replay

import (
	"slices"

	"github.com/goddard-mq/goddard/protocol"
)

// A request that a server never answered may or may not have taken effect, and one that it
// did answer may have been lost with it. For a send, the offsets that follow tell which. The
// replay leaves out the sends that did not last, so that its queues stay those of the capture.

// isInDoubt reports whether a request wanted a reply, and the capture has none that says what became of it.
func (x *exchange) isInDoubt() bool {
	return x.code() != 0 && x.reply == nil && !x.request.Frame.IsOneWay() && !x.staged
}

// findLostSends finds the acknowledged sends whose place in the log or in their queue was
// free again after an outage.
func (s *script) findLostSends() {
	logs := map[*server][]*stored{}
	lose := func(send *stored, found *exchange) {
		if !send.lost {
			send.lost, send.x.queue.cuts = true, append(send.x.queue.cuts, cut{send.offset, send.x.first, found.first})
			send.x.excuse = &excuse{cause: Outage, reason: "the captured broker lost the message in an outage, so it was not sent"}
		}
	}
	// Only the end of a log can be lost, so each search stops at the first send that is not.
	cutBack := func(list []*stored, x *exchange, isBeyond func(*stored) bool) []*stored {
		for len(list) > 0 {
			last := list[len(list)-1]
			if !last.lost && (!isBeyond(last) || !last.x.mayBeLostBy(x)) {
				break
			}
			lose(last, x)
			list = list[:len(list)-1]
		}
		return list
	}
	queues := map[*queue][]*stored{}
	for _, x := range s.exchanges {
		b, send := x.conn.server, x.stored
		if len(b.outages) == 0 {
			continue
		}
		if end, ok := x.seen(); ok {
			queues[x.queue] = cutBack(queues[x.queue], x, func(last *stored) bool { return last.offset >= end })
		}
		if send == nil || !send.placed {
			continue
		}
		logs[b] = append(cutBack(logs[b], x, func(last *stored) bool { return last.logOffset >= send.logOffset }), send)
		if !send.deferred {
			queues[x.queue] = append(queues[x.queue], send)
		}
	}
	for _, x := range s.exchanges {
		if x.stored != nil && x.stored.lost {
			x.stored = nil
		} else if end, ok := x.seen(); ok && slices.ContainsFunc(x.queue.cuts, func(c cut) bool { return c.hides(x, end) }) {
			x.excuse = &excuse{cause: Outage, reason: "it saw a message that the captured broker then lost in an outage", sent: true}
		}
	}
}

// mayBeLostBy reports whether an outage came between a send and a later request. One process
// that had both under way may store them in either order, whatever became of its replicas.
func (x *exchange) mayBeLostBy(later *exchange) bool {
	if x.last > later.first && (x.conn.mainAddr() == later.conn.mainAddr() || x.servedBy() == later.servedBy()) {
		return false
	}
	return later.conn.server.wasDownBetween(x.first, later.first)
}

// servedBy is the address of the broker that carried a request out. A former master
// passes sends on, and their ids name its successor.
func (x *exchange) servedBy() string {
	if x.stored != nil && x.stored.host.IsValid() {
		return x.stored.host.String()
	}
	return x.conn.mainAddr()
}

// A cut is a lost message's offset, with the events of its send and of the proof of its loss.
type cut struct{ offset, sent, found int64 }

func (c cut) hides(x *exchange, end int64) bool {
	return end > c.offset && x.last > c.sent && x.first < c.found && !x.conn.server.wasDownBetween(c.sent, x.first)
}

// findUnstoredSends leaves out each send in doubt that no pull has shown, if later replies
// leave no offset of its queue for it.
func (s *script) findUnstoredSends() {
	type evidence struct {
		// end is the furthest that the queue was seen to reach, and last the latest event of such a sighting.
		end, last int64
		// floor is where it was known to end before the first send in doubt.
		floor    int64
		doubtful []*exchange
	}
	all := map[*queue]*evidence{}
	for _, x := range s.exchanges {
		if x.queue == nil {
			continue
		}
		if all[x.queue] == nil {
			all[x.queue] = new(evidence)
		}
		e := all[x.queue]
		end, ok := x.seen()
		if send := x.stored; send != nil && !send.deferred && send.placed {
			end, ok = send.end(), x.reply != nil
		} else if send != nil && !send.deferred && x.isInDoubt() {
			e.doubtful = append(e.doubtful, x)
		}
		if ok {
			e.end, e.last = max(e.end, end), max(e.last, x.last)
			if len(e.doubtful) == 0 && !x.mayWait() {
				e.floor = e.end
			}
		}
	}
	for q, e := range all {
		// Offsets below a queue's first send may be from before the capture.
		if e.floor == 0 && len(q.sends) > 0 && !q.whole {
			e.floor = max(0, q.sends[0].offset-int64(len(e.doubtful)))
		}
		free := q.unaccounted(e.floor, e.end)
		for _, x := range e.doubtful {
			if x.stored.count <= free {
				free -= x.stored.count
			} else if x.first < e.last {
				x.stored, x.skip = nil, "sends that the captured broker did not store, and had not refused"
			}
		}
	}
}

// undecided covers a row of a table that an unanswered request may or may not have changed.
func (p *player) undecided(d mismatch) string {
	for _, read := range d.reads {
		if read.table != topics && read.table != groups && read.table != routes && read.table != kv && read.table != modes {
			continue
		}
		for _, row := range read.rows() {
			for _, c := range p.doubted[row] {
				if d.concerns(read, c) && (d.Path != "code" || d.captureLacks() || d.replayLacks()) {
					return "the capture does not show whether the server carried out " + c.by.String()
				}
			}
		}
	}
	return ""
}

// maxDoubted limits the changes in doubt that are kept for a row, the oldest going first.
const maxDoubted = 256

// noteDoubt follows which rows were last changed by a request in doubt.
func (p *player) noteDoubt(x *exchange) {
	for _, c := range x.writes {
		for _, row := range c.rows() {
			list := slices.DeleteFunc(p.doubted[row], func(earlier change) bool { return earlier.name == c.name && c.table != modes })
			if x.isInDoubt() && x.code() != protocol.Heartbeat && !isSend(x.code()) {
				list = append(list[max(0, len(list)+1-maxDoubted):], c)
			}
			if len(list) > 0 {
				p.doubted[row] = list
			} else {
				delete(p.doubted, row)
			}
		}
	}
}
