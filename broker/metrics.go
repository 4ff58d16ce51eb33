package broker

// The broker's side of the HTTP port. Metrics that begin with rocketmq_ have the
// names, labels and units of Java 5.5's exporter; docs/operations.md lists them.

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/protocol/body"
)

func (b *Broker) openPort(opts Options) (err error) {
	b.port, err = metrics.Open(metrics.Options{
		Settings: b.cfg.Metrics, Host: b.live().BrokerIP1, Cluster: b.cfg.BrokerClusterName, NodeType: "broker", NodeID: b.cfg.BrokerName,
		Log: b.log, Listen: opts.Listen,
	})
	return err
}

// ready says why clients should not be sent here. A full disk is no reason, since
// consumers must go on.
func (b *Broker) ready() error {
	if err := b.store.Err(); err != nil {
		return err
	}
	links := b.registrar.Links()
	for _, registered := range links {
		if registered {
			return nil
		}
	}
	if len(links) > 0 {
		return errors.New("registered with no name server")
	}
	return nil
}

func millis(d time.Duration) float64 { return float64(d.Milliseconds()) }

func isSystemGroup(name string) bool {
	const prefix = "CID_RMQ_SYS_"
	return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
}

// onDisk adds the labels that Java gives to the metrics of its store.
func onDisk(labels ...string) []string {
	return append(labels, "storage_medium", "disk", "storage_type", "local")
}

func (b *Broker) collect(s *metrics.Scrape) {
	on, teams := &b.cfg.Metrics, b.clients.Teams()
	b.collectOwn(s)
	b.collectSkips(s)
	b.collectReplication(s)
	collectConflicts(s, teams)
	b.collectMeters(s)
	if on.EnableStatsMetrics {
		b.collectState(s)
	}
	if on.EnableConnectionMetrics {
		collectConnections(s, teams)
	}
	if on.EnableMessageStoreMetrics {
		b.collectStore(s)
		b.collectTimers(s)
	}
	if on.EnableTransactionMetrics && b.role() == master {
		b.collectHalves(s)
	}
	if on.EnableLagAndDlqMetrics || on.EnablePopMetrics {
		pops := b.pops.Figures()
		if on.EnableLagAndDlqMetrics {
			b.collectLag(s, teams, pops.Flights)
		}
		if on.EnablePopMetrics {
			collectRevivals(s, pops)
		}
	}
}

func (b *Broker) collectOwn(s *metrics.Scrape) {
	metrics.CollectLoad(s, b.server.Load())
	s.Gauge("goddard_store_writable", "0 while a full or failed disk refuses sends.").Add(metrics.Flag(b.unwritable() == nil))
	s.Counter("goddard_append_failures_total", "Sends that the store could not write.").Add(float64(b.figures.refusedPuts.Load()))
	s.Gauge("goddard_append_stall_milliseconds", "How long sends have waited with no write ending.").Add(millis(b.figures.appends.Stuck(b.clock())))
	polls := s.Gauge("goddard_long_polls", "Requests that wait for a message.")
	polls.Add(float64(b.polls.Len()), "kind", "pull")
	polls.Add(float64(b.popWaiters.Len()), "kind", "pop")
	for addr, registered := range b.registrar.Links() {
		s.Gauge("goddard_name_server_registered", "1 if the last registration with a name server worked.").Add(metrics.Flag(registered), "name_server", addr)
	}
}

// collectConflicts names two members for each mistake by which a group loses messages in silence.
func collectConflicts(s *metrics.Scrape, teams []clients.Team) {
	family := s.Gauge("goddard_consumer_group_conflict", "1 while two members have different subscriptions, or one client id.")
	for _, team := range teams {
		for conflict, pair := range map[string][]clients.Party{"subscriptions": team.Rivals(), "client_id": team.Twins()} {
			if team.Consumes && pair != nil {
				family.Add(1, "consumer_group", team.Name, "conflict", conflict,
					"client_id", pair[0].ID, "peer", pair[0].Peer.String(), "other_client_id", pair[1].ID, "other_peer", pair[1].Peer.String())
			}
		}
	}
}

func (b *Broker) collectState(s *metrics.Scrape) {
	s.Gauge("rocketmq_broker_permission", "brokerPermission: 4 to read, plus 2 to write.").Add(float64(b.live().BrokerPermission))
	s.Gauge("rocketmq_topic_number", "Topics.").Add(float64(len(b.topics.All().Topics)))
	s.Gauge("rocketmq_consumer_group_number", "Consumer groups.").Add(float64(len(b.groups.All().Groups)))
	for p, name := range [processors]string{
		forSends: "send", forPulls: "pull", forLitePulls: "lite_pull", forAcks: "ack", forQueries: "query_message", forTransactions: "transaction",
		forHeartbeats: "heartbeat", forClients: "client_manager", forConsumers: "consumer_manager", forReplies: "reply", forAdmin: "admin",
	} {
		requests, _ := b.busy(processor(p))
		s.Gauge("rocketmq_processor_watermark", "Requests that are being served.").Add(float64(requests), "processor", name)
	}
}

