package store

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func namesIn(t *testing.T, fsys vfs.FS, dir string) (names []string) {
	entries, err := fsys.List(dir)
	require.NoError(t, err)
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names
}

func firstFrom(placed []Placement, logOffset int64) int64 {
	for _, p := range placed {
		if p.LogOffset >= logOffset {
			return p.QueueOffset
		}
	}
	return -1
}

func TestExpiryTrimsEveryKindOfFile(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, disk *crashfs.FS) {
		const extensions = "/s/consumequeue_ext/A/0/"
		require.NoError(t, vfs.MkdirAll(disk, extensions))
		for _, at := range []int64{0, 1000} {
			require.NoError(t, vfs.WriteFile(disk, extensions+vfs.OffsetName(at), []byte("Java's")))
		}
		fill(t, s, 30, queueB) // exactly one file
		placed := fill(t, s, 100, queueA)
		time.Sleep(2 * time.Hour)
		cutoff := time.Now().Add(-time.Second)
		placed = append(placed, fill(t, s, 60, queueA)...)
		checkpointed()

		few, err := s.Expired(cutoff, 2)
		require.NoError(t, err)
		assert.EqualValues(t, 2*4096, few)
		start, err := s.Expired(cutoff, 100)
		require.NoError(t, err)
		require.Equal(t, s.log.Base(placed[99].LogOffset), start)
		start += 4096
		require.NoError(t, s.Expire(start+1))

		first := firstFrom(placed, start)
		assert.Equal(t, vfs.OffsetName(start), namesIn(t, disk, "/s/commitlog")[0])
		assert.Equal(t, vfs.OffsetName(90*20), namesIn(t, disk, "/s/consumequeue/A/0")[0])
		assert.Len(t, namesIn(t, disk, "/s/consumequeue/B/3"), 1)
		assert.Len(t, namesIn(t, disk, "/s/index"), 2)
		assert.Equal(t, []string{vfs.OffsetName(1000)}, namesIn(t, disk, extensions))
		assert.Equal(t, placed[first].StoreTime, s.EarliestTime())
		assert.Empty(t, query(t, s, "A", nameOf(queueA, first-1)))
		_, err = s.RecordAt(nil, placed[first-1].LogOffset)
		assert.ErrorIs(t, err, ErrNotFound)

		cfg := small(disk.Crash(), "/s")
		log := captureLog(&cfg)
		for _, s := range []*Store{s, mustOpen(t, cfg)} {
			requireFilled(t, s, queueA, first, 160)
			requireFilled(t, s, queueB, 30, 30)
		}
		assert.Empty(t, log.String())
	})
}

func TestExpiryLeavesWhatARestartNeeds(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, _ *crashfs.FS) {
		last := fill(t, s, 100, queueA)[99]
		require.NoError(t, s.Expire(1<<40))
		assert.Zero(t, s.Marks().Start, "no queue entry was durable")
		checkpointed()
		require.NoError(t, s.Expire(1<<40))
		assert.Equal(t, s.log.Base(last.LogOffset), s.Marks().Start)
	})
}

func TestExpiryNeedsNoRoomAndFinishesLater(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, disk *crashfs.FS) {
		placed := fill(t, s, 100, queueA)
		checkpointed()
		for i, failing := range [][]crashfs.Op{{crashfs.OpWrite, crashfs.OpCreate}, {crashfs.OpRemove}, {crashfs.OpRead}} {
			start := int64(i+1) * 4096
			disk.Inject(func(op crashfs.Op, _ string) error {
				if slices.Contains(failing, op) {
					return syscall.ENOSPC
				}
				return nil
			})
			require.Error(t, s.Expire(start))
			disk.Inject(nil)
			if i == 0 {
				require.Equal(t, vfs.OffsetName(start), namesIn(t, disk, "/s/commitlog")[0])
			}
			require.NoError(t, s.Expire(0))
			require.Equal(t, vfs.OffsetName(start), namesIn(t, disk, "/s/commitlog")[0])
			requireFilled(t, s, queueA, firstFrom(placed, start), 100)
		}
	})
}

