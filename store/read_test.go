package store

import (
	"context"
	"math"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func TestWhereAReadStops(t *testing.T) {
	s := mustOpen(t, Config{Root: "/s", FS: crashfs.New(1), SegmentSize: 1 << 18, QueueFileSize: 1000 * 20})
	for i := range 1100 {
		tag := "o"
		if i%100 == 50 {
			tag = "x"
		}
		put(t, s, record(queueA, "b", message.PropTags, tag)) // 100 bytes
		if i == 10 {
			require.NoError(t, s.queues.Write()) // so that reads cross from the file to the tail
		}
	}
	only := func(tag string) func(int64) bool {
		return func(code int64) bool { return code == message.TagsCode(tag) }
	}
	for name, c := range map[string]struct {
		ReadRequest
		count int
		next  int64
	}{
		"count":                      {ReadRequest{MaxCount: 32, MaxBytes: 1e6}, 32, 32},
		"bytes, exactly":             {ReadRequest{MaxCount: 32, MaxBytes: 300}, 3, 3},
		"bytes, one short":           {ReadRequest{MaxCount: 32, MaxBytes: 299}, 2, 2},
		"the first always":           {ReadRequest{Offset: 5}, 1, 6},
		"the queue file's end":       {ReadRequest{Offset: 990, MaxCount: 32, MaxBytes: 1e6}, 10, 1000},
		"the queue's end":            {ReadRequest{Offset: 1090, MaxCount: 32, MaxBytes: 1e6}, 10, 1100},
		"at the end":                 {ReadRequest{Offset: 1100}, 0, 1100},
		"past the end":               {ReadRequest{Offset: math.MaxInt64}, 0, 1100},
		"before the start":           {ReadRequest{Offset: -1}, 0, 0},
		"the scan limit":             {ReadRequest{Offset: 1, MaxCount: 32, MaxBytes: 1e6, Match: only("x")}, 8, 801},
		"no match":                   {ReadRequest{MaxCount: 32, MaxBytes: 1e6, Match: only("none")}, 0, 800},
		"a count over the limit":     {ReadRequest{MaxCount: 900, MaxBytes: 1e6, Match: only("none")}, 0, 900},
		"right after the last match": {ReadRequest{MaxCount: 2, MaxBytes: 1e6, Match: only("x")}, 2, 151},
		"limits before the filter":   {ReadRequest{MaxCount: 32, MaxBytes: 150, Match: only("x")}, 1, 51},
	} {
		c.QueueID = queueA
		data, result, err := s.Read([]byte("head"), c.ReadRequest)
		require.NoError(t, err, name)
		assert.Equal(t, ReadResult{c.count, c.next, 0, 1100}, result, name)
		assert.Len(t, data, 4+100*c.count, name)
	}
	_, result, err := s.Read(nil, ReadRequest{QueueID: queueB, Offset: 7})
	require.NoError(t, err)
	assert.Zero(t, result)
}

func TestColdReads(t *testing.T) {
	disk := crashfs.New(1)
	s := mustOpen(t, small(disk, "/s"))
	fill(t, s, 20, queueA)
	disk.SetCold(true)
	req := ReadRequest{QueueID: queueA, MaxCount: 32, MaxBytes: 1 << 20, ColdMaxCount: 8, ResidentOnly: true}
	for range 2 { // first the log is cold, then the queue's file too
		_, _, err := s.Read(nil, req)
		require.ErrorIs(t, err, ErrCold)
		require.NoError(t, s.queues.Write())
	}
	count := func() int {
		data, _, err := s.Read(nil, req)
		require.NoError(t, err)
		return len(decode(t, data))
	}
	req.ResidentOnly = false
	assert.Equal(t, 8, count())
	req.ColdMaxBytes = 500
	assert.Equal(t, 2, count())
	req.Recent = s.Marks().Written
	assert.Equal(t, 20, count())
	req.Recent = 0
	disk.SetCold(false)
	assert.Equal(t, 20, count())
}

func TestARecentRecordOutOfTheCacheDoesNotShortenARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := crashfs.New(1)
		s := mustOpen(t, small(disk, "/s"))
		fill(t, s, 25, queueA)
		req := ReadRequest{QueueID: queueA, MaxCount: 1, MaxBytes: 1 << 20, ResidentOnly: true}
		_, _, err := s.Read(nil, req) // the first segment is resident for the rest of this second
		require.NoError(t, err)
		disk.SetCold(true)

		req.MaxCount = 32
		_, found, err := s.Read(nil, req)
		require.NoError(t, err)
		assert.Less(t, found.Count, 25)

		req.Recent = s.Marks().Written
		data, found, err := s.Read([]byte("head"), req)
		require.ErrorIs(t, err, ErrCold)
		assert.Equal(t, "head", string(data))
		assert.Equal(t, ReadResult{Max: 25}, found)
	})
}

func TestAQueueIsYoungWhileItsFirstRecordIsRecent(t *testing.T) {
	disk := crashfs.New(1)
	s := mustOpen(t, small(disk, "/s"))
	fill(t, s, 3, queueA)
	require.NoError(t, s.queues.Write())
	disk.SetCold(true)
	assert.True(t, s.IsYoung(queueA, s.Marks().Written))
	assert.False(t, s.IsYoung(queueA, s.Marks().Written-1))
	disk.SetCold(false)
	assert.False(t, s.IsYoung(queueA, 0), "the page cache has no say")
	assert.False(t, s.IsYoung(queueB, math.MaxInt64))
}

