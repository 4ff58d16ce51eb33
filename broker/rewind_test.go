package broker

import (
	"encoding/binary"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/role"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	wire "github.com/goddard-mq/goddard/protocol/ha"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// cutAndElect has broker 1 follow a mock of a Java master whose log ends at an offset, and
// elects it again before it has copied anything from there. Broker 2 must have stopped.
func (r *rig) cutAndElect(c *scripted, end int64, crash bool) {
	const addr, haAddr = "127.0.0.1:40911", "127.0.0.1:40912"
	r.mock(addr, func(req *protocol.Frame) *protocol.Frame {
		if req.Code == protocol.ExchangeBrokerHAInfo {
			return success(&header.MasterAddresses{Addr: addr, HAAddr: haAddr}, nil)
		}
		return protocol.ErrorResponse(protocol.Errorf(protocol.RequestCodeNotSupported, "not here"))
	})
	l, err := r.network.Listen(haAddr)
	require.NoError(r.t, err)
	go func() {
		epochs := []wire.Epoch{{Number: 1}, {Number: 2, Start: end}}
		handshake := wire.Frame{Stream: wire.Controller, Kind: wire.Handshake, Offset: end, Epochs: epochs, Epoch: epochs[1]}
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() { _, _ = conn.Write(handshake.AppendTo(nil)) }()
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	c.with(func() { c.addrs[2] = addr; c.elect(2) })
	tell(r)
	require.Equal(r.t, end, r.store.End())
	require.NoError(r.t, l.Close())
	if crash {
		r.restartOn(r.disk.Kill())
	}
	c.with(func() { c.elect(1) })
	tell(r)
	require.Equal(r.t, role.Master, r.role.State())
}

// withCut runs a test on a master that is alone, with topic t. Between the test's two
// steps the master does some work. cut then takes what it has appended since mark.
func withCut(t *testing.T, test func(t *testing.T, r *rig, mark, cut func())) {
	for _, crash := range []bool{false, true} {
		t.Run("crash="+strconv.FormatBool(crash), func(t *testing.T) {
			withGroup(t, keys{"transactionCheckInterval": "1000", "reviveQueueNum": "1"}, func(t *testing.T, c *scripted, one, two *rig) {
				require.NoError(t, two.Close())
				time.Sleep(time.Second)
				require.NoError(t, one.createTopic("t").Err())
				var end int64
				test(t, one, func() { end = one.store.End() }, func() { one.cutAndElect(c, end, crash) })
			})
		})
	}
}

func TestDelayedMessageWhoseDeliveryIsCutComesAgain(t *testing.T) {
	withCut(t, func(t *testing.T, r *rig, mark, cut func()) {
		r.send("t", "delivered", message.PropDelayLevel, "2")
		time.Sleep(10 * time.Second)
		r.send("t", "first", message.PropDelayLevel, "2")
		r.send("t", "second", message.PropDelayLevel, "2")
		mark()
		r.send("t", "never stored", message.PropDelayLevel, "2")
		time.Sleep(10 * time.Second)
		cut()
		assert.Equal(t, []string{"delivered", "first", "second"}, texts(r.stored("t")))
	})
}

func TestTimerMessageWhoseDeliveryIsCutComesAgain(t *testing.T) {
	withCut(t, func(t *testing.T, r *rig, mark, cut func()) {
		r.send("t", "delivered", message.PropTimerDelaySec, "2")
		time.Sleep(10 * time.Second)
		r.send("t", "due", message.PropTimerDelaySec, "5")
		r.send("t", "later", message.PropTimerDelaySec, "60")
		mark()
		r.send("t", "never stored", message.PropTimerDelaySec, "50")
		time.Sleep(10 * time.Second)
		cut()
		assert.Equal(t, []string{"delivered", "due"}, texts(r.stored("t")))
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"delivered", "due", "later"}, texts(r.stored("t")))
		assert.Empty(t, r.skips.All())
	})
}

func TestTransactionWhoseOutcomeIsCutIsOpenAgain(t *testing.T) {
	withCut(t, func(t *testing.T, r *rig, mark, cut func()) {
		open, ended := r.prepare("open"), r.prepare("ended")
		require.Equal(t, protocol.Success, r.end(ended, message.RolledBack))
		mark()
		require.Equal(t, protocol.Success, r.end(open, message.Committed))
		time.Sleep(10 * time.Second)
		cut()
		r.produceAs("producer")
		time.Sleep(2 * time.Second)
		checks := r.checks()
		require.NotEmpty(t, checks)
		assert.Equal(t, protocol.IllegalOperation, r.end(ended, message.Committed))
		assert.Equal(t, protocol.Success, r.end(checks[0].Half, message.Committed))
		assert.Equal(t, []string{"open"}, texts(r.stored("t")))
	})
}

