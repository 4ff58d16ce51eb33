//go:build conformance

package grpc

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

// born is the birth time of every raw message. A broker refuses to commit one that is too old.
var born = time.UnixMilli(time.Now().UnixMilli())

// rawMessage returns a normal message with the id of this number.
func rawMessage(topic string, number int) *pb.Message {
	return &pb.Message{Topic: named(topic), Body: fmt.Append(nil, "body ", number), SystemProperties: &pb.SystemProperties{
		MessageId: fmt.Sprintf("01%032X", number), MessageType: pb.MessageType_NORMAL, BodyEncoding: pb.Encoding_IDENTITY,
		BornHost: "localhost", BornTimestamp: timestamppb.New(born),
	}}
}

// The changes that make a normal message one of another kind.

func asItIs(*pb.Message) {}

func withEveryField(m *pb.Message) {
	m.UserProperties = map[string]string{"colour": "blue", "città": "東京"}
	p := m.SystemProperties
	p.Tag, p.Keys, p.TraceContext = new("tag"), []string{"key", "clé"}, new("00-trace-01")
}

func inGroup(group string) func(*pb.Message) {
	return func(m *pb.Message) {
		m.SystemProperties.MessageType, m.SystemProperties.MessageGroup = pb.MessageType_FIFO, &group
	}
}

func dueIn(wait time.Duration) func(*pb.Message) {
	return func(m *pb.Message) {
		m.SystemProperties.MessageType, m.SystemProperties.DeliveryTimestamp = pb.MessageType_DELAY, timestamppb.New(time.Now().Add(wait))
	}
}

func half(recovery time.Duration) func(*pb.Message) {
	return func(m *pb.Message) {
		m.SystemProperties.MessageType = pb.MessageType_TRANSACTION
		m.SystemProperties.OrphanedTransactionRecoveryDuration = durationpb.New(recovery)
	}
}

func gzipped(m *pb.Message) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(m.Body) // a buffer does not fail
	_ = w.Close()
	m.Body, m.SystemProperties.BodyEncoding = packed.Bytes(), pb.Encoding_GZIP
}

func withProperty(name, value string) func(*pb.Message) {
	return func(m *pb.Message) { m.UserProperties = map[string]string{name: value} }
}

func withSystem(change func(*pb.SystemProperties)) func(*pb.Message) {
	return func(m *pb.Message) { change(m.SystemProperties) }
}

func (s *session) send(messages ...*pb.Message) *pb.SendMessageResponse {
	return call(s, "SendMessage", &pb.SendMessageRequest{Messages: messages}, new(pb.SendMessageResponse))
}

// sendChanged sends one message to a new topic of one queue.
func (s *session) sendChanged(messageType string, change func(*pb.Message)) (topic string, response *pb.SendMessageResponse) {
	topic = s.newTopic(s.T, messageType, 1)
	m := rawMessage(topic, 1)
	change(m)
	return topic, s.send(m)
}

func (s *session) end(topic string, entry *pb.SendResultEntry, resolution pb.TransactionResolution) *pb.EndTransactionResponse {
	return call(s, "EndTransaction", &pb.EndTransactionRequest{
		Topic: named(topic), MessageId: entry.MessageId, TransactionId: entry.TransactionId,
		Resolution: resolution, Source: pb.TransactionSource_SOURCE_CLIENT,
	}, new(pb.EndTransactionResponse))
}

func (s *session) recall(topic, handle string) *pb.RecallMessageResponse {
	return call(s, "RecallMessage", &pb.RecallMessageRequest{Topic: named(topic), RecallHandle: handle}, new(pb.RecallMessageResponse))
}

