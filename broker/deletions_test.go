package broker

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// masterKind says what stands at the master's address, as a slave sees it.
type masterKind string

const (
	goddardMaster masterKind = "goddard"
	java5Master   masterKind = "java5" // has no list of deletions
	java4Master   masterKind = "java4" // nor says where its log ends, or what was pulled
)

// lostPair is a master and a slave that asks it through a relay, which can be cut.
type lostPair struct {
	*pair
	cut    atomic.Bool
	twin   atomic.Pointer[rig] // if set, it answers in the master's place, except polls for changes
	delay  atomic.Int64        // of each reply
	copied atomic.Int64        // bytes of replies
}

// relayAddr is where the slave of a lostPair finds its master.
const relayAddr = "127.0.0.1:40911"

// withOldTopic gives T five messages in queue 0, all read, and one in queue 1.
func withOldTopic(t *testing.T, kind masterKind, test func(*testing.T, *lostPair)) {
	withRig(t, keys{"namesrvAddr": nameServerA, "mappedFileSizeCommitLog": "16384"}, func(t *testing.T, r *rig) {
		p := &lostPair{pair: &pair{master: r}}
		r.mock(nameServerA, func(req *protocol.Frame) *protocol.Frame {
			resp := p.asNameServer(req)
			if req.Code == protocol.RegisterBroker {
				resp.Fields = resp.Fields.With("masterAddr", relayAddr)
			}
			return resp
		})
		upstream := remoting.NewClient(remoting.Config{Dial: r.network.Dial}, nil)
		defer upstream.Close() //nolint:errcheck // the test is over
		r.mock(relayAddr, func(req *protocol.Frame) *protocol.Frame {
			if (req.Code == mirror.GetDeletions || req.Code == mirror.GetChanges) && kind != goddardMaster || req.Code == protocol.GetBrokerHAStatus && kind == java4Master {
				return remoting.NotSupported(req)
			}
			asked, addr := req.Clone(), masterAddr
			if twin := p.twin.Load(); twin != nil && req.Code != mirror.GetChanges {
				addr = twin.Addr()
			}
			if !p.cut.Load() {
				if resp, err := upstream.Call(t.Context(), addr, protocol.NewRequest(asked.Code, asked.Fields, asked.Body)); err == nil {
					if req.Code == protocol.GetAllConsumerOffset && kind == java4Master {
						resp.Body = bytes.Replace(resp.Body, []byte("pullOffsetTable"), []byte("unknown"), 1)
					}
					p.copied.Add(int64(len(resp.Body)))
					time.Sleep(time.Duration(p.delay.Load()))
					return protocol.NewResponse(resp.Code, resp.Fields, resp.Body)
				}
			}
			return protocol.ErrorResponse(protocol.Errorf(protocol.SystemBusy, "out of reach"))
		})
		require.NoError(t, r.createTopic("T").Err())
		p.slave = r.beside(20911, keys{"brokerRole": "SLAVE", "brokerId": "1"})
		r.fillOldTopic()
		time.Sleep(2 * mirrorPeriod)
		require.EqualValues(t, 5, p.slave.committedOffset())
		test(t, p)
	})
}

func withEachMaster(t *testing.T, test func(*testing.T, *lostPair)) {
	for _, kind := range []masterKind{goddardMaster, java5Master, java4Master} {
		t.Run(string(kind), func(t *testing.T) { withOldTopic(t, kind, test) })
	}
}

func (r *rig) fillOldTopic() {
	for range 5 {
		r.send("T", "old")
	}
	require.NoError(r.t, r.do(with(sending("T", "old"), "e", "1")).Err())
	r.consumedTo(5)
}

func (r *rig) dropOldTopic() {
	require.NoError(r.t, r.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "T"}, nil).Err())
}

// renewTopic deletes T, makes it again and sends to queue 0.
func (r *rig) renewTopic(count int) (sent []string) {
	r.dropOldTopic()
	require.NoError(r.t, r.createTopic("T").Err())
	for i := range count {
		sent = append(sent, fmt.Sprint("new ", i))
		r.send("T", sent[i])
	}
	synctest.Wait()
	return sent
}

func (r *rig) queueEnds() []int64 {
	return []int64{r.store.Stored(store.QueueID{Topic: "T"}), r.store.Stored(store.QueueID{Topic: "T", Queue: 1})}
}

