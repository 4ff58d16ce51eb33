package broker

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

const sharedRetries = "%RETRY%shop_order_paid"

// popAs pops all that a group can get, and acknowledges none of it.
func (c *client) popAs(group, topic string, invisible time.Duration) []string {
	h := popping(32, invisible)
	h.Group, h.Topic = group, topic
	return bodies(c.t, c.ask(protocol.PopMessage, h, nil))
}

// lagOf sums what request 208 reports, as mqadmin does.
func (c *client) lagOf(group, topic string) (lag int64) {
	stats := decoded[body.ConsumeStats](c.t, c.ask(protocol.GetConsumeStats, &header.ConsumeStats{Group: group, Topic: topic}, nil))
	for _, at := range stats.Queues {
		lag += at.BrokerOffset - at.ConsumerOffset
	}
	return lag
}

func (c *client) dropTopic(name string) error {
	return c.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: name}, nil).Err()
}

func (r *rig) skippedFor(reason skips.Reason) (count int64) {
	for series, n := range r.skips.All() {
		if series.Reason == reason {
			count += n
		}
	}
	return count
}

// collide leaves a retry of each of three groups in one retry topic.
func (r *rig) collide(send func(topic, text string)) {
	send("order_paid", "shop's")
	send("paid", "shop_order's")
	r.send("pushed", "pushed", "ORIGIN_GROUP", "shop", "1ST_POP_TIME", "1") // as if it had been popped and sent again
	require.Len(r.t, r.popAs("shop", "order_paid", time.Second), 1)
	require.Len(r.t, r.popAs("shop_order", "paid", 2*time.Second), 1)
	time.Sleep(4 * time.Second)
	require.True(r.t, r.sendBackFromGo(header.SendBack{Group: "shop_order_paid", LogOffset: r.stored("pushed")[0].LogOffset, DelayLevel: 1}))
	require.NoError(r.t, r.offsets.Commit(offsets.Key{Topic: sharedRetries, Group: "shop_order_paid"}, 0, 0))
	time.Sleep(2 * time.Second)
	require.Len(r.t, r.stored(sharedRetries), 3)
}

func (c *client) pullAsGroup(group, topic string) []string {
	h := pulling(topic, 0, "*")
	h.Group = group
	return bodies(c.t, c.ask(protocol.PullMessage, h, nil))
}

func TestGroupsThatShareARetryTopicGetOnlyTheirOwn(t *testing.T) {
	for _, full := range []bool{false, true} {
		withRig(t, keys{"metricsExporterType": "PROM"}, func(t *testing.T, r *rig) {
			if full {
				r.collide(r.sendFull)
			} else {
				r.collide(func(topic, text string) { r.send(topic, text) })
			}
			for _, group := range []string{"shop", "shop_order", "shop_order_paid"} {
				assert.EqualValues(t, 1, r.lagOf(group, ""), group)
				assert.Equal(t, []float64{1}, r.metric("rocketmq_consumer_lag_messages", `consumer_group="`+group+`".*is_retry="true"`), group)
			}
			assert.Equal(t, []string{"pushed"}, r.pullAsGroup("shop_order_paid", sharedRetries))
			assert.Len(t, r.pullAsGroup("TOOLS_CONSUMER", sharedRetries), 3)

			queue := header.PopQueue{Group: "shop_order", Topic: "paid", Queue: -1}
			assert.Equal(t, []string{"shop_order's"}, bodies(t, r.ask(protocol.PeekMessage, &header.Peek{PopQueue: queue, MaxCount: 32}, nil)))
			one := popping(1, time.Hour)
			one.PopQueue = queue
			assert.Equal(t, []string{"shop_order's"}, bodies(t, r.ask(protocol.PopMessage, one, nil)))
			assert.Equal(t, "false", r.ask(protocol.Notification, &header.Notification{PopQueue: queue}, nil).Fields.Get("hasMsg"))
			assert.Equal(t, []string{"shop's"}, r.popAs("shop", "order_paid", time.Hour))
		})
	}
}

