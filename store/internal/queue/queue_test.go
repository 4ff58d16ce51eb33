package queue

import (
	"encoding/binary"
	"hash/crc32"
	"hash/fnv"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func TestATailReturnsWhatItWasGiven(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var tl tail
	var want []Entry
	var offset int64
	forms := map[bool]int{}
	for range 5000 {
		e := Entry{offset, 1 + random.Int32N(1<<sizeBits-1), int64(int32(random.Uint32()))}
		switch random.IntN(60) {
		case 0:
			e.Offset += 1 << offsetBits
		case 1:
			e.Size = 1 << sizeBits
		case 2:
			e.TagsCode = math.MaxInt32 + 1
		case 3, 4, 5, 6:
			n := min(len(want), random.IntN(40))
			tl.discard(n)
			tl.shrink()
			want = want[n:]
		}
		tl.add(e)
		want, offset = append(want, e), e.recordEnd()
		forms[tl.wide]++
		var encoded []byte
		for _, e := range want {
			encoded = e.appendTo(encoded)
		}
		require.Equal(t, encoded, tl.appendTo(nil, 0, tl.len()))
	}
	require.Greater(t, min(forms[true], forms[false]), 500)
}

func TestQueuesAreFoundAndCountedWhateverTheirNumbers(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	s, want := newSet(crashfs.New(1), "/q", 200), map[int32]*Queue{}
	for i := range int64(3000) {
		id := random.Int32N([]int32{8, 500, math.MaxInt32}[random.IntN(3)])
		q := s.Ensure([]byte("T"), id)
		require.True(t, want[id] == nil || want[id] == q)
		switch random.IntN(8) {
		case 0:
			s.DropQueue(q)
			delete(want, id)
			continue
		case 1:
			q = s.Restart(q, i)
		}
		q.Add(Entry{Offset: 100 * i, Size: 100})
		want[id] = q
	}
	var ids []int32
	for _, q := range s.All() {
		require.Same(t, want[q.ID], s.Get("T", q.ID))
		ids = append(ids, q.ID)
	}
	require.Equal(t, slices.Sorted(maps.Keys(want)), ids)
	require.Equal(t, len(want), s.Len())
	require.LessOrEqual(t, len(s.topics["T"].dense), 16*len(want))
	kept := s.Digest()
	s.sumDigest()
	require.Equal(t, s.Digest(), kept)
}

// The digests in the stores of earlier releases rest on it.
func TestASerialIsTheMixedFNVOfTheName(t *testing.T) {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte("Orders/12"))
	require.Equal(t, mix(hash.Sum64()), serialOf("Orders", 12))
}

// FuzzBounds seals what it is given, so that the checksum does not hide the parser.
func FuzzBounds(f *testing.F) {
	s := newSet(nil, "/q", 200)
	s.Ensure([]byte("A"), 0).Add(Entry{Size: 100})
	s.Restart(s.Ensure([]byte("B"), 70_000), 5).Add(Entry{Offset: 100, Size: 100})
	whole := s.EncodeBounds(7)
	for size := 8; size <= len(whole)-4; size++ {
		f.Add(whole[8:size])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		data := slices.Concat(whole[:8], body)
		data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
		first, second := newSet(nil, "/q", 200), newSet(nil, "/q", 200)
		if !first.decodeBounds(data, 7) {
			require.NotEqual(t, whole, data)
			return
		}
		require.False(t, second.decodeBounds(data, 8))
		require.True(t, second.decodeBounds(first.EncodeBounds(7), 7))
		require.Equal(t, first.Digest(), second.Digest())
		require.Equal(t, first.Len(), second.Len())
	})
}
