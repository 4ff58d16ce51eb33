package broker

import (
	"context"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// sendBackFromGo reports whether the Go client would commit past the message: it
// does on any reply that comes within 3 s.
func (c *client) sendBackFromGo(h header.SendBack) bool {
	req := protocol.NewRequest(protocol.ConsumerSendMsgBack, header.Encode(&h), nil)
	req.Language, req.Version = protocol.Go, 317
	ctx, cancel := context.WithTimeout(c.t.Context(), 3*time.Second)
	defer cancel()
	_, err := c.conn.Call(ctx, req)
	return err == nil
}

func (c *client) shapeTopic(name string, read, write, perm int32) {
	h := header.CreateTopic{Topic: name, ReadQueues: read, WriteQueues: write, Perm: perm, FilterType: "SINGLE_TAG"}
	require.NoError(c.t, c.ask(protocol.UpdateAndCreateTopic, &h, nil).Err())
}

func (c *client) setRetryQueues(count int32) {
	group := body.NewGroupConfig("g")
	group.RetryQueues = count
	require.NoError(c.t, c.ask(protocol.UpdateAndCreateSubscriptionGroup, nil, &group).Err())
}

func (r *rig) failWrites(dir string) {
	r.disk.Inject(func(op crashfs.Op, path string) error {
		if (op == crashfs.OpWrite || op == crashfs.OpCreate) && strings.HasPrefix(path, "/store/"+dir) {
			return syscall.ENOSPC
		}
		return nil
	})
}

// sendFull sends a message whose stored properties are at their limit.
func (r *rig) sendFull(topic, text string) {
	r.send("probe", text, "UNIQ_KEY", "k", "pad", "x")
	room := message.MaxProperties - len(r.stored("probe")[0].Properties)
	r.send(topic, text, "UNIQ_KEY", "k", "pad", strings.Repeat("x", 1+room))
}

func TestASendBackIsStoredWhateverNewMessagesMayDo(t *testing.T) {
	for name, c := range map[string]struct {
		settings keys
		prepare  func(*rig)
	}{
		"a drained broker":    {keys{"brokerPermission": "4"}, func(*rig) {}},
		"no write permission": {nil, func(r *rig) { r.shapeTopic("%RETRY%g", 1, 1, 4); r.shapeTopic("%DLQ%g", 1, 1, 4) }},
		"no queues":           {nil, func(r *rig) { r.shapeTopic("%RETRY%g", 0, 0, 6); r.shapeTopic("%DLQ%g", 0, 0, 6) }},
		"fewer queues":        {nil, func(r *rig) { r.setRetryQueues(1000); r.shapeTopic("%RETRY%g", 1, 1000, 6) }},
		"retries turned on":   {nil, func(r *rig) { r.setRetryQueues(0); r.join("c"); r.setRetryQueues(1) }},
		"a deleted group": {keys{"autoCreateSubscriptionGroup": "false"}, func(r *rig) {
			r.setRetryQueues(1)
			r.join("c")
			require.NoError(r.t, r.ask(protocol.DeleteSubscriptionGroup, &header.DeleteGroup{Group: "g"}, nil).Err())
		}},
	} {
		withRig(t, c.settings, func(t *testing.T, r *rig) {
			r.send("t", "m")
			c.prepare(r)
			at := r.stored("t")[0].LogOffset
			require.True(t, r.sendBackFromGo(header.SendBack{Group: "g", LogOffset: at, DelayLevel: 1}), name)
			require.True(t, r.sendBackFromGo(header.SendBack{Group: "g", LogOffset: at, DelayLevel: -1}), name)
			time.Sleep(2 * time.Second)
			r.setRetryQueues(1)
			assert.Equal(t, []string{"m"}, r.read("%RETRY%g"), name)
			assert.Equal(t, []string{"m"}, r.read("%DLQ%g"), name)
		})
	}
}

func TestASendBackThatFailsIsNotAnsweredToTheGoClient(t *testing.T) {
	for name, c := range map[string]struct {
		settings keys
		prepare  func(*rig, *header.SendBack)
	}{
		"a full disk":           {nil, func(r *rig, _ *header.SendBack) { r.join("c"); r.failWrites("commitlog") }},
		"an unsaveable table":   {nil, func(r *rig, _ *header.SendBack) { r.setRetryQueues(1); r.failWrites("config") }},
		"an unknown group":      {keys{"autoCreateSubscriptionGroup": "false"}, func(*rig, *header.SendBack) {}},
		"a name at its limit":   {nil, func(_ *rig, h *header.SendBack) { h.Group = strings.Repeat("g", message.MaxGroup) }},
		"a message that's gone": {nil, func(_ *rig, h *header.SendBack) { h.LogOffset++ }},
		"a slave": {nil, func(r *rig, _ *header.SendBack) {
			r.settings["brokerRole"], r.settings["brokerId"] = "SLAVE", "1"
			r.restartOn(r.disk)
		}},
		"a sync that times out": {keys{"flushDiskType": "SYNC_FLUSH", "syncFlushTimeout": "1000"}, func(r *rig, _ *header.SendBack) {
			r.disk.Inject(onLog(crashfs.OpSync, func() error {
				time.Sleep(2 * time.Second)
				return nil
			}))
		}},
	} {
		withRig(t, c.settings, func(t *testing.T, r *rig) {
			r.send("t", "m")
			h := header.SendBack{Group: "g", LogOffset: r.stored("t")[0].LogOffset}
			c.prepare(r, &h)
			assert.False(t, r.sendBackFromGo(h), name)
			assert.Error(t, r.ask(protocol.ConsumerSendMsgBack, &h, nil).Err(), "Java's client reads the code: %s", name)
			r.disk.Inject(nil)
		})
	}
}

func TestADeniedSendBackIsNotAnsweredToTheGoClient(t *testing.T) {
	bothVersions(t, nil, func(t *testing.T, r *rig) {
		assert.False(t, r.sendBackFromGo(header.SendBack{Group: "g"}))
	})
}

func TestAMessageWithFullPropertiesIsRetried(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.sendFull("t", "m")
		original := r.stored("t")[0]
		require.Len(t, original.Properties, message.MaxProperties)
		require.True(t, r.sendBackFromGo(header.SendBack{Group: "g", LogOffset: original.LogOffset}))
		require.Empty(t, r.stored("%RETRY%g"))
		time.Sleep(11 * time.Second)
		retry := r.stored("%RETRY%g")[0]
		require.True(t, r.sendBackFromGo(header.SendBack{Group: "g", LogOffset: retry.LogOffset, DelayLevel: -1}))
		for _, again := range []message.Record{retry, r.stored("%DLQ%g")[0]} {
			assert.Equal(t, "t", string(again.Properties.Get(message.PropRetryTopic)))
			assert.Equal(t, original.Properties.Get("pad"), again.Properties.Get("pad"))
		}

		// This name leaves no room for a delay.
		longer := strings.Repeat("t", 30)
		r.sendFull(longer, "at once")
		require.True(t, r.sendBackFromGo(header.SendBack{Group: "g", LogOffset: r.stored(longer)[0].LogOffset}))
		assert.Equal(t, []string{"m", "at once"}, r.read("%RETRY%g"))

		// No room is left for a long topic's name, so the client must keep the message.
		long := strings.Repeat("t", message.MaxTopicV1)
		r.sendFull(long, "m")
		h := header.SendBack{Group: "g", LogOffset: r.stored(long)[0].LogOffset}
		assert.False(t, r.sendBackFromGo(h))
		h.DelayLevel = -1
		assert.True(t, r.sendBackFromGo(h))
		assert.Len(t, r.stored("%DLQ%g"), 2)
	})
}

