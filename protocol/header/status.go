package header

// GroupTopic is the header of requests 221, 303 and 345.
type GroupTopic struct{ Group, Topic string }

func (h *GroupTopic) bind(b *binder) {
	need(b, "group", &h.Group)
	need(b, "topic", &h.Topic)
}

// ConsumerStatus is the header of request 223.
type ConsumerStatus struct {
	GroupTopic
	ClientID string // empty for every member
}

func (h *ConsumerStatus) bind(b *binder) {
	h.GroupTopic.bind(b)
	may(b, "clientAddr", &h.ClientID)
}

// ForbidGroup is the header of request 353.
type ForbidGroup struct {
	GroupTopic
	Readable Optional[bool] // absent only to ask
}

func (h *ForbidGroup) bind(b *binder) {
	h.GroupTopic.bind(b)
	opt(b, "readable", &h.Readable)
}

// Member is the header of request 307, less what only the consumer reads.
type Member struct{ Group, ClientID string }

func (h *Member) bind(b *binder) {
	need(b, "consumerGroup", &h.Group)
	need(b, "clientId", &h.ClientID)
}

// ConsumeDirectly is the header of request 309.
type ConsumeDirectly struct {
	Member
	OffsetID string
	Topic    string
}

func (h *ConsumeDirectly) bind(b *binder) {
	h.Member.bind(b)
	need(b, "msgId", &h.OffsetID)
	may(b, "topic", &h.Topic)
}

// CorrectionOffsets is the header of request 308.
type CorrectionOffsets struct {
	Topic        string
	CompareGroup string
	LeaveOut     string // groups, separated by commas
}

func (h *CorrectionOffsets) bind(b *binder) {
	need(b, "topic", &h.Topic)
	need(b, "compareGroup", &h.CompareGroup)
	may(b, "filterGroups", &h.LeaveOut)
}

// CloneOffsets is the header of request 314.
type CloneOffsets struct {
	From, To string // groups
	Topic    string // empty for every topic
	// Offline takes the topics that From's members no longer subscribe to as well.
	Offline bool
}

func (h *CloneOffsets) bind(b *binder) {
	need(b, "srcGroup", &h.From)
	need(b, "destGroup", &h.To)
	may(b, "topic", &h.Topic)
	may(b, "offline", &h.Offline)
}

// BrokerConsumeStats is the header of request 317.
type BrokerConsumeStats struct{ OrderTopicsOnly bool }

func (h *BrokerConsumeStats) bind(b *binder) { may(b, "isOrder", &h.OrderTopicsOnly) }

// QueueEntries is the header of request 321.
type QueueEntries struct {
	Queue
	From  int64
	Count int32
	Group Optional[string] // whose subscription to show
}

func (h *QueueEntries) bind(b *binder) {
	h.Queue.bind(b)
	may(b, "index", &h.From)
	may(b, "count", &h.Count)
	opt(b, "consumerGroup", &h.Group)
}
