package syncer

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	// maxQueues is how many of the topic's queues are read. Java's proxies make one on each broker.
	maxQueues = 1024
	pullBatch = 256
	pullWait  = 15 * time.Second
)

// A queue is one of the topic's, on one broker. Its offsets mean nothing on another.
type queue struct {
	addr string
	id   int32
}

// followRoute starts and stops readers to match the topic's route. Those that it starts count
// in catchingUp until they have come to the end of their queues.
func (s *Syncer) followRoute(ctx context.Context, current *shift, readers map[queue]context.CancelFunc, catchingUp *sync.WaitGroup) {
	route, err := s.route(ctx)
	if err != nil && protocol.ErrorResponse(err).Code != protocol.TopicNotExist {
		return
	}
	s.setTopicExists(current, err == nil)
	wanted := map[queue]bool{}
	if err == nil {
		for _, q := range route.Readable {
			for id := int32(0); id < q.ReadQueues && len(wanted) < maxQueues; id++ {
				wanted[queue{route.Master(q.BrokerName), id}] = true
			}
		}
	}
	for q, stop := range readers {
		if !wanted[q] {
			stop()
			delete(readers, q)
		}
	}
	for q := range wanted {
		if readers[q] == nil {
			reading, stop := context.WithCancel(ctx)
			readers[q] = stop
			catchingUp.Add(1)
			r := &reader{Syncer: s, queue: q, offset: -1, arrive: sync.OnceFunc(catchingUp.Done)}
			s.work.Go(func() { r.run(reading) })
		}
	}
}

// setTopicExists reports all of the front's members when the topic appears.
func (s *Syncer) setTopicExists(current *shift, exists bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	appeared := exists && !current.topicExists
	current.topicExists = exists
	if appeared {
		for group := range s.own {
			s.reportGroup(group)
		}
	}
}

// A reader follows one queue. It commits no offset.
type reader struct {
	*Syncer
	queue
	offset int64 // negative until it is known
	// live says that it has been at the queue's end, so that what it reads has just been written.
	live   bool
	arrive func()
}

func (r *reader) run(ctx context.Context) {
	defer r.arrive()
	failing := false
	for ctx.Err() == nil {
		err := r.step(ctx)
		if err == nil || ctx.Err() != nil {
			failing = false
			continue
		}
		if !failing {
			r.cfg.Log.Warn("the consumers on Java's proxies may be missed: their topic cannot be read", "topic", r.cfg.Topic, "broker", r.addr, "cause", err)
		}
		failing, r.live = true, false
		r.arrive()
		select {
		case <-ctx.Done():
		case <-time.After(period):
		}
	}
}

func (r *reader) step(ctx context.Context) error {
	if r.offset < 0 {
		return r.seek(ctx)
	}
	h := header.Pull{
		Group: "CID_" + r.cfg.Topic, Topic: r.cfg.Topic, Queue: r.id, QueueOffset: r.offset, MaxCount: pullBatch,
		SysFlag: header.PullSubscribes, Subscription: "*", ExpressionType: body.ExpressionTag,
	}
	limit := patience
	if r.live {
		h.SysFlag, h.WaitMillis, limit = h.SysFlag|header.PullMayWait, pullWait.Milliseconds(), 2*pullWait
	}
	resp, err := r.call(ctx, r.addr, limit, protocol.NewRequest(protocol.PullMessage, header.Encode(&h), nil))
	if err != nil {
		return err
	}
	switch resp.Code {
	case protocol.Success, protocol.PullNotFound, protocol.PullRetryImmediately, protocol.PullOffsetMoved:
	default:
		return resp.Err()
	}
	var reply header.PullReply
	records, err := message.DecodeAll(resp.Body)
	if err = cmp.Or(err, header.Decode(resp.Fields, &reply)); err != nil {
		return err
	}
	r.take(records)
	r.offset = reply.NextOffset
	if resp.Code == protocol.PullNotFound || r.offset >= reply.MaxOffset {
		r.live = true
		r.arrive()
	}
	return nil
}

// seek finds the first record that has not expired.
func (r *reader) seek(ctx context.Context) error {
	h := header.SearchOffset{Queue: header.Queue{Topic: r.cfg.Topic, ID: r.id}, Time: time.Now().Add(-r.cfg.Expiry).UnixMilli()}
	resp, err := r.call(ctx, r.addr, patience, protocol.NewRequest(protocol.SearchOffsetByTimestamp, header.Encode(&h), nil))
	if err != nil {
		return err
	}
	var found header.Offset
	if err := cmp.Or(resp.Err(), header.Decode(resp.Fields, &found)); err != nil {
		return err
	}
	r.offset = max(0, found.Offset)
	return nil
}

func (r *reader) take(records []message.Record) {
	now, changed, grown := time.Now(), map[string]bool{}, map[string]bool{}
	for i := range records {
		heard := now
		if stored := time.UnixMilli(records[i].StoreTime); !r.live && stored.Before(now) {
			heard = stored
		}
		e, err := decode(records[i].Body)
		if err != nil {
			r.cfg.Log.Warn("a message is not a proxy's record of a consumer", "topic", r.cfg.Topic, "broker", r.addr, "offset", records[i].QueueOffset, "cause", err)
			continue
		}
		if e.fromGoddard || now.Sub(heard) > r.cfg.Expiry {
			continue
		}
		r.mu.Lock()
		isChange, full := r.others.apply(e, heard)
		r.mu.Unlock()
		if full {
			r.cfg.Log.Warn("a consumer on one of Java's proxies is left out of its group: their table is full", "group", e.member.Group, "limitBytes", rosterBytes)
		}
		if isChange {
			changed[e.member.Group] = true
		}
		if isChange && e.joined {
			grown[e.member.Group] = true
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rebalance(changed)
	for group := range grown { // its proxy may have just started, and reads only what is written from then on
		r.reportGroup(group)
	}
}

func (s *Syncer) call(ctx context.Context, addr string, limit time.Duration, req *protocol.Frame) (*protocol.Frame, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return s.cfg.Calls.Call(ctx, addr, req)
}
