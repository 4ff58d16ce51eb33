package stats

// The metrics that are read from meters.
//
// Unlike Java, a timer message and a committed transaction count as messages into
// their topic when they reach it, as a message with a delay level does on both.

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/lag"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/protocol/message"
)

// collectMeters goes from the oldest meter on, so the same ones keep their own
// series when a metric reaches its limit.
func (rep *Reporter) collectMeters(s *metrics.Scrape) {
	on := &rep.cfg.Settings.Get().Metrics
	for _, m := range rep.cfg.Meters.All() {
		r := reading{m, s}
		if on.EnableRequestMetrics {
			r.traffic()
		}
		if on.EnableLagAndDlqMetrics {
			r.failures()
		}
		if on.EnableTransactionMetrics {
			r.transactions()
		}
		if on.EnableMessageStoreMetrics {
			r.timers()
		}
		if on.EnablePopMetrics {
			r.pops()
		}
	}
}

// reading adds one meter to a scrape.
type reading struct {
	rate.Reading
	scrape *metrics.Scrape
}

func (r *reading) count(name, help string, labels ...string) {
	r.scrape.Counter(name, help).Add(float64(r.Count), labels...)
}

func (r *reading) spread(name, help string, labels ...string) {
	bounds := r.Kind.Bounds()
	r.scrape.Histogram(name, help, bounds[:]).AddHistogram(r.Count, float64(r.Sum), r.Within[:], labels...)
}

// ofGroup returns the labels of a group's reading of a topic.
func (r *reading) ofGroup(more ...string) []string {
	return append([]string{"consumer_group", r.Group, "topic", r.Topic}, more...)
}

func (r *reading) isSystem() string {
	return strconv.FormatBool(r.System || lag.IsSystemGroup(r.Group))
}

func (r *reading) traffic() {
	switch r.Kind {
	case rate.PutNormal, rate.PutFIFO, rate.PutDelayed, rate.PutTransactional:
		if strings.HasPrefix(r.Topic, message.RetryPrefix) || strings.HasPrefix(r.Topic, message.DeadLetterPrefix) {
			return
		}
		types := [...]string{rate.PutNormal: "normal", rate.PutFIFO: "fifo", rate.PutDelayed: "delay", rate.PutTransactional: "transaction"}
		labels := []string{"is_system", r.isSystem(), "message_type", types[r.Kind], "topic", r.Topic}
		r.count("rocketmq_messages_in_total", "Messages stored.", labels...)
		r.scrape.Counter("rocketmq_throughput_in_total", "Bytes of records stored.").Add(float64(r.Sum), labels...)
		r.spread("rocketmq_message_size", "Bytes in a stored record.", labels...)
	case rate.Pulled, rate.Popped, rate.PoppedAgain:
		labels := r.ofGroup("is_system", r.isSystem())
		if r.Kind != rate.Pulled {
			labels = append(labels, "is_retry", strconv.FormatBool(r.Kind == rate.PoppedAgain))
		}
		r.count("rocketmq_messages_out_total", "Messages given to consumers.", labels...)
		r.scrape.Counter("rocketmq_throughput_out_total", "Bytes of records given to consumers.").Add(float64(r.Sum), labels...)
	case rate.TopicsMade:
		r.spread("rocketmq_topic_create_execution_time_milliseconds", "Time to create or change a topic.", "invocation_status", r.Group, "is_system", r.isSystem())
	case rate.GroupsMade:
		r.spread("rocketmq_consumer_group_create_execution_time_milliseconds", "Time to create or change a group.", "invocation_status", r.Group)
	}
}

func (r *reading) failures() {
	switch r.Kind {
	case rate.SentBack:
		r.count("goddard_sent_back_messages_total", "Messages that consumers failed on and sent back.", r.ofGroup()...)
	case rate.DeadLetters:
		r.count("rocketmq_send_to_dlq_messages_total", "Messages that became dead letters.", r.ofGroup("is_system", r.isSystem())...)
	}
}

func (r *reading) transactions() {
	switch r.Kind {
	case rate.Commits:
		r.count("rocketmq_commit_messages_total", "Transactions committed.", "topic", r.Topic)
		r.spread("rocketmq_finish_message_latency_milliseconds", "Time until a commit: in seconds, despite the name.", "topic", r.Topic)
	case rate.Rollbacks:
		r.count("rocketmq_rollback_messages_total", "Transactions rolled back.", "topic", r.Topic)
	}
}

func (r *reading) timers() {
	switch r.Kind {
	case rate.TimersIn:
		r.count("rocketmq_timer_enqueue_total", "Timer messages put on the wheel.", onDisk("topic", r.Topic)...)
		r.spread("rocketmq_delay_message_latency_seconds", "The waits that timer messages ask for.", onDisk("topic", r.Topic)...)
	case rate.TimersOut:
		r.count("rocketmq_timer_dequeue_total", "Timer messages delivered.", onDisk("topic", r.Topic)...)
	}
}

func (r *reading) pops() {
	entry := "CK"
	if r.Kind == rate.Acks || r.Kind == rate.AcksRead {
		entry = "ACK"
	}
	switch r.Kind {
	case rate.Checkpoints, rate.Acks:
		r.count("rocketmq_pop_revive_in_message_total", "Pops and acks written to the revive topic.", r.ofGroup("put_status", "PUT_OK", "revive_message_type", entry)...)
	case rate.CheckpointsRead, rate.AcksRead:
		r.count("rocketmq_pop_revive_out_message_total", "Pops and acks that the reviver has applied.", r.ofGroup("queue_id", fmt.Sprint(r.Queue), "revive_message_type", entry)...)
	case rate.Revived:
		r.count("rocketmq_pop_revive_retry_messages_total", "Popped messages that came back unacknowledged.", r.ofGroup("put_status", "PUT_OK")...)
	}
}
