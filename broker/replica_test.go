package broker

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

const masterAddr, masterHAAddr = "127.0.0.1:10911", "127.0.0.1:10912"

// beside starts another broker on the rig's network, with the rig's settings and these.
func (r *rig) beside(port int, extra keys) *rig {
	other := &rig{t: r.t, disk: crashfs.New(2), network: r.network, settings: maps.Clone(r.settings)}
	maps.Copy(other.settings, extra)
	other.settings["listenPort"] = fmt.Sprint(port)
	require.NoError(r.t, other.start())
	r.t.Cleanup(func() { _ = other.Close() })
	return other
}

// mock answers requests at an address.
func (r *rig) mock(addr string, answer func(*protocol.Frame) *protocol.Frame) {
	n := &nameServer{Server: remoting.NewServer(remoting.Config{}, remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame { return answer(req) }))}
	l, err := r.network.Listen(addr)
	require.NoError(r.t, err)
	n.Serve(l)
	r.t.Cleanup(n.stop)
}

// pair is a master and a slave, with a mock of a name server that knows them.
type pair struct {
	master, slave *rig
	masterListed  atomic.Bool
	escaped       chan string // bodies sent to another group
}

func withPair(t *testing.T, extra keys, test func(*testing.T, *pair)) {
	all := keys{"namesrvAddr": nameServerA, "mappedFileSizeCommitLog": "16384"}
	maps.Copy(all, extra)
	withRig(t, all, func(t *testing.T, r *rig) {
		p := &pair{master: r, escaped: make(chan string, 100)}
		p.masterListed.Store(true)
		r.mock(nameServerA, p.asNameServer)
		r.mock("127.0.0.1:30911", func(req *protocol.Frame) *protocol.Frame {
			p.escaped <- string(req.Body)
			return protocol.NewResponse(protocol.Success, nil, nil)
		})
		require.NoError(t, r.createTopic("T").Err())
		p.slave = r.beside(20911, keys{"brokerRole": "SLAVE", "brokerId": "1"})
		time.Sleep(time.Second)
		test(t, p)
	})
}

func (p *pair) asNameServer(req *protocol.Frame) (resp *protocol.Frame) {
	switch req.Code {
	case protocol.GetBrokerMemberGroup:
		members := map[int64]string{1: "127.0.0.1:20911"}
		if p.masterListed.Load() {
			members[0] = masterAddr
		}
		resp = success(nil, &body.MemberGroup{Group: body.Members{Addrs: members}})
	case protocol.GetRouteInfoByTopic:
		resp = success(nil, &body.Route{
			Brokers: []body.BrokerData{{BrokerName: "broker-b", Addrs: map[int64]string{0: "127.0.0.1:30911"}}},
			Queues:  []body.QueueData{{BrokerName: "broker-b", WriteQueues: 1, Perm: 6}},
		})
	default:
		resp = success(&header.RegisterBrokerReply{MasterAddr: masterAddr, HAServerAddr: masterHAAddr}, nil)
	}
	return resp
}

func (r *rig) wholeLog() (log []byte) {
	for start := r.store.Marks().Start; start+int64(len(log)) < r.store.End(); {
		var err error
		log, err = r.store.ReadRaw(log, start+int64(len(log)), 1<<20)
		require.NoError(r.t, err)
	}
	return log
}

func (r *rig) consumedTo(offset int64) {
	r.join("c")
	h := header.UpdateConsumerOffset{Topic: "T", Group: "g", Queue: header.Some[int32](0), Offset: header.Some(offset)}
	require.NoError(r.t, r.ask(protocol.UpdateConsumerOffset, &h, nil).Err())
}

func (r *rig) committedOffset() int64 {
	offset, _ := r.offsets.Get(offsets.Key{Topic: "T", Group: "g"}, 0)
	return offset
}

func TestSlaveHasWhatASyncMasterAcknowledges(t *testing.T) {
	for _, flush := range []string{"ASYNC_FLUSH", "SYNC_FLUSH"} {
		withPair(t, keys{"brokerRole": "SYNC_MASTER", "flushDiskType": flush, "haTransferBatchSize": "700"}, func(t *testing.T, p *pair) {
			for i := range 60 {
				p.master.send("T", strings.Repeat("x", 1+i*37))
				require.Equal(t, p.master.store.End(), p.slave.store.End())
			}
			require.Greater(t, p.slave.store.End(), int64(3*16384))
			assert.Equal(t, p.master.wholeLog(), p.slave.wholeLog())
			synctest.Wait() // a slave reports what it has written, and shows it to consumers a moment later
			assert.Equal(t, p.master.read("T"), p.slave.read("T"))
			assert.Equal(t, protocol.ServiceNotAvailable, p.slave.do(sending("T", "no")).Code)

			require.NoError(t, p.slave.Close())
			synctest.Wait()
			began := time.Now()
			assert.Equal(t, protocol.SlaveNotAvailable, p.master.do(sending("T", "alone")).Code)
			assert.Zero(t, time.Since(began))
			p.master.send("T", "unawaited", message.PropWait, "false")

			require.NoError(t, p.slave.start())
			time.Sleep(time.Second)
			p.master.send("T", "again")
			assert.Equal(t, p.master.wholeLog(), p.slave.wholeLog())
		})
	}
}

