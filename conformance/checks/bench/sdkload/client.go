// Package sdkload puts the load of RocketMQ's Java SDK on a gRPC proxy, at a small part of
// the SDK's cost, so that it can share a machine with the server that it measures. It writes
// the HTTP/2 frames that rocketmq-client-java writes, and it checks every reply.
package sdkload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

const (
	sdkVersion = "5.1.0"
	hostName   = "localhost"

	// The SDK's default timeout is 3 s, which a JVM that is warming up can exceed.
	requestTimeout = 30 * time.Second
	longPoll       = 20 * time.Second
	patience       = requestTimeout + longPoll
	forever        = 60 * 365 * 24 * time.Hour // the SDK's timeout for Telemetry

	receiveBatch = 32
	// No message comes back while a benchmark runs.
	invisibleTime = 30 * time.Minute
)

// A Target is where a client connects, and what it uses there. The topic and the group must exist.
type Target struct {
	Addr         netip.AddrPort
	TLS          bool
	Topic, Group string
}

// A client is a producer or a simple consumer that has started: it has its topic's
// route, and its Settings have been answered on a Telemetry stream that stays open.
type client struct {
	*conn
	queues []*messaging.MessageQueue

	routeQuery, heartbeat []byte
}

func encode(m proto.Message) []byte {
	data, err := proto.Marshal(m)
	if err != nil {
		panic(err) // only a name that is not UTF-8 does this, and the names are the benchmark's own
	}
	return data
}

func startClient(ctx context.Context, t Target, kind messaging.ClientType) (*client, error) {
	id := fmt.Sprintf("%s@%d@0@%s", hostName, os.Getpid(), strconv.FormatUint(rand.Uint64(), 36))
	conn, err := dial(ctx, t.Addr.String(), t.TLS, id)
	if err != nil {
		return nil, err
	}
	settings := t.settings(kind)
	c := &client{
		conn:       conn,
		routeQuery: encode(&messaging.QueryRouteRequest{Topic: &messaging.Resource{Name: t.Topic}, Endpoints: settings.AccessPoint}),
		heartbeat:  encode(&messaging.HeartbeatRequest{Group: settings.GetSubscription().GetGroup(), ClientType: kind}),
	}
	err = c.ask("QueryRoute", c.routeQuery, c.noteRoute)
	if err == nil {
		err = c.openTelemetry(settings)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (t Target) settings(kind messaging.ClientType) *messaging.Settings {
	topic := &messaging.Resource{Name: t.Topic}
	s := &messaging.Settings{
		ClientType: &kind,
		AccessPoint: &messaging.Endpoints{
			Scheme:    messaging.AddressScheme_IPv4,
			Addresses: []*messaging.Address{{Host: t.Addr.Addr().String(), Port: int32(t.Addr.Port())}},
		},
		RequestTimeout: durationpb.New(requestTimeout),
		UserAgent:      &messaging.UA{Language: messaging.Language_JAVA, Version: sdkVersion, Platform: "Linux", Hostname: hostName},
	}
	if kind == messaging.ClientType_PRODUCER {
		s.PubSub = &messaging.Settings_Publishing{Publishing: &messaging.Publishing{Topics: []*messaging.Resource{topic}, ValidateMessageType: true}}
		s.BackoffPolicy = &messaging.RetryPolicy{MaxAttempts: 3, Strategy: &messaging.RetryPolicy_ExponentialBackoff{
			ExponentialBackoff: &messaging.ExponentialBackoff{Initial: durationpb.New(0), Max: durationpb.New(0), Multiplier: 1},
		}}
		return s
	}
	s.PubSub = &messaging.Settings_Subscription{Subscription: &messaging.Subscription{
		Group:              &messaging.Resource{Name: t.Group},
		Subscriptions:      []*messaging.SubscriptionEntry{{Topic: topic, Expression: everyTag()}},
		LongPollingTimeout: durationpb.New(longPoll),
	}}
	return s
}

func everyTag() *messaging.FilterExpression {
	return &messaging.FilterExpression{Type: messaging.FilterType_TAG, Expression: "*"}
}

// ask makes one call and waits for its end.
func (c *client) ask(method string, request []byte, reply func([]byte) error) error {
	ended := false
	c.start(&call{method: method, timeout: requestTimeout, message: reply, end: func() error {
		ended = true
		return nil
	}}, request)
	return c.runUntil(func() bool { return ended })
}

func (c *client) noteRoute(reply []byte) error {
	var route messaging.QueryRouteResponse
	if err := errors.Join(checkReply(reply), proto.Unmarshal(reply, &route)); err != nil {
		return err
	}
	if len(route.MessageQueues) == 0 {
		return errors.New("the route has no queues")
	}
	c.queues = route.MessageQueues
	return nil
}

func (c *client) openTelemetry(settings *messaging.Settings) error {
	telemetry := &call{method: "Telemetry", timeout: forever, open: true, message: checkReply}
	c.start(telemetry, encode(&messaging.TelemetryCommand{Command: &messaging.TelemetryCommand_Settings{Settings: settings}}))
	return c.runUntil(func() bool { return telemetry.answered })
}

// receiveRequest returns a simple consumer's request to one queue of the route.
func receiveRequest(group string, queue *messaging.MessageQueue) []byte {
	return encode(&messaging.ReceiveMessageRequest{
		Group: &messaging.Resource{Name: group}, MessageQueue: queue, FilterExpression: everyTag(), BatchSize: receiveBatch,
		InvisibleDuration: durationpb.New(invisibleTime), LongPollingTimeout: durationpb.New(longPoll),
	})
}

// receive starts a ReceiveMessage call, which lends each message to take. Finding none is no failure.
func (c *client) receive(request []byte, take func(message []byte) error, end func() error) {
	hasStatus := false
	c.start(&call{method: "ReceiveMessage", timeout: patience, message: func(reply []byte) error {
		if message := field(reply, receivedMessage); message != nil {
			return take(message)
		}
		status := field(reply, replyStatus)
		hasStatus = hasStatus || status != nil
		if status == nil || codeOf(status) == messaging.Code_MESSAGE_NOT_FOUND {
			return nil
		}
		return checkStatus(status)
	}, end: func() error {
		if !hasStatus {
			return errors.New("the stream had no status")
		}
		return end()
	}}, request)
}
