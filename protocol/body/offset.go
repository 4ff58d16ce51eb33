package body

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// Offsets holds consumer offsets by "topic@group" and then queue id.
type Offsets = map[string]map[int32]int64

// OffsetTable is consumerOffset.json and the reply to GET_ALL_CONSUMER_OFFSET.
type OffsetTable struct {
	DataVersion DataVersion `fastjson:"dataVersion"`
	Offsets     Offsets     `fastjson:"offsetTable"`
	// Java writes these two and never loads them. PullOffsets is how far each
	// group has pulled, and GroupTopics repeats the keys of Offsets.
	PullOffsets Offsets             `fastjson:"pullOffsetTable"`
	GroupTopics map[string][]string `fastjson:"groupTopicMap"`
	Unknown     []fastjson.Member   `fastjson:",unknown"`
}

// NewOffsetTable returns a table whose GroupTopics agree with its offsets.
func NewOffsetTable(version DataVersion, committed, pulled Offsets) OffsetTable {
	t := OffsetTable{DataVersion: version, Offsets: committed, PullOffsets: pulled, GroupTopics: map[string][]string{}}
	for _, key := range slices.Sorted(maps.Keys(committed)) {
		if topic, group, _ := strings.Cut(key, "@"); group != "" && !strings.Contains(group, "@") {
			t.GroupTopics[group] = append(t.GroupTopics[group], topic)
		}
	}
	return t
}

// Reply returns the table as GET_ALL_CONSUMER_OFFSET gives it. Unlike Java it quotes
// the queues of PullOffsets: a 5.5 broker skips that member, and fails on a bare key in it.
func (t *OffsetTable) Reply() []byte {
	pulled := make(map[string]map[string]int64, len(t.PullOffsets))
	for name, queues := range t.PullOffsets {
		pulled[name] = make(map[string]int64, len(queues))
		for queue, offset := range queues {
			pulled[name][strconv.Itoa(int(queue))] = offset
		}
	}
	return fastjson.Marshal(&struct {
		DataVersion DataVersion                 `fastjson:"dataVersion"`
		Offsets     Offsets                     `fastjson:"offsetTable"`
		PullOffsets map[string]map[string]int64 `fastjson:"pullOffsetTable"`
		GroupTopics map[string][]string         `fastjson:"groupTopicMap"`
		Unknown     []fastjson.Member           `fastjson:",unknown"`
	}{t.DataVersion, t.Offsets, pulled, t.GroupTopics, t.Unknown})
}

// TopicStats is the reply to GET_TOPIC_STATS_INFO.
type TopicStats struct {
	Queues map[MessageQueue]QueueStats `fastjson:"offsetTable"`
	PutTPS float64                     `fastjson:"topicPutTps"`
}

// QueueStats is the extent of one queue.
type QueueStats struct {
	MinOffset           int64 `fastjson:"minOffset"`
	MaxOffset           int64 `fastjson:"maxOffset"`
	LastUpdateTimestamp int64 `fastjson:"lastUpdateTimestamp"`
}

// ConsumeStats is the reply to GET_CONSUME_STATS.
type ConsumeStats struct {
	Queues     map[MessageQueue]QueueProgress `fastjson:"offsetTable"`
	ConsumeTPS float64                        `fastjson:"consumeTps"`
}

// QueueProgress is how far a group has come in one queue.
type QueueProgress struct {
	BrokerOffset   int64 `fastjson:"brokerOffset"`
	ConsumerOffset int64 `fastjson:"consumerOffset"`
	PullOffset     int64 `fastjson:"pullOffset"`
	LastTimestamp  int64 `fastjson:"lastTimestamp"` // when the last message consumed was stored
}

// ResetOffsets is the reply to INVOKE_BROKER_TO_RESET_OFFSET, and the body of
// RESET_CONSUMER_CLIENT_OFFSET.
type ResetOffsets struct {
	Offsets map[MessageQueue]int64 `fastjson:"offsetTable"`
}

// ResetOffsetList is ResetOffsets for the C++ client, which reads no object keys.
type ResetOffsetList struct {
	Offsets []QueueOffset `fastjson:"offsetTable"`
}

// QueueOffset is a place in a queue.
type QueueOffset struct {
	MessageQueue
	Offset int64 `fastjson:"offset"`
}

// DelayOffsets is delayOffset.json.
type DelayOffsets struct {
	DataVersion DataVersion       `fastjson:"dataVersion"`
	Offsets     map[int32]int64   `fastjson:"offsetTable"` // by level, which is the queue id + 1
	Unknown     []fastjson.Member `fastjson:",unknown"`
}
