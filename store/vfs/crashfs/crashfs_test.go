package crashfs

import (
	"bytes"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs"
)

// outcomes returns what power losses leave of /f: each sector's first byte, or "gone".
func outcomes(disk *FS) (seen []string) {
	known := map[string]bool{}
	for range 300 {
		outcome := "gone"
		if data, err := vfs.ReadFile(disk.Crash(), "/f"); err == nil {
			outcome = ""
			for at := 0; at < len(data); at += sectorSize {
				outcome += string('0' + rune(data[at]))
			}
		}
		if !known[outcome] {
			known[outcome], seen = true, append(seen, outcome)
		}
	}
	return seen
}

func write(t *testing.T, f vfs.File, value byte, sector, sectors int) {
	_, err := f.WriteAt(bytes.Repeat([]byte{value}, sectors*sectorSize), int64(sector*sectorSize))
	require.NoError(t, err)
}

func TestOnlyWhatWasSyncedIsSure(t *testing.T) {
	disk := New(1)
	f, err := disk.Create("/f", 2*sectorSize)
	require.NoError(t, err)
	write(t, f, 1, 0, 2)
	assert.ElementsMatch(t, []string{"gone", "00", "01", "10", "11"}, outcomes(disk))
	assert.ElementsMatch(t, outcomes(disk), outcomes(disk.Kill()), "a kill syncs nothing")
	require.NoError(t, f.Sync())
	assert.ElementsMatch(t, []string{"gone", "11"}, outcomes(disk))
	require.NoError(t, disk.SyncDir("/"))
	write(t, f, 2, 2, 1)
	assert.ElementsMatch(t, []string{"11", "110", "112"}, outcomes(disk))
	require.NoError(t, disk.SyncAll("/"))
	require.NoError(t, disk.Remove("/f"))
	assert.ElementsMatch(t, []string{"gone", "112"}, outcomes(disk))
}

func TestAFailedSyncLosesItsSectorsUntilTheyAreWrittenAgain(t *testing.T) {
	disk := New(1)
	f, err := disk.Create("/f", 2*sectorSize)
	require.NoError(t, err)
	write(t, f, 1, 0, 2)
	disk.Inject(func(Op, string) error { return syscall.EIO })
	require.ErrorIs(t, f.Sync(), syscall.EIO)
	disk.Inject(nil)
	write(t, f, 1, 0, 1)
	require.NoError(t, disk.SyncAll("/"))
	assert.ElementsMatch(t, []string{"10", "11"}, outcomes(disk))
}

func TestAFailedWriteKeepsWholeSectors(t *testing.T) {
	sizes := map[int]bool{}
	for seed := range uint64(50) {
		disk := New(seed)
		f, err := disk.Create("/f", 0)
		require.NoError(t, err)
		disk.Inject(func(Op, string) error { return syscall.ENOSPC })
		n, err := f.WriteAt(make([]byte, 3*sectorSize), 0)
		require.ErrorIs(t, err, syscall.ENOSPC)
		sizes[n] = true
	}
	assert.Equal(t, map[int]bool{0: true, sectorSize: true, 2 * sectorSize: true}, sizes)
}

func TestASeedGivesTheSameCrashes(t *testing.T) {
	run := func() []string {
		disk := New(7)
		f, err := disk.Create("/f", 6*sectorSize)
		require.NoError(t, err)
		write(t, f, 1, 0, 6)
		return outcomes(disk)
	}
	first := run()
	assert.Equal(t, first, run())
}
