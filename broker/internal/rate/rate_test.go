package rate

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newMeters() *Meters { return New(func(topic string) bool { return topic == "own" }) }

func TestWindowsAgreeWithAFullRecord(t *testing.T) {
	for seed, busy := range []float64{1, 0.3, 0.01, 0.0005} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		ms := newMeters()
		var record []Tally
		born := -1
		for now := range 20_000 {
			record = append(record, Tally{})
			if random.Float64() < busy {
				count, sum := 1+random.IntN(1000), random.IntN(1<<30)
				ms.Add(Key{Topic: "t"}, count, sum)
				if record[now] = (Tally{int64(count), int64(sum), 1}); born < 0 {
					born = now
				}
			}
			if born >= 0 && random.IntN(50) == 0 {
				var want Windows
				for window, shape := range [][2]int{{1, 6}, {60, 6}, {360, 24}} {
					end := now / shape[0] * shape[0]
					from := max(born/shape[0]*shape[0], end-shape[0]*shape[1])
					for _, tally := range record[from:end] {
						want[window].Tally = want[window].plus(tally)
					}
					want[window].Length = time.Duration(end-from) * Interval
				}
				got, _ := ms.Windows("t", "", Puts()...)
				require.Equal(t, want, got, "seed %d, interval %d", seed, now)
				require.Less(t, len(ms.shardOf(Key{Topic: "t"}).meters[Key{Topic: "t"}].past.closed), 512)
			}
			ms.Sample()
		}
	}
}

func TestCountingAllocatesNothing(t *testing.T) {
	ms := newMeters()
	add := func() {
		ms.Add(Key{Topic: "t"}, 32, 40_000)
		ms.Sample()
	}
	for range 10_000 {
		add()
	}
	assert.Zero(t, testing.AllocsPerRun(1000, add))
}

func TestManyTopicsTakeLittleMemory(t *testing.T) {
	const topics = 200_000
	names := make([]string, topics)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, ms := heap(), newMeters()
	for range 2 {
		for _, name := range names {
			ms.Add(Key{Topic: name}, 1, 1000)
		}
		ms.Sample()
	}
	used := heap() - before
	t.Logf("%d bytes a topic", used/topics)
	assert.Less(t, used, int64(256*topics))
	all, _ := ms.Total(PutNormal)
	assert.EqualValues(t, 2*len(names), all.Count)
}

func TestTotalsOutliveMetersAndSetSystemTopicsApart(t *testing.T) {
	ms := newMeters()
	ms.Add(Key{Topic: "t"}, 2, 20)
	ms.Observe(Key{Topic: "own", Kind: PutFIFO}, 2000)
	ms.Forget(func(key Key) bool { return key.Topic == "t" })
	all, users := ms.Total(Puts()...)
	assert.Equal(t, []Tally{{3, 2020, 2}, {2, 20, 1}}, []Tally{all, users})
	require.Len(t, ms.All(), 1)
	assert.Equal(t, [6]int64{0, 1}, ms.All()[0].Within)
}

func TestLatenciesGiveTheLastWholeMinute(t *testing.T) {
	var s Latencies
	s.Add(300*time.Microsecond, 98)
	s.Add(60*time.Millisecond, 2)
	assert.Zero(t, s.Quantile(0.99))
	s.Sample()
	under, all := s.Under(50)
	assert.Equal(t, [2]int64{98, 100}, [2]int64{under, all})
	assert.InDelta(t, 75, s.Quantile(0.99), 0.01)
}

func BenchmarkAdd(b *testing.B) {
	ms := newMeters()
	for b.Loop() {
		ms.Add(Key{Topic: "orders", Group: "billing", Kind: Pulled}, 32, 40_000)
	}
}

func TestMorningsMoveAtMidnight(t *testing.T) {
	var r Recent
	evening := time.Date(2030, 12, 31, 23, 59, 59, 0, time.Local)
	r.Sample(evening, 5)
	r.Sample(evening.Add(time.Second), 7)
	r.Sample(evening.Add(2*time.Second), 8)
	r.Sample(evening.Add(25*time.Hour), 9)
	yesterday, today := r.Mornings()
	assert.Equal(t, [2]int64{7, 9}, [2]int64{yesterday, today})
}