func TestExpiredQueuesStartAgainOnRequest(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, disk *crashfs.FS) {
		kept, sibling := QueueID{"kept", 0}, QueueID{"A", 1}
		fill(t, s, 3, queueB, kept, sibling)
		fill(t, s, 50, queueA)
		checkpointed()
		require.NoError(t, s.Expire(4096))
		deleted, err := s.DeleteExpiredQueues(func(topic string) bool { return topic == kept.Topic })
		require.NoError(t, err)
		assert.ElementsMatch(t, []QueueID{queueB, sibling}, deleted)
		assert.Equal(t, []string{"A", "kept"}, namesIn(t, disk, "/s/consumequeue"))
		fill(t, s, 1, queueB)
		s = mustOpen(t, small(disk.Crash(), "/s"))
		assert.Equal(t, []QueueEnd{{queueA, 50}, {queueB, 1}, {kept, 3}}, s.Queues())
	})
}

// On the real disk a map that was closed under a reader would be a fault.
func TestExpiryUnderRunningReaders(t *testing.T) {
	cfg := small(gauged{unsynced{vfs.OS()}, vfs.OS().(vfs.StatFS)}, t.TempDir())
	s := mustOpen(t, cfg)
	var done atomic.Bool
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for !done.Load() && !t.Failed() {
				first, _ := s.Bounds(queueA)
				data, result, err := s.Read(nil, ReadRequest{QueueID: queueA, Offset: first, MaxCount: 32, MaxBytes: 1e6})
				if assert.NoError(t, err) && result.Count > 0 {
					assert.Equal(t, first, message.View(data).QueueOffset())
				}
				_, err = s.OffsetAt(queueA, 0, false)
				assert.NoError(t, err)
				_, err = s.Query(t.Context(), QueryRequest{Topic: "A", Key: nameOf(queueA, first), End: 1 << 60, MaxCount: 1})
				assert.NoError(t, err)
			}
		})
	}
	for range 15 {
		fill(t, s, 40, queueA)
		s.checkpointMu.Lock()
		assert.NoError(t, s.takeCheckpoint())
		s.checkpointMu.Unlock()
		start, err := s.Expired(time.Now().Add(time.Minute), 10)
		assert.NoError(t, errors.Join(err, s.Expire(start)))
	}
	done.Store(true)
	readers.Wait()
	assert.Len(t, namesIn(t, cfg.FS, s.cfg.CommitLogDir), 1)
	if maps, err := os.ReadFile("/proc/self/maps"); err == nil {
		assert.LessOrEqual(t, strings.Count(string(maps), cfg.Root), 1)
	}
	usage, err := s.Usage()
	require.NoError(t, err)
	assert.Positive(t, usage.Log.Used+usage.Queues.Free)
}

type gauged struct {
	vfs.FS
	vfs.StatFS
}

func TestALogOnSeveralPaths(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := crashfs.New(1)
		cfg := small(disk, "/s")
		cfg.CommitLogDir, cfg.MoreLogDirs = "/c/log", []string{"/a/log", "/b/log/"}
		segments := func() (byDir [3][]int64) {
			for i, dir := range []string{"/a/log", "/b/log", "/c/log"} {
				for _, name := range namesIn(t, disk, dir) {
					base, _ := vfs.ParseOffsetName(name)
					byDir[i] = append(byDir[i], base/4096)
				}
			}
			return byDir
		}
		s := mustOpen(t, cfg)
		fill(t, s, 65, queueA)
		require.Equal(t, [3][]int64{{0, 3}, {1}, {2}}, segments())
		require.NoError(t, s.Close())

		// Java leaves a blank segment that it made ahead and then made elsewhere.
		require.NoError(t, vfs.WriteFile(disk, "/c/log/"+vfs.OffsetName(3*4096), make([]byte, 4096)))
		cfg.ReadOnlyLogDirs = []string{"/a/log"}
		s = mustOpen(t, cfg)
		fill(t, s, 40, queueA)
		s.AvoidLogDirs([]string{"/b/log"})
		fill(t, s, 20, queueA)
		require.Equal(t, [3][]int64{{0, 3}, {1, 4}, {2, 5, 6}}, segments())
		requireFilled(t, s, queueA, 0, 125)
		checkpointed()
		require.NoError(t, s.Expire(3*4096))
		require.Equal(t, [3][]int64{{3}, {4}, {5, 6}}, segments())
		require.NoError(t, s.Close())

		for mention, change := range map[string]func(*Config){
			"is missing": func(c *Config) { c.MoreLogDirs = nil },
			"read-only":  func(c *Config) { c.ReadOnlyLogDirs = []string{"/a/log", "/b/log", "/c/log"} },
			"the same segment": func(c *Config) {
				data, err := vfs.ReadFile(disk, "/a/log/"+vfs.OffsetName(3*4096))
				require.NoError(t, errors.Join(err, vfs.WriteFile(c.FS, "/b/log/"+vfs.OffsetName(3*4096), data)))
			},
		} {
			refused := cfg
			refused.FS = disk.Kill()
			change(&refused)
			before := snapshot(t, refused.FS, "/")
			_, err := Open(refused)
			require.ErrorContains(t, err, mention)
			require.Equal(t, before, snapshot(t, refused.FS, "/"))
		}
	})
}

