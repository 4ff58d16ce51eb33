//go:build !race

package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
)

func TestHotPathsDoNotAllocate(t *testing.T) {
	t.Run("ordinary", func(t *testing.T) { requireNoAllocation(t, nil) })
	t.Run("ledger", func(t *testing.T) { requireNoAllocation(t, &LedgerConfig{Member: "n0"}) })
}

func requireNoAllocation(t *testing.T, ledger *LedgerConfig) {
	s := openAlone(t, Config{Root: t.TempDir(), Ledger: ledger, Index: true, OnVisible: func([]QueueEnd) {}})
	p := newSender(message.PropTags, "tag", message.PropKeys, "a b")
	var failures int
	send := func() {
		if p.send(s, 32) != nil {
			failures++
		}
	}
	for range 300 {
		send()
	}
	require.NoError(t, s.queues.Write())
	require.NoError(t, s.catchUpIndex(t.Context()))
	require.Zero(t, testing.AllocsPerRun(200, send), "Append")

	dst := make([]byte, 0, 1<<16)
	for name, offset := range map[string]int64{"from the file": 0, "from the tail": 900} {
		require.Zero(t, testing.AllocsPerRun(100, func() {
			want := message.TagsCode("tag")
			_, result, _ := s.Read(dst, ReadRequest{
				QueueID: QueueID{"Bench", 1}, Offset: offset, MaxCount: 32, MaxBytes: 1 << 20,
				ResidentOnly: true, Match: func(code int64) bool { return code == want },
			})
			if result.Count != 32 {
				failures++
			}
		}), "Read "+name)
	}
	require.Zero(t, failures)
}
