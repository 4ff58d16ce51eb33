package header

// TopicName is the header of requests 202, 215 and 351.
type TopicName struct{ Topic string }

func (h *TopicName) bind(b *binder) { need(b, "topic", &h.Topic) }

// CreateTopic is the header of request 17.
type CreateTopic struct {
	Topic        string
	DefaultTopic string
	ReadQueues   int32
	WriteQueues  int32
	Perm         int32
	FilterType   string // SINGLE_TAG or MULTI_TAG
	SysFlag      int32
	Order        bool
	Attributes   string // changes, as in +key=value,-key
}

func (h *CreateTopic) bind(b *binder) {
	need(b, "topic", &h.Topic)
	may(b, "defaultTopic", &h.DefaultTopic)
	need(b, "readQueueNums", &h.ReadQueues)
	need(b, "writeQueueNums", &h.WriteQueues)
	need(b, "perm", &h.Perm)
	need(b, "topicFilterType", &h.FilterType)
	may(b, "topicSysFlag", &h.SysFlag)
	may(b, "order", &h.Order)
	may(b, "attributes", &h.Attributes)
}

// Page asks for part of a table in name order. Without any field it asks for all.
type Page struct {
	Start       Optional[int32]
	Size        Optional[int32]
	DataVersion Optional[string] // as JSON; if the table has another, it starts again
}

// TopicPage is the header of request 21.
type TopicPage struct{ Page }

func (h *TopicPage) bind(b *binder) { h.bindAs(b, "topicSeq", "maxTopicNum") }

// GroupPage is the header of request 201.
type GroupPage struct{ Page }

func (h *GroupPage) bind(b *binder) { h.bindAs(b, "groupSeq", "maxGroupNum") }

func (h *Page) bindAs(b *binder, start, size string) {
	opt(b, start, &h.Start)
	opt(b, size, &h.Size)
	opt(b, "dataVersion", &h.DataVersion)
}

// TopicTotal is the header of the reply to 21.
type TopicTotal struct{ Total int32 }

func (h *TopicTotal) bind(b *binder) { may(b, "totalTopicNum", &h.Total) }

// GroupTotal is the header of the reply to 201.
type GroupTotal struct{ Total int32 }

func (h *GroupTotal) bind(b *binder) { may(b, "totalGroupNum", &h.Total) }

// GetGroup is the header of request 352.
type GetGroup struct{ Group string }

func (h *GetGroup) bind(b *binder) { need(b, "group", &h.Group) }

// DeleteGroup is the header of request 207.
type DeleteGroup struct {
	Group        string
	CleanOffsets bool
}

func (h *DeleteGroup) bind(b *binder) {
	need(b, "groupName", &h.Group)
	may(b, "cleanOffset", &h.CleanOffsets)
}

// ConsumeStats is the header of request 208.
type ConsumeStats struct {
	Group     string
	Topic     string
	TopicList string // separated by semicolons; it wins over Topic
}

func (h *ConsumeStats) bind(b *binder) {
	need(b, "consumerGroup", &h.Group)
	may(b, "topic", &h.Topic)
	may(b, "topicList", &h.TopicList)
}

// BrokerConfigReply is the header of the reply to 26.
type BrokerConfigReply struct {
	Version string // a data version, as JSON
}

func (h *BrokerConfigReply) bind(b *binder) { need(b, "version", &h.Version) }
