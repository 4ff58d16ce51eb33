package header

import (
	"strconv"

	"github.com/goddard-mq/goddard/protocol"
)

// Send is the header of a send, in either form: code 10 spells its fields out,
// and 310 and 320 use a letter for each. It is on the hot path, so its text
// points into the frame and Scan allocates nothing.
type Send struct {
	ProducerGroup     []byte
	Topic             []byte
	DefaultTopic      []byte // the template of a topic that is created by this send
	DefaultQueues     int32
	Queue             int32 // negative leaves the choice to the broker
	SysFlag           int32
	BornTime          int64
	Flag              int32
	Properties        []byte
	ReconsumeTimes    int32
	UnitMode          bool
	MaxReconsumeTimes Optional[int32]
	Batch             bool
	BrokerName        []byte
}

// sendNames are the long names of the fields 'a' to 'n'.
var sendNames = [...]string{
	"producerGroup", "topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag", "bornTimestamp",
	"flag", "properties", "reconsumeTimes", "unitMode", "maxReconsumeTimes", "batch", "bname",
}

func spelledOut(code protocol.Code) bool {
	return code == protocol.SendMessage || code == protocol.SendReplyMessage
}

// letter returns the short name of a send's field, or 0 for another field.
func letter(key []byte, long bool) byte {
	if !long {
		if len(key) == 1 {
			return key[0]
		}
		return 0
	}
	for i, name := range sendNames {
		if string(key) == name {
			return 'a' + byte(i)
		}
	}
	return 0
}

// Scan reads the header of a request whose code is one of the sends.
func (h *Send) Scan(code protocol.Code, fields protocol.Fields) error {
	*h = Send{}
	var b binder
	var hasTopic, hasQueue bool
	long := spelledOut(code)
	for _, f := range fields {
		switch letter(f.Key, long) {
		case 'a':
			h.ProducerGroup = f.Value
		case 'b':
			h.Topic, hasTopic = f.Value, true
		case 'c':
			h.DefaultTopic = f.Value
		case 'd':
			h.DefaultQueues = b.int32("defaultTopicQueueNums (d)", f.Value)
		case 'e':
			h.Queue, hasQueue = b.int32("queueId (e)", f.Value), true
		case 'f':
			h.SysFlag = b.int32("sysFlag (f)", f.Value)
		case 'g':
			h.BornTime = b.int64("bornTimestamp (g)", f.Value)
		case 'h':
			h.Flag = b.int32("flag (h)", f.Value)
		case 'i':
			h.Properties = f.Value
		case 'j':
			h.ReconsumeTimes = b.int32("reconsumeTimes (j)", f.Value)
		case 'k':
			h.UnitMode = b.boolean("unitMode (k)", f.Value)
		case 'l':
			h.MaxReconsumeTimes = Some(b.int32("maxReconsumeTimes (l)", f.Value))
		case 'm':
			h.Batch = b.boolean("batch (m)", f.Value)
		case 'n':
			h.BrokerName = f.Value
		}
	}
	switch {
	case !hasTopic:
		return missing("topic (b)")
	case !hasQueue:
		return missing("queueId (e)")
	}
	return b.err
}

// Fields returns the header in the form that code uses.
func (h *Send) Fields(code protocol.Code) protocol.Fields {
	number := func(n int64) []byte { return strconv.AppendInt(nil, n, 10) }
	var maxReconsumeTimes []byte
	if h.MaxReconsumeTimes.Set {
		maxReconsumeTimes = number(int64(h.MaxReconsumeTimes.Value))
	}
	fields := make(protocol.Fields, 0, len(sendNames))
	for i, value := range [len(sendNames)][]byte{
		h.ProducerGroup, h.Topic, h.DefaultTopic, number(int64(h.DefaultQueues)), number(int64(h.Queue)),
		number(int64(h.SysFlag)), number(h.BornTime), number(int64(h.Flag)), h.Properties,
		number(int64(h.ReconsumeTimes)), strconv.AppendBool(nil, h.UnitMode), maxReconsumeTimes,
		strconv.AppendBool(nil, h.Batch), h.BrokerName,
	} {
		key := []byte{'a' + byte(i)}
		if spelledOut(code) {
			key = []byte(sendNames[i])
		}
		if value != nil {
			fields = append(fields, protocol.Field{Key: key, Value: value})
		}
	}
	return fields
}

// SendReply is the header of the reply to a send that was stored.
type SendReply struct {
	MessageID     string // offset ids, joined by commas for a batch
	Queue         int32
	QueueOffset   int64
	TransactionID string
	Region        string
	TraceOn       bool
}

func (h *SendReply) bind(b *binder) {
	need(b, "queueId", &h.Queue)
	may(b, "transactionId", &h.TransactionID)
	need(b, "msgId", &h.MessageID)
	may(b, "TRACE_ON", &h.TraceOn)
	may(b, "MSG_REGION", &h.Region)
	need(b, "queueOffset", &h.QueueOffset)
}