func TestOlderRetriesGoToWhomTheyMayBelong(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		require.NoError(t, r.createTopic("paid").Err())
		r.shapeTopic(sharedRetries, 1, 1, 6)
		for _, mark := range []string{"1ST_POP_TIME", "RETRY_TOPIC", "unmarked"} {
			require.NoError(t, r.appender.Append(&message.Record{
				Topic: sharedRetries, Body: []byte(mark), Properties: message.AppendProperty(nil, mark, "1"),
				BornHost: r.live.Get().StoreHost, StoreHost: r.live.Get().StoreHost,
			}))
		}
		require.NoError(t, r.appender.WaitDurable())
		assert.Equal(t, []string{"1ST_POP_TIME", "unmarked"}, r.popAs("shop_order", "paid", time.Hour))
		assert.Equal(t, []string{"RETRY_TOPIC", "unmarked"}, r.pullAsGroup("shop_order_paid", sharedRetries))
	})
}

func TestADeletionSparesOthersRetries(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.collide(func(topic, text string) { r.send(topic, text) })
		require.NoError(t, r.ask(protocol.DeleteSubscriptionGroup, &header.DeleteGroup{Group: "shop_order_paid", CleanOffsets: true}, nil).Err())
		require.ErrorContains(t, r.dropTopic(sharedRetries), "holds 1 retries of group shop")

		require.NoError(t, r.dropTopic("order_paid"))
		assert.EqualValues(t, 1, r.skippedFor(skips.Deleted))
		r.restartOn(r.disk)
		r.send("order_paid", "new")
		assert.Equal(t, []string{"new"}, r.popAs("shop", "order_paid", time.Hour))
		assert.Equal(t, []string{"shop_order's"}, r.popAs("shop_order", "paid", time.Hour))

		require.NoError(t, r.dropTopic("order_paid"))
		require.NoError(t, r.dropTopic("paid"))
		assert.NotContains(t, r.topics.All().Topics, sharedRetries)
	})
}

func TestPopsShowAsLagUntilTheyAreAcknowledged(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.fill(5)
		r.join("c", body.SubscriptionData{Topic: "t", Expression: "*"})
		require.Len(t, r.take(popping(32, time.Second)), 5)
		assert.EqualValues(t, 5, r.lagOf("g", ""), "in flight")
		time.Sleep(3 * time.Second)
		assert.EqualValues(t, 5, r.lagOf("g", ""), "as retries")
		assert.EqualValues(t, 5, r.lagOf("g", "t"), "as retries of a topic")

		taken := r.take(popping(32, time.Hour))
		r.idle(2 * time.Minute)
		r.settle(taken[0])
		assert.EqualValues(t, 4, r.lagOf("g", ""), "in the wheel")
		r.restartOn(r.disk)
		time.Sleep(time.Second)
		assert.EqualValues(t, 4, r.lagOf("g", ""), "after a restart")
		for _, l := range taken[1:] {
			r.settle(l)
		}
		assert.Zero(t, r.lagOf("g", ""))
	})
}

func TestACheckpointOfADeletedTopicRevivesNothing(t *testing.T) {
	for _, wait := range []time.Duration{0, 2 * time.Minute} { // the second is in the wheel
		withRig(t, nil, func(t *testing.T, r *rig) {
			r.fill(2)
			old := r.take(popping(2, 4*time.Minute))
			r.idle(wait)
			require.NoError(t, r.dropTopic("t"))
			time.Sleep(time.Second)
			r.fill(2)
			require.Len(t, r.drain(), 2)
			assert.Equal(t, protocol.NoMessage, r.ask(protocol.ChangeMessageInvisibleTime, &header.ChangeInvisibility{Ack: old[0].Ack}, nil).Code)
			r.idle(5 * time.Minute)
			assert.Empty(t, r.drain())
			assert.EqualValues(t, 2, r.skippedFor(skips.Deleted))
		})
	}
}

