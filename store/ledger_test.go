package store

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/ledger"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

const ledgerDir = "/s/dledger-n0"

func member(fsys vfs.FS) Config {
	cfg := small(fsys, "/s")
	cfg.Ledger = &LedgerConfig{Member: "n0"}
	return cfg
}

// openAlone opens a ledger that commits whatever it writes.
func openAlone(t testing.TB, cfg Config) *Store {
	t.Helper()
	s := mustOpen(t, cfg)
	s.Cap(false)
	return s
}

func mark(t testing.TB, s *Store, term int64) dledger.Point {
	t.Helper()
	point, err := s.Ledger().Mark(term)
	require.NoError(t, err)
	return point
}

func entryAt(t testing.TB, s *Store, index int64) dledger.Entry {
	t.Helper()
	e, err := s.Ledger().Entry(index)
	require.NoError(t, err)
	return e
}

// catchUp copies what a follower lacks of a leader's entries, in runs of up to limit bytes.
func catchUp(t testing.TB, follower, leader *Store, limit int) {
	t.Helper()
	l := follower.Ledger()
	if l.Extent().Empty() {
		require.NoError(t, l.Restart(entryAt(t, leader, leader.Ledger().Extent().First)))
	}
	for l.Extent().Last != leader.Ledger().Extent().Last {
		entries, err := leader.Ledger().ReadAfter(nil, l.Extent().Last, limit)
		require.NoError(t, err)
		require.NoError(t, l.Append(entries))
	}
}

// asJavaLeftIt takes from a stopped store what only Goddard's have.
func asJavaLeftIt(t testing.TB, disk vfs.FS, killed bool) {
	t.Helper()
	patch(t, disk, "/s/lock", 0, []byte("lock"))
	require.NoError(t, disk.Remove("/s/goddard"))
	if killed {
		require.NoError(t, vfs.WriteFile(disk, "/s/abort", nil))
	}
}

func dataFile(pos int64) string { return ledgerDir + "/data/" + vfs.OffsetName(pos-pos%4096) }

func TestEachEntryIsPlacedByItself(t *testing.T) {
	s := openAlone(t, member(crashfs.New(1)))
	put(t, s, record(queueB, strings.Repeat("x", 2000-92)))
	var b Batch
	for range 3 {
		b.AddJoined(record(queueA, strings.Repeat("x", 1000-92)))
	}
	require.NoError(t, s.Append(&b))
	for i, start := range []int64{2000 + dledger.HeaderSize, 4096, 4096 + 1000 + dledger.HeaderSize} {
		assert.Equal(t, start+dledger.HeaderSize, b.Placed(i).LogOffset)
	}
	assert.EqualValues(t, 4096+2*(1000+dledger.HeaderSize), b.End())
	assert.Equal(t, s.End(), b.End())
	assert.Equal(t, s.End(), s.EndAfter(b.Placed(2).LogOffset, 1000))
	assert.Len(t, readAll(t, s, queueA), 3)

	assert.EqualValues(t, 8192+dledger.HeaderSize, put(t, s, record(queueA, strings.Repeat("x", s.MaxJoinedSize()-92)))[0].LogOffset)
	b.Reset()
	b.Add(record(queueA, strings.Repeat("x", s.MaxJoinedSize()-91)))
	assert.ErrorIs(t, s.Append(&b), ErrInvalid)
}

func TestALedgersRecordsAreFoundByOffsetAndTime(t *testing.T) {
	s := openAlone(t, member(crashfs.New(1)))
	placed := fill(t, s, 50, queueA)
	requireFilled(t, s, queueA, 0, 50)
	for _, p := range placed {
		data, err := s.RecordAt(nil, p.LogOffset)
		require.NoError(t, err)
		assert.Len(t, data, p.Size)
		located, err := s.LocateRecord(p.LogOffset)
		require.NoError(t, err)
		assert.Equal(t, data, bytesOf(t, &located))
		_, err = s.RecordAt(nil, p.LogOffset-dledger.HeaderSize)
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

func TestALedgerIsRecoveredWithoutOurCheckpoint(t *testing.T) {
	for _, lost := range [][]string{{"goddard"}, {"goddard", "checkpoint"}, {"goddard", "index"}, {"goddard", "consumequeue"}, {"dledger-n0/index"}, {"goddard", "dledger-n0/index"}} {
		for _, killed := range []bool{false, true} {
			disk := crashfs.New(1)
			s := openAlone(t, member(disk))
			fill(t, s, 70, queueA, queueB)
			require.NoError(t, s.Close())
			for _, name := range lost {
				require.NoError(t, disk.Remove("/s/"+name))
			}
			if killed {
				require.NoError(t, vfs.WriteFile(disk, "/s/abort", nil))
			}
			cfg := member(disk)
			log := captureLog(&cfg)
			s = openAlone(t, cfg)
			fill(t, s, 5, queueA)
			requireFilled(t, s, queueA, 0, 75)
			requireFilled(t, s, queueB, 0, 70)
			assert.NotContains(t, log.String(), "ERROR")
			assert.NotContains(t, log.String(), "has a gap")
		}
	}
}

func TestAQueueFileIsRebuiltFromALedger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := crashfs.New(1)
		s := openAlone(t, member(disk))
		fill(t, s, 70, queueA, queueB)
		checkpointed()
		require.NoError(t, disk.Remove("/s/consumequeue/A/0/00000000000000000600"))
		_, _, err := s.Read(nil, ReadRequest{QueueID: queueA, Offset: 35})
		require.ErrorIs(t, err, ErrRebuilding)
		checkpointed()
		requireFilled(t, s, queueA, 0, 70)
	})
}

