package broker

// Counting. The send and pull paths add to meters once for each run of a batch and
// once for each pull, and allocate nothing. runtime.go and metrics.go report it all.

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/reader"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// A processor is a sort of request to which Java gives a thread pool.
type processor uint8

const (
	forSends processor = iota
	forPulls
	forLitePulls
	forAcks
	forQueries
	forTransactions
	forHeartbeats
	forClients
	forConsumers
	forReplies
	forAdmin
	processors
)

func processorOf(code protocol.Code) processor {
	switch code {
	case protocol.SendMessage, protocol.SendMessageV2, protocol.SendBatchMessage, protocol.ConsumerSendMsgBack, protocol.RecallMessage:
		return forSends
	case protocol.PullMessage, protocol.PopMessage, protocol.PeekMessage, protocol.Notification, protocol.PollingInfo:
		return forPulls
	case protocol.LitePullMessage:
		return forLitePulls
	case protocol.AckMessage, protocol.BatchAckMessage, protocol.ChangeMessageInvisibleTime:
		return forAcks
	case protocol.QueryMessage, protocol.ViewMessageByID:
		return forQueries
	case protocol.EndTransaction:
		return forTransactions
	case protocol.Heartbeat:
		return forHeartbeats
	case protocol.UnregisterClient, protocol.CheckClientConfig:
		return forClients
	case protocol.GetConsumerListByGroup, protocol.QueryConsumerOffset, protocol.UpdateConsumerOffset:
		return forConsumers
	case protocol.SendReplyMessage, protocol.SendReplyMessageV2:
		return forReplies
	}
	return forAdmin
}

// figures is what the broker counts besides its meters.
type figures struct {
	work     [processors]rate.InFlight
	appends  rate.InFlight // of sends alone
	putTimes rate.Latencies

	refusedPuts, emptyReads atomic.Int64
	mostUnseen              atomic.Int64 // bytes that were written and not yet visible

	recent struct {
		puts, found, missed, transferred rate.Recent
		usersPuts, usersGets             rate.Recent
		timersIn, timersOut              rate.Recent
	}
	trails struct{ puts, gets, usersPuts, usersGets, checkpoints, acks rate.Windowed }
	ticks  int // of sample
}

// clock is monotonic, and cheaper than time.Now.
func (b *Broker) clock() time.Duration { return time.Since(b.started) }

// sample runs each second.
func (b *Broker) sample() {
	f, now := &b.figures, time.Now()
	puts, usersPuts := b.rates.Total(rate.Puts()...)
	gets, usersGets := b.rates.Total(rate.Gets()...)
	total := func(kind rate.Kind) int64 {
		all, _ := b.rates.Total(kind)
		return all.Count
	}
	copied, _ := b.store.Copied()
	f.recent.puts.Sample(now, puts.Count+copied)
	f.recent.found.Sample(now, gets.Times)
	f.recent.missed.Sample(now, f.emptyReads.Load())
	f.recent.transferred.Sample(now, gets.Count)
	f.recent.usersPuts.Sample(now, usersPuts.Count)
	f.recent.usersGets.Sample(now, usersGets.Count)
	f.recent.timersIn.Sample(now, total(rate.TimersIn))
	f.recent.timersOut.Sample(now, total(rate.TimersOut))
	marks := b.store.Marks()
	f.mostUnseen.Store(max(f.mostUnseen.Load(), marks.Written-marks.Visible))

	every := func(period time.Duration) bool { return f.ticks > 0 && f.ticks%int(period/time.Second) == 0 }
	if every(rate.Interval) {
		b.rates.Sample()
		f.trails.puts.Sample(puts.Count)
		f.trails.gets.Sample(gets.Count)
		f.trails.usersPuts.Sample(usersPuts.Count)
		f.trails.usersGets.Sample(usersGets.Count)
		f.trails.checkpoints.Sample(total(rate.Checkpoints))
		f.trails.acks.Sample(total(rate.Acks))
	}
	if every(time.Minute) {
		f.putTimes.Sample()
	}
	if every(10 * time.Minute) {
		b.rates.Forget(b.isGone)
	}
	f.ticks++
}

