package handover

// Topics, groups, offsets and request modes, and fields that no release has yet.

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

func (s *handover) createTopics() {
	s.createTopic(plainTopic, plainQueues, plainQueues)
	s.createTopic(laterTopic, 1, 1)
	s.createTopic(farTopic, 1, 1)
}

func groupOf(turn int) body.GroupConfig {
	group := body.NewGroupConfig(name("group", turn))
	group.RetryMaxTimes, group.ConsumeBroadcastEnable = int32(20+turn), false
	return group
}

func modeOf(turn int) body.ModeSetting {
	return body.ModeSetting{Topic: name("topic", turn), Group: name("group", turn), Mode: body.ModePop, Share: int32(turn + 1)}
}

func (s *handover) changeMetadata() {
	s.createTopic(name("topic", s.turn), 5+s.turn, 3)
	s.createTopic(name("doomed", s.turn), 1, 1)
	if s.turn > 0 {
		s.ok(ask(protocol.DeleteTopicInBroker, "topic", name("doomed", s.turn-1)))
	}
	s.ok(withJSON(protocol.UpdateAndCreateSubscriptionGroup, new(groupOf(s.turn))))
	if s.is5 {
		s.ok(withJSON(protocol.SetMessageRequestMode, new(modeOf(s.turn))))
	}
}

// commitOffset waits for the file, since kill -9 takes later commits from either server.
func (s *handover) commitOffset() {
	group := name("group", s.turn)
	s.ok(ask(protocol.UpdateConsumerOffset, "consumerGroup", group, "topic", plainTopic, "queueId", 0, "commitOffset", 7+s.turn))
	s.awaitFile("consumerOffset.json", func(text string) bool {
		return strings.Contains(text, fmt.Sprintf(`"%s@%s":{0:%d}`, plainTopic, group, 7+s.turn))
	})
}

func (s *handover) checkMetadata() {
	var topics body.TopicTable
	var groups body.GroupTable
	var modes body.ModeTable
	require.NoError(s, fastjson.Unmarshal(s.ok(ask(protocol.GetAllTopicConfig)).Body, &topics))
	require.NoError(s, fastjson.Unmarshal(s.ok(ask(protocol.GetAllSubscriptionGroupConfig)).Body, &groups))
	if s.is5 {
		require.NoError(s, fastjson.Unmarshal(s.ok(ask(protocol.GetAllMessageRequestMode)).Body, &modes))
	}
	for turn := range s.turn {
		where := fmt.Sprintf("what turn %d left, on %s", turn, s.broker.Server().Name())
		topic, group := topics.Topics[name("topic", turn)], groups.Groups[name("group", turn)]
		assert.Equal(s, []int32{int32(5 + turn), 3}, []int32{topic.ReadQueues, topic.WriteQueues}, where)
		_, kept := topics.Topics[name("doomed", turn)]
		assert.Equal(s, turn == s.turn-1, kept, where)
		assert.Equal(s, groupOf(turn).RetryMaxTimes, group.RetryMaxTimes, where)
		assert.False(s, group.ConsumeBroadcastEnable, where)
		assert.EqualValues(s, 7+turn, s.offsetOf(group.Name, plainTopic), where)
		if want := modeOf(turn); s.is5 {
			assert.Equal(s, want, modes.Modes[want.Topic][want.Group], where)
		}
	}
}

const unknownField = `"fromALaterRelease":`

// addUnknownFields puts one at the top of each table that Java has left whole, and
// one beside each topic's and each group's name.
func (s *handover) addUnknownFields() {
	s.unknown = map[string]int{}
	for _, file := range []string{"topics.json", "subscriptionGroup.json", "consumerOffset.json", "delayOffset.json", "consumerFilter.json"} {
		data, _ := os.ReadFile(s.configPath(file))
		if fastjson.Unmarshal(data, new(struct{})) != nil || len(data) == 0 {
			s.Logf("Java left no whole %s", file)
			continue
		}
		const member = unknownField + `{"list":[1,"two"]},`
		text := strings.Replace(string(data), "{", "{"+member, 1)
		for _, field := range []string{`"topicName":"topic_`, `"groupName":"group_`} {
			text = strings.ReplaceAll(text, field, member+field)
		}
		require.NoError(s, os.WriteFile(s.configPath(file), []byte(text), 0o644))
		s.unknown[file] = strings.Count(text, unknownField)
	}
}

func (s *handover) requireUnknownFields() {
	for file, count := range s.unknown {
		data, err := os.ReadFile(s.configPath(file))
		require.NoError(s, err)
		assert.Equal(s, count, bytes.Count(data, []byte(unknownField)), "unknown fields in %s", file)
	}
}
