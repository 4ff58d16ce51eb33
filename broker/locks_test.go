package broker

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

func lockRequestOf(client string, queues ...int32) *body.LockRequest {
	req := &body.LockRequest{Group: "g", ClientID: client}
	for _, queue := range queues {
		req.Queues = append(req.Queues, body.MessageQueue{Topic: "T", BrokerName: "broker-a", QueueID: queue})
	}
	return req
}

// lockAs returns the queues of topic T that a member of group g is granted.
func (c *client) lockAs(id string, queues ...int32) (granted []int32) {
	for _, queue := range decoded[body.LockReply](c.t, c.ask(protocol.LockBatchMQ, nil, lockRequestOf(id, queues...))).Granted {
		granted = append(granted, queue.QueueID)
	}
	return granted
}

func (c *client) unlockAs(id string, queues ...int32) {
	require.NoError(c.t, c.ask(protocol.UnlockBatchMQ, nil, lockRequestOf(id, queues...)).Err())
}

func (c *client) refusesLock(id string) {
	assert.Equal(c.t, protocol.ServiceNotAvailable, c.ask(protocol.LockBatchMQ, nil, lockRequestOf(id, 0)).Code)
}

func TestElectedMasterLetsOnlyTheHolderLock(t *testing.T) {
	for _, allAck := range []string{"true", "false"} {
		withGroup(t, keys{"allAckInSyncStateSet": allAck}, func(t *testing.T, c *scripted, one, two *rig) {
			require.Equal(t, []int32{0, 1, 2}, one.lockAs("a", 0, 1, 2))
			assert.Equal(t, one.store.End(), two.store.End(), "when the client has its answer")
			one.unlockAs("a", 2)
			two.refusesLock("b")
			time.Sleep(time.Second)
			two.restartOn(two.disk)
			time.Sleep(time.Second)

			c.with(func() { c.elect(2) })
			tell(one, two)
			assert.Empty(t, one.lockAs("b", 0, 1), "the former master asks the new one")
			assert.Equal(t, []int32{2, 3}, two.lockAs("b", 0, 1, 2, 3))
			assert.Equal(t, []int32{0}, two.lockAs("a", 0, 2))

			// The first master does not go by what it knew in its earlier term.
			two.unlockAs("a", 0)
			time.Sleep(time.Second)
			c.with(func() { c.elect(1) })
			tell(one, two)
			assert.Equal(t, []int32{0}, one.lockAs("c", 0, 1, 2, 3))
			time.Sleep(54 * time.Second) // only the lease from the first term has run out
			assert.Equal(t, []int32{1}, one.lockAs("d", 0, 1, 2, 3))
		})
	}
}

func TestNewMasterGrantsNothingOnWhichItsLogAndItsVoteDiffer(t *testing.T) {
	for _, voteIsLater := range []bool{true, false} {
		withGroup(t, nil, func(t *testing.T, c *scripted, one, two *rig) {
			steps := []func(){
				func() {
					vote := lockRequestOf("voted", 0, 1, 2)
					vote.OnlyThisBroker = true
					require.Len(t, decoded[body.LockReply](t, two.ask(protocol.LockBatchMQ, nil, vote)).Granted, 3)
				},
				func() { require.Len(t, one.lockAs("logged", 0, 1, 2), 3) },
			}
			earlier, later := "voted", "logged"
			if voteIsLater {
				slices.Reverse(steps)
				earlier, later = later, earlier
			}
			steps[0]()
			time.Sleep(10 * time.Second)
			steps[1]()
			c.with(func() { c.elect(2) })
			tell(one, two)
			for _, id := range []string{earlier, later, "other"} {
				assert.Empty(t, two.lockAs(id, 0, 1, 2), id)
			}

			two.unlockAs(earlier, 0)
			two.unlockAs(later, 1)
			assert.Empty(t, two.lockAs("other", 0, 1, 2))
			assert.Equal(t, []int32{0}, two.lockAs(later, 0, 1, 2))
			assert.Equal(t, []int32{1}, two.lockAs(earlier, 0, 1, 2))

			time.Sleep(51 * time.Second)
			assert.Empty(t, two.lockAs(earlier, 2))
			assert.Equal(t, []int32{2}, two.lockAs(later, 2), "the earlier lease has run out")
		})
	}
}

func TestReplacedMasterGrantsNoLockBeforeItKnows(t *testing.T) {
	withGroup(t, keys{"allAckInSyncStateSet": "false"}, func(t *testing.T, c *scripted, one, two *rig) {
		require.Equal(t, []int32{0}, one.lockAs("a", 0))
		c.with(func() { c.down = true })
		require.NoError(t, two.Close())
		var waiting sync.WaitGroup
		waiting.Go(func() { one.refusesLock("a") })
		synctest.Wait()
		began := time.Now()
		one.join("a")
		assert.Zero(t, time.Since(began), "the connection is not held up")
		waiting.Wait()

		time.Sleep(time.Minute)
		began = time.Now()
		one.refusesLock("a")
		assert.Zero(t, time.Since(began), "once it is fenced")
	})
}

