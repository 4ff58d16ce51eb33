package conf

import (
	"cmp"
	"log/slog"
	"math"
	"net/netip"
	"path/filepath"
	"slices"
	"time"
)

// Role is a broker's part in a group without a controller.
type Role string

// The values of brokerRole.
const (
	AsyncMaster Role = "ASYNC_MASTER"
	SyncMaster  Role = "SYNC_MASTER"
	Slave       Role = "SLAVE"
)

// Replication holds the settings of replicas and failover.
type Replication struct {
	BrokerRole               Role
	HAMasterAddress          []string // none or one
	HAAllowedAddresses       []netip.Prefix
	HASendHeartbeatInterval  time.Duration
	HAHousekeepingInterval   time.Duration
	HATransferBatchSize      int
	HAFlowControlEnable      bool
	MaxHATransferBytes       int64 // maxHaTransferByteInSecond
	HASlaveFallbehindMax     int64
	HAMaxGapNotInSync        int64 // follows HASlaveFallbehindMax unless it is set
	SlaveTimeout             time.Duration
	SlaveReadEnable          bool
	OffsetCheckInSlave       bool
	TotalReplicas            int
	LockInStrictMode         bool
	InSyncReplicas           int
	MinInSyncReplicas        int
	EnableAutoInSyncReplicas bool

	EnableSlaveActingMaster     bool
	EnableRemoteEscape          bool
	BrokerHeartbeatInterval     time.Duration
	BrokerNotActiveTimeout      time.Duration // brokerNotActiveTimeoutMillis
	SyncBrokerMemberGroupPeriod time.Duration

	EnableControllerMode           bool
	ControllerAddr                 []string
	FetchControllerAddrByDNSLookup bool
	AllAckInSyncStateSet           bool
	AsyncLearner                   bool
	SyncFromLastFile               bool
	BrokerElectionPriority         int
	ControllerHeartbeatTimeout     time.Duration // controllerHeartBeatTimeoutMills
	SyncBrokerMetadataPeriod       time.Duration
	HAMaxTimeSlaveNotCatchup       time.Duration
	StorePathEpochFile             string
	StorePathBrokerIdentity        string

	DLedger DLedger
}

// maxTransferBatch keeps a frame within the buffer of Java's slave.
const maxTransferBatch = 4<<20 - 64

