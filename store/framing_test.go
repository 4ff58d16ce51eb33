package store

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog/framingtest"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

const frameOverhead = framingtest.HeaderSize + framingtest.TrailerSize

func framed(fsys vfs.FS) Config {
	cfg := small(fsys, "/s")
	cfg.Framing = framingtest.Framing{}
	return cfg
}

func TestEachFrameIsPlacedByItself(t *testing.T) {
	s := mustOpen(t, framed(crashfs.New(1)))
	put(t, s, record(queueB, strings.Repeat("x", 2000-92)))
	var b Batch
	for range 3 {
		b.AddJoined(record(queueA, strings.Repeat("x", 1000-92)))
	}
	require.NoError(t, s.Append(&b))
	for i, start := range []int64{2000 + frameOverhead, 4096, 4096 + 1000 + frameOverhead} {
		assert.Equal(t, start+framingtest.HeaderSize, b.Placed(i).LogOffset)
	}
	assert.EqualValues(t, 4096+2*(1000+frameOverhead), b.End())
	assert.Equal(t, s.End(), b.End())
	assert.Equal(t, s.End(), s.EndAfter(b.Placed(2).LogOffset, 1000))
	assert.Len(t, readAll(t, s, queueA), 3)

	assert.EqualValues(t, 8192+framingtest.HeaderSize, put(t, s, record(queueA, strings.Repeat("x", s.MaxJoinedSize()-92)))[0].LogOffset)
	b.Reset()
	b.Add(record(queueA, strings.Repeat("x", s.MaxJoinedSize()-91)))
	assert.ErrorIs(t, s.Append(&b), ErrInvalid)
}

func TestFramedRecordsAreFoundByOffsetAndTime(t *testing.T) {
	s := mustOpen(t, framed(crashfs.New(1)))
	placed := fill(t, s, 50, queueA)
	requireFilled(t, s, queueA, 0, 50)
	for _, p := range placed {
		data, err := s.RecordAt(nil, p.LogOffset)
		require.NoError(t, err)
		assert.Len(t, data, p.Size)
		located, err := s.LocateRecord(p.LogOffset)
		require.NoError(t, err)
		assert.Equal(t, data, bytesOf(t, &located))
		_, err = s.RecordAt(nil, p.LogOffset-framingtest.HeaderSize)
		assert.ErrorIs(t, err, ErrNotFound)
	}
	assert.Equal(t, placed[0].StoreTime, s.EarliestTime())

	lastRecord := func() int64 {
		last, err := s.LastRecord()
		require.NoError(t, err)
		return last
	}
	assert.Equal(t, placed[49].LogOffset, lastRecord())
	assert.ErrorIs(t, s.Truncate(placed[41].LogOffset), ErrInvalid)
	require.NoError(t, s.Truncate(s.EndAfter(placed[40].LogOffset, placed[40].Size)))
	assert.Equal(t, placed[40].LogOffset, lastRecord())
	requireFilled(t, s, queueA, 0, 41)
}

func TestAFramedLogIsRecoveredWithoutOurCheckpoint(t *testing.T) {
	for _, lost := range [][]string{{"goddard"}, {"goddard", "checkpoint"}, {"goddard", "index"}, {"goddard", "consumequeue"}} {
		for _, killed := range []bool{false, true} {
			disk := crashfs.New(1)
			s := mustOpen(t, framed(disk))
			fill(t, s, 70, queueA, queueB)
			require.NoError(t, s.Close())
			for _, name := range lost {
				require.NoError(t, disk.Remove("/s/"+name))
			}
			if killed {
				require.NoError(t, vfs.WriteFile(disk, "/s/abort", nil))
			}
			cfg := framed(disk)
			log := captureLog(&cfg)
			s = mustOpen(t, cfg)
			fill(t, s, 5, queueA)
			requireFilled(t, s, queueA, 0, 75)
			requireFilled(t, s, queueB, 0, 70)
			assert.NotContains(t, log.String(), "ERROR")
			assert.NotContains(t, log.String(), "has a gap")
		}
	}
}

