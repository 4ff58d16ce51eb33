package body

// GroupNames is the reply to QUERY_TOPIC_CONSUME_BY_WHO.
type GroupNames struct {
	Groups []string `fastjson:"groupList"`
}

// GroupSubscriptionReply is the reply to QUERY_SUBSCRIPTION_BY_CONSUMER.
type GroupSubscriptionReply struct {
	Group        string            `fastjson:"group"`
	Topic        string            `fastjson:"topic"`
	Subscription *SubscriptionData `fastjson:"subscriptionData,omitzero"`
}

// GroupForbidden is the reply to UPDATE_AND_GET_GROUP_FORBIDDEN.
type GroupForbidden struct {
	Group    string `fastjson:"group"`
	Topic    string `fastjson:"topic"`
	Readable bool   `fastjson:"readable"`
}

// ConsumerStatus is a consumer's reply to GET_CONSUMER_STATUS_FROM_CLIENT, which
// fills Offsets, and the broker's to INVOKE_BROKER_TO_GET_CONSUMER_STATUS, which
// fills Members.
type ConsumerStatus struct {
	Offsets map[MessageQueue]int64            `fastjson:"messageQueueTable"`
	Members map[string]map[MessageQueue]int64 `fastjson:"consumerTable"` // by client id
}

// Producers is the reply to GET_ALL_PRODUCER_INFO.
type Producers struct {
	Groups map[string][]Producer `fastjson:"data"`
}

// Producer is one member of a producer group.
type Producer struct {
	ClientID string `fastjson:"clientId"`
	Addr     string `fastjson:"remoteIP"` // as Java prints a socket's: "/host:port"
	Language string `fastjson:"language"`
	Version  int32  `fastjson:"version"`
	LastSeen int64  `fastjson:"lastUpdateTimestamp"`
}

// TimeSpans is the reply to QUERY_CONSUME_TIME_SPAN.
type TimeSpans struct {
	Queues []TimeSpan `fastjson:"consumeTimeSpanSet"`
}

// TimeSpan holds the store times of a queue's first and last messages and of the
// last that a group consumed, each -1 if there is none, and again as text.
type TimeSpan struct {
	Queue        MessageQueue `fastjson:"messageQueue"`
	First        int64        `fastjson:"minTimeStamp"`
	Last         int64        `fastjson:"maxTimeStamp"`
	Consumed     int64        `fastjson:"consumeTimeStamp"`
	FirstText    string       `fastjson:"minTimeStampStr"`
	LastText     string       `fastjson:"maxTimeStampStr"`
	ConsumedText string       `fastjson:"consumeTimeStampStr"`
	Delay        int64        `fastjson:"delayTime"` // the age of the next message, in milliseconds
}

// CorrectionOffsets is the reply to QUERY_CORRECTION_OFFSET.
type CorrectionOffsets struct {
	Offsets map[int32]int64 `fastjson:"correctionOffsets"` // by queue
}

// BrokerConsumeStats is the reply to GET_BROKER_CONSUME_STATS.
type BrokerConsumeStats struct {
	BrokerAddr string `fastjson:"brokerAddr"`
	// Each map has one group, with an item for each of its topics.
	Groups   []map[string][]ConsumeStats `fastjson:"consumeStatsList"`
	Lag      int64                       `fastjson:"totalDiff"`
	InFlight int64                       `fastjson:"totalInflightDiff"`
}

// QueueEntries is the reply to QUERY_CONSUME_QUEUE.
type QueueEntries struct {
	MinOffset    int64             `fastjson:"minQueueIndex"`
	MaxOffset    int64             `fastjson:"maxQueueIndex"`
	Entries      []QueueEntry      `fastjson:"queueData"`
	Subscription *SubscriptionData `fastjson:"subscriptionData,omitzero"`
	Filter       string            `fastjson:"filterData,omitzero"`
}

// QueueEntry is an entry of a consume queue.
type QueueEntry struct {
	LogOffset int64 `fastjson:"physicOffset"`
	Size      int32 `fastjson:"physicSize"`
	TagsCode  int64 `fastjson:"tagsCode"`
	// Matched is the verdict of a filter's bitmap, which Goddard does not keep.
	Matched bool `fastjson:"eval"`
}