// hasOnly checks that nothing is left of the old topic.
func (r *rig) hasOnly(sent []string) {
	r.t.Helper()
	assert.Equal(r.t, sent, texts(r.stored("T")))
	assert.Equal(r.t, []int64{int64(len(sent)), 0}, r.queueEnds())
	assert.LessOrEqual(r.t, r.committedOffset(), int64(0))
}

func (r *rig) restartWithout(paths ...string) {
	require.NoError(r.t, r.Close())
	for _, path := range paths {
		require.NoError(r.t, r.disk.Remove(path))
	}
	require.NoError(r.t, r.start())
}

func TestSlaveForgetsATopicBeforeItsDeletionIsAnswered(t *testing.T) {
	withOldTopic(t, goddardMaster, func(t *testing.T, p *lostPair) {
		sent := p.master.renewTopic(7)
		deletions := p.master.store.Deletions()
		require.NoError(t, p.master.Close())
		p.slave.hasOnly(sent)
		assert.Equal(t, deletions, p.slave.store.Deletions())

		resp := p.slave.ask(protocol.QueryConsumerOffset, &header.QueryConsumerOffset{Group: "g", Queue: header.Queue{Topic: "T"}}, nil)
		assert.Equal(t, "0", resp.Fields.Get("offset"))
		assert.Equal(t, sent, p.slave.read("T"))

		p.slave.restartOn(p.slave.disk)
		p.slave.hasOnly(sent)
		p.slave.restartWithout("/store/consumequeue")
		p.slave.hasOnly(sent)
	})
}

func TestLiveConsumerGetsAllOfANewTopicFromTheSlave(t *testing.T) {
	for _, count := range []int{3, 7} {
		for _, promoted := range []bool{false, true} {
			withEachMaster(t, func(t *testing.T, p *lostPair) {
				sent := p.master.renewTopic(count)
				require.NoError(t, p.master.Close())
				if promoted {
					p.slave.settings["brokerRole"] = "ASYNC_MASTER"
					p.slave.restartOn(p.slave.disk)
				}
				p.slave.consumedTo(5)
				assert.LessOrEqual(t, p.slave.committedOffset(), int64(0))
				moved := p.slave.ask(protocol.PullMessage, pulling("T", 5, "*"), nil)
				assert.Equal(t, protocol.PullOffsetMoved, moved.Code)
				assert.Equal(t, "0", moved.Fields.Get("nextBeginOffset"))
				assert.Equal(t, sent, p.slave.read("T"))
				p.slave.consumedTo(int64(count))
				assert.EqualValues(t, count, p.slave.committedOffset())
			})
		}
	}
}

// Neither broker knows the group, as when it has read only on a slave that is gone.
func TestStrangerWithAnOffsetGetsAllOfANewTopic(t *testing.T) {
	withOldTopic(t, goddardMaster, func(t *testing.T, p *lostPair) {
		sent := p.master.renewTopic(7)
		pull := func(r *rig, group string, offset int64) *protocol.Frame {
			h := pulling("T", offset, "*")
			h.Group = group
			return r.ask(protocol.PullMessage, h, nil)
		}
		for group, r := range map[string]*rig{"onMaster": p.master, "onSlave": p.slave} {
			moved := pull(r, group, 5)
			assert.Equal(t, protocol.PullOffsetMoved, moved.Code, group)
			assert.Equal(t, "0", moved.Fields.Get("nextBeginOffset"), group)
			assert.Equal(t, sent, bodies(t, pull(r, group, 0)), group)
			assert.Equal(t, "7", pull(r, group, 7).Fields.Get("nextBeginOffset"), group)

			assert.Equal(t, sent, bodies(t, pull(r, group+"FromTheFront", 0)), group)
			assert.Equal(t, "7", pull(r, group+"FromTheFront", 7).Fields.Get("nextBeginOffset"), group)
			assert.Equal(t, sent[5:], bodies(t, pull(r, "TOOLS_CONSUMER", 5)), group)
		}
		time.Sleep(2 * time.Minute)
		p.master.client = p.master.dial(p.master.Addr())
		assert.Equal(t, sent[5:], bodies(t, pull(p.master, "late", 5)))
	})
}

