package stats

// The metrics of the HTTP port. Those that begin with rocketmq_ have the
// names, labels and units of Java 5.5's exporter; docs/operations.md lists them.

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/lag"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/protocol/body"
)

func millis(d time.Duration) float64 { return float64(d.Milliseconds()) }

// onDisk adds the labels that Java gives to the metrics of its store.
func onDisk(labels ...string) []string {
	return append(labels, "storage_medium", "disk", "storage_type", "local")
}

// Collect adds every metric to a scrape.
func (rep *Reporter) Collect(s *metrics.Scrape) {
	on, live := &rep.cfg.Settings.Get().Metrics, rep.cfg.Clients.Groups()
	rep.collectOwn(s)
	rep.collectSkips(s)
	rep.collectReplication(s)
	rep.collectDLedger(s)
	collectConflicts(s, live)
	rep.collectMeters(s)
	if on.EnableStatsMetrics {
		rep.collectState(s)
	}
	if on.EnableConnectionMetrics {
		collectConnections(s, live)
	}
	if on.EnableMessageStoreMetrics {
		rep.collectStore(s)
		rep.collectTimers(s)
	}
	if on.EnableTransactionMetrics && rep.cfg.IsMaster() {
		rep.collectHalves(s)
	}
	if on.EnableLagAndDlqMetrics || on.EnablePopMetrics {
		pops := rep.cfg.Pops.Figures()
		if on.EnableLagAndDlqMetrics {
			rep.collectLag(s, live, pops.Flights)
		}
		if on.EnablePopMetrics {
			collectRevivals(s, pops)
		}
	}
}

func (rep *Reporter) collectOwn(s *metrics.Scrape) {
	metrics.CollectLoad(s, rep.cfg.Load())
	s.Gauge("goddard_store_writable", "0 while a full or failed disk refuses sends.").Add(metrics.Flag(rep.unwritable() == nil))
	s.Counter("goddard_append_failures_total", "Sends that the store could not write.").Add(float64(rep.cfg.Counters.refusedPuts.Load()))
	s.Gauge("goddard_append_stall_milliseconds", "How long sends have waited with no write ending.").Add(millis(rep.cfg.Counters.appends.Stuck(rep.cfg.Counters.Uptime())))
	polls := s.Gauge("goddard_long_polls", "Requests that wait for a message.")
	polls.Add(float64(rep.cfg.HeldPulls.Len()), "kind", "pull")
	polls.Add(float64(rep.cfg.HeldPops.Len()), "kind", "pop")
	for addr, registered := range rep.cfg.Registrar.Links() {
		s.Gauge("goddard_name_server_registered", "1 if the last registration with a name server worked.").Add(metrics.Flag(registered), "name_server", addr)
	}
}

// collectConflicts names two members for each mistake by which a group loses messages in silence.
func collectConflicts(s *metrics.Scrape, live []clients.LiveGroup) {
	family := s.Gauge("goddard_consumer_group_conflict", "1 while two members have different subscriptions, or one client id.")
	for _, group := range live {
		for conflict, pair := range map[string][]clients.Member{"subscriptions": group.WithOtherSubscriptions(), "client_id": group.WithOneID()} {
			if group.Consumes && pair != nil {
				family.Add(1, "consumer_group", group.Name, "conflict", conflict,
					"client_id", pair[0].ID, "peer", pair[0].Peer.String(), "other_client_id", pair[1].ID, "other_peer", pair[1].Peer.String())
			}
		}
	}
}

func (rep *Reporter) collectState(s *metrics.Scrape) {
	s.Gauge("rocketmq_broker_permission", "brokerPermission: 4 to read, plus 2 to write.").Add(float64(rep.cfg.Settings.Get().BrokerPermission))
	s.Gauge("rocketmq_topic_number", "Topics.").Add(float64(rep.cfg.Topics.Len()))
	s.Gauge("rocketmq_consumer_group_number", "Consumer groups.").Add(float64(rep.cfg.Groups.Len()))
	for p, name := range [processors]string{
		ForSends: "send", ForPulls: "pull", ForLitePulls: "lite_pull", ForAcks: "ack", ForQueries: "query_message", ForTransactions: "transaction",
		ForHeartbeats: "heartbeat", ForClients: "client_manager", ForConsumers: "consumer_manager", ForReplies: "reply", ForAdmin: "admin",
	} {
		requests, _ := rep.cfg.Counters.busy(Processor(p))
		s.Gauge("rocketmq_processor_watermark", "Requests that are being served.").Add(float64(requests), "processor", name)
	}
}

