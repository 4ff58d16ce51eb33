package body

import "github.com/goddard-mq/goddard/protocol/fastjson"

// Perm is what a topic or a broker allows.
type Perm int32

// The bits of a Perm.
const (
	PermInherit  Perm = 1 // new topics may be made from this one
	PermWrite    Perm = 2
	PermRead     Perm = 4
	PermPriority Perm = 8

	PermReadWrite = PermRead | PermWrite
)

// Has reports whether all of the bits are set.
func (p Perm) Has(bits Perm) bool { return p&bits == bits }

// Valid reports whether Java lets an administrator give p to a topic.
func (p Perm) Valid() bool { return p >= 0 && p < PermPriority }

// String returns p as mqadmin prints it, as in "RW-".
func (p Perm) String() string {
	text := []byte("---")
	for i, bit := range []Perm{PermRead, PermWrite, PermInherit} {
		if p.Has(bit) {
			text[i] = "RWX"[i]
		}
	}
	return string(text)
}

// The bits of a topic's SysFlag.
const (
	TopicUnit    = 1
	TopicUnitSub = 2
)

// FilterType is how many tags a topic's messages have.
type FilterType string

// The filter types.
const (
	SingleTag FilterType = "SINGLE_TAG"
	MultiTag  FilterType = "MULTI_TAG"
)

// Names implements [fastjson.Enum].
func (FilterType) Names() []string { return []string{string(SingleTag), string(MultiTag)} }

// TopicConfig is a topic's settings on one broker.
type TopicConfig struct {
	Name        string            `fastjson:"topicName,omitzero"`
	ReadQueues  int32             `fastjson:"readQueueNums"`
	WriteQueues int32             `fastjson:"writeQueueNums"`
	Perm        Perm              `fastjson:"perm"`
	FilterType  FilterType        `fastjson:"topicFilterType,omitzero"`
	SysFlag     int32             `fastjson:"topicSysFlag"`
	Order       bool              `fastjson:"order"`
	Attributes  map[string]string `fastjson:"attributes"`
	Unknown     []fastjson.Member `fastjson:",unknown"`
}

// NewTopicConfig returns a topic with as many queues to read as to write.
func NewTopicConfig(name string, queues int32, perm Perm) TopicConfig {
	return TopicConfig{Name: name, ReadQueues: queues, WriteQueues: queues, Perm: perm, FilterType: SingleTag}
}

// SetDefaults implements [fastjson.Defaulter].
func (t *TopicConfig) SetDefaults() { *t = NewTopicConfig("", 16, PermReadWrite) }

// TopicTable is topics.json. With the mappings of static topics it is a
// [TopicAndMappingTable].
type TopicTable struct {
	DataVersion DataVersion            `fastjson:"dataVersion"`
	Topics      map[string]TopicConfig `fastjson:"topicConfigTable"`
	Unknown     []fastjson.Member      `fastjson:",unknown"`
}

// TopicAndMappingTable is the reply to GET_ALL_TOPIC_CONFIG and the heart of a
// [Registration]. 4.x sends only the TopicTable.
type TopicAndMappingTable struct {
	TopicTable
	MappingDataVersion DataVersion              `fastjson:"mappingDataVersion"`
	MappingDetails     map[string]MappingDetail `fastjson:"topicQueueMappingDetailMap"` // by topic
	Mappings           map[string]Mapping       `fastjson:"topicQueueMappingInfoMap"`   // by topic
}

// TopicConfigAndMapping is the reply to GET_TOPIC_CONFIG.
type TopicConfigAndMapping struct {
	TopicConfig
	MappingDetail *MappingDetail `fastjson:"mappingDetail,omitzero"`
}

// TopicList is the reply to each request for a list of topics.
type TopicList struct {
	Topics     []string `fastjson:"topicList"`
	BrokerAddr string   `fastjson:"brokerAddr,omitzero"`
}

// CreateTopicList is the body of UPDATE_AND_CREATE_TOPIC_LIST.
type CreateTopicList struct {
	Topics []TopicConfig `fastjson:"topicConfigList"`
}

// Mapping says which of a static topic's logical queues one broker group holds.
type Mapping struct {
	Topic       string          `fastjson:"topic,omitzero"`
	Scope       string          `fastjson:"scope,omitzero"`
	TotalQueues int32           `fastjson:"totalQueues"`
	BrokerName  string          `fastjson:"bname,omitzero"`
	Epoch       int64           `fastjson:"epoch"`
	Dirty       bool            `fastjson:"dirty"`
	QueueIDs    map[int32]int32 `fastjson:"currIdMap"` // physical by logical
}

// SetDefaults implements [fastjson.Defaulter].
func (m *Mapping) SetDefaults() { m.Scope = "__global__" }

// MappingDetail is a Mapping with the history of each logical queue.
type MappingDetail struct {
	Mapping
	HostedQueues map[int32][]MappingItem `fastjson:"hostedQueues"`
}

// MappingItem is the stretch of a logical queue that one physical queue holds.
type MappingItem struct {
	Generation  int32  `fastjson:"gen"`
	QueueID     int32  `fastjson:"queueId"`
	BrokerName  string `fastjson:"bname,omitzero"`
	LogicOffset int64  `fastjson:"logicOffset"`
	StartOffset int64  `fastjson:"startOffset"`
	EndOffset   int64  `fastjson:"endOffset"`
	TimeOfStart int64  `fastjson:"timeOfStart"`
	TimeOfEnd   int64  `fastjson:"timeOfEnd"`
}

// SetDefaults implements [fastjson.Defaulter].
func (m *MappingItem) SetDefaults() { m.EndOffset, m.TimeOfStart, m.TimeOfEnd = -1, -1, -1 }
