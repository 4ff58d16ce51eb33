package broker

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// withActingSlave runs a test on a pair with topic t, whose slave acts when the master is not listed.
func withActingSlave(t *testing.T, test func(*testing.T, *pair)) {
	withPair(t, keys{"enableSlaveActingMaster": "true", "enableRemoteEscape": "true", "serverChannelMaxIdleTimeSeconds": "0"}, func(t *testing.T, p *pair) {
		require.NoError(t, p.master.createTopic("t").Err())
		test(t, p)
	})
}

func (p *pair) actFor(d time.Duration) {
	require.NoError(p.master.t, p.master.Close())
	p.masterListed.Store(false)
	time.Sleep(d)
}

func (p *pair) masterReturns() {
	require.NoError(p.master.t, p.master.start())
	p.masterListed.Store(true)
	time.Sleep(20 * time.Second)
}

func (p *pair) allEscaped() (all []string) {
	for len(p.escaped) > 0 {
		all = append(all, <-p.escaped)
	}
	return all
}

// timerSlotForJava returns the slot from which a Java master would go on.
func (r *rig) timerSlotForJava() time.Time {
	return time.UnixMilli(int64(binary.BigEndian.Uint64(r.ask(protocol.GetTimerCheckPoint, nil, nil).Body)))
}

func TestActingMasterLeavesPopsToTheNextMaster(t *testing.T) {
	for _, next := range []string{"returns", "returns after the slave has restarted", "is the slave"} {
		t.Run(next, func(t *testing.T) {
			withActingSlave(t, func(t *testing.T, p *pair) {
				for _, text := range []string{"short", "long", "acknowledged"} {
					p.master.send("t", text)
				}
				require.Len(t, p.master.take(popping(1, 100*time.Second)), 1)
				long, due := p.master.take(popping(2, 4*time.Minute)), time.Now().Add(4*time.Minute)
				p.master.send("T", "timer", message.PropTimerDelaySec, "300")
				time.Sleep(70 * time.Second) // the long pop moves to the wheel, and its ack follows
				p.master.settle(long[1])
				time.Sleep(5 * time.Second)
				p.actFor(5 * time.Minute)
				assert.Equal(t, []string{"timer"}, p.allEscaped())
				assert.True(t, p.slave.timerSlotForJava().Before(due))

				master := p.master
				switch next {
				case "returns":
					p.masterReturns()
					assert.Empty(t, master.stored("T"), "the timer message is not repeated")
				case "is the slave":
					master = p.slave
					master.settings["brokerRole"] = "ASYNC_MASTER"
					master.restartOn(master.disk)
					time.Sleep(20 * time.Second)
				default:
					p.slave.restartOn(p.slave.disk.Kill())
					time.Sleep(20 * time.Second)
					p.masterReturns()
				}
				assert.ElementsMatch(t, []string{"short", "long"}, texts(master.stored("%RETRY%g_t")))
			})
		})
	}
}

func TestReturningMasterKeepsTimersThatItsSlaveNeverHad(t *testing.T) {
	withActingSlave(t, func(t *testing.T, p *pair) {
		p.master.send("T", "copied", message.PropTimerDelaySec, "60")
		time.Sleep(5 * time.Second)
		require.NoError(t, p.slave.Close())
		p.master.send("T", "not copied", message.PropTimerDelaySec, "30")
		due, end := time.Now().Add(30*time.Second), p.master.store.End()
		p.actFor(0)
		require.NoError(t, p.slave.start())
		time.Sleep(2 * time.Minute)
		require.Equal(t, []string{"copied"}, p.allEscaped())
		checkpoint := p.slave.ask(protocol.GetTimerCheckPoint, nil, nil).Body

		// Java's master greets the slave, and believes what it then gets.
		greeting := header.MasterAddresses{Addr: masterAddr, HAAddr: masterHAAddr, FlushOffset: header.Some(end)}
		require.NoError(t, p.slave.ask(protocol.ExchangeBrokerHAInfo, &greeting, nil).Err())
		assert.True(t, p.slave.timerSlotForJava().Before(due))

		// Java's slave gives its own, and may have caught up with the log by then.
		require.NoError(t, p.slave.Close())
		require.NoError(t, p.master.startIdle())
		require.NoError(t, p.master.timers.Adopt(timer.Progress{Checkpoint: checkpoint}))
		p.master.work()
		time.Sleep(5 * time.Second)
		assert.Contains(t, texts(p.master.stored("T")), "not copied")
	})
}

