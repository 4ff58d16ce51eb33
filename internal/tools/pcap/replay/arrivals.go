package replay

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// An arrival is a message that the captured broker relayed into a queue, for a request that
// is in the capture: a commit, a delayed send, a sending back or a pop. The replay's
// broker will relay it too, so its offset is no gap, although no send's reply gave it.
type arrival struct {
	queue  *queue
	offset int64
}

// A parcel names the messages that a broker has been asked to relay to one place.
type parcel struct {
	server *server
	// topic is a group's retry topic for its dead letters too.
	topic string
	// identity is the messages' unique key or, if their producer gave none, their checksum.
	identity string
}

func (x *exchange) identity() string {
	if key := x.sentProperties()[0].Get(message.PropUniqKey); key != nil {
		return string(key)
	}
	return checksum(x.request.Frame.Body)
}

// identities returns those that a record may have had when it was sent.
func identities(v message.View) [2]string {
	return [2]string{string(v.Properties().Get(message.PropUniqKey)), checksum(v.Body())}
}

func destination(topic string) string {
	if group, isDead := strings.CutPrefix(topic, message.DeadLetterPrefix); isDead {
		return message.RetryPrefix + group
	}
	return topic
}

// An arrivalFinder matches what a broker was asked to relay with what pulls then found.
type arrivalFinder struct {
	// waiting holds the requests whose messages no pull has shown yet.
	waiting map[parcel][]*exchange
	// open holds the half messages that have had no outcome, by unique key and by log offset.
	open map[logPlace]*exchange
	// checked holds the unique key of each copy of a half message that a check named.
	checked map[logPlace]string
	// read holds the identities of the records whose messages were sent in the capture.
	read map[logPlace]string
	// found holds the log offsets of the arrivals so far.
	found map[logPlace]bool
}

func (s *script) findArrivals() {
	f := arrivalFinder{map[parcel][]*exchange{}, map[logPlace]*exchange{}, map[logPlace]string{}, map[logPlace]string{}, map[logPlace]bool{}}
	for _, x := range s.exchanges {
		if x.fromServer() && x.request.Frame.Code == protocol.CheckTransactionState {
			offset, _ := number(x.request.Frame, "commitLogOffset")
			f.checked[logPlace{server: x.conn.server, logOffset: offset}] = x.field("msgId")
		}
	}
	for _, e := range s.inOrder() {
		if e.isReply {
			f.reply(e.exchange)
		} else if !e.failed() && e.skip == "" {
			f.request(e.exchange)
		}
	}
	strays := map[queueKey]bool{}
	for p, left := range f.waiting {
		if len(left) > 0 {
			strays[queueKey{server: p.server, topic: p.topic}] = true
		}
	}
	for key, q := range s.queues {
		slices.Sort(q.arrivals)
		q.strays = strays[queueKey{server: key.server, topic: destination(key.topic)}] || isBrokersOwn(key.topic)
	}
}

// isBrokersOwn reports whether a broker fills a topic as it sees fit.
func isBrokersOwn(topic string) bool {
	return laterTopic.MatchString(topic) || topic == message.ScheduleTopic || topic == message.AbandonedTopic
}

func (s *server) noteSent(x *exchange) {
	for _, properties := range x.sentProperties() {
		identity := string(properties.Get(message.PropUniqKey))
		if identity == "" {
			identity = checksum(x.request.Frame.Body)
		}
		s.sent[identity] = cmp.Or(s.sent[identity], x.began)
	}
}

// checksum stands for the body of a message that has no unique key.
func checksum(body []byte) string { return "CRC " + formatInt(int64(message.CRC(body))) }

func (f arrivalFinder) expect(x *exchange, topic, identity string) {
	p := parcel{x.conn.server, destination(topic), identity}
	f.waiting[p] = append(f.waiting[p], x)
}

