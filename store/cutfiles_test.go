package store

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// keptCuts returns the records of each cut file, the oldest file first.
func keptCuts(t testing.TB, s *Store) (cuts [][]message.Record) {
	t.Helper()
	files, err := s.cutFiles()
	require.NoError(t, err)
	for _, file := range files {
		data, err := vfs.ReadFile(s.cfg.FS, s.path(ownDir, file.name))
		require.NoError(t, err)
		cuts = append(cuts, decode(t, data))
	}
	return cuts
}

// crashImages collects the disk as a power cut and a kill would leave it before each change that do makes.
func crashImages(disk *crashfs.FS, do func()) (images []*crashfs.FS) {
	taken := make(chan *crashfs.FS, 10_000)
	disk.Inject(func(op crashfs.Op, _ string) error {
		if op != crashfs.OpRead {
			taken <- disk.Crash()
			taken <- disk.Kill()
		}
		return nil
	})
	do()
	disk.Inject(nil)
	for len(taken) > 0 {
		images = append(images, <-taken)
	}
	return append(images, disk.Crash())
}

func TestACutKeepsItsMessagesAndSaysHowToReadThem(t *testing.T) {
	cfg := small(crashfs.New(1), "/s")
	log := captureLog(&cfg)
	s := mustOpen(t, cfg)
	placed := fill(t, s, 60, queueA)
	records, from, to := readAll(t, s, queueA), placed[10].LogOffset, s.End()
	require.NoError(t, s.Truncate(from))

	assert.Equal(t, [][]message.Record{records[10:]}, keptCuts(t, s))
	assert.EqualValues(t, 50, s.CutRecords())
	path := "/s/goddard/cut-" + vfs.OffsetName(from) + "-1"
	assert.Regexp(t, fmt.Sprintf(`level=ERROR .* messages=50 fromOffset=%d toOffset=%d file=%s command="goddard store dump --body %[3]s"\n`, from, to, path), log.String())
	assert.Equal(t, `goddard store dump --body '/my store/it'\''s'`, DumpCommand("/my store/it's"))
}

func TestDroppingHalfARecordKeepsAndLogsNothing(t *testing.T) {
	master := mustOpen(t, small(crashfs.New(1), "/s"))
	placed := fill(t, master, 2, queueA)
	cfg := small(crashfs.New(2), "/s")
	log := captureLog(&cfg)
	slave := mustOpen(t, cfg)
	require.NoError(t, slave.AppendRaw(0, logBytes(t, master)[:placed[1].end()-1]))
	require.NoError(t, slave.Truncate(slave.End()))
	assert.Empty(t, keptCuts(t, slave))
	assert.Zero(t, slave.CutRecords())
	assert.NotContains(t, log.String(), "ERROR")
}

func TestACutKeepsTheRecordsAroundADamagedOne(t *testing.T) {
	s := mustOpen(t, small(crashfs.New(1), "/s"))
	placed := fill(t, s, 5, queueA)
	records := readAll(t, s, queueA)
	patch(t, s.cfg.FS, s.log.Path(0), placed[2].LogOffset+100, []byte{0xFF})
	require.NoError(t, s.Truncate(placed[1].LogOffset))
	assert.Equal(t, [][]message.Record{{records[1], records[3], records[4]}}, keptCuts(t, s))
}

func TestACrashDuringACutLosesNoMessage(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, disk *crashfs.FS) {
		at := fill(t, s, 40, queueA)[10].LogOffset
		records := readAll(t, s, queueA)
		checkpointed()
		for _, image := range crashImages(disk, func() { require.NoError(t, s.Truncate(at)) }) {
			after := mustOpen(t, small(image, "/s"))
			whole := after.Stored(queueA) == 40
			require.NoError(t, after.Truncate(at))
			cuts := keptCuts(t, after)
			require.Equal(t, records[10:], cuts[0])
			if whole { // of a log that was half erased, the rest is cut by itself
				require.Len(t, cuts, 1)
			}
			require.NotContains(t, snapshot(t, image, "/s/goddard"), cutDraft)
			require.NoError(t, after.Close())
		}
	})
}

