// Package retention decides when the log's old segments go, and when a disk is
// too full for sends.
//
// Java deletes a segment whatever waits in it. Here each kind of pending work is asked
// first. On a master it copies what it still needs to the log's end, so that one record
// does not keep all that came after it.
package retention

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/longlock"
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	// firstRound is Java's, and an operator's time to notice a wrong setting.
	firstRound = time.Minute
	// requestedRounds is for how many rounds an operator's request holds, as in Java.
	requestedRounds = 20
	// workTimeout is how long one call to a PendingWork may take.
	workTimeout = 5 * time.Minute
	// warnInterval spaces warnings about a state that lasts.
	warnInterval = 10 * time.Minute
)

// PendingWork is a kind of record that must outlive its segment, such as timer messages.
type PendingWork struct {
	Name string
	// OldestNeeded returns the log offset of the oldest record that it needs, if that is before below.
	OldestNeeded func(ctx context.Context, below int64) (int64, error)
	// CopyForward appends what frees it of its records before below, and returns those bytes.
	CopyForward func(ctx context.Context, below int64) (int64, error)
}

// Config is what a Cleaner works with.
type Config struct {
	FS       vfs.FS
	Store    *store.Store
	Log      *slog.Logger
	Settings func() *conf.Broker
	// Pending is asked in order, each kind about what the earlier ones leave.
	Pending []PendingWork
	// WaitDurable waits until all that has been appended is durable.
	WaitDurable func() error
	// FirstUnread returns the log offset of the oldest message that someone has yet
	// to read, if that is before below, and a clause that says who.
	FirstUnread func(below int64) (offset int64, who string, err error)
	// SaveOffsets makes what groups have committed durable.
	SaveOffsets func() error
}

// Cleaner runs retention for one store.
type Cleaner struct {
	cfg       Config
	refusal   atomic.Pointer[error]
	requested atomic.Int32
	wake      chan struct{}

	copying longlock.Mutex  // held while records are copied forward
	master  context.Context // of AllowCopyForward, or nil

	// These belong to Run.
	budget   copyBudget
	reserved bool // the reserve file is there
	warnedAt time.Time
	unreadBy string // who keeps the oldest segment from going early, at levelForce
}

// New returns a Cleaner that does nothing until Run.
func New(cfg Config) *Cleaner { return &Cleaner{cfg: cfg, wake: make(chan struct{}, 1)} }

// Refusal says why a disk is too full for sends, or is nil. It is one atomic load.
func (c *Cleaner) Refusal() error {
	if err := c.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

// DeleteExpired has expired segments deleted now, whatever the hour. It does not wait.
func (c *Cleaner) DeleteExpired() {
	c.requested.Store(requestedRounds)
	wakeup.Send(c.wake)
}

// Run works until ctx ends, in any role.
func (c *Cleaner) Run(ctx context.Context) {
	timer := time.NewTimer(firstRound)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
		case <-timer.C:
		}
		timer.Reset(c.cfg.Settings().CleanResourceInterval)
		if err := c.round(ctx); err != nil && ctx.Err() == nil && time.Since(c.warnedAt) >= warnInterval {
			c.cfg.Log.Warn("old segments of the log cannot be deleted yet", "cause", err)
			c.warnedAt = time.Now()
		}
		c.keepReserve()
	}
}

// AllowCopyForward lets pending work append until ctx ends, and returns when it has stopped.
func (c *Cleaner) AllowCopyForward(ctx context.Context) error {
	allow := func(master context.Context) {
		c.copying.Lock()
		defer c.copying.Unlock()
		c.master = master
	}
	allow(ctx)
	<-ctx.Done()
	allow(nil)
	return nil
}

func (c *Cleaner) round(ctx context.Context) error {
	cfg, now := c.cfg.Settings(), time.Now()
	level, measureErr := c.measure(cfg)
	requested := c.requested.Load() > 0
	if requested {
		c.requested.Add(-1) // only Run lowers it
	}
	start := c.cfg.Store.Marks().Start
	target, err := start, error(nil)
	if requested || level >= levelExpire || cfg.DeletesAt(now) {
		target, err = c.cfg.Store.Expired(now.Add(-cfg.FileReservedTime), cfg.DeleteFileBatchMax)
	}
	if level < levelForce {
		c.unreadBy = ""
	} else if target == start && cfg.EarlyCleaning != conf.CleanNone {
		return c.force(ctx, cfg)
	}
	err = errors.Join(measureErr, err, c.deleteBefore(ctx, target))
	if moved := c.cfg.Store.Marks().Start; moved > start {
		c.cfg.Log.Info("deleted expired segments of the log", "bytes", moved-start, "logStart", moved)
		_, _ = c.measure(cfg) // the next round reports a failure
	}
	return err
}

