package conf

import (
	"math"
	"slices"
	"strconv"
)

const (
	rocksDB = "RocksDB storage"
)

// keys is the broker's table, tied to b's fields.
func (b *Broker) keys() table {
	return slices.Concat(b.identityKeys(), b.topicKeys(), b.storeKeys(), b.clientKeys(), b.retentionKeys(),
		b.timerKeys(), b.popKeys(), b.filterKeys(), b.replicaKeys(), b.dledgerKeys(), b.accessKeys(), b.networkKeys(), b.metricsKeys(),
		brokerGuardedKeys(), brokerUnsupportedKeys(), brokerUnneededKeys(), remotingKeys())
}

func (b *Broker) identityKeys() table {
	return table{
		honour("brokerClusterName", text(&b.BrokerClusterName), "DefaultCluster", "The name of the cluster that the broker joins.").markImportant().risky(always),
		derive("brokerName", text(&b.BrokerName), "the host name",
			"The name under which the broker's queues appear in routes. A master and its slaves share one name.").markImportant().risky(always),
		honour("brokerId", number(&b.BrokerID, 1, "", math.MinInt64, math.MaxInt64), "0",
			"The broker's id in its group. A master's id is always 0, as on Java, and a slave's must be above 0. Controller mode and DLedger ignore this key.").markImportant(),
		derive("brokerIP1", host(&b.BrokerIP1), "detected",
			"The IP address or host name that the broker advertises to clients.").remotely().markImportant().risky(always),
		derive("brokerIP2", host(&b.BrokerIP2), "detected",
			"The address that the broker registers with the name servers for replication. Setting `brokerIP1` does not change it."),
		honour("namesrvAddr", addresses(&b.NamesrvAddr), "", "The name servers to register with, as `host:port;host:port`.").remotely().markImportant(),
		honour("listenPort", port(&b.ListenPort), "10911",
			"The broker's main port. The broker also listens on the VIP channel's port, which is 2 lower.").remotely().markImportant().risky(always),
		honour("bindAddress", host(&b.BindAddress), "0.0.0.0", "The local address that the broker listens on."),
		derive("haListenPort", port(&b.HAListenPort), "`listenPort` + 1", "The replication port, from which slaves copy the commit log."),
		honour("brokerPermission", integer(&b.BrokerPermission, 0, 15), "6",
			"What clients may do on this broker: 4 allows reads, 2 allows writes, and 6 allows both.").remotely(),
		honour("regionId", optionalText(&b.RegionID), "DefaultRegion", "The region that the broker reports to producers.").remotely(),
		honour("registerNameServerPeriod", millis(&b.RegisterNameServerPeriod, 1), "30000", "Milliseconds between registrations with the name servers."),
		honour("registerBrokerTimeoutMills", millis(&b.RegisterBrokerTimeoutMills, 1), "24000",
			"Milliseconds to wait for a name server to answer a registration."),
		honour("compressedRegister", boolean(&b.CompressedRegister), "false", "Compress the registrations that are sent to name servers."),
		blackListKey(&b.ConfigBlackList, "configBlackList;brokerConfigPath"),
		honour("forceRegister", boolean(&b.ForceRegister), "true",
			"Send the topic table at every periodic registration, even if the name server's copy is up to date."),
	}
}

func (b *Broker) topicKeys() table {
	return table{
		honour("autoCreateTopicEnable", boolean(&b.AutoCreateTopicEnable), "true", "Create a topic when a producer first sends to it.").remotely().markImportant(),
		honour("autoCreateSubscriptionGroup", boolean(&b.AutoCreateSubscriptionGroup), "true",
			"Create a consumer group when it is first used.").remotely().markImportant(),
		honour("defaultTopicQueueNums", count(&b.DefaultTopicQueueNums), "8", "The maximum number of queues in an automatically created topic."),
		honour("clusterTopicEnable", boolean(&b.ClusterTopicEnable), "true",
			"Let clients read and write the built-in topic that is named after the cluster."),
		honour("brokerTopicEnable", boolean(&b.BrokerTopicEnable), "true", "Let clients read and write the built-in topic that is named after the broker."),
		honour("traceTopicEnable", boolean(&b.TraceTopicEnable), "false", "Create the message trace topic.").markImportant(),
		honour("msgTraceTopicName", topicName(&b.MsgTraceTopicName), "RMQ_SYS_TRACE_TOPIC", "The name of the message trace topic.").markImportant(),
		honour("traceOn", boolean(&b.TraceOn), "true", "Tell clients that they may record message traces.").remotely(),
		honour("reviveQueueNum", count(&b.ReviveQueueNum), "8", "The number of queues in the revive topic, which holds POP checkpoints and acks."),
		honour("timerWheelEnable", boolean(&b.TimerWheelEnable), "true",
			"Accept new timer messages. Timer messages that are already waiting are delivered even if this is `false`."),
		honour("enableMixedMessageType", boolean(&b.EnableMixedMessageType), "false",
			"Allow the topic attribute `message.type=MIXED`, which lets a proxy send every type of message to one topic.").remotely(),
		honour("enableCreateSysGroup", boolean(&b.EnableCreateSysGroup), "true",
			"Create a system group, whose name starts with `CID_RMQ_SYS_`, on first use even if `autoCreateSubscriptionGroup` is `false`."),
		honour("validateSystemTopicWhenUpdateTopic", boolean(&b.ValidateSystemTopicWhenUpdateTopic), "true", "Refuse changes to system topics.").remotely(),
	}
}

