package compare

import "github.com/goddard-mq/goddard/protocol"

var progressDifferences = []Known{{
	Name: "An empty queue answers with its minimum", From: v5,
	Reason: "When a group has no offset in an empty queue, Goddard answers `QUERY_CONSUMER_OFFSET` (14) with the queue's minimum offset. " +
		"5.x answers `QUERY_NOT_FOUND` (22). " +
		"The client then asks for the maximum offset, and skips any message that was sent between the two requests.",
	signs: []sign{answers("22", "0", protocol.QueryConsumerOffset)},
}, {
	Name: "Every unread message shows as lag",
	Reason: "Goddard's reply to `GET_CONSUME_STATS` (208) also lists the queues beyond `readQueueNums` in which the group has unread messages, " +
		"and any topic that the group has started to read without ever committing. Java leaves both out.",
	signs: []sign{lacks(`body/offsetTable/[^/]+`, protocol.GetConsumeStats)},
}}
