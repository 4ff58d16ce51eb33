package broker

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func (c *client) resize(topic string, read, write int32) {
	h := header.CreateTopic{Topic: topic, ReadQueues: read, WriteQueues: write, Perm: 6, FilterType: "SINGLE_TAG"}
	require.NoError(c.t, c.ask(protocol.UpdateAndCreateTopic, &h, nil).Err())
}

func (c *client) sendToQueue(topic string, queue int32, text string, properties ...string) {
	require.NoError(c.t, c.do(with(sending(topic, text, properties...), "e", fmt.Sprint(queue))).Err())
}

// served returns what a consumer can pull from a queue.
func (c *client) served(topic string, queue int32) []string {
	h := pulling(topic, 0, "*")
	h.Queue = queue
	resp := c.ask(protocol.PullMessage, h, nil)
	require.NoError(c.t, resp.Err())
	records, err := message.DecodeAll(resp.Body)
	require.NoError(c.t, err)
	return texts(records)
}

// queueCounts returns a topic's read and write queues, which are 0 if it does not exist.
func (r *rig) queueCounts(name string) [2]int32 {
	topic, _ := r.topics.Get(name)
	return [2]int32{topic.ReadQueues, topic.WriteQueues}
}

// freezeTables lets the slave copy the tables once more, and from then on only the log.
func (p *lostPair) freezeTables() {
	time.Sleep(2 * mirrorPeriod)
	p.cut.Store(true)
	time.Sleep(mirrorPeriod)
}

// promoteSlave stops the master, and starts the slave as master after a power cut.
func (p *lostPair) promoteSlave() {
	time.Sleep(100 * time.Millisecond)
	disk := p.slave.disk.Crash()
	require.NoError(p.master.t, p.master.Close())
	p.slave.settings["brokerRole"], p.slave.settings["brokerId"] = "ASYNC_MASTER", "0"
	p.slave.restartOn(disk)
}

func TestNewMasterServesTheQueuesThatItsTableLacks(t *testing.T) {
	withEachMaster(t, func(t *testing.T, p *lostPair) {
		p.freezeTables()
		p.master.resize("T", 8, 8)
		p.master.sendToQueue("T", 7, "widened")
		for topic, properties := range map[string][]string{
			"New": nil, "Delayed": {message.PropDelayLevel, "3"}, "Timed": {message.PropTimerDelaySec, "10"},
		} {
			p.master.resize(topic, 4, 4)
			p.master.sendToQueue(topic, 2, topic, properties...)
		}
		p.master.prepare("half")
		p.promoteSlave()

		time.Sleep(15 * time.Second)
		assert.Equal(t, []string{"widened"}, p.slave.served("T", 7))
		assert.Equal(t, [2]int32{8, 8}, p.slave.queueCounts("T"))
		for _, topic := range []string{"New", "Delayed", "Timed"} {
			assert.Equal(t, []string{topic}, p.slave.served(topic, 2))
		}
		assert.Equal(t, [2]int32{1, 1}, p.slave.queueCounts("t"), "the topic of the half message")

		p.slave.resize("T", 2, 2)
		p.slave.restartOn(p.slave.disk)
		assert.Equal(t, [2]int32{2, 2}, p.slave.queueCounts("T"), "a master's table is its own")
	})
}

func TestNewMasterCreatesTheGroupsThatItsLogShows(t *testing.T) {
	withOldTopic(t, java5Master, func(t *testing.T, p *lostPair) {
		failed := p.master.stored("T")[0].LogOffset
		sendBack := func(group string, level int32) {
			h := header.SendBack{Group: group, LogOffset: failed, DelayLevel: level}
			require.NoError(t, p.master.ask(protocol.ConsumerSendMsgBack, &h, nil).Err())
		}
		pop := func(group string, invisible int64) {
			h := header.Pop{MaxCount: 1, InvisibleMillis: invisible}
			h.PopQueue = header.PopQueue{Group: group, Topic: "T"}
			require.NoError(t, p.master.ask(protocol.PopMessage, &h, nil).Err())
		}
		sendBack("deleted", -1)
		require.NoError(t, p.master.groups.Delete("deleted"))
		p.freezeTables()
		pop("revived", 5_000)
		time.Sleep(10 * time.Second)
		pop("popping", 600_000)
		sendBack("retrying", 10)
		sendBack("failed", -1)
		p.slave.settings["autoCreateSubscriptionGroup"] = "false"
		p.promoteSlave()

		for _, group := range []string{"revived", "popping", "retrying", "failed"} {
			assert.True(t, p.slave.groups.Has(group), group)
		}
		assert.False(t, p.slave.groups.Has("deleted"))
		assert.False(t, p.slave.groups.Has("revived_T"))
		assert.Equal(t, []string{"old"}, p.slave.served("%RETRY%revived_T", 0))
		assert.Equal(t, []string{"old"}, p.slave.served("%DLQ%failed", 0))
		assert.Equal(t, [2]int32{1, 1}, p.slave.queueCounts("%RETRY%retrying"))
	})
}

