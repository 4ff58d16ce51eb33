package store

import (
	"math"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/internal/queue"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// many is a store for which the 40 queues of manyIDs are many.
func many(disk vfs.FS) Config {
	cfg := small(disk, "/s")
	cfg.FewQueues, cfg.Index = 4, false
	return cfg
}

func always(n int64) func(int64) int64 { return func(int64) int64 { return n } }

func manyIDs() (ids []QueueID) {
	for i := range int32(20) {
		ids = append(ids, QueueID{"A", i}, QueueID{"B", i})
	}
	return ids
}

func requireAllFilled(t *testing.T, s *Store, end int64) {
	t.Helper()
	for _, id := range manyIDs() {
		requireFilled(t, s, id, 0, end)
	}
}

// countQueueOps counts the operations of one kind on what lies in the topics' directories.
func countQueueOps(disk *crashfs.FS, kind crashfs.Op) *atomic.Int64 {
	count := new(atomic.Int64)
	disk.Inject(func(op crashfs.Op, path string) error {
		if op == kind && strings.Contains(path, "consumequeue/") {
			count.Add(1)
		}
		return nil
	})
	return count
}

func passCheckpoints(n int) {
	time.Sleep(time.Duration(n) * checkpointInterval)
	synctest.Wait()
}

func savedState(t *testing.T, disk vfs.FS) *state {
	data, err := vfs.ReadFile(disk, "/s/goddard/store.json")
	require.NoError(t, err)
	st, err := decodeState(data)
	require.NoError(t, err)
	return st
}

// heldBack returns a store whose checkpoint lies in its third round of five.
func heldBack(t *testing.T) (*Store, *crashfs.FS) {
	disk := crashfs.New(1)
	s := mustOpen(t, many(disk))
	fill(t, s, 2, manyIDs()...)
	require.NoError(t, s.Close())
	s = mustOpen(t, many(disk))
	fill(t, s, 3, manyIDs()...)
	passCheckpoints(1)
	require.NotNil(t, savedState(t, disk).Latest)
	return s, disk
}

func TestManyQueuesAreWrittenAtAPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := crashfs.New(1)
		cfg := many(disk)
		cfg.QueueFileSize, cfg.queueLimits.entriesPerTurn = 1000*queueEntrySize, always(20)
		s := mustOpen(t, cfg)
		writes := countQueueOps(disk, crashfs.OpWrite)
		for range 80 {
			fill(t, s, 1, manyIDs()...)
			synctest.Wait()
		}
		assert.InDelta(t, 80*40/20, writes.Load(), 5)
		assert.Less(t, s.queues.Pending(), int64(20*40))

		// An idle store catches up, idleTurns at a time.
		passCheckpoints(1)
		assert.Less(t, savedState(t, disk).Derived, s.End())
		passCheckpoints(40 / 2)
		assert.Equal(t, s.End(), savedState(t, disk).Derived)
		assert.Nil(t, savedState(t, disk).Latest)
		assert.Zero(t, s.queues.Pending())
	})
}

func TestABusyQueueAmongManyIsWrittenOutOfTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := crashfs.New(1)
		cfg := many(disk)
		cfg.QueueFileSize = 1000 * queueEntrySize
		cfg.queueLimits = queueLimits{entriesPerTurn: always(1 << 30), budget: always(100), slack: 10}
		s := mustOpen(t, cfg)
		writes := countQueueOps(disk, crashfs.OpWrite)
		fill(t, s, 1, manyIDs()...)
		for range 600 {
			fill(t, s, 1, queueB)
			require.LessOrEqual(t, s.queues.Pending(), int64(110))
		}
		assert.LessOrEqual(t, writes.Load(), int64(12))
		requireFilled(t, s, queueB, 0, 601)
	})
}

func TestAHeldBackCheckpointPromisesOnlyWhatTheFilesHave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, disk := heldBack(t)
		image := disk.Crash()
		data, err := vfs.ReadFile(image, "/s/checkpoint")
		require.NoError(t, err)
		forJava := decodeCheckpoint(data)
		files, _, err := queue.Load(image, "/s/consumequeue", s.cfg.QueueFileSize, queue.Window{End: math.MaxInt64})
		require.NoError(t, err)
		lacking := 0
		for _, id := range manyIDs() {
			for _, r := range readAll(t, s, id) {
				if r.QueueOffset >= files.Get(id.Topic, id.Queue).End() {
					lacking++
					require.GreaterOrEqual(t, r.LogOffset, forJava.QueueOffset)
					require.GreaterOrEqual(t, r.StoreTime, forJava.QueueTime)
				}
			}
		}
		require.Positive(t, lacking)

		cfg := many(image)
		log := captureLog(&cfg)
		requireAllFilled(t, mustOpen(t, cfg), 5)
		assert.Empty(t, log.String())
	})
}

