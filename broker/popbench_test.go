package broker

import (
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// BenchmarkUnacknowledgedPops holds 100,000 pops of one message each, on a real
// disk. It reports the most anonymous memory of the process, client included, so
// run it alone.
func BenchmarkUnacknowledgedPops(b *testing.B) {
	const pops, limit = 100_000, 128
	var peak float64
	measure := func() {
		status, err := os.ReadFile("/proc/self/status")
		if err != nil {
			b.Skip("anonymous memory is read from Linux's /proc")
		}
		kib, _ := strconv.Atoi(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1]))
		peak = max(peak, float64(kib)/1024)
	}
	for b.Loop() {
		var network memnet.Network
		cfg, err := conf.NewBroker(keys{"brokerIP1": "127.0.0.1", "bindAddress": "127.0.0.1", "storePathRootDir": b.TempDir(), "flushDiskType": "ASYNC_FLUSH"})
		require.NoError(b, err)
		broker, err := Start(cfg, Options{Listen: network.Listen, Dial: network.Dial})
		require.NoError(b, err)
		conn, err := remoting.Dial(b.Context(), broker.Addr(), remoting.Config{Dial: network.Dial}, nil)
		require.NoError(b, err)
		for i := range pops {
			// A shorter invisibility than the wheel takes keeps every checkpoint in memory.
			take := protocol.NewRequest(protocol.PopMessage, header.Encode(popping(1, 115*time.Second)), nil)
			for _, req := range []*protocol.Frame{sending("t", "m"), take} {
				resp, err := conn.Call(b.Context(), req)
				require.NoError(b, err)
				require.NoError(b, resp.Err())
			}
			if (i+1)%1000 == 0 {
				measure()
			}
		}
		require.NotContains(b, broker.topics.All().Topics, "%RETRY%g_t", "the machine was so slow that pops expired")
		require.NoError(b, broker.Close())
	}
	b.ReportMetric(peak, "anon-MiB")
	require.Less(b, peak, float64(limit))
}
