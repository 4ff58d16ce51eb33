package proxied

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

func TestALongConsumptionIsOneDelivery(t *testing.T) {
	for name, event := range map[string]func(*cluster){
		"undisturbed":         func(*cluster) {},
		"the proxy restarts":  func(c *cluster) { c.stop(c.front); c.boot(c.front) },
		"the proxy is killed": func(c *cluster) { c.kill(c.front); c.boot(c.front) },
		"the broker restarts": func(c *cluster) { c.stop(c.brokers[0]); time.Sleep(5 * time.Second); c.boot(c.brokers[0]) },
	} {
		for _, group := range []string{"plain", "ordered"} {
			t.Run(name+"/"+group, func(t *testing.T) {
				inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
					c.createGroup("ordered", ordered)
					s := c.newSDK()
					s.send("T", "slow")
					r, other := s.push(group, "T"), c.newSDK().simple(group, "T")
					m := r.one(time.Second)
					for range 2 { // before its first renewal, and after some
						require.Empty(t, other.drain(20*time.Second))
						event(c)
						require.Empty(t, other.drain(150*time.Second))
					}
					requireCode(t, pb.Code_OK, r.ack(handleOf(m)))
					require.Zero(t, c.front.proxy.Figures().RenewedHandles)
					require.Empty(t, other.drain(7*time.Minute))
				})
			})
		}
	}
}

func TestAnAckThatFailedCanBeRepeated(t *testing.T) {
	inBothModes(t, setup{brokers: 2}, func(t *testing.T, c *cluster) {
		c.createTopic("T", "")
		s := c.newSDK()
		r := s.push("G", "T")
		c.sendByRemoting(c.brokers[1], remotingSend("T"), []byte("x"))
		req := r.request(time.Second)
		req.MessageQueue.Broker.Name = "broker-b"
		_, messages := s.receiveWith(req)
		time.Sleep(70 * time.Second)
		c.stop(c.brokers[1])
		require.NotEqual(t, pb.Code_OK, r.ack(handleOf(messages[0])).Code)
		c.boot(c.brokers[1])
		requireCode(t, pb.Code_OK, r.ack(handleOf(messages[0])))
		require.Empty(t, c.newSDK().simple("G", "T").drain(3*time.Minute))
	})
}

func TestAChangeOrADeadLetterEndsTheRenewal(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		s.send("T", "failed")
		r := s.push("G", "T")
		failed := r.one(time.Second)
		s.send("T", "dead")
		dead := r.one(time.Second)
		time.Sleep(70 * time.Second)
		r.change(handleOf(failed), time.Second)
		requireCode(t, pb.Code_OK, r.deadLetter(handleOf(dead)))
		require.Zero(t, c.front.proxy.Figures().RenewedHandles)
		require.Equal(t, []string{"failed"}, r.drain(5*time.Minute))
		require.Equal(t, []string{"dead"}, s.simple("Reader", "%DLQ%G").drain(3*time.Second))
	})
}

func TestTheMessagesOfAClientThatHasGoneReturn(t *testing.T) {
	for name, how := range map[string]struct {
		leave  func(*cluster, *sdk)
		within time.Duration
	}{
		"it says so": {func(_ *cluster, s *sdk) {
			call[pb.NotifyClientTerminationResponse](s, "NotifyClientTermination", &pb.NotifyClientTerminationRequest{Group: named("G")})
		}, 5 * time.Second},
		"it is killed":  {func(_ *cluster, s *sdk) { s.vanish() }, 40 * time.Second},
		"it is cut off": {func(c *cluster, s *sdk) { c.network.Cut(s.host, c.front.host) }, 130 * time.Second},
		"during a stop": {func(c *cluster, s *sdk) { c.stop(c.front); s.vanish(); c.boot(c.front) }, 130 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
				s := c.newSDK()
				s.send("T", "x")
				s.push("G", "T").one(time.Second)
				time.Sleep(5 * time.Minute) // so that it is hidden for minutes more
				how.leave(c, s)
				heir := c.newSDK().simple("G", "T")
				began := time.Now()
				var messages []*pb.Message
				for ; len(messages) == 0; messages = heir.receive(20 * time.Second) {
					require.Less(t, time.Since(began), how.within)
				}
				require.Less(t, time.Since(began), how.within)
				require.EqualValues(t, 1, messages[0].SystemProperties.GetDeliveryAttempt())
			})
		})
	}
}

func TestAReplyThatWasLostIsNotRenewed(t *testing.T) {
	for name, resets := range map[string]bool{"with its connection": true, "past its deadline": false} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
				c.createTopic("T", "")
				s := c.newSDK()
				r := s.push("G", "T")
				time.AfterFunc(time.Second, func() {
					defer c.network.Cut(c.front.host, s.host)()
					c.sendByRemoting(c.brokers[0], remotingSend("T"), []byte("x"))
					time.Sleep(5 * time.Second)
					if resets {
						c.network.Reset(c.front.host, s.host)
					} else {
						time.Sleep(20 * time.Second)
					}
				})
				ctx, cancel := context.WithTimeout(s.ctx, 23*time.Second)
				defer cancel()
				_, _, err := s.tryReceive(ctx, r.request(20*time.Second))
				require.Error(t, err)
				time.Sleep(5 * time.Second)
				require.Equal(t, []string{"x"}, r.drain(70*time.Second))
			})
		})
	}
}

func TestAFullCacheIsNotTakenForALostReply(t *testing.T) {
	inBothModes(t, setup{}, func(t *testing.T, c *cluster) {
		s := c.newSDK()
		s.send("T", "quick")
		r := s.push("G", "T")
		quick := r.one(time.Second)
		s.send("T", "slow")
		r.one(time.Second)
		time.Sleep(30 * time.Second)
		requireCode(t, pb.Code_OK, r.ack(handleOf(quick)))
		require.Empty(t, r.drain(5*time.Minute))
	})
}
