package broker

// These tests are of what surrounds the log: topics, groups, modes and readers.

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// withEachSafeMode runs a test on a master and a slave that sends wait for. failOver cuts the
// power of both at that very moment, and makes the slave the master.
func withEachSafeMode(t *testing.T, extra keys, test func(t *testing.T, master, slave *rig, failOver func())) {
	t.Run("controller", func(t *testing.T) {
		withGroup(t, extra, func(t *testing.T, c *scripted, one, two *rig) {
			test(t, one, two, func() {
				left := two.disk.Crash()
				c.with(func() { c.down = true })
				require.NoError(t, errors.Join(two.Close(), one.Close()))
				c.with(func() { c.down = false; c.elect(2) })
				two.disk = left
				require.NoError(t, two.start())
				require.True(t, two.role.IsMaster())
			})
		})
	})
	t.Run("SYNC_MASTER", func(t *testing.T) {
		all := keys{"brokerRole": "SYNC_MASTER"}
		maps.Copy(all, extra)
		withPair(t, all, func(t *testing.T, p *pair) {
			test(t, p.master, p.slave, func() {
				left := p.slave.disk.Crash()
				require.NoError(t, p.master.Close())
				p.slave.settings["brokerRole"], p.slave.settings["brokerId"] = "ASYNC_MASTER", "0"
				p.slave.restartOn(left)
			})
		})
	})
}

func widening(queues int32) *protocol.Frame {
	h := header.CreateTopic{Topic: "T", ReadQueues: queues, WriteQueues: queues, Perm: 6, FilterType: "SINGLE_TAG"}
	return protocol.NewRequest(protocol.UpdateAndCreateTopic, header.Encode(&h), nil)
}

// stall holds up one kind of operation on some files until resume is called.
func (r *rig) stall(op crashfs.Op, files string) (resume func()) {
	resumed := make(chan struct{})
	r.disk.Inject(func(tried crashfs.Op, path string) error {
		if tried == op && strings.Contains(path, files) {
			<-resumed
		}
		return nil
	})
	return func() { close(resumed) }
}

func (c *client) resumeOffset(topic string) *protocol.Frame {
	return c.ask(protocol.QueryConsumerOffset, &header.QueryConsumerOffset{Group: "g", Queue: header.Queue{Topic: topic}}, nil)
}

func TestMessagesInAnAddedQueueCanBeReadAfterAFailover(t *testing.T) {
	withEachSafeMode(t, nil, func(t *testing.T, master, slave *rig, failOver func()) {
		require.NoError(t, master.do(widening(8)).Err())
		for range 10 {
			require.NoError(t, master.do(with(sending("T", "wide"), "e", "7")).Err())
		}
		failOver()
		pull := pulling("T", 0, "*")
		pull.Queue = 7
		records, err := message.DecodeAll(slave.ask(protocol.PullMessage, pull, nil).Body)
		require.NoError(t, err)
		assert.Len(t, records, 10)
		topic, _ := slave.topics.Get("T")
		assert.EqualValues(t, 8, topic.WriteQueues)
	})
}

