package header

// In controller mode a broker has an id that the controller gave it, from 1 up, and
// keeps it as master or slave. Every broker id in this file is of that kind.

// BrokerHeartbeat is the header of BROKER_HEARTBEAT. A name server gets only the
// names and the address, and a controller gets every field.
type BrokerHeartbeat struct {
	ClusterName   string
	BrokerName    string
	BrokerAddr    string
	BrokerID      Optional[int64]
	Epoch         Optional[int32] // the last in the broker's log
	MaxOffset     Optional[int64]
	ConfirmOffset Optional[int64]
	TimeoutMillis Optional[int64] // how long the broker counts as alive without another
	// ElectionPriority decides between brokers with equal logs. The lowest wins.
	ElectionPriority Optional[int32]
	BrokerCondition
}

// BrokerCondition is what Goddard's brokers add to a heartbeat. Java's controller ignores it.
type BrokerCondition struct {
	// Restarted says that the broker has neither led nor copied from a master since it started.
	Restarted Optional[bool]
	// Unfit says that it cannot write to its disk.
	Unfit Optional[bool]
	// Leases says that as master it acknowledges sends on its lease alone, and takes WaiveLease.
	Leases Optional[bool]
	// DeclinedEpoch is one for which it was elected, and which it will never begin.
	DeclinedEpoch Optional[int32]
	// TermEpoch is the latest that it knows of.
	TermEpoch Optional[int32]
	// InSync and SetEpoch are a master's in-sync set, with the ids parted by semicolons.
	InSync   string
	SetEpoch Optional[int32]
	// Roster lists, in the same way, the brokers that may have gone on with the log where this one left off.
	Roster string
}

func (h *BrokerCondition) bind(b *binder) {
	opt(b, "goddardRestarted", &h.Restarted)
	opt(b, "goddardUnfit", &h.Unfit)
	opt(b, "goddardLeases", &h.Leases)
	opt(b, "goddardDeclinedEpoch", &h.DeclinedEpoch)
	opt(b, "goddardTermEpoch", &h.TermEpoch)
	may(b, "goddardSyncStateSet", &h.InSync)
	opt(b, "goddardSyncStateSetEpoch", &h.SetEpoch)
	may(b, "goddardRoster", &h.Roster)
}

func (h *BrokerHeartbeat) bind(b *binder) {
	need(b, "clusterName", &h.ClusterName)
	need(b, "brokerName", &h.BrokerName)
	need(b, "brokerAddr", &h.BrokerAddr)
	opt(b, "brokerId", &h.BrokerID)
	opt(b, "epoch", &h.Epoch)
	opt(b, "maxOffset", &h.MaxOffset)
	opt(b, "confirmOffset", &h.ConfirmOffset)
	opt(b, "heartbeatTimeoutMills", &h.TimeoutMillis)
	opt(b, "electionPriority", &h.ElectionPriority)
	h.BrokerCondition.bind(b)
}

// BrokerGroup names a master and its slaves. It is the header of
// CONTROLLER_GET_NEXT_BROKER_ID, and of the reply to CONTROLLER_APPLY_BROKER_ID.
type BrokerGroup struct {
	ClusterName string
	BrokerName  string
}

func (h *BrokerGroup) bind(b *binder) {
	may(b, "clusterName", &h.ClusterName)
	need(b, "brokerName", &h.BrokerName)
}

// NextBrokerIDReply is the header of the reply to CONTROLLER_GET_NEXT_BROKER_ID. The
// id is not yet reserved.
type NextBrokerIDReply struct {
	BrokerGroup
	NextBrokerID int64
}

func (h *NextBrokerIDReply) bind(b *binder) {
	h.BrokerGroup.bind(b)
	need(b, "nextBrokerId", &h.NextBrokerID)
}

// ApplyBrokerID is the header of CONTROLLER_APPLY_BROKER_ID, which reserves an id.
type ApplyBrokerID struct {
	BrokerGroup
	BrokerID int64
	// CheckCode is "ADDRESS;MILLISECONDS". A request may be repeated with the same one.
	CheckCode string
}

func (h *ApplyBrokerID) bind(b *binder) {
	h.BrokerGroup.bind(b)
	need(b, "appliedBrokerId", &h.BrokerID)
	need(b, "registerCheckCode", &h.CheckCode)
}