func TestALostQueueIsNoticedBehindAHeldBackCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, disk := heldBack(t)
		image := disk.Kill()
		require.NoError(t, image.Remove("/s/consumequeue/B/3"))
		// A crash in mid-recovery must not make the loss look right.
		var again *crashfs.FS
		image.Inject(func(op crashfs.Op, path string) error {
			if again == nil && op == crashfs.OpWrite && path == "/s/lock" {
				again = image.Kill()
			}
			return nil
		})
		requireAllFilled(t, mustOpen(t, many(image)), 5)
		requireAllFilled(t, mustOpen(t, many(again)), 5)
	})
}

func TestADeletionDoesNotWaitForManyQueues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, disk := heldBack(t)
		writes := countQueueOps(disk, crashfs.OpWrite)
		fill(t, s, 2, QueueID{"C", 0})
		require.NoError(t, s.DeleteTopic("C"))
		assert.Zero(t, writes.Load())

		// Java's replay needs the new queue's file to pass over the old queue's records.
		fill(t, s, 1, QueueID{"C", 0})
		passCheckpoints(1)
		require.NotNil(t, savedState(t, disk).Latest)
		assert.Contains(t, snapshot(t, disk, "/s/consumequeue"), "C/0/"+vfs.OffsetName(0))

		cfg := many(disk.Crash())
		log := captureLog(&cfg)
		s = mustOpen(t, cfg)
		requireAllFilled(t, s, 5)
		requireFilled(t, s, QueueID{"C", 0}, 0, 1)
		assert.Empty(t, log.String())
	})
}

func TestExpiryDoesNotWaitForTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, disk := heldBack(t)
		require.NoError(t, s.Expire(s.End()))
		assert.Equal(t, s.SegmentStart(s.End()-1), s.Marks().Start)
		reads := countQueueOps(disk, crashfs.OpRead)
		_, err := s.queues.MinOffsetsFrom(s.Marks().Start + 1)
		require.NoError(t, err)
		assert.Zero(t, reads.Load(), "queues that lose nothing need not be read again")

		after := mustOpen(t, many(disk.Crash()))
		for _, id := range manyIDs() {
			first, _ := s.Bounds(id)
			requireFilled(t, after, id, first, 5)
		}
	})
}

// stopped returns a disk with saved bounds, and two files in each queue.
func stopped(t *testing.T) *crashfs.FS {
	disk := crashfs.New(1)
	s := mustOpen(t, many(disk))
	fill(t, s, 35, manyIDs()...)
	require.NoError(t, s.Close())
	return disk
}

func TestACleanStartOpensNoQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := stopped(t)
		reads, cfg := countQueueOps(disk, crashfs.OpRead), many(disk)
		log := captureLog(&cfg)
		s := mustOpen(t, cfg)
		require.NoError(t, s.Expire(0), "as retention's first round does")
		assert.Zero(t, reads.Load())
		fill(t, s, 1, manyIDs()...)
		passCheckpoints(22)
		requireAllFilled(t, s, 36)
		assert.Empty(t, log.String())
	})
}

func TestBoundsThatAreStaleOrDamagedAreNotUsed(t *testing.T) {
	const path = "/s/goddard/queues"
	for name, change := range map[string]func(*testing.T, *crashfs.FS){
		"Java has run":      func(t *testing.T, disk *crashfs.FS) { patch(t, disk, "/s/lock", 0, []byte("lock")) },
		"a byte is changed": func(t *testing.T, disk *crashfs.FS) { patch(t, disk, path, 14, []byte{0x7F}) },
		"a topic is gone":   func(t *testing.T, disk *crashfs.FS) { require.NoError(t, disk.Remove("/s/consumequeue/B")) },
		"a release that ignores them has run": func(t *testing.T, disk *crashfs.FS) {
			old, err := vfs.ReadFile(disk, path)
			require.NoError(t, err)
			time.Sleep(time.Second)
			require.NoError(t, mustOpen(t, many(disk)).Close())
			require.NoError(t, vfs.WriteFile(disk, path, old))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := stopped(t)
				change(t, disk)
				reads := countQueueOps(disk, crashfs.OpRead)
				s := mustOpen(t, many(disk))
				assert.Greater(t, reads.Load(), int64(40))
				requireAllFilled(t, s, 35)
			})
		})
	}
}