func TestNewMasterLeavesTheTopicOfLocksOutOfItsTable(t *testing.T) {
	withGroup(t, nil, func(t *testing.T, c *scripted, one, two *rig) {
		require.Equal(t, []int32{0}, one.lockAs("a", 0))
		left := two.disk.Kill()
		require.NoError(t, errors.Join(two.Close(), one.Close()))
		c.with(func() { c.elect(2) })
		two.disk = left
		require.NoError(t, two.start())
		assert.Equal(t, []int32{1}, two.lockAs("b", 0, 1))
		assert.NotContains(t, two.topics.All().Topics, topics.LockTopic)
	})
}

func TestLocksOutlastARestartOfAnElectedMaster(t *testing.T) {
	withGroup(t, nil, func(t *testing.T, _ *scripted, one, _ *rig) {
		require.Equal(t, []int32{0}, one.lockAs("a", 0))
		one.restartOn(one.disk)
		time.Sleep(5 * time.Second)
		assert.Equal(t, []int32{1}, one.lockAs("b", 0, 1))
		assert.Equal(t, protocol.NoPermission, one.do(sending(topics.LockTopic, "forged")).Code)
	})
}

// withStrictGroup runs a test on a master and two slaves with lockInStrictMode. list
// changes what their name server says of them.
func withStrictGroup(t *testing.T, extra keys, test func(t *testing.T, brokers [3]*rig, list func(map[int64]string))) {
	all := keys{"namesrvAddr": nameServerA, "lockInStrictMode": "true", "totalReplicas": "3", "serverChannelMaxIdleTimeSeconds": "0"}
	maps.Copy(all, extra)
	withRig(t, all, func(t *testing.T, r *rig) {
		var mu sync.Mutex
		var members map[int64]string
		r.mock(nameServerA, func(req *protocol.Frame) *protocol.Frame {
			if req.Code != protocol.GetBrokerMemberGroup {
				return new(pair).asNameServer(req)
			}
			mu.Lock()
			defer mu.Unlock()
			return success(nil, &body.MemberGroup{Group: body.Members{Addrs: members}})
		})
		list := func(now map[int64]string) {
			mu.Lock()
			members = now
			mu.Unlock()
			time.Sleep(2 * time.Second)
		}
		brokers := [3]*rig{r, r.beside(20911, keys{"brokerRole": "SLAVE", "brokerId": "1"}), r.beside(30911, keys{"brokerRole": "SLAVE", "brokerId": "2"})}
		list(map[int64]string{0: masterAddr, 1: brokers[1].Addr(), 2: brokers[2].Addr()})
		test(t, brokers, list)
	})
}

func TestStrictLocksHoldThroughAnActingMaster(t *testing.T) {
	withStrictGroup(t, keys{"enableSlaveActingMaster": "true"}, func(t *testing.T, b [3]*rig, list func(map[int64]string)) {
		require.Equal(t, []int32{0, 1}, b[0].lockAs("a", 0, 1))
		b[0].unlockAs("a", 1)
		b[1].refusesLock("b")
		synctest.Wait()
		require.NoError(t, b[0].Close())
		list(map[int64]string{1: b[1].Addr(), 2: b[2].Addr()})
		assert.Equal(t, []int32{1}, b[1].lockAs("b", 0, 1))
		assert.Equal(t, []int32{0}, b[1].lockAs("a", 0, 1))

		require.NoError(t, b[0].start())
		list(map[int64]string{0: masterAddr, 1: b[1].Addr(), 2: b[2].Addr()})
		b[1].refusesLock("b")
		assert.Equal(t, []int32{2}, b[0].lockAs("c", 0, 1, 2), "the master has forgotten, and its slaves have not")
		assert.Equal(t, []int32{0}, b[0].lockAs("a", 0), "a request that failed keeps nothing from the holder")
	})
}

func TestStrictLocksNeedAMajority(t *testing.T) {
	withStrictGroup(t, nil, func(t *testing.T, b [3]*rig, list func(map[int64]string)) {
		const mute = "127.0.0.1:40911"
		asked, release := make(chan body.LockRequest, 10), make(chan struct{})
		defer close(release)
		b[0].mock(mute, func(req *protocol.Frame) *protocol.Frame {
			var got body.LockRequest
			assert.NoError(t, fastjson.Unmarshal(req.Body, &got))
			asked <- got
			<-release
			return success(nil, nil)
		})
		list(map[int64]string{0: masterAddr, 1: b[1].Addr(), 2: mute})
		began := time.Now()
		assert.Equal(t, []int32{0}, b[0].lockAs("a", 0))
		assert.Zero(t, time.Since(began), "a majority does not wait for the rest")
		want := lockRequestOf("a", 0)
		want.OnlyThisBroker = true
		assert.Equal(t, *want, <-asked)

		list(map[int64]string{0: masterAddr, 1: masterAddr, 2: mute})
		assert.Empty(t, b[0].lockAs("a", 0, 1), "a broker that is listed twice has one vote")
	})
}
