package conf

import "slices"

// Replication holds the settings of replicas and failover.
type Replication struct{}

func (b *Broker) replicaKeys() table {
	return slices.Concat(
		table{
			guard("brokerRole", choice(new(string), "ASYNC_MASTER", "SYNC_MASTER", "SLAVE"), "ASYNC_MASTER", "replication").vital(),
			guardOne("totalReplicas"),
			guardOne("inSyncReplicas"),
			guardOne("minInSyncReplicas"),
			guardOff("allAckInSyncStateSet", "replication"),
			guardOff("enableSlaveActingMaster", "failover"),
			guardOff("enableControllerMode", "failover"),
		},
		lack("replication", `
			enableAutoInSyncReplicas=false enableRemoteEscape=false haFlowControlEnable=false
			haHousekeepingInterval=20000 haMasterAddress= haMaxGapNotInSync=268435456 haMaxTimeSlaveNotCatchup=15000
			haSendHeartbeatInterval=5000 haSlaveFallbehindMax=268435456 haTransferBatchSize=32768
			lockInStrictMode=false maxChecksumRange=1073741824 maxHaTransferByteInSecond=104857600
			maxSlaveResendLength=268435456 offsetCheckInSlave=false replicasPerDiskPartition=1 slaveReadEnable=false
			slaveTimeout=3000 syncMasterFlushOffsetWhenStartup=false`),
		needless("details of features that stop the start when turned on", `
			asyncLearner brokerElectionPriority brokerHeartbeatInterval checkSyncStateSetPeriod controllerAddr
			controllerHeartBeatTimeoutMills fetchControllerAddrByDnsLookup sendHeartbeatTimeoutMillis skipPreOnline
			storePathBrokerIdentity storePathEpochFile syncBrokerMemberGroupPeriod syncBrokerMetadataPeriod
			syncControllerMetadataPeriod syncFromLastFile`),
	)
}
