package conf

import (
	"math"
	"slices"
)

// Pop holds the settings of POP consumers.
type Pop struct {
	DefaultMessageRequestMode          string
	DefaultPopShareQueueNum            int
	ServerLoadBalancerEnable           bool
	EnableRetryTopicV2                 bool
	RetrieveMessageFromPopRetryTopicV1 bool
	PopResponseReturnActualRetryTopic  bool
	PopFromRetryProbability            int
	InitPopOffsetByCheckMsgInMem       bool
	PopPollingSize                     int
	MaxPopPollingSize                  int64
	UseMessageFilterForNotification    bool
	MaxMessageFilterNumForNotification int
}

func (b *Broker) popKeys() table {
	return slices.Concat(
		table{
			honour("defaultMessageRequestMode", choice(&b.DefaultMessageRequestMode, "PULL", "POP"), "PULL",
				"How consumers that ask the broker for their queues read them, unless set for the topic and group.").remotely(),
			honour("defaultPopShareQueueNum", integer(&b.DefaultPopShareQueueNum, math.MinInt32, math.MaxInt32), "-1",
				"How many other members' queues a member also pops. Unless it is positive, all.").remotely(),
			honour("serverLoadBalancerEnable", boolean(&b.ServerLoadBalancerEnable), "true", "Divide queues among members that ask. Otherwise each gets all.").remotely(),
			honour("enableRetryTopicV2", boolean(&b.EnableRetryTopicV2), "false", "Revive popped messages into `%RETRY%group+topic`, not `%RETRY%group_topic`."),
			honour("retrieveMessageFromPopRetryTopicV1", boolean(&b.RetrieveMessageFromPopRetryTopicV1), "true",
				"With `enableRetryTopicV2`, still pop from `%RETRY%group_topic`."),
			honour("popResponseReturnActualRetryTopic", boolean(&b.PopResponseReturnActualRetryTopic), "false",
				"Give a revived message to its consumer under the retry topic's name."),
			honour("popFromRetryProbability", integer(&b.PopFromRetryProbability, 0, math.MaxInt32), "20", "The percentage of pops that take revived messages first."),
			honour("initPopOffsetByCheckMsgInMem", boolean(&b.InitPopOffsetByCheckMsgInMem), "true",
				"A new POP group starts at a queue's first message while that is in memory."),
			honour("popPollingSize", integer(&b.PopPollingSize, 0, math.MaxInt32), "1024", "How many of a group's pops may wait behind the first for one queue."),
			honour("maxPopPollingSize", long(&b.MaxPopPollingSize), "100000", "How many pops and notifications may wait in all."),
			honour("useMessageFilterForNotification", boolean(&b.UseMessageFilterForNotification), "true", "A notification heeds its tags."),
			honour("maxMessageFilterNumForNotification", integer(&b.MaxMessageFilterNumForNotification, 0, math.MaxInt32), "64",
				"The backlog from which a notification ignores its tags."),
		},
		lack("these POP options", `
			enablePopMessageThreshold=false popConsumerFSServiceInit=true
			popFromRetryProbabilityForPriority=0 popInflightMessageThreshold=10000 priorityOrderAsc=true
			skipWhenCKRePutReachMaxTimes=false useSeparateRetryQueue=false`),
		needless("Java's POP buffers and revival threads", `
			appendAckAsync appendCkAsync enableNotifyAfterPopOrderLockRelease enableNotifyBeforePopCalculateLag
			enablePopBatchAck enablePopBufferMerge enablePopLog enableSkipLongAwaitingAck
			loadBalancePollNameServerInterval popCkMaxBufferSize popCkOffsetMaxQueueSize popCkStayBufferTime
			popCkStayBufferTimeOut popLongPollingForceNotifyInterval popPollingMapExpireTimeSeconds popPollingMapSize
			popReviveConcurrency popReviveMaxAttemptTimes popReviveMaxReturnSizePerRead popReviveSkipIfGroupAbsent
			reviveAckWaitMs reviveInterval reviveMaxSlow reviveScanTime`),
	)
}
