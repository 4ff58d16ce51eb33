package store

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func withSteppedClock(t *testing.T, test func(t *testing.T, s *Store, step func(time.Duration))) {
	synctest.Test(t, func(t *testing.T) {
		var ahead atomic.Int64
		cfg := small(crashfs.New(1), "/store")
		cfg.Clock = clock.New(func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) })
		test(t, mustOpen(t, cfg), func(by time.Duration) { ahead.Add(int64(by)) })
	})
}

func TestAStepIsDurableBeforeTheNextRecord(t *testing.T) {
	withSteppedClock(t, func(t *testing.T, s *Store, step func(time.Duration)) {
		id := QueueID{Topic: "t"}
		before := put(t, s, record(id, "before"))[0]
		step(8 * time.Hour)
		after := put(t, s, record(id, "after"))[0]

		cfg := s.cfg
		cfg.FS = cfg.FS.(*crashfs.FS).Kill()
		step(-8 * time.Hour)
		reopened := mustOpen(t, cfg)
		for _, placed := range []Placement{before, after} {
			now, stepped := reopened.Stepped(placed.LogOffset)
			require.Equal(t, now.UnixMilli(), placed.StoreTime+stepped)
		}
	})
}

func TestStepsAreBoundedAndKeepTheLargest(t *testing.T) {
	withSteppedClock(t, func(t *testing.T, s *Store, step func(time.Duration)) {
		put(t, s, record(QueueID{Topic: "t"}, "before"))
		step(-time.Hour)
		for range maxClockSteps + 10 {
			s.Steps()
			step(time.Second)
		}
		_, steps := s.Steps()
		require.Len(t, steps, maxClockSteps)
		require.Equal(t, -time.Hour.Milliseconds(), steps[0].Millis)
	})
}

func TestSearchesMissNothingAfterAStepBack(t *testing.T) {
	withSteppedClock(t, func(t *testing.T, s *Store, step func(time.Duration)) {
		id := QueueID{Topic: "t"}
		put(t, s, record(id, "old"))
		time.Sleep(time.Minute)
		step(8 * time.Hour)
		put(t, s, record(id, "ahead"))
		step(-8 * time.Hour)
		put(t, s, record(id, "new", "KEYS", "k"))
		now := time.Now().UnixMilli()

		offset, err := s.OffsetAt(id, now-1000, false)
		require.NoError(t, err)
		require.EqualValues(t, 1, offset)
		found, err := s.Query(t.Context(), QueryRequest{Topic: "t", Key: "k", Begin: now - 5000, End: now, MaxCount: 1})
		require.NoError(t, err)
		require.Equal(t, 1, found.Records.Count())
	})
}

func TestAStepForwardAgesNoSegment(t *testing.T) {
	withSteppedClock(t, func(t *testing.T, s *Store, step func(time.Duration)) {
		fill(t, s, 100, QueueID{Topic: "t"})
		step(100 * time.Hour)
		expired := func() int64 {
			start, err := s.Expired(s.cfg.Clock.Now().Add(-time.Hour), 1)
			require.NoError(t, err)
			return start
		}
		time.Sleep(time.Hour - time.Second)
		require.Zero(t, expired())
		time.Sleep(time.Second)
		require.Equal(t, s.cfg.SegmentSize, expired())
	})
}

func TestADeletionIsRememberedAndStopsABatchThatDidNotExpectIt(t *testing.T) {
	disk := crashfs.New(1)
	s := mustOpen(t, small(disk, "/store"))
	end := put(t, s, record(QueueID{Topic: "other"}, "waits"))[0].end()
	var b Batch
	b.Add(record(QueueID{Topic: "t"}, "late"))
	b.Expect(s.DeletionCount())
	require.NoError(t, s.DeleteTopic("t")) // which has no queue
	require.ErrorIs(t, s.Append(&b), ErrDeleted)
	require.Equal(t, end, mustOpen(t, small(disk.Crash(), "/store")).DeletedAt("t"))
}
