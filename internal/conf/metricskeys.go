package conf

import "slices"

// Metrics holds the settings of the HTTP port.
type Metrics struct{}

func (b *Broker) metricsKeys() table {
	return slices.Concat(
		lack("metrics", `
			enableConnectionMetrics=true enableLagAndDlqMetrics=true enableMessageStoreMetrics=true
			enableRemotingMetrics=true enableRequestMetrics=true enableStatsMetrics=true
			enableTransactionMetrics=true metricGrpcExporterIntervalInMills=60000
			metricGrpcExporterTimeOutInMills=3000 metricLoggingExporterIntervalInMills=10000
			metricsExportBatchMaxDataPoints=1000 metricsExporterType=DISABLE metricsGrpcExporterHeader=
			metricsGrpcExporterTarget= metricsInDelta=false metricsLabel= metricsOtelCardinalityLimit=50000
			metricsPromExporterHost= metricsPromExporterPort=5557`),
	)
}
