package proxied

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"crypto/md5"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

func delayedBy(d time.Duration) func(*pb.Message) {
	return func(m *pb.Message) { m.SystemProperties.DeliveryTimestamp = timestamppb.New(time.Now().Add(d)) }
}

func TestAMessageKeepsAllThatItWasSentWith(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		s, born := c.newSDK(), time.Now().Add(-time.Minute)
		receipt := s.send("T", "héllo", tagged("a"), inGroup("g"), func(m *pb.Message) {
			m.UserProperties = map[string]string{"colour": "grün"}
			system := m.SystemProperties
			system.Keys, system.TraceContext, system.BornHost, system.BornTimestamp = []string{"k1", "k2"}, new("00-ab"), "laptop", timestamppb.New(born)
		})
		m := s.simple("G", "T").one(time.Second)
		system := m.SystemProperties
		require.Equal(t, "héllo", string(m.Body))
		require.Equal(t, map[string]string{"colour": "grün", "__SHARDINGKEY": "g", "TRACE_CONTEXT": "00-ab"}, m.UserProperties)
		require.Equal(t,
			[]any{receipt.MessageId, "a", []string{"k1", "k2"}, "g", "00-ab", "laptop", born.UnixMilli(), pb.MessageType_FIFO, int32(1), fmt.Sprintf("%X", md5.Sum(m.Body))},
			[]any{system.MessageId, system.GetTag(), system.Keys, system.GetMessageGroup(), system.GetTraceContext(), system.BornHost,
				system.BornTimestamp.AsTime().UnixMilli(), system.MessageType, system.GetDeliveryAttempt(), system.BodyDigest.Checksum})

		// A consumer may send on what it has received.
		s.send("T", "again", func(next *pb.Message) { next.UserProperties = m.UserProperties })
	})
}

func compressed(t *testing.T, text string, writer func(io.Writer) io.WriteCloser) []byte {
	var out bytes.Buffer
	w := writer(&out)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.Bytes()
}

func asGzip(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }
func asZlib(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }

func TestCompressedBodiesCrossProtocolsIntact(t *testing.T) {
	text := strings.Repeat("compressible ", 1000)
	forms := map[int32][]byte{
		0x001: compressed(t, text, asGzip), // as Java's proxy stores it
		0x301: compressed(t, text, asZlib),
		0x101: compressed(t, text, func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) }),
		0x201: compressed(t, text, func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z }),
	}
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "")
		s := c.newSDK()
		r := s.simple("G", "T")
		for flag, content := range forms {
			c.sendByRemoting(c.brokers[0], header.Send{Topic: []byte("T"), SysFlag: flag, Properties: []byte("bytes\x01\xff\xfe\x02")}, content)
			m := r.one(time.Second)
			require.Equal(t, text, string(m.Body))
			require.Equal(t, pb.Encoding_IDENTITY, m.SystemProperties.BodyEncoding)
			require.Contains(t, m.UserProperties["bytes"], "\uFFFD")
		}

		s.send("T", string(forms[0x001]), func(m *pb.Message) { m.SystemProperties.BodyEncoding = pb.Encoding_GZIP })
		handle, err := pb.ParseHandle(handleOf(r.one(time.Second)))
		require.NoError(t, err)
		stored, _, err := message.Decode(c.must(c.brokers[0], protocol.ViewMessageByID, header.Encode(&header.Offset{Offset: handle.LogOffset}), nil).Body)
		require.NoError(t, err)
		require.Equal(t, text, string(stored.Body), "a remoting client cannot read gzip")
		require.Zero(t, stored.SysFlag&message.Compressed)
	})
}

func TestABatchHasAReceiptForEachMessageAndKeepsItsOrder(t *testing.T) {
	inBothModes(t, setup{brokers: 2}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "FIFO")
		c.createGroup("G", ordered)
		s := c.newSDK()
		want := map[string][]string{}
		var batch []*pb.Message
		s.send("T", "x before", inGroup("x"))
		want["x"] = []string{"x before"}
		for i := range 300 {
			group := []string{"x", "y", "z"}[i/50%3]
			batch = append(batch, s.message("T", fmt.Sprint(group, " ", i), inGroup(group)))
			want[group] = append(want[group], string(batch[i].Body))
		}
		resp := s.trySend(batch...)
		requireCode(t, pb.Code_OK, resp.Status)
		require.Len(t, resp.Entries, len(batch))
		for i, entry := range resp.Entries {
			require.Equal(t, batch[i].SystemProperties.MessageId, entry.MessageId)
		}
		require.Equal(t, resp.Entries[0].Offset+49, resp.Entries[49].Offset)

		got := map[string][]string{}
		for _, text := range s.simple("G", "T").drain(5 * time.Second) {
			got[text[:1]] = append(got[text[:1]], text)
		}
		require.Equal(t, want, got)
	})
}

