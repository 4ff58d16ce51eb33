// Package acl owns access control: who a request is from, and whether they may
// make it. Accounts are ACL 1.0's, in YAML files that the operator edits. Users are
// ACL 2.0's, in a file of the store. A Guard checks requests against either or both.
//
// Both kinds are immutable tables behind a pointer, so a check takes no lock. No
// error or log line has a secret in it.
package acl

import (
	"bytes"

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

// A need is a resource, and the actions of which one must be allowed on it.
type need struct {
	kind    Kind
	name    []byte
	actions Action
}

// Needs gathers the resources that one request names.
type Needs struct {
	// Actions go with the resources that are added from now on.
	Actions Action
	list    []need
}

// Reset empties n, and lets go of the request.
func (n *Needs) Reset() {
	const keep = 16
	clear(n.list)
	if n.list = n.list[:0]; cap(n.list) > keep {
		n.list = nil
	}
}

// Add adds a resource, and keeps name until Reset. A retry topic stands for its
// group, and sending to it is a part of consuming.
func (n *Needs) Add(kind Kind, name []byte) {
	actions := n.Actions
	if group, isRetry := bytes.CutPrefix(name, []byte(message.RetryPrefix)); isRetry && kind == Topic {
		// No group has a + in its name: one of POP's retry topics goes on with its topic's.
		kind = Group
		name, _, _ = bytes.Cut(group, []byte("+"))
		if actions&Pub != 0 {
			actions = actions&^Pub | Sub
		}
	}
	n.list = append(n.list, need{kind, name, actions})
}
