package broker

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/convert"
)

// leftPending is what clients still hold of a group that has stopped.
type leftPending struct {
	recallHandle string
	half         header.Half
	popped       lease
}

// leavePending takes about a minute. Most of what it leaves is due 4 minutes after its start.
func leavePending(t *testing.T, r *rig) (left leftPending) {
	for _, topic := range []string{"t", "orders", "ordered", "deleted"} {
		require.NoError(t, r.createTopic(topic).Err())
	}
	for i := range int64(fixtureOrders) {
		r.send("orders", orderText(i), message.PropKeys, fmt.Sprint("key", i))
	}
	require.NoError(t, r.ask(protocol.UpdateAndCreateSubscriptionGroup, nil, new(body.NewGroupConfig("g"))).Err())
	require.NoError(t, r.ask(protocol.UpdateConsumerOffset, &header.UpdateConsumerOffset{
		Group: "g", Topic: "orders", Queue: header.Some[int32](0), Offset: header.Some[int64](40),
	}, nil).Err())
	require.NoError(t, r.ask(protocol.ConsumerSendMsgBack, &header.SendBack{Group: "g", LogOffset: r.stored("orders")[39].LogOffset, DelayLevel: 2}, nil).Err())
	r.send("deleted", "for the deleted topic", message.PropDelayLevel, "2")
	require.NoError(t, r.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "deleted"}, nil).Err())
	require.NoError(t, r.createTopic("deleted").Err())
	r.send("deleted", "for its successor", message.PropDelayLevel, "2")

	r.sendAfter("carried timer", 4*time.Minute)
	time.Sleep(time.Second)
	_, err := r.timers.CopyForward(t.Context(), r.store.End())
	require.NoError(t, err)
	for i := range 100 { // more than a file of the timer log holds
		r.sendAfter(fmt.Sprint("timer ", i), 4*time.Minute)
	}
	require.NoError(t, r.takeBack(r.sendAfter("recalled before", 4*time.Minute)).Err())
	left.recallHandle = r.sendAfter("recalled after", 4*time.Minute)
	r.send("t", "delivered level", message.PropDelayLevel, "1")
	r.send("t", "level", message.PropDelayLevel, "2")
	require.Equal(t, protocol.Success, r.end(r.prepare("rolled back"), message.RolledBack))
	require.Equal(t, protocol.Success, r.end(r.prepare("committed"), message.Committed))
	left.half = r.prepare("half")
	time.Sleep(2 * time.Second)
	require.ElementsMatch(t, []string{"delivered level", "committed"}, r.drain())
	r.send("t", "long pop")
	require.Len(t, r.take(popping(1, 4*time.Minute)), 1)
	r.send("t", "acknowledged after")
	left.popped = r.take(popping(1, 4*time.Minute))[0]
	time.Sleep(time.Minute)
	r.send("t", "short pop")
	require.Len(t, r.take(popping(1, 30*time.Second)), 1)
	r.send("ordered", "ordered pop")
	require.Len(t, r.take(orderedPopping()), 1)
	require.NoError(t, r.store.Expire(4096))
	return left
}

