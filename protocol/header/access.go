package header

// PutAccount is the header of request 50, which creates or changes an account of
// ACL 1.0. What it leaves out stays as it was, but for Admin.
type PutAccount struct {
	AccessKey, SecretKey               string
	WhiteRemoteAddress                 Optional[string]
	Admin                              bool
	DefaultTopicPerm, DefaultGroupPerm string
	TopicPerms, GroupPerms             Optional[string] // as name=PUB,name=SUB
}

func (h *PutAccount) bind(b *binder) {
	may(b, "accessKey", &h.AccessKey)
	may(b, "secretKey", &h.SecretKey)
	opt(b, "whiteRemoteAddress", &h.WhiteRemoteAddress)
	may(b, "admin", &h.Admin)
	may(b, "defaultTopicPerm", &h.DefaultTopicPerm)
	may(b, "defaultGroupPerm", &h.DefaultGroupPerm)
	opt(b, "topicPerms", &h.TopicPerms)
	opt(b, "groupPerms", &h.GroupPerms)
}

// DeleteAccount is the header of request 51.
type DeleteAccount struct{ AccessKey string }

func (h *DeleteAccount) bind(b *binder) { may(b, "accessKey", &h.AccessKey) }

// AccountVersions is the header of the reply to request 52.
type AccountVersions struct {
	Version                         string // the main file's, as JSON
	FileVersions                    string // every file's by its path, as JSON
	Cluster, BrokerName, BrokerAddr string
}

func (h *AccountVersions) bind(b *binder) {
	need(b, "version", &h.Version)
	may(b, "allAclFileVersion", &h.FileVersions)
	need(b, "clusterName", &h.Cluster)
	need(b, "brokerName", &h.BrokerName)
	need(b, "brokerAddr", &h.BrokerAddr)
}

// WhiteList is the header of request 53.
type WhiteList struct {
	Addresses Optional[string] // joined by commas
	File      string           // empty for the main one
}

func (h *WhiteList) bind(b *binder) {
	opt(b, "globalWhiteAddrs", &h.Addresses)
	may(b, "aclFileFullPath", &h.File)
}

// UserName is the header of requests 3001 to 3004.
type UserName struct{ Name string }

func (h *UserName) bind(b *binder) { may(b, "username", &h.Name) }

// UserFilter is the header of request 3005.
type UserFilter struct{ Part string }

func (h *UserFilter) bind(b *binder) { may(b, "filter", &h.Part) }

// Subject is the header of requests 3006 to 3009. Only a deletion has more than the subject.
type Subject struct {
	Subject              string // as User:name
	PolicyType, Resource string
}

func (h *Subject) bind(b *binder) {
	may(b, "subject", &h.Subject)
	may(b, "policyType", &h.PolicyType)
	may(b, "resource", &h.Resource)
}

// ACLFilter is the header of request 3010. Each field is a part of the text to look for.
type ACLFilter struct{ Subject, Resource string }

func (h *ACLFilter) bind(b *binder) {
	may(b, "subjectFilter", &h.Subject)
	may(b, "resourceFilter", &h.Resource)
}
