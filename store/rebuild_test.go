package store

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// onFakeDisk runs a test on a small store, with a fake clock.
func onFakeDisk(t *testing.T, test func(t *testing.T, s *Store, disk *crashfs.FS)) {
	synctest.Test(t, func(t *testing.T) {
		disk := crashfs.New(1)
		test(t, mustOpen(t, small(disk, "/s")), disk)
	})
}

// checkpointed waits until the store has taken a checkpoint.
func checkpointed() {
	time.Sleep(checkpointInterval)
	synctest.Wait()
}

func TestAQueueFileIsRebuiltWhileTheStoreServes(t *testing.T) {
	const file = "/s/consumequeue/A/0/00000000000000000600"
	for name, damage := range map[string]func(*testing.T, *crashfs.FS){
		"zeros":     func(t *testing.T, disk *crashfs.FS) { patch(t, disk, file, 100, make([]byte, 20)) },
		"flipped":   func(t *testing.T, disk *crashfs.FS) { patch(t, disk, file, 107, []byte{1}) },
		"cut short": func(t *testing.T, disk *crashfs.FS) { require.NoError(t, vfs.WriteFile(disk, file, make([]byte, 40))) },
		"removed":   func(t *testing.T, disk *crashfs.FS) { require.NoError(t, disk.Remove(file)) },
	} {
		t.Run(name, func(t *testing.T) {
			onFakeDisk(t, func(t *testing.T, s *Store, disk *crashfs.FS) {
				fill(t, s, 50, queueA) // of a topic of the same name
				require.NoError(t, s.DeleteTopic("A"))
				for i := range 70 {
					put(t, s, record(queueB, "other"), record(queueA, fmt.Sprint("new", i)))
				}
				checkpointed()
				want := snapshot(t, disk, "/s/consumequeue")
				damage(t, disk)
				_, _, err := s.Read(nil, ReadRequest{QueueID: queueA, Offset: 35})
				require.ErrorIs(t, err, ErrDamaged)
				require.ErrorIs(t, err, ErrRebuilding)
				require.ErrorContains(t, err, file)
				checkpointed()
				assert.Len(t, readAll(t, s, queueA), 70)
				assert.Equal(t, want, snapshot(t, disk.Crash(), "/s/consumequeue"))
			})
		})
	}
}

func TestALostFileThatHadPartlyExpiredIsRebuilt(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, disk *crashfs.FS) {
		fill(t, s, 70, queueA)
		checkpointed()
		require.NoError(t, s.Expire(4096))
		first, _ := s.Bounds(queueA)
		require.NoError(t, disk.Remove("/s/consumequeue/A/0/"+vfs.OffsetName(0)))
		_, err := s.StoreTimeAt(queueA, first)
		require.ErrorIs(t, err, ErrRebuilding)
		checkpointed()
		requireFilled(t, s, queueA, first, 70)
		requireFilled(t, mustOpen(t, small(disk.Crash(), "/s")), queueA, first, 70)
	})
}

func TestDamageToTheLogLeavesItsQueueAsItIs(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, disk *crashfs.FS) {
		fill(t, s, 1, queueA)
		require.NoError(t, s.DeleteTopic("A"))
		bad := fill(t, s, 5, queueA)[0]
		checkpointed()
		want := snapshot(t, disk, "/s/consumequeue")
		patch(t, disk, "/s/"+segmentName(0), bad.LogOffset+100, []byte("flipped"))
		for _, rebuilding := range []bool{true, false} {
			_, _, err := s.Read(nil, ReadRequest{QueueID: queueA})
			require.ErrorIs(t, err, ErrDamaged)
			assert.Equal(t, rebuilding, errors.Is(err, ErrRebuilding))
			synctest.Wait()
		}
		assert.Equal(t, want, snapshot(t, disk, "/s/consumequeue"))
	})
}