func (b *Broker) replicaKeys() table {
	peers := func(p *[]string) value {
		v := addresses(p)
		v.invalid = nil
		return v
	}
	return slices.Concat(
		table{
			honour("brokerRole", choice(&b.BrokerRole, string(AsyncMaster), string(SyncMaster), string(Slave)), string(AsyncMaster),
				"`ASYNC_MASTER`, `SYNC_MASTER` or `SLAVE`. A `SYNC_MASTER` acknowledges a send only once a slave has the message. Controller mode and DLedger ignore this key.").markImportant().risky(always),
			honour("haMasterAddress", peers(&b.HAMasterAddress), "",
				"On a slave, the `host:port` of its master's replication port. If it is not set, the slave asks the name servers.").markImportant(),
			honour("haAllowedAddresses", prefixes(&b.HAAllowedAddresses), "",
				"IP addresses and CIDR ranges that may [copy the commit log](security.md#replication), in addition to the brokers of the group. Setting it restricts the replication port even if access control is off.").onlyOurs(),
			honour("haSendHeartbeatInterval", millis(&b.HASendHeartbeatInterval, 1), "5000",
				"Milliseconds that a replication connection may be idle before the master or the slave sends a heartbeat."),
			honour("haHousekeepingInterval", millis(&b.HAHousekeepingInterval, 1), "20000",
				"Milliseconds without data from the other end after which a replication connection is closed."),
			honour("haTransferBatchSize", integer(&b.HATransferBatchSize, 1, maxTransferBatch), "32768",
				"The maximum number of commit log bytes in one replication frame."),
			honour("haFlowControlEnable", boolean(&b.HAFlowControlEnable), "false", "Limit the rate at which each slave copies the commit log."),
			honour("maxHaTransferByteInSecond", number(&b.MaxHATransferBytes, 1, " of bytes", 1, math.MaxInt64), "104857600",
				"The rate limit under `haFlowControlEnable`, in bytes a second."),
			honour("haSlaveFallbehindMax", number(&b.HASlaveFallbehindMax, 1, "", 0, math.MaxInt32), "268435456",
				"A send does not wait for a slave that is this many bytes behind or more, and gets `SLAVE_NOT_AVAILABLE` (11) if too few slaves remain."),
			derive("haMaxGapNotInSync", number(&b.HAMaxGapNotInSync, 1, "", 0, math.MaxInt32), "`haSlaveFallbehindMax`",
				"The 5.x name for `haSlaveFallbehindMax`. If both keys are set, this one is used."),
			honour("slaveTimeout", millis(&b.SlaveTimeout, 1), "3000",
				"Milliseconds that a send waits for slaves to copy the message, before it gets `FLUSH_SLAVE_TIMEOUT` (12)."),
			honour("slaveReadEnable", boolean(&b.SlaveReadEnable), "false",
				"Direct consumers to the broker that their group's `brokerId` names. Consumers that have fallen behind and read from disk are directed to the slave that `whichBrokerWhenConsumeSlowly` names.").remotely(),
			honour("offsetCheckInSlave", boolean(&b.OffsetCheckInSlave), "false",
				"Let a slave correct a consumer's offset that is outside the queue's range, with `PULL_OFFSET_MOVED` (21)."),
			honour("totalReplicas", integer(&b.TotalReplicas, 0, math.MaxInt32), "1",
				"The number of brokers in the group. `lockInStrictMode` needs a majority of this number, and Goddard warns if `inSyncReplicas` or `minInSyncReplicas` is higher."),
			honour("lockInStrictMode", boolean(&b.LockInStrictMode), "false",
				"Grant a [queue lock](features.md#queue-locks) only once a majority of `totalReplicas` brokers has granted it. Goddard's brokers do not need this in controller mode."),
			honour("inSyncReplicas", integer(&b.InSyncReplicas, 0, math.MaxInt32), "1",
				"The number of copies that a `SYNC_MASTER` waits for, including its own. If the key is not set, a `SYNC_MASTER` waits for 2, as in 4.x, except in controller mode and with `enableSlaveActingMaster`.").risky(always),
			honour("minInSyncReplicas", integer(&b.MinInSyncReplicas, 0, math.MaxInt32), "1",
				"The minimum number of in-sync replicas with which a master accepts sends. It applies in controller mode, and with `enableSlaveActingMaster` and `enableAutoInSyncReplicas`.").risky(always),
			honour("enableAutoInSyncReplicas", boolean(&b.EnableAutoInSyncReplicas), "false",
				"With `enableSlaveActingMaster`, make a send wait only for the slaves that are in sync."),

			honour("enableSlaveActingMaster", boolean(&b.EnableSlaveActingMaster), "false",
				"While the master is down, let the slave with the lowest id act as master for consumers."),
			honour("enableRemoteEscape", boolean(&b.EnableRemoteEscape), "false",
				"Let an acting master deliver delayed and timer messages, by sending them to the master of another broker group. It [leaves pops](features.md#pops-and-an-acting-master) to its own master."),
			honour("brokerHeartbeatInterval", millis(&b.BrokerHeartbeatInterval, 1), "1000",
				"Milliseconds between the broker's heartbeats, in controller mode and with `enableSlaveActingMaster`."),
			honour("brokerNotActiveTimeoutMillis", longMillis(&b.BrokerNotActiveTimeout, 1), "10000",
				"With `enableSlaveActingMaster`, the milliseconds without a heartbeat after which name servers drop this broker."),
			honour("syncBrokerMemberGroupPeriod", millis(&b.SyncBrokerMemberGroupPeriod, 1), "1000",
				"With `enableSlaveActingMaster` or `lockInStrictMode`, the milliseconds between a broker's requests to the name servers for the members of its group."),

			honour("enableControllerMode", boolean(&b.EnableControllerMode), "false",
				"Let a [controller](controller.md) decide whether this broker is a master or a slave.").risky(always),
			honour("controllerAddr", peers(&b.ControllerAddr), "", "The addresses of the controllers, as `host:port;host:port`."),
			honour("fetchControllerAddrByDnsLookup", boolean(&b.FetchControllerAddrByDNSLookup), "false",
				"Treat every IP address of each host name in `controllerAddr` as a controller."),
			honour("allAckInSyncStateSet", boolean(&b.AllAckInSyncStateSet), "false",
				"In controller mode, acknowledge a send, and let consumers read the message, only once every broker in the in-sync set (SyncStateSet) has it.").risky(always).safer("true"),
			honour("asyncLearner", boolean(&b.AsyncLearner), "false", "In controller mode, copy the commit log but never join the in-sync set."),
			honour("syncFromLastFile", boolean(&b.SyncFromLastFile), "false",
				"In controller mode, make an empty slave start copying at the master's last commit log file instead of its first."),
			honour("brokerElectionPriority", integer(&b.BrokerElectionPriority, math.MinInt32, math.MaxInt32), "2147483647",
				"Among candidates whose commit logs are equally up to date, the controller elects the broker with the lowest value."),
			honour("controllerHeartBeatTimeoutMills", longMillis(&b.ControllerHeartbeatTimeout, 1), "10000",
				"Milliseconds without a heartbeat after which the controllers consider this broker dead."),
			honour("syncBrokerMetadataPeriod", longMillis(&b.SyncBrokerMetadataPeriod, 1), "5000",
				"Milliseconds between the broker's requests to the controller for its group's state. The controller also notifies brokers of a change as soon as it happens."),
			honour("haMaxTimeSlaveNotCatchup", longMillis(&b.HAMaxTimeSlaveNotCatchup, 1), "15000",
				"Milliseconds that a slave may go without catching up before it is removed from the in-sync set."),
			derive("storePathEpochFile", optionalText(&b.StorePathEpochFile), "`epochFileCheckpoint` in the store",
				"In controller mode, the file that records the epochs of the commit log.").risky(always),
			derive("storePathBrokerIdentity", optionalText(&b.StorePathBrokerIdentity), "`brokerIdentity` in the store",
				"In controller mode, the file that records the id that the controller gave this broker.").risky(always),
		},
		unsupportedKeys("these options of replication", `
			maxChecksumRange=1073741824 maxSlaveResendLength=268435456 replicasPerDiskPartition=1
			syncMasterFlushOffsetWhenStartup=false`),
		unneededKeys("the timing of Java's failover, since Goddard reacts to events instead", `
			checkSyncStateSetPeriod sendHeartbeatTimeoutMillis skipPreOnline syncControllerMetadataPeriod`),
	)
}

