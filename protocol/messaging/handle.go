package messaging

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol/message"
)

// OrderedQueue is the ReviveQueue of an ordered pop.
const OrderedQueue = 999

// A Handle is a receipt handle: it names one message of one pop. Its text is that of
// Java's proxy, so either kind of proxy takes the other's.
type Handle struct {
	// Start is where the pop began to read the queue.
	Start                    int64
	PopTime, InvisibleMillis int64
	ReviveQueue              int32
	// RetryTopic is 0, or for a retried message the version of its retry topic's name.
	RetryTopic int32
	Broker     string
	Queue      int32
	Offset     int64
	// LogOffset is -1 if the text did not have it.
	LogOffset int64
}

// ParseHandle reads a receipt handle, or the property POP_CK, which lacks the last part.
// Java's local mode puts one more part before the last with each change of invisibility.
func ParseHandle(text string) (Handle, error) {
	var words [9]string
	count := 0
	for word := range strings.SplitSeq(text, " ") {
		words[min(count, len(words)-1)] = word
		count++
	}
	if count == 8 {
		words[8] = "-1"
	}
	sound := count >= 8
	number := func(i, bits int) int64 {
		n, err := strconv.ParseInt(words[i], 10, bits)
		sound = sound && err == nil
		return n
	}
	h := Handle{
		Start: number(0, 64), PopTime: number(1, 60), InvisibleMillis: number(2, 60), ReviveQueue: int32(number(3, 32)),
		RetryTopic: int32(number(4, 32)), Broker: words[5], Queue: int32(number(6, 32)), Offset: number(7, 64), LogOffset: number(8, 64),
	}
	if !sound || h.Broker == "" || h.RetryTopic < 0 || h.RetryTopic > 2 {
		return Handle{}, fmt.Errorf("%.200q is not a receipt handle", text)
	}
	return h, nil
}

// String returns the receipt handle.
func (h Handle) String() string {
	text := append(h.appendPop(make([]byte, 0, 128)), ' ')
	return string(strconv.AppendInt(text, h.LogOffset, 10))
}

// ExtraInfo returns the text by which a remoting request names the pop.
func (h Handle) ExtraInfo() string { return string(h.appendPop(make([]byte, 0, 128))) }

func (h Handle) appendPop(text []byte) []byte {
	for _, n := range [...]int64{h.Start, h.PopTime, h.InvisibleMillis, int64(h.ReviveQueue), int64(h.RetryTopic)} {
		text = append(strconv.AppendInt(text, n, 10), ' ')
	}
	text = append(append(text, h.Broker...), ' ')
	text = append(strconv.AppendInt(text, int64(h.Queue), 10), ' ')
	return strconv.AppendInt(text, h.Offset, 10)
}

// Expiry returns when the message becomes visible again, by the broker's clock.
func (h Handle) Expiry() time.Time { return time.UnixMilli(h.PopTime + h.InvisibleMillis) }

// IsOrdered reports whether the pop was an ordered one.
func (h Handle) IsOrdered() bool { return h.ReviveQueue == OrderedQueue }

// StoredTopic returns the topic that holds the message, which a group received from topic.
func (h Handle) StoredTopic(topic, group string) string {
	switch h.RetryTopic {
	case 1:
		return message.RetryPrefix + group + "_" + topic
	case 2:
		return message.RetryPrefix + group + "+" + topic
	}
	return topic
}

// Changed returns the message's handle after a change of its invisibility, from the broker's reply.
func (h Handle) Changed(popTime, invisibleMillis int64, reviveQueue int32) Handle {
	h.Start, h.PopTime, h.InvisibleMillis, h.ReviveQueue = h.Offset, popTime, invisibleMillis, reviveQueue
	return h
}
