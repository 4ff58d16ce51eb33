package conf

import "slices"

// Pop holds the settings of POP consumers.
type Pop struct{}

func (b *Broker) popKeys() table {
	return slices.Concat(
		lack("POP consumption", `
			appendAckAsync=false appendCkAsync=false defaultMessageRequestMode=PULL defaultPopShareQueueNum=-1
			enableNotifyAfterPopOrderLockRelease=true enableNotifyBeforePopCalculateLag=true enablePopBatchAck=false
			enablePopBufferMerge=false enablePopLog=false enablePopMessageThreshold=false enablePopMetrics=true
			enableRetryTopicV2=false enableSkipLongAwaitingAck=false initPopOffsetByCheckMsgInMem=true
			loadBalancePollNameServerInterval=30000 maxMessageFilterNumForNotification=64 maxPopPollingSize=100000
			popCkMaxBufferSize=200000 popCkOffsetMaxQueueSize=20000 popCkStayBufferTime=10000
			popCkStayBufferTimeOut=3000 popConsumerFSServiceInit=true popFromRetryProbability=20
			popFromRetryProbabilityForPriority=0 popInflightMessageThreshold=10000
			popLongPollingForceNotifyInterval=800 popPollingMapExpireTimeSeconds=600 popPollingMapSize=100000
			popPollingSize=1024 popResponseReturnActualRetryTopic=false popReviveConcurrency=32
			popReviveMaxAttemptTimes=16 popReviveMaxReturnSizePerRead=16384 popReviveSkipIfGroupAbsent=true
			priorityOrderAsc=true retrieveMessageFromPopRetryTopicV1=true reviveAckWaitMs=180000 reviveInterval=1000
			reviveMaxSlow=3 reviveScanTime=10000 serverLoadBalancerEnable=true skipWhenCKRePutReachMaxTimes=false
			useMessageFilterForNotification=true useSeparateRetryQueue=false`),
	)
}