// Master is what a controller says of a group's master. A field is absent if there is
// no master, or if the reply does not carry it. It is the header of:
//
//   - NOTIFY_BROKER_ROLE_CHANGED, which is one-way, with a body.SyncStateSet
//   - the reply to CONTROLLER_ELECT_MASTER, with a body.Election, under the codes
//     Success and ControllerMasterStillExist
//   - the reply to CONTROLLER_GET_REPLICA_INFO, with a body.SyncStateSet. It always has
//     Epoch, and never SyncStateSetEpoch.
type Master struct {
	BrokerID          Optional[int64]
	Addr              string
	Epoch             Optional[int32]
	SyncStateSetEpoch Optional[int32]
}

func (h *Master) bind(b *binder) {
	opt(b, "masterBrokerId", &h.BrokerID)
	may(b, "masterAddress", &h.Addr)
	opt(b, "masterEpoch", &h.Epoch)
	opt(b, "syncStateSetEpoch", &h.SyncStateSetEpoch)
}

// RegisterReplica is the header of CONTROLLER_REGISTER_BROKER, by which a broker that
// has an id gives its present address.
type RegisterReplica struct {
	BrokerGroup
	BrokerID   int64
	BrokerAddr string
}

func (h *RegisterReplica) bind(b *binder) {
	h.BrokerGroup.bind(b)
	need(b, "brokerId", &h.BrokerID)
	need(b, "brokerAddress", &h.BrokerAddr)
}

// RegisterReplicaReply comes with a body.SyncStateSet. Master is empty unless the
// master is alive.
type RegisterReplicaReply struct {
	BrokerGroup
	Master Master
}

func (h *RegisterReplicaReply) bind(b *binder) {
	h.BrokerGroup.bind(b)
	h.Master.bind(b)
}

// AnyBroker is the ElectMaster.BrokerID of a request that speaks for no broker.
const AnyBroker = -1

// ElectMaster is the header of CONTROLLER_ELECT_MASTER.
type ElectMaster struct {
	BrokerGroup
	// BrokerID is the broker that asks, or with Designate the one that must win.
	BrokerID  int64
	Designate bool
	// EndedEpoch is Goddard's own. The master of that epoch sends it to say that it will
	// not lead in it again. Java's controller finds that out from its silence.
	EndedEpoch Optional[int32]
}

func (h *ElectMaster) bind(b *binder) {
	if b.reading {
		h.BrokerID = AnyBroker
	}
	h.BrokerGroup.bind(b)
	may(b, "brokerId", &h.BrokerID)
	may(b, "designateElect", &h.Designate)
	opt(b, "goddardEndedEpoch", &h.EndedEpoch)
}

// GetReplicaInfo is the header of CONTROLLER_GET_REPLICA_INFO.
type GetReplicaInfo struct{ BrokerName string }

func (h *GetReplicaInfo) bind(b *binder) { need(b, "brokerName", &h.BrokerName) }

// AlterSyncStateSet is the header of CONTROLLER_ALTER_SYNC_STATE_SET. The body is a
// body.SyncStateSet with the new members and the epoch of the set that it replaces.
type AlterSyncStateSet struct {
	BrokerName     string
	MasterBrokerID int64
	MasterEpoch    int32
}

func (h *AlterSyncStateSet) bind(b *binder) {
	need(b, "brokerName", &h.BrokerName)
	need(b, "masterBrokerId", &h.MasterBrokerID)
	need(b, "masterEpoch", &h.MasterEpoch)
}

// AlterSyncStateSetReply comes with the new body.SyncStateSet.
type AlterSyncStateSetReply struct{ SyncStateSetEpoch int32 }

func (h *AlterSyncStateSetReply) bind(b *binder) {
	need(b, "newSyncStateSetEpoch", &h.SyncStateSetEpoch)
}

// ControllerMetadata is the header of the reply to CONTROLLER_GET_METADATA_INFO, which
// every member of a quorum answers. Only the leader answers requests about brokers.
type ControllerMetadata struct {
	Group      string
	LeaderID   string // empty while there is no leader
	LeaderAddr string
	IsLeader   bool
	Peers      string // "ID:HOST:PORT;" for each member
}

func (h *ControllerMetadata) bind(b *binder) {
	may(b, "group", &h.Group)
	may(b, "controllerLeaderId", &h.LeaderID)
	may(b, "controllerLeaderAddress", &h.LeaderAddr)
	may(b, "isLeader", &h.IsLeader)
	may(b, "peers", &h.Peers)
}

// CleanBrokerData is the header of CLEAN_BROKER_DATA.
type CleanBrokerData struct {
	BrokerGroup
	BrokerIDs   string // parted by semicolons; empty for the whole group
	CleanLiving bool
}

func (h *CleanBrokerData) bind(b *binder) {
	h.BrokerGroup.bind(b)
	may(b, "brokerControllerIdsToClean", &h.BrokerIDs)
	may(b, "isCleanLivingBroker", &h.CleanLiving)
}
