package broker

// The periodic tasks that run in every role.

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/rate"
)

func (b *Broker) startTasks() {
	ctx, cancel := context.WithCancel(context.Background())
	b.stopTasks = cancel
	every := func(interval time.Duration, task func()) {
		b.tasks.Go(func() {
			for tick := time.Tick(interval); ; task() {
				select {
				case <-ctx.Done():
					return
				case <-tick:
				}
			}
		})
	}
	every(b.cfg.FlushConsumerOffsetInterval, func() {
		if err := b.saveOffsets(); err != nil {
			b.log.Error("cannot save consumer offsets", "error", err)
		}
		if err := b.pops.Flush(); err != nil {
			b.log.Error("cannot save the state of pops", "error", err)
		}
	})
	b.tasks.Go(func() { b.retention.Run(ctx) })
	b.tasks.Go(func() { b.granter.Run(ctx) })
	if b.health != nil {
		b.tasks.Go(func() { b.health.Run(ctx) })
	}
	b.reporter.Sample()
	every(time.Second, b.reporter.Sample)
	if b.accounts != nil {
		every(acl.ReloadInterval, b.accounts.Reload)
	}
	every(rate.Interval, func() {
		b.clients.Expire(b.live.Get().ChannelExpiredTimeout)
		b.locks.Sweep()
	})
}

// unfit says why a broker should not be elected, or returns nil.
func (b *Broker) unfit() error { return cmp.Or(b.store.Err(), b.retention.Refusal(), b.health.Err()) }

// broken is unfit, but for a disk that is only crowded.
func (b *Broker) broken() error { return cmp.Or(b.store.Err(), b.health.Err()) }

func (b *Broker) saveOffsets() error { return errors.Join(b.offsets.Flush(), b.progress.Flush()) }
