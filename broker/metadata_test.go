package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/statefile"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (c *client) commit(offset int64) {
	h := header.UpdateConsumerOffset{Group: "g", Topic: "t", Queue: header.Some[int32](0), Offset: header.Some(offset)}
	require.NoError(c.t, c.ask(protocol.UpdateConsumerOffset, &h, nil).Err())
}

func (c *client) committed() string {
	h := header.QueryConsumerOffset{Group: "g", Queue: header.Queue{Topic: "t"}, ZeroIfNotFound: header.Some(false)}
	return c.ask(protocol.QueryConsumerOffset, &h, nil).Fields.Get("offset")
}

func TestTopicsAndGroupsAreOnDiskBeforeTheReply(t *testing.T) {
	withRig(t, keys{"autoCreateSubscriptionGroup": "false"}, func(t *testing.T, r *rig) {
		require.NoError(t, r.createTopic("t").Err())
		group := body.NewGroupConfig("g")
		group.RetryMaxTimes = 3
		require.NoError(t, r.ask(protocol.UpdateAndCreateSubscriptionGroup, nil, &group).Err())
		r.restartOn(r.disk.Crash())
		assert.EqualValues(t, 2, decoded[body.TopicConfig](t, r.ask(protocol.GetTopicConfig, &header.TopicName{Topic: "t"}, nil)).ReadQueues)
		assert.EqualValues(t, 3, decoded[body.GroupConfig](t, r.ask(protocol.GetSubscriptionGroupConfig, &header.GetGroup{Group: "g"}, nil)).RetryMaxTimes)
	})
}

func TestOffsetsAreSavedOnAPeriodAndAtAStop(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "m")
		r.join("a")
		r.commit(1)
		time.Sleep(6 * time.Second)
		r.restartOn(r.disk.Crash())
		assert.Equal(t, "1", r.committed())
		r.send("t", "m")
		r.commit(2)
		r.restartOn(r.disk)
		assert.Equal(t, "2", r.committed())
	})
}

func TestADeletedTopicComesBackEmpty(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "old")
		r.join("a")
		r.commit(1)
		r.send("%RETRY%g_t", "pop retry")
		require.NoError(t, r.groups.Delete("g_t"))
		require.NoError(t, r.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "t"}, nil).Err())
		assert.NotContains(t, r.topics.All().Topics, "%RETRY%g_t")
		r.restartOn(r.disk)
		r.send("t", "new")
		assert.Equal(t, []string{"new"}, r.read("t"))
		assert.Empty(t, r.committed())
	})
}

func TestAListWithOneBadEntryChangesNothing(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		topics, groups := r.topics.All(), r.groups.All()
		good := body.NewTopicConfig("good", 1, 6)
		compacted := body.NewTopicConfig("c", 1, 6)
		compacted.Attributes = map[string]string{"+cleanup.policy": "COMPACTION"}
		for want, bad := range map[string]body.TopicConfig{
			"holds '.'":                     body.NewTopicConfig("..", 1, 6),
			"is a system topic":             body.NewTopicConfig("TBW102", 1, 6),
			"each must be from 0 to":        body.NewTopicConfig("t", -1, 6),
			`"COMPACTION" is not supported`: compacted,
		} {
			resp := r.ask(protocol.UpdateAndCreateTopicList, nil, &body.CreateTopicList{Topics: []body.TopicConfig{good, bad}})
			assert.ErrorContains(t, resp.Err(), want)
		}
		list := body.GroupList{Groups: []body.GroupConfig{body.NewGroupConfig("good"), body.NewGroupConfig("a/b")}}
		assert.Equal(t, protocol.InvalidParameter, r.ask(protocol.UpdateAndCreateSubscriptionGroupList, nil, &list).Code)
		assert.Same(t, topics, r.topics.All())
		assert.Same(t, groups, r.groups.All())
	})
}

func TestPagesCoverTheTableAndStartAgainAfterAChange(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		table, seen := r.topics.All(), map[string]body.TopicConfig{}
		ask := func(start int) body.TopicTable {
			return decoded[body.TopicTable](t, r.ask(protocol.GetAllTopicConfig, &header.TopicPage{Page: header.Page{
				Start: header.Some(int32(start)), Size: header.Some[int32](4), DataVersion: header.Some(string(fastjson.Marshal(&table.DataVersion))),
			}}, nil))
		}
		for start := 0; start < len(table.Topics); start += 4 {
			for name, topic := range ask(start).Topics {
				assert.NotContains(t, seen, name)
				seen[name] = topic
			}
		}
		assert.Len(t, seen, len(table.Topics))
		require.NoError(t, r.createTopic("A").Err())
		assert.Contains(t, ask(8).Topics, "A")
	})
}

func TestWhatALaterJavaWroteInTheFilesSurvives(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.sendTo(0, 6)
		require.NoError(t, r.Close())
		files := map[string]string{
			"/store/config/topics.json":            `{"later":1,"topicConfigTable":{"t":{"topicName":"t","laterToo":2}}}`,
			"/store/config/subscriptionGroup.json": `{"later":1,"subscriptionGroupTable":{"h":{"laterToo":2}}}`,
			"/store/config/consumerOffset.json":    `{"later":1,"laterToo":2,"offsetTable":{"t@g":{0:5}}}`,
		}
		for path, text := range files {
			require.NoError(t, statefile.Save(r.disk, path, []byte(text)))
		}
		require.NoError(t, r.start())
		assert.Equal(t, "5", r.committed())
		require.NoError(t, r.createTopic("t").Err())
		r.join("a")
		r.commit(6)
		require.NoError(t, r.Close())
		for path := range files {
			_, err := statefile.Load(r.disk, r.log, path, func(data []byte) error {
				assert.Regexp(t, `(?s)"dataVersion".*"later":1.*"laterToo":2`, string(data))
				return nil
			})
			require.NoError(t, err)
		}
	})
}

func TestUnreadableOffsetsStopTheStartAndFreeThePortsAndTheStore(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		require.NoError(t, r.Close())
		const path = "/store/config/consumerOffset.json"
		require.NoError(t, statefile.Save(r.disk, path, []byte(`{"offsetTable":{"t@g":{0:`)))
		assert.ErrorContains(t, r.start(), path)
		require.NoError(t, r.disk.Remove(path))
		assert.NoError(t, r.start())
	})
}

func TestRatesAreMeasured(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		for range 20 {
			r.send("t", "m")
		}
		r.read("t")
		rates := func() [2]float64 {
			return [2]float64{
				decoded[body.TopicStats](t, r.ask(protocol.GetTopicStatsInfo, &header.TopicName{Topic: "t"}, nil)).PutTPS,
				decoded[body.ConsumeStats](t, r.ask(protocol.GetConsumeStats, &header.ConsumeStats{Group: "g", Topic: "t"}, nil)).ConsumeTPS,
			}
		}
		time.Sleep(21 * time.Second)
		assert.Equal(t, [2]float64{1, 1}, rates())
		time.Sleep(time.Minute)
		assert.Zero(t, rates())
	})
}

func TestLagShowsForATopicThatOnlyPullsSubscribeTo(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.send("t", "m")
		r.read("t")
		reported := func() int {
			reader := r.dial(r.Addr())
			reader.join("one", body.SubscriptionData{Topic: "other", Expression: "*"})
			return len(decoded[body.ConsumeStats](t, reader.ask(protocol.GetConsumeStats, &header.ConsumeStats{Group: "g", Topic: "t"}, nil)).Queues)
		}
		assert.NotZero(t, reported())
		time.Sleep(10 * time.Minute)
		assert.Zero(t, reported())
	})
}