func TestAConvertedLeaderFinishesItsWorkUnderAController(t *testing.T) {
	shared := keys{"mappedFileSizeCommitLog": "4096", "messageDelayLevel": "1s 4m", "recallMessageEnable": "true"}
	withLedgerGroup(t, 3, shared, func(t *testing.T, g *ledgerGroup) {
		g.bootAll()
		leader := g.master()
		left := leavePending(t, leader.rig)
		due := time.Now().Add(177 * time.Second)
		for _, m := range g.others(leader) {
			m.stop()
		}
		queues := leader.store.Queues()
		first, _ := leader.store.Bounds(store.QueueID{Topic: "orders"})
		require.Positive(t, first)
		leader.stop()

		converting := func(m *ledgerMember) error {
			cfg, err := conf.NewBroker(m.settings)
			require.NoError(t, err)
			opts := convert.Options{Store: cfg.StoreConfig(), Members: cfg.DLedger.IDs()}
			opts.Store.FS = m.disk
			_, err = convert.Run(t.Context(), opts)
			return err
		}
		for _, m := range g.others(leader) {
			require.ErrorIs(t, converting(m), convert.ErrRefused, m.id)
		}
		require.NoError(t, converting(leader))
		require.ErrorContains(t, leader.tryBoot(), "set enableDLegerCommitLog=false")

		base := &rig{t: t, network: new(memnet.Network), settings: maps.Clone(leader.settings)}
		maps.Copy(base.settings, keys{
			"enableDLegerCommitLog": "false", "namesrvAddr": "", "brokerIP1": "127.0.0.1", "brokerIP2": "127.0.0.1", "bindAddress": "127.0.0.1",
		})
		t.Cleanup(func() { time.Sleep(time.Minute) }) // Raft's goroutines may be in a back-off
		s := newSite(t, base, 1, nil)
		master := &replica{site: s, rig: &rig{t: t, network: base.network, disk: leader.disk.Crash(), settings: maps.Clone(base.settings)}}
		maps.Copy(master.settings, keys{"enableControllerMode": "true", "controllerAddr": strings.Join(s.addrs, ";")})
		master.boot()
		t.Cleanup(func() { _ = master.Close() })
		s.awaitMaster(master, 10*time.Second)
		for _, q := range queues {
			if !strings.HasPrefix(q.Topic, "rmq_sys_") { // the stop and the start may add to the broker's own
				assert.Equal(t, q.End, master.store.Stored(q.QueueID), "%v", q.QueueID)
			}
		}
		slave := s.add(2)
		s.awaitInSync(2)
		requireOrders(t, master.rig, first)
		finishPending(t, master.rig, left, due)
		assert.Equal(t, master.stored("t"), slave.stored("t"))
		assert.NotRegexp(t, "level=ERROR|rebuil", s.log.String())
	})
}

func requireOrders(t *testing.T, r *rig, wantFirst int64) {
	assert.Equal(t, "40", r.ask(protocol.QueryConsumerOffset, &header.QueryConsumerOffset{Group: "g", Queue: header.Queue{Topic: "orders"}}, nil).Fields.Get("offset"))
	first, end := r.store.Bounds(store.QueueID{Topic: "orders"})
	require.Equal(t, [2]int64{wantFirst, fixtureOrders}, [2]int64{first, end})
	for i := first; i < end; i++ {
		pull := pulling("orders", i, "*")
		pull.MaxCount = 1
		resp := r.ask(protocol.PullMessage, pull, nil)
		require.Equal(t, orderText(i), string(message.View(resp.Body).Body()))
		found, err := r.store.Query(t.Context(), store.QueryRequest{Topic: "orders", Key: fmt.Sprint("key", i), End: 1 << 60, MaxCount: 9})
		require.NoError(t, err)
		byKey, err := found.Records.Bytes()
		require.NoError(t, err)
		require.Equal(t, resp.Body, byKey)
	}
}

// finishPending wants each message once, and none before it is due.
func finishPending(t *testing.T, r *rig, left leftPending, due time.Time) {
	assert.Empty(t, r.drain())
	assert.Empty(t, r.take(orderedPopping()))
	require.NoError(t, r.takeBack(left.recallHandle).Err())
	r.settle(left.popped)
	assert.NotEqual(t, protocol.Success, r.end(left.half, message.Committed), "its old offset names nothing")
	r.produceAs("producer")
	var checks []header.CheckTransaction
	for range 62 {
		time.Sleep(time.Second)
		for _, check := range r.checks() {
			require.Equal(t, protocol.Success, r.end(check.Half, message.Committed))
			checks = append(checks, check)
		}
	}
	require.Len(t, checks, 1)
	assert.ElementsMatch(t, []string{"half", "short pop"}, r.drain())

	time.Sleep(time.Until(due.Add(-3 * time.Second)))
	assert.Empty(t, r.drain())
	assert.Empty(t, r.stored("%RETRY%g"))
	time.Sleep(20 * time.Second)
	synctest.Wait()
	want := []string{"carried timer", "level", "long pop"}
	for i := range 100 {
		want = append(want, fmt.Sprint("timer ", i))
	}
	assert.ElementsMatch(t, want, r.drain())
	assert.Len(t, r.take(orderedPopping()), 1)
	assert.Equal(t, []string{orderText(39)}, texts(r.stored("%RETRY%g")))
	assert.Equal(t, []string{"for its successor"}, texts(r.stored("deleted")))
}
