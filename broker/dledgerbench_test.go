package broker

import (
	"bufio"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
)

// startNewGroup starts three members in this process, and returns the master.
func startNewGroup(b *testing.B, network *memnet.Network, flush string) (master *Broker) {
	var members []*Broker
	for i := range 3 {
		cfg, err := conf.NewBroker(keys{
			"storePathRootDir": b.TempDir(), "flushDiskType": flush, "brokerName": "broker-a",
			"brokerIP1": "127.0.0.1", "bindAddress": "127.0.0.1", "listenPort": fmt.Sprint(10911 + 10*i),
			"enableDLegerCommitLog": "true", "dLegerGroup": "broker-a", "dLegerSelfId": fmt.Sprint("n", i),
			"dLegerPeers": "n0-127.0.0.1:40911;n1-127.0.0.1:40912;n2-127.0.0.1:40913",
		})
		require.NoError(b, err)
		member, err := Start(cfg, Options{Listen: network.Listen, Dial: network.Dial})
		require.NoError(b, err)
		b.Cleanup(func() {
			member.Hurry() // no one is left to hand over to
			require.NoError(b, member.Close())
		})
		members = append(members, member)
	}
	require.Eventually(b, func() bool {
		for _, member := range members {
			if member.role.IsMaster() {
				master = member
			}
		}
		return master != nil
	}, time.Minute, 10*time.Millisecond, "the group has a master")
	return master
}

// BenchmarkDLedgerSend includes the work of both followers.
func BenchmarkDLedgerSend(b *testing.B) {
	for _, flush := range []string{"ASYNC_FLUSH", "SYNC_FLUSH"} {
		b.Run(flush, func(b *testing.B) {
			network := new(memnet.Network)
			master := startNewGroup(b, network, flush)
			conn, err := network.Dial(b.Context(), master.Addr())
			require.NoError(b, err)
			(&loadedConn{conn, bufio.NewReaderSize(conn, 1<<20)}).run(b, benchmarkSends())
			require.Greater(b, master.store.Marks().Visible, int64(b.N)*1024, "the sends must be committed")
		})
	}
}