func TestAGroupWithoutRetriesKeepsItsFailuresAsDeadLetters(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "m")
		r.setRetryQueues(0)
		require.True(t, r.sendBackFromGo(header.SendBack{Group: "g", LogOffset: r.stored("t")[0].LogOffset}))
		assert.Equal(t, []string{"m"}, r.read("%DLQ%g"))
		assert.NotContains(t, r.topics.All().Topics, "%RETRY%g")
	})
}

func TestASendToTheRetryTopicIsReadableAndSynced(t *testing.T) {
	withRig(t, keys{"flushDiskType": "SYNC_FLUSH"}, func(t *testing.T, r *rig) {
		r.shapeTopic("%RETRY%g", 1, 4, 6)
		r.disk.Inject(onLog(crashfs.OpSync, func() error {
			time.Sleep(time.Second)
			return nil
		}))
		began := time.Now()
		require.NoError(t, r.do(with(sending("%RETRY%g", "m", "WAIT", "false"), "e", "3")).Err())
		assert.GreaterOrEqual(t, time.Since(began), time.Second)
		assert.Equal(t, []string{"m"}, r.read("%RETRY%g"))
	})
}

func TestRefusedSendsAreNotCountedWithTheNextBatch(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "stored")
		r.appender.Follow()
		for range 20 {
			require.Error(t, r.do(sending("t", "refused")).Err())
		}
		r.appender.Lead(r.role.Leader())
		for range 20 {
			r.send("t", "stored")
		}
		puts, _ := r.meters.Total(rate.Puts()...)
		assert.EqualValues(t, 21, puts.Count)
	})
}

func TestASendToARetryTopicMakesNoGroupThatIsNotAllowed(t *testing.T) {
	withRig(t, keys{"autoCreateSubscriptionGroup": "false"}, func(t *testing.T, r *rig) {
		for range 2 {
			assert.Equal(t, protocol.SubscriptionGroupNotExist, r.do(sending("%RETRY%nobody", "m")).Code)
		}
		_, exists := r.topics.Get("%RETRY%nobody")
		assert.False(t, exists)
	})
}
