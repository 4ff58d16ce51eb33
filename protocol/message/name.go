package message

import (
	"fmt"
	"strings"
)

// Prefixes of the topics that belong to a consumer group.
const (
	RetryPrefix      = "%RETRY%"
	DeadLetterPrefix = "%DLQ%"
)

// ScheduleTopic holds delayed messages, in one queue for each delay level.
const ScheduleTopic = "SCHEDULE_TOPIC_XXXX"

// MaxGroup is the longest name of a producer or consumer group.
const MaxGroup = 255

// CheckTopic says why a name cannot be a topic's. A name that passes is safe as
// one element of a path.
func CheckTopic(name string) error {
	if strings.HasPrefix(name, RetryPrefix) || strings.HasPrefix(name, DeadLetterPrefix) {
		return checkName("topic", name, MaxTopicV2)
	}
	return checkName("topic", name, MaxTopicV1)
}

// CheckGroup says why a name cannot be a group's.
func CheckGroup(name string) error { return checkName("group", name, MaxGroup) }

func checkName(kind, name string, limit int) error {
	if name == "" {
		return fmt.Errorf("the %s name is empty", kind)
	}
	if len(name) > limit {
		return fmt.Errorf("the %s name %.40q... has %d bytes, and the limit is %d", kind, name, len(name), limit)
	}
	for _, c := range name {
		switch {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9':
		case c == '%', c == '|', c == '_', c == '-':
		default:
			return fmt.Errorf("the %s name %q holds %q; use only letters, digits and %%|_-", kind, name, c)
		}
	}
	return nil
}