// force deletes segments that have not expired, and unlike Java no more than it must.
// Unless cleanFileForciblyEnable is true, it stops at the first unread message.
func (c *Cleaner) force(ctx context.Context, cfg *conf.Broker) error {
	unread, who := c.cfg.Store.End(), ""
	if cfg.EarlyCleaning == conf.CleanRead {
		var err error
		if unread, who, err = c.cfg.FirstUnread(unread); err != nil {
			return fmt.Errorf("find what groups have read: %w", err)
		}
		// After a crash a group should not resume in what has gone. But a full disk has
		// room for the offsets only after a deletion, so then they are saved second.
		if err := c.cfg.SaveOffsets(); err != nil {
			defer func() { _ = c.cfg.SaveOffsets() }() // the periodic save reports a failure
		}
	}
	c.unreadBy = ""
	for range cfg.DeleteFileBatchMax {
		start := c.cfg.Store.Marks().Start
		target, err := c.cfg.Store.Expired(time.Now().AddDate(100, 0, 0), 1)
		if err == nil && target > unread {
			c.unreadBy = who
			_, err = c.measure(cfg) // so that a refusal says who
			return errors.Join(fmt.Errorf("a disk is past diskSpaceCleanForciblyRatio, but %s", who), err)
		}
		err = errors.Join(err, c.deleteBefore(ctx, target))
		if err != nil || c.cfg.Store.Marks().Start == start {
			return err
		}
		c.cfg.Log.Warn("deleted a segment of the log before its time, as a disk is past diskSpaceCleanForciblyRatio", "logStart", target)
		if level, err := c.measure(cfg); level < levelForce {
			return err
		}
	}
	return nil
}

// deleteBefore copies forward one segment's records at a time, so that it needs little room.
func (c *Cleaner) deleteBefore(ctx context.Context, target int64) error {
	size := c.cfg.Settings().MappedFileSizeCommitLog
	copied := map[*PendingWork]int64{} // below which offset, so that nothing is tried twice
	for {
		free, blocker, err := c.free(ctx, target)
		if err == nil && free > c.cfg.Store.Marks().Start {
			err = c.cfg.WaitDurable() // what took the place of a record must outlast it
		}
		if err == nil {
			err = c.cfg.Store.Expire(free)
		}
		if err != nil || blocker == nil {
			return err
		}
		if copied[blocker] < free+size {
			copied[blocker] = free + size
			if err = c.copyForward(blocker, free+size); err == nil {
				continue
			}
		}
		return errors.Join(fmt.Errorf("%s still need the segment at log offset %d", blocker.Name, free), err)
	}
}

// free returns how much of the log before target nobody needs, and who needs the next segment.
func (c *Cleaner) free(ctx context.Context, target int64) (free int64, blocker *PendingWork, err error) {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	start, size := c.cfg.Store.Marks().Start, c.cfg.Settings().MappedFileSizeCommitLog
	for i := range c.cfg.Pending {
		work := &c.cfg.Pending[i]
		need, err := work.OldestNeeded(ctx, target)
		if err != nil {
			return start, nil, fmt.Errorf("find what %s need: %w", work.Name, err)
		}
		need = max(start, need-need%size)
		if need < target {
			target, blocker = need, work
		}
	}
	return target, blocker, nil
}

func (c *Cleaner) copyForward(work *PendingWork, below int64) error {
	c.copying.Lock()
	defer c.copying.Unlock()
	if c.master == nil {
		return errors.New("only a master copies them forward")
	}
	if !c.budget.allows(c.cfg.Store.Marks()) {
		return errors.New("the log is mostly such records, so copying them forward again would free nothing")
	}
	ctx, cancel := context.WithTimeout(c.master, workTimeout)
	defer cancel()
	reserveErr := c.spendReserve()
	bytes, err := work.CopyForward(ctx, below)
	if err != nil {
		err = errors.Join(err, reserveErr)
	}
	c.budget.spend(bytes)
	if bytes > 0 {
		c.cfg.Log.Info("copied pending records out of a segment that is to be deleted", "kind", work.Name, "bytes", bytes)
	}
	return errors.Join(err, c.cfg.WaitDurable())
}

// A copyBudget keeps a log that is full of pending records from being copied round
// and round. It allows the log's length each hour, and as much as others append.
type copyBudget struct {
	left    int64
	written int64 // the log's end, had nobody else appended since
	renewed time.Time
}

func (b *copyBudget) allows(m store.Marks) bool {
	length := m.Written - m.Start
	b.left, b.written = min(b.left+max(0, m.Written-b.written), length), m.Written
	if time.Since(b.renewed) >= time.Hour {
		b.left, b.renewed = length, time.Now()
	}
	return b.left > 0
}

func (b *copyBudget) spend(bytes int64) { b.left, b.written = b.left-bytes, b.written+bytes }