func TestJavasCheckpointOfADeletedTopicRevivesNothing(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.fill(1)
		require.Len(t, r.drain(), 1)
		now := time.Now().UnixMilli()
		text := fmt.Sprintf(`{"bm":0,"d":[0],"it":30000,"n":1,"c":"g","pt":%d,"q":0,"so":0,"t":"t"}`, now+1)
		r.send(reviveTopic, text, "TAGS", "ck", "TIMER_DELIVER_MS", strconv.FormatInt(now+29_000, 10))
		time.Sleep(time.Second)
		require.NoError(t, r.dropTopic("t"))
		r.fill(1)
		require.Len(t, r.drain(), 1)
		time.Sleep(time.Minute)
		assert.Empty(t, r.drain())
		assert.EqualValues(t, 1, r.skippedFor(skips.Deleted))
	})
}

func TestShrinkingStrandsNoPop(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.fill(4)
		h := popping(32, 10*time.Second)
		h.Queue = 1
		taken := r.take(h)
		r.shapeTopic("t", 1, 1, 6)
		r.shapeTopic("%RETRY%g_t", 0, 0, 0)
		r.settle(taken[0])
		time.Sleep(12 * time.Second)
		assert.ElementsMatch(t, []string{"0", "2", "3"}, r.drain())
		r.idle(2 * time.Minute)
		assert.Empty(t, r.drain())
	})
}

// damageBody changes a byte of a stored record's body.
func (r *rig) damageBody(record message.Record) {
	f, err := r.disk.Edit("/store/commitlog/00000000000000000000")
	require.NoError(r.t, err)
	_, err = f.WriteAt([]byte{^record.Body[0]}, record.LogOffset+int64(bytes.Index(record.AppendTo(nil), record.Body)))
	require.NoError(r.t, err)
	require.NoError(r.t, f.Close())
}

func TestDamageBlocksNoOtherPop(t *testing.T) {
	withRig(t, keys{"reviveQueueNum": "1"}, func(t *testing.T, r *rig) {
		for i := range 5 {
			r.send("t", "message "+strconv.Itoa(i))
		}
		r.take(popping(1, 20*time.Second))
		r.take(popping(2, 20*time.Second))
		stored, checkpoints := r.stored("t"), r.stored(reviveTopic)
		r.send("t", "last")
		require.NoError(t, r.Close())
		r.damageBody(checkpoints[0]) // of message 0
		r.damageBody(stored[1])      // which is in flight
		r.damageBody(stored[3])      // which is yet to be popped
		require.NoError(t, r.start())
		time.Sleep(40 * time.Second)
		assert.ElementsMatch(t, []string{"message 2", "message 4", "last"}, r.drain())
		assert.Equal(t, map[skips.Series]int64{
			{Topic: reviveTopic, Reason: skips.Damaged}:     1,
			{Topic: "t", Group: "g", Reason: skips.Damaged}: 2,
		}, r.skips.All())
	})
}

func TestACheckpointOutlivesDamageInTheWheel(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "m")
		r.take(popping(1, 3*time.Minute))
		r.idle(90 * time.Second)
		r.damageBody(r.stored("rmq_sys_wheel_timer")[0])
		r.idle(4 * time.Minute)
		assert.Equal(t, []string{"m"}, r.drain())
	})
}

func TestAnUnacknowledgedMessageThatExpiredIsCounted(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "old")
		for range 3 {
			r.send("pad", strings.Repeat("x", 400<<10))
		}
		r.send("t", "new")
		require.Len(t, r.take(popping(2, 10*time.Second)), 2)
		r.restartOn(r.disk) // since nothing after the last checkpoint expires
		require.NoError(t, r.store.Expire(1<<20))
		first, _ := r.store.Bounds(store.QueueID{Topic: "t"})
		require.EqualValues(t, 1, first)
		time.Sleep(12 * time.Second)
		assert.Equal(t, []string{"new"}, r.drain())
		assert.EqualValues(t, 1, r.skips.All()[skips.Series{Topic: "t", Group: "g", Reason: skips.Expired}])
	})
}

