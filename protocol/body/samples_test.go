package body

import (
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// oddText has every class of character that one of Java's writers treats in its own way.
const oddText = "é中😀\x00\x1f\b\t\n\v\f\r\"\\/<>(&'\x7f\u0085\u2028."

// A sample is a value that both Javas have read from our bytes and written again.
type sample struct {
	class string
	style fastjson.Style
	value any
}

// samples fills every field, with bodies that clients send and with content that a
// test cluster does not produce.
func samples() map[string]sample {
	queue := MessageQueue{Topic: "orders", BrokerName: "a", QueueID: 3}
	subscription := SubscriptionData{Topic: "orders", Expression: "中", ExpressionType: ExpressionTag, Tags: []string{"中"}, Codes: []int32{20013}, Version: 1700000000000, ClassFilterMode: true}
	mapping := Mapping{Topic: "orders", Scope: "s", TotalQueues: 4, BrokerName: "a", Epoch: 1 << 53, Dirty: true, QueueIDs: map[int32]int32{2: 0, 10: 1}}
	route := &Route{
		Brokers:        []BrokerData{{Cluster: "c", BrokerName: "a", Addrs: map[int64]string{0: "[::1]:1", 2: "h:2", 10: "h:3"}, Zone: "z", EnableActingMaster: true}},
		Queues:         []QueueData{{BrokerName: "a", ReadQueues: 1, WriteQueues: 2, Perm: 4, SysFlag: 3}},
		FilterServers:  map[string][]string{"h:2": {"h:4", "h:5"}},
		OrderTopicConf: oddText,
		Mappings:       map[string]Mapping{"a": mapping, "b": {Scope: "s", Epoch: 1<<53 - 1}},
	}
	topic := TopicConfig{Name: "orders", ReadQueues: 1, WriteQueues: 2, Perm: 7, FilterType: MultiTag, SysFlag: 3, Order: true, Attributes: map[string]string{"k": "v w"}}
	group := GroupConfig{
		Name: "g", ConsumeMessageOrderly: true, ConsumeTimeoutMinutes: 2, RetryQueues: 3, RetryMaxTimes: 4, BrokerID: 5, WhichBrokerWhenConsumeSlowly: 6, SysFlag: 7,
		RetryPolicy:   RetryPolicy{Type: RetryExponential, Exponential: &ExponentialRetry{1, 2, 3}, Customized: &CustomizedRetry{[]int64{4, 5}}},
		Subscriptions: []GroupSubscription{{Topic: "orders", ExpressionType: ExpressionSQL92, Expression: "a > 1", Version: 8}},
		Attributes:    map[string]string{"k": "v"},
	}
	bare := NewGroupConfig("h")
	bare.Subscriptions = []GroupSubscription{}
	version := DataVersion{Counter: 1, StateVersion: 2, Timestamp: 3}
	table := TopicTable{DataVersion: version, Topics: map[string]TopicConfig{"orders": topic}}
	offsets := NewOffsetTable(version, Offsets{"orders@g": {0: 1, 1: 1 << 40}, "orders@h": {}}, nil)
	detail := MappingDetail{mapping, map[int32][]MappingItem{2: {{1, 2, "a", 3, 4, 5, 6, 7}}}}
	return map[string]sample{
		"route":          {"TopicRouteData", fastjson.Compact, route},
		"route-standard": {"TopicRouteData", fastjson.Standard, route},
		"heartbeat": {"HeartbeatData", fastjson.Compact, &Heartbeat{
			ClientID: "h@1", Producers: []ProducerData{{"p"}}, Fingerprint: -5, WithoutSub: true,
			Consumers: []ConsumerData{{"g", ConsumePassively, Broadcasting, FromTimestamp, []SubscriptionData{subscription}, true}},
		}},
		"lock":          {"LockBatchRequestBody", fastjson.Compact, &LockRequest{"g", "h@1", []MessageQueue{queue}, true}},
		"check":         {"CheckClientRequestBody", fastjson.Compact, &CheckClientConfig{"h@1", "g", "n", &subscription}},
		"create-topics": {"CreateTopicListRequestBody", fastjson.Compact, &CreateTopicList{[]TopicConfig{topic}}},
		"create-groups": {"SubscriptionGroupList", fastjson.Compact, &GroupList{[]GroupConfig{group}}},
		"registration": {"RegisterBrokerBody", fastjson.Compact, &Registration{
			TopicAndMappingTable{table, version, map[string]MappingDetail{"orders": detail}, map[string]Mapping{"orders": mapping}}, []string{"h:4"},
		}},
		"consume-stats": {"ConsumeStats", fastjson.Compact, &ConsumeStats{map[MessageQueue]QueueProgress{queue: {1, 2, 3, 4}}, 12345678.5}},
		"topic-stats":   {"TopicStatsTable", fastjson.Compact, &TopicStats{map[MessageQueue]QueueStats{queue: {1, 2, 3}}, 0.0001234}},
		"topics-file":   {"TopicConfigSerializeWrapper", fastjson.Pretty, &table},
		"offsets-file":  {"ConsumerOffsetManager", fastjson.Pretty, &offsets},
		"groups-file": {"SubscriptionGroupWrapper", fastjson.Pretty, &GroupTable{
			DataVersion: version, Groups: map[string]GroupConfig{"g": group, "h": bare}, Forbidden: map[string]map[string]int32{"g": {"orders": 4}},
		}},
	}
}