func TestDataCountsAsResidentOnlyInTheSecondItWasSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := crashfs.New(1)
		s := mustOpen(t, small(disk, "/s"))
		fill(t, s, 1, queueA)
		for _, history := range []string{"never seen", "seen once"} {
			disk.SetCold(true)
			for second := range 600 {
				time.Sleep(time.Second)
				log := s.log.Reader()
				require.False(t, log.Resident(0, 100), "%s, second %d", history, second)
			}
			disk.SetCold(false)
			log := s.log.Reader()
			require.True(t, log.Resident(0, 100))
		}
	})
}

func TestASegmentThatShrinksUnderItsMapIsAnError(t *testing.T) {
	s := mustOpen(t, small(nil, t.TempDir()))
	fill(t, s, 3, queueA)
	readAll(t, s, queueA)
	if err := os.Truncate(s.log.Path(0), 0); err != nil {
		t.Skip("this system does not let a mapped file shrink")
	}
	_, _, err := s.Read(nil, ReadRequest{QueueID: queueA})
	assert.ErrorContains(t, err, s.log.Path(0))
}

func TestAnExtensionAddressIsFilteredByTheRecordsTag(t *testing.T) {
	s := mustOpen(t, small(crashfs.New(1), "/s"))
	put(t, s, record(queueA, "1", "TAGS", "a"), record(queueA, "2", "TAGS", "b"))
	require.NoError(t, s.queues.Write())
	for _, at := range []int64{12, 32} {
		patch(t, s.cfg.FS, s.queues.Get("A", 0).Path(0), at, []byte{0x80, 0, 0, 0, 0, 0, 0, 0})
	}
	data, _, err := s.Read(nil, ReadRequest{QueueID: queueA, MaxCount: 9, MaxBytes: 999, Match: func(code int64) bool { return code == 'b' }})
	require.NoError(t, err)
	require.Len(t, decode(t, data), 1)
	assert.Equal(t, "2", string(decode(t, data)[0].Body))
}

func TestLookUps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, small(crashfs.New(1), "/s"))
		start := time.Now().UnixMilli()
		var placed []Placement
		for range 3 { // 25 records at each of 0 s, 10 s and 20 s
			for range 25 {
				placed = append(placed, put(t, s, record(queueA, "body", "KEYS", "Aa"))...)
			}
			time.Sleep(10 * time.Second)
		}
		for after, want := range map[int64][2]int64{-1: {0, 0}, 0: {0, 24}, 1: {25, 24}, 10_000: {25, 49}, 20_000: {50, 74}, 20_001: {75, 74}} {
			for i, upper := range []bool{false, true} {
				got, err := s.OffsetAt(queueA, start+after, upper)
				require.NoError(t, err)
				assert.Equal(t, want[i], got, "%d ms, upper %v", after, upper)
			}
		}
		got, err := s.OffsetAt(queueB, start, false)
		require.NoError(t, err)
		assert.Zero(t, got)
		for _, offset := range []int64{-1, 75} {
			_, err = s.StoreTimeAt(queueA, offset)
			assert.ErrorIs(t, err, ErrNotFound)
		}

		starts := map[int64]bool{}
		for _, p := range placed {
			starts[p.LogOffset] = true
		}
		for offset := int64(-2); offset < s.Marks().Written+200; offset++ {
			if data, err := s.RecordAt(nil, offset); starts[offset] {
				require.Equal(t, offset, decode(t, data)[0].LogOffset)
			} else {
				require.ErrorIs(t, err, ErrNotFound)
			}
		}
		for _, p := range placed {
			want, _ := s.RecordAt(nil, p.LogOffset)
			got, err := s.LocateRecord(p.LogOffset)
			require.NoError(t, err)
			require.Equal(t, want, bytesOf(t, &got))
		}

		offsets := func(req QueryRequest) (found []int64) {
			req.Topic, req.Key = "A", "Aa"
			result, err := s.Query(t.Context(), req)
			require.NoError(t, err)
			for _, r := range decode(t, bytesOf(t, &result.Records)) {
				found = append(found, r.QueueOffset)
			}
			return found
		}
		assert.Equal(t, []int64{72, 73, 74}, offsets(QueryRequest{End: math.MaxInt64, MaxCount: 3, MaxBytes: 1e6}))
		assert.Equal(t, []int64{73, 74}, offsets(QueryRequest{End: math.MaxInt64, MaxCount: 9, MaxBytes: 2 * placed[0].Size}))
		assert.Equal(t, []int64{74}, offsets(QueryRequest{End: math.MaxInt64, MaxCount: 9}))
		assert.Len(t, offsets(QueryRequest{Begin: start + 5000, End: start + 15_000, MaxCount: 99, MaxBytes: 1e6}), 25)
		assert.Empty(t, offsets(QueryRequest{End: start - 1, MaxCount: 9}))
		assert.Empty(t, query(t, s, "A", "BB"), "a key with the same hash")

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err = s.Query(ctx, QueryRequest{Topic: "A", Key: "Aa", End: math.MaxInt64, MaxCount: 1})
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestARecordLargerThanAScanIsRecovered(t *testing.T) {
	disk := crashfs.New(1)
	cfg := Config{Root: "/s", FS: disk, SegmentSize: 1 << 20, QueueFileSize: 200}
	put(t, mustOpen(t, cfg), record(queueA, strings.Repeat("x", 600<<10)), record(queueA, "next"))
	cfg.FS = disk.Kill()
	assert.Len(t, readAll(t, mustOpen(t, cfg), queueA), 2)
}
