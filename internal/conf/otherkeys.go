package conf

import "slices"

// This file is the rest of the table: the keys that set no field. Some have no
// setter in Java, but appear in the files that Java rewrites.

func brokerUnsupportedKeys() table {
	return slices.Concat(
		unsupportedKeys("lite topics", `
			enableLiteEventMode=true enableLitePopLog=false liteEventCheckInterval=10000
			liteEventFullDispatchDelayTime=10000 liteEventFullDispatchDelayTimeForWildcardGroup=10000
			liteLagCountMetricsEnable=false liteLagLatencyCollectEnable=false liteLagLatencyMetricsEnable=false
			liteLagLatencyTopK=50 liteSubscriptionCheckInterval=120000 liteSubscriptionCheckTimeoutMills=180000
			liteTtlCheckInterval=120000 maxClientEventCount=100 maxLiteSubscriptionCount=100000 minLiteTTl=900000`),
		unsupportedKeys("compacted topics and batch queues", `
			compactionCqMappedFileSize=10485760 compactionMappedFileSize=104857600 compactionScheduleInternal=900000
			enableCompaction=true mapperFileSizeBatchConsumeQueue=13800000 maxOffsetMapSize=104857600
			searchBcqByCacheEnable=true`),
		unsupportedKeys("throttling of slow or cold reads", `
			cgColdReadThreshold=3145728 coldCtrStrategyEnable=false coldDataFlowControlEnable=false
			coldDataScanEnable=false consumerFallbehindThreshold=17179869184 disableConsumeIfConsumerReadSlowly=false
			enableNetWorkFlowControl=false globalColdReadThreshold=104857600 usePIDColdCtrStrategy=true`),
		unsupportedKeys("checksums of message properties", `
			enabledAppendPropCRC=false`),
		unsupportedKeys("a choice in this behaviour", `
			autoMessageVersionOnTopicLen=true broadcastOffsetExpireMaxSecond=300 broadcastOffsetExpireSecond=120
			clearRetryTopicWhenDeleteTopic=true
			disappearTimeAfterStart=-1 enableBroadcastOffsetStore=true enableCleanExpiredOffset=false
			enableRegisterProducer=true
			enableSingleTopicRegister=false enableSplitRegistration=false indexFileReadEnable=true
			indexFileWriteEnable=true maxFilterMessageSize=16000
			maxTopicLength=127 readUnCommitted=false realTimeNotifyConsumerChange=true splitRegistrationSize=800
			subscriptionExpiredTimeout=600000
			useStaticSubscription=false`),
	)
}

