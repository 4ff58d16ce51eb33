//go:build conformance

package grpc

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A site is a name server, which is always Goddard's, and its brokers.
type site struct {
	rig               *rig
	name              string
	signed            bool
	nameServer        string
	nameServerProcess *process
	brokers           []string
}

func (r *rig) startNameServer(ctx context.Context, g target) (*site, error) {
	node, err := r.node("namesrv")
	if err != nil {
		return nil, err
	}
	s := &site{rig: r, name: g.String(), signed: g.guarded, nameServer: node.Addr()}
	s.nameServerProcess, err = r.start(ctx, ours.NameServer(node))
	return s, err
}

func (s *site) brokerNode(name string) (oracle.Node, error) {
	node, err := s.rig.node(s.name, s.nameServer)
	node.Settings = oracle.Settings{
		"brokerName": name, "enablePropertyFilter": "true", "recallMessageEnable": "true", "enableMixedMessageType": "true",
		"mappedFileSizeCommitLog": "67108864", "mappedFileSizeConsumeQueue": "60000", "maxHashSlotNum": "1000", "maxIndexNum": "100000",
		// A busy machine must not make the broker refuse a send.
		"brokerFastFailureEnable": "false", "osPageCacheBusyTimeOutMills": "60000",
		"transactionCheckInterval": "1000", "transactionTimeOut": "3000", "transactionCheckMax": "1000",
	}
	if s.signed {
		maps.Copy(node.Settings, guardedBroker())
	}
	return node, err
}

// addBroker waits until the name server knows a broker that has started.
func (s *site) addBroker(ctx context.Context, node oracle.Node) error {
	s.brokers = append(s.brokers, node.Addr())
	if err := s.awaitRoute(ctx, "TBW102"); err != nil || !s.signed {
		return err
	}
	return s.addUsers(ctx)
}

func (s *site) call(ctx context.Context, addr string, request *protocol.Frame) (*protocol.Frame, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.signed {
		admin.Sign(request)
	}
	reply, err := s.rig.remoting.Call(ctx, addr, request)
	if err != nil {
		return nil, err
	}
	return reply, reply.Err()
}

// awaitRoute waits until the topic's route has every broker.
func (s *site) awaitRoute(ctx context.Context, topic string) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		reply, err := s.call(ctx, s.nameServer, protocol.NewRequest(protocol.GetRouteInfoByTopic, header.Encode(&header.Route{Topic: topic}), nil))
		if err == nil && strings.Count(string(reply.Body), `"brokerAddrs"`) == len(s.brokers) {
			return nil
		}
	}
	return fmt.Errorf("the route of %s never had all its brokers", topic)
}

// The values of a topic's attribute message.type.
const (
	normal        = "NORMAL"
	fifo          = "FIFO"
	delayed       = "DELAY"
	transactional = "TRANSACTION"
	mixed         = "MIXED"
	untyped       = ""
)

func (s *site) newTopic(t *testing.T, messageType string, queues int32) string {
	t.Helper()
	name := s.rig.unique("topic")
	s.putTopic(t, header.CreateTopic{Topic: name, ReadQueues: queues, WriteQueues: queues, Perm: 6}, messageType)
	return name
}

func (s *site) putTopic(t *testing.T, topic header.CreateTopic, messageType string) {
	t.Helper()
	topic.DefaultTopic, topic.FilterType = "TBW102", "SINGLE_TAG"
	if messageType != untyped {
		topic.Attributes = "+message.type=" + messageType
	}
	for _, broker := range s.brokers {
		_, err := s.call(t.Context(), broker, protocol.NewRequest(protocol.UpdateAndCreateTopic, header.Encode(&topic), nil))
		require.NoError(t, err)
	}
	require.NoError(t, s.awaitRoute(t.Context(), topic.Topic))
}

// A policy is a consumer group's settings. By default a message has 17 attempts, a second apart.
type policy struct {
	ordered  bool
	attempts int32
	wait     time.Duration
	// exponential gives the same waits in the other form of policy.
	exponential bool
}

func (s *site) newGroup(t *testing.T, p policy) string {
	t.Helper()
	group := body.NewGroupConfig(s.rig.unique("group"))
	group.ConsumeMessageOrderly = p.ordered
	if p.attempts > 0 {
		group.RetryMaxTimes = p.attempts - 1
	}
	wait := cmp.Or(p.wait, time.Second).Milliseconds()
	group.RetryPolicy.Customized = &body.CustomizedRetry{Next: []int64{wait}}
	if p.exponential {
		group.RetryPolicy = body.RetryPolicy{Type: body.RetryExponential, Exponential: &body.ExponentialRetry{Initial: wait, Max: wait, Multiplier: 1}}
	}
	s.putGroup(t, group)
	return group.Name
}

func (s *site) putGroup(t *testing.T, group body.GroupConfig) {
	t.Helper()
	for _, broker := range s.brokers {
		_, err := s.call(t.Context(), broker, protocol.NewRequest(protocol.UpdateAndCreateSubscriptionGroup, nil, fastjson.Marshal(&group)))
		require.NoError(t, err)
	}
}

// deadLetterTopic creates a group's topic of dead letters, so that a consumer can start on it.
func (s *site) deadLetterTopic(t *testing.T, group string) string {
	t.Helper()
	name := message.DeadLetterPrefix + group
	s.putTopic(t, header.CreateTopic{Topic: name, ReadQueues: 1, WriteQueues: 1, Perm: 6}, untyped)
	return name
}

// records returns what a queue of the first broker holds.
func (s *site) records(t *testing.T, topic string, queue int32) (all []message.Record) {
	t.Helper()
	for {
		const hasSubscription = 4
		pull := header.Pull{Group: "TOOLS_CONSUMER", Topic: topic, Queue: queue, QueueOffset: int64(len(all)), MaxCount: 32, SysFlag: hasSubscription, Subscription: "*"}
		reply, err := s.call(t.Context(), s.brokers[0], protocol.NewRequest(protocol.PullMessage, header.Encode(&pull), nil))
		if reply != nil && reply.Code == protocol.PullNotFound {
			return all
		}
		require.NoError(t, err)
		records, err := message.DecodeAll(reply.Body)
		require.NoError(t, err)
		all = append(all, records...)
	}
}
