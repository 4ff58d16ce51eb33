//go:build conformance

package grpc

import (
	"net/netip"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

func named(name string) *pb.Resource { return &pb.Resource{Name: name} }

// endpoints is the address that the session has dialled.
func (s *session) endpoints() *pb.Endpoints {
	addr := netip.MustParseAddrPort(s.addr)
	return &pb.Endpoints{Scheme: pb.AddressScheme_IPv4, Addresses: []*pb.Address{{Host: addr.Addr().String(), Port: int32(addr.Port())}}}
}

func (s *session) route(topic string, endpoints *pb.Endpoints) *pb.QueryRouteResponse {
	return call(s, "QueryRoute", &pb.QueryRouteRequest{Topic: named(topic), Endpoints: endpoints}, new(pb.QueryRouteResponse))
}

func (s *session) assign(topic, group string) *pb.QueryAssignmentResponse {
	request := &pb.QueryAssignmentRequest{Topic: named(topic), Group: named(group), Endpoints: s.endpoints()}
	return call(s, "QueryAssignment", request, new(pb.QueryAssignmentResponse))
}

// The values of a topic's perm.
const writeOnly, readOnly, readWrite = 2, 4, 6

func (s *session) topicWith(perm, readQueues, writeQueues int32) string {
	name := s.rig.unique("topic")
	s.putTopic(s.T, header.CreateTopic{Topic: name, Perm: perm, ReadQueues: readQueues, WriteQueues: writeQueues}, normal)
	return name
}

func routeCases() []rawCase {
	ofType := func(messageType string) func(*session) {
		return func(s *session) { s.note(s.route(s.newTopic(s.T, messageType, 2), s.endpoints())) }
	}
	ofShape := func(perm, read, write int32) func(*session) {
		return func(s *session) { s.note(s.route(s.topicWith(perm, read, write), s.endpoints())) }
	}
	ofName := func(topic string) func(*session) {
		return func(s *session) { s.noteCode(s.route(topic, s.endpoints())) }
	}
	assigned := func(p policy, perm int32) func(*session) {
		return func(s *session) { s.note(s.assign(s.topicWith(perm, 2, 2), s.newGroup(s.T, p))) }
	}
	return []rawCase{
		{"route/normal", ofType(normal)},
		{"route/fifo", ofType(fifo)},
		{"route/delay", ofType(delayed)},
		{"route/transaction", ofType(transactional)},
		{"route/mixed", ofType(mixed)},
		{"route/untyped", ofType(untyped)},
		{"route/read-only", ofShape(readOnly, 2, 2)},
		{"route/write-only", ofShape(writeOnly, 2, 2)},
		{"route/closed", ofShape(0, 2, 2)},
		{"route/more-to-read", ofShape(readWrite, 3, 1)},
		{"route/more-to-write", ofShape(readWrite, 1, 3)},
		{"route/blank-topic", ofName("")},
		{"route/illegal-topic", ofName("a topic")},
		{"route/long-topic", ofName(strings.Repeat("t", 300))},
		{"route/system-topic", ofName("RMQ_SYS_TRANS_HALF_TOPIC")},
		{"route/missing-topic", func(s *session) { ofName(s.rig.unique("topic"))(s) }},
		{"route/no-endpoints", func(s *session) { s.note(s.route(s.newTopic(s.T, normal, 1), nil)) }},
		{"route/mapped-port", func(s *session) { // The address is only echoed.
			mapped := &pb.Endpoints{Scheme: pb.AddressScheme_DOMAIN_NAME, Addresses: []*pb.Address{{Host: "localhost", Port: 1}}}
			s.note(s.route(s.newTopic(s.T, normal, 1), mapped))
		}},
		{"route/no-client-id", func(s *session) {
			s.clientID = ""
			s.noteCode(s.route(s.newTopic(s.T, normal, 1), s.endpoints()))
		}},
		{"assignment/unordered", assigned(policy{}, readWrite)},
		{"assignment/ordered", assigned(policy{ordered: true}, readWrite)},
		{"assignment/write-only", assigned(policy{}, writeOnly)},
		{"assignment/illegal-topic", func(s *session) { s.noteCode(s.assign("a topic", s.newGroup(s.T, policy{}))) }},
		{"assignment/illegal-group", func(s *session) { s.noteCode(s.assign(s.newTopic(s.T, normal, 1), "a group")) }},
		{"assignment/system-group", func(s *session) { s.noteCode(s.assign(s.newTopic(s.T, normal, 1), "CID_RMQ_SYS_TRANS")) }},
	}
}

func (s *session) settings(clientType pb.ClientType) *pb.Settings {
	return &pb.Settings{
		ClientType: &clientType, AccessPoint: s.endpoints(), RequestTimeout: durationpb.New(3 * time.Second),
		UserAgent: &pb.UA{Language: pb.Language_JAVA, Version: "5.2.0", Platform: "test", Hostname: "localhost"},
	}
}

func (s *session) producerSettings(topic string) *pb.Settings {
	settings := s.settings(pb.ClientType_PRODUCER)
	settings.PubSub = &pb.Settings_Publishing{Publishing: &pb.Publishing{Topics: []*pb.Resource{named(topic)}}}
	return settings
}

func everything() *pb.FilterExpression {
	return &pb.FilterExpression{Type: pb.FilterType_TAG, Expression: "*"}
}

func (s *session) consumerSettings(clientType pb.ClientType, topic, group string) *pb.Settings {
	settings := s.settings(clientType)
	settings.PubSub = &pb.Settings_Subscription{Subscription: &pb.Subscription{
		Group: named(group), Subscriptions: []*pb.SubscriptionEntry{{Topic: named(topic), Expression: everything()}},
	}}
	return settings
}

// register sends Settings that must be accepted.
func (s *session) register(settings *pb.Settings) {
	s.Helper()
	answer, err := s.settle(settings)
	require.NoError(s, err)
	succeed(s, answer)
}

func (s *session) noteSettings(settings *pb.Settings) {
	if answer, err := s.settle(settings); !s.noteFailure(err) {
		s.note(answer)
	}
}

func (s *session) heartbeat(clientType pb.ClientType, group string) *pb.HeartbeatResponse {
	return call(s, "Heartbeat", &pb.HeartbeatRequest{ClientType: clientType, Group: named(group)}, new(pb.HeartbeatResponse))
}

func (s *session) terminate(group string) *pb.NotifyClientTerminationResponse {
	return call(s, "NotifyClientTermination", &pb.NotifyClientTerminationRequest{Group: named(group)}, new(pb.NotifyClientTerminationResponse))
}

func clientCases() []rawCase {
	const simple, push = pb.ClientType_SIMPLE_CONSUMER, pb.ClientType_PUSH_CONSUMER
	ofGroup := func(clientType pb.ClientType, group func(*session) string) func(*session) {
		return func(s *session) { s.noteSettings(s.consumerSettings(clientType, s.newTopic(s.T, normal, 1), group(s))) }
	}
	with := func(p policy) func(*session) string { return func(s *session) string { return s.newGroup(s.T, p) } }
	byDefault := func(s *session) string {
		group := body.NewGroupConfig(s.rig.unique("group"))
		s.putGroup(s.T, group)
		return group.Name
	}
	return []rawCase{
		{"settings/producer", func(s *session) { s.noteSettings(s.producerSettings(s.newTopic(s.T, normal, 1))) }},
		{"settings/simple", ofGroup(simple, byDefault)},
		{"settings/push", ofGroup(push, byDefault)},
		{"settings/ordered", ofGroup(push, with(policy{ordered: true, attempts: 3, wait: 1500 * time.Millisecond}))},
		{"settings/exponential", ofGroup(push, with(policy{exponential: true}))},
		{"settings/missing-group", ofGroup(simple, func(s *session) string { return s.rig.unique("group") })},
		{"settings/illegal-group", ofGroup(simple, func(*session) string { return "a group" })},
		{"settings/illegal-topic", func(s *session) { s.noteSettings(s.producerSettings("a topic")) }},
		{"settings/neither-kind", func(s *session) { s.noteSettings(s.settings(pb.ClientType_PRODUCER)) }},
		{"settings/bad-filter", func(s *session) {
			settings := s.consumerSettings(simple, s.newTopic(s.T, normal, 1), s.newGroup(s.T, policy{}))
			settings.GetSubscription().Subscriptions[0].Expression = &pb.FilterExpression{Type: pb.FilterType_TAG, Expression: "||"}
			s.noteSettings(settings)
		}},
		{"heartbeat/producer", func(s *session) {
			s.register(s.producerSettings(s.newTopic(s.T, normal, 1)))
			s.note(s.heartbeat(pb.ClientType_PRODUCER, ""))
			s.note(s.terminate(""))
		}},
		{"heartbeat/consumer", func(s *session) {
			group := s.newGroup(s.T, policy{})
			s.register(s.consumerSettings(push, s.newTopic(s.T, normal, 1), group))
			s.note(s.heartbeat(push, group))
			s.note(s.terminate(group))
		}},
		{"heartbeat/illegal-group", func(s *session) {
			s.register(s.consumerSettings(push, s.newTopic(s.T, normal, 1), s.newGroup(s.T, policy{})))
			s.noteCode(s.heartbeat(push, "a group"))
		}},
		{"heartbeat/no-settings", func(s *session) { s.noteCode(s.heartbeat(push, s.newGroup(s.T, policy{}))) }},
		{"termination/no-settings", func(s *session) { s.noteCode(s.terminate(s.newGroup(s.T, policy{}))) }},
		{"pull", func(s *session) {
			s.noteFailure(s.stream(s.deadline(), "PullMessage", new(pb.HeartbeatRequest)).RecvMsg(new(pb.HeartbeatResponse)))
		}},
		{"lite-subscription", func(s *session) {
			request := &pb.SyncLiteSubscriptionRequest{
				Topic: named(s.newTopic(s.T, normal, 1)), Group: named(s.newGroup(s.T, policy{})), LiteTopicSet: []string{"lite"},
			}
			s.noteCode(call(s, "SyncLiteSubscription", request, new(pb.SyncLiteSubscriptionResponse)))
		}},
	}
}
