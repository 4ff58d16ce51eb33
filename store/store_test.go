package store

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/queue"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func TestRecordsSurviveARestart(t *testing.T) {
	cfg := small(nil, t.TempDir()+"/new/store")
	log := captureLog(&cfg)
	s := mustOpen(t, cfg)
	assert.Contains(t, log.String(), "creating a new, empty store")
	assert.Contains(t, log.String(), cfg.Root)
	assert.FileExists(t, cfg.Root+"/abort")
	assert.EqualValues(t, -1, s.EarliestTime())
	placed := fill(t, s, 70, queueA, queueB)
	requireFilled(t, s, queueA, 0, 70)
	require.NoError(t, s.Close())
	assert.NoFileExists(t, cfg.Root+"/abort")

	log = captureLog(&cfg)
	s = mustOpen(t, cfg)
	assert.Equal(t, placed[0].StoreTime, s.EarliestTime())
	fill(t, s, 5, queueB)
	requireFilled(t, s, queueA, 0, 70)
	requireFilled(t, s, queueB, 0, 75)
	assert.Equal(t, []QueueEnd{{queueA, 70}, {queueB, 75}}, s.Queues())
	assert.Empty(t, log.String())

	require.NoError(t, s.Close())
	var b Batch
	b.Add(record(queueA, "late"))
	assert.ErrorIs(t, s.Append(&b), ErrClosed)
	_, _, err := s.Read(nil, ReadRequest{QueueID: queueA})
	assert.ErrorIs(t, err, ErrClosed)
	_, err = s.Query(t.Context(), QueryRequest{MaxCount: 1})
	assert.ErrorIs(t, err, ErrClosed)
	assert.ErrorIs(t, await(s, math.MaxInt64), ErrClosed)
}

func TestALockedStoreIsLeftAlone(t *testing.T) {
	cfg := small(vfs.OS(), t.TempDir())
	s := mustOpen(t, cfg)
	before := snapshot(t, cfg.FS, cfg.Root)
	_, err := Open(cfg)
	require.ErrorIs(t, err, ErrLocked)
	assert.Equal(t, before, snapshot(t, cfg.FS, cfg.Root))
	require.NoError(t, s.Close())
	mustOpen(t, cfg)
}

func TestBadSettingsMakeNothing(t *testing.T) {
	root := t.TempDir() + "/store"
	for _, cfg := range []Config{
		{}, {Root: root, SegmentSize: 10}, {Root: root, SegmentSize: 1 << 31}, {Root: root, QueueFileSize: -40},
		{Root: root, FlushInterval: -1}, {Root: root, IndexEntries: 1}, {Root: root, IndexSlots: 1 << 30},
	} {
		_, err := Open(cfg)
		assert.Error(t, err, "%+v", cfg)
	}
	assert.NoDirExists(t, root)
}

func TestJoinedRecordsShareASegment(t *testing.T) {
	s := mustOpen(t, small(crashfs.New(1), "/s"))
	r := record(queueA, strings.Repeat("x", 1000-92))
	var b Batch
	b.Add(r)
	b.Add(r)
	b.Add(r)
	b.AddJoined(r)
	b.AddJoined(r)
	b.Add(r)
	require.NoError(t, s.Append(&b))
	for i, want := range []int64{0, 1000, 4096, 5096, 6096, 7096} {
		assert.Equal(t, Placement{int64(i), want, b.Placed(0).StoreTime, 1000}, b.Placed(i))
	}
	marker := snapshot(t, s.cfg.FS, "/s/commitlog")[vfs.OffsetName(0)][2000:2008]
	assert.Equal(t, "\x00\x00\x08\x30\xCB\xD4\x31\x94", marker)

	// The largest record leaves exactly the marker's room.
	assert.EqualValues(t, 8192, put(t, s, record(queueA, strings.Repeat("x", s.MaxJoinedSize()-92)))[0].LogOffset)
	assert.EqualValues(t, 12288, put(t, s, r)[0].LogOffset)
	assert.Len(t, readAll(t, s, queueA), 8)
}

func TestABadRecordFailsItsWholeBatch(t *testing.T) {
	s := mustOpen(t, small(nil, t.TempDir()+"/store"))
	bad := []*message.Record{
		record(queueA, strings.Repeat("x", s.MaxJoinedSize()-91)),
		record(queueA, "", "big", strings.Repeat("x", message.MaxProperties)),
		record(QueueID{"A", -1}, ""),
	}
	for _, topic := range []string{"", ".", "..", "../up", "a/b", `a\b`, "/abs", "a\x00", "a\nb", strings.Repeat("t", 256)} {
		bad = append(bad, record(QueueID{Topic: topic}, ""))
		assert.ErrorIs(t, s.DeleteTopic(topic), ErrInvalid)
	}
	for _, r := range bad {
		var b Batch
		b.Add(record(queueA, "good"))
		b.Add(r)
		assert.ErrorIs(t, s.Append(&b), ErrInvalid, r.Topic)
	}
	assert.Zero(t, s.Marks().Written)
	assert.Empty(t, s.Queues())
	assert.Zero(t, put(t, s, record(queueA, "good"))[0].QueueOffset)
	require.NoError(t, s.Close())
	beside, err := os.ReadDir(s.cfg.Root + "/..")
	require.NoError(t, err)
	assert.Len(t, beside, 1)
}