func TestExplicitSingleReplicaDoesNotWait(t *testing.T) {
	withRig(t, keys{"brokerRole": "SYNC_MASTER", "inSyncReplicas": "1"}, func(_ *testing.T, r *rig) { r.send("T", "alone") })
}

// fakeSlave reports an offset, and reads whatever comes. ended closes with the link.
func (r *rig) fakeSlave(offset int64) (conn net.Conn, ended chan struct{}) {
	conn, err := r.network.Dial(r.t.Context(), masterHAAddr)
	require.NoError(r.t, err)
	require.NoError(r.t, binary.Write(conn, binary.BigEndian, offset))
	ended = make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = io.Copy(io.Discard, conn)
	}()
	synctest.Wait()
	return conn, ended
}

func TestSlaveThatIsAheadNeverCounts(t *testing.T) {
	withRig(t, keys{"brokerRole": "SYNC_MASTER"}, func(t *testing.T, r *rig) {
		dropped := func(ended chan struct{}) {
			synctest.Wait()
			select {
			case <-ended:
			default:
				t.Fatal("the link is still open")
			}
		}
		_, ended := r.fakeSlave(500)
		dropped(ended)
		for r.store.End() < 1000 {
			require.Equal(t, protocol.SlaveNotAvailable, r.do(sending("T", "m")).Code)
		}
		_, ended = r.fakeSlave(500) // the log has grown past it, with other bytes
		dropped(ended)

		conn, ended := r.fakeSlave(r.store.End())
		began := time.Now()
		assert.Equal(t, protocol.FlushSlaveTimeout, r.do(sending("T", "m")).Code)
		assert.Equal(t, 3*time.Second, time.Since(began))
		time.AfterFunc(time.Second, func() { _ = binary.Write(conn, binary.BigEndian, int64(1<<20)) })
		assert.Equal(t, protocol.FlushSlaveTimeout, r.do(sending("T", "m")).Code)
		dropped(ended)
	})
}

func TestLaggingSlaveIsNotWaitedFor(t *testing.T) {
	withRig(t, keys{"brokerRole": "SYNC_MASTER", "haSlaveFallbehindMax": "400"}, func(t *testing.T, r *rig) {
		_, ended := r.fakeSlave(0)
		assert.Equal(t, protocol.FlushSlaveTimeout, r.do(sending("T", "m")).Code)
		assert.Equal(t, protocol.SlaveNotAvailable, r.do(sending("T", strings.Repeat("m", 400))).Code)
		<-ended // after haHousekeepingInterval
	})
}

func TestSlaveDoesNotContinueAnotherLog(t *testing.T) {
	withPair(t, keys{"brokerRole": "SYNC_MASTER"}, func(t *testing.T, p *pair) {
		p.master.send("T", "first")
		held := p.slave.wholeLog()
		require.NoError(t, p.slave.Close())
		p.master.restartOn(crashfs.New(3))
		for range 3 {
			p.master.do(sending("T", "other"))
		}
		require.NoError(t, p.slave.start())
		time.Sleep(time.Minute)
		assert.NotEqual(t, protocol.Success, p.master.do(sending("T", "more")).Code)
		assert.Equal(t, held, p.slave.wholeLog())
	})
}

func TestOffsetsDoNotGoBackWhenTheMasterReturns(t *testing.T) {
	for _, pulls := range []bool{true, false} { // the master takes them, or the slave gives them
		withPair(t, nil, func(t *testing.T, p *pair) {
			for range 5 {
				p.master.send("T", "m")
			}
			p.master.consumedTo(2)
			time.Sleep(mirrorPeriod)
			synctest.Wait() // a round may begin at this very moment
			require.EqualValues(t, 2, p.slave.committedOffset())
			require.NoError(t, p.master.Close())
			if pulls {
				require.Len(t, p.slave.read("T"), 5)
			}
			p.slave.consumedTo(4)
			require.NoError(t, p.master.start())
			if pulls {
				assert.EqualValues(t, 4, p.master.committedOffset(), "before it serves")
			}
			time.Sleep(2 * mirrorPeriod)
			assert.EqualValues(t, 4, p.master.committedOffset())

			p.master.consumedTo(1) // which is not to be undone
			time.Sleep(2 * mirrorPeriod)
			assert.EqualValues(t, 1, p.master.committedOffset())
			assert.EqualValues(t, 1, p.slave.committedOffset())
		})
	}
}

func TestSlaveGivesAMasterTheOffsetsThatItNeverHad(t *testing.T) {
	withPair(t, nil, func(t *testing.T, p *pair) {
		p.master.send("T", "m")
		p.master.join("c")
		time.Sleep(mirrorPeriod)
		require.NoError(t, p.master.Close())
		p.slave.restartOn(p.slave.disk)
		p.slave.consumedTo(1)
		require.NoError(t, p.master.start())
		time.Sleep(3 * mirrorPeriod)
		assert.EqualValues(t, 1, p.master.committedOffset())
	})
}

