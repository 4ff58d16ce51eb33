package store

import (
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// logBytes returns a log from its start to its written mark.
func logBytes(t testing.TB, s *Store) (data []byte) {
	t.Helper()
	m := s.Marks()
	for base := m.Start; base < m.Written; base += s.cfg.SegmentSize {
		segment, err := vfs.ReadFile(s.cfg.FS, s.log.Path(base))
		require.NoError(t, err)
		data = append(data, segment...)
	}
	return data[:m.Written-m.Start]
}

// indexBytes leaves out the files' names, which are the times that they were made.
func indexBytes(t testing.TB, fsys vfs.FS) (files []string) {
	t.Helper()
	entries, err := fsys.List("/s/index")
	require.NoError(t, err)
	for _, e := range entries {
		data, err := vfs.ReadFile(fsys, "/s/index/"+e.Name)
		require.NoError(t, err)
		files = append(files, string(data))
	}
	return files
}

func requireSameFiles(t testing.TB, a, b *Store) {
	t.Helper()
	require.NoError(t, a.Close())
	require.NoError(t, b.Close())
	for _, dir := range []string{"/s/commitlog", "/s/consumequeue"} {
		require.Equal(t, snapshot(t, a.cfg.FS, dir), snapshot(t, b.cfg.FS, dir))
	}
	require.Equal(t, indexBytes(t, a.cfg.FS), indexBytes(t, b.cfg.FS))
}

func TestAReplicaFedInAnyPiecesHasTheSameFiles(t *testing.T) {
	master := mustOpen(t, small(crashfs.New(1), "/s"))
	fill(t, master, 50, queueA, queueB)
	put(t, master, record(queueA, "", "KEYS", "many "+strings.Repeat("keys ", 100), "TAGS", "t", "nuls", strings.Repeat("\x00", 600)))
	data := logBytes(t, master)
	for seed := range uint64(12) {
		random, disk := rand.New(rand.NewPCG(seed, 0)), crashfs.New(seed)
		cfg := small(disk, "/s")
		cfg.SyncFlush = seed%2 == 0
		slave := mustOpen(t, cfg)
		for at := int64(0); at < int64(len(data)); at = slave.Marks().Written {
			n := min(1+random.Int64N(1<<random.IntN(14)), int64(len(data))-at)
			require.NoError(t, slave.AppendRaw(at, data[at:at+n]))
			readAll(t, slave, queueA)
			switch random.IntN(30) {
			case 0:
				disk = disk.Crash()
			case 1:
				require.NoError(t, slave.Close())
			default:
				continue
			}
			cfg.FS = disk
			slave = mustOpen(t, cfg)
		}
		requireSameFiles(t, master, slave)
	}
}

func TestAnEmptyReplicaMayStartAtALaterSegment(t *testing.T) {
	master := mustOpen(t, small(crashfs.New(1), "/s"))
	placed := fill(t, master, 100, queueA)
	first := int64(0)
	for placed[first].LogOffset < 8192 {
		first++
	}
	disk := crashfs.New(2)
	slave := mustOpen(t, small(disk, "/s"))
	data := logBytes(t, master)
	require.ErrorIs(t, slave.AppendRaw(8193, data[8193:]), ErrInvalid)
	require.NoError(t, slave.AppendRaw(8192, data[8192:]))
	require.NoError(t, await(slave, slave.Marks().Written))
	crashed := disk.Crash()
	requireFilled(t, slave, queueA, first, 100)
	require.NoError(t, slave.Close())

	padding := strings.Repeat("\x00\x00\x00\x00\x00\x00\x00\x00\x7F\xFF\xFF\xFF\x00\x00\x00\x00\x00\x00\x00\x00", int(first%30))
	assert.Equal(t, padding, snapshot(t, disk, "/s/consumequeue/A/0")[vfs.OffsetName(first/30*600)][:len(padding)])
	for _, image := range []*crashfs.FS{disk, crashed} {
		slave = mustOpen(t, small(image, "/s"))
		fill(t, slave, 1, queueA)
		requireFilled(t, slave, queueA, first, 101)
	}
}

func TestBadRawBytesChangeNothing(t *testing.T) {
	master := mustOpen(t, small(crashfs.New(1), "/s"))
	placed := fill(t, master, 3, queueA)
	data, second := logBytes(t, master), placed[1].LogOffset
	slave := mustOpen(t, small(crashfs.New(2), "/s"))
	require.NoError(t, slave.AppendRaw(0, data[:second+50]))
	var b Batch
	b.Add(record(queueA, "local"))
	assert.ErrorIs(t, slave.Append(&b), ErrInvalid)
	assert.ErrorIs(t, slave.AppendRaw(second, data[second:]), ErrInvalid)
	assert.ErrorIs(t, slave.AppendRaw(second+50, make([]byte, 500)), ErrInvalid)
	assert.Equal(t, second, slave.Marks().Written)

	require.NoError(t, slave.AppendRaw(second, data[second:second+50]))
	require.NoError(t, slave.Truncate(slave.Marks().Written))
	fill(t, slave, 1, queueA)
	requireFilled(t, slave, queueA, 0, 2)
}

func TestATruncatedStoreEqualsOneThatNeverHadTheRest(t *testing.T) {
	for _, keep := range []int{1, 19, 39, 40, 60, 99} {
		synctest.Test(t, func(t *testing.T) {
			long, short := mustOpen(t, small(crashfs.New(1), "/s")), mustOpen(t, small(crashfs.New(2), "/s"))
			var placed []Placement
			for range 50 {
				placed = append(placed, fill(t, long, 1, queueA, queueB)...)
				time.Sleep(700 * time.Millisecond)
			}
			for _, offset := range []int64{-1, placed[keep].LogOffset + 1, long.Marks().Written + 1} {
				require.ErrorIs(t, long.Truncate(offset), ErrInvalid)
			}
			cut := placed[keep-1].end()
			require.NoError(t, short.AppendRaw(0, logBytes(t, long)[:cut]))
			var parkedErr error
			long.Await(Condition{Synced: 1 << 40}, time.Hour, func(err error) { parkedErr = err })
			require.NoError(t, long.Truncate(cut))
			assert.ErrorIs(t, parkedErr, ErrTruncated)
			assert.Equal(t, Marks{0, cut, cut, cut}, long.Marks())
			fill(t, long, 2, queueA, queueB)
			fill(t, short, 2, queueA, queueB)
			requireFilled(t, long, queueB, 0, int64(keep/2+2))
			requireSameFiles(t, long, short)
		})
	}
}

func TestAFailedTruncationLeavesTheIndexAsTheCheckpointHasIt(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, disk *crashfs.FS) {
		placed := fill(t, s, 100, queueA)
		checkpointed()
		checkpointed() // which has the whole index
		disk.Inject(func(op crashfs.Op, path string) error {
			if op == crashfs.OpSync && strings.Contains(path, "/index/") {
				return syscall.EIO
			}
			return nil
		})
		require.ErrorIs(t, s.Truncate(placed[10].LogOffset), ErrFailed)
		checkpointed()
		requireFilled(t, mustOpen(t, small(disk.Kill(), "/s")), queueA, 0, 100)
	})
}