func TestMessageWhoseCheckpointIsCutIsPoppedAgain(t *testing.T) {
	withCut(t, func(t *testing.T, r *rig, mark, cut func()) {
		for _, text := range []string{"done", "first", "second"} {
			r.send("t", text)
		}
		r.settle(r.take(popping(1, time.Minute))[0])
		mark()
		old := r.take(popping(2, 20*time.Second))
		time.Sleep(10 * time.Second)
		cut()
		require.Len(t, r.take(popping(2, 20*time.Second)), 2)
		for _, l := range old { // a handle from the earlier term acknowledges nothing
			r.settle(l)
		}
		time.Sleep(30 * time.Second)
		assert.Equal(t, []string{"first", "second"}, r.drain())
	})
}

func TestMessageWhoseRevivalIsCutIsRevivedAgain(t *testing.T) {
	withCut(t, func(t *testing.T, r *rig, mark, cut func()) {
		r.send("t", "popped")
		require.Len(t, r.take(popping(1, 5*time.Second)), 1)
		mark()
		time.Sleep(15 * time.Second)
		cut()
		time.Sleep(5 * time.Second)
		assert.Equal(t, []string{"popped"}, r.drain())
	})
}

func TestOutcomeOfAHalfThatWasCutEndsNoOther(t *testing.T) {
	withCut(t, func(t *testing.T, r *rig, mark, cut func()) {
		mark()
		old := r.prepare("old")
		cut()
		require.Equal(t, old, r.prepare("new"))
		end := func(id string, outcome message.SysFlag) error {
			h := header.EndTransaction{Half: old, ProducerGroup: "p", Outcome: int32(outcome)}
			return r.do(protocol.NewRequest(protocol.EndTransaction, header.Encode(&h).With("msgId", id), nil)).Err()
		}
		assert.ErrorContains(t, end("old", message.RolledBack), "is not msgId")
		assert.NoError(t, end("new", message.Committed))
		assert.Equal(t, []string{"new"}, texts(r.stored("t")))
	})
}

// A slave that began to copy in mid-log may have op records and no halves. Once it is the master, its halves start at 0.
func TestOldOpRecordDoesNotEndALaterHalf(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		op := &message.Record{Topic: topics.OpHalfTopic, Body: []byte("0"), Properties: message.Properties{}.With(message.PropTags, "d")}
		op.BornHost, op.StoreHost = r.live.Get().StoreHost, r.live.Get().StoreHost
		require.NoError(t, r.appender.Append(op))
		assert.Equal(t, protocol.Success, r.end(r.prepare("half"), message.Committed))
	})
}

func TestOrderedPopEndsWithTheRoleOnDiskToo(t *testing.T) {
	withGroup(t, keys{"flushConsumerOffsetInterval": "20000"}, func(t *testing.T, c *scripted, one, two *rig) {
		require.NoError(t, one.createTopic("t").Err())
		for _, text := range []string{"0", "1", "2"} {
			one.send("t", text)
		}
		ordered := popping(2, time.Hour)
		ordered.Queue, ordered.Order = 0, true
		old := one.take(ordered)
		require.Len(t, old, 2)
		time.Sleep(21 * time.Second)
		c.with(func() { c.elect(2) })
		tell(one, two)
		again := two.take(ordered)
		require.Len(t, again, 2)
		assert.Equal(t, []string{"0", "1"}, []string{again[0].text, again[1].text})
		two.settle(old[0])
		two.settle(old[1])
		assert.Empty(t, two.take(ordered), "the old handles have freed nothing")

		disk := one.disk.Kill()
		require.NoError(t, one.Close())
		require.NoError(t, two.Close())
		c.with(func() { c.elect(1) })
		one.disk = disk
		require.NoError(t, one.start())
		time.Sleep(2 * time.Second)
		one.settle(old[0])
		committed, _ := one.offsets.Get(offsets.Key{Topic: "t", Group: "g"}, 0)
		assert.LessOrEqual(t, committed, int64(0))
		assert.Len(t, one.take(ordered), 2, "its earlier term blocks nothing")
	})
}

// mockLogOfMaster serves a slave its own log, and nothing more.
func (r *rig) mockLogOfMaster() {
	log := r.wholeLog()
	l, err := r.network.Listen(masterHAAddr)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			var from int64
			if binary.Read(conn, binary.BigEndian, &from) == nil {
				frame := wire.Frame{Stream: wire.Classic, Kind: wire.Transfer, Offset: from, Data: log[from:]}
				_, _ = conn.Write(frame.AppendTo(nil))
				_, _ = io.Copy(io.Discard, conn)
			}
		}
	}()
}

