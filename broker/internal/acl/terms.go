package acl

import "github.com/goddard-mq/goddard/internal/rights"

// The terms in which the core's operations say what they need.
type (
	Principal = rights.Principal
	Action    = rights.Action
	Level     = rights.Level
	Resource  = rights.Resource
)

// The actions, the kinds of resource, and the levels.
const (
	Pub    = rights.Pub
	Sub    = rights.Sub
	Create = rights.Create
	Update = rights.Update
	Delete = rights.Delete
	Get    = rights.Get
	List   = rights.List

	Cluster = rights.Cluster
	Topic   = rights.Topic
	Group   = rights.Group

	Admin         = rights.Admin
	AnyAccount    = rights.AnyAccount
	Rights        = rights.Rights
	RightsOrAdmin = rights.RightsOrAdmin
)