// A timer that is confirmed late joins a later slot than its own, while a slave goes by its own.
func TestCheckpointDoesNotPassAnOverdueTimerThatStillWaits(t *testing.T) {
	withRig(t, keys{"timerFlushIntervalMs": "100"}, func(t *testing.T, r *rig) {
		due := time.Now().Add(-time.Minute).Truncate(time.Second)
		r.send("auto", "first", message.PropTimerDelayMs, "1")
		time.Sleep(time.Second + 100*time.Millisecond)
		late := &message.Record{Topic: message.TimerTopic, BornHost: r.live.Get().StoreHost, StoreHost: r.live.Get().StoreHost, Body: []byte("late")}
		late.Properties = message.Properties{}.With(timer.PropSlot, strconv.FormatInt(due.UnixMilli(), 10)).
			With(message.PropRealTopic, "auto").With(message.PropRealQueue, "0")
		require.NoError(t, r.appender.Append(late))
		time.Sleep(500 * time.Millisecond)
		require.Len(t, r.stored("auto"), 1)
		assert.False(t, r.timerSlotForJava().After(due))
		time.Sleep(2 * time.Second)
		require.Len(t, r.stored("auto"), 2)
		assert.WithinDuration(t, time.Now(), r.timerSlotForJava(), 2*time.Second)
	})
}

func TestCheckpointOfAnotherGroupRevivesThatGroupsMessages(t *testing.T) {
	withRig(t, keys{"namesrvAddr": nameServerA, "serverChannelMaxIdleTimeSeconds": "0"}, func(t *testing.T, r *rig) {
		other := r.beside(20911, keys{"brokerName": "broker-b"})
		var listed atomic.Bool
		r.mock(nameServerA, func(req *protocol.Frame) *protocol.Frame {
			if req.Code != protocol.GetRouteInfoByTopic || !listed.Load() {
				return success(nil, &body.Route{})
			}
			return success(nil, &body.Route{Brokers: []body.BrokerData{{BrokerName: "broker-b", Addrs: map[int64]string{1: other.Addr()}}}})
		})
		for _, on := range []*rig{r, other} {
			require.NoError(t, on.createTopic("t").Err())
			for i := range 3 {
				on.send("t", fmt.Sprint(on.cfg.BrokerName, i))
			}
		}
		popTime := time.Now().UnixMilli()
		require.Len(t, r.take(popping(1, 2*time.Minute)), 1) // which differs from the other group's only by its broker
		escape := func(tag, members string) {
			r.send(reviveTopic, fmt.Sprintf(`{%s,"bn":"broker-b","c":"g","pt":%d,"q":0,"so":0,"t":"t"}`, members, popTime), "TAGS", tag)
		}
		escape("ck", `"bm":0,"d":[0,1,2],"it":5000,"n":3`)
		escape("ack", `"ao":0`)
		time.Sleep(30 * time.Second)
		r.restartOn(r.disk)
		listed.Store(true)
		time.Sleep(30 * time.Second)
		assert.Equal(t, []string{"broker-b1", "broker-b2"}, texts(r.stored("%RETRY%g_t")))
		r.restartOn(r.disk.Kill())
		time.Sleep(2 * time.Minute)
		assert.Equal(t, []string{"broker-b1", "broker-b2", "broker-a0"}, texts(r.stored("%RETRY%g_t")))
	})
}
