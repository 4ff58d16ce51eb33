package replay

import (
	"cmp"
	"net/netip"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

type queueKey struct {
	server *server
	topic  string
	id     int64
	// life counts the topic's deletions, each of which starts its offsets again.
	life int
}

// A queue relates the captured offsets of one queue to the replay's.
type queue struct {
	topic string
	id    int64
	// whole says that the capture accounts for every message from offset 0. In any
	// other queue there are gaps: messages from before, or from clients out of view.
	whole bool
	// sends are those whose place is known, in the order of their offsets.
	sends []*stored
	// arrivals are the offsets of the messages that the broker relayed, in order. strays says
	// that it may have relayed others too, whose offsets no pull has shown.
	arrivals []int64
	strays   bool
	// cuts are the messages that the captured broker lost.
	cuts []cut
	// foreign says that a pull found a message which a client sent out of view.
	foreign bool
	// sightings are the captured replies that showed the queue to have grown.
	sightings []seenEnd

	// start and end are the replay's offsets before the first send and after the latest.
	start, end int64
	// played counts the replay's sends.
	played int
	// stalled says that the replay lacks a message here, so waiting for more is vain.
	stalled bool
	// overtaken says that a delayed message has another place here than in the capture.
	overtaken bool
}

// A stored is what one send added to the log.
type stored struct {
	x        *exchange
	count    int64
	deferred bool
	// placed says that a reply or a pull has told offset and logOffset.
	placed            bool
	offset, logOffset int64
	// host is the broker's address in the reply's message id.
	host netip.AddrPort
	// storeTime is 0 unless a record has told it.
	storeTime int64
	position  position
	// seenAt is the first event that shows it in its queue, or 0.
	seenAt int64
	// earlierTry is the last send of the same message to the same queue, if neither had a reply.
	earlierTry *stored
	// lost says that the captured broker lost it in an outage.
	lost bool

	// replayed is its offset in the replay, once done is set.
	replayed int64
	done     bool
}

func (s *stored) end() int64 { return s.offset + s.count }

// firstUnplaced returns the earliest try that no record has been matched with, or else this one.
func (s *stored) firstUnplaced() *stored {
	first := s
	for try := s; try != nil; try = try.earlierTry {
		if !try.placed {
			first = try
		}
	}
	return first
}

// A logPlace names a message on a broker, by its log offset or its unique key.
type logPlace struct {
	server    *server
	logOffset int64
	key       string
	// queue tells apart the tries of one message, if key is set.
	queue int64
}

func (s *script) fillQueues() {
	lives, sends := map[queueKey]int{}, map[logPlace]*stored{}
	for _, x := range s.exchanges {
		code, topic := x.code(), queueKey{server: x.conn.server, topic: x.topic}
		if code == protocol.DeleteTopicInBroker && x.succeeded() {
			lives[topic]++
		}
		if code == 0 || x.topic == "" {
			continue
		}
		id, ok := number(x.request.Frame, sendField(code, "queueId", "e"))
		if isSend(code) && id < 0 && x.succeeded() {
			id, ok = number(x.reply.Frame, "queueId")
		}
		if !ok || id < 0 {
			continue
		}
		key := queueKey{x.conn.server, x.topic, id, lives[topic]}
		if dead := x.deadLetterTopic(); dead != "" {
			key = queueKey{x.conn.server, dead, 0, lives[queueKey{server: x.conn.server, topic: dead}]}
		}
		if s.queues[key] == nil {
			s.queues[key] = &queue{topic: key.topic, id: key.id}
		}
		if x.queue = s.queues[key]; isSend(code) && !x.failed() && x.skip == "" {
			x.noteSend(sends)
		}
	}
	s.readRecords(sends)
	s.findLostSends()
	for _, x := range s.exchanges {
		if x.stored != nil && x.stored.placed && !x.stored.deferred {
			x.queue.sends = append(x.queue.sends, x.stored)
		}
	}
	for _, q := range s.queues {
		slices.SortStableFunc(q.sends, func(a, b *stored) int { return cmp.Compare(a.logOffset, b.logOffset) })
		q.closeFalseGaps()
	}
	s.findArrivals()
	for key, q := range s.queues {
		h := key.server.topics[key.topic]
		fromZero := h != nil && h.origin == defined && q.unaccounted(0, 1) == 0
		q.whole = key.server.blank || (!q.foreign && !key.server.lossy && (key.server.isNew(h) || key.life > 0 || fromZero))
	}
	s.findUnstoredSends()
}

// deadLetterTopic returns where a send to a retry topic goes, if it has had all its tries.
func (x *exchange) deadLetterTopic() string {
	const usualTries = 16
	var h header.Send
	group, isRetry := strings.CutPrefix(x.topic, message.RetryPrefix)
	if !isRetry || !isSend(x.code()) || h.Scan(x.code(), x.request.Frame.Fields) != nil {
		return ""
	}
	most := int32(usualTries)
	if h.MaxReconsumeTimes.Set && x.request.Frame.Version >= protocol.V3_4_9 {
		most = h.MaxReconsumeTimes.Value
	}
	if h.ReconsumeTimes <= most {
		return ""
	}
	return message.DeadLetterPrefix + group
}

func (x *exchange) noteSend(sends map[logPlace]*stored) {
	properties := x.sentProperties()
	x.stored = &stored{x: x, count: int64(len(properties)), deferred: slices.ContainsFunc(properties, isDeferred)}
	if x.queue.topic != x.topic { // A dead letter does not wait.
		x.stored.deferred = false
	}
	if x.reply == nil {
		if len(properties) > 0 && len(properties[0].Get(message.PropUniqKey)) > 0 {
			place := logPlace{server: x.conn.server, key: string(properties[0].Get(message.PropUniqKey)), queue: x.queue.id}
			x.stored.earlierTry, sends[place] = sends[place], x.stored
		}
		return
	}
	for text := range strings.SplitSeq(x.reply.Frame.Fields.Get("msgId"), ",") {
		if id, err := message.ParseOffsetID(text); err == nil {
			sends[logPlace{server: x.conn.server, logOffset: id.LogOffset}] = x.stored
			if !x.stored.placed {
				x.stored.logOffset, x.stored.host = id.LogOffset, id.Host
				x.stored.offset, x.stored.placed = number(x.reply.Frame, "queueOffset")
			}
		}
	}
}

// readRecords learns from the messages that were read back: where one-way sends
// went, what the broker's clock said, and which address it took a client to have.
func (s *script) readRecords(sends map[logPlace]*stored) {
	errs := map[*server][]time.Duration{}
	for _, x := range s.exchanges {
		if x.reply == nil {
			continue
		}
		for _, view := range records(x.code(), x.reply.Frame) {
			b, r := x.conn.server, view.Record()
			send := sends[logPlace{server: b, logOffset: r.LogOffset}]
			if key := r.Properties.Get(message.PropUniqKey); send == nil && len(key) > 0 {
				if send = sends[logPlace{server: b, key: string(key), queue: int64(r.Queue)}].firstUnplaced(); send != nil && send.count == 1 && !send.deferred {
					sends[logPlace{server: b, logOffset: r.LogOffset}] = send
				}
			}
			if send == nil || send.x.queue.topic != r.Topic {
				if x.queue != nil && !wasRelayed(&r) {
					x.queue.foreign = true
				}
				continue
			}
			if !send.placed && !send.deferred {
				send.placed, send.offset, send.logOffset = true, r.QueueOffset, r.LogOffset
			}
			if r.BornHost.Addr() != send.x.conn.Client.Addr() {
				send.x.conn.aliases[r.BornHost.String()] = true
			}
			if send.storeTime == 0 && !send.deferred {
				send.storeTime = r.StoreTime
				if send.x.reply != nil {
					at := time.UnixMilli(r.StoreTime)
					errs[b] = append(errs[b], max(at.Sub(send.x.ended), 0)+min(at.Add(time.Millisecond).Sub(send.x.began), 0))
				}
			}
		}
	}
	for b, list := range errs {
		slices.Sort(list)
		b.ahead = list[len(list)/2]
	}
}

// closeFalseGaps corrects an offset that cannot be true, as it leaves out more
// messages than the log has room for, or goes back. Its reply will then differ.
func (q *queue) closeFalseGaps() {
	var end, logEnd int64
	for _, s := range q.sends {
		if gap := s.offset - end; gap < 0 || gap > (s.logOffset-logEnd)/message.MinSize {
			s.offset = end
		}
		end, logEnd = s.end(), s.logOffset+s.count*message.MinSize+int64(len(s.x.request.Frame.Body))/2
	}
}

// from returns the index of the first send that ends after an offset.
func (q *queue) from(offset int64) int {
	return sort.Search(len(q.sends), func(i int) bool { return q.sends[i].end() > offset })
}

// noteSeen records that the captured queue had its messages up to end by an event.
func (q *queue) noteSeen(end, event int64) {
	for _, s := range slices.Backward(q.sends[:q.from(end)]) {
		if s.seenAt != 0 && s.seenAt <= event {
			break
		}
		s.seenAt = event
	}
}

// covers reports whether the captured sends account for all offsets in a range.
func (q *queue) covers(from, to int64) bool {
	for i := q.from(from); from < to; i++ {
		if i == len(q.sends) || q.sends[i].offset > from {
			return false
		}
		from = q.sends[i].end()
	}
	return true
}

// translate returns the replay's offset for a captured one. A gap has no length there.
func (q *queue) translate(offset int64) int64 {
	if offset < 0 {
		return offset
	}
	if q.whole {
		return q.start + offset
	}
	if i := q.from(offset); i < len(q.sends) && q.sends[i].done {
		return q.sends[i].replayed + max(0, offset-q.sends[i].offset) + q.arrivedBefore(offset)
	}
	return q.end + q.arrivedBefore(offset)
}

// advance notes that the replay has stored a send.
func (q *queue) advance(s *stored) {
	s.replayed, s.done = q.end, true
	if !s.deferred {
		q.end += s.count
		q.played++
	}
}
