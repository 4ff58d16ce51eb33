package sdkload

import (
	"context"
	"net/netip"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
)

// serve returns the benchmark's load on a new broker, where the first send creates the topic.
func serve(t testing.TB, count int) Load {
	servers, err := standalone.Start(standalone.Options{Dir: t.TempDir(), Settings: map[string]string{"flushDiskType": "ASYNC_FLUSH"}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, servers.Close()) })
	target := Target{Addr: netip.MustParseAddrPort(servers.GRPCAddr()), Topic: "Loaded", Group: "Readers"}
	return Load{Target: target, Clients: 4, InFlight: 64, Size: 1024, Count: int64(count)}
}

func TestWhatIsSentIsReceived(t *testing.T) {
	for _, secure := range []bool{false, true} {
		l := serve(t, 3000)
		l.TLS = secure
		for _, run := range []func(context.Context) (Result, error){l.Send, l.Receive} {
			result, err := run(t.Context())
			require.NoError(t, err)
			assert.Equal(t, l.Count, result.Count)
			assert.Positive(t, result.P99)
		}
	}
}

func TestALoadFailsOnAnythingWrong(t *testing.T) {
	l := serve(t, 100)
	for range 2 {
		_, err := l.Send(t.Context())
		require.NoError(t, err)
	}
	for want, change := range map[string]func(*Load){
		"came twice":     func(l *Load) { l.Group, l.Count = "Twice", 200 },
		"has changed":    func(l *Load) { l.Group, l.Size = "Changed", 1000 },
		"was never sent": func(l *Load) { l.Group, l.Count = "Fewer", 1 },
		"ILLEGAL_TOPIC":  func(l *Load) { l.Topic = "no topic" },
	} {
		wrong := l
		change(&wrong)
		_, err := wrong.Receive(t.Context())
		assert.ErrorContains(t, err, want)
	}
}

func TestIdleClientsFailOnceAMessageComes(t *testing.T) {
	l := serve(t, 1)
	producer := l.Target
	producer.Group = ""
	targets := slices.Repeat([]Target{producer, l.Target}, 40)
	observed := false
	require.NoError(t, Idle(t.Context(), targets, func(context.Context) error {
		observed = true
		return nil
	}))
	assert.True(t, observed)

	l.Topic = "Woken"
	assert.ErrorContains(t, Idle(t.Context(), []Target{l.Target}, func(ctx context.Context) error {
		_, _ = l.Send(ctx) // which the failure may cut short
		<-ctx.Done()
		return nil
	}), "an idle consumer got a message")
}

// The times of these two include the load's own, and the sends and receives of 4 clients share all cores.

func BenchmarkSend(b *testing.B) { measure(b, serve(b, b.N).Send) }

func BenchmarkReceive(b *testing.B) {
	l := serve(b, b.N)
	_, err := l.Send(b.Context())
	require.NoError(b, err)
	measure(b, l.Receive)
}

func measure(b *testing.B, run func(context.Context) (Result, error)) {
	defer runtime.KeepAlive(make([]byte, 32<<20)) // with the broker's own heap, for the collector's pace in a busy proxy
	b.ReportAllocs()
	b.ResetTimer()
	_, err := run(b.Context())
	b.StopTimer()
	require.NoError(b, err)
}