// A slave answers requests a moment before it begins to copy.
func TestOffsetCommittedAsASlaveStartsIsNotTakenForACopy(t *testing.T) {
	withPair(t, nil, func(t *testing.T, p *pair) {
		p.master.send("T", "m")
		p.master.join("c")
		time.Sleep(mirrorPeriod)
		require.NoError(t, p.slave.Close())
		require.NoError(t, p.slave.startIdle())
		p.slave.consumedTo(1)
		p.slave.work()
		time.Sleep(3 * mirrorPeriod)
		assert.EqualValues(t, 1, p.master.committedOffset())
	})
}

func TestSlaveCopiesTablesOfManyPages(t *testing.T) {
	withPair(t, nil, func(t *testing.T, p *pair) {
		var list body.CreateTopicList
		for i := range 2500 {
			list.Topics = append(list.Topics, body.NewTopicConfig(fmt.Sprint("t", i), 1, 6))
		}
		require.NoError(t, p.master.ask(protocol.UpdateAndCreateTopicList, nil, &list).Err())
		require.NoError(t, p.master.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "T"}, nil).Err())
		p.master.join("c")
		time.Sleep(mirrorPeriod)
		assert.Equal(t, keysOf(p.master.topics.All().Topics), keysOf(p.slave.topics.All().Topics))
		assert.Equal(t, keysOf(p.master.groups.All().Groups), keysOf(p.slave.groups.All().Groups))
	})
}

func keysOf[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func TestPullAheadOfASlaveWaits(t *testing.T) {
	withPair(t, nil, func(t *testing.T, p *pair) {
		began := time.Now()
		resp := p.slave.ask(protocol.PullMessage, pulling("T", 7, "*"), nil)
		assert.Equal(t, protocol.PullRetryImmediately, resp.Code)
		assert.Equal(t, "7", resp.Fields.Get("nextBeginOffset"))
		assert.Equal(t, 15*time.Second, time.Since(began))
	})
}

func sendPendingWork(r *rig) {
	r.send("T", "level 2", message.PropDelayLevel, "2")
	r.send("T", "level 5", message.PropDelayLevel, "5")
	r.send("T", "timer 7", message.PropTimerDelaySec, "7")
	r.send("T", "timer 70", message.PropTimerDelaySec, "70")
}

func TestSlaveMadeMasterDeliversWhatWasPending(t *testing.T) {
	withPair(t, nil, func(t *testing.T, p *pair) {
		sendPendingWork(p.master)
		time.Sleep(20 * time.Second)
		require.NoError(t, p.master.Close())
		time.Sleep(2 * time.Minute)
		assert.Equal(t, []string{"level 2", "timer 7"}, texts(p.slave.stored("T")))

		p.slave.settings["brokerRole"] = "ASYNC_MASTER"
		p.slave.restartOn(p.slave.disk)
		time.Sleep(2 * time.Second)
		assert.ElementsMatch(t, []string{"level 2", "timer 7", "level 5", "timer 70"}, texts(p.slave.stored("T")))
	})
}

func TestActingMasterDeliversThroughAnotherGroup(t *testing.T) {
	withPair(t, keys{"enableSlaveActingMaster": "true", "enableRemoteEscape": "true"}, func(t *testing.T, p *pair) {
		sendPendingWork(p.master)
		p.master.send("T", "timer 300", message.PropTimerDelaySec, "300")
		time.Sleep(20 * time.Second)
		require.NoError(t, p.master.Close())
		p.masterListed.Store(false)
		time.Sleep(2 * time.Minute)
		require.Len(t, p.escaped, 2)
		assert.Equal(t, []string{"level 5", "timer 70"}, []string{<-p.escaped, <-p.escaped})

		require.NoError(t, p.master.start())
		p.masterListed.Store(true)
		time.Sleep(5 * time.Minute)
		assert.Empty(t, p.escaped)
		assert.Equal(t, []string{"level 2", "timer 7", "timer 300"}, texts(p.master.stored("T")))
	})
}

func TestActingMasterModeCountsReplicas(t *testing.T) {
	both := keys{"brokerRole": "SYNC_MASTER", "enableSlaveActingMaster": "true", "inSyncReplicas": "2"}
	withPair(t, both, func(t *testing.T, p *pair) {
		p.master.send("T", "copied")
		require.NoError(t, p.slave.Close())
		synctest.Wait()
		assert.ErrorContains(t, p.master.do(sending("T", "refused")).Err(), "in-sync replicas not enough")
		p.master.settings["enableAutoInSyncReplicas"] = "true"
		p.master.restartOn(p.master.disk)
		p.master.send("T", "alone")
		assert.Equal(t, []string{"copied", "alone"}, p.master.read("T"))
	})
}