func (b *Broker) resolveReplication(l *loader) {
	b.StorePathEpochFile = cmp.Or(b.StorePathEpochFile, filepath.Join(b.StorePathRootDir, "epochFileCheckpoint"))
	b.StorePathBrokerIdentity = cmp.Or(b.StorePathBrokerIdentity, filepath.Join(b.StorePathRootDir, "brokerIdentity"))
	if l.where("haMaxGapNotInSync") == "" {
		b.HAMaxGapNotInSync = b.HASlaveFallbehindMax
	}
	if len(b.HAMasterAddress) > 1 {
		l.fail(l.where("haMasterAddress"), "haMasterAddress takes one address")
	}
	if needed := max(b.InSyncReplicas, b.MinInSyncReplicas); b.TotalReplicas > 1 && needed > b.TotalReplicas {
		l.note(slog.LevelWarn, l.where("totalReplicas"), "totalReplicas=%d is fewer than the %d copies that a send needs", b.TotalReplicas, needed)
	}
	if b.LockInStrictMode && b.TotalReplicas <= 1 {
		l.note(slog.LevelWarn, l.where("lockInStrictMode"), "lockInStrictMode has no effect until totalReplicas is the number of brokers in the group")
	}
	if b.EnableControllerMode {
		b.resolveControllerMode(l)
		return
	}
	if b.DLedger.Enabled {
		b.resolveDLedger(l)
		return
	}
	if b.BrokerRole == Slave && b.BrokerID <= 0 {
		l.fail(l.where("brokerRole"), "%w", ErrSlaveID)
	} else if b.BrokerRole != Slave && b.BrokerID != 0 {
		l.note(slog.LevelWarn, l.where("brokerId"), "brokerId=%d has no effect: a master's id is 0, as on Java", b.BrokerID)
		b.BrokerID = 0
	}
	if b.AllAckInSyncStateSet && l.where("allAckInSyncStateSet") != "" {
		l.note(slog.LevelWarn, l.where("allAckInSyncStateSet"), "allAckInSyncStateSet has no effect outside controller mode, as on Java")
	}
	switch {
	case b.BrokerRole != SyncMaster || b.InSyncReplicas > 1:
	case l.where("inSyncReplicas") == "" && !b.EnableSlaveActingMaster:
		b.InSyncReplicas = 2
	default:
		l.note(slog.LevelWarn, l.where("inSyncReplicas"), "with inSyncReplicas=%d this SYNC_MASTER answers sends without waiting for a slave", b.InSyncReplicas)
	}
}

func (b *Broker) resolveControllerMode(l *loader) {
	switch {
	case b.DLedger.Enabled:
		l.fail(l.where("enableControllerMode"), "%w", ErrControllerAndDLedger)
	case len(b.ControllerAddr) == 0:
		l.fail(l.where("enableControllerMode"), "enableControllerMode needs controllerAddr")
	}
}

// GuardsReplication reports whether the replication port is closed to unknown addresses.
func (b *Broker) GuardsReplication() bool {
	return b.ChecksAccess() || b.admitsByCertificate() || len(b.HAAllowedAddresses) > 0
}

// CopiesForSend returns how many copies SEND_OK stands for outside controller mode, the master's included.
func (r *Replication) CopiesForSend() int {
	if r.BrokerRole != SyncMaster {
		return 1
	}
	return max(1, r.InSyncReplicas)
}
