// Package retention decides when the log's old segments go, and when a disk is
// too full for sends.
//
// Java deletes a segment whatever waits in it. Here each kind of pending work is
// a Holder, which is asked first. On a master it copies what it still needs to
// the log's end, so that one record does not keep all that came after it.
package retention

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	// firstRound is Java's, and an operator's time to notice a wrong setting.
	firstRound = time.Minute
	// askedRounds is for how many rounds an operator's request holds, as in Java.
	askedRounds = 20
	// patience is how long a holder may take.
	patience = 5 * time.Minute
	// complainEvery spaces warnings about a state that lasts.
	complainEvery = 10 * time.Minute
)

// A Holder is a kind of pending work.
type Holder struct {
	Name string
	// Need returns the log offset of the oldest record that it needs, if that is before below.
	Need func(ctx context.Context, below int64) (int64, error)
	// Carry appends what frees it of its records before below, and returns those bytes.
	Carry func(ctx context.Context, below int64) (int64, error)
}

// Config is what a Keeper works with.
type Config struct {
	FS       vfs.FS
	Store    *store.Store
	Log      *slog.Logger
	Settings func() *conf.Broker
	// Holders are asked in order, each about what the earlier ones leave.
	Holders []Holder
	// WaitDurable waits until all that has been appended is durable.
	WaitDurable func() error
	// FirstUnread returns the log offset of the oldest message that someone has yet
	// to read, if that is before below, and a clause that says who.
	FirstUnread func(below int64) (offset int64, who string, err error)
	// SaveOffsets makes what groups have committed durable.
	SaveOffsets func() error
}

// Keeper runs retention for one store.
type Keeper struct {
	cfg     Config
	refusal atomic.Pointer[error]
	asked   atomic.Int32
	wake    chan struct{}

	dutyMu sync.Mutex // held while records are carried
	duty   context.Context

	// These belong to Run.
	budget     budget
	reserved   bool // the reserve file is there
	complained time.Time
	unreadBy   string // who keeps the oldest segment from going early, on a crowded disk
}

// New returns a Keeper that does nothing until Run.
func New(cfg Config) *Keeper { return &Keeper{cfg: cfg, wake: make(chan struct{}, 1)} }

// Refusal says why a disk is too full for sends, or is nil. It is one atomic load.
func (k *Keeper) Refusal() error {
	if err := k.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

// DeleteExpired has expired segments deleted now, whatever the hour. It does not wait.
func (k *Keeper) DeleteExpired() {
	k.asked.Store(askedRounds)
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// Run works until ctx ends, in any role.
func (k *Keeper) Run(ctx context.Context) {
	timer := time.NewTimer(firstRound)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.wake:
		case <-timer.C:
		}
		timer.Reset(k.cfg.Settings().CleanResourceInterval)
		if err := k.round(ctx); err != nil && ctx.Err() == nil && time.Since(k.complained) >= complainEvery {
			k.cfg.Log.Warn("old segments of the log cannot be deleted yet", "cause", err)
			k.complained = time.Now()
		}
		k.keepReserve()
	}
}

// AllowCarrying lets holders append until ctx ends, and returns when they have stopped.
func (k *Keeper) AllowCarrying(ctx context.Context) error {
	allow := func(duty context.Context) {
		k.dutyMu.Lock()
		defer k.dutyMu.Unlock()
		k.duty = duty
	}
	allow(ctx)
	<-ctx.Done()
	allow(nil)
	return nil
}

func (k *Keeper) round(ctx context.Context) error {
	cfg, now := k.cfg.Settings(), time.Now()
	level, measureErr := k.measure(cfg)
	asked := k.asked.Load() > 0 && k.asked.Add(-1) >= 0
	start := k.cfg.Store.Marks().Start
	target, err := start, error(nil)
	if asked || level >= tight || cfg.DeletesAt(now) {
		target, err = k.cfg.Store.Expired(now.Add(-cfg.FileReservedTime), cfg.DeleteFileBatchMax)
	}
	if level < crowded {
		k.unreadBy = ""
	} else if target == start && cfg.EarlyCleaning != conf.CleanNone {
		return k.force(ctx, cfg)
	}
	err = errors.Join(measureErr, err, k.deleteBefore(ctx, target))
	if moved := k.cfg.Store.Marks().Start; moved > start {
		k.cfg.Log.Info("deleted expired segments of the log", "bytes", moved-start, "logStart", moved)
		_, _ = k.measure(cfg) // the next round reports a failure
	}
	return err
}

