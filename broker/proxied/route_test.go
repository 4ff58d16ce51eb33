package proxied

import (
	"context"
	"crypto/tls"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

func withTLS() grpc.DialOption {
	return grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}))
}

func TestRoutesNameTheAddressThatWasDialled(t *testing.T) {
	inBothModes(t, setup{brokers: 2}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "FIFO")
		c.createGroup("ordered", ordered)
		s := c.newSDK()
		mapped := &pb.Endpoints{Scheme: pb.AddressScheme_DOMAIN_NAME, Addresses: []*pb.Address{{Host: "mq.example", Port: 31081}}}
		route := call[pb.QueryRouteResponse](s, "QueryRoute", &pb.QueryRouteRequest{Topic: named("T"), Endpoints: mapped})
		requireCode(t, pb.Code_OK, route.Status)
		require.Len(t, route.MessageQueues, 8)
		for _, q := range route.MessageQueues {
			require.Equal(t, mapped.String(), q.Broker.Endpoints.String())
			require.Equal(t, []pb.MessageType{pb.MessageType_FIFO}, q.AcceptMessageTypes)
		}
		require.Equal(t, c.front.host.String(), s.route("T").MessageQueues[0].Broker.Endpoints.Addresses[0].Host)

		for group, count := range map[string]int{"plain": 2, "ordered": 8} {
			assigned := call[pb.QueryAssignmentResponse](s, "QueryAssignment", &pb.QueryAssignmentRequest{Topic: named("T"), Group: named(group), Endpoints: mapped})
			require.Len(t, assigned.Assignments, count)
			require.EqualValues(t, 31081, assigned.Assignments[1].MessageQueue.Broker.Endpoints.Addresses[0].Port)
		}
	})
}

func TestBothPortsServeTLSAndPlainText(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		for _, port := range []int{8081, 8080} {
			c.sdkAt(c.front.at(port)).send("T", "plain")
			c.sdkAt(c.front.at(port), withTLS()).send("T", "secure")
		}
		require.Equal(t, 4, c.front.proxy.Figures().Connections)
		s := c.newSDK()
		health, err := grpc_health_v1.NewHealthClient(s.conn).Check(s.ctx, nil)
		require.NoError(t, err)
		require.Equal(t, grpc_health_v1.HealthCheckResponse_SERVING, health.Status)

		resp, err := c.admin.Call(t.Context(), c.front.at(8081), protocol.NewRequest(protocol.GetRouteInfoByTopic, header.Encode(&header.Route{Topic: "T"}), nil))
		require.NoError(t, err)
		require.ErrorContains(t, resp.Err(), "gRPC port")
	})
}

func TestAnSDKAtTheWrongPortIsToldInTheLog(t *testing.T) {
	for name, options := range map[string][]grpc.DialOption{"plain": nil, "TLS": {withTLS()}} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
				s := c.sdkAt(nameServer, options...)
				ctx, cancel := context.WithTimeout(s.ctx, time.Second)
				defer cancel()
				require.Error(t, s.conn.Invoke(ctx, pb.Path("Heartbeat"), new(pb.HeartbeatRequest), new(pb.HeartbeatResponse)))
				time.Sleep(time.Second)
				require.Regexp(t, "WARN.*gRPC.*8081", c.log.String())
			})
		})
	}
}

func TestAMissingTopicIsCreatedByItsFirstSend(t *testing.T) {
	inBothModes(t, setup{brokers: 2}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		before := s.route("New")
		requireCode(t, pb.Code_OK, before.Status)
		for _, m := range c.brokers {
			_, err := c.ask(m, protocol.GetTopicConfig, header.Encode(&header.TopicName{Topic: "New"}), nil)
			require.Error(t, err, "a route creates nothing")
		}
		producer := c.newSDK()
		time.AfterFunc(3*time.Second, func() { producer.send("New", "first", inGroup("g")) })
		require.Equal(t, "first", string(s.simple("G", "New").one(10*time.Second).Body))
		require.Equal(t, before.String(), s.route("New").String(), "a message group keeps its queue")
	})
}

func TestWithoutAutoCreation(t *testing.T) {
	inBothModes(t, setup{settings: keys{"autoCreateTopicEnable": "false", "autoCreateSubscriptionGroup": "false"}}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		requireCode(t, pb.Code_TOPIC_NOT_FOUND, s.route("New").Status, "autoCreateTopicEnable")
		requireCode(t, pb.Code_TOPIC_NOT_FOUND, s.trySend(s.message("New", "x")).Status)
		c.createTopic("New", "")
		s.send("New", "x")

		r := s.simple("G", "New")
		refusal, _ := s.receiveWith(r.request(time.Second))
		requireCode(t, pb.Code_CONSUMER_GROUP_NOT_FOUND, refusal, "G")
		stream := s.openTelemetry()
		requireCode(t, pb.Code_CONSUMER_GROUP_NOT_FOUND, stream.declare(r.settings()).Status)
		require.Equal(t, codes.InvalidArgument, status.Code(stream.RecvMsg(new(pb.TelemetryCommand))))
	})
}

func TestWhatIsNotServed(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		for _, method := range []string{"PullMessage", "UpdateOffset", "GetOffset", "QueryOffset"} {
			require.Equal(t, codes.Unimplemented, status.Code(s.conn.Invoke(s.ctx, pb.Path(method), new(pb.Status), new(pb.Status))))
		}
		requireCode(t, pb.Code_NOT_IMPLEMENTED, call[pb.SyncLiteSubscriptionResponse](s, "SyncLiteSubscription", new(pb.SyncLiteSubscriptionRequest)).Status, "lite topics")

		// Every call of the service has a handler, and asks for a client id.
		for i := range pb.Methods().Len() {
			method := pb.Methods().Get(i)
			stream, err := s.conn.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, pb.Path(string(method.Name())))
			require.NoError(t, err)
			_ = stream.SendMsg(new(pb.Status)) // the stream may have ended already
			require.NoError(t, stream.CloseSend())
			first := new(pb.HeartbeatResponse) // every reply has its status first
			require.NoError(t, stream.RecvMsg(first), method.Name())
			requireCode(t, pb.Code_CLIENT_ID_REQUIRED, first.Status)
		}
	})
}

func TestATopicWhoseBrokerIsDownIsNotCreatedElsewhere(t *testing.T) {
	inBothModes(t, setup{brokers: 2}, func(t *testing.T, c *cluster) {
		owner := c.brokers[1]
		c.must(owner, protocol.UpdateAndCreateTopic, header.Encode(&header.CreateTopic{Topic: "T", ReadQueues: 1, WriteQueues: 1, Perm: 6, FilterType: "SINGLE_TAG"}), nil)
		s := c.newSDK()
		s.send("T", "1", inGroup("g"))
		c.stop(owner)
		for range 3 {
			require.NotEqual(t, pb.Code_OK, s.trySend(s.message("T", "refused", inGroup("g"))).Status.Code)
			time.Sleep(10 * time.Second)
		}
		c.boot(owner)
		s.send("T", "2", inGroup("g"))
		require.Equal(t, []string{"1", "2"}, s.simple("G", "T").drain(3*time.Second))
	})
}
