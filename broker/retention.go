package broker

import (
	"context"
	"errors"

	"github.com/goddard-mq/goddard/broker/internal/retention"
	"github.com/goddard-mq/goddard/store/vfs"
)

func (b *Broker) openRetention(fs vfs.FS) {
	b.retention = retention.New(retention.Config{
		FS: fs, Store: b.store, Log: b.log, Settings: b.liveConf, WaitDurable: b.appender.WaitDurable,
		FirstUnread: b.firstUnread, SaveOffsets: b.offsets.Flush,
		// Pops come last, as they stop taking what the others let go.
		Pending: []retention.PendingWork{
			{Name: "delayed messages", OldestNeeded: b.delays.OldestNeeded, CopyForward: b.carryDelays},
			{Name: "half messages", OldestNeeded: b.transactions.OldestNeeded, CopyForward: b.transactions.CopyForward},
			{Name: "timer messages", OldestNeeded: b.timers.OldestNeeded, CopyForward: b.timers.CopyForward},
			{Name: "unacknowledged pops", OldestNeeded: b.popsNeed, CopyForward: b.carryPops},
		},
	})
}

func (b *Broker) carryDelays(ctx context.Context, below int64) (int64, error) {
	if !b.cfg.TimerWheelEnable {
		return 0, errors.New("timerWheelEnable is off, so they cannot become timer messages")
	}
	return b.delays.CopyForward(ctx, below, b.timers.ParkFor)
}

func (b *Broker) popsNeed(ctx context.Context, below int64) (int64, error) {
	return b.pops.OldestNeeded(ctx, below, b.role() == master, b.timers.Waiting)
}

func (b *Broker) carryPops(ctx context.Context, below int64) (int64, error) {
	return b.pops.CopyForward(ctx, below, b.timers.Waiting)
}

// unwritable says why the store takes no sends, or is nil.
func (b *Broker) unwritable() error {
	if err := b.store.Err(); err != nil {
		return err
	}
	return b.retention.Refusal()
}
