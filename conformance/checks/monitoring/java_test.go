//go:build conformance

package monitoring

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

var (
	// onlyJavas describe machinery that Goddard does not have.
	onlyJavas = regexp.MustCompile(`^(target_info|rocketmq_pop_(buffer_scan_time|offset_buffer_size))`)
	// javasOwn are series of Java's internal consumers and thread pools, the revive queue that
	// it happened to pick, and lag in retry topics that do not exist.
	javasOwn = regexp.MustCompile(`REVIVE_LOG|SCHEDULE_CONSUMER|CID_RMQ_SYS|async_put|^rocketmq_pop_revive_out|consumer_group=H .*is_retry=true`)
	// unsteady values depend on the machine, the timing, or how many records a pop takes.
	unsteady = regexp.MustCompile(`^rocketmq_(\w+_latency_milliseconds|storage_\w+|pop_checkpoint_buffer_size|pop_revive_lag\w+|` +
		`timer_dequeue_lag|timer_message_snapshot|processor_watermark) .*=gauge$|request_code=(get_max_offset|view_broker_stats_data)|^rocketmq_throughput.*(Later|SCHEDULE)`)
)

// flatten gives each series its value. That of a histogram is its count, and its bounds are part of its name.
func flatten(families map[string]*dto.MetricFamily) map[string]float64 {
	all := map[string]float64{}
	for name, family := range families {
		for _, series := range family.GetMetric() {
			var labels []string
			for _, pair := range series.GetLabel() {
				if pair.GetName() != "otel_scope_name" {
					labels = append(labels, pair.GetName()+"="+pair.GetValue())
				}
			}
			slices.Sort(labels)
			for _, bucket := range series.GetHistogram().GetBucket() {
				labels = append(labels, fmt.Sprint(bucket.GetUpperBound()))
			}
			all[fmt.Sprintf("%s %s type=%s", name, strings.Join(labels, " "), strings.ToLower(family.GetType().String()))] =
				series.GetGauge().GetValue() + series.GetCounter().GetValue() + float64(series.GetHistogram().GetSampleCount())
		}
	}
	return all
}

func labelKeys(family *dto.MetricFamily) []string {
	keys := map[string]bool{}
	for _, series := range family.GetMetric() {
		for _, pair := range series.GetLabel() {
			keys[pair.GetName()] = true
		}
	}
	delete(keys, "otel_scope_name")
	return slices.Sorted(maps.Keys(keys))
}

func TestMetricsAndStatisticsAreJavas(t *testing.T) {
	t.Parallel()
	jars, err := oracle.ResolveGRPC(t.Context())
	require.NoError(t, err)
	javaPort := freePort(t)
	node := oracle.Node{NameServers: []string{local(freePort(t))}, Settings: exporting(javaPort)}
	node.Settings["brokerName"] = "broker-a"
	// Each broker has a proxy in its process.
	server, proxyPort := oracle.Java{Release: jars.Proxy, Options: append(oracle.QuickStart(), oracle.IPv4Only)}, oracletest.Port(t)
	keys := oracle.ProxyKeys{"metricsExporterType": "PROM"} // without which Java leaves out the proxy's metric
	node, _ = oracletest.Launch(t, func(n oracle.Node) oracle.Command { return server.LocalProxy(n, proxyPort, keys) }, node)
	c := startCluster(t, false)
	java, ours := dial(t, node.Addr()), dial(t, c.BrokerAddr())

	// A statistic shows from the next sample, for a minute.
	statistics := func(p peer) map[string]int64 {
		p.useEveryFeature()
		sums := map[string]int64{}
		for _, name := range []string{
			"TOPIC_PUT_NUMS Timed", "TOPIC_PUT_NUMS Later", "TOPIC_PUT_NUMS Paid", "TOPIC_PUT_NUMS Popped", "TOPIC_PUT_SIZE Popped",
			"GROUP_GET_NUMS Orders@G", "GROUP_GET_SIZE Orders@G", "GROUP_GET_NUMS Popped@H", "SNDBCK_PUT_NUMS Orders@G", "GROUP_ACK_NUMS Popped@H",
		} {
			kind, key, _ := strings.Cut(name, " ")
			eventually(t, name, func() bool {
				var s body.Statistic
				require.NoError(t, fastjson.Unmarshal(p.do(request(protocol.ViewBrokerStatsData, "", "statsName=%s statsKey=%s", kind, key)).Body, &s))
				sums[name] = s.Minute.Sum
				return s.Minute.Sum > 0
			})
		}
		return sums
	}
	// Each is scraped at once, since popped messages return in time.
	want, wantFamilies := statistics(java), scrape(t, javaPort)
	got, gotFamilies := statistics(ours), scrape(t, c.masterPort)
	assert.Equal(t, want, got)

	for name, family := range wantFamilies {
		if !onlyJavas.MatchString(name) {
			assert.Equal(t, labelKeys(family), labelKeys(gotFamilies[name]), name)
		}
	}
	for name := range gotFamilies {
		assert.False(t, strings.HasPrefix(name, "rocketmq_") && wantFamilies[name] == nil, "Java has no %s", name)
	}
	gotSeries, compared := flatten(gotFamilies), 0
	for series, value := range flatten(wantFamilies) {
		switch got, found := gotSeries[series]; {
		case onlyJavas.MatchString(series), javasOwn.MatchString(series):
		case !found:
			t.Errorf("Goddard lacks %s", series)
		case !unsteady.MatchString(series):
			assert.Equal(t, value, got, series)
			compared++
		}
	}
	t.Logf("%d series have Java's values", compared)
	assert.Greater(t, compared, 50)
}
