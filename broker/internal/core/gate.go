package core

import (
	"cmp"
	"errors"
	"log/slog"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/reader"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Denied is the error of an operation that was not begun, for want of a right or
// because the broker is not the master.
type Denied struct{ error }

func (d *Denied) Unwrap() error { return d.error }

// notMaster is the cause of a Denied whose caller has the rights that the operation needs.
type notMaster struct{ error }

func (n *notMaster) Unwrap() error { return n.error }

// IsNotMaster reports whether an operation was refused only for the broker's role, so
// that a front end may pass the request on to the master.
func IsNotMaster(err error) bool {
	_, is := errors.AsType[*notMaster](err)
	return is
}

func isDenied(err error) bool {
	_, denied := errors.AsType[*Denied](err)
	return denied
}

// gate makes the checks with which every operation begins, in this order: the caller's
// rights, the broker's role, and the request's form.
//
// An operation states what it needs twice, since both versions of access control may
// be on: ACL 2.0 wants one of some actions on every resource that the operation names,
// and ACL 1.0 wants a level. Unlike on Java, every operation that changes something or
// returns a message needs a right, and one that names a message by its offset is judged
// by that message's topic.
type gate struct {
	log      *slog.Logger
	settings *settings.Live
	role     Role
	reader   *reader.Reader
}

// admit lets an operation begin in any role.
func (g *gate) admit(c *Caller, actions acl.Action, level acl.Level, resources ...acl.Resource) error {
	if err := g.authorize(c, actions, level, resources...); err != nil {
		return err
	}
	return c.Malformed
}

// admitOnMaster is admit for what only a master does.
func (g *gate) admitOnMaster(c *Caller, actions acl.Action, level acl.Level, resources ...acl.Resource) error {
	if err := g.authorize(c, actions, level, resources...); err != nil {
		return err
	}
	if err := g.requireMaster(c); err != nil {
		return err
	}
	return c.Malformed
}

// requireMaster is the check of the role. It must follow the check of the caller's rights.
func (g *gate) requireMaster(c *Caller) error {
	if c.OffMaster || !g.role.IsMaster() {
		return &Denied{&notMaster{protocol.Errorf(protocol.ServiceNotAvailable, "only a master serves %s", c.Request.RequestName())}}
	}
	return nil
}

// admitToChange is admit for a change to the metadata. An elected master's slave would lose it
// to the master's, and the caller may have taken that slave for the master.
func (g *gate) admitToChange(c *Caller, actions acl.Action, level acl.Level, resources ...acl.Resource) error {
	if g.settings.Get().ElectsMaster() {
		return g.admitOnMaster(c, actions, level, resources...)
	}
	return g.admit(c, actions, level, resources...)
}

// admitToView is admit for reading figures about some resources.
func (g *gate) admitToView(c *Caller, resources ...acl.Resource) error {
	return g.admit(c, acl.Get, acl.AnyAccount, resources...)
}

// admitAnyUser is for what Java lets every user read. None of it has a message or a secret.
func (g *gate) admitAnyUser(c *Caller) error { return g.admitToView(c) }

// admitToManage is admit for a change to the broker as a whole.
func (g *gate) admitToManage(c *Caller) error {
	return g.admit(c, acl.Update, acl.Admin, g.theCluster())
}

func (g *gate) authorize(c *Caller, actions acl.Action, level acl.Level, resources ...acl.Resource) error {
	if c.Principal.Unlimited() {
		return nil
	}
	return g.deny(c, c.Principal.Authorize(actions, level, resources...))
}

// onMessage returns the resource by which a message is judged: the topic that it is in,
// or is waiting to be delivered to. Only in the broker's own topics is that property the
// broker's word. It reads nothing for a caller who has every right.
func (g *gate) onMessage(c *Caller, logOffset int64) (acl.Resource, error) {
	if c.Principal.Unlimited() {
		return acl.Resource{}, nil
	}
	record, err := g.reader.Bodiless(logOffset)
	if err != nil {
		return acl.Resource{}, g.deny(c, cmp.Or(c.Malformed, err))
	}
	if isBrokersOwn(record.Topic) {
		return onTopic(cmp.Or(string(record.Properties.Get(message.PropRealTopic)), record.Topic)), nil
	}
	return onTopic(record.Topic), nil
}

func (g *gate) deny(c *Caller, cause error) error {
	if cause == nil {
		return nil
	}
	acl.LogRefusal(g.log, c.Request, c.Addr(), cause)
	return &Denied{cause}
}

// isBrokersOwn reports whether only the broker writes to a topic.
func isBrokersOwn(topic string) bool {
	return topics.RefusesSends(topic) || topic == message.TimerTopic
}

func (g *gate) theCluster() acl.Resource {
	return acl.Resource{Kind: acl.Cluster, Name: g.settings.Get().BrokerClusterName}
}

func onTopic(name string) acl.Resource { return acl.Resource{Kind: acl.Topic, Name: name} }
func onGroup(name string) acl.Resource { return acl.Resource{Kind: acl.Group, Name: name} }

// ifNamed is for a resource that a request may leave out.
func ifNamed(r acl.Resource) acl.Resource {
	if r.Name == "" {
		return acl.Resource{}
	}
	return r
}