func TestABatchStopsAtItsFirstFailure(t *testing.T) {
	inBothModes(t, setup{settings: keys{"maxMessageSize": "1000"}}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		resp := s.trySend(s.message("T", "1", inGroup("a")), s.message("T", strings.Repeat("2", 1001), inGroup("b")), s.message("T", "3", inGroup("a")))
		requireCode(t, pb.Code_MULTIPLE_RESULTS, resp.Status)
		for i, code := range []pb.Code{pb.Code_OK, pb.Code_BAD_REQUEST, pb.Code_BAD_REQUEST} {
			requireCode(t, code, resp.Entries[i].Status)
		}
		require.Equal(t, []string{"1"}, s.simple("G", "T").drain(3*time.Second))
	})
}

func TestABadSendStoresNothing(t *testing.T) {
	system := func(change func(*pb.SystemProperties)) func(*pb.Message) {
		return func(m *pb.Message) { change(m.SystemProperties) }
	}
	property := func(name, value string) func(*pb.Message) {
		return func(m *pb.Message) { m.UserProperties = map[string]string{name: value} }
	}
	gzipped := func(content []byte) func(*pb.Message) {
		return func(m *pb.Message) { m.Body, m.SystemProperties.BodyEncoding = content, pb.Encoding_GZIP }
	}
	bomb := compressed(t, strings.Repeat("0", 5<<20), asGzip)
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "NORMAL")
		s := c.newSDK()
		for _, bad := range []struct {
			code   pb.Code
			words  string
			change func(*pb.Message)
		}{
			{pb.Code_MESSAGE_CORRUPTED, "one topic", func(m *pb.Message) { m.Topic = named("U") }},
			{pb.Code_MESSAGE_BODY_EMPTY, "no body", func(m *pb.Message) { m.Body = nil }},
			{pb.Code_MESSAGE_BODY_TOO_LARGE, "maxMessageSize", func(m *pb.Message) { m.Body = make([]byte, 4<<20+1) }},
			{pb.Code_MESSAGE_BODY_TOO_LARGE, "maxMessageSize", gzipped(bomb)},
			{pb.Code_MESSAGE_CORRUPTED, "inflated", gzipped([]byte("not gzip"))},
			{pb.Code_ILLEGAL_MESSAGE_ID, "no id", func(m *pb.Message) { m.SystemProperties = nil }},
			{pb.Code_ILLEGAL_MESSAGE_ID, "control", system(func(p *pb.SystemProperties) { p.MessageId = "a\x02DELAY\x013" })},
			{pb.Code_BAD_REQUEST, "control", system(func(p *pb.SystemProperties) { p.TraceContext = new("a\x02DELAY\x013") })},
			{pb.Code_BAD_REQUEST, "control", system(func(p *pb.SystemProperties) { p.BornHost = "a\x02DELAY\x013" })},
			{pb.Code_ILLEGAL_MESSAGE_TAG, "|", tagged("a|b")},
			{pb.Code_ILLEGAL_MESSAGE_TAG, "white space", tagged(" ")},
			{pb.Code_ILLEGAL_MESSAGE_KEY, "control", system(func(p *pb.SystemProperties) { p.Keys = []string{"a\n"} })},
			{pb.Code_ILLEGAL_MESSAGE_GROUP, "maxMessageGroupSize", inGroup(strings.Repeat("g", 64))},
			{pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "reserved", property("DELAY", "3")},
			{pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "control", property("a", "\x01")},
			{pb.Code_MESSAGE_PROPERTIES_TOO_LARGE, "maxUserPropertySize", property("a", strings.Repeat("v", 16<<10))},
			{pb.Code_MESSAGE_PROPERTIES_TOO_LARGE, "in all", system(func(p *pb.SystemProperties) { p.TraceContext = new(strings.Repeat("v", 32<<10)) })},
			{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "message.type=NORMAL", inGroup("g")},
			{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "TRANSACTION", half},
			{pb.Code_NOT_IMPLEMENTED, "priority", system(func(p *pb.SystemProperties) { p.Priority = new(int32(1)) })},
			{pb.Code_NOT_IMPLEMENTED, "lite", system(func(p *pb.SystemProperties) { p.LiteTopic = new("x") })},
		} {
			requireCode(t, bad.code, s.trySend(s.message("T", "good"), s.message("T", "bad", bad.change)).Status, bad.words)
		}
		requireCode(t, pb.Code_MESSAGE_CORRUPTED, s.trySend().Status)
		for _, topic := range []string{"", "a b", "TBW102", "rmq_sys_wheel_timer"} {
			requireCode(t, pb.Code_ILLEGAL_TOPIC, s.trySend(s.message(topic, "x")).Status)
		}
		require.Empty(t, s.simple("G", "T").receive(time.Second))
	})
}