// force deletes segments that have not expired, and unlike Java no more than it must.
// Unless cleanFileForciblyEnable is true, it stops at the first unread message.
func (k *Keeper) force(ctx context.Context, cfg *conf.Broker) error {
	unread, who := k.cfg.Store.End(), ""
	if cfg.EarlyCleaning == conf.CleanRead {
		var err error
		if unread, who, err = k.cfg.FirstUnread(unread); err != nil {
			return fmt.Errorf("find what groups have read: %w", err)
		}
		// After a crash a group should not resume in what has gone. But a full disk has
		// room for the offsets only after a deletion, so then they are saved second.
		if k.cfg.SaveOffsets() != nil {
			defer func() { _ = k.cfg.SaveOffsets() }() // the periodic save reports a failure
		}
	}
	k.unreadBy = ""
	for range cfg.DeleteFileBatchMax {
		start := k.cfg.Store.Marks().Start
		target, err := k.cfg.Store.Expired(time.Now().AddDate(100, 0, 0), 1)
		if err == nil && target > unread {
			k.unreadBy = who
			_, err = k.measure(cfg) // so that a refusal says who
			return errors.Join(fmt.Errorf("a disk is past diskSpaceCleanForciblyRatio, but %s", who), err)
		}
		if err = errors.Join(err, k.deleteBefore(ctx, target)); err != nil || k.cfg.Store.Marks().Start == start {
			return err
		}
		k.cfg.Log.Warn("deleted a segment of the log before its time, as a disk is past diskSpaceCleanForciblyRatio", "logStart", target)
		if level, err := k.measure(cfg); level < crowded {
			return err
		}
	}
	return nil
}

// deleteBefore carries one segment's records at a time, so that it needs little room.
func (k *Keeper) deleteBefore(ctx context.Context, target int64) error {
	size := k.cfg.Settings().MappedFileSizeCommitLog
	for carried := map[*Holder]int64{}; ; {
		free, holder, err := k.free(ctx, target)
		if err == nil && free > k.cfg.Store.Marks().Start {
			err = k.cfg.WaitDurable() // what took the place of a record must outlast it
		}
		if err == nil {
			err = k.cfg.Store.Expire(free)
		}
		if err != nil || holder == nil {
			return err
		}
		if carried[holder] < free+size {
			carried[holder] = free + size
			if err = k.carry(holder, free+size); err == nil {
				continue
			}
		}
		return errors.Join(fmt.Errorf("%s still need the segment at log offset %d", holder.Name, free), err)
	}
}

// free returns how much of the log before target nobody needs, and who needs the next segment.
func (k *Keeper) free(ctx context.Context, target int64) (free int64, holder *Holder, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	start, size := k.cfg.Store.Marks().Start, k.cfg.Settings().MappedFileSizeCommitLog
	for i := range k.cfg.Holders {
		h := &k.cfg.Holders[i]
		need, err := h.Need(ctx, target)
		if err != nil {
			return start, nil, fmt.Errorf("find what %s need: %w", h.Name, err)
		}
		if need = max(start, need-need%size); need < target {
			target, holder = need, h
		}
	}
	return target, holder, nil
}

func (k *Keeper) carry(h *Holder, below int64) error {
	k.dutyMu.Lock()
	defer k.dutyMu.Unlock()
	if k.duty == nil {
		return errors.New("only a master copies them forward")
	}
	if !k.budget.allows(k.cfg.Store.Marks()) {
		return errors.New("the log is mostly such records, so copying them forward again would free nothing")
	}
	ctx, cancel := context.WithTimeout(k.duty, patience)
	defer cancel()
	reserveErr := k.spendReserve()
	bytes, err := h.Carry(ctx, below)
	if err != nil {
		err = errors.Join(err, reserveErr)
	}
	if k.budget.spend(bytes); bytes > 0 {
		k.cfg.Log.Info("copied pending records out of a segment that is to be deleted", "kind", h.Name, "bytes", bytes)
	}
	return errors.Join(err, k.cfg.WaitDurable())
}

// A budget keeps a log that is full of pending records from being copied round
// and round. It allows the log's length each hour, and as much as others append.
type budget struct {
	left    int64
	written int64 // the log's end, had nobody else appended since
	renewed time.Time
}

func (b *budget) allows(m store.Marks) bool {
	length := m.Written - m.Start
	b.left, b.written = min(b.left+max(0, m.Written-b.written), length), m.Written
	if time.Since(b.renewed) >= time.Hour {
		b.left, b.renewed = length, time.Now()
	}
	return b.left > 0
}

func (b *budget) spend(bytes int64) { b.left, b.written = b.left-bytes, b.written+bytes }