func (r *rig) restartWithClock(stepped *atomic.Int64) {
	require.NoError(r.t, r.Close())
	cfg := r.cfg
	now := func() time.Time { return time.Now().Add(time.Duration(stepped.Load())) }
	var err error
	r.Broker, err = Start(&cfg, Options{FS: r.disk, Listen: r.network.Listen, Dial: r.network.Dial, Now: now})
	require.NoError(r.t, err)
	r.client = r.dial(r.Addr())
}

func TestInvisibilityKeepsItsLengthAcrossAStepOfTheClock(t *testing.T) {
	for _, step := range []time.Duration{8 * time.Hour, -8 * time.Hour} {
		for _, invisible := range []time.Duration{30 * time.Second, 5 * time.Minute} { // the second goes through the wheel
			for _, how := range []string{"plain", "plain, with a restart", "ordered", "ordered, with a restart"} {
				withRig(t, nil, func(t *testing.T, r *rig) {
					var stepped atomic.Int64
					r.restartWithClock(&stepped)
					r.send("t", "acknowledged")
					r.send("t", "returns")
					h := popping(2, invisible)
					h.Order = strings.HasPrefix(how, "ordered")
					taken := r.take(h)
					r.idle(invisible / 2)
					stepped.Store(int64(step))
					if strings.HasSuffix(how, "restart") {
						r.restartWithClock(&stepped)
					}
					time.Sleep(time.Second)
					r.settle(taken[0])
					r.idle(invisible/2 - 2*time.Second)
					require.Empty(t, r.take(h), "%v, %v, %s", step, invisible, how)
					time.Sleep(6 * time.Second)
					require.Equal(t, []string{"returns"}, bodies(t, r.ask(protocol.PopMessage, h, nil)), "%v, %v, %s", step, invisible, how)
				})
			}
		}
	}
}

func TestRetriesOfPopsShowAsLagAfterACrash(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "m")
		require.Len(t, r.popAs("g", "t", time.Second), 1)
		time.Sleep(3 * time.Second)
		require.Len(t, r.stored("%RETRY%g_t"), 1)
		r.restartOn(r.disk.Crash())
		assert.EqualValues(t, 1, r.lagOf("g", ""))
	})
}

func TestRetriesShowAsLagThoughTheGroupHasNoOtherOffset(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "m")
		require.Len(t, r.popAs("g", "t", time.Second), 1)
		time.Sleep(3 * time.Second)
		require.NoError(t, r.purger.Readers(func(key offsets.Key) bool { return key.Topic == "t" }))
		r.restartOn(r.disk)
		r.join("c", body.SubscriptionData{Topic: "t", ExpressionType: "TAG", Expression: "*"})
		assert.EqualValues(t, 1, r.lagOf("g", ""))
	})
}

func TestAnOldHandleBringsBackNoRetryOfADeletedTopic(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.collide(func(topic, text string) { r.send(topic, text) })
		old := header.Ack{PopQueue: header.PopQueue{Group: "shop", Topic: sharedRetries}}
		old.Handle = fmt.Sprintf("0 %d 1000 0 1 broker-a 0", time.Now().UnixMilli())
		require.NoError(t, r.dropTopic("order_paid"))
		resp := r.ask(protocol.ChangeMessageInvisibleTime, &header.ChangeInvisibility{Ack: old, InvisibleMillis: 1000}, nil)
		assert.ErrorContains(t, resp.Err(), "went with its topic")
		time.Sleep(5 * time.Second)
		assert.Len(t, r.stored(sharedRetries), 3)
	})
}

