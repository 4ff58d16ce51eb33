package core

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

func TestAHeldPullIsWokenByAMessageATimeoutOrAStop(t *testing.T) {
	withCore(t, nil, func(t *testing.T, r *rig) {
		r.send(toT("first"))
		hold := func(offset int64) (*Pull, *wakes) {
			p, woken := pullFrom(offset), new(wakes)
			p.Waker, p.WaitMillis = woken, 15_000
			require.Equal(t, PullHeld, must(r.Consumer.Pull(r.caller, p, new(store.Records))).Status)
			return p, woken
		}
		p, woken := hold(1)
		r.send(toT("second"))
		require.Equal(t, wakes{false}, *woken)
		found := new(store.Records)
		must(r.Consumer.ResumePull(p, found))
		assert.Equal(t, []string{"second"}, bodies(found))

		p, woken = hold(2)
		time.Sleep(15 * time.Second)
		synctest.Wait()
		require.Equal(t, wakes{false}, *woken)
		assert.Equal(t, PullResult{Status: PullNoNewMessage, Read: OffsetOverflowOne, Next: 2, Max: 2}, must(r.Consumer.ResumePull(p, new(store.Records))))

		_, woken = hold(2)
		r.cfg.HeldPulls.Close()
		assert.Equal(t, wakes{true}, *woken)
	})
}

func TestAClientThatDisconnectsLeavesNothingBehind(t *testing.T) {
	withCore(t, nil, func(t *testing.T, r *rig) {
		r.send(toT("m"))
		r.join()
		assert.Equal(t, []string{"g"}, r.peer.rebalanced)
		p, woken := pullFrom(1), new(wakes)
		p.Waker, p.WaitMillis = woken, 15_000
		must(r.Consumer.Pull(r.caller, p, new(store.Records)))
		r.Members.Disconnect(r.caller.Client)
		r.send(toT("too late"))
		assert.Empty(t, *woken)
		_, err := r.Members.Consumers(r.caller, "g")
		assert.Equal(t, protocol.ConsumerNotOnline, codeOf(err))
	})
}

func TestARefusedPullSaysWhatIsClosed(t *testing.T) {
	withCore(t, nil, func(t *testing.T, r *rig) {
		r.send(toT("m"))
		assert.False(t, must(r.GroupAdmin.Readable(r.caller, queueOfG().Key, new(false))))
		_, err := r.Consumer.Pull(r.caller, pullFrom(0), new(store.Records))
		var refusal *PullRefusal
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, SubscriptionForbidden, refusal.Forbidden)
		assert.Equal(t, protocol.NoPermission, codeOf(err))
	})
}

func TestAResetReachesTheGroupByItsPullOrItsPeer(t *testing.T) {
	for _, onServer := range []bool{true, false} {
		withCore(t, map[string]string{"useServerSideResetOffset": fmt.Sprint(onServer)}, func(t *testing.T, r *rig) {
			r.send(toT("one"), toT("two"))
			r.join()
			r.read()
			must(r.Consumer.Commit(r.caller, Commit{GroupQueue: queueOfG(), Offset: 2}))
			assert.EqualValues(t, 2, must(r.Consumer.ResumeOffset(r.caller, queueOfG(), false)))

			want := map[body.MessageQueue]int64{{Topic: "t", BrokerName: "a"}: 1}
			assert.Equal(t, want, must(r.GroupAdmin.ResetOffsets(r.caller, Reset{Key: queueOfG().Key, Offset: 1})))
			if onServer {
				assert.Equal(t, PullResult{Status: PullOffsetMoved, Read: OffsetReset, Next: 1, Max: 2}, must(r.Consumer.Pull(r.caller, pullFrom(2), new(store.Records))))
				assert.Empty(t, r.peer.resets)
			} else {
				require.Len(t, r.peer.resets, 1)
				assert.Equal(t, want, r.peer.resets[0].Offsets)
			}
		})
	}
}

func TestAMessageThatIsSentBackWaitsOrBecomesADeadLetter(t *testing.T) {
	withCore(t, nil, func(t *testing.T, r *rig) {
		r.send(toT("m"))
		count := func(topic string, queue int32) int64 {
			_, end, err := r.Messages.Bounds(r.caller, store.QueueID{Topic: topic, Queue: queue})
			require.NoError(t, err)
			return end
		}
		require.NoError(t, r.Consumer.SendBack(r.caller, SendBack{Group: "g"}))
		assert.EqualValues(t, 1, count(message.ScheduleTopic, firstRetryLevel-1))
		assert.Zero(t, count("%DLQ%g", 0))
		require.NoError(t, r.Consumer.SendBack(r.caller, SendBack{Group: "g", RetryLimit: RetryLimit{Set: true}}))
		assert.EqualValues(t, 1, count("%DLQ%g", 0))
	})
}

func TestAPoppedMessageIsLagUntilItIsAcknowledged(t *testing.T) {
	withCore(t, nil, func(t *testing.T, r *rig) {
		require.NoError(t, r.TopicAdmin.Put(r.caller, body.NewTopicConfig("t", 1, body.PermReadWrite)))
		key, woken := queueOfG().Key, new(wakes)
		p := &Poll{Request: pop.Request{Key: key, MaxCount: 32, InvisibleMillis: 5000, FromFirst: true}, PollMillis: 10_000, Waker: woken}
		require.Equal(t, PollHeld, must(r.Popper.Poll(r.caller, p)).Status)
		assert.Equal(t, 1, must(r.Popper.Waiting(r.caller, queueOfG())))
		r.send(toT("m"))
		require.Equal(t, wakes{false}, *woken)
		popped := must(r.Popper.ResumePoll(p))
		assert.Equal(t, []string{"m"}, bodies(&popped.Records))

		consumed := func() int64 {
			return must(r.GroupAdmin.Progress(r.caller, "g", "t", nil)).Queues[body.MessageQueue{Topic: "t", BrokerName: "a"}].ConsumerOffset
		}
		assert.Zero(t, consumed())
		handle := pop.Handle{Key: key, PopTime: popped.PopTime, Invisible: popped.InvisibleMillis, ReviveQueue: popped.ReviveQueue}
		require.NoError(t, r.Popper.AckSets(r.caller, []AckSet{{Handle: handle, Bits: []byte{1}}}))
		assert.EqualValues(t, 1, consumed())
	})
}