func TestAFollowersFilesAreItsLeaders(t *testing.T) {
	for _, limit := range []int{1, 700, 1 << 20} {
		disks := [2]*crashfs.FS{crashfs.New(1), crashfs.New(2)}
		leader, follower := openAlone(t, member(disks[0])), openAlone(t, member(disks[1]))
		mark(t, leader, 1)
		fill(t, leader, 50, queueA)
		catchUp(t, follower, leader, limit)
		requireFilled(t, follower, queueA, 0, 50)
		require.NoError(t, errors.Join(leader.Close(), follower.Close()))
		assert.Equal(t, snapshot(t, disks[0], ledgerDir), snapshot(t, disks[1], ledgerDir))
		assert.Equal(t, snapshot(t, disks[0], "/s/consumequeue"), snapshot(t, disks[1], "/s/consumequeue"))
	}
}

func TestBadEntriesFromALeaderChangeNothing(t *testing.T) {
	leader, disk := openAlone(t, member(crashfs.New(1))), crashfs.New(2)
	follower := openAlone(t, member(disk))
	mark(t, leader, 3)
	catchUp(t, follower, leader, 1)
	fill(t, leader, 2, queueA)
	before, second := snapshot(t, disk, ledgerDir+"/data"), len(entryAt(t, leader, 1))
	for want, at := range map[string]int{"entry 3 of term 3": 15, "entry 2 of term 2": 23, "mappedFileSizeCommitLog": 27, "is damaged": 48 + 90} {
		entries, err := leader.Ledger().ReadAfter(nil, follower.Ledger().Extent().Last, 4096)
		require.NoError(t, err)
		entries[second+at] ^= 1
		err = follower.Ledger().Append(entries)
		require.ErrorIs(t, err, ErrInvalid)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, before, snapshot(t, disk, ledgerDir+"/data"))
	}
	_, err := follower.Ledger().Mark(2)
	assert.ErrorIs(t, err, ErrFollowing, "terms never fall")
}

func TestAFailedAppendLeavesNoEntry(t *testing.T) {
	disk := crashfs.New(1)
	s := openAlone(t, member(disk))
	fill(t, s, 7, queueA)
	disk.Inject(func(op crashfs.Op, path string) error {
		if op == crashfs.OpCreate && strings.Contains(path, "/data/") {
			return assert.AnError
		}
		return nil
	})
	var b Batch
	b.Add(record(queueA, "fits"))
	b.Add(record(queueA, strings.Repeat("x", 3000)))
	require.ErrorIs(t, s.Append(&b), assert.AnError)
	assert.EqualValues(t, 7, mark(t, s, 1).Index)
}

// Java would keep the queue entries of records that a leader then replaces.
func TestACleanStopLeavesOnlyCommittedEntriesInTheQueues(t *testing.T) {
	disk := crashfs.New(1)
	s := openAlone(t, member(disk))
	fill(t, s, 40, queueA)
	s.Cap(true)
	fill(t, s, 35, queueA, queueB)
	require.NoError(t, s.Close())
	files := snapshot(t, disk, "/s")
	assert.Equal(t, "committedIndex=39\nendIndex=109\n", files["dledger-n0/checkpoint"])
	assert.Empty(t, strings.Trim(files["consumequeue/A/0/00000000000000000600"][10*queueEntrySize:], "\x00"))
	assert.NotContains(t, files, "consumequeue/A/0/00000000000000001200")
	assert.NotContains(t, files, "consumequeue/B/3/00000000000000000000")

	cfg := member(disk)
	log := captureLog(&cfg)
	s = mustOpen(t, cfg)
	requireFilled(t, s, queueA, 0, 40)
	s.Confirm(s.End())
	requireFilled(t, s, queueA, 0, 75)
	requireFilled(t, s, queueB, 0, 35)
	assert.Empty(t, log.String())
}