func TestDamageBehindSavedBoundsIsRebuilt(t *testing.T) {
	first, last := "/s/consumequeue/B/3/"+vfs.OffsetName(0), "/s/consumequeue/B/3/"+vfs.OffsetName(30*queueEntrySize)
	damages := map[string]func(*testing.T, *crashfs.FS){
		"lost queues": func(t *testing.T, disk *crashfs.FS) {
			require.NoError(t, disk.Remove("/s/consumequeue/B/3"))
			require.NoError(t, disk.Remove("/s/consumequeue/B/19"))
		},
		"lost first file": func(t *testing.T, disk *crashfs.FS) { require.NoError(t, disk.Remove(first)) },
		"short file":      func(t *testing.T, disk *crashfs.FS) { require.NoError(t, vfs.WriteFile(disk, last, []byte("short"))) },
		"lost last entry": func(t *testing.T, disk *crashfs.FS) {
			patch(t, disk, last, 4*queueEntrySize, make([]byte, queueEntrySize))
		},
	}
	sequels := map[string]func(*testing.T, *Store, *crashfs.FS) *Store{
		"nobody asks": func(t *testing.T, s *Store, _ *crashfs.FS) *Store {
			passCheckpoints(22)
			assert.False(t, s.queues.Damaged())
			fill(t, s, 1, manyIDs()...)
			return s
		},
		"a stop writes past it": func(t *testing.T, s *Store, disk *crashfs.FS) *Store {
			fill(t, s, 1, manyIDs()...)
			require.NoError(t, s.Close())
			return mustOpen(t, many(disk))
		},
		"a crash": func(t *testing.T, s *Store, disk *crashfs.FS) *Store {
			fill(t, s, 1, manyIDs()...)
			require.NoError(t, s.queues.Write())
			return mustOpen(t, many(disk.Kill()))
		},
		"a cut would read it": func(t *testing.T, s *Store, _ *crashfs.FS) *Store {
			fill(t, s, 1, manyIDs()...)
			end := s.End()
			fill(t, s, 1, manyIDs()...)
			require.ErrorContains(t, s.Truncate(end), "must first be rebuilt")
			passCheckpoints(1)
			require.NoError(t, s.Truncate(end))
			return s
		},
	}
	for damageName, damage := range damages {
		for sequelName, sequel := range sequels {
			t.Run(damageName+", "+sequelName, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					disk := stopped(t)
					damage(t, disk)
					s := mustOpen(t, many(disk))
					requireAllFilled(t, sequel(t, s, disk), 36)
				})
			})
		}
	}
}

func TestABlankEntryIsNeverAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := stopped(t)
		patch(t, disk, "/s/consumequeue/B/3/"+vfs.OffsetName(0), 7*queueEntrySize, make([]byte, queueEntrySize))
		s := mustOpen(t, many(disk))
		_, err := s.LogOffsetFrom(queueB, 7)
		require.ErrorContains(t, err, "is blank")
		_, err = s.Entries(queueB, 7, 1)
		require.ErrorIs(t, err, ErrRebuilding)
		synctest.Wait()
		requireAllFilled(t, s, 35)
	})
}

func TestAQueueThatCannotBeWrittenHoldsBackOnlyTheCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ids []QueueID
		for i := range int32(1200) { // enough to be written in parallel, and in several steps
			ids = append(ids, QueueID{"A", i})
		}
		disk := crashfs.New(1)
		cfg := many(disk)
		cfg.SegmentSize = 1 << 20
		s := mustOpen(t, cfg)
		disk.Inject(func(op crashfs.Op, path string) error {
			if op == crashfs.OpWrite && strings.Contains(path, "/A/700/") {
				return syscall.EIO
			}
			return nil
		})
		placed := fill(t, s, 2, ids...)
		require.ErrorIs(t, s.queues.Write(), syscall.EIO)
		assert.Equal(t, int64(2), s.queues.Pending())
		oldest, _ := s.queues.Unwritten()
		assert.Equal(t, placed[700].LogOffset, oldest)
		passCheckpoints(1)
		assert.LessOrEqual(t, savedState(t, disk).Derived, oldest)

		disk.Inject(nil)
		require.NoError(t, s.Close())
		s = mustOpen(t, cfg)
		for _, id := range ids {
			requireFilled(t, s, id, 0, 2)
		}
	})
}
