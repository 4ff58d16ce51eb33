package store

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func TestAnUndeletedTopicHasItsQueuesBack(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, disk *crashfs.FS) {
		idle := QueueID{queueA.Topic, 1}
		put(t, s, record(idle, "of an earlier topic"), record(QueueID{queueA.Topic, 2}, "likewise"))
		require.NoError(t, s.DeleteTopic(queueA.Topic))
		earlier := s.End()
		fill(t, s, 35, queueA, idle, queueB)
		require.NoError(t, s.DeleteTopic(queueA.Topic))
		checkpointed()

		undo := map[string]Undeletion{queueA.Topic: {Earlier: earlier, Requeue: true}}
		images := crashImages(disk, func() { require.NoError(t, s.Undelete(undo)) })
		check := func(s *Store) {
			require.Equal(t, earlier, s.DeletedAt(queueA.Topic))
			require.Equal(t, []QueueEnd{{queueA, 35}, {idle, 35}, {queueB, 35}}, s.Queues())
			requireFilled(t, s, idle, 0, 35)
			fill(t, s, 1, queueA)
			requireFilled(t, s, queueA, 0, 36)
			require.NoError(t, s.Close())
		}
		check(s)
		for _, image := range images {
			after := mustOpen(t, small(image, "/s"))
			require.NoError(t, after.Undelete(undo))
			check(after)
		}
	})
}

func TestAnUndeletedQueueShowsOnlyWhatIsConfirmed(t *testing.T) {
	s := mustOpen(t, small(crashfs.New(1), "/s"))
	fill(t, s, 3, queueA)
	s.Cap(true)
	put(t, s, record(queueA, "unconfirmed"))
	require.NoError(t, s.DeleteTopic(queueA.Topic))
	require.NoError(t, s.Undelete(map[string]Undeletion{queueA.Topic: {Requeue: true}}))
	assert.Equal(t, []QueueEnd{{queueA, 3}}, s.Queues())
	s.Confirm(s.End())
	assert.Equal(t, []QueueEnd{{queueA, 4}}, s.Queues())
}

func TestACutBringsBackAQueueThatTheCutRecordsReplaced(t *testing.T) {
	master, deletedAt, _ := renewed(t)
	data := logBytes(t, master)
	onFakeDisk(t, func(t *testing.T, slave *Store, disk *crashfs.FS) {
		require.NoError(t, slave.AppendRaw(0, data))
		require.Equal(t, []QueueEnd{{QueueID{"T", 0}, 2}, {QueueID{"T", 1}, 3}}, slave.Queues())
		checkpointed()
		images := crashImages(disk, func() { require.NoError(t, slave.Truncate(deletedAt)) })
		requireFilled(t, slave, QueueID{"T", 0}, 0, 3)
		for _, image := range images {
			after := mustOpen(t, small(image, "/s"))
			require.NoError(t, after.Truncate(deletedAt))
			requireFilled(t, after, QueueID{"T", 0}, 0, 3)
			requireFilled(t, after, QueueID{"T", 1}, 0, 3)
			require.NoError(t, after.Close())
		}
	})
}

// The master deleted the topic where the logs part, and this store only after one more record.
func TestACutToADeletionLeavesNoQueueThatStartsLate(t *testing.T) {
	onFakeDisk(t, func(t *testing.T, s *Store, disk *crashfs.FS) {
		fill(t, s, 4, queueA)
		shared := s.End()
		fill(t, s, 1, queueA)
		require.NoError(t, s.DeleteTopic(queueA.Topic))
		require.NoError(t, s.Undelete(map[string]Undeletion{queueA.Topic: {Earlier: shared, Requeue: true}}))
		checkpointed()

		images := crashImages(disk, func() { require.NoError(t, s.Truncate(shared)) })
		assert.Zero(t, s.Stored(queueA))
		for _, image := range images {
			after := mustOpen(t, small(image, "/s"))
			require.NoError(t, after.Truncate(shared))
			assert.Zero(t, after.Stored(queueA))
			require.NoError(t, after.Close())
		}
	})
}