// A 4.x master gives its progress without the end of its log, and does not wait for its slaves.
func TestSlaveWaitsForTheRecordsBehindA4xMastersProgress(t *testing.T) {
	withPair(t, nil, func(t *testing.T, p *pair) {
		p.master.send("T", "delayed", message.PropDelayLevel, "5")
		time.Sleep(time.Second)
		logEnd := p.master.store.End()
		require.NoError(t, p.master.Close())
		began := time.Now()
		p.slave.mockLogOfMaster()
		p.master.mock(masterAddr, func(req *protocol.Frame) *protocol.Frame {
			delivered := min(int64(time.Since(began)/time.Minute), 1)
			switch req.Code {
			case protocol.GetAllTopicConfig:
				return success(nil, p.master.topics.All())
			case protocol.GetAllSubscriptionGroupConfig:
				return success(nil, p.master.groups.All())
			case protocol.GetAllConsumerOffset:
				return success(nil, &body.OffsetTable{})
			case protocol.GetAllDelayOffset:
				return success(nil, &body.DelayOffsets{Offsets: map[int32]int64{5: delivered}})
			case protocol.GetBrokerRuntimeInfo:
				return success(nil, &body.KVTable{Table: map[string]string{"commitLogMaxOffset": strconv.FormatInt(logEnd+200*delivered, 10)}})
			}
			return protocol.ErrorResponse(protocol.Errorf(protocol.RequestCodeNotSupported, "4.x"))
		})
		time.Sleep(2 * time.Minute)
		assert.Equal(t, map[int32]int64{5: 0}, p.slave.delays.Saved().Offsets)
	})
}

func TestOrderedPopOfMessagesThatTheLogHasLostIsOver(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		require.NoError(t, r.createTopic("t").Err())
		now := time.Now().UnixMilli()
		r.restartWith(map[string]string{"consumerOrderInfo.json": fmt.Sprintf(`{"table":{"t@g":{0:{"o":[0],"i":60000,"popTime":%d,"l":%[1]d}}}}`, now)})
		r.send("t", "other")
		r.settle(lease{Ack: header.Ack{PopQueue: header.PopQueue{Group: "g", Topic: "t"}, Handle: fmt.Sprintf("0 %d 60000 999 0 broker-a 0 0", now)}})
		ordered := popping(1, time.Minute)
		ordered.Order = true
		assert.Len(t, r.take(ordered), 1)
	})
}

func TestSlaveTakesNoProgressFromAMasterWithAnotherLog(t *testing.T) {
	withPair(t, keys{"serverChannelMaxIdleTimeSeconds": "0"}, func(t *testing.T, p *pair) {
		p.master.send("T", "delayed", message.PropDelayLevel, "4")
		p.master.send("T", "timer", message.PropTimerDelaySec, "30")
		time.Sleep(5 * time.Second)
		backup := p.master.disk.Kill()
		p.master.send("T", strings.Repeat("x", 2000))
		time.Sleep(5 * time.Second)
		p.master.restartOn(backup)
		time.Sleep(time.Minute)
		require.Len(t, p.master.stored("T"), 2, "it has delivered them to its own log")
		require.NoError(t, p.master.Close())

		p.slave.settings["brokerRole"] = "ASYNC_MASTER"
		p.slave.restartOn(p.slave.disk)
		time.Sleep(2 * time.Second)
		assert.ElementsMatch(t, []string{"delayed", "timer"}, texts(p.slave.stored("T")[1:]))
	})
}

// A Java slave believes its master's offsets at once, and may then be elected.
func TestMasterGivesNoOffsetWhoseCheckpointIsNotConfirmed(t *testing.T) {
	withGroup(t, nil, func(t *testing.T, c *scripted, one, two *rig) {
		require.NoError(t, one.createTopic("t").Err())
		one.send("t", "popped")
		require.NoError(t, one.ask(protocol.GetAllConsumerOffset, nil, nil).Err())
		c.with(func() { c.down = true })
		require.NoError(t, two.Close())
		_, err := one.pops.Take(&pop.Request{Key: offsets.Key{Topic: "t", Group: "g"}, MaxCount: 1, InvisibleMillis: 60_000, FromFirst: true}, nil)
		require.NoError(t, err)
		assert.ErrorContains(t, one.ask(protocol.GetAllConsumerOffset, nil, nil).Err(), "a failover would lose")
	})
}
