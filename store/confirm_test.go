package store

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func TestACappedStoreShowsOnlyWhatIsConfirmed(t *testing.T) {
	cfg := small(crashfs.New(1), "/s")
	s := mustOpen(t, cfg)
	fill(t, s, 2, queueA)
	s.Cap(true)
	placed := put(t, s, record(queueA, "third"))
	placed = append(placed, put(t, s, record(queueA, "fourth", "KEYS", "k"))...)
	assert.Len(t, readAll(t, s, queueA), 2)
	assert.EqualValues(t, 4, s.Stored(queueA))

	s.Confirm(placed[1].end() - 1)
	s.Confirm(0) // which takes nothing back
	assert.Len(t, readAll(t, s, queueA), 3)
	assert.Empty(t, query(t, s, queueA.Topic, "k"))

	require.NoError(t, s.Close())
	s = mustOpen(t, cfg)
	require.NoError(t, s.HideUnconfirmed())
	assert.Len(t, readAll(t, s, queueA), 3)
	s.Cap(false)
	assert.Len(t, readAll(t, s, queueA), 4)
	assert.Len(t, query(t, s, queueA.Topic, "k"), 1)
}

func TestAFollowerTakesOnlyRawBytes(t *testing.T) {
	master, slave := mustOpen(t, small(crashfs.New(1), "/s")), mustOpen(t, small(crashfs.New(2), "/s"))
	fill(t, master, 40, queueA)
	slave.Follow(true)
	var b Batch
	b.Add(record(queueA, "own"))
	require.ErrorIs(t, slave.Append(&b), ErrFollowing)

	for at := int64(0); at < master.End(); {
		data, err := master.ReadRaw(nil, at, 3000)
		require.NoError(t, err)
		require.Equal(t, master.SegmentStart(at), master.SegmentStart(at+int64(len(data))-1))
		require.NoError(t, slave.AppendRaw(at, data))
		at += int64(len(data))
	}
	requireFilled(t, slave, queueA, 0, 40)
	_, err := master.ReadRaw(nil, master.End()+1, 1)
	assert.ErrorIs(t, err, ErrNotFound)
}