func TestNewMasterLeavesWhatTheOperatorRemoved(t *testing.T) {
	withEachMaster(t, func(t *testing.T, p *lostPair) {
		for _, topic := range []string{"Shrunk", "Deleted", "Staged"} {
			p.master.resize(topic, 8, 8)
			p.master.sendToQueue(topic, 7, "now")
			p.master.sendToQueue(topic, 7, "delivered after the last copy", message.PropDelayLevel, "3")
			p.master.sendToQueue(topic, 7, "still waiting", message.PropTimerDelaySec, "600")
		}
		time.Sleep(time.Millisecond)
		p.master.resize("Shrunk", 2, 2)
		p.master.resize("Staged", 2, 8)
		require.NoError(t, p.master.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "Deleted"}, nil).Err())
		p.freezeTables()
		p.master.sendToQueue("Staged", 7, "not yet to be read")
		time.Sleep(5 * time.Second)
		p.promoteSlave()

		assert.Equal(t, [2]int32{2, 2}, p.slave.queueCounts("Shrunk"))
		assert.Equal(t, [2]int32{2, 8}, p.slave.queueCounts("Staged"))
		assert.Zero(t, p.slave.queueCounts("Deleted"))
	})
}

func TestACommitDoesNotBringBackAQueueThatTheOperatorRemoved(t *testing.T) {
	withEachMaster(t, func(t *testing.T, p *lostPair) {
		p.master.resize("t", 8, 8)
		resp := p.master.do(with(with(sending("t", "half", "TRAN_MSG", "true", "PGROUP", "p", "UNIQ_KEY", "half"), "f", "4"), "e", "7"))
		id, err := message.ParseOffsetID(resp.Fields.Get("msgId"))
		require.NoError(t, err)
		time.Sleep(time.Millisecond)
		p.master.resize("t", 2, 2)
		p.freezeTables()
		require.Equal(t, protocol.Success, p.master.end(header.Half{LogOffset: id.LogOffset}, message.Committed))
		time.Sleep(time.Second)
		p.promoteSlave()

		assert.Equal(t, [2]int32{2, 2}, p.slave.queueCounts("t"))
	})
}

func TestASlaveThatReturnsAfterAShrinkDoesNotUndoIt(t *testing.T) {
	withEachSafeMode(t, nil, func(t *testing.T, master, slave *rig, failOver func()) {
		master.resize("T", 8, 8)
		require.NoError(t, slave.Close())
		time.Sleep(time.Second)
		master.do(with(sending("T", "wide"), "e", "7")) // a SYNC_MASTER stores it too
		master.resize("T", 2, 2)
		require.NoError(t, slave.start())
		for slave.store.End() < master.store.End() || slave.queueCounts("T")[0] != 2 {
			time.Sleep(10 * time.Millisecond)
		}
		failOver()
		assert.Equal(t, [2]int32{2, 2}, slave.queueCounts("T"))
	})
}

func TestStoreOfAJavaSlaveIsJudgedByTheTimeOfItsTable(t *testing.T) {
	withOldTopic(t, java5Master, func(t *testing.T, p *lostPair) {
		p.master.resize("Shrunk", 8, 8)
		p.master.sendToQueue("Shrunk", 7, "stranded")
		p.master.resize("Shrunk", 2, 2)
		p.freezeTables()
		p.master.resize("T", 8, 8)
		p.master.sendToQueue("T", 7, "widened")
		time.Sleep(time.Second)
		// A mark that Java's running has made stale would hide the new queue.
		require.NoError(t, p.slave.Close())
		require.NoError(t, vfs.WriteFile(p.slave.disk, "/store/goddard/tablemark.json", []byte(`{"Version":1,"Offset":999999}`)))
		require.NoError(t, vfs.WriteFile(p.slave.disk, "/store/lock", []byte("lock")))
		p.promoteSlave()

		assert.Equal(t, []string{"widened"}, p.slave.served("T", 7))
		assert.Equal(t, [2]int32{2, 2}, p.slave.queueCounts("Shrunk"))
	})
}

