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
			granted, err := table.Lock("g", client, append(queues, queues[0]))
			require.NoError(t, err)
			assert.Equal(t, queues, granted)
		}
		_, err := table.Lock("h", client, queues[:1])
		assert.ErrorContains(t, err, "limit")
		assert.False(t, table.Held("h"))
		time.Sleep(61 * time.Second)
		table.Sweep()
		assert.Zero(t, table.bytes)
		assert.Empty(t, table.groups)
	})
}
