package core

import (
	"cmp"
	"errors"
	"maps"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/lag"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/purge"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store"
)

// GroupAdmin creates, changes and deletes consumer groups, and shows and moves their offsets.
type GroupAdmin struct {
	gate
	clock       *clock.Clock
	store       *store.Store
	topics      *topics.Table
	groups      *groups.Table
	offsets     *offsets.Table
	progress    *progress.Table
	clients     *clients.Table
	heldPulls   *waiters.Pulls
	pops        *pop.Pops
	lag         *lag.Calculator
	purger      *purge.Purger
	deletions   *mirror.Deletions
	meters      *rate.Meters
	replication Replication
}

func newGroupAdmin(cfg Config, g gate) *GroupAdmin {
	return &GroupAdmin{
		gate: g, clock: cfg.Clock, store: cfg.Store, topics: cfg.Topics, groups: cfg.Groups, offsets: cfg.Offsets, progress: cfg.Progress,
		clients: cfg.Clients, heldPulls: cfg.HeldPulls, pops: cfg.Pops, lag: cfg.Lag, purger: cfg.Purger, deletions: cfg.Deletions,
		meters: cfg.Meters, replication: cfg.Replication,
	}
}

// Put creates or changes all of some groups, or none.
func (a *GroupAdmin) Put(c *Caller, list []body.GroupConfig) error {
	resources := make([]acl.Resource, len(list))
	for i := range list {
		resources[i] = onGroup(list[i].Name)
	}
	if err := a.admitToChange(c, acl.Create, acl.Admin, resources...); isDenied(err) {
		return err
	}
	return timeChange(a.meters, rate.Key{Kind: rate.GroupsMade}, c, func() error { return awaitCopies(a.replication, a.groups.Put(list)) })
}

// Delete removes a group, and with withOffsets its offsets, here and on the slaves.
func (a *GroupAdmin) Delete(c *Caller, name string, withOffsets bool) error {
	if err := a.admitToChange(c, acl.Delete, acl.Admin, onGroup(name)); err != nil {
		return err
	}
	err := a.groups.Delete(name)
	if err == nil && withOffsets {
		err = errors.Join(a.purger.Readers(func(key offsets.Key) bool { return key.Group == name }), a.deletions.NoteGroup(name))
	}
	err = awaitCopies(a.replication, err)
	if err == nil {
		a.replication.SpreadDeletions()
	}
	return err
}

// Get returns a group's settings. It auto-creates the group, as Java does.
func (a *GroupAdmin) Get(c *Caller, name string) (body.GroupConfig, error) {
	if err := a.admitToView(c, onGroup(name)); err != nil {
		return body.GroupConfig{}, err
	}
	return a.groups.Find(name)
}

// All returns the table of groups, which nobody may change.
func (a *GroupAdmin) All(c *Caller) (*body.GroupTable, error) {
	if err := a.admitAnyUser(c); err != nil {
		return nil, err
	}
	return a.groups.All(), nil
}

// Readable says whether a group may read a topic, after setting that unless set is nil.
func (a *GroupAdmin) Readable(c *Caller, key offsets.Key, set *bool) (bool, error) {
	admit := a.admit
	if set != nil {
		admit = a.admitToChange
	}
	err := admit(c, acl.Update, acl.Admin, onTopic(key.Topic), onGroup(key.Group))
	if err == nil && set != nil && !*set { // a ban in Java's file can be lifted, however odd its names
		err = cmp.Or(checkGroupName(key.Group), topics.CheckName(key.Topic))
	}
	if err == nil && set != nil {
		err = awaitCopies(a.replication, a.groups.SetReadable(key.Group, key.Topic, *set))
	}
	return err == nil && a.groups.MayRead(key.Group, key.Topic), err
}

// Clone is a copy of one group's offsets to another.
type Clone struct {
	From, To string
	Topic    string // empty for every topic
	// Offline takes the topics that From's members no longer subscribe to as well.
	Offline bool
}

// CloneOffsets passes over a topic that has nothing to copy, since Java's tools ask
// every broker that the group uses.
func (a *GroupAdmin) CloneOffsets(c *Caller, clone Clone) error {
	if err := a.admitToChange(c, acl.Update, acl.Admin, ifNamed(onTopic(clone.Topic)), onGroup(clone.To)); err != nil {
		return err
	}
	if err := checkGroupName(clone.To); err != nil {
		return err
	}
	names := []string{clone.Topic}
	if strings.TrimSpace(clone.Topic) == "" {
		names = a.topicsWithOffsets(clone.From)
	}
	if !clone.Offline {
		names = a.stillRead(clone.From, names)
	}
	for _, name := range names {
		queues, to := a.offsets.Of(offsets.Key{Topic: name, Group: clone.From}), offsets.Key{Topic: name, Group: clone.To}
		if _, exists := a.topics.Get(name); !exists || len(queues) == 0 {
			continue
		}
		if err := a.move(to, queues, func() error { return a.offsets.Replace(to, maps.Clone(queues)) }); err != nil {
			return err
		}
		a.log.Info("offsets copied", "topic", name, "from", clone.From, "to", clone.To, "peer", c.Addr())
	}
	return awaitCopies(a.replication, a.offsets.Flush())
}

// move runs apply, which sets a group's offsets to targets, between its pops and pulls.
func (a *GroupAdmin) move(key offsets.Key, targets map[int32]int64, apply func() error) error {
	return a.pops.Reset(key, targets, func() error { return a.progress.Reset(key, targets, apply) })
}