func TestAnOrdinaryLogGoesOnAsALedger(t *testing.T) {
	disk := crashfs.New(1)
	ordinary := small(disk, "/s")
	ordinary.MoreLogDirs = []string{"/other"}
	s := mustOpen(t, ordinary)
	fill(t, s, 30, queueA)
	from := s.SegmentStart(s.End()) + ordinary.SegmentSize
	require.NoError(t, s.Close())

	cfg := ordinary
	cfg.Ledger = &LedgerConfig{Member: "n0", DataDirs: []string{"/one", "/two"}}
	require.NoError(t, mustOpen(t, cfg).Close())
	s = mustOpen(t, cfg)
	requireFilled(t, s, queueA, 0, 30)
	assert.Equal(t, dledger.NoEntries(from), s.Ledger().Extent())
	s.Cap(false)
	assert.Equal(t, from+dledger.HeaderSize, fill(t, s, 60, queueA)[0].LogOffset)
	require.NoError(t, s.Close())
	assert.Len(t, snapshot(t, disk, "/one"), 2)
	assert.Len(t, snapshot(t, disk, "/two"), 2)
	_, err := Open(ordinary)
	assert.ErrorContains(t, err, "belongs to a DLedger group")

	for _, name := range []string{"goddard", "index", "consumequeue", "dledger-n0/index"} {
		require.NoError(t, disk.Remove("/s/"+name))
	}
	s = mustOpen(t, cfg)
	requireFilled(t, s, queueA, 0, 90)
	require.NoError(t, s.Expire(from))
	assert.Empty(t, snapshot(t, disk, "/s/commitlog"))
	assert.Empty(t, snapshot(t, disk, "/other"))
	require.NoError(t, s.Close())
	s = mustOpen(t, cfg)
	requireFilled(t, s, queueA, 30, 90)
	assert.Zero(t, s.Ledger().Extent().First)
}

// lastOfIndexFile is the last entry whose unit is in the first index file.
const lastOfIndexFile = 5_242_879

// loneEntry returns an entry that may begin a ledger at a segment.
func loneEntry(index, pos int64) dledger.Entry {
	r := record(QueueID{Topic: MarkerTopic}, "n1")
	r.SysFlag, r.LogOffset = message.RolledBack, pos+dledger.HeaderSize
	return r.AppendTo(dledger.AppendHeader(nil, index, 1, pos, r.Size()))
}

func TestIndexFilesComeAndGoWithTheirEntries(t *testing.T) {
	disk := crashfs.New(1)
	requireFiles := func(want ...string) {
		t.Helper()
		entries, err := disk.List(ledgerDir + "/index")
		require.NoError(t, err)
		var got []string
		for _, e := range entries {
			got = append(got, e.Name)
			assert.EqualValues(t, 160<<20, e.Size)
		}
		require.Equal(t, want, got)
	}
	const first, second = "00000000000000000000", "00000000000167772160"
	s := openAlone(t, member(disk))
	require.NoError(t, s.Ledger().Restart(loneEntry(lastOfIndexFile-5, 8192)))
	mark(t, s, 2)
	fill(t, s, 10, queueA)
	require.NoError(t, s.Close())
	requireFiles(first, second)

	s = openAlone(t, member(disk))
	require.NoError(t, s.Truncate(entryAt(t, s, lastOfIndexFile).Point().End))
	requireFiles(first)
	mark(t, s, 3)
	fill(t, s, 40, queueA)
	require.NoError(t, s.Close())
	s = openAlone(t, member(disk))
	require.NoError(t, s.Expire(12288))
	requireFiles(second)
	x := s.Ledger().Extent()
	assert.EqualValues(t, 12288, entryAt(t, s, x.First).Pos())
	_, err := s.Ledger().Entry(x.First - 1)
	assert.ErrorIs(t, err, ledger.ErrNoEntry)
	require.NoError(t, s.Close())
	assert.Equal(t, x, mustOpen(t, member(disk)).Ledger().Extent())
}

func TestMarkersAreNoMessagesToACut(t *testing.T) {
	cfg := member(crashfs.New(1))
	log := captureLog(&cfg)
	s := openAlone(t, cfg)
	first := mark(t, s, 1)
	mark(t, s, 2)
	require.NoError(t, s.Truncate(first.End))
	assert.NotContains(t, log.String(), "ERROR")
	assert.Zero(t, s.CutRecords())

	mark(t, s, 3)
	fill(t, s, 2, queueA)
	require.NoError(t, s.Truncate(first.End))
	assert.EqualValues(t, 2, s.CutRecords())
}

// Recovery looks at only a few units of a segment, which here has many sectors of them.
func TestACheckpointMakesTheLedgersIndexDurable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := crashfs.New(1)
		cfg := member(disk)
		cfg.SegmentSize = 1 << 17
		fill(t, openAlone(t, cfg), 200, queueA)
		checkpointed()
		for range 10 {
			cfg.FS = disk.Crash()
			s := mustOpen(t, cfg)
			for index := range int64(200) {
				entryAt(t, s, index)
			}
		}
	})
}
