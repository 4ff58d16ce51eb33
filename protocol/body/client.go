package body

// ConsumeType is how a consumer gets its messages.
type ConsumeType string

// The consume types.
const (
	ConsumeActively  ConsumeType = "CONSUME_ACTIVELY"  // a pull consumer
	ConsumePassively ConsumeType = "CONSUME_PASSIVELY" // a push consumer
	ConsumePop       ConsumeType = "CONSUME_POP"
)

// Names implements fastjson.Enum.
func (ConsumeType) Names() []string {
	return []string{string(ConsumeActively), string(ConsumePassively), string(ConsumePop)}
}

// MessageModel is how a group's members share messages.
type MessageModel string

// The message models.
const (
	Broadcasting  MessageModel = "BROADCASTING"
	Clustering    MessageModel = "CLUSTERING"
	LiteSelective MessageModel = "LITE_SELECTIVE"
)

// Names implements fastjson.Enum.
func (MessageModel) Names() []string {
	return []string{string(Broadcasting), string(Clustering), string(LiteSelective)}
}

// ConsumeFromWhere is where a group with no stored offset starts. The Go client's
// "UNKNOWN" reads as "".
type ConsumeFromWhere string

// The starting points that Java has not deprecated.
const (
	FromLastOffset  ConsumeFromWhere = "CONSUME_FROM_LAST_OFFSET"
	FromFirstOffset ConsumeFromWhere = "CONSUME_FROM_FIRST_OFFSET"
	FromTimestamp   ConsumeFromWhere = "CONSUME_FROM_TIMESTAMP"
)

// Names implements fastjson.Enum.
func (ConsumeFromWhere) Names() []string {
	return []string{
		string(FromLastOffset), "CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST",
		"CONSUME_FROM_MIN_OFFSET", "CONSUME_FROM_MAX_OFFSET", string(FromFirstOffset), string(FromTimestamp),
	}
}

// The types of a subscription's expression. An empty one means ExpressionTag.
const (
	ExpressionTag   = "TAG"
	ExpressionSQL92 = "SQL92"
)

// SubscriptionData is a consumer's filter on one topic.
type SubscriptionData struct {
	Topic          string   `fastjson:"topic"`
	Expression     string   `fastjson:"subString"`
	ExpressionType string   `fastjson:"expressionType,omitzero"`
	Tags           []string `fastjson:"tagsSet"`
	// Codes are the hashes of the tags. The Go client's are wrong for tags that
	// are not ASCII.
	Codes []int32 `fastjson:"codeSet"`
	// Version is when the subscription was made: milliseconds from Java, and
	// nanoseconds from Go.
	Version         int64 `fastjson:"subVersion"`
	ClassFilterMode bool  `fastjson:"classFilterMode"`
}

// SetDefaults implements fastjson.Defaulter.
func (s *SubscriptionData) SetDefaults() { s.ExpressionType = ExpressionTag }

// Heartbeat is the body of HEART_BEAT.
type Heartbeat struct {
	ClientID    string         `fastjson:"clientID"`
	Producers   []ProducerData `fastjson:"producerDataSet"`
	Consumers   []ConsumerData `fastjson:"consumerDataSet"`
	Fingerprint int32          `fastjson:"heartbeatFingerprint"` // not 0 in version 2
	WithoutSub  bool           `fastjson:"withoutSub"`           // the subscriptions are as before, and left out
}

// ProducerData is a producer in a heartbeat.
type ProducerData struct {
	Group string `fastjson:"groupName"`
}

// ConsumerData is a consumer in a heartbeat.
type ConsumerData struct {
	Group            string             `fastjson:"groupName"`
	ConsumeType      ConsumeType        `fastjson:"consumeType,omitzero"`
	MessageModel     MessageModel       `fastjson:"messageModel,omitzero"`
	ConsumeFromWhere ConsumeFromWhere   `fastjson:"consumeFromWhere,omitzero"`
	Subscriptions    []SubscriptionData `fastjson:"subscriptionDataSet"`
	UnitMode         bool               `fastjson:"unitMode"`
}

// ConsumerList is the reply to GET_CONSUMER_LIST_BY_GROUP.
type ConsumerList struct {
	ClientIDs []string `fastjson:"consumerIdList"`
}

// CheckClientConfig is the body of CHECK_CLIENT_CONFIG.
type CheckClientConfig struct {
	ClientID     string            `fastjson:"clientId,omitzero"`
	Group        string            `fastjson:"group,omitzero"`
	Namespace    string            `fastjson:"namespace,omitzero"`
	Subscription *SubscriptionData `fastjson:"subscriptionData,omitzero"`
}

// LockRequest is the body of LOCK_BATCH_MQ and of UNLOCK_BATCH_MQ.
type LockRequest struct {
	Group          string         `fastjson:"consumerGroup"`
	ClientID       string         `fastjson:"clientId"`
	Queues         []MessageQueue `fastjson:"mqSet"`
	OnlyThisBroker bool           `fastjson:"onlyThisBroker"`
}

// LockReply is the reply to LOCK_BATCH_MQ.
type LockReply struct {
	Granted []MessageQueue `fastjson:"lockOKMQSet"`
}

// Connection is one client of a group.
type Connection struct {
	ClientID   string `fastjson:"clientId"`
	ClientAddr string `fastjson:"clientAddr"`
	Language   string `fastjson:"language,omitzero"` // as protocol.Language prints it
	Version    int32  `fastjson:"version"`
}

// ConsumerConnections is the reply to GET_CONSUMER_CONNECTION_LIST.
type ConsumerConnections struct {
	Connections      []Connection                `fastjson:"connectionSet"`
	Subscriptions    map[string]SubscriptionData `fastjson:"subscriptionTable"` // by topic
	ConsumeType      ConsumeType                 `fastjson:"consumeType,omitzero"`
	MessageModel     MessageModel                `fastjson:"messageModel,omitzero"`
	ConsumeFromWhere ConsumeFromWhere            `fastjson:"consumeFromWhere,omitzero"`
}

// ProducerConnections is the reply to GET_PRODUCER_CONNECTION_LIST.
type ProducerConnections struct {
	Connections []Connection `fastjson:"connectionSet"`
}
