package body

import "github.com/goddard-mq/goddard/protocol/fastjson"

// GroupConfig is a consumer group's settings on one broker: the body of
// UPDATE_AND_CREATE_SUBSCRIPTIONGROUP and the reply to GET_SUBSCRIPTIONGROUP_CONFIG.
type GroupConfig struct {
	Name                         string              `fastjson:"groupName,omitzero"`
	ConsumeEnable                bool                `fastjson:"consumeEnable"`
	ConsumeFromMinEnable         bool                `fastjson:"consumeFromMinEnable"`
	ConsumeBroadcastEnable       bool                `fastjson:"consumeBroadcastEnable"`
	ConsumeMessageOrderly        bool                `fastjson:"consumeMessageOrderly"`
	ConsumeTimeoutMinutes        int32               `fastjson:"consumeTimeoutMinute"`
	RetryQueues                  int32               `fastjson:"retryQueueNums"`
	RetryMaxTimes                int32               `fastjson:"retryMaxTimes"`
	RetryPolicy                  RetryPolicy         `fastjson:"groupRetryPolicy"`
	BrokerID                     int64               `fastjson:"brokerId"`
	WhichBrokerWhenConsumeSlowly int64               `fastjson:"whichBrokerWhenConsumeSlowly"`
	NotifyConsumerIDsChanged     bool                `fastjson:"notifyConsumerIdsChangedEnable"`
	SysFlag                      int32               `fastjson:"groupSysFlag"`
	Subscriptions                []GroupSubscription `fastjson:"subscriptionDataSet,omitzero"`
	Attributes                   map[string]string   `fastjson:"attributes"`
	Unknown                      []fastjson.Member   `fastjson:",unknown"`
}

// NewGroupConfig returns a group with Java's defaults.
func NewGroupConfig(name string) GroupConfig {
	return GroupConfig{
		Name:                         name,
		ConsumeEnable:                true,
		ConsumeFromMinEnable:         true,
		ConsumeBroadcastEnable:       true,
		ConsumeTimeoutMinutes:        15,
		RetryQueues:                  1,
		RetryMaxTimes:                16,
		RetryPolicy:                  RetryPolicy{Type: RetryCustomized},
		BrokerID:                     MasterID,
		WhichBrokerWhenConsumeSlowly: 1,
		NotifyConsumerIDsChanged:     true,
	}
}

// SetDefaults implements [fastjson.Defaulter].
func (g *GroupConfig) SetDefaults() { *g = NewGroupConfig("") }

// GroupSubscription is a subscription that is kept with its group.
type GroupSubscription struct {
	Topic          string `fastjson:"topic,omitzero"`
	ExpressionType string `fastjson:"expressionType,omitzero"`
	Expression     string `fastjson:"expression,omitzero"`
	Version        int64  `fastjson:"version"`
}

// RetryType says which part of a RetryPolicy applies.
type RetryType string

// The retry types.
const (
	RetryExponential RetryType = "EXPONENTIAL"
	RetryCustomized  RetryType = "CUSTOMIZED"
)

// Names implements [fastjson.Enum].
func (RetryType) Names() []string {
	return []string{string(RetryExponential), string(RetryCustomized)}
}

// RetryPolicy is how long a group's failed messages wait. If the part that Type
// names is nil, the delay levels apply.
type RetryPolicy struct {
	Type        RetryType         `fastjson:"type,omitzero"`
	Exponential *ExponentialRetry `fastjson:"exponentialRetryPolicy,omitzero"`
	Customized  *CustomizedRetry  `fastjson:"customizedRetryPolicy,omitzero"`
	Unknown     []fastjson.Member `fastjson:",unknown"`
}

// SetDefaults implements [fastjson.Defaulter].
func (p *RetryPolicy) SetDefaults() { p.Type = RetryCustomized }

// ExponentialRetry is a wait that grows with each failure, in milliseconds.
type ExponentialRetry struct {
	Initial    int64 `fastjson:"initial"`
	Max        int64 `fastjson:"max"`
	Multiplier int64 `fastjson:"multiplier"`
}

// SetDefaults implements [fastjson.Defaulter].
func (e *ExponentialRetry) SetDefaults() { *e = ExponentialRetry{5000, 7_200_000, 2} }

// CustomizedRetry lists each wait, in milliseconds.
type CustomizedRetry struct {
	Next []int64 `fastjson:"next,inline"`
}

// SetDefaults implements [fastjson.Defaulter]. The waits are the default delay levels.
func (c *CustomizedRetry) SetDefaults() {
	const s, m = 1000, 60_000
	c.Next = []int64{s, 5 * s, 10 * s, 30 * s, m, 2 * m, 3 * m, 4 * m, 5 * m, 6 * m, 7 * m, 8 * m, 9 * m, 10 * m, 20 * m, 30 * m, 60 * m, 120 * m}
}

// GroupTable is subscriptionGroup.json and the reply to
// GET_ALL_SUBSCRIPTIONGROUP_CONFIG.
type GroupTable struct {
	DataVersion DataVersion            `fastjson:"dataVersion"`
	Groups      map[string]GroupConfig `fastjson:"subscriptionGroupTable"`
	// Forbidden holds, by group and then topic, the Perm bits that are denied.
	Forbidden map[string]map[string]int32 `fastjson:"forbiddenTable"`
	Unknown   []fastjson.Member           `fastjson:",unknown"`
}

// GroupList is the body of UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST.
type GroupList struct {
	Groups []GroupConfig `fastjson:"groupConfigList"`
}