func TestWhatEachKindOfRecordDerives(t *testing.T) {
	s := mustOpen(t, small(crashfs.New(1), "/s"))
	prepared, rolledBack, wide := record(queueA, "", "KEYS", "p"), record(queueA, "", "KEYS", "r"), record(queueA, "", "KEYS", " w  ü ", "TAGS", "t")
	prepared.SysFlag, rolledBack.SysFlag = message.Prepared, message.RolledBack
	wide.BornHost, wide.StoreHost = netip.MustParseAddrPort("[::1]:1"), netip.MustParseAddrPort("[::1]:2")
	placed := put(t, s, record(queueA, ""), prepared, rolledBack, wide)
	assert.Equal(t, []int64{0, 0, 1}, []int64{placed[1].QueueOffset, placed[2].QueueOffset, placed[3].QueueOffset})
	assert.Len(t, readAll(t, s, queueA), 2)
	for key, want := range map[string]int{"p": 1, "r": 0, "w": 1, "ü": 1, "t": 0, "T#t": 0, "": 0} {
		assert.Len(t, query(t, s, "A", key), want, key)
	}
	result, err := s.Query(t.Context(), QueryRequest{Topic: "A", Key: "t", Tag: true, End: math.MaxInt64, MaxCount: 9})
	require.NoError(t, err)
	assert.Equal(t, 1, result.Records.Count())
	assert.Equal(t, [2]int64{placed[3].StoreTime, placed[3].LogOffset}, [2]int64{result.IndexTime, result.IndexOffset})
	storeTime, err := s.StoreTimeAt(queueA, 1)
	require.NoError(t, err)
	assert.Equal(t, placed[3].StoreTime, storeTime)

	delayed := QueueID{message.ScheduleTopic, 0}
	now := put(t, s, record(delayed, "", "DELAY", "1"), record(delayed, "", "DELAY", "99"), record(delayed, "", "DELAY", "0", "TAGS", "a"))[0].StoreTime
	var codes []int64
	_, _, err = s.Read(nil, ReadRequest{QueueID: delayed, MaxCount: 9, Match: func(code int64) bool { codes = append(codes, code); return false }})
	require.NoError(t, err)
	assert.Equal(t, []int64{now + 1000, now + 60_000, 'a'}, codes)
}

func TestAppendsResumeWhenRoomReturns(t *testing.T) {
	for _, op := range []crashfs.Op{crashfs.OpWrite, crashfs.OpCreate} {
		disk := crashfs.New(1)
		s := mustOpen(t, small(disk, "/s"))
		fill(t, s, 3, queueA)
		before, marks := snapshot(t, disk, "/s/commitlog"), s.Marks()
		disk.Inject(func(o crashfs.Op, path string) error {
			if o == op && strings.HasSuffix(path, vfs.OffsetName(8192)) {
				return syscall.ENOSPC
			}
			return nil
		})
		var b Batch
		for range 10 {
			b.Add(record(queueA, strings.Repeat("x", 1000)))
		}
		require.ErrorIs(t, s.Append(&b), ErrFull)
		assert.Equal(t, marks, s.Marks())
		assert.Equal(t, before, snapshot(t, disk, "/s/commitlog"))
		disk.Inject(nil)
		fill(t, s, 60, queueA)
		requireFilled(t, s, queueA, 0, 63)
	}
}

func TestAFullDiskStillOpensAndServes(t *testing.T) {
	disk := crashfs.New(1)
	fill(t, mustOpen(t, small(disk, "/s")), 50, queueA)
	disk = disk.Kill()
	disk.Inject(func(op crashfs.Op, path string) error {
		if op == crashfs.OpCreate && (strings.Contains(path, "consumequeue") || strings.HasSuffix(path, ".tmp")) {
			return syscall.ENOSPC
		}
		return nil
	})
	s := mustOpen(t, small(disk, "/s"))
	requireFilled(t, s, queueA, 0, 50)
	assert.ErrorIs(t, s.Close(), ErrFull)
	assert.Contains(t, snapshot(t, disk, "/s"), "abort")
}

