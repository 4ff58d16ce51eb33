package body

// MasterID is the broker id of a group's master.
const MasterID = 0

// Route is the reply to GET_ROUTEINFO_BY_TOPIC and the body of
// REGISTER_TOPIC_IN_NAMESRV.
type Route struct {
	Brokers        []BrokerData        `fastjson:"brokerDatas"`
	Queues         []QueueData         `fastjson:"queueDatas"`
	FilterServers  map[string][]string `fastjson:"filterServerTable"` // by broker address
	OrderTopicConf string              `fastjson:"orderTopicConf,omitzero"`
	Mappings       map[string]Mapping  `fastjson:"topicQueueMappingByBroker,omitzero"` // by broker name
}

// BrokerData is a broker group: a master and its slaves, which share one name.
type BrokerData struct {
	Cluster            string           `fastjson:"cluster"`
	BrokerName         string           `fastjson:"brokerName"`
	Addrs              map[int64]string `fastjson:"brokerAddrs"` // by broker id
	Zone               string           `fastjson:"zoneName,omitzero"`
	EnableActingMaster bool             `fastjson:"enableActingMaster"`
}

// QueueData is a topic's queues on one broker group.
type QueueData struct {
	BrokerName  string `fastjson:"brokerName"`
	ReadQueues  int32  `fastjson:"readQueueNums"`
	WriteQueues int32  `fastjson:"writeQueueNums"`
	Perm        Perm   `fastjson:"perm"`
	SysFlag     int32  `fastjson:"topicSysFlag"`
}

// ClusterInfo is the reply to GET_BROKER_CLUSTER_INFO.
type ClusterInfo struct {
	Brokers  map[string]BrokerData `fastjson:"brokerAddrTable"`  // by broker name
	Clusters map[string][]string   `fastjson:"clusterAddrTable"` // the broker names of each
}

// MemberGroup is the reply to GET_BROKER_MEMBER_GROUP.
type MemberGroup struct {
	Group Members `fastjson:"brokerMemberGroup"`
}

// Members are the brokers of one group.
type Members struct {
	Cluster    string           `fastjson:"cluster,omitzero"`
	BrokerName string           `fastjson:"brokerName"`
	Addrs      map[int64]string `fastjson:"brokerAddrs"` // by broker id
}
