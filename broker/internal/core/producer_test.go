package core

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

func TestABatchIsStoredAnsweredAndCounted(t *testing.T) {
	withCore(t, nil, func(t *testing.T, r *rig) {
		to := r.send(toT("one", message.PropUniqKey, "K"), toT("two"))
		require.True(t, to.done)
		assert.Equal(t, "K", string(to.got[0].UniqKey))
		assert.Regexp(t, "^7F000001[0-9A-F]{24}$", string(to.got[1].UniqKey))
		assert.EqualValues(t, 1, to.got[1].QueueOffset)
		assert.Equal(t, []string{"two"}, bodies(new(must(r.Messages.View(r.caller, MessageRef{LogOffset: to.got[1].LogOffsets[0]})))))
		assert.Equal(t, []string{"one", "two"}, r.read())
		puts, _ := r.cfg.Meters.Total(rate.Puts()...)
		gets, _ := r.cfg.Meters.Total(rate.Gets()...)
		assert.Equal(t, []int64{2, 2}, []int64{puts.Count, gets.Count})
	})
}

func TestASendThatIsRefusedLeavesItsBatchAsItWas(t *testing.T) {
	withCore(t, nil, func(t *testing.T, r *rig) {
		var batch Batch
		require.NoError(t, r.Producer.Add(&batch, r.caller, toT("good")))
		assert.Equal(t, protocol.MessageIllegal, codeOf(r.Producer.Add(&batch, r.caller, toT(""))))
		assert.Equal(t, protocol.RequestCodeNotSupported, codeOf(r.Producer.Add(&batch, r.caller, toT("x", message.PropPriority, "1"))))
		to := &receipts{got: map[int]Receipt{}}
		r.Producer.Commit(&batch, to)
		assert.Len(t, to.got, 1)
		assert.Equal(t, []string{"good"}, r.read())
	})
}

func TestAReceiptWaitsForTheCopiesAndSaysHowThatWent(t *testing.T) {
	for copied, want := range map[error]SendStatus{nil: SendOK, appender.ErrNoSlave: SlaveNotAvailable, appender.ErrCopyTimeout: FlushSlaveTimeout} {
		withCore(t, nil, func(t *testing.T, r *rig) {
			r.slaves.waits = true
			to := r.send(toT("waits"), toT("does not", message.PropWait, "false"))
			assert.Equal(t, []int{1}, slices.Collect(maps.Keys(to.got)))
			assert.False(t, to.done)
			r.slaves.awaited[0](copied)
			require.True(t, to.done)
			assert.NoError(t, to.got[0].Err)
			assert.Equal(t, []SendStatus{want, SendOK}, []SendStatus{to.got[0].Status, to.got[1].Status})
		})
	}
}

func TestOnlyTheMasterThatStoredASendAnswersForIt(t *testing.T) {
	withCore(t, nil, func(t *testing.T, r *rig) {
		r.slaves.waits = true
		to := r.send(toT("m"))
		r.cfg.Appender.Lead(new(fakeSlaves)) // which would wait for nothing
		assert.Empty(t, to.got)
		r.slaves.awaited[0](appender.ErrDeposed)
		assert.ErrorContains(t, to.got[0].Err, "SERVICE_NOT_AVAILABLE: the message may be lost")
	})
}

func TestNothingIsStoredWithoutATermOrEnoughReplicas(t *testing.T) {
	withCore(t, nil, func(t *testing.T, r *rig) {
		r.slaves.notReady = errors.New("too few")
		assert.Equal(t, r.slaves.notReady, r.send(toT("m")).got[0].Err)
		r.cfg.Appender.Follow()
		assert.Equal(t, protocol.ServiceNotAvailable, codeOf(r.send(toT("m")).got[0].Err))
		assert.Zero(t, r.cfg.Store.End())
	})
}

func TestAClientOfAnExtraListenerIsShownItsAddress(t *testing.T) {
	withCore(t, nil, func(t *testing.T, r *rig) {
		r.caller.Host = netip.MustParseAddrPort("127.0.0.2:1")
		assert.Equal(t, r.caller.Host, r.send(toT("m")).got[0].Host)
		pulled := must(message.DecodeAll(must(r.pulled().Bytes())))
		assert.Equal(t, r.caller.Host, pulled[0].StoreHost)
		assert.Equal(t, r.cfg.Settings.Get().StoreHost, must(r.cfg.Reader.At(0)).StoreHost)
	})
}

func TestATransactionIsCheckedThroughItsPeerAndEndsOnce(t *testing.T) {
	withCore(t, map[string]string{"transactionCheckInterval": "10000"}, func(t *testing.T, r *rig) {
		r.join()
		r.send(toT("half", message.PropTransaction, "true", "PGROUP", "p"))
		assert.Empty(t, r.read())
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		require.NoError(t, r.cfg.Transactions.Run(ctx))
		require.Len(t, r.peer.checks, 1)

		check := r.peer.checks[0]
		end := TransactionEnd{Outcome: txn.Outcome{LogOffset: check.LogOffset, QueueOffset: check.QueueOffset, ProducerGroup: "p", Commit: true}}
		r.slaves.waits = true
		assert.NoError(t, must(r.Producer.EndTransaction(r.caller, end))())
		_, err := r.Producer.EndTransaction(r.caller, end)
		assert.Equal(t, protocol.IllegalOperation, codeOf(err))
		assert.Equal(t, []string{"half"}, r.read())
	})
}

func TestAReplyIsPushedToThePeerThatAsked(t *testing.T) {
	withCore(t, nil, func(t *testing.T, r *rig) {
		r.join()
		answers := make(chan ReplyReceipt)
		for clientID, delivered := range map[string]bool{"c": true, "gone": false} {
			require.NoError(t, r.Producer.Reply(r.caller, nil, toT(clientID, "REPLY_TO_CLIENT", clientID), func(got ReplyReceipt) { answers <- got }))
			got := <-answers
			assert.Equal(t, delivered, got.Err == nil)
			assert.True(t, got.Stored)
		}
		assert.Equal(t, []string{"c"}, r.peer.replies)
	})
}
