package proxied

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/goddard-mq/goddard/protocol/body"
	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

func TestAShortAwaitIsAShortPoll(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "")
		r := c.newSDK().simple("G", "T")
		for asked, want := range map[time.Duration]float64{0: 0, time.Second: 1, time.Minute: 20} {
			began := time.Now()
			require.Empty(t, r.receive(asked))
			require.InDelta(t, want, time.Since(began).Seconds(), 0.11)
		}

		// Some SDKs give the wait only as their deadline, and a call need have neither.
		req := r.request(0)
		req.LongPollingTimeout = nil
		short, cancel := context.WithTimeout(r.ctx, 2*time.Second)
		defer cancel()
		for _, ctx := range []context.Context{short, r.ctx} {
			status, _, err := r.tryReceive(ctx, req)
			require.NoError(t, err)
			requireCode(t, pb.Code_MESSAGE_NOT_FOUND, status)
		}
	})
}

func TestASimpleConsumerDoesNotWaitOnAnEmptyBroker(t *testing.T) {
	inBothModes(t, setup{brokers: 2}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "")
		r := c.newSDK().simple("G", "T") // which always names the first broker
		for i := range 40 {
			began := time.Now()
			time.AfterFunc(time.Second, func() { c.sendByRemoting(c.brokers[min(i%8, 1)], remotingSend("T"), []byte("x")) })
			requireCode(t, pb.Code_OK, r.ack(handleOf(r.one(20*time.Second))))
			require.Less(t, time.Since(began), 1300*time.Millisecond)
		}
		require.Empty(t, r.drain(30*time.Second))

		c.kill(c.brokers[1])
		c.sendByRemoting(c.brokers[0], remotingSend("T"), []byte("x"))
		r.one(time.Second)
	})
}

func TestFilters(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		for _, tag := range []string{"Aa", "BB", "c", "d"} { // the first two have one hash
			s.send("T", tag, tagged(tag), func(m *pb.Message) { m.UserProperties = map[string]string{"name": tag} })
		}
		byTag, bySQL := s.simple("G1", "T"), s.simple("G2", "T")
		byTag.filter = &pb.FilterExpression{Type: pb.FilterType_TAG, Expression: "Aa || c"}
		bySQL.filter = &pb.FilterExpression{Type: pb.FilterType_SQL, Expression: "name = 'd'"}
		require.ElementsMatch(t, []string{"Aa", "c"}, byTag.drain(30*time.Second))
		require.Equal(t, []string{"d"}, bySQL.drain(3*time.Second))
	})
}

func TestABadReceiveNamesItsCause(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		s.send("T", "x")
		r := s.simple("G", "T")
		for _, bad := range []struct {
			code   pb.Code
			change func(*pb.ReceiveMessageRequest)
		}{
			{pb.Code_ILLEGAL_TOPIC, func(req *pb.ReceiveMessageRequest) { req.MessageQueue = nil }},
			{pb.Code_ILLEGAL_CONSUMER_GROUP, func(req *pb.ReceiveMessageRequest) { req.Group = nil }},
			{pb.Code_ILLEGAL_CONSUMER_GROUP, func(req *pb.ReceiveMessageRequest) { req.Group = named("CID_RMQ_SYS_TRANS") }},
			{pb.Code_BAD_REQUEST, func(req *pb.ReceiveMessageRequest) { req.BatchSize = 0 }},
			{pb.Code_ILLEGAL_INVISIBLE_TIME, func(req *pb.ReceiveMessageRequest) { req.InvisibleDuration = durationpb.New(9 * time.Second) }},
			{pb.Code_ILLEGAL_INVISIBLE_TIME, func(req *pb.ReceiveMessageRequest) { req.InvisibleDuration = durationpb.New(13 * time.Hour) }},
			{pb.Code_ILLEGAL_FILTER_EXPRESSION, func(req *pb.ReceiveMessageRequest) { req.FilterExpression = &pb.FilterExpression{Expression: "||"} }},
			{pb.Code_ILLEGAL_FILTER_EXPRESSION, func(req *pb.ReceiveMessageRequest) {
				req.FilterExpression = &pb.FilterExpression{Type: pb.FilterType_SQL, Expression: "a = = 1"}
			}},
		} {
			req := r.request(time.Second)
			bad.change(req)
			status, messages := s.receiveWith(req)
			requireCode(t, bad.code, status)
			require.NotEmpty(t, status.Message)
			require.Empty(t, messages)
		}
		m := r.one(time.Second)
		requireCode(t, pb.Code_INVALID_RECEIPT_HANDLE, r.ack("nonsense"))
		time.Sleep(11 * time.Second)
		requireCode(t, pb.Code_INVALID_RECEIPT_HANDLE, r.ack(handleOf(m)), "expired")
	})
}

func TestAChangedMessageIsAcknowledgedByItsNewHandle(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		s.send("T", "x")
		r := s.simple("G", "T")
		handle := r.change(handleOf(r.one(time.Second)), time.Minute)
		require.Empty(t, r.drain(50*time.Second))
		requireCode(t, pb.Code_OK, r.ack(handle))
		require.Empty(t, r.drain(time.Minute))
	})
}

