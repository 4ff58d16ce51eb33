package header

// BrokerIdentity names a broker to a name server.
type BrokerIdentity struct {
	ClusterName string
	BrokerName  string
	BrokerAddr  string
	BrokerID    int64
}

// RegisterBroker is the header of REGISTER_BROKER.
type RegisterBroker struct {
	BrokerIdentity
	HAServerAddr string
	Compressed   bool
	BodyCRC32    int32 // 0 asks for no check
	// EnableActingMaster is absent from 4.x. Even when false, it lets the slave with
	// the lowest id supply the topics of a group that has no master.
	EnableActingMaster     Optional[bool]
	HeartbeatTimeoutMillis Optional[int64]
	Zone                   string
	// Listeners are the broker's other addresses, as [Listeners] writes them. Java ignores them.
	Listeners string
	// Partial says that the body has only the topics that have changed. Java ignores it.
	Partial Optional[bool]
}

func (h *RegisterBroker) bind(b *binder) {
	need(b, "clusterName", &h.ClusterName)
	need(b, "brokerName", &h.BrokerName)
	need(b, "brokerAddr", &h.BrokerAddr)
	need(b, "brokerId", &h.BrokerID)
	may(b, "haServerAddr", &h.HAServerAddr)
	may(b, "compressed", &h.Compressed)
	may(b, "bodyCrc32", &h.BodyCRC32)
	opt(b, "enableActingMaster", &h.EnableActingMaster)
	opt(b, "heartbeatTimeoutMillis", &h.HeartbeatTimeoutMillis)
	may(b, zoneNameKey, &h.Zone)
	may(b, "goddardListeners", &h.Listeners)
	opt(b, "goddardPartial", &h.Partial)
}

// RegisterBrokerReply tells a slave where its master is. A master's is empty.
type RegisterBrokerReply struct {
	MasterAddr   string
	HAServerAddr string
}

func (h *RegisterBrokerReply) bind(b *binder) {
	may(b, "masterAddr", &h.MasterAddr)
	may(b, "haServerAddr", &h.HAServerAddr)
}

// UnregisterBroker is the header of UNREGISTER_BROKER.
type UnregisterBroker struct{ BrokerIdentity }

func (h *UnregisterBroker) bind(b *binder) {
	may(b, "clusterName", &h.ClusterName)
	need(b, "brokerName", &h.BrokerName)
	need(b, "brokerAddr", &h.BrokerAddr)
	may(b, "brokerId", &h.BrokerID)
}

// QueryDataVersion is the header of QUERY_DATA_VERSION, and all that a name server
// reads of BROKER_HEARTBEAT.
type QueryDataVersion struct{ BrokerIdentity }

func (h *QueryDataVersion) bind(b *binder) {
	need(b, "clusterName", &h.ClusterName)
	may(b, "brokerName", &h.BrokerName)
	need(b, "brokerAddr", &h.BrokerAddr)
	may(b, "brokerId", &h.BrokerID)
}

// QueryDataVersionReply says whether the broker must register again.
type QueryDataVersionReply struct{ Changed bool }

func (h *QueryDataVersionReply) bind(b *binder) { need(b, "changed", &h.Changed) }

// GetMemberGroup is the header of GET_BROKER_MEMBER_GROUP.
type GetMemberGroup struct {
	ClusterName string
	BrokerName  string
}

func (h *GetMemberGroup) bind(b *binder) {
	may(b, "clusterName", &h.ClusterName)
	need(b, "brokerName", &h.BrokerName)
}

// MinBrokerIDChange is the header of NOTIFY_MIN_BROKER_ID_CHANGE.
type MinBrokerIDChange struct {
	MinBrokerID       int64
	MinBrokerAddr     string
	OfflineBrokerAddr string // the broker that left, if one did
	HABrokerAddr      string // the replication address of the broker that came, if one did
}

func (h *MinBrokerIDChange) bind(b *binder) {
	need(b, "minBrokerId", &h.MinBrokerID)
	may(b, "minBrokerAddr", &h.MinBrokerAddr)
	may(b, "offlineBrokerAddr", &h.OfflineBrokerAddr)
	may(b, "haBrokerAddr", &h.HABrokerAddr)
}

const zoneNameKey = "__ZONE_NAME"

// Route is the header of GET_ROUTEINFO_BY_TOPIC.
type Route struct {
	Topic            string
	StandardJSONOnly Optional[bool]
	ZoneMode         Optional[bool]
	Zone             string // counts only with ZoneMode
}

func (h *Route) bind(b *binder) {
	need(b, "topic", &h.Topic)
	opt(b, "acceptStandardJsonOnly", &h.StandardJSONOnly)
	opt(b, "__ZONE_MODE", &h.ZoneMode)
	may(b, zoneNameKey, &h.Zone)
}

// RegisterTopic is the header of REGISTER_TOPIC_IN_NAMESRV.
type RegisterTopic struct{ Topic string }

func (h *RegisterTopic) bind(b *binder) { need(b, "topic", &h.Topic) }

// DeleteTopicInNamesrv is the header of DELETE_TOPIC_IN_NAMESRV.
type DeleteTopicInNamesrv struct {
	Topic       string
	ClusterName string // empty for every cluster
}

func (h *DeleteTopicInNamesrv) bind(b *binder) {
	need(b, "topic", &h.Topic)
	may(b, "clusterName", &h.ClusterName)
}

// TopicsByCluster is the header of GET_TOPICS_BY_CLUSTER.
type TopicsByCluster struct{ Cluster string }

func (h *TopicsByCluster) bind(b *binder) { need(b, "cluster", &h.Cluster) }

// WritePerm is the header of WIPE_WRITE_PERM_OF_BROKER and ADD_WRITE_PERM_OF_BROKER.
type WritePerm struct{ BrokerName string }

func (h *WritePerm) bind(b *binder) { need(b, "brokerName", &h.BrokerName) }

// WipeWritePermReply counts the broker's topics.
type WipeWritePermReply struct{ Topics int32 }

func (h *WipeWritePermReply) bind(b *binder) { need(b, "wipeTopicCount", &h.Topics) }

// AddWritePermReply counts the broker's topics.
type AddWritePermReply struct{ Topics int32 }

func (h *AddWritePermReply) bind(b *binder) { need(b, "addTopicCount", &h.Topics) }

// KVNamespace is the header of GET_KVLIST_BY_NAMESPACE.
type KVNamespace struct{ Namespace string }

func (h *KVNamespace) bind(b *binder) { need(b, "namespace", &h.Namespace) }

// KVKey is the header of GET_KV_CONFIG and DELETE_KV_CONFIG.
type KVKey struct{ Namespace, Key string }

func (h *KVKey) bind(b *binder) {
	need(b, "namespace", &h.Namespace)
	need(b, "key", &h.Key)
}

// PutKV is the header of PUT_KV_CONFIG.
type PutKV struct{ Namespace, Key, Value string }

func (h *PutKV) bind(b *binder) {
	need(b, "namespace", &h.Namespace)
	need(b, "key", &h.Key)
	need(b, "value", &h.Value)
}

// KVValue is the header of the reply to GET_KV_CONFIG.
type KVValue struct{ Value string }

func (h *KVValue) bind(b *binder) { need(b, "value", &h.Value) }
