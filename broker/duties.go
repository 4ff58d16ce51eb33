package broker

// Duties are the work that a master does unasked. Each resumes from stored state
// alone, so that it can start and stop with the broker's role.

import (
	"context"
	"errors"
	"sync"

	"github.com/goddard-mq/goddard/broker/internal/delay"
	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

type duties struct {
	delays       *delay.Levels
	timers       *timer.Timers
	transactions *txn.Transactions
}

func (b *Broker) openDuties(fs vfs.FS) (err error) {
	cfg := &b.cfg
	b.transactions = txn.New(txn.Config{
		Relay: b.relay, Offsets: b.offsets, Log: b.log, Host: b.live().storeHost,
		Store: b.store, Clock: b.wall, Meters: b.rates, Appender: b.appender, Reader: b.reader,
		Settings: b.liveConf,
		Producer: func(group string, topic []byte) func(*txn.Check) error {
			notify := b.clients.AnyProducer(group, topic)
			if notify == nil {
				return nil
			}
			return func(check *txn.Check) error { return notify(checkFrame(check, cfg.BrokerName)) }
		},
		EnsureTopic: func() error {
			_, err := b.ownTopic(groupTopic(message.AbandonedTopic, 1, false))
			return err
		},
	})
	if b.delays, err = delay.Open(delay.Config{
		FS: fs, Log: b.log, Root: cfg.StorePathRootDir, Store: b.store, Clock: b.wall, Appender: b.appender, Relay: b.relay, Delays: cfg.MessageDelayLevel,
	}); err != nil {
		return err
	}
	b.timers, err = timer.Open(timer.Config{
		FS: fs, Log: b.log, Root: cfg.StorePathRootDir, Store: b.store, Clock: b.wall, Meters: b.rates, Appender: b.appender, Relay: b.relay, Settings: cfg.Timers,
	})
	return err
}

// startDuties returns the function that stops them and saves their progress.
func (b *Broker) startDuties() (stop func() error) {
	return startAll(b.delays.Run, b.timers.Run, b.transactions.Run, b.pops.Run, b.retention.AllowCopyForward)
}

// reloadDuties is for a new role, and a log that was cut. None may be running.
func (b *Broker) reloadDuties(following, delivering bool) error {
	b.transactions.Reload()
	return errors.Join(b.delays.Reload(), b.timers.Reload(!delivering), b.pops.Reload(following))
}

func startAll(runs ...func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	failures := make([]error, len(runs))
	var all sync.WaitGroup
	for i, run := range runs {
		all.Go(func() { failures[i] = run(ctx) })
	}
	return func() error {
		cancel()
		all.Wait()
		return errors.Join(failures...)
	}
}

// grew tells those who wait for messages which queues have more. The store calls
// it, and only after an append.
func (b *Broker) grew(ends []store.QueueEnd) {
	b.polls.Grew(ends)
	if s := b.standby.Load(); s != nil {
		s.copied(ends)
	}
	for _, end := range ends {
		b.wayBack.Stored(end.Topic)
		switch end.Topic {
		case message.ScheduleTopic:
			b.delays.Grew()
		case message.TimerTopic:
			b.timers.Grew()
		}
	}
}

// divert parks a message that is not to be delivered yet.
func (b *Broker) divert(record *message.Record, asked asks) error {
	switch {
	case asked.badDelay:
		return protocol.Errorf(protocol.SystemError, "the property %s is not a whole number", message.PropDelayLevel)
	// Old clients leave the mark on a message that they send to their retry topic.
	case asked.half && (record.ReconsumeTimes <= 0 || asked.delayLevel <= 0):
		if b.live().RejectTransactionMessage {
			return protocol.Errorf(protocol.NoPermission, "rejectTransactionMessage closes this broker to transactional messages")
		}
		if asked.delayLevel > 0 || asked.hasTime {
			return illegal("a transactional message cannot be delayed")
		}
		return b.transactions.Park(record)
	case asked.delayLevel > 0:
		b.delays.Park(record, asked.delayLevel)
	case asked.timed() && !b.cfg.TimerWheelEnable:
		return errNoTimers()
	case asked.timed():
		return b.timers.Park(record)
	}
	return nil
}
