package remotingapi

// The header of a reply to a pop or a peek. Java lists what was taken in three strings,
// with a semicolon between items, and a client builds each message's handle from them.

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/protocol/header"
)

// peekHeader has no handles, since a peek takes nothing.
func peekHeader(result *pop.Result) *header.PopReply { return &header.PopReply{Rest: result.Rest} }

// popHeader has its lists even if they are empty, and orderCountInfo only for an ordered pop.
func popHeader(result *pop.Result) *header.PopReply {
	var starts, lists []string
	for _, taken := range result.Queues {
		words := make([]string, len(taken.Offsets))
		for i, offset := range taken.Offsets {
			words[i] = strconv.FormatInt(offset, 10)
		}
		prefix := fmt.Sprintf("%d %d ", taken.RetryMark, taken.Queue)
		starts = append(starts, prefix+strconv.FormatInt(taken.Start, 10))
		lists = append(lists, prefix+strings.Join(words, ","))
	}
	reply := &header.PopReply{
		Invisibility: header.Invisibility{PopTime: result.PopTime, InvisibleMillis: result.InvisibleMillis, ReviveQueue: result.ReviveQueue},
		Rest:         result.Rest,
		StartOffsets: header.Some(strings.Join(starts, ";")),
		Offsets:      header.Some(strings.Join(lists, ";")),
	}
	if result.ReviveQueue == pop.OrderedQueue {
		reply.OrderCounts = header.Some(orderCountInfo(result.OrderCounts))
	}
	return reply
}

// orderCountInfo has, for each queue, an item for each message that was popped before,
// and then one for the queue as a whole, which is all that older clients read.
func orderCountInfo(counts []pop.OrderCount) string {
	var items []string
	for _, count := range counts {
		for _, repeat := range count.Repeats {
			items = append(items, fmt.Sprintf("%d qo%d%%%d %d", count.RetryMark, count.Queue, repeat.Offset, repeat.Times))
		}
		items = append(items, fmt.Sprintf("%d %d %d", count.RetryMark, count.Queue, count.Least))
	}
	return strings.Join(items, ";")
}