func TestTailsThatCannotBeWrittenAreBounded(t *testing.T) {
	disk := crashfs.New(1)
	s := mustOpen(t, Config{Root: "/s", FS: disk, SegmentSize: 4096, QueueFileSize: 32 << 20})
	disk.Inject(func(_ crashfs.Op, path string) error {
		if strings.Contains(path, "consumequeue") {
			return syscall.ENOSPC
		}
		return nil
	})
	s.appendMu.Lock()
	for q := s.queues.Ensure([]byte("A"), 0); !s.tailsAreFull(); {
		q.Add(queue.Entry{Size: 100})
	}
	s.appendMu.Unlock()
	var b Batch
	b.Add(record(queueB, "x"))
	require.ErrorIs(t, s.Append(&b), ErrFull)
	assert.Zero(t, s.Marks().Written)
	disk.Inject(nil)
	require.NoError(t, s.Append(&b))
	assert.Less(t, s.queues.Pending(), s.tailsBudget())
}

// stall holds every sync of the log until the returned channel is sent its result.
func stall(disk *crashfs.FS) chan error {
	results := make(chan error)
	disk.Inject(func(op crashfs.Op, path string) error {
		if op == crashfs.OpSync && strings.HasPrefix(path, "/s/commitlog/") {
			return <-results
		}
		return nil
	})
	return results
}

func TestGroupCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := crashfs.New(1)
		cfg := small(disk, "/s")
		var events []any
		var mu sync.Mutex
		note := func(event any) {
			mu.Lock()
			defer mu.Unlock()
			events = append(events, event)
		}
		cfg.SyncFlush, cfg.OnVisible = true, func(ends []QueueEnd) { note(fmt.Sprint(ends)) }
		s := mustOpen(t, cfg)
		syncs := stall(disk)
		send := func(timeout time.Duration) {
			s.Await(Condition{Synced: put(t, s, record(queueA, "x"))[0].end()}, timeout, func(err error) { note(err) })
			synctest.Wait()
		}
		expect := func(want ...any) {
			t.Helper()
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			assert.Equal(t, want, events)
			events = nil
		}
		send(time.Hour)
		send(time.Hour)
		send(time.Second)
		send(time.Hour)
		assert.Empty(t, readAll(t, s, queueA))
		_, err := s.RecordAt(nil, 0)
		assert.ErrorIs(t, err, ErrNotFound)
		time.Sleep(time.Second)
		expect(ErrTimeout)
		syncs <- nil
		expect("[{{A 0} 1}]", nil)
		syncs <- nil // one sync for the three that came meanwhile
		expect("[{{A 0} 4}]", nil, nil)

		send(time.Hour)
		syncs <- syscall.EIO
		synctest.Wait()
		expect(s.failed())
		disk.Inject(nil)
		time.Sleep(time.Minute)
		assert.ErrorIs(t, await(s, s.Marks().Written), ErrFailed)
		var b Batch
		b.Add(record(queueA, "x"))
		assert.ErrorIs(t, s.Append(&b), ErrFailed)
		assert.Len(t, readAll(t, s, queueA), 4)
		assert.ErrorIs(t, s.Close(), ErrFailed)
		assert.Contains(t, snapshot(t, disk, "/s"), "abort")
	})
}

func TestAsyncFlushShowsAtOnceAndSyncsAtItsInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := small(crashfs.New(1), "/s")
		var calls [][]QueueEnd
		cfg.OnVisible = func(ends []QueueEnd) { calls = append(calls, append([]QueueEnd(nil), ends...)) }
		s := mustOpen(t, cfg)
		end := put(t, s, record(queueA, ""), record(queueB, ""), record(queueA, ""))[2].end()
		assert.Equal(t, [][]QueueEnd{{{queueA, 2}, {queueB, 1}}}, calls)
		assert.Equal(t, Marks{Written: end, Visible: end}, s.Marks())
		time.Sleep(501 * time.Millisecond)
		assert.Equal(t, end, s.Marks().Synced)
	})
}

func TestStoreTimesNeverFall(t *testing.T) {
	cfg := small(crashfs.New(1), "/s")
	s := mustOpen(t, cfg)
	first := put(t, s, record(queueA, ""))[0]
	require.NoError(t, s.Close())
	synctest.Test(t, func(t *testing.T) { // whose clock starts in 2000
		assert.Equal(t, first.StoreTime, put(t, mustOpen(t, cfg), record(queueA, ""))[0].StoreTime)
	})
}