func TestDelayAndRecall(t *testing.T) {
	inBothModes(t, setup{settings: keys{"recallMessageEnable": "true"}}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "DELAY")
		s, began := c.newSDK(), time.Now()
		recall := func(handle string) *pb.RecallMessageResponse {
			return call[pb.RecallMessageResponse](s, "RecallMessage", &pb.RecallMessageRequest{Topic: named("T"), RecallHandle: handle})
		}
		s.send("T", "kept", delayedBy(8*time.Second))
		recalled := s.send("T", "recalled", delayedBy(5*time.Second))
		require.Equal(t, recalled.MessageId, recall(recalled.RecallHandle).MessageId)
		requireCode(t, pb.Code_BAD_REQUEST, recall("nonsense").Status)

		m := s.simple("G", "T").one(20 * time.Second)
		require.Equal(t, "kept", string(m.Body))
		require.InDelta(t, 8, time.Since(began).Seconds(), 1.1)
		require.Equal(t, began.Add(8*time.Second).UnixMilli(), m.SystemProperties.DeliveryTimestamp.AsTime().UnixMilli())

		// The broker's limit is the only one.
		s.send("T", "later", delayedBy(48*time.Hour))
		requireCode(t, pb.Code_ILLEGAL_DELIVERY_TIME, s.trySend(s.message("T", "x", delayedBy(96*time.Hour))).Status, "timerMaxDelaySec")
	})
	inBothModes(t, setup{proxy: func(cfg *conf.Proxy) { cfg.MaxDelay = 24 * time.Hour }}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		requireCode(t, pb.Code_ILLEGAL_DELIVERY_TIME, s.trySend(s.message("T", "x", delayedBy(48*time.Hour))).Status, "maxDelayTimeMills")
	})
}

func TestSendsAvoidABrokerThatHasFailed(t *testing.T) {
	inBothModes(t, setup{brokers: 2}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "")
		s := c.newSDK()
		s.send("T", "first")
		c.kill(c.brokers[1])
		failures := 0
		for range 100 {
			if s.trySend(s.message("T", "x")).Status.Code != pb.Code_OK {
				failures++
			}
		}
		require.LessOrEqual(t, failures, 1)
	})
}

func TestAClosedTopicIsForbidden(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		c.must(c.brokers[0], protocol.UpdateAndCreateTopic, header.Encode(&header.CreateTopic{Topic: "T", ReadQueues: 1, WriteQueues: 1, Perm: 4, FilterType: "SINGLE_TAG"}), nil)
		s := c.newSDK()
		requireCode(t, pb.Code_FORBIDDEN, s.trySend(s.message("T", "x")).Status, "write permission")
	})
}

func TestSendsFollowATopicThatHasShrunk(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "")
		s := c.newSDK()
		s.send("T", "before")
		c.must(c.brokers[0], protocol.UpdateAndCreateTopic, header.Encode(&header.CreateTopic{Topic: "T", ReadQueues: 1, WriteQueues: 1, Perm: 6, FilterType: "SINGLE_TAG"}), nil)
		for range 20 {
			s.send("T", "after")
		}
	})
}