func collectConnections(s *metrics.Scrape, live []clients.LiveGroup) {
	producers := s.Gauge("rocketmq_producer_connections", "Members of producer groups.")
	consumers := s.Gauge("rocketmq_consumer_connections", "Members of consumer groups.")
	modes := map[body.ConsumeType]string{body.ConsumeActively: "pull", body.ConsumePassively: "push", body.ConsumePop: "pop"}
	protocols := map[bool]string{false: "remoting", true: "grpc"}
	for _, group := range live {
		for _, m := range group.Members {
			labels := []string{"language", strings.ToLower(m.Language.String()), "protocol_type", protocols[m.GRPC], "version", strings.ToLower(m.Version.Name())}
			if group.Consumes {
				consumers.Add(1, append(labels, "consume_mode", modes[group.Kind], "consumer_group", group.Name, "is_system", strconv.FormatBool(lag.IsSystemGroup(group.Name)))...)
			} else {
				producers.Add(1, labels...)
			}
		}
	}
}

func (rep *Reporter) collectStore(s *metrics.Scrape) {
	marks := rep.cfg.Store.Marks()
	s.Gauge("rocketmq_storage_flush_behind_bytes", "Bytes of the log that are not synced.").Add(float64(marks.Written-marks.Synced), onDisk()...)
	s.Gauge("rocketmq_storage_dispatch_behind_bytes", "Bytes of the log that consumers cannot see yet.").Add(float64(marks.Written-marks.Visible), onDisk()...)
	s.Gauge("goddard_commit_log_bytes", "Bytes that the log holds.").Add(float64(marks.Written - marks.Start))
	s.Counter("goddard_cut_messages_total", "Messages that were cut from the log.").Add(float64(rep.cfg.Store.CutRecords()))
	if earliest := rep.cfg.Store.EarliestTime(); earliest > 0 {
		s.Gauge("rocketmq_storage_message_reserve_time_milliseconds", "Age of the oldest message.").Add(millis(max(0, rep.cfg.Clock.Now().Sub(time.UnixMilli(earliest)))), onDisk()...)
	}
	usage, err := rep.cfg.Store.Usage()
	if err != nil {
		rep.cfg.Log.Warn("cannot measure the store's disks", "error", err)
		return
	}
	s.Gauge("rocketmq_storage_size_bytes", "Bytes in use on the file system of the store's root.").Add(float64(usage.Queues.Used), onDisk()...)
	for _, dir := range append(usage.LogDirs, usage.Queues) {
		s.Gauge("goddard_disk_used_ratio", "How full a directory's file system is, from 0 to 1.").Raise(dir.Ratio(), "dir", dir.Dir)
		s.Gauge("goddard_disk_free_bytes", "Room left on a directory's file system.").Raise(float64(dir.Free), "dir", dir.Dir)
	}
}

func (rep *Reporter) collectTimers(s *metrics.Scrape) {
	for level, extent := range rep.cfg.Delays.Progress() {
		s.Gauge("goddard_delayed_messages", "Messages that wait at a delay level.").Add(float64(extent.End-extent.Next), "level", fmt.Sprint(level))
	}
	if !rep.cfg.Settings.Get().TimerWheelEnable {
		return
	}
	f := rep.cfg.Timers.Figures()
	s.Gauge("rocketmq_timer_enqueue_lag", "Timer messages that are not on the wheel yet.").Add(float64(f.Untaken), onDisk()...)
	s.Gauge("rocketmq_timer_enqueue_latency_milliseconds", "Age of the oldest that is not on the wheel yet.").Add(millis(f.UntakenFor), onDisk()...)
	s.Gauge("rocketmq_timer_dequeue_lag", "Timer messages on the wheel, due or not.").Add(float64(f.Waiting), onDisk()...)
	s.Gauge("rocketmq_timer_dequeue_latency_milliseconds", "How overdue the first timer is.").Add(millis(f.Overdue), onDisk()...)
	for i, seconds := range timer.Horizons() {
		s.Gauge("rocketmq_timer_message_snapshot", "Timer messages due within a bound, and not within the one before.").
			Add(float64(f.DueIn[i]), onDisk("timer_bound_s", fmt.Sprint(seconds))...)
	}
	waiting := rep.cfg.Timers.Metrics().Topics
	for _, topic := range slices.Sorted(maps.Keys(waiting)) {
		s.Gauge("rocketmq_timing_messages", "Timer messages that wait.").Add(float64(max(0, waiting[topic].Count)), onDisk("topic", topic)...)
	}
}

func (rep *Reporter) collectHalves(s *metrics.Scrape) {
	open, err := rep.cfg.Transactions.OpenByTopic()
	if err != nil {
		rep.cfg.Log.Warn("cannot count the open transactions", "error", err)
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

// unwritable says why the store takes no sends, or is nil.
func (rep *Reporter) unwritable() error {
	if err := rep.cfg.Store.Err(); err != nil {
		return err
	}
	return rep.cfg.Retention.Refusal()
}