func TestAFramedLogIsCopiedAndConfirmed(t *testing.T) {
	master := mustOpen(t, framed(crashfs.New(1)))
	placed := fill(t, master, 50, queueA)
	cfg := framed(crashfs.New(2))
	slave := mustOpen(t, cfg)
	slave.Cap(true)
	for at := int64(0); at < master.End(); at = slave.Marks().Written {
		data, err := master.ReadRaw(nil, at, 37)
		require.NoError(t, err)
		require.NoError(t, slave.AppendRaw(at, data))
	}
	slave.Confirm(slave.EndAfter(placed[29].LogOffset, placed[29].Size))
	requireFilled(t, slave, queueA, 0, 30)

	require.NoError(t, slave.Close())
	slave = mustOpen(t, cfg)
	require.NoError(t, slave.HideUnconfirmed())
	requireFilled(t, slave, queueA, 0, 30)
	slave.Cap(false)
	requireSameFiles(t, master, slave)
}

func TestAQueueFileIsRebuiltFromAFramedLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := crashfs.New(1)
		s := mustOpen(t, framed(disk))
		fill(t, s, 70, queueA, queueB)
		checkpointed()
		require.NoError(t, disk.Remove("/s/consumequeue/A/0/00000000000000000600"))
		_, _, err := s.Read(nil, ReadRequest{QueueID: queueA, Offset: 35})
		require.ErrorIs(t, err, ErrRebuilding)
		checkpointed()
		requireFilled(t, s, queueA, 0, 70)
	})
}

func TestAPlainLogGoesOnInAnotherFraming(t *testing.T) {
	disk := crashfs.New(1)
	cfg := small(disk, "/s")
	s := mustOpen(t, cfg)
	fill(t, s, 30, queueA)
	from := s.SegmentStart(s.End()) + cfg.SegmentSize
	require.NoError(t, s.Close())

	cfg.Framing = framingtest.Framing{From: from}
	s = mustOpen(t, cfg)
	assert.Equal(t, from+framingtest.HeaderSize, fill(t, s, 30, queueA)[0].LogOffset)
	require.NoError(t, s.Close())
	for _, name := range []string{"goddard", "index", "consumequeue"} {
		require.NoError(t, disk.Remove("/s/"+name))
	}
	requireFilled(t, mustOpen(t, cfg), queueA, 0, 60)
}

// indexedFraming keeps the start of each frame, as DLedger's index does.
type indexedFraming struct {
	framingtest.Framing
	starts []int64
}

func (f *indexedFraming) AppendFrame(dst []byte, start int64, record message.View) []byte {
	f.starts = append(f.starts, start)
	return f.Framing.AppendFrame(dst, start, record)
}

func (f *indexedFraming) Truncate(end int64) error {
	f.starts = slices.DeleteFunc(f.starts, func(start int64) bool { return start >= end })
	return nil
}

func TestAFramingHearsOfEveryCut(t *testing.T) {
	disk, framing := crashfs.New(1), new(indexedFraming)
	cfg := small(disk, "/s")
	cfg.Framing = framing
	s := mustOpen(t, cfg)
	fill(t, s, 10, queueA)
	require.NoError(t, s.Truncate(framing.starts[7]))
	assert.Len(t, framing.starts, 7)

	disk.Inject(func(op crashfs.Op, path string) error {
		if op == crashfs.OpCreate && strings.Contains(path, "commitlog") {
			return assert.AnError
		}
		return nil
	})
	var b Batch
	b.Add(record(queueA, "fits"))
	b.Add(record(queueA, strings.Repeat("x", 3000)))
	require.ErrorIs(t, s.Append(&b), assert.AnError)
	assert.Len(t, framing.starts, 7)
}
