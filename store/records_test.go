package store

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func bytesOf(t testing.TB, r *Records) []byte {
	t.Helper()
	data, err := r.Bytes()
	require.NoError(t, err)
	return data
}

func locate(t *testing.T, s *Store, id QueueID, offset int64, count int) *Records {
	t.Helper()
	found := new(Records)
	result, err := s.Locate(found, ReadRequest{QueueID: id, Offset: offset, MaxCount: count, MaxBytes: 1 << 30})
	require.NoError(t, err)
	require.Equal(t, result.Count, found.Count())
	return found
}

// requireBytes reads from random offsets, by copy and by loan.
func requireBytes(t *testing.T, random *rand.Rand, r *Records, want []byte, cold bool) {
	t.Helper()
	require.Equal(t, want, bytesOf(t, r))
	for range 20 {
		from := random.IntN(len(want))
		copied := make([]byte, random.IntN(len(want)-from+1))
		require.NoError(t, r.Copy(copied, from))
		require.Equal(t, want[from:][:len(copied)], copied)

		pieces := r.Lend(make([][]byte, 0, 1+random.IntN(100)), from, random.IntN(2) == 0)
		lent := bytes.Join(pieces, nil)
		r.Return()
		require.Equal(t, want[from:][:len(lent)], lent)
		require.True(t, cold || len(pieces) == cap(pieces) || from+len(lent) == len(want))
	}
}

func TestRecordsAreTheLogsBytesHoweverTheyAreRead(t *testing.T) {
	for seed := range uint64(20) {
		random, disk := rand.New(rand.NewPCG(seed, 0)), crashfs.New(seed)
		s := mustOpen(t, Config{Root: "/s", FS: disk, SegmentSize: 256 << 10, QueueFileSize: 2000})
		for range 40 {
			size := []int{1, 300, 600, 3000, 70_000}[random.IntN(5)]
			put(t, s, record([]QueueID{queueA, queueA, queueB}[random.IntN(3)], strings.Repeat(string(rune('a'+random.IntN(26))), size), "k", "v"))
		}
		disk.SetCold(seed%2 == 1)
		want := append(readAll(t, s, queueA), readAll(t, s, queueB)...)
		found := locate(t, s, queueA, 0, 99)
		found.Append(locate(t, s, queueB, 0, 99))
		assert.Less(t, found.Footprint(), 3*copiedBytes)
		for _, host := range []string{"127.0.0.1:10911", "[2001:db8::1]:2", "10.0.0.1:1"} {
			change := func(r *message.Record) {
				r.StoreHost, r.Properties = netip.MustParseAddrPort(host), r.Properties.With(host, "seen")
			}
			var encoded []byte
			for i := range want {
				require.Equal(t, want[i].QueueOffset, found.QueueOffsets()[i])
				encoded = want[i].AppendTo(encoded)
				change(&want[i])
			}
			requireBytes(t, random, found, encoded, seed%2 == 1)
			require.NoError(t, found.Change(change))
		}
		require.NoError(t, s.Close())
	}
}

func TestRecordsThatHaveLeftTheLogAreNeverRead(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, _ *crashfs.FS) {
		var placed []Placement
		for range 12 {
			placed = append(placed, put(t, s, record(queueA, strings.Repeat("x", 900)))...)
		}
		first, middle, last := locate(t, s, queueA, 0, 1), locate(t, s, queueA, 5, 1), locate(t, s, queueA, 11, 1)
		want := bytesOf(t, middle)
		requireGone := func(r *Records, why error) {
			t.Helper()
			assert.Empty(t, r.Lend(make([][]byte, 0, 9), 0, true))
			_, err := r.Bytes()
			require.ErrorIs(t, err, why)
		}
		require.NoError(t, s.Truncate(placed[10].end()))
		put(t, s, record(queueB, strings.Repeat("y", 900)))
		requireGone(last, ErrGone)
		time.Sleep(2 * checkpointInterval)
		require.NoError(t, s.Expire(4096))
		requireGone(first, ErrGone)
		assert.Equal(t, want, bytesOf(t, middle))
		require.NoError(t, s.Close())
		requireGone(middle, ErrClosed)
	})
}

func TestAMapThatFaultsGivesAnError(t *testing.T) {
	s := mustOpen(t, Config{Root: t.TempDir(), FS: vfs.OS(), SegmentSize: 1 << 20})
	placed := put(t, s, record(queueA, strings.Repeat("x", 200_000)))
	found := locate(t, s, queueA, 0, 1)
	require.NoError(t, os.Truncate(s.log.Path(0), 4096))
	_, err := found.Bytes()
	assert.ErrorContains(t, err, s.log.Path(0))
	_, err = s.Locate(found, ReadRequest{QueueID: queueA})
	assert.ErrorContains(t, err, s.log.Path(0))
	_, err = s.LocateRecord(placed[0].LogOffset)
	assert.ErrorContains(t, err, s.log.Path(0))
}
