package broker

import (
	"fmt"
	"path"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// files returns every file under a directory, with a checksum of its content.
func (r *rig) files(dir string) (all []string) {
	entries, err := r.disk.List(dir)
	require.NoError(r.t, err)
	for _, e := range entries {
		name := path.Join(dir, e.Name)
		if data, err := vfs.ReadFile(r.disk, name); err == nil {
			all = append(all, fmt.Sprint(name, " ", message.CRC(data)))
		} else {
			all = append(append(all, name), r.files(name)...)
		}
	}
	return all
}

func (c *client) commitAt(group, topic string, offset int64) {
	h := header.UpdateConsumerOffset{Group: group, Topic: topic, Queue: header.Some[int32](0), Offset: header.Some(offset)}
	require.NoError(c.t, c.ask(protocol.UpdateAndCreateSubscriptionGroup, nil, &body.GroupConfig{Name: group, ConsumeEnable: true}).Err())
	require.NoError(c.t, c.ask(protocol.UpdateConsumerOffset, &h, nil).Err())
}

func TestANameThatWouldLeaveTheStoreChangesNothing(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "m")
		r.commitAt("g", "t", 1)
		time.Sleep(time.Minute)
		synctest.Wait()
		before := r.files("/")
		for _, name := range []string{"..", "../config", "../../outside", "/outside", `..\outside`, "a/b", "a\x00b", "a\nb", "%RETRY%../x"} {
			topic := body.NewTopicConfig(name, 1, body.PermReadWrite)
			pull := pulling("t", 0, "*")
			pull.Group = name
			for i, resp := range []*protocol.Frame{
				r.createTopic(name),
				r.ask(protocol.UpdateAndCreateTopicList, nil, &body.CreateTopicList{Topics: []body.TopicConfig{topic}}),
				r.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: name}, nil),
				r.do(sending(name, "m")),
				r.ask(protocol.PullMessage, pulling(name, 0, "*"), nil),
				r.ask(protocol.QueryConsumeQueue, &header.QueueEntries{Queue: header.Queue{Topic: name}, Count: 1}, nil),
				r.ask(protocol.UpdateAndGetGroupForbidden, &header.ForbidGroup{GroupTopic: header.GroupTopic{Group: "g", Topic: name}, Readable: header.Some(false)}, nil),
				r.ask(protocol.UpdateAndGetGroupForbidden, &header.ForbidGroup{GroupTopic: header.GroupTopic{Group: name, Topic: "t"}, Readable: header.Some(false)}, nil),
				r.ask(protocol.UpdateAndCreateSubscriptionGroup, nil, &body.GroupConfig{Name: name}),
				r.ask(protocol.UpdateAndCreateSubscriptionGroupList, nil, &body.GroupList{Groups: []body.GroupConfig{{Name: name}}}),
				r.ask(protocol.GetSubscriptionGroupConfig, &header.GetGroup{Group: name}, nil),
				r.ask(protocol.CloneGroupOffset, &header.CloneOffsets{From: "g", To: name, Topic: "t"}, nil),
				r.ask(protocol.PullMessage, pull, nil),
			} {
				assert.Error(t, resp.Err(), "request %d with %q", i, name)
			}
			r.ask(protocol.Heartbeat, nil, &body.Heartbeat{ClientID: "c", Consumers: []body.ConsumerData{{Group: name}}})
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		assert.Equal(t, before, r.files("/"))
	})
}

func TestCopiedOffsetsAndBansOutliveACrash(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		for _, topic := range []string{"t", "u"} {
			r.send(topic, "m")
			r.commitAt("from", topic, 1)
		}
		require.NoError(t, r.ask(protocol.CloneGroupOffset, &header.CloneOffsets{From: "from", To: "to"}, nil).Err())
		ban := header.ForbidGroup{GroupTopic: header.GroupTopic{Group: "g", Topic: "t"}, Readable: header.Some(false)}
		require.NoError(t, r.ask(protocol.UpdateAndGetGroupForbidden, &ban, nil).Err())
		r.restartOn(r.disk.Crash())
		assert.Equal(t, []string{"t", "u"}, decoded[body.TopicList](t, r.ask(protocol.QueryTopicsByConsumer, &header.GetGroup{Group: "to"}, nil)).Topics)
		assert.Equal(t, protocol.NoPermission, r.ask(protocol.PullMessage, pulling("t", 0, "*"), nil).Code)
		assert.Equal(t, []string{"m"}, r.read("u"))
	})
}