func TestDeletedTopicsStayDeleted(t *testing.T) {
	disk := crashfs.New(1)
	s := mustOpen(t, small(disk, "/s"))
	other := QueueID{"A", 1}
	fill(t, s, 40, queueA, other, queueB)
	require.NoError(t, s.DeleteTopic("A"))
	require.NoError(t, s.DeleteTopic("never"))
	assert.Equal(t, []QueueEnd{{queueB, 40}}, s.Queues())
	assert.NotContains(t, snapshot(t, disk, "/s/consumequeue"), "A")
	require.NoError(t, await(s, put(t, s, record(queueA, "again"))[0].end()))

	rebuilt := disk.Kill()
	require.NoError(t, rebuilt.Remove("/s/consumequeue"))
	for _, image := range []*crashfs.FS{disk.Crash(), rebuilt} {
		s := mustOpen(t, small(image, "/s"))
		assert.Equal(t, []QueueEnd{{queueA, 1}, {queueB, 40}}, s.Queues())
		assert.Equal(t, "again", string(readAll(t, s, queueA)[0].Body))
	}
}

func TestManyQueuesHoldFewDescriptors(t *testing.T) {
	disk := &countingFS{FS: crashfs.New(1)}
	cfg := Config{Root: "/s", FS: disk, SegmentSize: 4096, QueueFileSize: 100}
	s := mustOpen(t, cfg)
	for i := range 1500 {
		put(t, s, record(QueueID{fmt.Sprint("T", i%100), int32(i / 100)}, "body"))
	}
	require.NoError(t, s.Close())
	cfg.FS = &countingFS{FS: disk.Crash()}
	s = mustOpen(t, cfg)
	require.Len(t, s.Queues(), 1500)
	for _, q := range s.Queues() {
		require.Len(t, readAll(t, s, q.QueueID), 1)
	}
	require.NoError(t, s.Close())
	for _, c := range []*countingFS{disk, cfg.FS.(*countingFS)} {
		assert.Less(t, c.most, 160)
		assert.Zero(t, c.open)
	}
}

type countingFS struct {
	*crashfs.FS
	mu         sync.Mutex
	open, most int
}

type countedFile struct {
	vfs.File
	fs *countingFS
}

func (c *countingFS) add(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open += n
	c.most = max(c.most, c.open)
}

func (c *countingFS) count(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	c.add(1)
	return countedFile{f, c}, nil
}

func (c *countingFS) Open(path string) (vfs.File, error) { return c.count(c.FS.Open(path)) }
func (c *countingFS) Edit(path string) (vfs.File, error) { return c.count(c.FS.Edit(path)) }
func (c *countingFS) Create(path string, size int64) (vfs.File, error) {
	return c.count(c.FS.Create(path, size))
}

func (f countedFile) Close() error {
	f.fs.add(-1)
	return f.File.Close()
}

// TestEverythingAtOnce runs on the real disk, where a read of an unmapped segment would be a fault.
func TestEverythingAtOnce(t *testing.T) {
	cfg := small(nil, t.TempDir())
	cfg.SegmentSize, cfg.IndexEntries, cfg.FlushInterval = 16<<10, 500, time.Millisecond
	s := mustOpen(t, cfg)
	var workers sync.WaitGroup
	for _, id := range []QueueID{queueA, queueB} {
		workers.Go(func() {
			var b Batch
			b.Add(record(id, strings.Repeat("x", 300), "KEYS", "k"))
			for i, err := 0, error(nil); !errors.Is(err, ErrClosed); i++ {
				if err = s.Append(&b); !errors.Is(err, ErrClosed) && assert.NoError(t, err) && i%8 == 0 {
					_ = await(s, b.Placed(0).LogOffset) // may be cut or closed
				}
			}
		})
		workers.Go(func() {
			for {
				_, end := s.Bounds(id)
				data, result, err := s.Read(nil, ReadRequest{QueueID: id, Offset: max(0, end-40), MaxCount: 32, MaxBytes: 1 << 20})
				records, decodeErr := message.DecodeAll(data)
				_, timeErr := s.OffsetAt(id, time.Now().UnixMilli()-1, false)
				_, queryErr := s.Query(t.Context(), QueryRequest{Topic: id.Topic, Key: "k", End: math.MaxInt64, MaxCount: 2})
				if err = errors.Join(err, decodeErr, timeErr, queryErr); errors.Is(err, ErrClosed) || !assert.NoError(t, err) {
					return
				}
				for i, r := range records {
					assert.Equal(t, result.Next-int64(len(records)-i), r.QueueOffset)
				}
			}
		})
	}
	for range 5 {
		cut := put(t, s, record(queueA, "cut here"))[0]
		require.NoError(t, await(s, put(t, s, record(queueA, strings.Repeat("x", 16000)))[0].end()))
		require.NoError(t, s.Truncate(cut.LogOffset))
		require.NoError(t, s.DeleteTopic("B"))
	}
	require.NoError(t, s.Close())
	workers.Wait()
	log, queues := captureLog(&cfg), s.Queues()
	assert.Equal(t, queues, mustOpen(t, cfg).Queues())
	assert.Empty(t, log.String())
}