func TestEachAnsweredChangeOutlivesAFailover(t *testing.T) {
	group := body.NewGroupConfig("g")
	group.RetryMaxTimes = 3
	for name, c := range map[string]struct {
		change func(*rig) *protocol.Frame
		holds  func(*rig) bool
	}{
		"a topic that a send made": {
			func(r *rig) *protocol.Frame { return r.do(sending("auto", "first")) },
			func(r *rig) bool { return r.topics.All().Topics["auto"].WriteQueues == 4 },
		},
		"a narrowed topic": {
			func(r *rig) *protocol.Frame { return r.do(widening(1)) },
			func(r *rig) bool { return r.topics.All().Topics["T"].WriteQueues == 1 },
		},
		"a deleted topic": {
			func(r *rig) *protocol.Frame {
				return r.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "T"}, nil)
			},
			func(r *rig) bool {
				return r.topics.All().Topics["T"].Name == "" && len(r.store.QueuesOf("T")) == 0 && r.committedOffset() < 0
			},
		},
		"the retry topic of a message that was sent back": {
			func(r *rig) *protocol.Frame {
				return r.ask(protocol.ConsumerSendMsgBack, &header.SendBack{Group: "g", DelayLevel: -1}, nil)
			},
			func(r *rig) bool { return r.topics.All().Topics["%DLQ%g"].ReadQueues == 1 },
		},
		"a group's settings": {
			func(r *rig) *protocol.Frame { return r.ask(protocol.UpdateAndCreateSubscriptionGroup, nil, &group) },
			func(r *rig) bool { return r.groups.All().Groups["g"].RetryMaxTimes == 3 },
		},
		"a deleted group": {
			func(r *rig) *protocol.Frame {
				return r.ask(protocol.DeleteSubscriptionGroup, &header.DeleteGroup{Group: "g", CleanOffsets: true}, nil)
			},
			func(r *rig) bool { return !r.groups.Has("g") && r.committedOffset() < 0 },
		},
		"a ban": {
			func(r *rig) *protocol.Frame {
				ban := header.ForbidGroup{GroupTopic: header.GroupTopic{Group: "stranger", Topic: "T"}, Readable: header.Some(false)}
				return r.ask(protocol.UpdateAndGetGroupForbidden, &ban, nil)
			},
			func(r *rig) bool { return !r.groups.MayRead("stranger", "T") },
		},
		"a request mode": {
			func(r *rig) *protocol.Frame {
				return r.ask(protocol.SetMessageRequestMode, nil, &body.ModeSetting{Topic: "T", Group: "g", Mode: body.ModePop})
			},
			func(r *rig) bool { return r.modes.All().Modes["T"]["g"].Mode == body.ModePop },
		},
		"a reset, though its consumer comes with the old offset": {
			func(r *rig) *protocol.Frame {
				return r.ask(protocol.InvokeBrokerToResetOffset, &header.ResetOffset{Group: "g", Topic: "T"}, nil)
			},
			func(r *rig) bool {
				r.consumedTo(5)
				resp := r.ask(protocol.PullMessage, pulling("T", 5, "*"), nil)
				return r.committedOffset() == 0 && resp.Code == protocol.PullOffsetMoved && resp.Fields.Get("nextBeginOffset") == "0"
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			withEachSafeMode(t, nil, func(t *testing.T, master, slave *rig, failOver func()) {
				master.fillOldTopic()
				time.Sleep(4 * mirrorPeriod)
				require.EqualValues(t, 5, slave.committedOffset())
				require.NoError(t, c.change(master).Err())
				failOver()
				assert.True(t, c.holds(slave))
			})
		})
	}
}

func TestResetOutlivesARestart(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.fillOldTopic()
		require.NoError(t, r.ask(protocol.InvokeBrokerToResetOffset, &header.ResetOffset{Group: "g", Topic: "T"}, nil).Err())
		r.restartOn(r.disk.Crash())
		r.consumedTo(5)
		assert.Equal(t, protocol.PullOffsetMoved, r.ask(protocol.PullMessage, pulling("T", 5, "*"), nil).Code)
		assert.Len(t, r.read("T"), 5)
	})
}

func TestSlaveSavesAResetThatARoundCopiedFirst(t *testing.T) {
	withEachSafeMode(t, nil, func(t *testing.T, master, slave *rig, failOver func()) {
		master.fillOldTopic()
		time.Sleep(4 * mirrorPeriod)
		require.NoError(t, slave.offsets.Flush())
		require.True(t, slave.offsets.Lower(offsets.Key{Topic: "T", Group: "g"}, map[int32]int64{0: 0, 1: 0}))
		require.NoError(t, master.ask(protocol.InvokeBrokerToResetOffset, &header.ResetOffset{Group: "g", Topic: "T"}, nil).Err())
		failOver()
		assert.Zero(t, slave.committedOffset())
	})
}

// After a power cut nothing closes the slave's link for the log or its poll for changes, and only its
// other connection finds out that the master is a new process.
func TestSlaveKeepsAResetFromAMasterThatCameBackFromABackup(t *testing.T) {
	withOldTopic(t, goddardMaster, func(t *testing.T, p *lostPair) {
		require.NoError(t, p.master.offsets.Flush())
		backup := p.master.disk.Kill()
		require.NoError(t, p.master.ask(protocol.InvokeBrokerToResetOffset, &header.ResetOffset{Group: "g", Topic: "T"}, nil).Err())
		p.master.send("T", "only on the slave")
		time.Sleep(2 * mirrorPeriod)
		require.Zero(t, p.slave.committedOffset())

		twin := p.master.beside(30911, keys{"namesrvAddr": ""})
		twin.restartOn(backup)
		require.EqualValues(t, 5, twin.committedOffset())
		p.twin.Store(twin)
		conn, err := p.slave.calls.Conn(t.Context(), relayAddr)
		require.NoError(t, err)
		conn.Abort(syscall.ECONNRESET)
		time.Sleep(time.Minute)
		assert.Zero(t, p.slave.committedOffset())
	})
}

