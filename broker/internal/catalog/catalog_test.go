package catalog

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func TestTheIndexAgreesWithAMap(t *testing.T) {
	random, x, want := rand.New(rand.NewPCG(1, 0)), newIndex[int](), map[string]*int{}
	for i := range 50_000 {
		name := fmt.Sprint(i/20 + random.IntN(300)) // names come and go, so removals pile up
		require.True(t, want[name] == x.get(name) && want[name] == x.lookup([]byte(name)), name)
		if random.IntN(2) == 0 {
			want[name] = &i
		} else {
			delete(want, name)
		}
		x.set(name, want[name])
	}
	count := 0
	for name, entry := range x.all() {
		assert.Same(t, want[name], entry)
		count++
	}
	assert.Len(t, want, count)
	assert.EqualValues(t, count, x.live.Load())
}

func TestChurnNeitherHidesAnEntryNorGrowsTheIndex(t *testing.T) {
	x := newIndex[int]()
	x.set("stays", new(1))
	var done atomic.Bool
	var reader sync.WaitGroup
	reader.Go(func() {
		for !done.Load() && assert.NotNil(t, x.get("stays")) {
			continue
		}
	})
	for i := range 20_000 {
		x.set(fmt.Sprint(i), new(i))
		x.set(fmt.Sprint(i-5), nil)
		x.set("stays", new(i))
	}
	done.Store(true)
	reader.Wait()
	assert.Len(t, *x.cells.Load(), minCells)
}

func TestALookupAllocatesNothing(t *testing.T) {
	tb, name := open(t, crashfs.New(1)), []byte("a name that is too long for a conversion's buffer on the stack")
	require.NoError(t, apply(tb, setting(string(name), "entry")))
	var found *string
	assert.Zero(t, testing.AllocsPerRun(10, func() { found = tb.Lookup(name) }))
	assert.Equal(t, "entry", *found)
}

func TestSinceListsWhatWasStoredOrSaysThatItCannot(t *testing.T) {
	tb := open(t, crashfs.New(1))
	require.NoError(t, apply(tb, setting("old", "1")))
	since := func(edits ...*edit) *document {
		_, serial := tb.Snapshot()
		for _, e := range edits {
			require.NoError(t, apply(tb, e))
		}
		part, next := tb.Since(serial)
		assert.Equal(t, len(edits) > 0, next > serial)
		return part
	}
	assert.Empty(t, since().entries())
	part := since(setting("a", "1"), setting("b", "1"), setting("a", "2"), removing("b"))
	assert.Equal(t, model{"a": "2"}, part.entries())
	assert.Equal(t, tb.Version(), part.Version)
	assert.Nil(t, since(&edit{}, setting("a", "3")), "the version alone")
	assert.Nil(t, since(&edit{Whole: true, Entries: setting("a", "4").Entries}))
	many := make([]*edit, maxRecent+2)
	for i := range many {
		many[i] = setting("a", fmt.Sprint(i))
	}
	assert.NotNil(t, since(many[:maxRecent]...))
	assert.Nil(t, since(many...))
}

func TestAdoptWritesOnlyWhatDiffers(t *testing.T) {
	tb := open(t, crashfs.New(1))
	require.NoError(t, apply(tb, setting("a", "1")))
	require.NoError(t, apply(tb, setting("b", "1")))
	version := tb.Version()
	adopt := func(e *edit, whole bool) bool {
		changed, err := tb.Adopt(e.Entries, whole, &version, func(a, b *string) bool { return *a == *b })
		require.NoError(t, err)
		return changed
	}
	assert.False(t, adopt(setting("a", "1"), false))
	assert.False(t, adopt(removing("c"), false))
	assert.True(t, adopt(setting("a", "2"), false))
	assert.True(t, adopt(setting("a", "2"), true))
	assert.False(t, adopt(setting("a", "2"), true))
	version.Counter++
	assert.True(t, adopt(setting("a", "2"), false))
	assert.Equal(t, model{"a": "2"}, held(tb))
	assert.Equal(t, version, tb.Version())
}

func BenchmarkLookup(b *testing.B) {
	x, builtIn, names := newIndex[int](), map[string]*int{}, make([][]byte, 1<<14)
	for i := range names {
		names[i] = fmt.Append(nil, "orders-", i)
		x.set(string(names[i]), &i)
		builtIn[string(names[i])] = &i
	}
	b.Run("index", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			if x.lookup(names[i%len(names)]) == nil {
				b.Fatal("not found")
			}
		}
	})
	b.Run("map", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			if builtIn[string(names[i%len(names)])] == nil {
				b.Fatal("not found")
			}
		}
	})
}
