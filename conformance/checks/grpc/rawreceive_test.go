//go:build conformance

package grpc

import (
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/goddard-mq/goddard/protocol/body"
	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

// A subscription is a simple consumer's group and topic.
type subscription struct {
	*session
	topic, group string
}

// subscribe registers the session as a consumer of a topic.
func (s *session) subscribe(topic, group string) subscription {
	s.register(s.consumerSettings(pb.ClientType_SIMPLE_CONSUMER, topic, group))
	return subscription{s, topic, group}
}

// subscribeTo has a new group subscribe to a new topic, which holds so many normal messages.
func (s *session) subscribeTo(count int) subscription {
	topic := s.newTopic(s.T, normal, 1)
	for i := range count {
		succeed(s, s.send(rawMessage(topic, i)))
	}
	eventually(s.T, "the records", func() error {
		if len(s.records(s.T, topic, 0)) < count {
			return errors.New("too few")
		}
		return nil
	})
	return s.subscribe(topic, s.newGroup(s.T, policy{}))
}

func (s subscription) request() *pb.ReceiveMessageRequest {
	return &pb.ReceiveMessageRequest{
		Group: named(s.group), FilterExpression: everything(), BatchSize: 16,
		MessageQueue:      &pb.MessageQueue{Topic: named(s.topic), Id: -1, Broker: &pb.Broker{Name: "broker-a", Endpoints: s.endpoints()}},
		InvisibleDuration: durationpb.New(forLong), LongPollingTimeout: durationpb.New(2 * time.Second),
	}
}

// await repeats a receive until it has messages, and returns all of its stream.
func (s subscription) await(request *pb.ReceiveMessageRequest) (parts []*pb.ReceiveMessageResponse) {
	s.Helper()
	eventually(s.T, "a message", func() error {
		if parts = s.receive(s.deadline(), request); parts[0].GetStatus().GetCode() == pb.Code_MESSAGE_NOT_FOUND {
			return errors.New("none")
		}
		return nil
	})
	succeed(s.session, parts[0])
	return parts
}

// take returns the first message of a receive, as an ack names it.
func (s subscription) take() *pb.AckMessageEntry { return entryOf(s.await(s.request())) }

func entryOf(parts []*pb.ReceiveMessageResponse) *pb.AckMessageEntry {
	p := parts[1].GetMessage().GetSystemProperties()
	return &pb.AckMessageEntry{MessageId: p.GetMessageId(), ReceiptHandle: p.GetReceiptHandle()}
}

func (s subscription) noteAll(parts []*pb.ReceiveMessageResponse) {
	for _, part := range parts {
		s.note(part)
	}
}

func (s subscription) ack(entries ...*pb.AckMessageEntry) *pb.AckMessageResponse {
	return call(s.session, "AckMessage", &pb.AckMessageRequest{Group: named(s.group), Topic: named(s.topic), Entries: entries}, new(pb.AckMessageResponse))
}

func (s subscription) change(entry *pb.AckMessageEntry, invisible time.Duration) *pb.ChangeInvisibleDurationResponse {
	return call(s.session, "ChangeInvisibleDuration", &pb.ChangeInvisibleDurationRequest{
		Group: named(s.group), Topic: named(s.topic), MessageId: entry.MessageId, ReceiptHandle: entry.ReceiptHandle, InvisibleDuration: durationpb.New(invisible),
	}, new(pb.ChangeInvisibleDurationResponse))
}

func (s subscription) bury(entry *pb.AckMessageEntry) *pb.ForwardMessageToDeadLetterQueueResponse {
	return call(s.session, "ForwardMessageToDeadLetterQueue", &pb.ForwardMessageToDeadLetterQueueRequest{
		Group: named(s.group), Topic: named(s.topic), MessageId: entry.MessageId, ReceiptHandle: entry.ReceiptHandle, DeliveryAttempt: 1, MaxDeliveryAttempts: 1,
	}, new(pb.ForwardMessageToDeadLetterQueueResponse))
}

func badHandle() *pb.AckMessageEntry {
	return &pb.AckMessageEntry{MessageId: "id", ReceiptHandle: "not a handle"}
}

// expired returns an entry whose invisible time ended long ago.
func expired() *pb.AckMessageEntry {
	return &pb.AckMessageEntry{MessageId: "id", ReceiptHandle: pb.Handle{PopTime: 1_700_000_000_000, InvisibleMillis: 1000, Broker: "broker-a"}.String()}
}

func receiveCases() []rawCase {
	delivered := func(messageType string, change func(*pb.Message)) func(*session) {
		return func(s *session) {
			topic, response := s.sendChanged(messageType, change)
			entry := succeed(s, response).Entries[0]
			if messageType == transactional {
				succeed(s, s.end(topic, entry, pb.TransactionResolution_COMMIT))
			}
			sub := s.subscribe(topic, s.newGroup(s.T, policy{ordered: messageType == fifo}))
			sub.noteAll(sub.await(sub.request()))
		}
	}
	judged := func(change func(*pb.ReceiveMessageRequest)) func(*session) {
		return func(s *session) {
			request := s.subscribeTo(1).request()
			change(request)
			s.noteCode(s.receive(s.deadline(), request)[0])
		}
	}
	invisibleFor := func(d time.Duration) func(*session) {
		return judged(func(r *pb.ReceiveMessageRequest) { r.InvisibleDuration = durationpb.New(d) })
	}
	filtered := func(kind pb.FilterType, expression string) func(*session) {
		return judged(func(r *pb.ReceiveMessageRequest) {
			r.FilterExpression = &pb.FilterExpression{Type: kind, Expression: expression}
		})
	}
	holding := func(run func(subscription)) func(*session) { return func(s *session) { run(s.subscribeTo(1)) } }
	return []rawCase{
		{"receive/bare", delivered(normal, asItIs)},
		{"receive/every-field", delivered(normal, withEveryField)},
		{"receive/fifo", delivered(fifo, inGroup("orders"))},
		{"receive/delay", delivered(delayed, dueIn(3*time.Second))},
		{"receive/transaction", delivered(transactional, half(30*time.Minute))},
		{"receive/gzip", delivered(normal, gzipped)},
		{"receive/nothing", func(s *session) {
			sub := s.subscribeTo(0)
			sub.noteAll(s.receive(s.deadline(), sub.request()))
		}},
		{"receive/auto-renew", holding(func(s subscription) {
			request := s.request()
			request.AutoRenew, request.InvisibleDuration = true, nil
			s.noteAll(s.await(request))
		})},
		{"receive/again", holding(func(s subscription) {
			s.note(s.change(s.take(), time.Second))
			s.noteAll(s.await(s.request()))
		})},
		{"receive/large-batch", func(s *session) {
			sub := s.subscribeTo(40)
			request := sub.request()
			request.BatchSize = 100
			s.notef("%d parts", len(sub.await(request)))
		}},
		{"receive/batch-of-none", judged(func(r *pb.ReceiveMessageRequest) { r.BatchSize = 0 })},
		{"receive/too-short-invisible", invisibleFor(999 * time.Millisecond)},
		{"receive/longest-invisible", invisibleFor(12 * time.Hour)},
		{"receive/too-long-invisible", invisibleFor(12*time.Hour + time.Second)},
		{"receive/no-filter", judged(func(r *pb.ReceiveMessageRequest) { r.FilterExpression = nil })},
		{"receive/bad-tags", filtered(pb.FilterType_TAG, "||")},
		{"receive/bad-sql", filtered(pb.FilterType_SQL, "price >")},
		{"receive/illegal-group", judged(func(r *pb.ReceiveMessageRequest) { r.Group = named("a group") })},
		{"receive/illegal-topic", judged(func(r *pb.ReceiveMessageRequest) { r.MessageQueue.Topic = named("a topic") })},
		{"receive/missing-topic", judged(func(r *pb.ReceiveMessageRequest) { r.MessageQueue.Topic.Name += "-missing" })},
		{"receive/unknown-broker", judged(func(r *pb.ReceiveMessageRequest) { r.MessageQueue.Broker.Name = "broker-z" })},
		{"receive/disabled-group", func(s *session) {
			group := body.NewGroupConfig(s.rig.unique("group"))
			group.ConsumeEnable = false
			s.putGroup(s.T, group)
			s.noteCode(s.receive(s.deadline(), s.subscribe(s.newTopic(s.T, normal, 1), group.Name).request())[0])
		}},
		{"receive/no-settings", holding(func(s subscription) {
			s.clientID = s.rig.unique("client")
			s.noteCode(s.receive(s.deadline(), s.request())[0])
		})},
		{"receive/no-deadline", holding(func(s subscription) { s.noteCode(s.receive(s.withMetadata(s.Context()), s.request())[0]) })},

		{"ack/twice", holding(func(s subscription) {
			entry := s.take()
			s.note(s.ack(entry))
			s.note(s.ack(entry))
		})},
		{"ack/nothing", holding(func(s subscription) { s.note(s.ack()) })},
		{"ack/bad-handle", holding(func(s subscription) { s.note(s.ack(badHandle())) })},
		{"ack/expired", holding(func(s subscription) { s.note(s.ack(expired())) })},
		{"ack/good-and-expired", holding(func(s subscription) { s.note(s.ack(s.take(), expired())) })},
		{"ack/illegal-group", holding(func(s subscription) {
			entry := s.take()
			s.group = "a group"
			s.noteCode(s.ack(entry))
		})},
		{"change/then-ack", holding(func(s subscription) {
			entry := s.take()
			changed := s.change(entry, 12*time.Hour)
			s.note(changed)
			entry.ReceiptHandle = changed.ReceiptHandle
			s.note(s.ack(entry))
		})},
		{"change/to-nothing", holding(func(s subscription) { s.note(s.change(s.take(), 0)) })},
		{"change/negative", holding(func(s subscription) { s.noteCode(s.change(s.take(), -time.Second)) })},
		{"change/too-long", holding(func(s subscription) { s.noteCode(s.change(s.take(), 12*time.Hour+time.Second)) })},
		{"change/bad-handle", holding(func(s subscription) { s.noteCode(s.change(badHandle(), time.Minute)) })},
		{"change/expired", holding(func(s subscription) { s.noteCode(s.change(expired(), time.Minute)) })},
		{"dead-letter/held", holding(func(s subscription) {
			graveyard := s.deadLetterTopic(s.T, s.group)
			s.note(s.bury(s.take()))
			s.noteRecords(graveyard, 1)
			dead := s.subscribe(graveyard, s.newGroup(s.T, policy{}))
			dead.note(dead.await(dead.request())[1])
		})},
		{"dead-letter/bad-handle", holding(func(s subscription) { s.noteCode(s.bury(badHandle())) })},
	}
}