func collectConnections(s *metrics.Scrape, teams []clients.Team) {
	producers := s.Gauge("rocketmq_producer_connections", "Members of producer groups.")
	consumers := s.Gauge("rocketmq_consumer_connections", "Members of consumer groups.")
	modes := map[body.ConsumeType]string{body.ConsumeActively: "pull", body.ConsumePassively: "push", body.ConsumePop: "pop"}
	for _, team := range teams {
		for _, m := range team.Members {
			labels := []string{"language", strings.ToLower(m.Language.String()), "protocol_type", "remoting", "version", strings.ToLower(m.Version.Name())}
			if team.Consumes {
				consumers.Add(1, append(labels, "consume_mode", modes[team.Kind], "consumer_group", team.Name, "is_system", strconv.FormatBool(isSystemGroup(team.Name)))...)
			} else {
				producers.Add(1, labels...)
			}
		}
	}
}

func (b *Broker) collectStore(s *metrics.Scrape) {
	marks := b.store.Marks()
	s.Gauge("rocketmq_storage_flush_behind_bytes", "Bytes of the log that are not synced.").Add(float64(marks.Written-marks.Synced), onDisk()...)
	s.Gauge("rocketmq_storage_dispatch_behind_bytes", "Bytes of the log that consumers cannot see yet.").Add(float64(marks.Written-marks.Visible), onDisk()...)
	s.Gauge("goddard_commit_log_bytes", "Bytes that the log holds.").Add(float64(marks.Written - marks.Start))
	if earliest := b.store.EarliestTime(); earliest > 0 {
		s.Gauge("rocketmq_storage_message_reserve_time_milliseconds", "Age of the oldest message.").Add(millis(max(0, b.wall.Now().Sub(time.UnixMilli(earliest)))), onDisk()...)
	}
	usage, err := b.store.Usage()
	if err != nil {
		b.log.Warn("cannot measure the store's disks", "error", err)
		return
	}
	s.Gauge("rocketmq_storage_size_bytes", "Bytes in use on the file system of the store's root.").Add(float64(usage.Queues.Used), onDisk()...)
	for _, dir := range append(usage.LogDirs, usage.Queues) {
		s.Gauge("goddard_disk_used_ratio", "How full a directory's file system is, from 0 to 1.").Raise(dir.Ratio(), "dir", dir.Dir)
		s.Gauge("goddard_disk_free_bytes", "Room left on a directory's file system.").Raise(float64(dir.Free), "dir", dir.Dir)
	}
}

func (b *Broker) collectTimers(s *metrics.Scrape) {
	for level, extent := range b.delays.Progress() {
		s.Gauge("goddard_delayed_messages", "Messages that wait at a delay level.").Add(float64(extent.End-extent.Next), "level", fmt.Sprint(level))
	}
	if !b.cfg.TimerWheelEnable {
		return
	}
	f := b.timers.Figures()
	s.Gauge("rocketmq_timer_enqueue_lag", "Timer messages that are not on the wheel yet.").Add(float64(f.Untaken), onDisk()...)
	s.Gauge("rocketmq_timer_enqueue_latency_milliseconds", "Age of the oldest that is not on the wheel yet.").Add(millis(f.UntakenFor), onDisk()...)
	s.Gauge("rocketmq_timer_dequeue_lag", "Timer messages on the wheel, due or not.").Add(float64(f.Waiting), onDisk()...)
	s.Gauge("rocketmq_timer_dequeue_latency_milliseconds", "How overdue the first timer is.").Add(millis(f.Overdue), onDisk()...)
	for i, seconds := range timer.Horizons() {
		s.Gauge("rocketmq_timer_message_snapshot", "Timer messages due within a bound, and not within the one before.").
			Add(float64(f.DueIn[i]), onDisk("timer_bound_s", fmt.Sprint(seconds))...)
	}
	waiting := b.timers.Metrics().Topics
	for _, topic := range slices.Sorted(maps.Keys(waiting)) {
		s.Gauge("rocketmq_timing_messages", "Timer messages that wait.").Add(float64(max(0, waiting[topic].Count)), onDisk("topic", topic)...)
	}
}

func (b *Broker) collectHalves(s *metrics.Scrape) {
	open, err := b.transactions.OpenByTopic()
	if err != nil {
		b.log.Warn("cannot count the open transactions", "error", err)
	}
	for _, topic := range slices.Sorted(maps.Keys(open)) {
		s.Gauge("rocketmq_half_messages", "Transactions that have no outcome.").Add(float64(open[topic]), "topic", topic)
	}
}

func collectRevivals(s *metrics.Scrape, pops pop.Figures) {
	s.Gauge("rocketmq_pop_checkpoint_buffer_size", "Pops in memory that have an unacknowledged message.").Add(float64(pops.Checkpoints))
	for queue, revival := range pops.Revivals {
		id := fmt.Sprint(queue)
		s.Gauge("rocketmq_pop_revive_lag_milliseconds", "Unread records of the revive topic: a count, despite the name.").Add(float64(revival.Unread), "queue_id", id)
		s.Gauge("rocketmq_pop_revive_latency_milliseconds", "How overdue the first revival is.").Raise(millis(revival.Overdue), "queue_id", id)
	}
}
