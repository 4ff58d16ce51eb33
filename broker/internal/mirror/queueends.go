package mirror

// Where each queue stood at the start of a log.
//
// A slave whose log starts at its master's oldest record learns a queue's offsets from that
// queue's records. Of a queue whose records have all expired it would know nothing, and as the
// master it would begin that queue again at 0. The other brokers' delays, timers and consumers
// have got further there, and would pass over the new messages.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

const (
	// maxBatchEnds keeps a batch of the longest names within maxBatchBytes.
	maxBatchEnds = 10_000
	// maxQueueEnds limits what a slave takes.
	maxQueueEnds = 1 << 22
)

var errTooManyQueues = fmt.Errorf("the master has more than %d queues", maxQueueEnds)

// An EndsQuery asks where the queues ended when the log ended at LogOffset.
type EndsQuery struct {
	LogOffset int64 `fastjson:"logOffset"`
	// After is the last queue of the answers so far.
	After QueueEnd `fastjson:"after"`
}

// A QueueEnd is one queue's answer.
type QueueEnd struct {
	Topic string `fastjson:"topic"`
	Queue int32  `fastjson:"queue"`
	End   int64  `fastjson:"end"`
}

func (e QueueEnd) isBefore(id store.QueueID) bool {
	return cmp.Or(cmp.Compare(e.Topic, id.Topic), cmp.Compare(e.Queue, id.Queue)) < 0
}

// queueEnds answers a query with a Batch that has only Ends and Last. It leaves out the queues that ended at 0.
func (b *Metadata) queueEnds(query *EndsQuery) (*Batch, error) {
	batch := &Batch{Last: true}
	for _, queue := range slices.DeleteFunc(b.Store.Queues(), func(q store.QueueEnd) bool { return !query.After.isBefore(q.QueueID) }) {
		if len(batch.Ends) == maxBatchEnds {
			batch.Last = false
			break
		}
		end, err := b.Store.OffsetFrom(queue.QueueID, query.LogOffset)
		if err != nil {
			return nil, err
		}
		if end > 0 {
			batch.Ends = append(batch.Ends, QueueEnd{queue.Topic, queue.Queue, end})
		}
	}
	if start := b.Store.Marks().Start; start > query.LogOffset {
		return nil, fmt.Errorf("the log starts at offset %d, and no longer shows where the queues ended at %d", start, query.LogOffset)
	}
	return batch, nil
}

// QueueEnds asks the master at addr where its queues ended when its log ended at logOffset.
// Any goroutine may call it.
func (s *Subscriber) QueueEnds(ctx context.Context, addr string, logOffset int64) (ends []store.QueueEnd, _ error) {
	for query := (EndsQuery{LogOffset: logOffset}); ; {
		batch, err := s.poll(ctx, addr, &Poll{Report: s.self, Ends: &query})
		if errors.Is(err, ErrWholeTables) {
			return s.follower.ExpiredQueues(ctx, addr)
		}
		if err != nil {
			return nil, fmt.Errorf("ask %s where its queues ended at log offset %d: %w", addr, logOffset, err)
		}
		for _, e := range batch.Ends {
			ends, query.After = append(ends, store.QueueEnd{QueueID: store.QueueID{Topic: e.Topic, Queue: e.Queue}, End: e.End}), e
		}
		switch {
		case len(ends) > maxQueueEnds:
			return nil, errTooManyQueues
		case batch.Last || len(batch.Ends) == 0:
			return ends, nil
		}
	}
}

// ExpiredQueues is QueueEnds for a master that serves only Java's requests. It returns the
// queues whose records have all expired there, as far as that master shows them.
func (b *Metadata) ExpiredQueues(ctx context.Context, addr string) (ends []store.QueueEnd, _ error) {
	bounds, err := peer{b, addr}.queueBounds(ctx)
	if refused(err) {
		b.Log.Warn("the master does not show all of its queues; one whose messages have all expired may begin again at offset 0 when this broker leads", "cause", err)
	} else if err != nil {
		return nil, err
	}
	for id, q := range bounds {
		if q.MaxOffset > 0 && q.MinOffset >= q.MaxOffset {
			ends = append(ends, store.QueueEnd{QueueID: id, End: q.MaxOffset})
		}
	}
	return ends, nil
}

// queueBounds returns what it has read even if it fails.
func (p peer) queueBounds(ctx context.Context) (map[store.QueueID]body.QueueStats, error) {
	bounds := map[store.QueueID]body.QueueStats{}
	// Not every release has these in its table of topics.
	for _, topic := range []string{message.TimerTopic, message.HalfTopic, topics.OpHalfTopic} {
		id := store.QueueID{Topic: topic}
		end, err := p.queueEnd(ctx, id)
		if err != nil {
			return bounds, err
		}
		first, err := p.queueOffset(ctx, protocol.GetMinOffset, id)
		if err != nil {
			return bounds, err
		}
		bounds[id] = body.QueueStats{MinOffset: first, MaxOffset: end}
	}
	var table body.TopicAndMappingTable
	if _, err := p.fetch(ctx, protocol.GetAllTopicConfig, nil, &table); err != nil {
		return bounds, err
	}
	var refusal error
	for topic := range table.Topics {
		var stats body.TopicStats
		_, err := p.fetch(ctx, protocol.GetTopicStatsInfo, &header.TopicName{Topic: topic}, &stats)
		if err != nil && !refused(err) {
			return bounds, err
		}
		refusal = cmp.Or(refusal, err)
		for queue, q := range stats.Queues {
			// Java gives -1 if the last record has expired. It raises MinOffset only later, and 4.x never does for such a queue.
			if q.LastUpdateTimestamp < 0 {
				q.MinOffset = q.MaxOffset
			}
			bounds[store.QueueID{Topic: topic, Queue: queue.QueueID}] = q
		}
		if len(bounds) > maxQueueEnds {
			return nil, errTooManyQueues
		}
	}
	return bounds, refusal
}