func TestCleaningDeletesOnlyWhatIsExpiredOrUnused(t *testing.T) {
	withRig(t, keys{"mappedFileSizeCommitLog": "4096", "fileReservedTime": "1", "deleteWhen": "23"}, func(t *testing.T, r *rig) {
		end := func(topic string) int64 {
			_, end := r.store.Bounds(store.QueueID{Topic: topic})
			return end
		}
		clean := func(code protocol.Code) {
			require.NoError(t, r.ask(code, nil, nil).Err())
			time.Sleep(time.Minute)
		}
		r.send("old", "m")
		for range 3 {
			r.send("kept", string(make([]byte, 3000)))
		}
		r.send("orphan", "m")
		_, err := r.topics.Delete([]string{"orphan"}, func() error { return nil })
		require.NoError(t, err)
		for _, code := range []protocol.Code{protocol.DeleteExpiredCommitLog, protocol.CleanExpiredConsumeQueue, protocol.CleanUnusedTopic} {
			clean(code)
		}
		assert.Equal(t, []int64{1, 3, 0}, []int64{end("old"), end("kept"), end("orphan")})
		assert.Zero(t, r.store.Marks().Start)

		time.Sleep(90 * time.Minute)
		r.client = r.dial(r.Addr())
		clean(protocol.DeleteExpiredCommitLog)
		assert.Positive(t, r.store.Marks().Start)
		clean(protocol.CleanExpiredConsumeQueue)
		assert.Equal(t, []int64{0, 3}, []int64{end("old"), end("kept")})
	})
}

func TestQueueEntriesCrossFiles(t *testing.T) {
	withRig(t, keys{"mappedFileSizeConsumeQueue": "60"}, func(t *testing.T, r *rig) {
		for range 8 {
			r.send("t", "m", "TAGS", "a")
		}
		h := header.QueueEntries{Queue: header.Queue{Topic: "t"}, From: 1, Count: 100}
		entries := decoded[body.QueueEntries](t, r.ask(protocol.QueryConsumeQueue, &h, nil)).Entries
		require.Len(t, entries, 7)
		for i, record := range r.stored("t")[1:] {
			assert.Equal(t, body.QueueEntry{LogOffset: record.LogOffset, Size: int32(record.Size()), TagsCode: 'a'}, entries[i])
		}
	})
}

func TestAHungConsumerHoldsUpOnlyThoseWhoAskIt(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		heard := make(chan *protocol.Frame, 100)
		join := func(id string, answer *protocol.Frame) {
			conn, err := remoting.Dial(t.Context(), r.Addr(), remoting.Config{Dial: r.network.Dial}, remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
				if req.Code == protocol.GetConsumerRunningInfo {
					heard <- req.Clone()
				}
				return answer
			}))
			require.NoError(t, err)
			(&client{t: t, conn: conn}).join(id)
		}
		own := map[body.MessageQueue]int64{{Topic: "t", BrokerName: "broker-a"}: 7}
		join("hung", nil)
		join("well", protocol.NewResponse(protocol.Success, nil, fastjson.Marshal(&body.ConsumerStatus{Offsets: own})))

		status := r.ask(protocol.InvokeBrokerToGetConsumerStatus, &header.GroupTopic{Group: "g", Topic: "t"}, nil)
		assert.Equal(t, map[string]map[body.MessageQueue]int64{"well": own}, decoded[body.ConsumerStatus](t, status).Members)
		synctest.Wait() // a request counts against the limit until its reply has left

		question := protocol.NewRequest(protocol.GetConsumerRunningInfo, header.Encode(&header.Member{Group: "g", ClientID: "hung"}), nil)
		acl.Credentials{AccessKey: "admin", SecretKey: "secret"}.Sign(question)
		codes, began := make(chan protocol.Code, maxAsking), time.Now()
		for range maxAsking {
			go func() { codes <- r.do(question).Code }()
		}
		synctest.Wait()
		assert.False(t, acl.IsSigned(<-heard))
		assert.Equal(t, protocol.SystemBusy, r.do(question).Code)
		require.NoError(t, r.createTopic("t").Err())
		assert.Zero(t, time.Since(began))
		for range maxAsking {
			assert.Equal(t, protocol.ConsumeMsgTimeout, <-codes)
		}
	})
}

func TestATableThatAKillLeftUnsyncedOutlivesAPowerCut(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		var killed *crashfs.FS
		r.disk.Inject(func(op crashfs.Op, path string) error {
			if op == crashfs.OpSync && path == "/store/config" && killed == nil {
				killed = r.disk.Kill()
			}
			return nil
		})
		require.NoError(t, r.createTopic("t").Err())
		r.restartOn(killed)
		require.Contains(t, r.topics.All().Topics, "t")
		var cuts []*crashfs.FS
		for range 10 {
			cuts = append(cuts, r.disk.Crash())
		}
		for _, cut := range cuts {
			r.restartOn(cut)
			assert.Contains(t, r.topics.All().Topics, "t")
		}
	})
}
