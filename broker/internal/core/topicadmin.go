package core

import (
	"errors"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/lag"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/purge"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// maxListedQueues is more queues than one answer has room for.
const maxListedQueues = 200_000

// TopicAdmin creates, changes, deletes and describes topics.
type TopicAdmin struct {
	gate
	store       *store.Store
	topics      *topics.Table
	ownTopics   *topics.Provider
	pops        *pop.Pops
	lag         *lag.Calculator
	purger      *purge.Purger
	meters      *rate.Meters
	replication Replication
}

func newTopicAdmin(cfg Config, g gate) *TopicAdmin {
	return &TopicAdmin{
		gate: g, store: cfg.Store, topics: cfg.Topics, ownTopics: cfg.OwnTopics, pops: cfg.Pops, lag: cfg.Lag, purger: cfg.Purger,
		meters: cfg.Meters, replication: cfg.Replication,
	}
}

// Put creates or changes a topic.
func (a *TopicAdmin) Put(c *Caller, topic body.TopicConfig) error {
	return a.put(c, []body.TopicConfig{topic}, a.topics.IsSystem(topic.Name))
}

// PutAll creates or changes all of some topics, or none. Unlike on Java, the list is
// applied even if one of them is unchanged.
func (a *TopicAdmin) PutAll(c *Caller, list []body.TopicConfig) error { return a.put(c, list, false) }

func (a *TopicAdmin) put(c *Caller, list []body.TopicConfig, countAsSystem bool) error {
	resources := make([]acl.Resource, len(list))
	for i := range list {
		resources[i] = onTopic(list[i].Name)
	}
	if err := a.admitToChange(c, acl.Create, acl.Admin, resources...); isDenied(err) {
		return err
	}
	key := rate.Key{Kind: rate.TopicsMade}
	if countAsSystem {
		key.Topic = message.ScheduleTopic // it stands for all such
	}
	return timeChange(a.meters, key, c, func() error { return awaitCopies(a.replication, a.apply(list)) })
}

// timeChange makes a change unless its request is malformed, and counts how long that took.
func timeChange(meters *rate.Meters, key rate.Key, c *Caller, change func() error) error {
	began, err := time.Now(), c.Malformed
	if err == nil {
		err = change()
	}
	key.Group = "success"
	if err != nil {
		key.Group = "failure"
	}
	meters.Observe(key, time.Since(began).Milliseconds())
	return err
}

func (a *TopicAdmin) apply(list []body.TopicConfig) error {
	shrunk := map[string]bool{}
	for _, topic := range list {
		if err := a.checkNotSystem(topic.Name); err != nil {
			return err
		}
		if stored := a.store.QueuesOf(topic.Name); len(stored) > 0 && stored[len(stored)-1].Queue >= topic.ReadQueues {
			shrunk[topic.Name] = true
		}
	}
	err := a.ownTopics.Announce(a.topics.Put(list))
	if err == nil && len(shrunk) > 0 {
		a.lag.WarnOfStranded(func(topic string) bool { return shrunk[topic] })
	}
	return err
}

func (a *TopicAdmin) checkNotSystem(topic string) error {
	if a.settings.Get().ValidateSystemTopicWhenUpdateTopic && a.topics.IsSystem(topic) {
		return protocol.Errorf(protocol.InvalidParameter, "topic %.255q is a system topic", topic)
	}
	return nil
}

// Delete removes a topic with its offsets, its queues and its POP retry topics, here and
// on the slaves. Asking again finishes a deletion that failed half way.
func (a *TopicAdmin) Delete(c *Caller, name string) error {
	if err := a.admitToChange(c, acl.Delete, acl.Admin, onTopic(name)); err != nil {
		return err
	}
	// A name that is in Java's file can be removed from it, however odd.
	if _, exists := a.topics.Get(name); !exists {
		if err := topics.CheckName(name); err != nil {
			return err
		}
	}
	if err := a.checkNotSystem(name); err != nil {
		return err
	}
	retries, err := a.pops.RetriesOf(name)
	if err != nil {
		return err
	}
	names := append([]string{name}, retries.Topics...)
	err = a.ownTopics.Announce(a.topics.Delete(names, func() error {
		a.pops.ReportDeleted(retries)
		return errors.Join(a.purger.Readers(retries.Ends), a.purger.Topics(names))
	}))
	err = awaitCopies(a.replication, err)
	if err == nil {
		a.replication.SpreadDeletions()
	}
	return err
}

// Get returns a topic's settings.
func (a *TopicAdmin) Get(c *Caller, name string) (body.TopicConfig, error) {
	if err := a.admitToView(c, onTopic(name)); err != nil {
		return body.TopicConfig{}, err
	}
	topic, exists := a.topics.Get(name)
	if !exists {
		return topic, topics.NotFound(name)
	}
	return topic, nil
}

// All returns the table of topics, which nobody may change.
func (a *TopicAdmin) All(c *Caller) (*body.TopicTable, error) {
	if err := a.admitAnyUser(c); err != nil {
		return nil, err
	}
	return a.topics.All(), nil
}

// System lists the system topics.
func (a *TopicAdmin) System(c *Caller) ([]string, error) {
	if err := a.admitAnyUser(c); err != nil {
		return nil, err
	}
	return a.topics.System(), nil
}

// Stats returns the extent of each of a topic's queues.
func (a *TopicAdmin) Stats(c *Caller, name string) (*body.TopicStats, error) {
	topic, err := a.Get(c, name)
	if err != nil {
		return nil, err
	}
	all := &body.TopicStats{Queues: map[body.MessageQueue]body.QueueStats{}, PutTPS: a.meters.PerSecond(name, "", rate.Puts()...)}
	for id := range min(max(topic.ReadQueues, topic.WriteQueues), maxListedQueues) {
		queue := store.QueueID{Topic: name, Queue: id}
		var extent body.QueueStats
		extent.MinOffset, extent.MaxOffset = a.store.Bounds(queue)
		if extent.MaxOffset > 0 {
			if extent.LastUpdateTimestamp, err = storeTime(a.store, queue, extent.MaxOffset-1); err != nil {
				return nil, err
			}
		}
		all.Queues[named(a.settings, queue)] = extent
	}
	return all, nil
}

// named returns a queue as clients know it.
func named(live *settings.Live, queue store.QueueID) body.MessageQueue {
	return body.MessageQueue{Topic: queue.Topic, BrokerName: live.Get().BrokerName, QueueID: queue.Queue}
}
