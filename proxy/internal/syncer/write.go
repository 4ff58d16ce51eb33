package syncer

import (
	"context"
	"errors"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/proxy/internal/routes"
)

// maxNews limits the records that await writing. A member has at most one, its latest.
const maxNews = 100_000

type news struct {
	member *Member
	joined bool
}

// report queues a record, unless the topic is not known to exist. s.mu is held.
func (s *Syncer) report(m *Member, joined bool) {
	if s.shift == nil || !s.shift.topicExists {
		return
	}
	if _, queued := s.news[keyOf(m)]; queued || len(s.news) < maxNews {
		s.news[keyOf(m)] = news{m, joined}
		wakeup.Send(s.wake)
	}
}

func (s *Syncer) reportGroup(group string) {
	for _, m := range s.own[group] {
		s.report(m, true)
	}
}

func (s *Syncer) keepWriting(ctx context.Context) {
	var retry <-chan time.Time
	for wake := s.wake; ; {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-retry:
		}
		wake, retry = s.wake, nil
		if !s.write(ctx) {
			wake, retry = nil, time.After(period)
		}
	}
}

// write sends the news, and reports whether it all went. What did not stays queued.
func (s *Syncer) write(ctx context.Context) bool {
	for {
		s.mu.Lock()
		batch := s.news
		s.news = map[key]news{}
		s.mu.Unlock()
		if len(batch) == 0 {
			return true
		}
		if err := s.writeBatch(ctx, batch); err != nil {
			if !errors.Is(ctx.Err(), context.Canceled) {
				s.cfg.Log.Warn("Java's proxies cannot be told of this one's consumers", "topic", s.cfg.Topic, "cause", err)
			}
			s.putBack(batch)
			return false
		}
	}
}

func (s *Syncer) putBack(batch map[key]news) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for k, n := range batch {
		if _, newer := s.news[k]; !newer && len(s.news) < maxNews {
			s.news[k] = n
		}
	}
}

// writeBatch removes from batch what it has written. It keeps to one broker while that takes the records.
func (s *Syncer) writeBatch(ctx context.Context, batch map[key]news) error {
	route, err := s.route(ctx)
	if err != nil && protocol.ErrorResponse(err).Code == protocol.TopicNotExist {
		return nil
	} else if err != nil {
		return err
	}
	err = errors.New("no broker takes sends to the topic")
	for _, q := range route.Writable {
		if err = s.writeTo(ctx, route.Master(q.BrokerName), batch); err == nil {
			break
		}
	}
	return err
}

func (s *Syncer) route(ctx context.Context) (*routes.Route, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return s.cfg.Routes.Route(ctx, s.cfg.Topic)
}

func (s *Syncer) writeTo(ctx context.Context, addr string, batch map[key]news) error {
	topic := []byte(s.cfg.Topic)
	for k, n := range batch {
		now := time.Now().UnixMilli()
		h := header.Send{
			ProducerGroup: []byte("PID_" + s.cfg.Topic), Topic: topic, BornTime: now, Properties: []byte{},
			DefaultTopic: topic, // which is no template, so this cannot create the topic
		}
		resp, err := s.call(ctx, addr, patience, protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), encode(n.member, n.joined, now)))
		if err != nil {
			return err
		}
		if _, stored := resp.Fields.Lookup("queueOffset"); !stored && resp.Code != protocol.MessageIllegal { // which no other try would mend
			return resp.Err()
		}
		delete(batch, k)
	}
	return nil
}
