package broker

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/role"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store/vfs"
)

const controllerAddr = "127.0.0.1:9878"

// scripted is a mock of a controller, which elects the first broker and then whom a test says.
type scripted struct {
	mu     sync.Mutex
	down   bool
	addrs  map[int64]string
	master int64
	epoch  int32
	set    body.SyncStateSet
}

func (c *scripted) with(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *scripted) elect(id int64) {
	c.master, c.epoch, c.set = id, c.epoch+1, body.SyncStateSet{Members: []int64{id}, Epoch: c.set.Epoch + 1}
}

func (c *scripted) inSync() (members []int64) {
	c.with(func() { members = slices.Clone(c.set.Members) })
	return members
}

func (c *scripted) answer(req *protocol.Frame) *protocol.Frame {
	c.mu.Lock()
	defer c.mu.Unlock()
	var h header.Header
	var content any
	switch {
	case c.down:
		return protocol.ErrorResponse(protocol.Errorf(protocol.ControllerNotLeader, "down"))
	case req.Code == protocol.ControllerGetMetadataInfo:
		h = &header.ControllerMetadata{IsLeader: true}
	case req.Code == protocol.ControllerGetNextBrokerID:
		h = &header.NextBrokerIDReply{BrokerGroup: header.BrokerGroup{BrokerName: "broker-a"}, NextBrokerID: int64(len(c.addrs) + 1)}
	case req.Code == protocol.ControllerRegisterBroker:
		var who header.RegisterReplica
		_ = header.Decode(req.Fields, &who)
		c.addrs[who.BrokerID], h = who.BrokerAddr, &who.BrokerGroup
	case req.Code == protocol.ControllerElectMaster && c.master == 0:
		c.elect(1)
	case req.Code == protocol.ControllerElectMaster && req.Fields.Get("goddardEndedEpoch") != "":
		c.elect(c.master)
	case req.Code == protocol.ControllerGetReplicaInfo:
		h, content = &header.Master{BrokerID: header.Some(c.master), Addr: c.addrs[c.master], Epoch: header.Some(c.epoch)}, &c.set
	case req.Code == protocol.ControllerAlterSyncStateSet:
		var by header.AlterSyncStateSet
		var set body.SyncStateSet
		if header.Decode(req.Fields, &by) != nil || fastjson.Unmarshal(req.Body, &set) != nil || by.MasterEpoch != c.epoch || set.Epoch != c.set.Epoch {
			return protocol.ErrorResponse(protocol.Errorf(protocol.ControllerFencedMasterEpoch, "fenced"))
		}
		c.set, content = body.SyncStateSet{Members: set.Members, Epoch: set.Epoch + 1}, &c.set
	}
	resp := success(h, content)
	return resp
}

// withGroup runs a test on brokers 1, the master, and 2, once both are in sync.
func withGroup(t *testing.T, extra keys, test func(t *testing.T, c *scripted, one, two *rig)) {
	withRig(t, keys{"listenPort": "5911"}, func(t *testing.T, r *rig) {
		c := &scripted{addrs: map[int64]string{}}
		r.mock(controllerAddr, c.answer)
		all := keys{
			"enableControllerMode": "true", "controllerAddr": controllerAddr, "brokerId": "-1", "brokerRole": "SLAVE",
			"serverChannelMaxIdleTimeSeconds": "0",
		}
		maps.Copy(all, extra)
		one := r.beside(10911, all)
		require.Equal(t, role.Master, one.role.State(), "when it has started")
		require.NoError(t, one.createTopic("T").Err())
		two := r.beside(20911, all)
		time.Sleep(time.Second)
		require.Equal(t, []int64{1, 2}, c.inSync())
		test(t, c, one, two)
	})
}

func tell(rigs ...*rig) {
	for _, r := range rigs {
		require.NoError(r.t, r.ask(protocol.NotifyBrokerRoleChanged, &header.Master{}, nil).Err())
	}
	time.Sleep(2 * time.Second)
}

