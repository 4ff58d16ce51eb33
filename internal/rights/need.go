// Package rights judges requests: who one is from, and whether they may make it. It has the
// accounts of ACL 1.0 and the users and policies of ACL 2.0 as immutable tables, and does no
// I/O. A broker fills the tables from its files, and a proxy from the brokers.
//
// No error has a secret in it.
package rights

import (
	"strings"

	"github.com/goddard-mq/goddard/protocol/message"
)

// Action is a set of ACL 2.0's actions.
type Action uint8

// The actions.
const (
	Pub Action = 1 << iota
	Sub
	Create
	Update
	Delete
	Get
	List

	everyAction = Pub | Sub | Create | Update | Delete | Get | List
)

// Kind is a type of resource, as policies spell it.
type Kind string

// The kinds of resource that requests name.
const (
	Cluster Kind = "Cluster"
	Topic   Kind = "Topic"
	Group   Kind = "Group"
)

// Level is what ACL 1.0, which knows only PUB, SUB and admin, asks of an account.
type Level uint8

// The levels. The zero value is the strictest.
const (
	Admin Level = iota
	// AnyAccount asks only for a signature.
	AnyAccount
	// Rights asks for PUB on each resource that needs Pub, and SUB on the others.
	Rights
	// RightsOrAdmin lets in even an admin whose own lists deny the resource.
	RightsOrAdmin
)

// A Resource is something that a request names. The zero value is none, and needs no right.
type Resource struct {
	Kind Kind
	Name string
}

// A need is a resource, and the actions of which one must be allowed on it.
type need struct {
	kind    Kind
	name    string
	actions Action
}

// needOf takes a retry topic for its group, and sending to it for a part of consuming.
func needOf(r Resource, actions Action) need {
	group, isRetry := strings.CutPrefix(r.Name, message.RetryPrefix)
	if !isRetry || r.Kind != Topic {
		return need{r.Kind, r.Name, actions}
	}
	// No group has a + in its name: one of POP's retry topics goes on with its topic's.
	group, _, _ = strings.Cut(group, "+")
	if actions&Pub != 0 {
		actions = actions&^Pub | Sub
	}
	return need{Group, group, actions}
}