func TestSlaveTakesBackADeletionThatItsMasterNeverHeardOf(t *testing.T) {
	withEachMaster(t, func(t *testing.T, p *lostPair) {
		p.master.resize("Renewed", 2, 2)
		p.master.sendToQueue("Renewed", 1, "deleted on both")
		time.Sleep(time.Second)
		require.NoError(t, p.master.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "Renewed"}, nil).Err())
		time.Sleep(2 * mirrorPeriod)
		p.master.resize("Renewed", 2, 2)
		p.master.send("Renewed", "new")
		time.Sleep(2 * mirrorPeriod)

		p.slave.settings["brokerRole"], p.slave.settings["brokerId"] = "ASYNC_MASTER", "0"
		p.slave.restartOn(p.slave.disk)
		p.slave.dropOldTopic()
		require.Equal(t, []int64{0, 0}, p.slave.queueEnds())
		p.master.send("T", "later")
		p.slave.settings["brokerRole"], p.slave.settings["brokerId"] = "SLAVE", "1"
		p.slave.restartOn(p.slave.disk)
		time.Sleep(2 * mirrorPeriod)
		p.promoteSlave()

		assert.Equal(t, []string{"old", "old", "old", "old", "old", "later"}, p.slave.served("T", 0))
		assert.Equal(t, []string{"old"}, p.slave.served("T", 1))
		assert.Equal(t, []string{"new"}, p.slave.served("Renewed", 0))
		assert.Len(t, p.slave.store.QueuesOf("Renewed"), 1)
	})
}

func TestFormerMasterKeepsWhatItCutsAndServesWhatItAloneDeleted(t *testing.T) {
	withGroup(t, nil, func(t *testing.T, c *scripted, one, two *rig) {
		one.fillOldTopic()
		one.consumedTo(3)
		one.resize("Waiting", 1, 1)
		one.send("Waiting", "timer", message.PropTimerDelaySec, "120")
		time.Sleep(2 * mirrorPeriod)
		c.with(func() { c.down = true })
		require.NoError(t, two.Close())
		require.Error(t, one.do(sending("T", "doomed")).Err())
		// No slave confirms these, but they take effect here.
		for _, topic := range []string{"T", "Waiting"} {
			one.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: topic}, nil)
			require.NotZero(t, one.store.DeletedAt(topic))
		}
		require.NoError(t, one.Close())

		c.with(func() { c.down = false; c.elect(2) })
		require.NoError(t, two.start())
		two.send("T", "after")
		require.NoError(t, one.start())
		time.Sleep(time.Second)
		require.Equal(t, []int64{1, 2}, c.inSync())
		assert.Equal(t, two.store.Queues(), one.store.Queues())
		assert.Empty(t, one.store.Deletions())
		assert.EqualValues(t, 1, one.store.CutRecords())

		time.Sleep(mirrorPeriod)
		require.NoError(t, two.Close())
		c.with(func() { c.elect(1) })
		tell(one)
		one.join("c", body.SubscriptionData{Topic: "T"})
		assert.EqualValues(t, 3, one.committedOffset())
		records, err := message.DecodeAll(one.ask(protocol.PullMessage, pulling("T", 3, "*"), nil).Body)
		require.NoError(t, err)
		assert.Equal(t, []string{"old", "old", "after"}, texts(records))
		assert.Equal(t, []string{"old"}, one.served("T", 1))
		time.Sleep(2 * time.Minute)
		assert.Equal(t, []string{"timer"}, one.served("Waiting", 0))
	})
}

func TestFormerMasterTakesBackADeletionOfWhichOnlyTheTableHeard(t *testing.T) {
	withGroup(t, nil, func(t *testing.T, c *scripted, one, two *rig) {
		one.fillOldTopic()
		c.with(func() { c.down = true })
		resume := one.stall(crashfs.OpSync, "readers.log")
		go one.dial(one.Addr()).ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "T"}, nil)
		time.Sleep(100 * time.Millisecond)
		require.NotContains(t, two.topics.All().Topics, "T")
		require.NoError(t, two.Close())
		resume()
		time.Sleep(10 * time.Second)
		require.NotZero(t, one.store.DeletedAt("T"))
		require.NoError(t, one.Close())

		c.with(func() { c.down = false; c.elect(2) })
		require.NoError(t, two.start())
		require.Equal(t, []int64{5, 1}, two.queueEnds())
		require.NoError(t, one.start())
		time.Sleep(time.Second)
		require.Equal(t, []int64{1, 2}, c.inSync())
		assert.Equal(t, two.store.Queues(), one.store.Queues())

		two.dropOldTopic()
		assert.Empty(t, append(one.store.QueuesOf("T"), two.store.QueuesOf("T")...), "a second try finishes it")
	})
}