func TestGroupWithNoOffsetYetKeepsItsStartAcrossAFailover(t *testing.T) {
	// No queue is young, so a group that was new to the topic would be left to choose its end.
	withEachSafeMode(t, keys{"accessMessageInMemoryMaxRatio": "0"}, func(t *testing.T, master, slave *rig, failOver func()) {
		require.Equal(t, "0", master.resumeOffset("T").Fields.Get("offset"))
		master.send("T", "first")
		master.send("T", "second")
		failOver()
		assert.Equal(t, "0", slave.resumeOffset("T").Fields.Get("offset"))
	})
}

func TestNothingIsAcknowledgedThatRestsOnAChangeWhichTheSlaveLacks(t *testing.T) {
	withEachSafeMode(t, nil, func(t *testing.T, master, slave *rig, _ func()) {
		resume := slave.stall(crashfs.OpSync, "topics.json")
		assert.ErrorContains(t, master.do(widening(8)).Err(), "a failover could still undo it")
		assert.ErrorContains(t, master.do(widening(8)).Err(), "a failover could still undo it", "asked again")
		assert.Equal(t, protocol.FlushSlaveTimeout, master.do(with(sending("T", "wide"), "e", "7")).Code)
		assert.Equal(t, master.store.End(), slave.store.End(), "though the slave has the record")
		resume()
		assert.NoError(t, master.do(widening(8)).Err())
		assert.NoError(t, master.do(with(sending("T", "wide"), "e", "7")).Err())
	})
}

func TestSlaveThatCannotSaveChangesLeavesTheInSyncSet(t *testing.T) {
	withGroup(t, nil, func(t *testing.T, c *scripted, one, two *rig) {
		var broken atomic.Bool
		broken.Store(true)
		two.disk.Inject(func(op crashfs.Op, path string) error {
			if broken.Load() && op != crashfs.OpRead && strings.Contains(path, "topics.json") {
				return syscall.EIO
			}
			return nil
		})
		require.Error(t, one.do(widening(8)).Err())
		time.Sleep(15 * time.Second)
		assert.Equal(t, []int64{1}, c.inSync())
		one.send("T", "alone")
		time.Sleep(time.Minute)
		assert.Equal(t, []int64{1}, c.inSync())

		broken.Store(false)
		time.Sleep(time.Minute)
		assert.Equal(t, []int64{1, 2}, c.inSync())
		assert.Equal(t, one.topics.All().Topics["T"].ReadQueues, two.topics.All().Topics["T"].ReadQueues)
	})
}

func TestSendWaitsForTheSlavesSync(t *testing.T) {
	withEachSafeMode(t, nil, func(t *testing.T, master, slave *rig, _ func()) {
		master.send("T", "the segment exists")
		resume := slave.stall(crashfs.OpSync, "commitlog")
		assert.Equal(t, protocol.FlushSlaveTimeout, master.do(sending("T", "in its page cache")).Code)
		resume()
		master.send("T", "on its disk")
	})
}

func TestSlaveGivesUpWhatItChangedByItself(t *testing.T) {
	withPair(t, nil, func(t *testing.T, p *pair) {
		require.NoError(t, errors.Join(p.slave.do(widening(8)).Err(), p.slave.createTopic("own").Err()))
		p.slave.join("c")
		time.Sleep(mirrorPeriod)
		assert.Equal(t, fastjson.Marshal(p.master.topics.All()), fastjson.Marshal(p.slave.topics.All()))
		assert.Equal(t, fastjson.Marshal(p.master.groups.All()), fastjson.Marshal(p.slave.groups.All()))
	})
}