// isGone reports whether a meter's topic or group has been deleted, or never was.
func (b *Broker) isGone(key rate.Key) bool {
	if key.Topic == "" || key.Kind == rate.TopicsMade {
		return false
	}
	_, hasTopic := b.topics.Get(key.Topic)
	_, hasGroup := b.groups.Get(key.Group)
	return !hasTopic || (key.Group != "" && !hasGroup)
}

// putRun is neighbours in a batch that one meter counts.
type putRun struct {
	key    rate.Key
	bounds [6]int64
	rate.Run
}

// tally notes a record of the batch. first says that it is the first of its request.
func (g *sends) tally(record *message.Record, asked asks, first bool) {
	key := rate.Key{Topic: record.Topic, Kind: rate.PutNormal}
	switch {
	case asked.half:
		key.Kind = rate.PutTransactional
	case asked.sharded:
		key.Kind = rate.PutFIFO
	case asked.delayLevel > 0 || asked.hasTime:
		key.Kind = rate.PutDelayed
	}
	if len(g.runs) == 0 || g.runs[len(g.runs)-1].key != key {
		g.runs = append(g.runs, putRun{key: key, bounds: key.Kind.Bounds()})
	}
	run := &g.runs[len(g.runs)-1]
	if run.Observe(&run.bounds, int64(record.Size())); first {
		run.Times++
	}
}

// appendSends stores a batch, and counts it.
func (b *Broker) appendSends(g *sends) error {
	f, sends, began := &b.figures, len(g.receipts), b.clock()
	f.appends.Begin(began, sends)
	err := b.store.Append(&g.batch)
	now := b.clock()
	f.appends.End(began, now, sends)
	f.putTimes.Add(now-began, sends)
	if err != nil {
		f.refusedPuts.Add(int64(sends))
	} else {
		for i := range g.runs {
			b.rates.AddRun(g.runs[i].key, &g.runs[i].Run)
		}
	}
	return err
}

// readFor reads for a pull, and counts it.
func (b *Broker) readFor(p *pull, dst []byte, req reader.Request) ([]byte, store.ReadResult, error) {
	work, began := &b.figures.work[processorOf(p.ticket.Code)], b.clock()
	work.Begin(began, 1)
	records, found, err := b.reader.Read(dst, req)
	work.End(began, b.clock(), 1)
	if found.Count > 0 {
		b.rates.Add(rate.Key{Topic: p.Topic, Group: p.Group, Kind: rate.Pulled}, found.Count, len(records))
	} else if err == nil {
		b.figures.emptyReads.Add(1)
	}
	return records, found, err
}

// timed serves a request as its processor's work. Sends and pulls count their own.
func (s *session) timed(serve handler, req *protocol.Frame) (resp *protocol.Frame, err error) {
	switch req.Code {
	case protocol.SendMessage, protocol.SendMessageV2, protocol.SendBatchMessage, protocol.PullMessage, protocol.LitePullMessage:
		return serve(s, req)
	}
	work, began := &s.figures.work[processorOf(req.Code)], s.clock()
	work.Begin(began, 1)
	defer func() { work.End(began, s.clock(), 1) }()
	resp, err = serve(s, req)

	key := rate.Key{Group: "success", Kind: rate.GroupsMade}
	if err != nil {
		key.Group = "failure"
	}
	switch req.Code {
	case protocol.UpdateAndCreateTopic, protocol.UpdateAndCreateTopicList:
		if key.Kind = rate.TopicsMade; s.topics.IsSystem(req.Fields.Get("topic")) {
			key.Topic = message.ScheduleTopic // it stands for all such
		}
		fallthrough
	case protocol.UpdateAndCreateSubscriptionGroup, protocol.UpdateAndCreateSubscriptionGroupList:
		s.rates.Observe(key, (s.clock() - began).Milliseconds())
	}
	return resp, err
}

// noteFailure counts a message that a group could not consume, under the topic that it was sent to.
func (b *Broker) noteFailure(group string, record *message.Record) {
	key := rate.Key{Topic: string(record.Properties.Get(message.PropRetryTopic)), Group: group, Kind: rate.SentBack}
	if _, exists := b.topics.Get(key.Topic); !exists {
		key.Topic = message.RetryPrefix + group
	}
	b.rates.Add(key, 1, record.Size())
	if strings.HasPrefix(record.Topic, message.DeadLetterPrefix) {
		key.Kind = rate.DeadLetters
		b.rates.Add(key, 1, record.Size())
	}
}
