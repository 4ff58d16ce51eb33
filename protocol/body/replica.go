package body

// HAStatus is the reply to GET_BROKER_HA_STATUS. A master leaves Link zero, and a
// slave all the rest.
type HAStatus struct {
	Master       bool        `fastjson:"master"`
	MasterEnd    int64       `fastjson:"masterCommitLogMaxOffset"`
	InSyncSlaves int32       `fastjson:"inSyncSlaveNums"`
	Slaves       []SlaveLink `fastjson:"haConnectionInfo"`
	Link         MasterLink  `fastjson:"haClientRuntimeInfo"`
}

// SlaveLink is a master's view of one slave. Offsets are the commit log's.
type SlaveLink struct {
	Addr           string `fastjson:"addr"`
	Acked          int64  `fastjson:"slaveAckOffset"`
	Lag            int64  `fastjson:"diff"`
	InSync         bool   `fastjson:"inSync"`
	BytesPerSecond int64  `fastjson:"transferredByteInSecond"`
	Sent           int64  `fastjson:"transferFromWhere"`
}

// MasterLink is a slave's view of its master. Times are in Unix milliseconds.
type MasterLink struct {
	MasterAddr        string `fastjson:"masterAddr,omitzero"` // of the replication port
	BytesPerSecond    int64  `fastjson:"transferredByteInSecond"`
	End               int64  `fastjson:"maxOffset"`
	LastRead          int64  `fastjson:"lastReadTimestamp"`
	LastWrite         int64  `fastjson:"lastWriteTimestamp"`
	MasterFlushOffset int64  `fastjson:"masterFlushOffset"`
}
