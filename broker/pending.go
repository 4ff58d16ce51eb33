package broker

// The parts that hold messages until later, and retention, which must keep what they hold.

import (
	"context"
	"errors"

	"github.com/goddard-mq/goddard/broker/internal/delay"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/retention"
	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/protocol/message"
)

func (b *Broker) openTimers() (err error) {
	b.timers, err = timer.Open(timer.Config{
		FS: b.fs, Log: b.log, Root: b.cfg.StorePathRootDir, Store: b.store, Clock: b.clock, Meters: b.meters, Appender: b.appender, Relay: b.relay,
		Settings: b.cfg.Timers, ReviveTopic: topics.RevivePrefix + b.cfg.BrokerClusterName,
	})
	return err
}

func (b *Broker) openDelays() (err error) {
	b.delays, err = delay.Open(delay.Config{
		FS: b.fs, Log: b.log, Root: b.cfg.StorePathRootDir, Store: b.store, Clock: b.clock, Appender: b.appender, Relay: b.relay,
		Delays: b.cfg.MessageDelayLevel,
	})
	return err
}

func (b *Broker) newTransactions() {
	ownTopics := b.ownTopics
	b.transactions = txn.New(txn.Config{
		Log: b.log, Store: b.store, Clock: b.clock, Meters: b.meters, Appender: b.appender, Reader: b.reader, Relay: b.relay, Offsets: b.offsets,
		Host: b.live.Get().StoreHost, Settings: b.live.Conf, Producer: b.clients.AnyProducer,
		EnsureTopic: func() error { return ownTopics.EnsureNamed(message.AbandonedTopic) },
	})
}

func (b *Broker) openPops() (err error) {
	b.pops, err = pop.Open(pop.Config{
		FS: b.fs, Log: b.log, Store: b.store, Clock: b.clock, Meters: b.meters, Appender: b.appender, Reader: b.reader, Relay: b.relay,
		Settings: &b.cfg, Host: b.live.Get().StoreHost, Topics: b.topics, Offsets: b.offsets, Progress: b.progress, Skips: b.skips, Waiters: b.heldPops,
		Wheel: b.timers.Waiting, Postpone: b.timers.ParkFor, HasGroup: b.groups.Has, EnsureTopic: b.ownTopics.EnsureNamed,
	})
	return err
}

func (b *Broker) newRetention() {
	delays, timers, pops, current, hasWheel := b.delays, b.timers, b.pops, &b.role, b.cfg.TimerWheelEnable
	copyDelays := func(ctx context.Context, below int64) (int64, error) {
		if !hasWheel {
			return 0, errors.New("timerWheelEnable is off, so they cannot become timer messages")
		}
		return delays.CopyForward(ctx, below, timers.ParkFor)
	}
	oldestPop := func(ctx context.Context, below int64) (int64, error) {
		return pops.OldestNeeded(ctx, below, current.IsMaster(), timers.Waiting)
	}
	copyPops := func(ctx context.Context, below int64) (int64, error) {
		return pops.CopyForward(ctx, below, timers.Waiting)
	}
	b.retention = retention.New(retention.Config{
		FS: b.fs, Store: b.store, Log: b.log, Settings: b.live.Conf, WaitDurable: b.appender.WaitDurable,
		FirstUnread: b.lag.FirstUnread, SaveOffsets: b.offsets.Flush,
		// Pops come last, as they stop taking what the others let go.
		Pending: []retention.PendingWork{
			{Name: "delayed messages", OldestNeeded: delays.OldestNeeded, CopyForward: copyDelays},
			{Name: "half messages", OldestNeeded: b.transactions.OldestNeeded, CopyForward: b.transactions.CopyForward},
			{Name: "timer messages", OldestNeeded: timers.OldestNeeded, CopyForward: timers.CopyForward},
			{Name: "unacknowledged pops", OldestNeeded: oldestPop, CopyForward: copyPops},
		},
	})
}
