// Package stats owns what a broker counts, and all the ways in which that is read:
// the metrics of the HTTP port, and the figures that RocketMQ's tools ask for.
//
// The send and pull paths add to [Counters] and to meters once for each batch or pull,
// and allocate nothing. A [Reporter] reads those, and the state of the other parts.
package stats

import (
	"log/slog"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/delay"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/lag"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/quorum"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/registrar"
	"github.com/goddard-mq/goddard/broker/internal/retention"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
)

// Config is what a Reporter reads.
type Config struct {
	Log      *slog.Logger
	Clock    *clock.Clock
	Settings *settings.Live
	Counters *Counters
	Meters   *rate.Meters
	Skips    *skips.Counter

	Store     *store.Store
	Retention *retention.Cleaner
	Topics    *topics.Table
	Groups    *groups.Table
	Clients   *clients.Table
	Lag       *lag.Calculator
	HeldPulls *waiters.Pulls
	HeldPops  *waiters.Pops

	Delays       *delay.Levels
	Timers       *timer.Timers
	Transactions *txn.Transactions
	Pops         *pop.Pops

	Registrar   *registrar.Registrar
	IsMaster    func() bool
	Replication func() body.HAStatus
	// DLedger returns nil unless the broker is a member of such a group.
	DLedger func() *quorum.Report
	// Load returns the state of the clients' connections.
	Load func() remoting.Load
}

// A Reporter turns the broker's counts and state into figures.
type Reporter struct {
	cfg     Config
	samples int // it belongs to Sample
}

// NewReporter returns a Reporter.
func NewReporter(cfg Config) *Reporter { return &Reporter{cfg: cfg} }

// Sample notes the totals from which rates follow. It is to be called each second.
func (rep *Reporter) Sample() {
	c, meters, now := rep.cfg.Counters, rep.cfg.Meters, time.Now()
	puts, usersPuts := meters.Total(rate.Puts()...)
	gets, usersGets := meters.Total(rate.Gets()...)
	total := func(kind rate.Kind) int64 {
		all, _ := meters.Total(kind)
		return all.Count
	}
	copied, _ := rep.cfg.Store.Copied()
	c.recent.puts.Sample(now, puts.Count+copied)
	c.recent.found.Sample(now, gets.Times)
	c.recent.missed.Sample(now, c.emptyReads.Load())
	c.recent.transferred.Sample(now, gets.Count)
	c.recent.usersPuts.Sample(now, usersPuts.Count)
	c.recent.usersGets.Sample(now, usersGets.Count)
	c.recent.timersIn.Sample(now, total(rate.TimersIn))
	c.recent.timersOut.Sample(now, total(rate.TimersOut))
	marks := rep.cfg.Store.Marks()
	c.mostUnseen.Store(max(c.mostUnseen.Load(), marks.Written-marks.Visible))

	every := func(period time.Duration) bool { return rep.samples > 0 && rep.samples%int(period/time.Second) == 0 }
	if every(rate.Interval) {
		meters.Sample()
		c.windows.puts.Sample(puts.Count)
		c.windows.gets.Sample(gets.Count)
		c.windows.usersPuts.Sample(usersPuts.Count)
		c.windows.usersGets.Sample(usersGets.Count)
		c.windows.checkpoints.Sample(total(rate.Checkpoints))
		c.windows.acks.Sample(total(rate.Acks))
	}
	if every(time.Minute) {
		c.putTimes.Sample()
	}
	if every(10 * time.Minute) {
		meters.Forget(rep.isGone)
	}
	rep.samples++
}

// isGone reports whether a meter's topic or group has been deleted, or never was.
func (rep *Reporter) isGone(key rate.Key) bool {
	if key.Topic == "" || key.Kind == rate.TopicsMade {
		return false
	}
	_, hasTopic := rep.cfg.Topics.Get(key.Topic)
	_, hasGroup := rep.cfg.Groups.Get(key.Group)
	return !hasTopic || (key.Group != "" && !hasGroup)
}