func TestHidingAnAcknowledgedOrderedMessageMakesNoRetry(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.fill(1)
		h := popping(1, time.Minute)
		h.Order = true
		taken := r.take(h)[0]
		r.settle(taken)
		r.extend(r.extend(taken, 1000), 1000)
		time.Sleep(5 * time.Second)
		assert.Empty(t, r.stored("%RETRY%g_t"))
	})
}

func TestAnAckMayLeaveTheWheelBeforeItsCheckpoint(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.fill(4)
		now := time.Now().UnixMilli()
		r.leaveInWheel(now, "ack", `"ao":0`, now+5000)
		r.leaveInWheel(now, "ck", `"bm":0,"d":[0,1],"it":5000,"n":2,"ro":0,"sp":false`, now+7000)
		time.Sleep(20 * time.Second)
		assert.Equal(t, []string{"2"}, texts(r.stored("%RETRY%g_t")))
	})
}

func TestAReplayTellsTwoPopsOfOneMillisecondApart(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "m")
		for range 7 { // so that the two pops below are in the last lane and the first
			r.send("other", "m")
			require.NotEmpty(t, r.popAs("g", "other", time.Hour))
		}
		first := r.take(popping(1, 10*time.Second))[0]
		require.NoError(t, r.ask(protocol.InvokeBrokerToResetOffset, &header.ResetOffset{Group: "g", Topic: "t"}, nil).Err())
		r.settle(first)
		require.Len(t, r.take(popping(1, 10*time.Second)), 1)
		r.restartOn(r.disk.Kill())
		time.Sleep(20 * time.Second)
		assert.Len(t, r.stored("%RETRY%g_t"), 1)
	})
}

func TestACarriedPopGoesWithItsTopicThoughItsRetryTopicStays(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.collide(func(topic, text string) { r.send(topic, text) })
		require.Len(t, r.popAs("shop", "order_paid", 2*time.Hour), 1)
		time.Sleep(62 * time.Second)
		carried, err := r.pops.CopyForward(t.Context(), r.store.End(), r.timers.Waiting)
		require.NoError(t, err)
		require.Positive(t, carried)
		require.NoError(t, r.dropTopic("order_paid"))
		r.stopFor(2 * time.Hour)
		assert.Len(t, r.stored(sharedRetries), 3)
	})
}

func TestOthersRetriesAreNoSkipWhenTheirTopicGoes(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("order_paid", "m")
		require.Len(t, r.popAs("shop", "order_paid", time.Hour), 1)
		require.True(t, r.sendBackFromGo(header.SendBack{Group: "shop_order_paid", LogOffset: r.stored("order_paid")[0].LogOffset, DelayLevel: 1}))
		require.Empty(t, r.popAs("shop", "order_paid", time.Hour))
		time.Sleep(2 * time.Second)
		require.NoError(t, r.dropTopic(sharedRetries))
		assert.Zero(t, r.skippedFor(skips.Deleted))
	})
}

func TestAHandleFromBeforeAForgottenDeletionRevivesNothing(t *testing.T) {
	withRig(t, expiring(nil), func(t *testing.T, r *rig) {
		change := func(ack header.Ack) protocol.Code {
			return r.ask(protocol.ChangeMessageInvisibleTime, &header.ChangeInvisibility{Ack: ack, InvisibleMillis: 1000}, nil).Code
		}
		r.fill(1)
		old := r.take(popping(1, time.Minute))
		require.NoError(t, r.dropTopic("t"))
		r.pad(2)
		r.stopFor(2 * time.Hour)
		r.retention.DeleteExpired()
		require.EqualValues(t, 1, r.segments())
		r.restartOn(r.disk)
		require.Zero(t, r.store.DeletedAt("t"), "the log has nothing from before the deletion")

		r.fill(1)
		taken := r.take(popping(1, time.Minute))
		require.Len(t, taken, 1)
		assert.Equal(t, protocol.NoMessage, change(old[0].Ack))
		r.idle(10 * time.Second)
		assert.Empty(t, r.drain())
		assert.Equal(t, protocol.Success, change(taken[0].Ack))
	})
}
