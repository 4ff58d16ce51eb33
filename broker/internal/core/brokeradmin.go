package core

import (
	"errors"
	"fmt"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/purge"
	"github.com/goddard-mq/goddard/broker/internal/retention"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/longlock"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store"
)

// Figures is what operations need of a *stats.Reporter.
type Figures interface {
	RuntimeInfo() map[string]string
	Statistic(name, key string) (*body.Statistic, error)
}

// BrokerAdmin is about the broker as a whole: its settings, its figures, and cleaning its store.
type BrokerAdmin struct {
	gate
	clock        *clock.Clock
	store        *store.Store
	retention    *retention.Cleaner
	topics       *topics.Table
	groups       *groups.Table
	transactions *txn.Transactions
	purger       *purge.Purger
	figures      Figures
	reregister   func(old, next *settings.Snapshot, topicsChanged bool)

	changing longlock.Mutex // held through a change of settings
}

func newBrokerAdmin(cfg Config, g gate) *BrokerAdmin {
	return &BrokerAdmin{
		gate: g, clock: cfg.Clock, store: cfg.Store, retention: cfg.Retention, topics: cfg.Topics, groups: cfg.Groups,
		transactions: cfg.Transactions, purger: cfg.Purger, figures: cfg.Figures, reregister: cfg.Reregister,
	}
}

// Settings returns the settings that are in force, as a config file without secrets.
func (a *BrokerAdmin) Settings(c *Caller) (text string, version body.DataVersion, err error) {
	if err := a.admitAnyUser(c); err != nil {
		return "", version, err
	}
	now := a.settings.Get()
	return now.Text(), now.Version, nil
}

// ChangeSettings takes lines of a config file. Unlike on Java, they may name only the
// keys that conf marks as remote, are taken whole or not at all, and are in force when
// this returns.
//
// unsaved says why the change will be lost at the next start. That refuses nothing: a
// full disk is just when an operator needs to close a broker to sends, or to shorten retention.
func (a *BrokerAdmin) ChangeSettings(c *Caller, lines []byte) (unsaved, err error) {
	if err := a.admitToManage(c); err != nil {
		return nil, err
	}
	a.changing.Lock()
	defer a.changing.Unlock()
	log := a.log.With("peer", c.Addr())
	next, change, err := a.settings.Get().Changed(lines)
	if err == nil && len(change) > 0 {
		err = a.putInForce(next)
	}
	if err != nil {
		log.Warn("refused a change of settings", "cause", err)
		if errors.Is(err, conf.ErrForbidden) {
			err = protocol.Errorf(protocol.NoPermission, "%v", err)
		}
		return nil, err
	}
	if len(change) == 0 {
		return nil, nil
	}
	log.Info("changed settings", "change", change.String())
	if next.ConfigFile == "" {
		unsaved = errors.New("the broker was started without a config file")
	} else {
		unsaved = change.Save(next.ConfigFile)
	}
	if unsaved != nil {
		log.Warn("a change of settings will be lost at the next start", "cause", unsaved)
	}
	return unsaved, nil
}

// putInForce has changed nothing if it fails.
func (a *BrokerAdmin) putInForce(next *conf.Broker) (err error) {
	old, newTemplate := a.settings.Get(), false
	if next.AutoCreateTopicEnable != old.AutoCreateTopicEnable {
		if newTemplate, err = a.topics.SetAutoCreate(next); err != nil {
			return fmt.Errorf("autoCreateTopicEnable needs the topic TBW102: %w", err)
		}
	}
	a.settings.Replace(next, old.Version.Next(a.clock.Now()))

	// Those that keep a copy of a setting are told here.
	a.topics.AllowMixed(next.EnableMixedMessageType)
	a.groups.SetAutoCreate(next.AutoCreateSubscriptionGroup)
	if next.TransactionCheckInterval != old.TransactionCheckInterval {
		a.transactions.Retime()
	}
	a.reregister(old, a.settings.Get(), newTemplate)
	return nil
}

// RuntimeInfo returns the broker's figures by name.
func (a *BrokerAdmin) RuntimeInfo(c *Caller) (map[string]string, error) {
	if err := a.admitAnyUser(c); err != nil {
		return nil, err
	}
	return a.figures.RuntimeInfo(), nil
}

// Statistic returns one statistic of a topic, a group or the broker.
func (a *BrokerAdmin) Statistic(c *Caller, name, key string) (*body.Statistic, error) {
	if err := a.admitToView(c, a.theCluster()); err != nil {
		return nil, err
	}
	return a.figures.Statistic(name, key)
}

// DeleteExpiredLog has retention run now, whatever the hour.
func (a *BrokerAdmin) DeleteExpiredLog(c *Caller) error {
	if err := a.admitToManage(c); err != nil {
		return err
	}
	a.log.Info("asked to delete expired log files", "peer", c.Addr())
	a.retention.DeleteExpired()
	return nil
}

// DeleteExpiredQueues deletes the queues whose messages have all expired.
func (a *BrokerAdmin) DeleteExpiredQueues(c *Caller) error {
	if err := a.admitToManage(c); err != nil {
		return err
	}
	deleted, err := a.purger.ExpiredQueues(a.topics.IsSystem)
	a.log.Info("asked to delete expired queues", "deleted", deleted, "peer", c.Addr())
	return err
}

// DeleteUnusedQueues deletes the queues of topics that are not in the table. It leaves
// those of light message queues, which never are.
func (a *BrokerAdmin) DeleteUnusedQueues(c *Caller) (err error) {
	if err := a.admitToManage(c); err != nil {
		return err
	}
	last := ""
	for _, queue := range a.store.Queues() {
		if queue.Topic == last || strings.HasPrefix(queue.Topic, "%LMQ%") {
			continue
		}
		last = queue.Topic
		err = errors.Join(err, a.topics.WhileUnused(queue.Topic, func() error {
			a.log.Info("deleting the queues of a topic that no longer exists", "topic", queue.Topic, "peer", c.Addr())
			return a.purger.Topics([]string{queue.Topic})
		}))
	}
	return err
}