func TestEveryVariantIsRefusedBeforeAnyWrite(t *testing.T) {
	topics := func(attribute string) string {
		return fmt.Sprintf(`{"topicConfigTable":{"T":{"attributes":{%s}}}}`, attribute)
	}
	for _, c := range []struct{ file, content, feature string }{
		{"consumequeue/CURRENT", "", "RocksDB consume queues"},
		{"consumequeue_rocksdb/CURRENT", "", "RocksDB consume queues"},
		{"config/topics/CURRENT", "", "RocksDB metadata"},
		{"config/consumerOffsets/CURRENT", "", "RocksDB metadata"},
		{"config/subscriptionGroups/CURRENT", "", "RocksDB metadata"},
		{"config/metadata/CURRENT", "", "RocksDB metadata"},
		{"config/rdb/CURRENT", "", "RocksDB metadata"},
		{"kvStore/CURRENT", "", "RocksDB pop state"},
		{"batchconsumequeue/T/0/x", "", "batch consume queues"},
		{"config/topics.json", topics(`"queue.type":"BatchCQ"`), "batch consume queues"},
		{"compaction/compactionLog/T/0/x", "", "compaction"},
		{"config/topics.json.bak", topics(`"cleanup.policy":"COMPACTION"`), "compaction"},
		{"consumequeue/%LMQ%a/0/x", "", "light message queues"},
		{"config/tieredStoreMetadata.json", "", "tiered storage"},
		// These show nothing, or something that is served.
		{"compaction/position-checkpoint", "", ""},
		{"rocksdbstore/CURRENT", "", ""},
		{"config/users/CURRENT", "", ""},
		{"epochFileCheckpoint", "", ""},
		{"config/topics.json", topics(`"queue.type":"SimpleCQ"`), ""},
	} {
		disk := crashfs.New(1)
		require.NoError(t, errors.Join(vfs.MkdirAll(disk, path.Dir("/s/"+c.file)), vfs.WriteFile(disk, "/s/"+c.file, []byte(c.content))))
		before := snapshot(t, disk, "/s")
		found, err := UnsupportedFormats(disk, "/s")
		require.NoError(t, err)
		s, err := Open(small(disk, "/s"))
		if c.feature == "" {
			require.NoError(t, err)
			require.NoError(t, s.Close())
			assert.Empty(t, found)
			continue
		}
		require.Len(t, found, 1, c.file)
		assert.Equal(t, c.feature, found[0].Feature)
		assert.ErrorIs(t, err, ErrUnsupportedFormat)
		assert.ErrorContains(t, err, found[0].Remedy)
		assert.Equal(t, before, snapshot(t, disk, "/s"))
	}
}

func TestATopicNamedLikeALightQueueDoesNotStopTheNextStart(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, disk *crashfs.FS) {
		id := QueueID{"%LMQ%a", 0}
		fill(t, s, 1, id)
		require.NoError(t, s.Close())
		requireFilled(t, mustOpen(t, small(disk, "/s")), id, 0, 1)
	})
}
