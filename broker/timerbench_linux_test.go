package broker

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// BenchmarkTimers parks 900,000 timers over a day and, among them, 100,000 for one
// second, on the real disk. It reports the process's highest anonymous memory, and
// the time from that second's end until the last of them is in its queue.
func BenchmarkTimers(b *testing.B) {
	const pending, burst, lead = 1_000_000, 100_000, 30 * time.Second
	for b.Loop() {
		cfg, err := conf.NewBroker(keys{"brokerName": "broker-a", "brokerIP1": "127.0.0.1", "bindAddress": "127.0.0.1", "storePathRootDir": b.TempDir(), "flushDiskType": "ASYNC_FLUSH"})
		require.NoError(b, err)
		broker, err := Start(cfg, Options{Listen: new(memnet.Network).Listen})
		require.NoError(b, err)
		due, host, peak := time.Now().Add(lead).Truncate(time.Second), netip.MustParseAddrPort("127.0.0.1:1"), 0.0
		var batch []*message.Record
		for i := range pending {
			record := &message.Record{Topic: "t", BornHost: host, StoreHost: host, Body: make([]byte, 128)}
			record.Properties = message.AppendProperty(nil, message.PropUniqKey, fmt.Sprintf("%032X", i))
			at := due
			if i%(pending/burst) != 0 {
				at = due.Add(time.Duration(3600+i%86400) * time.Second)
			}
			broker.timers.ParkUntil(record, at.UnixMilli())
			if batch = append(batch, record); len(batch) == 1000 {
				require.NoError(b, broker.appender.Append(batch...))
				batch, peak = batch[:0], max(peak, anonymousMiB(b))
			}
		}
		require.Positive(b, time.Until(due), "parking took too long")
		for delivered := int64(0); delivered < burst; time.Sleep(10 * time.Millisecond) {
			_, delivered = broker.store.Bounds(store.QueueID{Topic: "t"})
			peak = max(peak, anonymousMiB(b))
		}
		b.ReportMetric(time.Since(due).Seconds(), "burst-s")
		b.ReportMetric(peak, "anon-MiB")
		b.ReportMetric(0, "ns/op")
		require.NoError(b, broker.Close())
	}
}

func anonymousMiB(b *testing.B) float64 {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(b, err)
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	var kiB float64
	_, err = fmt.Sscan(rest, &kiB)
	require.NoError(b, err)
	return kiB / 1024
}