func (f arrivalFinder) request(x *exchange) {
	b := x.conn.server
	switch code := x.code(); {
	case x.stored != nil && x.stored.count > 0:
		b.noteSent(x)
		if x.stored.placed {
			f.read[logPlace{server: b, logOffset: x.stored.logOffset}] = x.identity()
		}
		if x.isHalf() {
			f.open[logPlace{server: b, key: x.identity()}] = x
			f.open[logPlace{server: b, logOffset: x.stored.logOffset}] = x
		} else if x.stored.deferred {
			f.expect(x, x.queue.topic, x.identity())
		}
	case code == protocol.EndTransaction && !x.leavesOpen():
		offset, _ := number(x.request.Frame, "commitLogOffset")
		half := f.open[logPlace{server: b, logOffset: offset}]
		if key := cmp.Or(f.checked[logPlace{server: b, logOffset: offset}], x.field("msgId")); half == nil && key != "" {
			half = f.open[logPlace{server: b, key: key}]
		}
		if half == nil {
			return
		}
		delete(f.open, logPlace{server: b, key: half.identity()})
		delete(f.open, logPlace{server: b, logOffset: half.stored.logOffset})
		if outcome, _ := number(x.request.Frame, "commitOrRollback"); outcome == int64(message.Committed) {
			f.expect(x, half.topic, half.identity())
		}
	case code == protocol.ConsumerSendMsgBack:
		offset, _ := number(x.request.Frame, "offset")
		// Without an identity it matches no record, and stays a stray.
		f.expect(x, message.RetryPrefix+x.group, f.read[logPlace{server: b, logOffset: offset}])
	}
}

func (f arrivalFinder) reply(x *exchange) {
	b := x.conn.server
	for _, view := range records(x.code(), x.reply.Frame) {
		place, r := logPlace{server: b, logOffset: view.LogOffset()}, view.Record()
		for _, identity := range identities(view) {
			if b.sent[identity].IsZero() {
				continue
			}
			f.read[place] = identity
			p := parcel{b, destination(x.topic), identity}
			if len(f.waiting[p]) > 0 && isPull(x.code()) && x.queue != nil && wasRelayed(&r) && !f.found[place] && !x.queue.covers(r.QueueOffset, r.QueueOffset+1) {
				by := f.waiting[p][0]
				if by.code() != protocol.PopMessage { // which may have many
					by.arrival = &arrival{x.queue, r.QueueOffset}
				}
				if by.code() == protocol.EndTransaction {
					by.committed = &stored{x: by, placed: true, logOffset: r.LogOffset}
				}
				f.found[place], f.waiting[p] = true, f.waiting[p][1:]
				x.queue.arrivals = append(x.queue.arrivals, r.QueueOffset)
			}
			break
		}
		if x.code() == protocol.PopMessage { // It returns unless it is acknowledged.
			for _, retry := range x.popRetryTopics() {
				f.expect(x, retry, f.read[place])
			}
		}
		if f.read[place] == "" && x.queue != nil && x.topic == message.AbandonedTopic {
			x.queue.foreign = true
		}
	}
}

// isHalf reports whether a send begins a transaction.
func (x *exchange) isHalf() bool {
	return x.stored != nil && x.stored.deferred && string(x.sentProperties()[0].Get(message.PropTransaction)) == "true"
}

// arrivedBefore counts the arrivals below a captured offset.
func (q *queue) arrivedBefore(offset int64) int64 {
	i, _ := slices.BinarySearch(q.arrivals, offset)
	return int64(i)
}

// unaccounted counts the offsets in a range that neither a send nor an arrival has.
func (q *queue) unaccounted(from, to int64) int64 {
	if from >= to {
		return 0
	}
	left := to - from - (q.arrivedBefore(to) - q.arrivedBefore(from))
	for i := q.from(from); i < len(q.sends) && q.sends[i].offset < to; i++ {
		left -= min(to, q.sends[i].end()) - max(from, q.sends[i].offset)
	}
	return max(left, 0)
}

// isWithinOneMessage reports whether a difference is in the content of a record that is
// the same message in both replies. No other message in the queue can account for that.
func (d mismatch) isWithinOneMessage() bool {
	i, inRecord := d.recordIndex()
	want, got := records(d.code(), d.want), records(d.code(), d.got)
	if !inRecord || i >= min(len(want), len(got)) || strings.HasSuffix(d.Path, "/queueOffset") {
		return false
	}
	key := want[i].Properties().Get(message.PropUniqKey)
	return key != nil && bytes.Equal(key, got[i].Properties().Get(message.PropUniqKey)) &&
		want[i].Record().ReconsumeTimes == got[i].Record().ReconsumeTimes
}

// recordIndex returns which of a reply's records a difference is inside.
func (d mismatch) recordIndex() (int, bool) {
	steps := strings.Split(d.Path, "/")
	if len(steps) < 3 || steps[0] != "body" {
		return 0, false
	}
	i, err := strconv.Atoi(steps[1])
	return i, err == nil && i >= 0
}
