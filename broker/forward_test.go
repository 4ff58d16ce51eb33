package broker

// What a former master, or any slave, passes on to the master.

import (
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/forward"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// handOver makes broker 2 the master.
func (p *planned) handOver(t *testing.T) {
	p.electTelling(2, p.one, p.two, p.three)
	time.Sleep(time.Second)
	require.True(t, p.two.role.IsMaster())
}

func TestOnlyAFormerMasterForwardsSendsAndOnlyForTwoMinutes(t *testing.T) {
	withPlanned(t, nil, func(t *testing.T, p *planned) {
		p.handOver(t)
		assert.Equal(t, protocol.ServiceNotAvailable, p.three.do(sending("t", "to a slave")).Code)
		time.Sleep(118 * time.Second)
		p.one.send("t", "in time")
		time.Sleep(2 * time.Second)
		assert.Equal(t, protocol.ServiceNotAvailable, p.one.do(sending("t", "late")).Code)
		stored := p.two.stored("t")
		require.Equal(t, []string{"in time"}, texts(stored))
		assert.Equal(t, p.one.conn.LocalAddr(), stored[0].BornHost)
	})
}

func TestForwardedRequestIsNotForwardedAgain(t *testing.T) {
	withPlanned(t, nil, func(t *testing.T, p *planned) {
		p.handOver(t)
		assert.Equal(t, protocol.ServiceNotAvailable, p.one.do(forward.Mark(sending("t", "marked"), testHost, "")).Code)
		assert.Empty(t, p.two.stored("t"))
	})
}

func TestProducerWithAStaleRouteLosesNothing(t *testing.T) {
	withPlanned(t, keys{"recallMessageEnable": "true"}, func(t *testing.T, p *planned) {
		before, handle := p.one.prepare("prepared before"), p.one.sendAfter("recalled", 10*time.Second)
		p.handOver(t)
		assert.Equal(t, protocol.Success, p.one.end(before, message.Committed))
		assert.Equal(t, protocol.Success, p.one.end(p.one.prepare("prepared after"), message.Committed))
		assert.NoError(t, p.one.takeBack(handle).Err())
		require.NoError(t, p.one.conn.Notify(sending("t", "one way")))
		p.one.sendAfter("timer", 10*time.Second)
		time.Sleep(20 * time.Second)
		assert.Equal(t, []string{"prepared before", "prepared after", "one way", "timer"}, texts(p.two.stored("t")))
	})
}

func TestReplyReachesARequesterOnEitherMaster(t *testing.T) {
	withPlanned(t, nil, func(t *testing.T, p *planned) {
		p.one.produceAs("stale")
		p.handOver(t)
		p.two.produceAs("moved")
		for id, on := range map[string]*rig{"stale": p.one, "moved": p.two} {
			reply := sending("t", "answer", "REPLY_TO_CLIENT", id)
			reply.Code = protocol.SendReplyMessageV2
			require.NoError(t, p.one.do(reply).Err())
			assert.Equal(t, "answer", string((<-on.asked).Body))
		}
	})
}

func TestConsumerWithAStaleRouteLosesNothing(t *testing.T) {
	withPlanned(t, nil, func(t *testing.T, p *planned) {
		p.one.join("c")
		p.one.send("t", "failed")
		p.handOver(t)
		assert.True(t, p.one.sendBackFromGo(header.SendBack{Group: "g", DelayLevel: -1}))
		assert.Equal(t, []string{"failed"}, texts(p.two.stored("%DLQ%g")))
		assert.False(t, p.one.sendBackFromGo(header.SendBack{Group: "g", LogOffset: 1 << 30}), "the Go client takes any reply for success")

		commit := header.UpdateConsumerOffset{Topic: "t", Group: "g", Queue: header.Some[int32](0), Offset: header.Some[int64](1)}
		require.NoError(t, p.one.ask(protocol.UpdateConsumerOffset, &commit, nil).Err())
		committed, _ := p.two.offsets.Get(offsets.Key{Topic: "t", Group: "g"}, 0)
		assert.EqualValues(t, 1, committed)
	})
}

func TestOrderlyConsumerWithAStaleRouteKeepsItsLock(t *testing.T) {
	withPlanned(t, nil, func(t *testing.T, p *planned) {
		queues := []body.MessageQueue{{Topic: "t", BrokerName: "broker-a"}}
		ask := func(on *rig, code protocol.Code, id string) *protocol.Frame {
			return on.ask(code, nil, &body.LockRequest{Group: "g", ClientID: id, Queues: queues})
		}
		granted := func(on *rig, id string) bool {
			return len(decoded[body.LockReply](t, ask(on, protocol.LockBatchMQ, id)).Granted) > 0
		}
		require.True(t, granted(p.one, "holder"))
		p.electTelling(2, p.one)
		for range 4 {
			synctest.Wait()
			assert.True(t, granted(p.one, "holder"))
			assert.False(t, granted(p.two, "rival"))
			time.Sleep(25 * time.Second)
		}
		require.NoError(t, ask(p.one, protocol.UnlockBatchMQ, "holder").Err())
		assert.True(t, granted(p.two, "rival"))
	})
}

func TestPopsWithAStaleRouteAreServedByTheNewMaster(t *testing.T) {
	withPlanned(t, nil, func(t *testing.T, p *planned) {
		p.one.send("t", "before")
		before := p.one.take(popping(1, 10*time.Second))
		require.Len(t, before, 1)
		p.handOver(t)
		p.one.settle(before[0])

		waiting := p.one.waitingPops(1, popping(1, 10*time.Second))
		time.Sleep(20 * time.Second)
		require.Empty(t, waiting)
		p.two.send("t", "after")
		after := leases(t, <-waiting)
		require.Len(t, after, 1)
		p.one.settle(p.one.extend(after[0], 20_000))
		time.Sleep(time.Minute)
		assert.Empty(t, p.two.drain())
	})
}

func TestForwardedPollsAreLimited(t *testing.T) {
	withPlanned(t, keys{"popPollingSize": "5000"}, func(t *testing.T, p *planned) {
		p.handOver(t)
		replies := p.one.waitingPops(1100, popping(1, time.Minute))
		assert.InDelta(t, 1000, p.two.heldPops.Len(), 24)
		require.Len(t, replies, 1100-p.two.heldPops.Len())
		assert.Equal(t, protocol.ServiceNotAvailable, (<-replies).Code)
		time.Sleep(time.Minute)
		assert.Empty(t, p.one.take(popping(1, time.Minute)))
	})
}

func TestSendsWaitForAClosedMasterOnlyWithinTheClientsTimeout(t *testing.T) {
	withPlanned(t, nil, func(t *testing.T, p *planned) {
		require.NoError(t, p.two.Close())
		p.electTelling(2, p.one)
		synctest.Wait()
		for _, want := range []time.Duration{2500 * time.Millisecond, 0} {
			began := time.Now()
			assert.Equal(t, protocol.ServiceNotAvailable, p.one.do(sending("t", "refused")).Code)
			assert.InDelta(t, want.Seconds(), time.Since(began).Seconds(), 0.2)
		}
	})
}

func TestAnySlaveForwardsAnOperatorsRequest(t *testing.T) {
	withPlanned(t, nil, func(t *testing.T, p *planned) {
		p.one.join("c")
		p.one.send("t", "first")
		reset := header.ResetOffset{Topic: "t", Group: "g", Queue: header.Some[int32](0), Offset: header.Some[int64](1)}
		require.NoError(t, p.three.ask(protocol.InvokeBrokerToResetOffset, &reset, nil).Err())
		committed, _ := p.one.offsets.Get(offsets.Key{Topic: "t", Group: "g"}, 0)
		assert.EqualValues(t, 1, committed)

		require.NoError(t, p.three.createTopic("made").Err())
		p.two.removeTopic("t")
		assert.Contains(t, p.one.topics.All().Topics, "made")
		assert.NotContains(t, p.one.topics.All().Topics, "t")
	})
}

// withUnequalRights hands over from a broker on 127.0.0.1 to one on 127.0.0.2, each with
// its own accounts. In this network, a connection comes from the host that it goes to.
func withUnequalRights(t *testing.T, version keys, oldAccounts, newAccounts string, test func(t *testing.T, old, next *rig)) {
	withRig(t, keys{"listenPort": "5911"}, func(t *testing.T, r *rig) {
		c := &scripted{addrs: map[int64]string{}}
		r.mock(controllerAddr, c.answer)
		for key, value := range version {
			r.settings[key] = value
		}
		r.settings["enableControllerMode"], r.settings["controllerAddr"], r.settings["haAllowedAddresses"] = "true", controllerAddr, "0.0.0.0/0"
		r.settings["innerClientAuthenticationCredentials"] = `{"accessKey":"the-admin","secretKey":"the-admin-secret"}`
		old := r.beside(10911, keys{"rocketmqHome": homeWith(t, oldAccounts)})
		next := r.beside(20911, keys{"rocketmqHome": homeWith(t, newAccounts), "brokerIP1": "127.0.0.2", "brokerIP2": "127.0.0.2", "bindAddress": "127.0.0.2"})
		time.Sleep(time.Second)
		require.Len(t, c.inSync(), 2)
		c.with(func() { c.elect(2) })
		next.group.RoleChanged()
		time.Sleep(time.Second)
		require.True(t, next.role.IsMaster())
		test(t, old, next)
	})
}

func TestForwardingWidensNobodysRights(t *testing.T) {
	accounts := func(topics string) string {
		return "accounts:\n- {accessKey: the-admin, secretKey: the-admin-secret, admin: true}\n" +
			"- {accessKey: the-tenant, secretKey: the-tenant-secret, topicPerms: [" + topics + "]}\n"
	}
	for name, version := range map[string]keys{
		"1.0": {"aclEnable": "true"},
		"2.0": {"authenticationEnabled": "true", "authorizationEnabled": "true", "migrateAuthFromV1Enabled": "true"},
	} {
		t.Run(name, func(t *testing.T) {
			onNew := "globalWhiteRemoteAddresses: [127.0.0.2]\n" + accounts("Both=PUB, New=PUB")
			withUnequalRights(t, version, accounts("Both=PUB, Old=PUB"), onNew, func(t *testing.T, old, next *rig) {
				require.NoError(t, old.do(signedBy("the-tenant", sending("Both", "allowed"))).Err())
				assert.Equal(t, old.conn.LocalAddr(), next.stored("Both")[0].BornHost)
				denied(t, old.do(sending("Both", "unsigned")))
				for _, topic := range []string{"Old", "New"} {
					denied(t, old.do(signedBy("the-tenant", sending(topic, "refused"))), topic)
					assert.Empty(t, next.stored(topic))
				}
				half := sending("Both", "committed", "TRAN_MSG", "true", "PGROUP", "p", "UNIQ_KEY", "k")
				end := header.EndTransaction{Half: header.Half{LogOffset: next.store.End()}, ProducerGroup: "p", Outcome: int32(message.Committed)}
				// The outcome comes before the former master has a copy of the half to judge it by.
				outcome, err := old.conn.Start(signedBy("the-tenant", asking(protocol.EndTransaction, &end, nil)))
				require.NoError(t, err)
				synctest.Wait()
				require.NoError(t, old.do(signedBy("the-tenant", with(half, "f", "4"))).Err())
				resp, err := outcome.Wait(t.Context())
				require.NoError(t, errors.Join(err, resp.Err()))
				assert.Equal(t, []string{"allowed", "committed"}, texts(next.stored("Both")))

				deletion := asking(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "Both"}, nil)
				denied(t, old.do(signedBy("the-tenant", deletion)))
			})
		})
	}
}

func TestClientCannotClaimAnotherAddress(t *testing.T) {
	home := homeWith(t, "globalWhiteRemoteAddresses: [192.0.2.7]\n"+testAccounts)
	settings := keys{"aclEnable": "true", "rocketmqHome": home, "innerClientAuthenticationCredentials": `{"accessKey":"the-admin","secretKey":"the-admin-secret"}`}
	withRig(t, settings, func(t *testing.T, r *rig) {
		trusted := netip.MustParseAddrPort("192.0.2.7:1")
		for _, req := range []*protocol.Frame{sending("Theirs", "forged"), signedBy("the-tenant", sending("Theirs", "forged"))} {
			for _, secret := range []string{"", "the-tenant-secret"} {
				assert.Error(t, r.do(forward.Mark(req, trusted, secret)).Err())
			}
		}
		require.NoError(t, r.do(forward.Mark(sending("Theirs", "proved"), trusted, "the-admin-secret")).Err())
		assert.Equal(t, []string{"proved"}, texts(r.stored("Theirs")))
	})
}