func (b *Broker) storeKeys() table {
	return table{
		derive("storePathRootDir", text(&b.StorePathRootDir), "`store` in the home directory",
			"The store directory, which holds all of the broker's data.").markImportant().risky(always),
		derive("storePathCommitLog", optionalText(&b.StorePathCommitLog), "`commitlog` in the store",
			"The directory of the commit log. If you list several directories, separated by commas, new files go to each in turn.").markImportant().risky(always),
		honour("readOnlyCommitLogStorePaths", optionalText(&b.ReadOnlyCommitLogStorePaths), "",
			"Directories that hold files of a commit log on several paths, but are given no new files.").risky(always),
		honour("mappedFileSizeCommitLog", size(&b.MappedFileSizeCommitLog, 1024), "1073741824",
			"The size of a commit log file, in bytes. It must match the files of an existing store.").risky(always),
		honour("mappedFileSizeConsumeQueue", number(&b.MappedFileSizeConsumeQueue, 1, " of bytes", 1, math.MaxInt32/queueEntrySize*queueEntrySize), "6000000",
			"The size of a consume queue file, in bytes, rounded up to a multiple of 20. It must match the files of an existing store.").risky(otherQueueSize),
		honour("messageIndexEnable", boolean(&b.MessageIndexEnable), "true", "Build the index that queries by message key use.").markImportant(),
		honour("maxHashSlotNum", count(&b.MaxHashSlotNum), "5000000",
			"The number of hash slots in an index file. It must match the files of an existing store.").risky(always),
		honour("maxIndexNum", integer(&b.MaxIndexNum, 2, math.MaxInt32), "20000000",
			"The number of entries in an index file. It must match the files of an existing store.").risky(always),
		honour("flushDiskType", choice(&b.FlushDiskType, string(AsyncFlush), string(SyncFlush)), string(AsyncFlush),
			"`SYNC_FLUSH` acknowledges a send once the message is flushed to disk. `ASYNC_FLUSH` acknowledges it once it is written to the page cache.").markImportant().safer(string(SyncFlush)),
		honour("flushIntervalCommitLog", millis(&b.FlushIntervalCommitLog, 1), "500",
			"Milliseconds between flushes of the commit log under `ASYNC_FLUSH`.").markImportant(),
		honour("syncFlushTimeout", millis(&b.SyncFlushTimeout, 1), "5000",
			"Milliseconds that a send waits for its flush under `SYNC_FLUSH`, before it gets `FLUSH_DISK_TIMEOUT` (10)."),
		honour("flushConsumerOffsetInterval", millis(&b.FlushConsumerOffsetInterval, 1), "5000",
			"Milliseconds between saves of the consumer offsets to disk."),
	}
}

