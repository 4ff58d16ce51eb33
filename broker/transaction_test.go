package broker

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// prepare sends a half message of group p to topic t, with its text as its id.
func (c *client) prepare(text string, properties ...string) header.Half {
	req := sending("t", text, append(properties, "TRAN_MSG", "true", "PGROUP", "p", "UNIQ_KEY", text)...)
	var h header.SendReply
	require.NoError(c.t, header.Decode(c.do(with(with(req, "f", "4"), "g", strconv.FormatInt(time.Now().UnixMilli(), 10))).Fields, &h))
	id, err := message.ParseOffsetID(h.MessageID)
	require.NoError(c.t, err)
	return header.Half{QueueOffset: h.QueueOffset, LogOffset: id.LogOffset}
}

func (c *client) end(half header.Half, outcome message.SysFlag) protocol.Code {
	return c.ask(protocol.EndTransaction, &header.EndTransaction{Half: half, ProducerGroup: "p", Outcome: int32(outcome), FromCheck: true}, nil).Code
}

// checks returns those that have come since it was last called.
func (c *client) checks() (all []header.CheckTransaction) {
	for synctest.Wait(); len(c.asked) > 0; {
		var h header.CheckTransaction
		require.NoError(c.t, header.Decode((<-c.asked).Fields, &h))
		all = append(all, h)
	}
	return all
}

func TestATransactionHasOneOutcomeEvenAcrossARestart(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		kept, dropped := r.prepare("kept"), r.prepare("dropped")
		assert.Empty(t, r.stored("t"))
		assert.Equal(t, protocol.Success, r.end(kept, message.Committed))
		assert.Equal(t, protocol.Success, r.end(dropped, message.RolledBack))
		for _, restart := range []func(){func() {}, func() { r.restartOn(r.disk.Kill()) }, func() { r.restartOn(r.disk) }} {
			restart()
			assert.Equal(t, protocol.IllegalOperation, r.end(kept, message.Committed))
			assert.Equal(t, protocol.IllegalOperation, r.end(dropped, message.Committed))
			assert.Equal(t, []string{"kept"}, texts(r.stored("t")))
		}
	})
}

func TestChecksAreNotUsedUpByImmunityOrAnAbsentProducer(t *testing.T) {
	withRig(t, keys{"serverChannelMaxIdleTimeSeconds": "0", "channelExpiredTimeout": "86400000"}, func(t *testing.T, r *rig) {
		r.prepare("orphan")
		time.Sleep(10 * time.Minute)
		r.prepare("immune", "CHECK_IMMUNITY_TIME_IN_SECONDS", "600")
		r.produceAs("late")
		count := map[string]int{}
		pass := func(wait time.Duration) {
			time.Sleep(wait)
			for _, check := range r.checks() {
				count[check.TransactionID]++
			}
		}
		pass(10 * time.Minute)
		assert.Equal(t, map[string]int{"orphan": 15}, count)
		pass(10 * time.Minute)
		assert.Equal(t, map[string]int{"orphan": 15, "immune": 15}, count)

		abandoned := r.stored(message.AbandonedTopic)
		require.Equal(t, []string{"orphan", "immune"}, texts(abandoned))
		id := message.OffsetID{Host: r.live.Get().StoreHost, LogOffset: abandoned[0].LogOffset}
		require.NoError(t, r.ask(protocol.ResumeCheckHalfMessage, &header.ResumeCheck{OffsetID: id.String()}, nil).Err())
		time.Sleep(30 * time.Second)
		assert.Equal(t, protocol.Success, r.end(r.checks()[0].Half, message.Committed))
		assert.Equal(t, []string{"orphan"}, texts(r.stored("t")))
	})
}

// The model ends transactions at random, by any copy and again and again. The
// first outcome must stand, and exactly those without one must be checked.
func TestTransactionsAgainstAModel(t *testing.T) {
	quick := keys{"transactionCheckInterval": "1000", "transactionTimeOut": "500", "transactionCheckMax": "1000", "flushConsumerOffsetInterval": "700"}
	eachSeed(t, quick, func(t *testing.T, r *rig, random *rand.Rand, unclean bool) {
		var copies []header.CheckTransaction
		var committed []string
		open := map[string]bool{}
		r.produceAs("producer")
		for step := range 150 {
			switch action := random.IntN(20); {
			case action < 7:
				id := strconv.Itoa(step)
				copies, open[id] = append(copies, header.CheckTransaction{Half: r.prepare(id), TransactionID: id}), true
			case action < 15 && len(copies) > 0:
				c, outcome := copies[random.IntN(len(copies))], []message.SysFlag{message.Committed, message.RolledBack}[action%2]
				require.Equal(t, open[c.TransactionID], r.end(c.Half, outcome) == protocol.Success, "step %d", step)
				if open[c.TransactionID] && outcome == message.Committed {
					committed = append(committed, c.TransactionID)
				}
				delete(open, c.TransactionID)
			case action < 19:
				time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
				for _, check := range r.checks() {
					require.True(t, open[check.TransactionID], "step %d", step)
					copies = append(copies, check)
				}
			default:
				r.interrupt(random, unclean)
				r.produceAs("producer")
			}
		}
		time.Sleep(2 * time.Second)
		checked := map[string]bool{}
		for _, check := range r.checks() {
			checked[check.TransactionID] = true
		}
		assert.Equal(t, open, checked)
		assert.Equal(t, committed, texts(r.stored("t")))
	})
}
