// Package core is what a broker does, as typed operations: produce, consume and
// administer. It knows neither frames nor connections. A front end, such as package
// remotingapi, decodes a request, says who made it, calls one operation and encodes the result.
//
// Every operation for a client takes a [Caller], and begins by checking the caller's rights and
// the broker's role. What it stores or serves is counted here too, so each front end gets
// the same checks and the same figures.
//
// An error that is, or wraps, a *protocol.Error gives its reason as one of RocketMQ's
// response codes. Any other error is the broker's own failure.
//
// No operation waits for a client. Those that can be held, as a long poll is, return at
// once and call a [Waker] later. Those that may wait for the disk, a slave or a name
// server do so on the caller's goroutine, unless they say otherwise.
package core

import (
	"log/slog"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/delay"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/lag"
	"github.com/goddard-mq/goddard/broker/internal/locks"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/modes"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/purge"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/reader"
	"github.com/goddard-mq/goddard/broker/internal/retention"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/stats"
	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/internal/downgrade"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store"
)

// Role is what operations need of the role machine.
type Role interface {
	IsMaster() bool
	// IsFenced reports whether a master may have been replaced, and cannot find out.
	IsFenced() bool
}

// NameServers is what operations need of the name servers.
type NameServers interface {
	// Route returns nil if no name server knows the topic.
	Route(topic string) *body.Route
}

// Config is the parts on which the operations work.
type Config struct {
	Log      *slog.Logger
	Clock    *clock.Clock
	Settings *settings.Live

	Store     *store.Store
	Appender  *appender.Appender
	Reader    *reader.Reader
	Retention *retention.Cleaner

	Topics    *topics.Table
	OwnTopics *topics.Provider
	Groups    *groups.Table
	Modes     *modes.Table
	Offsets   *offsets.Table
	Progress  *progress.Table
	Lag       *lag.Calculator
	Purger    *purge.Purger
	Deletions *mirror.Deletions
	Changes   *changes.Log

	Clients   *clients.Table
	Locks     *locks.Table
	Granter   *locks.Granter
	HeldPulls *waiters.Pulls
	HeldPops  *waiters.Pops

	Delays       *delay.Levels
	Timers       *timer.Timers
	Transactions *txn.Transactions
	Pops         *pop.Pops

	Meters   *rate.Meters
	Counters *stats.Counters
	Figures  Figures
	// Downgrade, unless nil, hears when a store from 4.x is used for a feature of 5.x.
	Downgrade *downgrade.Watch

	// Each of these is nil while that version of access control is off.
	Accounts *acl.Accounts
	Users    *acl.Users

	Role        Role
	Replication Replication
	NameServers NameServers
	// Reregister tells the name servers what a change of settings means to them.
	Reregister func(old, next *settings.Snapshot, topicsChanged bool)
}

// Core is the operations, by family. Each family holds only the parts that it works on.
type Core struct {
	Producer *Producer

	Consumer *Consumer
	Popper   *Popper
	Members  *Members

	TopicAdmin  *TopicAdmin
	GroupAdmin  *GroupAdmin
	Messages    *Messages
	BrokerAdmin *BrokerAdmin
	AccessAdmin *AccessAdmin
	Replicas    *Replicas
}

// New returns the operations.
func New(cfg Config) Core {
	g := gate{log: cfg.Log, settings: cfg.Settings, role: cfg.Role, reader: cfg.Reader}
	r := newRetries(cfg)
	return Core{
		Producer: newProducer(cfg, g, r), Consumer: newConsumer(cfg, g, r), Popper: newPopper(cfg, g), Members: newMembers(cfg, g),
		TopicAdmin: newTopicAdmin(cfg, g), GroupAdmin: newGroupAdmin(cfg, g), Messages: newMessages(cfg, g),
		BrokerAdmin: newBrokerAdmin(cfg, g), AccessAdmin: newAccessAdmin(cfg, g), Replicas: newReplicas(cfg, g),
	}
}
