package body

import "math"

// FirstReplicaID is the first broker id that a controller gives out in a group.
const FirstReplicaID = 1

// SyncStateSet is the brokers of a group that hold all that its master has confirmed,
// the master among them. The epoch grows with every change.
type SyncStateSet struct {
	Members []int64 `fastjson:"syncStateSet"`
	Epoch   int32   `fastjson:"syncStateSetEpoch"`
}

// Election is the reply to CONTROLLER_ELECT_MASTER.
type Election struct {
	Group  *Members `fastjson:"brokerMemberGroup,omitzero"` // only if the master changed
	InSync []int64  `fastjson:"syncStateSet"`
}

// SyncStateData is the reply to CONTROLLER_GET_SYNC_STATE_DATA, whose own body is a
// []string of broker names. Names that the controller doesn't know are left out.
type SyncStateData struct {
	Groups map[string]Replicas `fastjson:"replicasInfoTable"` // by broker name
}

// Replicas is what a controller knows of one group.
type Replicas struct {
	MasterID          int64     `fastjson:"masterBrokerId,omitzero"` // 0 without a master
	MasterAddr        string    `fastjson:"masterAddress,omitzero"`
	MasterEpoch       int32     `fastjson:"masterEpoch"`
	SyncStateSetEpoch int32     `fastjson:"syncStateSetEpoch"`
	InSync            []Replica `fastjson:"inSyncReplicas"`
	NotInSync         []Replica `fastjson:"notInSyncReplicas"`
}

// Replica is one broker of a group under a controller.
type Replica struct {
	BrokerName string `fastjson:"brokerName"`
	ID         int64  `fastjson:"brokerId"`
	Addr       string `fastjson:"brokerAddress"`
	Alive      bool   `fastjson:"alive"`
}

// EpochCache is a broker's reply to GET_BROKER_EPOCH_CACHE.
type EpochCache struct {
	ClusterName string       `fastjson:"clusterName"`
	BrokerName  string       `fastjson:"brokerName"`
	BrokerID    int64        `fastjson:"brokerId"` // as in routes: MasterID on the master
	Epochs      []EpochEntry `fastjson:"epochList"`
	MaxOffset   int64        `fastjson:"maxOffset"`
}

// OpenEpochEnd is the EndOffset of the last epoch.
const OpenEpochEnd = math.MaxInt64

// EpochEntry is the part of the commit log that one master wrote.
type EpochEntry struct {
	Epoch       int32 `fastjson:"epoch"`
	StartOffset int64 `fastjson:"startOffset"`
	EndOffset   int64 `fastjson:"endOffset"`
}
