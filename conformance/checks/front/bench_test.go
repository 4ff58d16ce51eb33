package front

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// BenchmarkSend has one client keep 64 sends of 1 KiB under way, straight to the broker and
// through the front. The client and the servers share the process.
func BenchmarkSend(b *testing.B) {
	cluster := startCluster(b, standalone.Options{GRPCPort: -1})
	req := sending("broker-a", "Orders", "")
	req.Body = []byte(strings.Repeat("x", 1024))
	for name, addr := range map[string]string{"direct": cluster.BrokerAddr(), "front": startProxy(b, cluster.NamesrvAddr()).RemotingAddr()} {
		b.Run(name, func(b *testing.B) {
			conn, err := remoting.Dial(b.Context(), addr, remoting.Config{}, nil)
			require.NoError(b, err)
			defer func() { _ = conn.Close() }()
			b.ReportAllocs()
			calls := make([]remoting.Pending, min(64, b.N))
			for i := range b.N + len(calls) {
				call := &calls[i%len(calls)]
				if i >= len(calls) {
					if resp, err := call.Wait(b.Context()); err != nil || resp.Code != protocol.Success {
						b.Fatal(resp, err)
					}
				}
				if i < b.N {
					if *call, err = conn.Start(req); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
