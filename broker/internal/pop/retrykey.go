package pop

// How a group's reading of a retry topic relates to its reading of the topic that it pops.

import (
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/protocol/message"
)

// RetryTopic names the topic to which a group's messages return, in one of the two versions.
func RetryTopic(key offsets.Key, v2 bool) string {
	separator := retrytopic.SeparatorV1
	if v2 {
		separator = retrytopic.SeparatorV2
	}
	return message.RetryPrefix + key.Group + separator + key.Topic
}

// Origin undoes RetryTopic, and returns any other topic as it is.
func Origin(key offsets.Key) string {
	if topic, ok := retrytopic.Popped(key.Topic, key.Group); ok {
		return topic
	}
	return key.Topic
}

// originKey is the same group's reading of the Origin.
func originKey(key offsets.Key) offsets.Key { return offsets.Key{Topic: Origin(key), Group: key.Group} }

func isPopRetries(key offsets.Key) bool { return Origin(key) != key.Topic }

func isPushRetries(key offsets.Key) bool {
	group, isRetry := retrytopic.PushGroup(key.Topic)
	return isRetry && group == key.Group
}

// possibleOwners lists the readings of a retry topic that its name allows. The first is
// the push consumers', and the rest are pops'.
func possibleOwners(topic string) []offsets.Key {
	pushGroup, isRetry := retrytopic.PushGroup(topic)
	if !isRetry {
		return nil
	}
	keys := []offsets.Key{{Topic: topic, Group: pushGroup}}
	for group := range retrytopic.Pops(topic) {
		keys = append(keys, offsets.Key{Topic: topic, Group: group})
	}
	return keys
}
