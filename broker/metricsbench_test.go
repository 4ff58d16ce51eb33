package broker

import (
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
)

// BenchmarkScrape is at the limit of series. What it allocates bounds what a scrape holds.
func BenchmarkScrape(b *testing.B) {
	r := &rig{network: new(memnet.Network)}
	cfg, err := conf.NewBroker(keys{"storePathRootDir": b.TempDir(), "flushDiskType": "ASYNC_FLUSH", "brokerIP1": "127.0.0.1", "bindAddress": "127.0.0.1", "metricsExporterType": "PROM"})
	require.NoError(b, err)
	r.Broker, err = Start(cfg, Options{Listen: r.network.Listen})
	require.NoError(b, err)
	defer func() { require.NoError(b, r.Close()) }()
	for i := range 200_000 {
		r.meters.Observe(rate.Key{Topic: fmt.Sprint("topic-", i)}, 1000)
	}
	b.ReportAllocs()
	for b.Loop() {
		conn, err := r.network.Dial(b.Context(), "127.0.0.1:5557")
		require.NoError(b, err)
		fmt.Fprint(conn, "GET /metrics HTTP/1.0\r\n\r\n")
		size, _ := io.Copy(io.Discard, conn)
		b.ReportMetric(float64(size), "bytes/scrape")
	}
}
