package monitoring

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

const (
	rulesPath     = "../../../deploy/monitoring/alerts.yml"
	dashboardPath = "../../../deploy/monitoring/dashboard.json"
)

// query is PromQL, and the text that shows its result's labels.
type query struct{ expr, text string }

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func ruleQueries(t *testing.T) (queries []query) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Expr        string
				Annotations struct{ Summary string }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(read(t, rulesPath), &file))
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, query{rule.Expr, rule.Annotations.Summary})
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func dashboardQueries(t *testing.T) (queries []query) {
	var file struct {
		Templating struct{ List []struct{ Query string } }
		Panels     []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	require.NoError(t, json.Unmarshal(read(t, dashboardPath), &file))
	for _, variable := range file.Templating.List {
		if match := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query); match != nil {
			queries = append(queries, query{match[1], "{{" + match[2] + "}}"})
		}
	}
	for _, panel := range file.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, query{target.Expr, target.LegendFormat})
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

// catalogue holds the labels of each series' name.
type catalogue map[string]map[string]bool

func (c catalogue) add(families map[string]*dto.MetricFamily) {
	note := func(name string, labels ...string) {
		if c[name] == nil {
			c[name] = map[string]bool{"job": true, "instance": true} // which Prometheus adds
		}
		for _, label := range labels {
			c[name][label] = true
		}
	}
	note("up")
	for name, family := range families {
		for _, series := range family.GetMetric() {
			var labels []string
			for _, pair := range series.GetLabel() {
				labels = append(labels, pair.GetName())
			}
			if family.GetType() != dto.MetricType_HISTOGRAM {
				note(name, labels...)
				continue
			}
			note(name+"_count", labels...)
			note(name+"_sum", labels...)
			note(name+"_bucket", append(labels, "le")...)
		}
	}
}

var (
	literals  = regexp.MustCompile(`"[^"]*"|\[[^\]]*\]|\boffset \w+|\b\d[\d.]*|\b(and|or|unless)\b`)
	groupings = regexp.MustCompile(`\b(?:by|on) \(([^)]*)\)`)
	functions = regexp.MustCompile(`\w+\s*\(`)
	selectors = regexp.MustCompile(`(\w+)(\{[^}]*\})?`)
	shown     = regexp.MustCompile(`\{\{(\w+)\}\}|\$labels\.(\w+)`)
	words     = regexp.MustCompile(`\w+`)
)

// missing lists the metrics and labels that a query names and the catalogue lacks.
func (c catalogue) missing(q query) (names []string) {
	expr := literals.ReplaceAllString(q.expr, " ")
	var loose []string // labels that any of its metrics may have
	for _, match := range groupings.FindAllStringSubmatch(expr, -1) {
		loose = append(loose, words.FindAllString(match[1], -1)...)
	}
	for _, match := range shown.FindAllStringSubmatch(q.text, -1) {
		loose = append(loose, match[1]+match[2])
	}
	available := map[string]bool{}
	for _, match := range selectors.FindAllStringSubmatch(functions.ReplaceAllString(groupings.ReplaceAllString(expr, ""), " "), -1) {
		if c[match[1]] == nil {
			names = append(names, match[1])
		}
		for _, label := range words.FindAllString(match[2], -1) {
			if !c[match[1]][label] {
				names = append(names, label)
			}
		}
		for label := range c[match[1]] {
			available[label] = true
		}
	}
	for _, label := range loose {
		if !available[label] {
			names = append(names, label)
		}
	}
	return names
}

func TestTheDashboardRulesAndManualMatchTheMetrics(t *testing.T) {
	t.Parallel()
	c := startCluster(t, true)
	_, slavePort := c.addSlave(t)
	dial(t, c.BrokerAddr()).useEveryFeature()
	dial(t, c.BrokerAddr()).skipAndStrand()
	dial(t, c.BrokerAddr()).join("two", "G", "Orders", "red")
	eventually(t, "the slave", func() bool { return scrape(t, c.masterPort)["goddard_replication_lag_bytes"] != nil })

	group := startDLedgerGroup(t)

	all, manual := catalogue{}, string(read(t, "../../../docs/operations.md"))
	for _, port := range []string{c.nameServerPort, c.masterPort, slavePort, group.leader.port} {
		families := scrape(t, port)
		all.add(families)
		for name := range families {
			if !strings.HasPrefix(name, "go_") && !strings.HasPrefix(name, "process_") {
				assert.True(t, strings.Contains(manual, "`"+name+"`"), "docs/operations.md lacks %s", name)
			}
		}
	}
	for _, q := range append(ruleQueries(t), dashboardQueries(t)...) {
		assert.Empty(t, all.missing(q), q.expr)
	}
	assert.Equal(t, []string{"colour", "goddard_nothing", "shape", "size"},
		all.missing(query{`sum by (shape, node_id) (rate(goddard_ready{colour="a b"}[5m])) > 2 or goddard_nothing`, "{{size}}"}), "the check itself")
}
