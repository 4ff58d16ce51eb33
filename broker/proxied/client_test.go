package proxied

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

func TestSettings(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		producer := c.newSDK().openTelemetry().declare(producerOf("T"))
		requireCode(t, pb.Code_OK, producer.Status)
		require.EqualValues(t, 4<<20, producer.GetSettings().GetPublishing().MaxBodySize)
		require.EqualValues(t, 2, producer.GetSettings().BackoffPolicy.GetExponentialBackoff().Multiplier)

		c.createGroup("G", func(g *body.GroupConfig) { g.ConsumeMessageOrderly, g.RetryMaxTimes = true, 4 })
		s := c.newSDK()
		consumer := s.openTelemetry().declare(s.simple("G", "T").settings()).GetSettings()
		require.True(t, consumer.GetSubscription().GetFifo())
		require.EqualValues(t, 5, consumer.BackoffPolicy.MaxAttempts)
		require.Len(t, consumer.BackoffPolicy.GetCustomizedBackoff().Next, 18)

		for code, bad := range map[pb.Code]*pb.Settings{
			pb.Code_UNRECOGNIZED_CLIENT_TYPE: {},
			pb.Code_ILLEGAL_TOPIC:            producerOf("a b"),
			pb.Code_ILLEGAL_CONSUMER_GROUP:   {ClientType: pb.ClientType_PUSH_CONSUMER.Enum()},
			pb.Code_BAD_REQUEST:              {ClientType: pb.ClientType_PRODUCER.Enum()},
		} {
			stream := c.newSDK().openTelemetry()
			requireCode(t, code, stream.declare(bad).Status)
			require.Equal(t, codes.InvalidArgument, status.Code(stream.RecvMsg(new(pb.TelemetryCommand))))
		}
	})
}

// Rust's SDK spins on a stream that has ended with an error.
func TestTelemetryEndsWithoutAnError(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		rust := c.newSDK()
		rust.ctx = metadata.NewOutgoingContext(rust.ctx, metadata.Pairs(pb.ClientIDKey, rust.id, pb.LanguageKey, "RUST"))
		refused := rust.openTelemetry()
		requireCode(t, pb.Code_ILLEGAL_TOPIC, refused.declare(producerOf("a b")).Status)
		require.ErrorIs(t, refused.RecvMsg(new(pb.TelemetryCommand)), io.EOF)

		stopped := c.newSDK().openTelemetry()
		stopped.declare(producerOf("T"))
		c.stop(c.front)
		require.ErrorIs(t, stopped.RecvMsg(new(pb.TelemetryCommand)), io.EOF)
	})
}

func TestBrokersListGRPCClients(t *testing.T) {
	inBothModes(t, setup{brokers: 2}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "")
		producer, first, second := c.newSDK(), c.newSDK(), c.newSDK()
		producer.openTelemetry().declare(producerOf("T"))
		first.push("G", "T").receive(time.Second)
		second.push("G", "T")
		time.Sleep(5 * time.Minute)
		for _, m := range c.brokers {
			require.ElementsMatch(t, []string{first.id, second.id}, c.members(m, "G"))
		}

		c.sendByRemoting(c.brokers[0], remotingSend("T"), []byte("x"))
		var progress body.ConsumeStats
		require.NoError(t, fastjson.Unmarshal(c.must(c.brokers[0], protocol.GetConsumeStats, header.Encode(&header.ConsumerGroup{Group: "G"}), nil).Body, &progress))
		queue := progress.Queues[body.MessageQueue{Topic: "T", BrokerName: "broker-a"}]
		require.EqualValues(t, 1, queue.BrokerOffset-queue.ConsumerOffset)

		first.vanish()
		c.stop(c.brokers[1])
		c.boot(c.brokers[1])
		time.Sleep(21 * time.Second)
		for _, m := range c.brokers {
			require.Equal(t, []string{second.id}, c.members(m, "G"))
		}

		late := c.newSDK()
		late.openTelemetry().declare(producerOf("T"))
		require.Contains(t, string(c.must(c.brokers[1], protocol.GetProducerConnectionList, header.Encode(&header.ProducerGroup{Group: "T"}), nil).Body), late.id)
	})
}

func TestOperatorsReachAConsumer(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		s.send("T", "verify me")
		stream := s.openTelemetry()
		stream.declare(s.simple("G", "T").settings())
		s.running.Go(func() {
			nonce := stream.next().GetPrintThreadStackTraceCommand().Nonce
			_ = stream.SendMsg(&pb.TelemetryCommand{Command: &pb.TelemetryCommand_ThreadStackTrace{ThreadStackTrace: &pb.ThreadStackTrace{Nonce: nonce, ThreadStackTrace: new("main.go:1")}}})
			verify, verdict := stream.next().GetVerifyMessageCommand(), pb.Code_MESSAGE_CORRUPTED
			if string(verify.Message.Body) == "verify me" {
				verdict = pb.Code_OK
			}
			_ = stream.SendMsg(&pb.TelemetryCommand{Status: &pb.Status{Code: verdict}, Command: &pb.TelemetryCommand_VerifyMessageResult{VerifyMessageResult: &pb.VerifyMessageResult{Nonce: verify.Nonce}}})
		})
		member := header.Member{Group: "G", ClientID: s.id}
		info := func() string {
			return string(c.must(c.brokers[0], protocol.GetConsumerRunningInfo, header.Encode(&member).With("jstackEnable", "true"), nil).Body)
		}
		require.Regexp(t, `main.go:1.*"topic":"T"`, info())
		id := message.OffsetID{Host: netip.MustParseAddrPort(c.brokers[0].at(10911))}.String()
		require.Contains(t, string(c.must(c.brokers[0], protocol.ConsumeMessageDirectly, header.Encode(&header.ConsumeDirectly{Member: member, OffsetID: id}), nil).Body), "CR_SUCCESS")
		require.Contains(t, info(), "did not give its stacks")
	})
}

func TestMetricsShowGRPCClients(t *testing.T) {
	withPort := func(cfg *conf.Proxy) {
		cfg.Metrics = conf.Metrics{MetricsExporterType: conf.ExportProm, MetricsPromExporterPort: 5557, MetricsOtelCardinalityLimit: 1000, EnableRemotingMetrics: true}
	}
	inBothModes(t, setup{settings: keys{"metricsExporterType": "PROM"}, proxy: withPort}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		s.send("T", "x")
		s.push("G", "T").one(time.Second)
		dial := c.network.Start(c.newHost()).Dial
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) { return dial(ctx, addr) }}}
		scrape := func(m *machine) string {
			resp, err := client.Get("http://" + m.at(5557) + "/metrics")
			require.NoError(t, err)
			text, err := io.ReadAll(resp.Body)
			require.NoError(t, errors.Join(err, resp.Body.Close()))
			return string(text)
		}
		require.Regexp(t, `rocketmq_rpc_latency_milliseconds_count.*protocol_type="grpc".*request_code="SendMessage".*response_code="ok".* 1\n`, scrape(c.front))
		require.Regexp(t, `goddard_proxy_renewed_handles.* 1\n`, scrape(c.front))
		for _, name := range []string{"rocketmq_consumer_connections", "rocketmq_messages_out_total", "rocketmq_consumer_inflight_messages"} {
			require.Regexp(t, name+`.*consumer_group="G".* 1\n`, scrape(c.brokers[0]))
		}
	})
}
