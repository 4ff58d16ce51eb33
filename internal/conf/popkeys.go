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
				"Whether consumers that let the broker assign their queues use `PULL` or `POP`. A mode that is set for a topic and group overrides it.").remotely(),
			honour("defaultPopShareQueueNum", integer(&b.DefaultPopShareQueueNum, math.MinInt32, math.MaxInt32), "-1",
				"The number of other consumers in the group whose queues a POP consumer also pops from. With 0 or less, every consumer pops from all queues.").remotely(),
			honour("serverLoadBalancerEnable", boolean(&b.ServerLoadBalancerEnable), "true",
				"Divide a topic's queues among the consumers that ask the broker for an assignment. With `false`, each consumer is assigned all the queues.").remotely(),
			honour("enableRetryTopicV2", boolean(&b.EnableRetryTopicV2), "false",
				"Name POP retry topics `%RETRY%group+topic` instead of `%RETRY%group_topic`."),
			honour("retrieveMessageFromPopRetryTopicV1", boolean(&b.RetrieveMessageFromPopRetryTopicV1), "true",
				"With `enableRetryTopicV2`, also pop from the retry topics that have the older name, `%RETRY%group_topic`."),
			honour("popResponseReturnActualRetryTopic", boolean(&b.PopResponseReturnActualRetryTopic), "false",
				"Deliver a POP retry under the name of its retry topic, instead of the name of its original topic."),
			honour("popFromRetryProbability", integer(&b.PopFromRetryProbability, 0, math.MaxInt32), "20",
				"The percentage of pops that read the retry topic first."),
			honour("initPopOffsetByCheckMsgInMem", boolean(&b.InitPopOffsetByCheckMsgInMem), "true",
				"Start a new POP group at a queue's first message if that message still counts as in memory, even if the consumer asks for the latest. See [Offsets](offsets.md#where-a-group-starts)."),
			honour("popPollingSize", integer(&b.PopPollingSize, 0, math.MaxInt32), "1024",
				"The maximum number of a group's pop requests that may wait on one queue, not counting the first."),
			honour("maxPopPollingSize", long(&b.MaxPopPollingSize), "100000",
				"The maximum number of pop and `NOTIFICATION` (200054) requests that may wait on the whole broker."),
			honour("useMessageFilterForNotification", boolean(&b.UseMessageFilterForNotification), "true",
				"Apply the tag filter of a `NOTIFICATION` request when telling the consumer whether messages are ready."),
			honour("maxMessageFilterNumForNotification", integer(&b.MaxMessageFilterNumForNotification, 0, math.MaxInt32), "64",
				"Ignore that tag filter in a queue whose backlog is at least this many messages."),
		},
		unsupportedKeys("these POP options", `
			enablePopMessageThreshold=false popConsumerFSServiceInit=true
			popFromRetryProbabilityForPriority=0 popInflightMessageThreshold=10000 priorityOrderAsc=true
			skipWhenCKRePutReachMaxTimes=false useSeparateRetryQueue=false`),
		unneededKeys("Java's POP buffers and revive threads", `
			appendAckAsync appendCkAsync enableNotifyAfterPopOrderLockRelease enableNotifyBeforePopCalculateLag
			enablePopBatchAck enablePopBufferMerge enablePopLog enableSkipLongAwaitingAck
			loadBalancePollNameServerInterval popCkMaxBufferSize popCkOffsetMaxQueueSize popCkStayBufferTime
			popCkStayBufferTimeOut popLongPollingForceNotifyInterval popPollingMapExpireTimeSeconds popPollingMapSize
			popReviveConcurrency popReviveMaxAttemptTimes popReviveMaxReturnSizePerRead popReviveSkipIfGroupAbsent
			reviveAckWaitMs reviveInterval reviveMaxSlow reviveScanTime`),
	)
}
