package store

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
)

// sender makes batches like a Java client's sends: 1 KiB, 16 queues, a new unique id each.
type sender struct {
	batch  Batch
	record *message.Record
	id     []byte
	serial uint64
}

func newSender(properties ...string) *sender {
	r := record(QueueID{"Bench", 0}, strings.Repeat("x", 1024),
		append([]string{message.PropUniqKey, strings.Repeat("A", 32), message.PropCluster, "DefaultCluster"}, properties...)...)
	return &sender{record: r, id: r.Properties.Get(message.PropUniqKey)}
}

func (p *sender) send(s *Store, n int) error {
	p.batch.Reset()
	for range n {
		p.serial++
		var raw [8]byte
		binary.BigEndian.PutUint64(raw[:], p.serial*0x9E3779B97F4A7C15)
		message.AppendHex(p.id[:16], raw[:])
		p.record.Queue = int32(p.serial % 16)
		p.batch.Add(p.record)
	}
	return s.Append(&p.batch)
}

// BenchmarkAppend times a message, with its encoding and its deferred queue and index work.
func BenchmarkAppend(b *testing.B) {
	for _, c := range []struct {
		size        int
		index, sync bool
	}{{32, true, false}, {32, false, false}, {1, true, false}, {32, true, true}} {
		b.Run(fmt.Sprintf("batch=%d/index=%v/sync=%v", c.size, c.index, c.sync), func(b *testing.B) {
			s := mustOpen(b, Config{Root: b.TempDir(), Index: c.index, SyncFlush: c.sync})
			p := newSender()
			b.ReportAllocs()
			b.ResetTimer()
			for i := 0; i < b.N; i += c.size {
				if err := p.send(s, c.size); err != nil {
					b.Fatal(err)
				}
			}
			if c.sync {
				require.NoError(b, await(s, s.Marks().Written))
			}
			require.NoError(b, s.queues.Write())
			if c.index {
				require.NoError(b, s.catchUpIndex(context.Background()))
			}
			b.StopTimer()
		})
	}
}

// BenchmarkRead times a message, in pulls of 32 from queue files and a resident log.
func BenchmarkRead(b *testing.B) {
	const perQueue = 4096
	s := mustOpen(b, Config{Root: b.TempDir()})
	p := newSender()
	for range perQueue {
		require.NoError(b, p.send(s, 16))
	}
	require.NoError(b, s.queues.Write())
	var dst []byte
	b.ReportAllocs()
	b.ResetTimer()
	for i := 0; i*32 < b.N; i++ {
		req := ReadRequest{QueueID: QueueID{"Bench", int32(i % 16)}, Offset: int64(i / 16 * 32 % perQueue), MaxCount: 32, MaxBytes: 1 << 20}
		var result ReadResult
		if dst, result, _ = s.Read(dst[:0], req); result.Count != 32 {
			b.Fatal(result)
		}
	}
}

func BenchmarkOpen(b *testing.B) {
	b.Run("new", func(b *testing.B) {
		for b.Loop() {
			s := mustOpen(b, Config{Root: b.TempDir(), Index: true})
			b.StopTimer()
			require.NoError(b, s.Close())
			b.StartTimer()
		}
	})
	b.Run("queues=20000", func(b *testing.B) {
		cfg := Config{Root: b.TempDir(), Index: true}
		s := mustOpen(b, cfg)
		for i := range 20_000 {
			put(b, s, record(QueueID{fmt.Sprint("T", i/8), int32(i % 8)}, "body"))
		}
		require.NoError(b, s.Close())
		for b.Loop() {
			s := mustOpen(b, cfg)
			b.StopTimer()
			require.Len(b, s.Queues(), 20_000)
			require.NoError(b, s.Close())
			b.StartTimer()
		}
	})
}

// BenchmarkScatter shows what the processor's caches cost a send to many queues. It writes no queue file.
func BenchmarkScatter(b *testing.B) {
	for _, queues := range []int{16, 1_000_000} {
		b.Run(fmt.Sprint(queues), func(b *testing.B) {
			never := queueLimits{entriesPerTurn: always(1 << 40), budget: always(1 << 40)}
			s := mustOpen(b, Config{Root: b.TempDir(), FewQueues: 1, queueLimits: never})
			defer func() { require.NoError(b, s.DeleteTopic("A")) }()
			var batch Batch
			r, turn := record(queueA, "body"), int64(0)
			send := func() {
				turn++
				r.Queue = int32(turn * 2_654_435_761 % int64(queues))
				if batch.Add(r); batch.Len() == 32 {
					require.NoError(b, s.Append(&batch))
					batch.Reset()
				}
			}
			for range queues {
				send()
			}
			for b.Loop() {
				send()
			}
		})
	}
}
