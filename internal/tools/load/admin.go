package load

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

type broker struct{ name, addr string }

// An admin makes the requests around a run, which need not be cheap.
type admin struct {
	client  *remoting.Client
	timeout time.Duration
}

func newAdmin(o Options) admin {
	return admin{remoting.NewClient(remoting.Config{Codec: o.Codec, Log: slog.New(slog.DiscardHandler)}, nil), o.Timeout}
}

func (a admin) close() { _ = a.client.Close() }

// call returns a reply of Success, or of one of the expected codes.
func (a admin) call(ctx context.Context, addr string, request *protocol.Frame, expected ...protocol.Code) (*protocol.Frame, error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	reply, err := a.client.Call(ctx, addr, request)
	if err != nil {
		return nil, err
	}
	if reply.Code != protocol.Success && !slices.Contains(expected, reply.Code) {
		return nil, fmt.Errorf("%s was refused with %s", request.Name(), describe(reply.Code, string(reply.Remark)))
	}
	return reply, nil
}

func request(code protocol.Code, h header.Header) *protocol.Frame {
	return protocol.NewRequest(code, header.Encode(h), nil)
}

// prepare finds the brokers, and sees that each has the topic.
func prepare(ctx context.Context, o Options) ([]broker, error) {
	a := newAdmin(o)
	defer a.close()
	var brokers []broker
	var err error
	if o.Broker != "" {
		if brokers, err = a.named(ctx, o.Broker); err != nil {
			return nil, fmt.Errorf("broker %s: %w", o.Broker, err)
		}
	} else {
		for addr := range strings.SplitSeq(strings.Trim(o.NameServer, "; "), ";") {
			if brokers, err = a.masters(ctx, strings.TrimSpace(addr), o.topicNames()[0]); err == nil {
				break
			}
			err = fmt.Errorf("name server %s: %w", addr, err)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, b := range brokers {
		if err := a.provideTopics(ctx, b.addr, o); err != nil {
			return nil, fmt.Errorf("prepare topic %s on %s: %w", o.Topic, b.addr, err)
		}
	}
	return brokers, nil
}

// named asks a broker for its name, which a Java client puts in each send. A
// server that won't say can do without.
func (a admin) named(ctx context.Context, addr string) ([]broker, error) {
	reply, err := a.call(ctx, addr, protocol.NewRequest(protocol.GetBrokerConfig, nil, nil), protocol.RequestCodeNotSupported, protocol.NoPermission)
	if err != nil {
		return nil, err
	}
	_, rest, _ := strings.Cut("\n"+string(reply.Body), "\nbrokerName=")
	name, _, _ := strings.Cut(rest, "\n")
	return []broker{{strings.TrimSpace(name), addr}}, nil
}

func (a admin) masters(ctx context.Context, addr, topic string) ([]broker, error) {
	reply, err := a.call(ctx, addr, request(protocol.GetRouteInfoByTopic, &header.Route{Topic: topic}), protocol.TopicNotExist)
	if err != nil {
		return nil, err
	}
	var route body.Route
	if reply.Code == protocol.Success && topic != DefaultTopic {
		err = fastjson.Unmarshal(reply.Body, &route)
	} else if reply, err = a.call(ctx, addr, protocol.NewRequest(protocol.GetBrokerClusterInfo, nil, nil)); err == nil {
		var cluster body.ClusterInfo
		err = fastjson.Unmarshal(reply.Body, &cluster)
		route.Brokers = slices.Collect(maps.Values(cluster.Brokers))
	}
	if err != nil {
		return nil, err
	}
	var brokers []broker
	for _, b := range route.Brokers {
		if master, ok := b.Addrs[body.MasterID]; ok {
			brokers = append(brokers, broker{b.BrokerName, master})
		}
	}
	if brokers == nil {
		return nil, fmt.Errorf("it knows no master for topic %s", topic)
	}
	slices.SortFunc(brokers, func(a, b broker) int { return strings.Compare(a.name, b.name) })
	return brokers, nil
}

// queueCounts returns how many queues each of the run's topics has, if it exists. A topic's
// statistics cost the broker a read of every queue, so for several it asks for the table.
func (a admin) queueCounts(ctx context.Context, addr string, topics []string) (map[string]int, error) {
	counts := map[string]int{}
	if len(topics) > 1 {
		var table body.TopicTable
		reply, err := a.call(ctx, addr, protocol.NewRequest(protocol.GetAllTopicConfig, nil, nil))
		if err == nil {
			err = fastjson.Unmarshal(reply.Body, &table)
		}
		for name, topic := range table.Topics {
			counts[name] = int(topic.WriteQueues)
		}
		return counts, err
	}
	reply, err := a.call(ctx, addr, request(protocol.GetTopicStatsInfo, &header.TopicName{Topic: topics[0]}), protocol.TopicNotExist)
	if err == nil && reply.Code == protocol.Success {
		var stats body.TopicStats
		err = fastjson.Unmarshal(reply.Body, &stats)
		counts[topics[0]] = len(stats.Queues)
	}
	return counts, err
}

func (a admin) provideTopics(ctx context.Context, addr string, o Options) error {
	topics := o.topicNames()
	counts, err := a.queueCounts(ctx, addr, topics)
	if err != nil {
		return err
	}
	for i, topic := range topics {
		queues := min(topicQueues, o.Queues-i*topicQueues)
		switch has, exists := counts[topic]; {
		case has >= queues:
		case exists && topic != DefaultTopic:
			return fmt.Errorf("it has %d queues, not %d: ask for fewer, or name a new topic", has, queues)
		default:
			if err := a.createTopic(ctx, addr, topic, queues); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a admin) createTopic(ctx context.Context, addr, topic string, queues int) error {
	_, err := a.call(ctx, addr, request(protocol.UpdateAndCreateTopic, &header.CreateTopic{
		Topic: topic, DefaultTopic: templateTopic, ReadQueues: int32(queues), WriteQueues: int32(queues),
		Perm: int32(body.PermReadWrite), FilterType: string(body.SingleTag),
	}))
	return err
}

func (a admin) createGroup(ctx context.Context, addr string) error {
	_, err := a.call(ctx, addr, protocol.NewRequest(protocol.UpdateAndCreateSubscriptionGroup, nil, fastjson.Marshal(body.NewGroupConfig(group))))
	return err
}
