package capture

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/queue"
)

// A request waits for its reply.
type request struct {
	event  *Event
	stream *stream
	from   int
	key    int32 // its opaque, or its gRPC stream
	link   queue.Link[*request]
}

// pair reports a frame. Each side numbers its own requests, so a reply is looked
// up among those of the other.
func (s *stream) pair(from int, e *Event) {
	f, d := e.Frame, &s.sides[from]
	if f.IsResponse() {
		if q := s.sides[1-from].requests[f.Opaque]; q != nil {
			e.Request = q.event
			q.remove()
		}
	}
	e.DLedger = readDLedger(e)
	if f.IsResponse() || f.IsOneWay() {
		s.emit(from, e)
		return
	}
	if earlier := d.requests[f.Opaque]; earlier != nil {
		earlier.abandon(e.Time, Repeated)
	}
	s.emit(from, e)
	s.await(from, f.Opaque, e)
}

func (s *stream) await(from int, key int32, e *Event) {
	d := &s.sides[from]
	if d.requests == nil {
		d.requests = map[int32]*request{}
	}
	q := &request{event: e, stream: s, from: from, key: key}
	q.link.Item, d.requests[key] = q, q
	s.r.requests.Push(&q.link)
	s.r.pending += e.weight()
}

func (q *request) remove() {
	delete(q.stream.sides[q.from].requests, q.key)
	q.link.Remove()
	q.stream.r.pending -= q.event.weight()
}

func (q *request) abandon(at time.Time, why Reason) {
	q.remove()
	s := q.stream
	s.emit(q.from, &Event{Kind: Unanswered, Time: at, Request: q.event, Why: why, Dropped: s.done && s.closer == 1-q.from})
}

func (r *Reader) expireRequests() {
	for k := r.requests.First(); k != nil; k = r.requests.First() {
		switch q := k.Item; {
		case r.pending > r.limits.pending:
			q.abandon(q.stream.flow.Clock(r.now), OverLimit)
		case r.now.Sub(q.event.Time) > replyWait && q.stream.flow.Held == 0:
			q.abandon(q.stream.flow.Clock(r.now), TimedOut)
		default:
			return
		}
	}
}

func (s *stream) abandonRequests(at time.Time, why Reason) {
	for from := range s.sides {
		byAge := func(a, b *request) int { return cmp.Compare(a.event.order, b.event.order) }
		for _, q := range slices.SortedFunc(maps.Values(s.sides[from].requests), byAge) {
			q.abandon(at, why)
		}
		s.sides[from].requests = nil
	}
}
