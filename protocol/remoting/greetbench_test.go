package remoting

import (
	"context"
	"net"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
)

// BenchmarkGreeted shows what it costs a connection that its port may serve TLS,
// and that it uses it: for a call over loopback, and at both ends while idle.
func BenchmarkGreeted(b *testing.B) {
	greeting := Config{ServerTLS: serverTLS(b), Proxies: loopbackOnly()}
	for _, c := range []struct {
		name           string
		server, client Config
	}{{"disabled", Config{}, Config{}}, {"plain", greeting, Config{}}, {"tls", greeting, Config{ClientTLS: clientTLS}}} {
		b.Run(c.name, func(b *testing.B) {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(b, err)
			s := NewServer(c.server, nil)
			s.Serve(l)
			defer s.Shutdown(context.Background())
			req := protocol.NewRequest(echo, nil, make([]byte, 1024))
			held := func() float64 {
				var m runtime.MemStats
				runtime.GC()
				runtime.GC() // pools empty in two
				runtime.ReadMemStats(&m)
				return float64(m.HeapAlloc + m.StackInuse)
			}
			const idle = 400
			before := held()
			var conn *Conn
			for range idle {
				conn, err = Dial(b.Context(), l.Addr().String(), c.client, nil)
				require.NoError(b, err)
				_, err = conn.Call(b.Context(), req)
				require.NoError(b, err)
			}
			each := (held() - before) / idle
			b.ReportAllocs()
			for b.Loop() {
				if _, err := conn.Call(context.Background(), req); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(each, "B/idle-conn")
		})
	}
}