func sendCases() []rawCase {
	stored := func(messageType string, change func(*pb.Message)) func(*session) {
		return func(s *session) {
			topic, response := s.sendChanged(messageType, change)
			s.note(succeed(s, response))
			s.noteRecords(topic, 1)
		}
	}
	judged := func(messageType string, change func(*pb.Message)) func(*session) {
		return func(s *session) {
			_, response := s.sendChanged(messageType, change)
			s.noteCode(response)
		}
	}
	tagged := func(tag string) func(*session) {
		return judged(normal, withSystem(func(p *pb.SystemProperties) { p.Tag = &tag }))
	}
	keyed := func(key string) func(*session) {
		return judged(normal, withSystem(func(p *pb.SystemProperties) { p.Keys = []string{key} }))
	}
	sized := func(size int) func(*session) {
		return judged(normal, func(m *pb.Message) { m.Body = make([]byte, size) })
	}
	withProperties := func(count int) func(*session) {
		return judged(normal, func(m *pb.Message) {
			m.UserProperties = map[string]string{}
			for i := range count {
				m.UserProperties[fmt.Sprint("p", i)] = "v"
			}
		})
	}
	ended := func(id string) func(*session) {
		return func(s *session) {
			entry := &pb.SendResultEntry{MessageId: id, TransactionId: id}
			s.noteCode(s.end(s.newTopic(s.T, transactional, 1), entry, pb.TransactionResolution_COMMIT))
		}
	}
	return []rawCase{
		{"send/bare", stored(normal, asItIs)},
		{"send/every-field", stored(normal, withEveryField)},
		{"send/fifo", stored(fifo, inGroup("orders"))},
		{"send/delay", stored(delayed, dueIn(3*time.Second))},
		{"send/delay-in-the-past", stored(delayed, dueIn(-10*time.Second))},
		{"send/gzip", stored(normal, gzipped)},
		{"send/attempt", stored(normal, withSystem(func(p *pb.SystemProperties) { p.DeliveryAttempt = new(int32(3)) }))},
		{"send/no-born-host", stored(normal, withSystem(func(p *pb.SystemProperties) { p.BornHost = "" }))},
		{"send/namespace", stored(normal, func(m *pb.Message) { m.Topic.ResourceNamespace = "space" })},
		{"send/queue-of-a-group", queuesOfGroups},
		{"send/batch", batchOf(asItIs, normal)},
		{"send/batch-of-one-group", batchOf(inGroup("orders"), fifo)},
		{"send/batch-of-two-topics", func(s *session) {
			s.noteCode(s.send(rawMessage(s.newTopic(s.T, normal, 1), 1), rawMessage(s.newTopic(s.T, normal, 1), 2)))
		}},
		{"send/nothing", func(s *session) { s.noteCode(s.send()) }},
		{"send/illegal-topic", func(s *session) { s.noteCode(s.send(rawMessage("a topic", 1))) }},
		{"send/system-topic", func(s *session) { s.noteCode(s.send(rawMessage("rmq_sys_wheel_timer", 1))) }},
		{"send/missing-topic", func(s *session) { s.noteCode(s.send(rawMessage(s.rig.unique("topic"), 1))) }},
		{"send/read-only-topic", func(s *session) { s.noteCode(s.send(rawMessage(s.topicWith(readOnly, 1, 1), 1))) }},
		{"send/no-id", judged(normal, withSystem(func(p *pb.SystemProperties) { p.MessageId = " " }))},
		{"send/empty-body", sized(0)},
		{"send/largest-body", sized(4 << 20)},
		{"send/too-large-body", sized(4<<20 + 1)},
		{"send/blank-tag", tagged(" ")},
		{"send/tag-with-a-bar", tagged("a|b")},
		{"send/tag-with-a-control", tagged("a\x01b")},
		{"send/blank-key", keyed(" ")},
		{"send/key-with-a-control", keyed("a\x02b")},
		{"send/longest-group", judged(fifo, inGroup(strings.Repeat("g", 63)))},
		{"send/too-long-group", judged(fifo, inGroup(strings.Repeat("g", 64)))},
		{"send/blank-group", judged(fifo, inGroup(" "))},
		{"send/group-with-a-control", judged(fifo, inGroup("a\x01b"))},
		{"send/reserved-property", judged(normal, withProperty("DELAY", "3"))},
		{"send/property-with-a-control", judged(normal, withProperty("name", "a\x02b"))},
		{"send/largest-property", judged(normal, withProperty("p", strings.Repeat("v", 16<<10-1)))},
		{"send/too-large-property", judged(normal, withProperty("p", strings.Repeat("v", 16<<10)))},
		{"send/most-properties", withProperties(128)},
		{"send/too-many-properties", withProperties(129)},
		{"send/normal-to-fifo", judged(fifo, asItIs)},
		{"send/fifo-to-normal", judged(normal, inGroup("orders"))},
		{"send/delay-to-normal", judged(normal, dueIn(time.Hour))},
		{"send/half-to-normal", judged(normal, half(time.Minute))},
		{"send/fifo-to-mixed", judged(mixed, inGroup("orders"))},
		{"send/fifo-to-untyped", judged(untyped, inGroup("orders"))},
		{"send/delay-of-two-days", judged(delayed, dueIn(48*time.Hour))},
		{"send/delay-of-a-year", judged(delayed, dueIn(365*24*time.Hour))},
		{"send/too-long-recovery", judged(transactional, half(2*time.Hour))},
		{"send/priority", judged(mixed, withSystem(func(p *pb.SystemProperties) { p.Priority = new(int32(1)) }))},
		{"send/lite", judged(mixed, withSystem(func(p *pb.SystemProperties) { p.LiteTopic = new("lite") }))},

		{"transaction/commit", func(s *session) {
			topic, response := s.sendChanged(transactional, half(30*time.Minute))
			s.note(s.end(topic, succeed(s, response).Entries[0], pb.TransactionResolution_COMMIT))
			s.noteRecords(topic, 1)
		}},
		{"transaction/blank-id", ended("")},
		{"transaction/unknown-id", ended("01000000000000000000000000000000FF")},

		{"recall/waiting", func(s *session) {
			topic, response := s.sendChanged(delayed, dueIn(time.Hour))
			s.note(s.recall(topic, succeed(s, response).Entries[0].RecallHandle))
		}},
		{"recall/other-topic", func(s *session) {
			_, response := s.sendChanged(delayed, dueIn(time.Hour))
			s.noteCode(s.recall(s.newTopic(s.T, delayed, 1), succeed(s, response).Entries[0].RecallHandle))
		}},
		{"recall/bad-handle", func(s *session) { s.noteCode(s.recall(s.newTopic(s.T, delayed, 1), "not a handle")) }},
		{"recall/normal-topic", func(s *session) {
			_, response := s.sendChanged(delayed, dueIn(time.Hour))
			s.noteCode(s.recall(s.newTopic(s.T, normal, 1), succeed(s, response).Entries[0].RecallHandle))
		}},
	}
}