// The slave may get the group's reader from before the deletion, and apply it after.
func TestSlaveThatIsSubscribingDoubtsTheOffsetsOfADeletedTopic(t *testing.T) {
	const delay = 100 * time.Millisecond
	for after := delay / 2; after < 8*delay; after += delay {
		withOldTopic(t, goddardMaster, func(t *testing.T, p *lostPair) {
			require.NoError(t, p.slave.Close())
			p.delay.Store(int64(delay))
			require.NoError(t, p.slave.start())
			time.Sleep(after)
			p.master.renewTopic(7)
			time.Sleep(2 * mirrorPeriod)
			moved := p.slave.ask(protocol.PullMessage, pulling("T", 5, "*"), nil)
			assert.Equal(t, protocol.PullOffsetMoved, moved.Code, "deleted after %v", after)
		})
	}
}

func TestSlaveForgetsWhatWasDeletedBehindItsBack(t *testing.T) {
	for _, absence := range []string{"between rounds", "cut off", "down"} {
		for _, count := range []int{0, 3, 7} {
			t.Run(fmt.Sprint(absence, ", ", count), func(t *testing.T) {
				withEachMaster(t, func(t *testing.T, p *lostPair) {
					if absence == "down" {
						require.NoError(t, p.slave.Close())
					}
					p.cut.Store(true)
					sent := p.master.renewTopic(count)
					if absence != "between rounds" {
						time.Sleep(2 * mirrorPeriod)
					}
					p.cut.Store(false)
					if absence == "down" {
						require.NoError(t, p.slave.start())
					}
					time.Sleep(2 * mirrorPeriod)
					p.slave.hasOnly(sent)
					p.master.hasOnly(sent)
					assert.Equal(t, p.master.store.Deletions(), p.slave.store.Deletions())

					require.NoError(t, p.master.Close())
					p.slave.restartWithout("/store/consumequeue")
					p.slave.hasOnly(sent)
				})
			})
		}
	}
}

func TestSlaveForgetsATopicThatIsNotMadeAgain(t *testing.T) {
	withEachMaster(t, func(t *testing.T, p *lostPair) {
		require.NoError(t, p.slave.Close())
		p.master.send("T", "not copied yet")
		p.master.dropOldTopic()
		require.NoError(t, p.slave.start())
		time.Sleep(3 * mirrorPeriod)
		assert.Equal(t, p.master.store.End(), p.slave.store.End())
		p.slave.hasOnly(nil)
		assert.NotContains(t, p.slave.offsets.Keys(), offsets.Key{Topic: "T", Group: "g"})
	})
}

func TestSlaveLeavesOutTheOffsetsThatJava4Keeps(t *testing.T) {
	withOldTopic(t, java4Master, func(t *testing.T, p *lostPair) {
		sent, key := p.master.renewTopic(7), offsets.Key{Topic: "T", Group: "g"}
		require.NoError(t, p.master.offsets.Commit(key, 0, 5))
		time.Sleep(3 * mirrorPeriod)
		p.slave.hasOnly(sent)

		require.NoError(t, p.master.offsets.Commit(key, 0, 7))
		time.Sleep(2 * mirrorPeriod)
		assert.EqualValues(t, 7, p.slave.committedOffset())
	})
}

func TestQueueThatBeginsAgainRewindsItsConsumers(t *testing.T) {
	withOldTopic(t, java5Master, func(t *testing.T, p *lostPair) {
		p.cut.Store(true)
		sent := p.master.renewTopic(7)
		require.NoError(t, p.master.Close())
		assert.Equal(t, sent, texts(p.slave.stored("T")))
		assert.Zero(t, p.slave.committedOffset())

		require.Equal(t, sent, p.slave.read("T"))
		p.slave.consumedTo(2)
		p.slave.restartWithout("/store/consumequeue")
		assert.EqualValues(t, 2, p.slave.committedOffset(), "a rebuild does not rewind them again")
	})
}

