// Package retrytopic reads the names of retry topics, and says whose a name may be.
//
// A push consumer's retries go to %RETRY%group. Those of a group that pops a topic go to
// %RETRY%group_topic in version 1, and to %RETRY%group+topic in version 2. Groups and
// topics may have underscores, so version 1 is ambiguous: %RETRY%shop_order_paid belongs
// to group shop popping order_paid, to shop_order popping paid, and to the push consumers
// of shop_order_paid. The names stay, so that Java can take the store back.
package retrytopic

import (
	"iter"
	"strings"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// What stands between the group and the topic in each version. No client's topic or
// group may contain SeparatorV2.
const (
	SeparatorV1 = "_"
	SeparatorV2 = "+"
)

// Version returns 1 or 2 for a retry topic, and 0 for any other. It is the mark in a
// pop's handle. The retry topic of push consumers counts as version 1.
func Version(name string) int {
	switch {
	case !strings.HasPrefix(name, message.RetryPrefix):
		return 0
	case strings.Contains(name, SeparatorV2):
		return 2
	}
	return 1
}

// PushGroup returns the group whose push consumers would retry in a topic.
func PushGroup(name string) (group string, isRetry bool) {
	return strings.CutPrefix(name, message.RetryPrefix)
}

// Pops yields each group and topic whose pops would retry in a topic.
func Pops(name string) iter.Seq2[string, string] {
	return func(yield func(group, topic string) bool) {
		rest, isRetry := strings.CutPrefix(name, message.RetryPrefix)
		if !isRetry {
			return
		}
		if group, topic, v2 := strings.Cut(rest, SeparatorV2); v2 {
			yield(group, topic)
			return
		}
		for i := 1; i < len(rest)-1; i++ {
			if rest[i:i+1] == SeparatorV1 && !yield(rest[:i], rest[i+1:]) {
				return
			}
		}
	}
}

// Popped returns the topic whose messages return to name when group pops them, or false
// if name is not a retry topic of that group's pops.
func Popped(name, group string) (topic string, ok bool) {
	rest, isRetry := strings.CutPrefix(name, message.RetryPrefix)
	rest, hasGroup := strings.CutPrefix(rest, group)
	if !isRetry || !hasGroup || len(rest) < 2 || rest[:1] != SeparatorV1 && rest[:1] != SeparatorV2 {
		return "", false
	}
	return rest[1:], true
}

// PoppedDeletedAt returns the log offset before which a group's retries in name are of a
// topic that has been deleted since, or 0 if there are none. Such retries went with their
// topic, though they stay in the log if another group shares the retry topic.
func PoppedDeletedAt(s *store.Store, name, group string) int64 {
	topic, ok := Popped(name, group)
	if !ok {
		return 0
	}
	return s.DeletedAt(topic)
}