func TestChurnNeitherStarvesTheCopyNorSendsTheTable(t *testing.T) {
	withOldTopic(t, goddardMaster, func(t *testing.T, p *lostPair) {
		var list body.CreateTopicList
		for i := range 4500 { // which is three batches
			list.Topics = append(list.Topics, body.NewTopicConfig(fmt.Sprint("many-", i), 1, 6))
		}
		require.NoError(t, errors.Join(p.slave.Close(), p.master.ask(protocol.UpdateAndCreateTopicList, nil, &list).Err()))
		p.delay.Store(int64(100 * time.Millisecond)) // so the table changes between any two replies
		require.NoError(t, p.slave.start())
		churn := func(from, to int) {
			for i := from; i < to; i++ {
				p.master.send(fmt.Sprint("churn-", i), "x")
				time.Sleep(90 * time.Millisecond)
				if i > 0 {
					require.NoError(t, p.master.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: fmt.Sprint("churn-", i-1)}, nil).Err())
				}
			}
		}
		churn(0, 4)
		assert.Contains(t, p.slave.topics.All().Topics, "many-4499")

		p.copied.Store(0)
		p.master.consumedTo(3)
		churn(4, 18)
		assert.EqualValues(t, 3, p.slave.committedOffset())
		assert.Less(t, p.copied.Load(), int64(len(fastjson.Marshal(&list))/20))
		time.Sleep(time.Second)
		assert.Equal(t, fastjson.Marshal(p.master.topics.All()), fastjson.Marshal(p.slave.topics.All()))
	})
}

// A Java master lets consumers read what no slave has, and does not tell of its readers.
func TestOffsetFromAJavaMasterSkipsNothingThatCameAfterTheFailover(t *testing.T) {
	for name, before := range map[string]func(*rig){
		"a group that the slave has not heard of": func(*rig) {},
		"a member that comes after another": func(r *rig) {
			r.consumedTo(1)
			require.NoError(r.t, r.progress.Lead(true))
			require.Equal(r.t, "1", r.resumeOffset("T").Fields.Get("offset"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, nil, func(t *testing.T, r *rig) {
				r.send("T", "copied")
				r.progress.MissReaders(true)
				require.NoError(t, r.progress.Lead(true))
				before(r)
				r.send("T", "after 1")
				r.send("T", "after 2")
				r.consumedTo(3)
				resp := r.ask(protocol.PullMessage, pulling("T", 3, "*"), nil)
				assert.Equal(t, protocol.PullOffsetMoved, resp.Code)
				assert.Equal(t, "1", resp.Fields.Get("nextBeginOffset"))
				assert.Equal(t, "1", r.resumeOffset("T").Fields.Get("offset"))
			})
		})
	}
}

func TestOffsetFromTheLostMasterSkipsNothingOnASlavePromotedByHand(t *testing.T) {
	withPair(t, nil, func(t *testing.T, p *pair) {
		p.master.send("T", "copied")
		p.master.consumedTo(1)
		time.Sleep(2 * mirrorPeriod)
		require.NoError(t, p.slave.Close())
		p.master.send("T", "read, and lost with the master")
		require.NoError(t, p.master.Close())

		r := p.slave
		r.settings["brokerRole"], r.settings["brokerId"] = "ASYNC_MASTER", "0"
		require.NoError(t, r.start())
		r.send("T", "after 1")
		r.send("T", "after 2")
		resp := r.ask(protocol.PullMessage, pulling("T", 2, "*"), nil)
		assert.Equal(t, protocol.PullOffsetMoved, resp.Code)
		assert.Equal(t, "1", resp.Fields.Get("nextBeginOffset"))
	})
}

func TestSlaveKeepsItsTablesFromAMasterThatCameBackFromABackup(t *testing.T) {
	withPair(t, nil, func(t *testing.T, p *pair) {
		p.master.send("T", "in the backup")
		backup := p.master.disk.Kill()
		require.NoError(t, p.master.createTopic("later").Err())
		p.master.send("later", "only on the slave")
		time.Sleep(time.Second)
		p.master.restartOn(backup)
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"only on the slave"}, p.slave.read("later"))
	})
}

func TestStalledSlaveHoldsUpNewGroupsOnlyOnce(t *testing.T) {
	withEachSafeMode(t, nil, func(t *testing.T, master, slave *rig, _ func()) {
		master.send("T", "x")
		master.read("T") // so that the slave has the file
		defer slave.stall(crashfs.OpSync, "readers.log")()
		began := time.Now()
		for i := range 10 {
			pull := pulling("T", 0, "*")
			pull.Group = fmt.Sprint("new", i)
			require.NoError(t, master.ask(protocol.PullMessage, pull, nil).Err())
		}
		assert.Equal(t, time.Second, time.Since(began))
	})
}