func TestAMessageHasItsAttemptsAndThenIsADeadLetter(t *testing.T) {
	for name, settings := range map[string]keys{
		"default": nil, "second retry topic": {"enableRetryTopicV2": "true"}, "shown under its retry topic": {"popResponseReturnActualRetryTopic": "true"},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, setup{settings: settings}, func(t *testing.T, c *cluster) {
				c.createGroup("G", func(g *body.GroupConfig) { g.RetryMaxTimes = 2 })
				s := c.newSDK()
				receipt := s.send("T", "x")
				r := s.simple("G", "T")
				for attempt := range 3 {
					m := r.one(20 * time.Second)
					require.Equal(t, "T", m.Topic.Name)
					require.EqualValues(t, attempt+1, m.SystemProperties.GetDeliveryAttempt())
					r.change(handleOf(m), time.Second)
				}
				require.Empty(t, r.drain(time.Minute))
				require.Equal(t, receipt.MessageId, s.simple("Reader", "%DLQ%G").one(time.Second).SystemProperties.MessageId)
			})
		})
	}
}

func TestAGroupWithoutRetryQueuesHasDeadLetters(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		c.createGroup("G", func(g *body.GroupConfig) { g.RetryQueues = 0 })
		s := c.newSDK()
		requireCode(t, pb.Code_OK, s.commit("T", s.send("T", "x", half)))
		r := s.simple("G", "T")
		requireCode(t, pb.Code_OK, r.deadLetter(handleOf(r.one(time.Second))))
		require.Empty(t, r.drain(30*time.Second))
		require.Equal(t, []string{"x"}, s.simple("Reader", "%DLQ%G").drain(3*time.Second))
	})
}

func TestAGroupWithNoRoomForADeadLetterTopicKeepsItsMessages(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		name := strings.Repeat("G", 255)
		c.createGroup(name, func(g *body.GroupConfig) { g.ConsumeMessageOrderly, g.RetryMaxTimes = true, 0 })
		s := c.newSDK()
		s.send("T", "x")
		r := s.simple(name, "T")
		for range 2 {
			r.change(handleOf(r.one(20*time.Second)), time.Second)
		}
	})
}

func TestAHandleCannotDeadLetterAnotherMessage(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		s.send("Secret", "first in the log")
		s.send("T", "x")
		r := s.simple("G", "T")
		handle, err := pb.ParseHandle(handleOf(r.one(time.Second)))
		require.NoError(t, err)
		handle.LogOffset = 0
		requireCode(t, pb.Code_INVALID_RECEIPT_HANDLE, r.deadLetter(handle.String()))
	})
}

func TestAnOrderedReceiveIsRepeatedByItsAttemptID(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		c.createGroup("G", ordered)
		s := c.newSDK()
		s.send("T", "1", inGroup("g"))
		s.send("T", "2", inGroup("g"))
		r := s.simple("G", "T")
		take := func(attempt string, wait time.Duration) []*pb.Message {
			req := r.request(wait)
			req.BatchSize, req.AttemptId = 1, &attempt
			_, messages := s.receiveWith(req)
			return messages
		}
		require.Equal(t, "1", string(take("a", time.Second)[0].Body))
		require.Empty(t, take("b", time.Second))
		require.Equal(t, "1", string(take("a", time.Second)[0].Body))
		again := take("c", 20*time.Second)[0]
		require.Equal(t, "1", string(again.Body))
		require.Greater(t, again.SystemProperties.GetDeliveryAttempt(), int32(1))
		requireCode(t, pb.Code_OK, r.ack(handleOf(again)))
		require.Equal(t, "2", string(take("d", time.Second)[0].Body))
	})
}

func TestAGroupThatBecomesOrderedStillGetsItsRetries(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		s.send("T", "1")
		s.send("T", "2")
		r := s.simple("G", "T")
		require.Len(t, r.receive(time.Second), 2)
		c.createGroup("G", ordered)
		time.Sleep(15 * time.Second)
		req := r.request(20 * time.Second)
		req.BatchSize = 1
		_, first := s.receiveWith(req)
		require.Len(t, first, 1)
		time.AfterFunc(time.Second, func() { r.ack(handleOf(first[0])) })
		require.ElementsMatch(t, []string{"1", "2"}, append(r.drain(5*time.Second), string(first[0].Body)))
		require.Empty(t, r.drain(time.Minute))
	})
}

func TestAReceiveThatWasGivenUpTakesNothingAway(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "")
		s := c.newSDK()
		r := s.push("G", "T")
		ctx, cancel := context.WithCancel(s.ctx)
		time.AfterFunc(time.Second, cancel)
		_, _, err := s.tryReceive(ctx, r.request(20*time.Second))
		require.Error(t, err)
		time.Sleep(time.Second)
		s.send("T", "x")
		require.EqualValues(t, 1, r.one(5*time.Second).SystemProperties.GetDeliveryAttempt())
	})
}

func TestAReceiveWaitsOutARestart(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "")
		s := c.newSDK()
		r := s.push("G", "T")
		s.running.Go(func() {
			time.Sleep(time.Second)
			c.stop(c.brokers[0])
			time.Sleep(2 * time.Second)
			c.boot(c.brokers[0])
			c.sendByRemoting(c.brokers[0], remotingSend("T"), []byte("x"))
		})
		began := time.Now()
		for len(r.receive(20*time.Second)) == 0 { // no call fails
			require.Less(t, time.Since(began), 4*time.Second)
		}
		require.Less(t, time.Since(began), 4*time.Second)
	})
}
