package sessions

// A client's membership of groups on the brokers of its topics.

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/proxy/backend"
)

const (
	// rejoinPeriod makes every other heartbeat of an SDK one for the brokers.
	rejoinPeriod = 15 * time.Second
	// joinPatience keeps a broker that hangs from failing the call that caused the Join.
	joinPatience = time.Second
)

// Tags returns the tags that a filter wants, or nil if it goes by none.
func (f Filter) Tags() (tags []string) {
	if f.Type != body.ExpressionTag || f.Text == "*" {
		return nil
	}
	for tag := range strings.SplitSeq(f.Text, "||") {
		tag = strings.TrimFunc(tag, func(r rune) bool { return r <= ' ' })
		if tag != "" {
			tags = append(tags, tag)
		}
	}
	return tags
}

// consumerData needs s.mu.
func (s *Session) consumerData() body.ConsumerData {
	data := body.ConsumerData{Group: s.role.Group, ConsumeType: body.ConsumeActively, MessageModel: body.Clustering, ConsumeFromWhere: body.FromLastOffset}
	if s.role.IsPush {
		data.ConsumeType = body.ConsumePassively
	}
	for _, topic := range slices.Sorted(maps.Keys(s.role.Topics)) {
		filter := s.role.Topics[topic]
		sub := body.SubscriptionData{Topic: topic, ExpressionType: filter.Type, Expression: filter.Text, Tags: filter.Tags(), Version: s.changed.UnixMilli()}
		for _, tag := range sub.Tags {
			sub.Codes = append(sub.Codes, message.Hash(tag))
		}
		data.Subscriptions = append(data.Subscriptions, sub)
	}
	return data
}

// dueMembership returns nil if the brokers know enough for now. A producer without a stream
// is no member, since it would use up check-backs that it cannot get.
func (s *Session) dueMembership() (m *backend.Membership, topics []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || time.Since(s.toldAt) < rejoinPeriod || s.role.Group == "" && s.stream == nil {
		return nil, nil
	}
	s.toldAt = time.Now()
	m = &backend.Membership{Heartbeat: body.Heartbeat{ClientID: s.id.ClientID}, Language: s.language}
	topics = slices.Collect(maps.Keys(s.role.Topics))
	if s.role.Group != "" {
		m.Consumers = []body.ConsumerData{s.consumerData()}
		return m, topics
	}
	for _, topic := range topics {
		m.Producers = append(m.Producers, body.ProducerData{Group: topic})
	}
	return m, topics
}

// Join tells the brokers of the client, if its role has changed or it is time to. A failure
// costs only the listing and the check-backs, until the next time.
func (s *Session) Join(ctx context.Context) {
	m, topics := s.dueMembership()
	if m == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), joinPatience)
	defer cancel()
	s.joining.Lock()
	defer s.joining.Unlock()
	s.mu.Lock()
	left := s.ended || s.toldAt.IsZero() && s.broken
	s.mu.Unlock()
	if left { // while this call waited for its turn
		return
	}
	brokers := s.brokersOf(ctx, topics)
	var all sync.WaitGroup
	for _, broker := range brokers {
		all.Go(func() {
			if err := broker.Join(ctx, s, m); err != nil {
				s.table.cfg.Log.Warn("a broker does not list a gRPC client", "client", s.id.ClientID, "error", err)
			}
		})
	}
	all.Wait()
	for _, broker := range s.joined {
		if !slices.Contains(brokers, broker) {
			broker.Leave(s)
		}
	}
	s.joined = brokers
}

func (s *Session) brokersOf(ctx context.Context, topics []string) (brokers []backend.Broker) {
	directory := s.table.cfg.Directory
	for _, topic := range topics {
		route, err := directory.Route(ctx, topic)
		if err != nil {
			continue
		}
		for _, q := range route.Queues {
			if route.Master(q.BrokerName) == "" {
				continue
			}
			if broker, err := directory.Broker(ctx, topic, q.BrokerName); err == nil && !slices.Contains(brokers, broker) {
				brokers = append(brokers, broker)
			}
		}
	}
	return brokers
}

func (s *Session) leaveAll() {
	s.joining.Lock()
	defer s.joining.Unlock()
	for _, broker := range s.joined {
		broker.Leave(s)
	}
	s.joined = nil
}
