package store

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// renewed is a log in which topic T was deleted at an offset, and then its queue 0 begun again.
func renewed(t *testing.T) (master *Store, deletedAt, lastOld int64) {
	master = mustOpen(t, small(crashfs.New(1), "/s"))
	old := fill(t, master, 3, QueueID{"T", 1}, QueueID{"T", 0})
	require.NoError(t, master.DeleteTopic("T"))
	deletedAt = master.End()
	fill(t, master, 2, QueueID{"T", 0})
	return master, deletedAt, old[len(old)-1].LogOffset
}

func TestACopyDeletesATopicWhereItsMasterDid(t *testing.T) {
	master, deletedAt, lastOld := renewed(t)
	data := logBytes(t, master)
	for _, told := range []int64{0, lastOld, deletedAt, master.End()} {
		disk := crashfs.New(2)
		slave := mustOpen(t, small(disk, "/s"))
		require.NoError(t, slave.AppendRaw(0, data[:told]))
		require.NoError(t, slave.DeleteTopicsAt(master.Deletions()))
		assert.Equal(t, min(told, deletedAt), slave.Deletions()["T"])
		require.NoError(t, slave.AppendRaw(told, data[told:]))
		require.NoError(t, slave.DeleteTopicsAt(master.Deletions()))

		slave = mustOpen(t, small(disk.Crash(), "/s"))
		assert.Equal(t, []QueueEnd{{QueueID{"T", 0}, 2}}, slave.Queues())
		assert.Equal(t, master.Deletions(), slave.Deletions())
	}
	assert.ErrorIs(t, master.DeleteTopicsAt(map[string]int64{"../T": 1}), ErrInvalid)
}

func TestARestartIsReportedUntilItIsSettled(t *testing.T) {
	master, _, lastOld := renewed(t)
	for _, clean := range []bool{false, true} {
		disk := crashfs.New(2)
		cfg := small(disk, "/s")
		failure := errors.New("not now")
		cfg.OnRestart = func([]Restart) error { return failure }
		slave := mustOpen(t, cfg)
		require.ErrorIs(t, slave.AppendRaw(0, logBytes(t, master)), failure)
		if clean {
			require.NoError(t, slave.Close())
		}

		var heard []Restart
		disk = disk.Kill()
		cfg.FS, cfg.OnRestart = disk, func(restarts []Restart) error {
			heard = append(heard, restarts...)
			return nil
		}
		for range 2 { // the second time, the queues are rebuilt
			slave = mustOpen(t, cfg)
			require.NoError(t, slave.SettleRestarts())
			assert.Equal(t, []Restart{{QueueID{"T", 0}, lastOld}}, heard)
			require.NoError(t, slave.Close())
			require.NoError(t, disk.Remove("/s/consumequeue"))
		}
	}
}

func TestLastRecordIsFoundAfterACut(t *testing.T) {
	s := mustOpen(t, small(crashfs.New(1), "/s"))
	placed := fill(t, s, 40, queueA)
	for i := len(placed) - 1; i >= 0; i-- {
		last, err := s.LastRecord()
		require.NoError(t, err)
		require.Equal(t, placed[i].LogOffset, last)
		require.NoError(t, s.Truncate(last))
	}
	last, err := s.LastRecord()
	require.NoError(t, err)
	assert.EqualValues(t, -1, last)
}