func TestNothingIsCutWhileTheDiskHasNoRoomForTheCopy(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, disk *crashfs.FS) {
		at := fill(t, s, 20, queueA)[10].LogOffset
		disk.SetSpace(func(string) vfs.Space { return vfs.Space{Used: 1 << 30, Free: 100} })
		require.ErrorIs(t, s.Truncate(at), ErrFull)
		disk.SetSpace(nil)
		disk.Inject(func(op crashfs.Op, path string) error {
			if op == crashfs.OpWrite && strings.HasSuffix(path, cutDraft) {
				return syscall.ENOSPC
			}
			return nil
		})
		require.ErrorIs(t, s.Truncate(at), ErrFull)
		requireFilled(t, s, queueA, 0, 20)
		assert.NotContains(t, snapshot(t, disk, "/s/goddard"), cutDraft)
		assert.Zero(t, s.CutRecords())

		disk.Inject(nil)
		require.NoError(t, s.Truncate(at))
		assert.Len(t, keptCuts(t, s)[0], 10)
	})
}

func TestTheOldestCutFilesMakeRoom(t *testing.T) {
	s := mustOpen(t, small(crashfs.New(1), "/s"))
	placed := fill(t, s, maxCutFiles+2, queueA)
	for i := len(placed) - 1; i >= 0; i-- {
		require.NoError(t, s.Truncate(placed[i].LogOffset))
	}
	cuts := keptCuts(t, s)
	require.Len(t, cuts, maxCutFiles)
	assert.EqualValues(t, maxCutFiles-1, cuts[0][0].QueueOffset)
	assert.EqualValues(t, 0, cuts[maxCutFiles-1][0].QueueOffset)
}

func TestOfACutBeyondTheLimitTheNewestMessagesAreKept(t *testing.T) {
	cfg := small(crashfs.New(1), "/s")
	cfg.cutBytes = 1000 // four records
	log := captureLog(&cfg)
	s := mustOpen(t, cfg)
	placed := fill(t, s, 16, queueA)
	records := readAll(t, s, queueA)
	for _, keep := range []int{14, 12, 10} {
		require.NoError(t, s.Truncate(placed[keep].LogOffset))
	}
	assert.Equal(t, [][]message.Record{records[12:14], records[10:12]}, keptCuts(t, s))

	require.NoError(t, s.Truncate(0))
	assert.Equal(t, [][]message.Record{records[6:10]}, keptCuts(t, s))
	assert.Regexp(t, `messages=10 .* oldestNotKept=6`, log.String())
	assert.EqualValues(t, 16, s.CutRecords())
}

func TestACutTakesBackTheTimesAndOffsetsThatLayPastIt(t *testing.T) {
	withSteppedClock(t, func(t *testing.T, s *Store, step func(time.Duration)) {
		kept := fill(t, s, 2, queueA, queueB)[3]
		fill(t, s, 1, queueA)
		step(8 * time.Hour)
		fill(t, s, 1, queueA)
		require.NoError(t, s.DeleteTopic(queueB.Topic))
		deletions := s.DeletionCount()
		require.NoError(t, s.Truncate(kept.end()))
		assert.Greater(t, s.DeletionCount(), deletions)

		cfg := s.cfg
		cfg.FS = cfg.FS.(*crashfs.FS).Crash()
		for _, s := range []*Store{s, mustOpen(t, cfg)} {
			assert.Equal(t, kept.StoreTime, s.LastTime())
			_, before := s.Stepped(kept.LogOffset)
			_, after := s.Stepped(kept.end())
			assert.Equal(t, []int64{8 * time.Hour.Milliseconds(), 0}, []int64{before, after})
			fill(t, s, 1, queueB)
			assert.Equal(t, kept.end(), s.DeletedAt(queueB.Topic))
			assert.EqualValues(t, 1, s.Stored(queueB))
		}
	})
}
