package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func TestNotesAndTheLogGiveOneIndex(t *testing.T) {
	random, disk := rand.New(rand.NewPCG(1, 2)), crashfs.New(1)
	cfg := small(disk, "/store")
	cfg.SegmentSize, cfg.IndexSlots, cfg.IndexEntries = 1<<16, 1000, 100_000
	s := mustOpen(t, cfg)
	keyed := func(count, keys int) (all []*message.Record) {
		for range count {
			all = append(all, record(queueA, "b", message.PropKeys, fmt.Sprint(random.Int(), strings.Repeat(" k", random.IntN(keys)))))
		}
		return all
	}
	for step := range 300 {
		placed := put(t, s, keyed(1+random.IntN(5), 4)...)
		switch {
		case step == 150: // too many to note
			put(t, s, keyed(maxPendingHashes/2000, 6000)...)
		case step%7 == 0: // the next records take the places of noted ones
			require.NoError(t, s.Truncate(placed[random.IntN(len(placed))].LogOffset))
		case step%5 == 0:
			query(t, s, queueA.Topic, "none")
		}
	}
	require.NoError(t, s.Close())
	entries := func() (all []string) {
		files := snapshot(t, disk, "/store/index")
		for _, name := range slices.Sorted(maps.Keys(files)) {
			all = append(all, files[name])
			require.NoError(t, disk.Remove("/store/index/"+name))
		}
		return all
	}
	noted := entries()
	require.NoError(t, mustOpen(t, cfg).Close())
	require.Greater(t, len(noted), 1)
	require.True(t, slices.Equal(noted, entries()), "the rebuilt index differs")
}
