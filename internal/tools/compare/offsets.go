package compare

import "github.com/goddard-mq/goddard/protocol"

var progressDifferences = []Known{{
	Name: "An empty queue answers with its minimum", From: v5,
	Reason: "5.x tells a group without an offset that there is none. The client then asks for the end, and skips what was sent in between.",
	signs:  []sign{answers("22", "0", protocol.QueryConsumerOffset)},
}, {
	Name: "Every unread message shows as lag",
	Reason: "A group's progress also lists the queues beyond `readQueueNums` that it has not finished, " +
		"and a topic in which it has started but never committed.",
	signs: []sign{lacks(`body/offsetTable/[^/]+`, protocol.GetConsumeStats)},
}}