func brokerUnneededKeys() table {
	return slices.Concat(
		unneededKeys("thread pools and their queues", `
			ackMessageThreadPoolNums ackThreadPoolQueueCapacity adminBrokerThreadPoolNums
			adminBrokerThreadPoolQueueCapacity asyncSendEnable batchDispatchRequestThreadPoolNums
			brokerFastFailureEnable clientManageThreadPoolNums clientManagerThreadPoolQueueCapacity
			compactionThreadNum consumerManageThreadPoolNums consumerManagerThreadPoolQueueCapacity dispatchCqThreads
			endTransactionPoolQueueCapacity endTransactionThreadPoolNums heartbeatThreadPoolNums
			heartbeatThreadPoolQueueCapacity litePullMessageThreadPoolNums litePullThreadPoolQueueCapacity
			loadBalanceProcessorThreadPoolNums loadBalanceThreadPoolQueueCapacity maxAsyncPutMessageRequests
			osPageCacheBusyTimeOutMills processReplyMessageThreadPoolNums pullMessageThreadPoolNums
			pullThreadPoolQueueCapacity putMessageFutureThreadPoolNums putMessageTimeout putThreadPoolQueueCapacity
			queryMessageThreadPoolNums queryThreadPoolQueueCapacity recoverThreadPoolNums
			replyThreadPoolQueueCapacity sendMessageThreadPoolNums sendThreadPoolQueueCapacity
			timerGetMessageThreadNum timerPutMessageThreadNum timerReputServiceCorePoolSize
			timerReputServiceMaxPoolSize timerReputServiceQueueCapacity transactionCheckRocksdbCoreThreads
			transactionCheckRocksdbMaxThreads transactionCheckRocksdbQueueCapacity waitTimeMillsInAckQueue
			waitTimeMillsInAdminBrokerQueue waitTimeMillsInHeartbeatQueue waitTimeMillsInLitePullQueue
			waitTimeMillsInPullQueue waitTimeMillsInSendQueue waitTimeMillsInTransactionQueue`),
		unneededKeys("batching of transaction op messages, since Goddard writes each one with its commit", `
			transWriteOriginTransHalfEnable transactionOpBatchInterval transactionOpMsgMaxSize`),
		unneededKeys("values that Java records at run time", `
			authConfigPath brokerConfigPath clusterName configName inBrokerContainer isBrokerContainer
			isInBrokerContainer`),
		unneededKeys("options of features that Goddard refuses to start with", `
			bottomMostCompressionTypeForConsumeQueueStore cleanRocksDBDirtyCQIntervalMin combineAssignOffsetCQType
			combineCQEnableCheckSelf combineCQLoadingCQTypes combineCQMaxExtraSearchCommitLogFiles combineCQPreferCQType
			combineCQUseRocksdbForLmq enableLmqQuota enableLmqStats
			enableRocksDBLog iteratorWhenUseRocksdbConsumeQueue maxLmqConsumeQueueNum
			maxRocksDBIndexQueryDays memTableFlushIntervalMs popConsumerKVServiceLog
			realTimePersistRocksDBConfig rocksdbCompressionType rocksdbFlushWalFrequency rocksdbWalFileRollingThreshold
			statRocksDBCQIntervalSec timerRocksDBPrecisionMs timerRocksDBRollIntervalHours
			timerRocksDBRollMaxTps timerRocksDBRollRangeHours timerRocksDBStopScan timerRocksDBTimeExpiredMaxTps
			useSeparateStorePathForRocksdbCQ useSingleRocksDBForAllConfigs`),
		unneededKeys("statistics and logs", `
			accountStatsEnable accountStatsPrintZeroValues autoDeleteUnusedStats commercialBaseCount
			commercialBigCount commercialEnable commercialSizePerMsg commercialTimerCount commercialTransCount
			transactionMetricFlushInterval debugLockEnable diskFallRecorded enableDetailStat enableLogConsumeQueueRepeatedlyBuildWhenRecover
			enableScheduleMessageStats estimateAccumulation isolateLogEnable maxConsumeQueueScan
			maxStatsIdleTimeInMinutes printChannelGroups printChannelGroupsMinNum sampleCountThreshold sampleSteps`),
		unneededKeys("the tuning of Java's store and services", `
			accessMessageInMemoryHotRatio checkCRCOnRecover checkCommitLogOffsetOnRecover cleanOfflineBrokerInterval
			cleanSwapedMapInterval commitCommitLogLeastPages commitCommitLogThoroughInterval
			commitIntervalCommitLog commitLogForceSwapMapInterval commitLogRecoverMaxNum commitLogSwapMapInterval
			commitLogSwapMapReserveFileNum compatibleWithOldNameSrv consumerOffsetUpdateVersionStep
			correctLogicMinOffsetForceInterval correctLogicMinOffsetSleepInterval dataReadAheadEnable
			delayOffsetUpdateVersionStep deleteCommitLogFilesInterval deleteConsumeQueueFilesInterval
			destroyMapedFileIntervalForcibly dispatchCqCacheNum dispatchFromSenderThread
			enableAcceleratedRecovery enableAsyncReput enableBuildConsumeQueueConcurrently
			enableFastChannelEventProcess enableRunningFlagsInFlush enableScheduleAsyncDeliver enableSplitMetadata
			fastFailIfNoBufferInStorePool flushCommitLogLeastPages flushCommitLogThoroughInterval flushCommitLogTimed
			flushConsumeQueueLeastPages flushConsumeQueueThoroughInterval flushConsumerOffsetHistoryInterval
			flushDelayOffsetInterval flushIntervalConsumeQueue flushLeastPagesWhenWarmMapedFile forwardTimeout
			highSpeedMode logicQueueForceSwapMapInterval logicQueueSwapMapInterval logicQueueSwapMapReserveFileNum
			logicalDiskSpaceCleanForciblyThreshold mappedFileSwapEnable maxBatchDeleteFilesNum
			maxRecoveryCommitlogFiles messageIndexSafe persistConsumerOffsetIncrementally pullBatchMaxMessageCount
			putConsumeQueueDataByFileChannel putMsgIndexHightWater recheckReputOffsetFromCq recoverConcurrently
			redeleteHangedFileInterval scheduleAsyncDeliverMaxPendingLimit scheduleAsyncDeliverMaxResendNum2Blocked
			sharedByteBufferNum spinLockCollisionRetreatOptimalDegree splitMetadataSize topicQueueLockNum
			transferMsgByHeap transientStorePoolEnable transientStorePoolSize travelCqFileNumWhenGetMessage
			useABSLock useReentrantLockWhenPutMessage wakeCommitWhenPutMessage wakeFlushWhenPutMessage
			warmMapedFileEnable writeWithoutMmap`),
	)
}

func namesrvOtherKeys() table {
	return slices.Concat(
		unsupportedKeys("routes from another environment", `
			clusterTest=false productEnvName=center`),
		unneededKeys("thread pools and their queues", `
			clientRequestThreadPoolNums clientRequestThreadPoolQueueCapacity defaultThreadPoolNums
			defaultThreadPoolQueueCapacity unRegisterBrokerQueueCapacity`),
		unneededKeys("Java's estimate of what is in the page cache", `
			accessMessageInMemoryMaxRatio`),
		unneededKeys("values that Java records at run time", `
			rocketmqHome`),
	)
}

func remotingKeys() table {
	return slices.Concat(
		unsupportedKeys("SOCKS proxies", `
			socksProxyConfig={}`),
		unneededKeys("Netty", `
			channelNotActiveInterval clientAsyncSemaphoreValue clientCallbackExecutorThreads
			clientChannelMaxIdleTimeSeconds clientCloseSocketIfTimeout clientOnewaySemaphoreValue
			clientPooledByteBufAllocatorEnable clientSocketRcvBufSize clientSocketSndBufSize clientWorkerThreads
			connectTimeoutMillis disableCallbackExecutor disableNettyWorkerGroup enableReconnectForGoAway
			isScanAvailableNameSrv maxReconnectIntervalTimeSeconds scanAvailableNameSrv
			serverAsyncSemaphoreValue serverCallbackExecutorThreads serverNettyWorkerGroupEnable
			serverOnewaySemaphoreValue serverPooledByteBufAllocatorEnable serverSelectorThreads serverSocketBacklog
			serverSocketRcvBufSize serverSocketSndBufSize serverWorkerThreads
			useEpollNativeSelector writeBufferHighWaterMark writeBufferLowWaterMark`),
	)
}
