package conf

import (
	"log/slog"
	"slices"
	"strconv"
)

// ExporterType says how a server shows its metrics.
type ExporterType string

// The values of metricsExporterType. Goddard has only the first two.
const (
	ExportNothing ExporterType = "DISABLE"
	ExportProm    ExporterType = "PROM"
	exportOTLP    ExporterType = "OTLP_GRPC"
	exportLog     ExporterType = "LOG"
)

// Metrics holds the settings of the HTTP port.
type Metrics struct {
	MetricsExporterType         ExporterType
	MetricsPromExporterHost     string
	MetricsPromExporterPort     int
	MetricsLabel                string
	MetricsOtelCardinalityLimit int
	MetricsPprofEnable          bool

	EnableRemotingMetrics bool
	// The rest are a broker's.
	EnableStatsMetrics, EnableRequestMetrics, EnableConnectionMetrics, EnableLagAndDlqMetrics bool
	EnableTransactionMetrics, EnableMessageStoreMetrics, EnablePopMetrics                     bool
}

// javaCardinalityLimit is the default of metricsOtelCardinalityLimit.
const javaCardinalityLimit = 50_000

// portKeys are those that every server has. usualHost names the default of the host.
func (m *Metrics) portKeys(usualHost string) table {
	return slices.Concat(table{
		honour("metricsExporterType", exporterType(&m.MetricsExporterType), "DISABLE",
			"`PROM` opens the HTTP port, which serves metrics and the health and readiness checks. `OTLP_GRPC` and `LOG` have no effect, and cause a warning."),
		honour("metricsPromExporterHost", host(&m.MetricsPromExporterHost), "",
			"The address that the HTTP port listens on. If it is empty, "+usualHost+" is used."),
		honour("metricsPromExporterPort", port(&m.MetricsPromExporterPort), "5557", "The number of the HTTP port."),
		honour("metricsLabel", optionalText(&m.MetricsLabel), "", "Extra labels to add to every metric, such as `env:prod,zone:a`."),
		honour("metricsPprofEnable", boolean(&m.MetricsPprofEnable), "false", "Serve Go's pprof profiles on the HTTP port.").onlyOurs(),
	}, unsupportedKeys("other ways to export metrics", `
		metricGrpcExporterIntervalInMills=60000 metricGrpcExporterTimeOutInMills=3000 metricLoggingExporterIntervalInMills=10000
		metricsGrpcExporterHeader= metricsGrpcExporterTarget= metricsInDelta=false`))
}

func (b *Broker) metricsKeys() table {
	family := func(name string, p *bool, what string) key {
		return honour(name, boolean(p), "true", "Export the metrics of "+what+".")
	}
	return slices.Concat(b.portKeys("`brokerIP1`"), table{
		honour("metricsOtelCardinalityLimit", count(&b.MetricsOtelCardinalityLimit), strconv.Itoa(javaCardinalityLimit),
			"The maximum number of series in one metric. Any further series are merged into one overflow series."),
		family("enableStatsMetrics", &b.EnableStatsMetrics, "topic counts, group counts and requests in progress"),
		family("enableRequestMetrics", &b.EnableRequestMetrics, "incoming and outgoing messages"),
		family("enableConnectionMetrics", &b.EnableConnectionMetrics, "producer and consumer connections"),
		family("enableLagAndDlqMetrics", &b.EnableLagAndDlqMetrics, "consumer lag and dead letters"),
		family("enableTransactionMetrics", &b.EnableTransactionMetrics, "transactions"),
		family("enableMessageStoreMetrics", &b.EnableMessageStoreMetrics, "the store and of timer messages"),
		family("enablePopMetrics", &b.EnablePopMetrics, "POP"),
		family("enableRemotingMetrics", &b.EnableRemotingMetrics, "request latency"),
	}, unsupportedKeys("other ways to export metrics", "metricsExportBatchMaxDataPoints=1000"))
}

// exporterType also takes a type's number, as Java does.
func exporterType(p *ExporterType) value {
	types := []string{string(ExportNothing), string(exportOTLP), string(ExportProm), string(exportLog)}
	v := choice(p, types...)
	byName := v.set
	v.set = func(s string) bool {
		if i, err := strconv.Atoi(s); err == nil && i >= 0 && i < len(types) {
			s = types[i]
		}
		return byName(s)
	}
	return v
}

func (m *Metrics) resolveMetrics(l *loader) {
	if m.MetricsExporterType == exportOTLP || m.MetricsExporterType == exportLog {
		l.note(slog.LevelWarn, l.where("metricsExporterType"),
			"metricsExporterType=%s has no effect: Goddard has only PROM, which an OpenTelemetry collector can scrape", m.MetricsExporterType)
	}
	if m.MetricsOtelCardinalityLimit == 0 { // only a broker has these keys
		m.MetricsOtelCardinalityLimit, m.EnableRemotingMetrics = javaCardinalityLimit, true
	}
}