func TestSlaveDeletesNothingOnAGuess(t *testing.T) {
	const table = "/store/config/topics.json"
	for name, harm := range map[string]func(*rig){
		"no tables": func(master *rig) { master.restartWithout("/store/config") },
		"a table that has lost the topic and moved on": func(master *rig) {
			master.restartWithout("/store/config")
			for i := range 10 {
				require.NoError(master.t, master.createTopic(fmt.Sprint("other", i)).Err())
			}
		},
		"an older table": func(master *rig) {
			require.NoError(master.t, master.Close())
			old := `{"dataVersion":{"counter":0,"timestamp":1},"topicConfigTable":{}}`
			require.NoError(master.t, vfs.WriteFile(master.disk, table, []byte(old)))
			require.NoError(master.t, master.start())
		},
		"another log, in which the topic was deleted": func(master *rig) {
			master.restartOn(crashfs.New(3))
			for range 10 {
				master.send("T", "another")
			}
			master.renewTopic(0)
			for i := range 10 {
				require.NoError(master.t, master.createTopic(fmt.Sprint("other", i)).Err())
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withEachMaster(t, func(t *testing.T, p *lostPair) {
				p.cut.Store(true)
				time.Sleep(mirrorPeriod)
				harm(p.master)
				p.cut.Store(false)
				time.Sleep(3 * mirrorPeriod)
				p.slave.restartOn(p.slave.disk)
				assert.Equal(t, []int64{5, 1}, p.slave.queueEnds())
				assert.EqualValues(t, 5, p.slave.committedOffset())
			})
		})
	}
}

func (r *rig) dropGroup(cleanOffsets bool) {
	require.NoError(r.t, r.ask(protocol.DeleteSubscriptionGroup, &header.DeleteGroup{Group: "g", CleanOffsets: cleanOffsets}, nil).Err())
}

func TestSlaveForgetsTheOffsetsOfADeletedGroup(t *testing.T) {
	for _, down := range []bool{false, true} {
		for cleanOffsets, want := range map[bool]int64{true: -1, false: 5} {
			withEachMaster(t, func(t *testing.T, p *lostPair) {
				if down {
					require.NoError(t, p.slave.Close())
				}
				p.master.dropGroup(cleanOffsets)
				if down {
					require.NoError(t, p.slave.start())
				}
				time.Sleep(2 * mirrorPeriod)
				assert.Equal(t, want, p.slave.committedOffset())
				assert.Equal(t, want, p.master.committedOffset())
			})
		}
	}
}

func TestSlaveGivesBackNoDeletedOffsets(t *testing.T) {
	for name, renew := range map[string]func(*rig){
		"topic": func(master *rig) { master.renewTopic(7) },
		"group": func(master *rig) {
			master.dropGroup(true)
			master.join("c")
		},
	} {
		t.Run(name, func(t *testing.T) {
			withOldTopic(t, goddardMaster, func(t *testing.T, p *lostPair) {
				require.NoError(t, p.slave.Close())
				renew(p.master)
				require.NoError(t, p.master.Close())
				require.NoError(t, p.slave.start())
				require.Len(t, p.slave.read("T"), 5)
				p.slave.consumedTo(4)

				require.NoError(t, p.master.start())
				assert.LessOrEqual(t, p.master.committedOffset(), int64(0), "taken by the master")
				time.Sleep(3 * mirrorPeriod)
				assert.LessOrEqual(t, p.master.committedOffset(), int64(0), "given by the slave")
				assert.LessOrEqual(t, p.slave.committedOffset(), int64(0))
			})
		})
	}
}

func TestSlaveGivesJavaNoOffsetsOfADeletedTopic(t *testing.T) {
	for _, count := range []int{0, 7} {
		withEachMaster(t, func(t *testing.T, p *lostPair) {
			require.NoError(t, p.slave.Close())
			sent := p.master.renewTopic(count)
			require.NoError(t, p.master.Close())
			require.NoError(t, p.slave.start())
			p.slave.consumedTo(4)
			require.NoError(t, p.master.start())
			time.Sleep(3 * mirrorPeriod)
			p.master.hasOnly(sent)
			p.slave.hasOnly(sent)
		})
	}
}

func TestElectedReplicaHasForgottenADeletedTopic(t *testing.T) {
	withGroup(t, keys{"namesrvAddr": nameServerA}, func(t *testing.T, c *scripted, one, two *rig) {
		one.mock(nameServerA, new(pair).asNameServer)
		one.fillOldTopic()
		time.Sleep(2 * mirrorPeriod)
		require.EqualValues(t, 5, two.committedOffset())
		sent := one.renewTopic(7)
		require.NoError(t, one.Close())
		c.with(func() { c.elect(2) })
		tell(two)
		require.True(t, two.role.IsMaster())
		two.hasOnly(sent)

		two.send("T", "later")
		two.ask(protocol.PullMessage, pulling("T", 0, "*"), nil)
		two.consumedTo(3)
		require.NoError(t, one.start())
		time.Sleep(3 * mirrorPeriod)
		assert.Equal(t, append(sent, "later"), texts(one.stored("T")))
		assert.EqualValues(t, 3, one.committedOffset())
	})
}
