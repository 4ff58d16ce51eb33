package header

// Bits of Pull.SysFlag.
const (
	PullCommits      = 1 << iota // CommitOffset is to be stored
	PullMayWait                  // the broker may hold the request until a message comes
	PullSubscribes               // Subscription applies, not the heartbeat's
	PullClassFilter              // from the days of filter servers
	PullLiteConsumer             // sent by a lite pull consumer
)

// Pull is the header of requests 11 and 361.
type Pull struct {
	Group          string
	Topic          string
	Queue          int32
	QueueOffset    int64
	MaxCount       int32
	SysFlag        int32
	CommitOffset   int64
	WaitMillis     int64
	Subscription   string
	SubVersion     int64
	ExpressionType string // empty means TAG
	MaxBytes       Optional[int32]
	LiteTopic      string
}

func (h *Pull) bind(b *binder) {
	need(b, "consumerGroup", &h.Group)
	need(b, "topic", &h.Topic)
	need(b, "queueId", &h.Queue)
	need(b, "queueOffset", &h.QueueOffset)
	need(b, "maxMsgNums", &h.MaxCount)
	may(b, "sysFlag", &h.SysFlag)
	if b.reading && h.SysFlag&PullCommits != 0 {
		need(b, "commitOffset", &h.CommitOffset) // a default would rewind the group
	} else {
		may(b, "commitOffset", &h.CommitOffset)
	}
	may(b, "suspendTimeoutMillis", &h.WaitMillis)
	may(b, "subscription", &h.Subscription)
	may(b, "subVersion", &h.SubVersion)
	may(b, "expressionType", &h.ExpressionType)
	opt(b, "maxMsgBytes", &h.MaxBytes)
	may(b, "liteTopic", &h.LiteTopic)
}

// PullReply is the header of the reply to a pull, with or without messages.
type PullReply struct {
	SuggestedBrokerID int64
	NextOffset        int64
	MinOffset         int64
	MaxOffset         int64 // one past the last message
	TopicSysFlag      int32
	GroupSysFlag      int32
}

func (h *PullReply) bind(b *binder) {
	need(b, "suggestWhichBrokerId", &h.SuggestedBrokerID)
	may(b, "groupSysFlag", &h.GroupSysFlag)
	need(b, "nextBeginOffset", &h.NextOffset)
	need(b, "maxOffset", &h.MaxOffset)
	need(b, "minOffset", &h.MinOffset)
	may(b, "topicSysFlag", &h.TopicSysFlag)
}

// PullRefusal is the header of a pull that lacked permission.
type PullRefusal struct{ ForbiddenType int32 }

// What a PullRefusal says was closed to reading.
const (
	BrokerForbidden = 1 + iota
	GroupForbidden
	TopicForbidden
	BroadcastForbidden
	SubscriptionForbidden
)

func (h *PullRefusal) bind(b *binder) { need(b, "forbiddenType", &h.ForbiddenType) }
