package body

import "github.com/goddard-mq/goddard/protocol/fastjson"

// RequestMode is how a consumer that the broker assigns queues to reads them.
type RequestMode string

// The request modes.
const (
	ModePull RequestMode = "PULL"
	ModePop  RequestMode = "POP"
)

// Names implements fastjson.Enum.
func (RequestMode) Names() []string { return []string{string(ModePull), string(ModePop)} }

// ModeSetting is the body of SET_MESSAGE_REQUEST_MODE.
type ModeSetting struct {
	Topic string      `fastjson:"topic"`
	Group string      `fastjson:"consumerGroup"`
	Mode  RequestMode `fastjson:"mode"`
	// Share is how many other members' queues each member also pops. Unless it is
	// positive, each pops them all.
	Share   int32             `fastjson:"popShareQueueNum"`
	Unknown []fastjson.Member `fastjson:",unknown"`
}

// SetDefaults gives the values of members that a text leaves out.
func (s *ModeSetting) SetDefaults() { s.Mode = ModePull }

// ModeTable is messageRequestMode.json, and the reply to GET_ALL_MESSAGE_REQUEST_MODE.
type ModeTable struct {
	Modes   map[string]map[string]ModeSetting `fastjson:"messageRequestModeMap"` // by topic and group
	Unknown []fastjson.Member                 `fastjson:",unknown"`
}

// AssignmentQuery is the body of QUERY_ASSIGNMENT.
type AssignmentQuery struct {
	Topic        string       `fastjson:"topic"`
	Group        string       `fastjson:"consumerGroup"`
	ClientID     string       `fastjson:"clientId"`
	Strategy     string       `fastjson:"strategyName"`
	MessageModel MessageModel `fastjson:"messageModel,omitzero"`
}

// Assignments is the reply to QUERY_ASSIGNMENT. A nil list, unlike an empty one,
// tells the client to keep what it has.
type Assignments struct {
	List []Assignment `fastjson:"messageQueueAssignments,omitzero"`
}

// Assignment is a queue to read. The id -1 stands for all of a broker's.
type Assignment struct {
	Queue MessageQueue `fastjson:"messageQueue"`
	Mode  RequestMode  `fastjson:"mode"`
}

// BatchAcks is the body of BATCH_ACK_MESSAGE.
type BatchAcks struct {
	BrokerName string     `fastjson:"brokerName"`
	Acks       []BatchAck `fastjson:"acks"`
}

// BatchAck acknowledges messages that one pop took from one queue.
type BatchAck struct {
	Group           string `fastjson:"c"`
	Topic           string `fastjson:"t"`
	Retry           string `fastjson:"r"` // 0 for the topic itself, and 1 or 2 for a spelling of its retry topic
	Start           int64  `fastjson:"so"`
	Queue           int32  `fastjson:"q"`
	ReviveQueue     int32  `fastjson:"rq"`
	PopTime         int64  `fastjson:"pt"`
	InvisibleMillis int64  `fastjson:"it"`
	// Bits is base64. Bit i, from the low end of the first byte, is offset Start + i.
	Bits string `fastjson:"b"`
}