// queuesOfGroups notes which message groups each queue gets. Another choice than Java's
// would reorder a group when its producer moves between the proxies.
func queuesOfGroups(s *session) {
	const queues = 7
	topic := s.newTopic(s.T, fifo, queues)
	for i := range 60 {
		m := rawMessage(topic, i)
		inGroup(fmt.Sprint([]string{"order ", "订单", "🚀", "a rather long name of a message group "}[i%4], i))(m)
		succeed(s, s.send(m))
	}
	eventually(s.T, "the records", func() error {
		s.transcript = nil
		count := 0
		for queue := range int32(queues) {
			for _, record := range s.records(s.T, topic, queue) {
				s.notef("%d: %s", queue, record.Properties.Get("__SHARDINGKEY"))
				count++
			}
		}
		if count < 60 {
			return fmt.Errorf("only %d", count)
		}
		return nil
	})
}

func batchOf(change func(*pb.Message), messageType string) func(*session) {
	return func(s *session) {
		topic := s.newTopic(s.T, messageType, 1)
		first, second := rawMessage(topic, 1), rawMessage(topic, 2)
		change(first)
		change(second)
		response := succeed(s, s.send(first, second))
		require.NotEmpty(s, response.Entries)
		for _, entry := range response.Entries {
			s.notef("%s at %d", entry.MessageId, entry.Offset)
		}
		s.noteRecords(topic, 2)
	}
}