func TestTheIndexIsRebuiltWhileTheStoreServes(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, disk *crashfs.FS) {
		fill(t, s, 100, queueA)
		checkpointed()
		for i, lost := range []func([]vfs.Entry) string{
			func(files []vfs.Entry) string { return files[0].Name },
			func(files []vfs.Entry) string { return files[len(files)-1].Name },
			func([]vfs.Entry) string { return "" },
		} {
			files, err := disk.List("/s/index")
			require.NoError(t, err)
			require.NoError(t, disk.Remove("/s/index/"+lost(files)))
			fill(t, s, 1, queueA)
			checkpointed()
			requireFilled(t, s, queueA, 0, int64(101+i))
			requireFilled(t, mustOpen(t, small(disk.Crash(), "/s")), queueA, 0, int64(101+i))
		}
		require.NoError(t, s.Close())
	})
}

// leftByJava is a stopped store with 20 records in each queue, and files of the broker's.
func leftByJava(t *testing.T, config map[string]string, queues ...QueueID) *crashfs.FS {
	disk := crashfs.New(1)
	s := mustOpen(t, small(disk, "/s"))
	fill(t, s, 20, queues...)
	time.Sleep(time.Minute)
	fill(t, s, 20, queueB)
	require.NoError(t, s.Close())
	require.NoError(t, vfs.WriteFile(disk, "/s/lock", []byte("lock")))
	require.NoError(t, disk.Mkdir("/s/config"))
	for name, text := range config {
		require.NoError(t, vfs.WriteFile(disk, "/s/config/"+name, []byte(text)))
	}
	return disk
}

func topicsFile(age time.Duration, names ...string) string {
	text := fmt.Sprintf(`{"dataVersion":{"timestamp":%d},"topicConfigTable":{"B":{}`, time.Now().Add(-age).UnixMilli())
	for _, name := range names {
		text += fmt.Sprintf(`,%q:{}`, name)
	}
	return text + "}}"
}

func TestAQueueMissingFromJavasStoreIsNoticed(t *testing.T) {
	delays := QueueID{"SCHEDULE_TOPIC_XXXX", 0}
	for name, c := range map[string]struct {
		lost, offsets string
		want          int64
		warning       string
	}{
		"beside another of its topic":  {lost: "A/0", want: 20, warning: "rebuild the queues"},
		"of the broker's own":          {lost: delays.Topic, want: 20, warning: "rebuild the queues"},
		"of a topic that was consumed": {lost: "A", offsets: `{"offsetTable":{"A@g":{1:5}}}`, want: 20, warning: "rebuild the queues"},
		"or of a topic made again":     {lost: "A", offsets: `{"offsetTable":{"A@g":{1:0}}}`, warning: "deleted and made again"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := leftByJava(t, map[string]string{"topics.json": topicsFile(0, "A"), "consumerOffset.json": c.offsets}, queueA, QueueID{"A", 1}, delays)
				require.NoError(t, disk.Remove("/s/consumequeue/"+c.lost))
				cfg := small(disk, "/s")
				log := captureLog(&cfg)
				s := mustOpen(t, cfg)
				requireFilled(t, s, queueA, 0, c.want)
				requireFilled(t, s, delays, 0, 20)
				assert.Contains(t, log.String(), c.warning)
			})
		})
	}
}

func TestARebuildLeavesOutTheTopicsThatJavaDeleted(t *testing.T) {
	// A list that is older than the records, as a backup may be, says nothing of them.
	for age, want := range map[time.Duration]int64{0: 0, time.Hour: 20} {
		synctest.Test(t, func(t *testing.T) {
			disk := leftByJava(t, map[string]string{"topics.json": topicsFile(age)}, queueA)
			for range 2 {
				require.NoError(t, disk.Remove("/s/consumequeue"))
				s := mustOpen(t, small(disk, "/s"))
				requireFilled(t, s, queueA, 0, want)
				requireFilled(t, s, queueB, 0, 20)
				require.NoError(t, s.Close())
				require.NoError(t, vfs.WriteFile(disk, "/s/config/topics.json", []byte(topicsFile(0, "A"))))
			}
		})
	}
}

// The indexer's target may be from before a cut, with other records there by now.
func TestAnOutdatedTargetCostsTheIndexNoRecord(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, _ *crashfs.FS) {
		synctest.Wait()
		placed := fill(t, s, 3, queueA)
		s.indexMu.Lock()
		_, err := s.indexSome(placed[1].LogOffset + 50)
		s.indexMu.Unlock()
		require.NoError(t, err)
		requireFilled(t, s, queueA, 0, 3)
	})
}
