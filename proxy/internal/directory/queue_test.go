package directory

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// The buckets are those of Guava's Hashing.consistentHash, which Java's proxy calls.
func TestJumpHashIsGuavas(t *testing.T) {
	for group, want := range map[string][]int64{
		"order-1":    {0, 3, 3, 489},
		"order-2":    {0, 2, 11, 184},
		"客户":         {0, 3, 3, 671},
		"":           {0, 0, 0, 0},
		"zzzzzzzzzz": {0, 2, 2, 458},
		"a":          {0, 0, 0, 346},
	} {
		for i, queues := range []int64{1, 4, 16, 1000} {
			require.Equal(t, want[i], jumpHash(message.Hash(group), queues), "%q among %d", group, queues)
		}
	}
}

func TestQueuesAreCountedThroughTheBrokers(t *testing.T) {
	brokers := []body.QueueData{{BrokerName: "a", WriteQueues: 2}, {BrokerName: "b", WriteQueues: 1}}
	var all []Queue
	for n := range count(brokers) {
		all = append(all, nth(brokers, n))
	}
	require.Equal(t, []Queue{{"a", 0}, {"a", 1}, {"b", 0}}, all)
}
