package broker

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func batch(topic string, items ...message.Item) *protocol.Frame {
	req := with(sending(topic, ""), "m", "true")
	for _, item := range items {
		req.Body = item.AppendTo(req.Body)
	}
	return req
}

func TestARefusedSendNamesTheCauseAndStoresNothing(t *testing.T) {
	good := message.Item{Body: []byte("good")}
	cutOff := batch("t", good, good)
	cutOff.Body = cutOff.Body[:len(cutOff.Body)-1]
	withRig(t, keys{"maxMessageSize": "2000000"}, func(t *testing.T, r *rig) {
		require.NoError(t, r.createTopic("t").Err())
		for want, req := range map[string]*protocol.Frame{
			`INVALID_PARAMETER: the topic name "../x"`:     sending("../x", "m"),
			"INVALID_PARAMETER: topic t has no queue 2":    with(sending("t", "m"), "e", "2"),
			"leave it no queue":                            with(sending("new", "m"), "d", "0"),
			"TOPIC_NOT_EXIST":                              with(sending("new", "m"), "c", "t"),
			"NO_PERMISSION":                                sending(message.ScheduleTopic, "m"),
			"MESSAGE_ILLEGAL: the message has no body":     sending("t", ""),
			"maxMessageSize is 2000000":                    sending("t", strings.Repeat("x", 2000001)),
			"does not fit mappedFileSizeCommitLog":         sending("t", strings.Repeat("x", 1<<20)),
			"MESSAGE_ILLEGAL: the properties have":         sending("t", "m", "k", strings.Repeat("x", 32760)),
			"which no consumer would see":                  with(sending("t", "m"), "f", "12"),
			"priority messages: not supported":             sending("t", "m", message.PropPriority, "1"),
			"LMQ: not supported":                           batch("t", good, message.Item{Properties: message.Properties("INNER_MULTI_DISPATCH\x01x")}),
			"malformed batch":                              cutOff,
			`bornTimestamp (g) is "now"`:                   with(sending("t", "m"), "g", "now"),
			"NOT_SUPPORTED:  request type 9999 not suppor": protocol.NewRequest(9999, nil, nil),
		} {
			assert.ErrorContains(t, r.do(req).Err(), want)
		}
		assert.Zero(t, r.store.Marks().Written)
		_, created := r.topics.Get("new")
		assert.False(t, created)
	})
}

func TestABatchGetsAnIDForEachMessage(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "first")
		var h header.SendReply
		require.NoError(t, header.Decode(r.do(batch("t", message.Item{Body: []byte("a")}, message.Item{Body: []byte("b")})).Fields, &h))
		assert.EqualValues(t, 1, h.QueueOffset)
		var found []string
		for text := range strings.SplitSeq(h.MessageID, ",") {
			id, err := message.ParseOffsetID(text)
			require.NoError(t, err)
			found = append(found, bodies(t, r.ask(protocol.ViewMessageByID, &header.Offset{Offset: id.LogOffset}, nil))...)
		}
		assert.Equal(t, []string{"a", "b"}, found)
	})
}

func TestAMessageWithoutAUniqueKeyGetsOneThatFindsIt(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "other")
		key := r.do(sending("t", "wanted")).Fields.Get("transactionId")
		assert.Regexp(t, "^7F000001[0-9A-F]{24}$", key)
		query := header.QueryMessage{Topic: "t", Key: key, Unique: true, EndTime: time.Now().UnixMilli()}
		assert.Equal(t, []string{"wanted"}, bodies(t, r.ask(protocol.QueryMessage, &query, nil)))
	})
}

func TestASendToARetryTopicPastItsLimitIsADeadLetter(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		require.NoError(t, r.do(with(sending("%RETRY%g", "again"), "j", "16")).Err())
		require.NoError(t, r.do(with(sending("%RETRY%g", "spent", "DELAY", "3"), "j", "17")).Err())
		assert.Equal(t, []string{"again"}, r.read("%RETRY%g"))
		assert.Equal(t, []string{"spent"}, r.read("%DLQ%g"))
	})
}

func onLog(op crashfs.Op, fault func() error) func(crashfs.Op, string) error {
	return func(got crashfs.Op, path string) error {
		if got == op && strings.Contains(path, "commitlog/0") {
			return fault()
		}
		return nil
	}
}

// The stalls end before the first checkpoint, whose wait on a mutex would stop the fake clock.
func TestSyncFlushAnswersOnlyAfterTheSync(t *testing.T) {
	withRig(t, keys{"flushDiskType": "SYNC_FLUSH", "syncFlushTimeout": "500"}, func(t *testing.T, r *rig) {
		r.send("t", "first")
		const stall = 100 * time.Millisecond
		r.disk.Inject(onLog(crashfs.OpSync, func() error { time.Sleep(stall); return nil }))
		began := time.Now()
		r.send("t", "synced")
		assert.Equal(t, stall, time.Since(began))
		afterPowerLoss := r.disk.Crash()

		r.send("t", "in a hurry", "WAIT", "false")
		assert.Equal(t, stall, time.Since(began))
		r.disk.Inject(onLog(crashfs.OpSync, func() error { time.Sleep(time.Second); return nil }))
		late := r.do(sending("t", "late"))
		assert.Equal(t, protocol.FlushDiskTimeout, late.Code)
		assert.Equal(t, "3", late.Fields.Get("queueOffset"))
		time.Sleep(3 * time.Second)
		r.disk.Inject(nil)

		r.restartOn(afterPowerLoss)
		assert.Equal(t, []string{"first", "synced"}, r.read("t"))
	})
}

func TestAFailedSyncIsNeverReportedAsStored(t *testing.T) {
	withRig(t, keys{"flushDiskType": "SYNC_FLUSH"}, func(t *testing.T, r *rig) {
		r.send("t", "first")
		r.disk.Inject(onLog(crashfs.OpSync, func() error { return syscall.EIO }))
		assert.Equal(t, protocol.ServiceNotAvailable, r.do(sending("t", "lost")).Code)
		r.disk.Inject(nil)
		assert.Equal(t, protocol.ServiceNotAvailable, r.do(sending("t", "next")).Code)
	})
}

func TestAFullDiskRefusesSendsUntilThereIsRoom(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "before")
		require.Len(t, r.read("t"), 1)
		r.disk.Inject(func(op crashfs.Op, _ string) error {
			if op == crashfs.OpWrite {
				return syscall.ENOSPC
			}
			return nil
		})
		assert.ErrorContains(t, r.do(sending("t", "refused")).Err(), "SERVICE_NOT_AVAILABLE")
		assert.ErrorContains(t, r.createTopic("new").Err(), "no space")
		assert.Equal(t, protocol.TopicNotExist, r.ask(protocol.GetTopicConfig, &header.TopicName{Topic: "new"}, nil).Code)
		assert.Equal(t, []string{"before"}, r.read("t"))
		r.disk.Inject(nil)
		r.send("t", "after")
		assert.Equal(t, []string{"before", "after"}, r.read("t"))
	})
}
