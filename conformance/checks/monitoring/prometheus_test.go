//go:build conformance

package monitoring

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

func program(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	require.NoError(t, err, "install Debian's package prometheus")
	return path
}

func TestPromtoolAcceptsTheRules(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"check", "rules", rulesPath}, {"test", "rules", "testdata/alerts_test.yml"}} {
		out, err := exec.CommandContext(t.Context(), program(t, "promtool"), args...).CombinedOutput()
		assert.NoError(t, err, string(out))
		assert.Contains(t, string(out), "SUCCESS")
	}
}

// prometheus is a running Prometheus.
type prometheus struct {
	t    *testing.T
	addr string
}

func startPrometheus(t *testing.T, ports ...string) prometheus {
	rules, err := filepath.Abs(rulesPath)
	require.NoError(t, err)
	var targets []string
	for _, port := range ports {
		targets = append(targets, fmt.Sprintf("%q", local(port)))
	}
	p := prometheus{t, local(freePort(t))}
	process, err := oracle.Start(t.Context(), oracle.Command{
		Program: program(t, "prometheus"), Dir: t.TempDir(), BootLine: "Server is ready",
		Args: []string{"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=" + p.addr},
		Files: map[string]string{"prometheus.yml": fmt.Sprintf(`
global: {scrape_interval: 2s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs: [{job_name: goddard, static_configs: [{targets: [%s]}]}]
`, rules, strings.Join(targets, ", "))},
	})
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	return p
}

// ask returns the values of a query's series.
func (p prometheus) ask(expr string) (values []string) {
	req, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, "http://"+p.addr+"/api/v1/query?query="+url.QueryEscape(expr), nil)
	require.NoError(p.t, err)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(p.t, err)
	defer func() { _ = resp.Body.Close() }()
	var answer struct {
		Error string
		Data  struct{ Result []struct{ Value [2]any } }
	}
	require.NoError(p.t, json.NewDecoder(resp.Body).Decode(&answer))
	require.Empty(p.t, answer.Error, expr)
	for _, series := range answer.Data.Result {
		values = append(values, fmt.Sprint(series.Value[1]))
	}
	return values
}

func (p prometheus) await(expr string, want int, meanwhile func()) {
	eventually(p.t, fmt.Sprintf("%s to be %d", expr, want), func() bool {
		meanwhile()
		return strings.Join(p.ask(expr), " ") == fmt.Sprint(want)
	})
}

func TestPrometheusShowsTheLagOfABrokerUnderTraffic(t *testing.T) {
	t.Parallel()
	c := startCluster(t, false)
	p, b := startPrometheus(t, c.masterPort, c.nameServerPort, startDLedgerGroup(t).leader.port), dial(t, c.BrokerAddr())
	b.useEveryFeature()

	// Two messages come for each that the group consumes.
	b.createTopic("Busy")
	b.join("reader", "Slow", "Busy", "*")
	b.commit("Slow", "Busy", 0, 0)
	consumed := 0
	traffic := func() {
		for range 10 {
			b.send("Busy", 0)
			b.send("Busy", 0)
			b.pull("Slow", "Busy", 0, consumed, 1)
			consumed++
			b.commit("Slow", "Busy", 0, consumed)
		}
	}
	const lag = `rocketmq_consumer_lag_messages{consumer_group="Slow", topic="Busy"}`
	p.await(`count(deriv(`+lag+`[1m]) > 0)`, 1, traffic)
	p.await(`rocketmq_consumer_lag_messages{consumer_group="G", topic="Orders"}`, 9, traffic)
	p.await(`count(up == 1)`, 3, traffic)
	p.await(`count(ALERTS{alertname="GoddardDeadLetters", alertstate="firing", consumer_group="G"})`, 1, traffic)

	idle := func() {}
	p.await(lag, consumed, idle)
	p.await(`rocketmq_messages_in_total{topic="Busy"}`, 2*consumed, idle)
	t.Logf("Prometheus shows a lag of %s after %d sends and %d commits", p.ask(lag), 2*consumed, consumed)
	b.commit("Slow", "Busy", 0, 2*consumed)
	p.await(lag, 0, idle)

	// Every query runs, and has data unless it needs a slave or a conflict.
	variables := strings.NewReplacer("$__rate_interval", "1m", "$cluster", ".*", "$broker", ".*", "$topic", ".*", "$group", ".*")
	for _, q := range dashboardQueries(t) {
		eventually(t, "data for "+q.expr, func() bool {
			return len(p.ask(variables.Replace(q.expr))) > 0 || strings.Contains(q.expr, "replication_lag") || strings.Contains(q.expr, "conflict")
		})
	}
}
