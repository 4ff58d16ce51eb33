// Package body has the JSON bodies of RocketMQ's requests and replies, and the
// shapes of its config files. Package fastjson reads and writes them:
//
//	var beat body.Heartbeat
//	err := fastjson.Unmarshal(request.Body, &beat)
//
// A member that is absent takes Java's default, so what 4.x wrote reads as it does on
// 5.x. What is written has every member of 5.5.0, and 4.x skips those it doesn't
// know. The types that are kept in files have a field Unknown, which carries the
// members of later releases through unchanged.
package body

import "time"

// DataVersion names one state of a broker's table. Peers compare it only for equality.
type DataVersion struct {
	Counter      int64 `fastjson:"counter"`
	StateVersion int64 `fastjson:"stateVersion"` // the master's epoch; 0 without a controller
	Timestamp    int64 `fastjson:"timestamp"`    // in milliseconds
}

// Next returns the version that follows a change made at that time.
func (v DataVersion) Next(now time.Time) DataVersion {
	return DataVersion{Counter: v.Counter + 1, StateVersion: v.StateVersion, Timestamp: now.UnixMilli()}
}

// MessageQueue names one queue of a topic on one broker group.
type MessageQueue struct {
	Topic      string `fastjson:"topic"`
	BrokerName string `fastjson:"brokerName"`
	QueueID    int32  `fastjson:"queueId"`
}

// KVTable is a table of strings: a namespace of the name server's KV config, or a
// broker's runtime figures.
type KVTable struct {
	Table map[string]string `fastjson:"table"`
}

// KVConfig is the name server's kvConfig.json.
type KVConfig struct {
	Namespaces map[string]map[string]string `fastjson:"configTable"`
}

// OrderTopicNamespace is the KV namespace that maps a topic to "broker:queues;...".
const OrderTopicNamespace = "ORDER_TOPIC_CONFIG"
