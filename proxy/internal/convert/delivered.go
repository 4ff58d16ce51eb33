package convert

// From a stored record to a consumer's message.

import (
	"crypto/md5"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/goddard-mq/goddard/internal/inflate"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// lastMilli ends the year 9999, after which an SDK refuses a timestamp.
const lastMilli = 253402300799999

func timestampOf(millis int64) *timestamppb.Timestamp {
	return timestamppb.New(time.UnixMilli(min(max(millis, 0), lastMilli)))
}

// Deliver returns a record as a message of a topic, without a receipt handle. The topic
// keeps its whole name, since an SDK acknowledges under the name that it was given.
// The body is the record's, or lasts until z is used again.
func Deliver(r *message.Record, topic string, z *inflate.Inflater) *messaging.Message {
	system := &messaging.SystemProperties{
		MessageType:   messaging.MessageType_NORMAL,
		BornTimestamp: timestampOf(r.BornTime), StoreTimestamp: timestampOf(r.StoreTime), StoreHost: r.StoreHost.String(),
		QueueId: r.Queue, QueueOffset: new(r.QueueOffset), DeliveryAttempt: new(r.ReconsumeTimes + 1),
	}
	m := &messaging.Message{Topic: &messaging.Resource{Name: topic}, SystemProperties: system}
	readProperties(r, m)
	if system.MessageId == "" {
		system.MessageId = message.OffsetID{Host: r.StoreHost, LogOffset: r.LogOffset}.String()
	}
	if system.BornHost == "" {
		system.BornHost = r.BornHost.Addr().String()
	}
	m.Body, system.BodyEncoding = deliveredBody(r, z)
	// MD5 is the one digest that all SDKs print alike.
	sum := md5.Sum(m.Body)
	system.BodyDigest = &messaging.Digest{Type: messaging.DigestType_MD5, Checksum: string(message.AppendHex(make([]byte, 0, 2*md5.Size), sum[:]))}
	return m
}

func readProperties(r *message.Record, m *messaging.Message) {
	system := m.SystemProperties
	var isHalf, isDelayed bool
	var deadTopic, deadID string
	// A remoting client may store any bytes, and protobuf carries only UTF-8.
	for pair := range strings.SplitSeq(strings.ToValidUTF8(string(r.Properties), "\uFFFD"), "\x02") {
		name, value, _ := strings.Cut(pair, "\x01")
		if name == "" || value == "" {
			continue
		}
		switch name {
		case message.PropUniqKey:
			system.MessageId = value
		case message.PropTags:
			system.Tag = new(value)
		case message.PropKeys:
			system.Keys = strings.FieldsFunc(value, func(r rune) bool { return r == ' ' })
		case propBornHost:
			system.BornHost = value
		case propMessageGroup:
			system.MessageGroup = new(value)
		case propTraceContext:
			system.TraceContext = new(value)
		case propDeadTopic:
			deadTopic = value
		case propDeadID:
			deadID = value
		case message.PropTransaction:
			isHalf = value == "true"
		case message.PropDelayLevel, message.PropTimerDeliverMs, message.PropTimerDelaySec, message.PropTimerDelayMs:
			isDelayed = true
			if millis, err := strconv.ParseInt(value, 10, 64); err == nil && name == message.PropTimerDeliverMs {
				system.DeliveryTimestamp = timestampOf(millis)
			} else if name != message.PropDelayLevel { // it was stored again when it fell due
				system.DeliveryTimestamp = system.StoreTimestamp
			}
		}
		if !isReserved(name) {
			if m.UserProperties == nil {
				m.UserProperties = map[string]string{}
			}
			m.UserProperties[name] = value
		}
	}
	switch {
	case isHalf:
		system.MessageType = messaging.MessageType_TRANSACTION
	case isDelayed:
		system.MessageType = messaging.MessageType_DELAY
	case system.MessageGroup != nil:
		system.MessageType = messaging.MessageType_FIFO
	}
	if deadTopic != "" && deadID != "" {
		system.DeadLetterQueue = &messaging.DeadLetterQueue{Topic: deadTopic, MessageId: deadID}
	}
}
