package body

// Accounts is the reply to request 54: the rules of ACL 1.0, from all their files.
type Accounts struct {
	WhiteList []string  `fastjson:"globalWhiteAddrs"`
	Accounts  []Account `fastjson:"plainAccessConfigs"`
}

// Account is one of ACL 1.0.
type Account struct {
	AccessKey          string   `fastjson:"accessKey"`
	SecretKey          string   `fastjson:"secretKey"`
	WhiteRemoteAddress *string  `fastjson:"whiteRemoteAddress,omitzero"`
	Admin              bool     `fastjson:"admin"`
	DefaultTopicPerm   string   `fastjson:"defaultTopicPerm,omitzero"`
	DefaultGroupPerm   string   `fastjson:"defaultGroupPerm,omitzero"`
	TopicPerms         []string `fastjson:"topicPerms,omitzero"` // each as name=PUB|SUB
	GroupPerms         []string `fastjson:"groupPerms,omitzero"`
}

// AccountsVersion counts the remote changes to one file of ACL 1.0.
type AccountsVersion struct {
	Counter   int64 `fastjson:"counter"`
	Timestamp int64 `fastjson:"timestamp"` // in milliseconds
}

// User is one of ACL 2.0.
type User struct {
	Name     string `fastjson:"username,omitzero"`
	Password string `fastjson:"password,omitzero"`
	Type     string `fastjson:"userType,omitzero"`   // Super or Normal
	Status   string `fastjson:"userStatus,omitzero"` // enable or disable
}

// ACL is what one user of ACL 2.0 may do.
type ACL struct {
	Subject  string   `fastjson:"subject,omitzero"` // as User:name
	Policies []Policy `fastjson:"policies,omitzero"`
}

// Policy is a list of entries. A Default one counts only where no Custom entry matches.
type Policy struct {
	Type    string        `fastjson:"policyType,omitzero"`
	Entries []PolicyEntry `fastjson:"entries,omitzero"`
}

// PolicyEntry allows or denies actions on a resource.
type PolicyEntry struct {
	Resource  string   `fastjson:"resource,omitzero"` // as Topic:name, Group:prefix*, Cluster:* or *
	Actions   []string `fastjson:"actions,omitzero"`
	SourceIPs []string `fastjson:"sourceIps,omitzero"` // addresses and CIDR blocks; none means any
	Decision  string   `fastjson:"decision,omitzero"`  // Allow or Deny
}
