package stats

// Consumer lag, from the offsets at the moment of the scrape.
//
// Unlike Java, a group with no live member keeps its lag, which is when it matters
// most, and a push consumer's retry topic has its own.

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/lag"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/protocol/message"
)

// readers returns each group's reading of a topic, by its offsets or by a live subscription.
func (rep *Reporter) readers(live []clients.LiveGroup) []offsets.Key {
	var keys []offsets.Key
	for _, r := range rep.cfg.Lag.Consumers() {
		if r.Tracked {
			keys = append(keys, r.Key)
		}
	}
	for _, group := range live {
		for _, topic := range group.Topics {
			keys = append(keys, offsets.Key{Topic: topic, Group: group.Name})
		}
	}
	slices.SortFunc(keys, func(a, b offsets.Key) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Topic, b.Topic))
	})
	return slices.Compact(keys)
}

func (rep *Reporter) collectLag(s *metrics.Scrape, live []clients.LiveGroup, flights map[pop.Place]pop.Flight) {
	for _, key := range rep.readers(live) {
		if !rep.cfg.Lag.IsConsumer(key) {
			continue
		}
		b := rep.cfg.Lag.Backlog(key, flights)
		labels := []string{
			"consumer_group", key.Group, "is_retry", strconv.FormatBool(strings.HasPrefix(key.Topic, message.RetryPrefix)),
			"is_system", strconv.FormatBool(rep.cfg.Topics.IsSystem(key.Topic) || lag.IsSystemGroup(key.Group)), "topic", pop.Origin(key),
		}
		s.Gauge("rocketmq_consumer_lag_messages", "Messages that a group has not consumed.").Add(float64(b.InFlight+b.Ready), labels...)
		s.Gauge("rocketmq_consumer_inflight_messages", "Messages given to a group and not yet consumed.").Add(float64(b.InFlight), labels...)
		s.Gauge("rocketmq_consumer_ready_messages", "Messages not yet given to a group.").Add(float64(b.Ready), labels...)
		s.Gauge("rocketmq_consumer_lag_latency_milliseconds", "Age of the oldest message that a group has not consumed.").Raise(millis(b.UnconsumedFor), labels...)
		s.Gauge("rocketmq_consumer_queueing_latency_milliseconds", "Age of the oldest message not yet given to a group.").Raise(millis(b.ReadyFor), labels...)
		if _, messages := rep.cfg.Lag.Stranded(key); messages > 0 {
			s.Gauge("goddard_stranded_messages", "Unread messages in queues beyond a topic's readQueueNums.").
				Add(float64(messages), "consumer_group", key.Group, "topic", key.Topic)
		}
	}
}

func (rep *Reporter) collectSkips(s *metrics.Scrape) {
	family := s.Counter("goddard_skipped_messages_total", "Messages that were passed over unread, other than by a filter.")
	for series, count := range rep.cfg.Skips.All() {
		family.Add(float64(count), "consumer_group", series.Group, "reason", string(series.Reason), "topic", series.Topic)
	}
}