func TestOldMasterIsCutBackAndNeverShowsWhatItLoses(t *testing.T) {
	withGroup(t, nil, func(t *testing.T, c *scripted, one, two *rig) {
		one.send("T", "kept")
		time.Sleep(10 * time.Second)
		c.with(func() { c.down = true })
		require.NoError(t, two.Close())
		assert.Equal(t, protocol.FlushSlaveTimeout, one.do(sending("T", "doomed")).Code)
		assert.Equal(t, []string{"kept"}, one.read("T"))
		one.restartOn(one.disk)
		assert.Equal(t, []string{"kept"}, one.read("T"))
		require.NoError(t, one.Close())

		c.with(func() { c.down = false; c.elect(2) })
		require.NoError(t, two.start())
		two.send("T", "after")
		require.NoError(t, one.start())
		time.Sleep(2 * time.Second)
		assert.Equal(t, []int64{1, 2}, c.inSync())
		assert.Equal(t, two.wholeLog(), one.wholeLog())
		assert.Equal(t, []string{"kept", "after"}, texts(one.stored("T")))
		assert.Equal(t, two.epochs(), one.epochs())
		assert.EqualValues(t, 3, two.topics.All().DataVersion.StateVersion, "it ends the epoch that began while it was down")
		identity, err := vfs.ReadFile(one.disk, "/store/brokerIdentity")
		require.NoError(t, err)
		assert.Equal(t, "DefaultCluster#broker-a#1", string(identity))
	})
}

func (r *rig) epochs() []body.EpochEntry {
	return decoded[body.EpochCache](r.t, r.ask(protocol.GetBrokerEpochCache, nil, nil)).Epochs
}

func TestPendingWorkMovesWithTheRole(t *testing.T) {
	withGroup(t, keys{"transactionCheckInterval": "1000"}, func(t *testing.T, c *scripted, one, two *rig) {
		sendPendingWork(one)
		one.prepare("half")
		require.NoError(t, one.createTopic("P").Err())
		one.send("P", "popped")
		one.join("c")
		pop := header.Pop{MaxCount: 1, InvisibleMillis: 40_000}
		pop.PopQueue = header.PopQueue{Group: "g", Topic: "P"}
		require.Equal(t, []string{"popped"}, bodies(t, one.ask(protocol.PopMessage, &pop, nil)))
		time.Sleep(20 * time.Second)

		c.with(func() { c.elect(2) })
		tell(one, two)
		require.Equal(t, []role.State{role.Slave, role.Master}, []role.State{one.role.State(), two.role.State()})
		two.produceAs("producer")
		time.Sleep(time.Minute)
		require.NotEmpty(t, two.asked)
		assert.Equal(t, protocol.CheckTransactionState, (<-two.asked).Code)

		c.with(func() { c.elect(1) })
		tell(one, two)
		time.Sleep(time.Minute)
		for _, r := range []*rig{one, two} {
			assert.Equal(t, []string{"level 2", "timer 7", "level 5", "timer 70"}, texts(r.stored("T")))
			assert.Equal(t, []string{"popped"}, texts(r.stored("%RETRY%g_P")))
		}
	})
}

func TestInSyncSetFollowsTheSlave(t *testing.T) {
	withGroup(t, keys{"minInSyncReplicas": "2"}, func(t *testing.T, c *scripted, one, two *rig) {
		one.send("T", "both")
		require.NoError(t, two.Close())
		synctest.Wait()
		assert.Equal(t, []int64{1}, c.inSync())
		assert.ErrorContains(t, one.do(sending("T", "refused")).Err(), "in-sync replicas not enough")

		two.settings["asyncLearner"] = "true"
		require.NoError(t, two.start())
		time.Sleep(time.Minute)
		assert.Equal(t, []int64{1}, c.inSync())

		two.settings["asyncLearner"] = "false"
		two.restartOn(two.disk)
		time.Sleep(time.Second)
		c.with(func() { c.down = true })
		time.Sleep(time.Minute)
		one.send("T", "without a controller")
		time.Sleep(time.Second)
		assert.Equal(t, []string{"both", "without a controller"}, two.read("T"))
	})
}

func TestStoreOfAnotherGroupIsRefused(t *testing.T) {
	withGroup(t, nil, func(t *testing.T, _ *scripted, _, two *rig) {
		require.NoError(t, two.Close())
		two.settings["brokerName"] = "broker-b"
		assert.ErrorContains(t, two.start(), `belongs to broker "broker-a"`)
	})
}
