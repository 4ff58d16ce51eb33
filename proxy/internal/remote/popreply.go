package remote

// The reply to a pop has the records, and lists from which each one's handle is built.

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// numbers reads a list such as "0 3 17;1 0 4", where each item is a key and then a number.
func numbers(list string) map[string]int64 {
	byKey := map[string]int64{}
	for item := range strings.SplitSeq(list, ";") {
		cut := strings.LastIndexByte(item, ' ')
		if n, err := strconv.ParseInt(item[cut+1:], 10, 64); err == nil && cut > 0 {
			byKey[item[:cut]] = n
		}
	}
	return byKey
}

func poppedOf(of backend.Subscription, brokerName string, reply *header.PopReply, content []byte) ([]backend.Popped, error) {
	records, err := message.DecodeAll(content)
	if err != nil {
		return nil, err
	}
	starts, repeats := numbers(reply.StartOffsets.Value), numbers(reply.OrderCounts.Value)
	popped := make([]backend.Popped, len(records))
	for i, r := range records {
		h := messaging.Handle{
			PopTime: reply.PopTime, InvisibleMillis: reply.InvisibleMillis, ReviveQueue: reply.ReviveQueue, RetryTopic: retryTopicOf(of, &r, reply.PopTime),
			Broker: brokerName, Queue: r.Queue, Offset: r.QueueOffset, LogOffset: r.LogOffset,
		}
		queue := fmt.Sprintf("%d %d", h.RetryTopic, h.Queue)
		start, listed := starts[queue]
		if !listed {
			return nil, fmt.Errorf("the reply to a pop has a message of queue %q, which its startOffsetInfo lacks", queue)
		}
		h.Start = start
		times, counted := repeats[fmt.Sprintf("%d qo%d%%%d", h.RetryTopic, h.Queue, h.Offset)]
		if !counted {
			times = repeats[queue]
		}
		if times > 0 {
			r.ReconsumeTimes = int32(times)
		}
		popped[i] = backend.Popped{Record: r, Handle: h}
	}
	return popped, nil
}

// retryTopicOf says where a message is stored. A retried one is shown under its first
// topic with a handle of this pop, or else under its retry topic.
func retryTopicOf(of backend.Subscription, r *message.Record, popTime int64) int32 {
	if marked := r.Properties.Get(message.PropPopHandle); marked != nil {
		if h, err := messaging.ParseHandle(string(marked)); err == nil && h.PopTime == popTime {
			return h.RetryTopic
		}
	}
	switch r.Topic {
	case of.Topic:
		return 0
	case messaging.Handle{RetryTopic: 2}.StoredTopic(of.Topic, of.Group):
		return 2
	}
	return 1
}
