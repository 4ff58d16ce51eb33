// Package purge removes all that goes with a deleted topic or group, in the order that
// a crash needs: the pops in flight, then the offsets, then the queues.
package purge

import (
	"errors"
	"slices"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/store"
)

// Config is the state that a deletion reaches.
type Config struct {
	Store    *store.Store
	Offsets  *offsets.Table
	Progress *progress.Table
	Pops     *pop.Pops
	Pulls    *waiters.Pulls
	Meters   *rate.Meters
	Changes  *changes.Log
	// Broadcasters lists the members of a group that keep their own offsets.
	Broadcasters progress.Members
}

// A Purger carries deletions out, on a master and on the slaves that follow it.
type Purger struct {
	cfg Config
}

// New returns a Purger.
func New(cfg Config) *Purger { return &Purger{cfg} }

// Readers makes groups new to topics.
func (p *Purger) Readers(match func(offsets.Key) bool) error {
	return errors.Join(p.Offsets(match), p.cfg.Progress.Forget(match))
}

// Offsets removes offsets, and first the pops in flight that go with them.
func (p *Purger) Offsets(match func(offsets.Key) bool) error {
	defer p.cfg.Meters.Forget(func(key rate.Key) bool { return match(offsets.Key{Topic: key.Topic, Group: key.Group}) })
	return errors.Join(p.cfg.Pops.Forget(match), p.cfg.Offsets.Remove(match))
}

// Topics removes the offsets and queues of topics that have left the table.
func (p *Purger) Topics(names []string) error {
	return p.topics(names, func() (err error) {
		for _, name := range names {
			err = errors.Join(err, p.cfg.Store.DeleteTopic(name))
			p.cfg.Changes.Record(changes.Key{Kind: changes.TopicDeletion, Topic: name})
		}
		return err
	})
}

// CopiedTopics is Topics for a slave, which removes the queues in its own way. It keeps
// them if the offsets cannot be saved, so that the slave tries again.
func (p *Purger) CopiedTopics(names []string, dropQueues func() error) error {
	return p.topics(names, func() error {
		if err := p.cfg.Offsets.Flush(); err != nil {
			return err
		}
		return dropQueues()
	})
}

func (p *Purger) topics(names []string, dropQueues func() error) error {
	var queues []store.QueueID
	for _, name := range names {
		for _, queue := range p.cfg.Store.QueuesOf(name) {
			queues = append(queues, queue.QueueID)
		}
	}
	// Held pulls wait for offsets that the next queue of that name may take long to reach.
	defer p.cfg.Pulls.WakeAll(queues...)
	return p.cfg.Progress.Delete(names, p.cfg.Broadcasters, func() error {
		err := p.Offsets(func(key offsets.Key) bool { return slices.Contains(names, key.Topic) })
		return errors.Join(err, dropQueues())
	})
}

// ExpiredQueues deletes the queues whose messages have all expired, but for those of
// the topics that keep names. It returns how many it deleted.
func (p *Purger) ExpiredQueues(keep func(topic string) bool) (count int, err error) {
	err = p.cfg.Progress.DeleteExpired(p.cfg.Broadcasters, func() ([]store.QueueID, error) {
		deleted, err := p.cfg.Store.DeleteExpiredQueues(keep)
		count = len(deleted)
		return deleted, err
	})
	return count, err
}

// Rewind puts every group back to the start of queues that have begun again.
func (p *Purger) Rewind(queues []store.QueueID) error {
	return p.cfg.Progress.Restarted(queues, p.cfg.Broadcasters)
}