func (b *Broker) clientKeys() table {
	return table{
		honour("maxMessageSize", size(&b.MaxMessageSize, 1), "4194304", "The maximum size of a message, in bytes.").remotely(),
		honour("messageDelayLevel", delayLevels(&b.MessageDelayLevel), "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h",
			"The delay of each delay level, starting with level 1."),
		honour("rejectTransactionMessage", boolean(&b.RejectTransactionMessage), "false", "Refuse transactional messages.").remotely(),
		honour("transactionTimeOut", longMillis(&b.TransactionTimeOut, 0), "6000",
			"Milliseconds that the broker waits for a commit or rollback before it checks a transaction with the producer.").remotely(),
		honour("transactionCheckInterval", longMillis(&b.TransactionCheckInterval, 1), "30000",
			"Milliseconds between rounds of transaction checks. On a store that came from 4.x, the default is 60000, as it is in 4.x.").remotely(),
		honour("transactionCheckMax", count(&b.TransactionCheckMax), "15",
			"The number of checks after which the broker gives up on a transaction, and moves its half message to `TRANS_CHECK_MAX_TIME_TOPIC`.").remotely(),
		honour("storeReplyMessageEnable", boolean(&b.StoreReplyMessageEnable), "true",
			"In request-reply messaging, store each reply as well as pushing it to the requester.").remotely(),
		honour("useServerSideResetOffset", boolean(&b.UseServerSideResetOffset), "true",
			"Reset consumer offsets on the broker, as 5.x does. With `false`, the broker asks the group's consumers to reset them, as 4.x does.").remotely(),
		honour("enableShutdownGracefully", boolean(&b.EnableShutdownGracefully), "false",
			"Keep running for `shutdownWaitTimeSeconds` before a shutdown. In that time, clients newer than 5.3.1 get `GO_AWAY` (1500), and older clients are still served.").remotely(),
		honour("shutdownWaitTimeSeconds", seconds(&b.ShutdownWaitTime), "30",
			"Seconds that the broker keeps running under `enableShutdownGracefully`.").remotely(),
		honour("startAcceptSendRequestTimeStamp", long(&b.StartAcceptSendRequestTimeStamp), "0",
			"Refuse sends until this time, given in Unix milliseconds.").remotely(),
		honour("accessMessageInMemoryMaxRatio", percentage(&b.AccessMessageInMemoryMaxRatio, 10_000), "40",
			"How much of the newest part of the commit log counts as in memory, as a percentage of the machine's or container's memory. For the four pull limits below, data in the page cache counts as in memory too.").remotely(),
		honour("maxTransferCountOnMessageInMemory", count(&b.MaxTransferCountOnMessageInMemory), "32",
			"The maximum number of messages that a pull returns from memory.").remotely().markImportant(),
		honour("maxTransferBytesOnMessageInMemory", size(&b.MaxTransferBytesOnMessageInMemory, 1), "262144",
			"The maximum number of bytes that a pull returns from memory.").remotely().markImportant(),
		honour("maxTransferCountOnMessageInDisk", count(&b.MaxTransferCountOnMessageInDisk), "8",
			"The maximum number of messages that a pull returns from disk.").remotely().markImportant(),
		honour("maxTransferBytesOnMessageInDisk", size(&b.MaxTransferBytesOnMessageInDisk, 1), "65536",
			"The maximum number of bytes that a pull returns from disk.").remotely().markImportant(),
		honour("longPollingEnable", boolean(&b.LongPollingEnable), "true",
			"When a pull finds no message, hold it for as long as the client asks.").remotely(),
		honour("shortPollingTimeMills", longMillis(&b.ShortPollingTimeMills, 0), "1000",
			"Milliseconds to hold a pull that finds no message, if `longPollingEnable` is `false`.").remotely(),
		honour("notifyConsumerIdsChangedEnable", boolean(&b.NotifyConsumerIDsChangedEnable), "true",
			"Notify a group's consumers when a consumer joins or leaves, so that they rebalance.").remotely(),
		honour("litePullMessageEnable", boolean(&b.LitePullMessageEnable), "true",
			"Serve `LITE_PULL_MESSAGE` (361), which the lite pull consumers of 5.x send.").remotely(),
		honour("maxMsgsNumBatch", count(&b.MaxMsgsNumBatch), "64", "The maximum number of messages that a query by key returns.").remotely(),
		honour("defaultQueryMaxNum", count(&b.DefaultQueryMaxNum), "32",
			"The maximum number of messages that a query by unique message id returns. `maxMsgsNumBatch` limits such a query too.").remotely(),
		honour("rejectPullConsumerEnable", boolean(&b.RejectPullConsumerEnable), "false",
			"Refuse pull consumers, and serve only push consumers.").remotely(),
		honour("channelExpiredTimeout", longMillis(&b.ChannelExpiredTimeout, 1), "120000",
			"Milliseconds without a heartbeat after which a client is removed from its groups.").remotely(),
		idleKey(&b.MaxIdle),
	}
}

func brokerGuardedKeys() table {
	return table{
		guardOff("duplicationEnable", "replication"),
		guard("storeType", checked(new(string), "a store type", anyText), "default", rocksDB, ""),
		guard("configManagerVersion", checked(new(string), "v1 or v2", anyText), "v1", rocksDB, ""),
		guardOff("rocksdbCQDoubleWriteEnable", rocksDB),
		guardOff("popConsumerKVServiceInit", rocksDB),
		guardOff("popConsumerKVServiceEnable", rocksDB),
		guardOff("timerRocksDBEnable", rocksDB),
		guardOff("transRocksDBEnable", rocksDB),
		guardOff("indexRocksDBEnable", rocksDB),
		guard("messageStorePlugIn", optionalText(new(string)), "", "store plug-ins, such as tiered storage"),
		guardOff("enableLmq", "light message queues"),
		guardOff("enableMultiDispatch", "light message queues"),
		guardOff("forceVerifyPropCRC", "checksums of message properties"),
	}
}

func anyText(string) bool { return true }

func always(_, _ string) bool      { return true }
func lower(ours, java string) bool { return decimal(ours) < decimal(java) }

func otherQueueSize(ours, java string) bool {
	return wholeQueueEntries(decimal(ours)) != wholeQueueEntries(decimal(java))
}

// decimal reads a number that has been checked already.
func decimal(s string) int64 {
	n, _ := strconv.ParseInt(s, 10, 64)
	return n
}
