package locks

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/body"
)

func TestAFullTableStillRenewsAndEmptiesWithTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, client := New(time.Minute), strings.Repeat("c", 1<<20)
		var queues []body.MessageQueue
		for id := range int32(maxBytes>>20 - 1) {
			queues = append(queues, body.MessageQueue{QueueID: id})
		}
		for range 2 {
			granted, err := table.lock("g", client, append(queues, queues[0]), false)
			require.NoError(t, err)
			assert.Equal(t, queues, granted.queues)
		}
		_, err := table.lock("h", client, queues[:1], false)
		assert.ErrorContains(t, err, "limit")
		assert.False(t, table.Held("h"))
		time.Sleep(61 * time.Second)
		table.Sweep()
		assert.Zero(t, table.bytes)
		assert.Empty(t, table.groups)
	})
}

func TestADisputeIsSettledAnewByEachLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queues := []body.MessageQueue{{Topic: "T"}}
		logOf := func(client string, left time.Duration) *Table {
			logged := New(left)
			_, err := logged.lock("g", client, queues, true)
			require.NoError(t, err)
			return logged
		}
		for _, left := range []time.Duration{time.Second, 2 * time.Minute} {
			table := New(time.Minute)
			grants := func(client string) bool {
				granted, err := table.lock("g", client, queues, false)
				require.NoError(t, err)
				return len(granted.queues) > 0
			}
			require.True(t, grants("voted"))
			for _, client := range []string{"first", "second"} {
				table.inherit(logOf(client, left))
				assert.False(t, grants("voted"))
				assert.False(t, grants(client))
			}
			table.inherit(New(time.Minute))
			assert.True(t, grants("voted"), "the log has lost the other lease")

			table.inherit(logOf("third", left))
			time.Sleep(3 * time.Minute)
			table.Sweep()
			assert.Zero(t, table.bytes)
			assert.Empty(t, table.groups)
		}
	})
}

func FuzzReplay(f *testing.F) {
	f.Add(lockTag, []byte(`{"clientId":"a","consumerGroup":"g","mqSet":[{"brokerName":"b","queueId":3,"topic":"T"}]}`))
	f.Fuzz(func(t *testing.T, tag string, content []byte) {
		table := New(time.Minute)
		if table.replay(tag, content, 0) == nil {
			require.NoError(t, table.replay(unlockTag, content, 0))
		}
		assert.Zero(t, table.bytes)
		assert.Empty(t, table.groups)
	})
}
