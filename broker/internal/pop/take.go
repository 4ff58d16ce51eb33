package pop

// What consumers ask for: to take messages, to look at them, and to acknowledge them.

import (
	"math/rand/v2"

	"github.com/goddard-mq/goddard/broker/internal/filter"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/reader"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// fullReply is the size at which a reply takes from no more queues, so that it fits a frame.
const fullReply = 4 << 20

// Request is a pop, a peek or a notification. A peek has only Key, Queue and MaxCount,
// and a notification only Key, Queue, Ordered and AttemptID.
type Request struct {
	offsets.Key
	Queue           int32 // negative for all of the topic's
	MaxCount        int32
	InvisibleMillis int64
	// FromFirst starts a new group at a queue's first message, and not at its last.
	FromFirst bool
	Ordered   bool
	AttemptID string // the same when a client repeats an ordered pop
}

// Result is what a pop or a peek has found. A peek sets only Records, Count and Rest.
type Result struct {
	Records store.Records
	Count   int
	Rest    int64 // messages that are still to be popped

	// A client makes each message's Handle from these, and from Queues.
	PopTime, InvisibleMillis int64
	ReviveQueue              int32        // OrderedQueue for an ordered pop
	Queues                   []Taken      // in the order of Records
	OrderCounts              []OrderCount // one for each of Queues, if the pop is ordered
}

// Taken is what a pop took from one queue.
type Taken struct {
	RetryMark int // 0 for the topic itself, and 1 or 2 for that version of its retry topic
	Queue     int32
	Start     int64 // where the read began, which a filter may leave before the first offset
	Offsets   []int64
}

// OrderCount says how often the messages that an ordered pop took from one queue had
// been popped before.
type OrderCount struct {
	RetryMark int
	Queue     int32
	Repeats   []Repeat // by offset
	Least     int32    // of all the messages, so 0 if one is new
}

// Repeat is a message that earlier pops have taken, and how many did.
type Repeat struct {
	Offset int64
	Times  int32
}

// sources lists the queues that a request reads, from a random one on so that none starves.
// Unlike on Java, an ordered pop reads the retry topics too, which have what failed before
// its group became ordered.
func (p *Pops) sources(req *Request) []Place {
	key, s := req.Key, p.cfg.Settings
	all := func(name string) (places []Place) {
		topic, exists := p.cfg.Topics.Get(name)
		queues := topic.ReadQueues
		if exists && name != req.Topic { // messages return to queue 0, whatever was done to their retry topic
			queues = max(queues, 1)
		}
		first := rand.Int32N(max(queues, 1))
		for i := range queues {
			places = append(places, Place{offsets.Key{Topic: name, Group: req.Group}, (first + i) % queues})
		}
		return places
	}
	own := []Place{{key, req.Queue}}
	if req.Queue < 0 {
		own = all(req.Topic)
	}
	// Unlike Java, turning enableRetryTopicV2 off strands nothing.
	retries := all(RetryTopic(key, true))
	if !s.EnableRetryTopicV2 || s.RetrieveMessageFromPopRetryTopicV1 {
		retries = append(all(RetryTopic(key, false)), retries...)
	}
	if req.Ordered || rand.IntN(100) < s.PopFromRetryProbability {
		return append(retries, own...)
	}
	return append(own, retries...)
}

func (p *Pops) read(at Place, from int64, count int, wanted *filter.Filter) (records store.Records, found store.ReadResult, err error) {
	found, err = p.cfg.Reader.Read(&records, reader.Request{
		Queue: at.queueID(), Offset: from, MaxCount: count, Filter: wanted, Keep: p.PredicateWith(at.Key, wanted.Predicate()),
	})
	return records, found, err
}

// queueRead is what a pop read from one queue.
type queueRead struct {
	Place
	start, next int64
	records     store.Records
}

// readQueues reads for a pop, and moves the group only past messages that it does not
// want. A queue that fails is left out, unless nothing else is found.
func (p *Pops) readQueues(req *Request, wanted *filter.Filter, result *Result) (reads []queueRead, failure error) {
	size, joined := 0, false
	for _, at := range p.sources(req) {
		from, end, isNew, err := p.begin(at, req)
		joined = joined || isNew
		if err != nil {
			failure = err
			continue
		}
		if from >= end || (req.Ordered && p.orders.blocked(at, req.AttemptID)) {
			continue
		}
		if result.Count >= int(req.MaxCount) || size >= fullReply {
			result.Rest += end - from
			continue
		}
		records, found, err := p.read(at, from, int(req.MaxCount)-result.Count, wanted)
		for passed := 0; relay.IsDamage(err) && passed < MaxCount; passed++ {
			p.skip(at.Key, skips.Damaged, 1, "queue", at.Queue, "offset", found.Next, "error", err)
			_ = p.cfg.Offsets.Advance(at.Key, at.Queue, from, found.Next+1) // it has its entry
			from = found.Next + 1
			records, found, err = p.read(at, from, int(req.MaxCount)-result.Count, wanted)
		}
		if err != nil {
			p.cfg.Log.Error("a pop failed", "topic", at.Topic, "queue", at.Queue, "offset", from, "error", err)
			failure = err
			continue
		}
		result.Rest += found.Max - found.Next
		if found.Count == 0 {
			_ = p.cfg.Offsets.Advance(at.Key, at.Queue, from, found.Next) // it has its entry
			continue
		}
		reads = append(reads, queueRead{at, from, found.Next, records})
		result.Count, size = result.Count+found.Count, size+records.Len()
	}
	if joined {
		p.saveStart(req.Key)
	}
	if len(reads) > 0 {
		return reads, nil
	}
	return nil, failure
}

// Take pops up to req.MaxCount messages, which is from 1 to MaxCount.
func (p *Pops) Take(req *Request, wanted *filter.Filter) (result Result, err error) {
	defer p.lock(req.Group)()
	if p.following.Load() { // the role has changed since the pop was admitted
		return result, protocol.Errorf(protocol.ServiceNotAvailable, "this broker is no longer the master")
	}
	reads, err := p.readQueues(req, wanted, &result)
	if err != nil {
		return result, err
	}
	result.PopTime, result.InvisibleMillis, result.ReviveQueue = p.cfg.wall(), req.InvisibleMillis, OrderedQueue
	if !req.Ordered {
		result.ReviveQueue = int32((p.nextReviveQueue.Add(1) - 1) % uint32(p.ledger.width()))
		if err := p.checkpoint(reads, &result); err != nil {
			return result, err
		}
	}
	p.countPopped(req.Topic, reads)
	for _, taken := range reads {
		handle := Handle{taken.Key, taken.Queue, taken.start, result.PopTime, req.InvisibleMillis, result.ReviveQueue}
		popped := taken.records.QueueOffsets()
		if req.Ordered {
			result.OrderCounts = append(result.OrderCounts, p.orders.begin(&handle, req.AttemptID, popped))
		}
		result.Queues = append(result.Queues, Taken{retrytopic.Version(taken.Topic), taken.Queue, taken.start, popped})
		if taken.Topic != req.Topic && !p.cfg.Settings.PopResponseReturnActualRetryTopic {
			if err := p.showAsOrigin(&taken.records, req.Topic, &handle); err != nil {
				return result, err
			}
		}
		result.Records.Append(&taken.records)
	}
	return result, nil
}

// checkpoint records an unordered pop, and only then moves the group past it.
func (p *Pops) checkpoint(reads []queueRead, result *Result) (err error) {
	if len(reads) == 0 {
		return nil
	}
	bodies := make([]*checkpointBody, len(reads))
	for i, taken := range reads {
		bodies[i] = &checkpointBody{
			subject:   subject{Topic: taken.Topic, Group: taken.Group, Queue: taken.Queue, Start: taken.start, BrokerName: p.cfg.Settings.BrokerName},
			Invisible: result.InvisibleMillis, Count: int32(taken.records.Count()),
		}
		for _, offset := range taken.records.QueueOffsets() {
			bodies[i].Distances = append(bodies[i].Distances, int32(offset-taken.start))
		}
	}
	result.PopTime, err = p.ledger.begin(result.ReviveQueue, result.PopTime, bodies)
	if err != nil {
		return err
	}
	for _, taken := range reads {
		_ = p.cfg.Offsets.Advance(taken.Key, taken.Queue, taken.start, taken.next) // it has its entry
	}
	return nil
}

// showAsOrigin shows revived messages under their first topic. Each carries its
// handle, since the client can no longer tell where it is stored.
func (p *Pops) showAsOrigin(records *store.Records, topic string, handle *Handle) error {
	return records.Change(func(r *message.Record) {
		marked := r.Properties.With(message.PropPopHandle, handle.text(p.cfg.Settings.BrokerName, r.QueueOffset))
		if len(marked) <= message.MaxProperties {
			r.Topic, r.Properties = topic, marked
		}
	})
}

// Peek returns what a pop would take, and changes nothing. Its Rest counts those too.
func (p *Pops) Peek(req *Request) (result Result, err error) {
	for _, at := range p.sources(req) {
		_, from, end := p.position(at)
		waiting := end - from
		foreign, from := p.Foreign(at.Key, at.Queue, from)
		result.Rest += waiting - foreign
		if from >= end || result.Count >= int(req.MaxCount) || result.Records.Len() >= fullReply {
			continue
		}
		records, found, err := p.read(at, from, int(req.MaxCount)-result.Count, nil)
		if err != nil {
			return result, err
		}
		result.Records.Append(&records)
		result.Count += found.Count
	}
	return result, nil
}

// Ready reports whether a pop may find something. As in Java, only the tags of a
// short backlog are looked at, and none in a retry topic.
func (p *Pops) Ready(req *Request, tags *filter.Filter) bool {
	for _, at := range p.sources(req) {
		_, from, end := p.position(at)
		if from == end || (req.Ordered && p.orders.blocked(at, req.AttemptID)) {
			continue
		}
		wanted := tags
		if at.Topic != req.Topic || end-from >= int64(p.cfg.Settings.MaxMessageFilterNumForNotification) {
			wanted = nil
		}
		if wanted == nil && retrytopic.Version(at.Topic) == 0 {
			return true
		}
		if _, found, err := p.read(at, from, 1, wanted); err != nil || found.Count > 0 || found.Next < end {
			return true
		}
	}
	return false
}

// Ack says that messages of a pop are done with.
func (p *Pops) Ack(h *Handle, acked []int64) error {
	if h.ReviveQueue != OrderedQueue {
		return p.ledger.ack(h, acked)
	}
	defer p.lock(h.Group)()
	for _, offset := range acked {
		if err := p.orders.ack(h, offset); err != nil {
			return err
		}
	}
	return nil
}

// Change hides one message for some milliseconds from now, and returns its new handle.
func (p *Pops) Change(h *Handle, offset, invisible int64, suspend bool) (Handle, error) {
	if h.PopTime == 0 { // an ordered pop's, from a change after its message was acknowledged
		return Handle{}, nil
	}
	if h.ReviveQueue != OrderedQueue {
		return p.ledger.change(h, offset, invisible, suspend)
	}
	defer p.lock(h.Group)()
	return p.orders.change(h, offset, invisible), nil
}
