// Package timer owns messages that wait for a time of their own, and Java's three
// files that index them: timerlog/, timerwheel and config/timercheck.
//
// A message waits in the timer topic. Intake gives each a unit in the timer log,
// chained to the others of its slot of the wheel. Delivery relays a slot's
// messages once the slot is over. A message beyond the wheel's window rolls: it
// takes an earlier slot, from which it goes back to the timer topic.
//
// The files change only in a save, which syncs the commit log, the timer log, the
// wheel and the checkpoint in that order. So none points at anything that a power
// cut can take, and a crash only repeats what was delivered or rolled since the last save.
package timer

import (
	"context"
	"log/slog"
	"math"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/mailbox"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	retryInterval = time.Second
	// lookInterval is how soon a step of the clock is noticed.
	lookInterval = time.Second
	// recallInterval is the time between saves when there are recalls. Java, should it
	// start next, forgets one that has no unit if the message is overdue by then.
	recallInterval = 100 * time.Millisecond
	// blankSlots is the margin that Java keeps between its window and half of the wheel.
	blankSlots = 60
)

// Config is what Timers needs.
type Config struct {
	FS       vfs.FS
	Log      *slog.Logger
	Root     string // of the store
	Store    *store.Store
	Clock    *clock.Clock
	Meters   *rate.Meters
	Appender *appender.Appender
	Relay    *relay.Relay
	Settings conf.Timers
}

// Timers parks and delivers timer messages. All times are in milliseconds since
// the epoch, and a slot goes by the time at which it begins.
type Timers struct {
	settings conf.Timers
	fs       vfs.FS
	root     string
	log      *slog.Logger
	store    *store.Store
	clock    *clock.Clock
	meters   *rate.Meters
	appender *appender.Appender
	relay    *relay.Relay

	step   int64 // the length of a slot
	window int64 // in slots
	grew   chan struct{}
	calls  mailbox.Mailbox
	census census

	published atomic.Pointer[published]
	offered   atomic.Pointer[Progress] // for Run to adopt
	shown     atomic.Int64             // a copy of next

	// The rest belongs to Run.
	units unitLog
	wheel wheel
	held  held
	// read is the first slot that may have something to deliver. Every such slot
	// is less than one turn of the wheel after saved.read, so no two share a place.
	read      int64
	next      int64 // the first offset of the topic that has not been taken in
	rolled    int64 // the offset after the last record that has rolled
	saved     checkpoint
	dirty     bool            // there is progress to save
	recall    bool            // some of it is a marker
	unused    bool            // the store has never had a timer, and no file is open
	following bool            // on a slave, which delivers nothing
	firing    *firing         // the slot at read, if a failure left it half delivered
	recalls   map[recall]bool // all that the wheel had when the rewind began
	rewinding bool            // slots are emptied into the topic, and nothing is taken in
	heeded    store.Step      // the last step that is known to need no rewind
}

// Open loads the timer files, and repairs what a crash left.
func Open(cfg Config) (*Timers, error) {
	settings := cfg.Settings
	t := &Timers{
		settings: settings, fs: cfg.FS, root: cfg.Root, log: cfg.Log,
		store: cfg.Store, clock: cfg.Clock, meters: cfg.Meters, appender: cfg.Appender, relay: cfg.Relay,
		step: settings.TimerPrecision.Milliseconds(), window: int64(settings.TimerRollWindowSlot),
		grew: make(chan struct{}, 1), calls: make(mailbox.Mailbox),
	}
	t.census.clock = cfg.Clock
	t.units = unitLog{fs: cfg.FS, dir: filepath.Join(cfg.Root, "timerlog"), fileSize: settings.MappedFileSizeTimerLog}
	t.wheel = wheel{fs: cfg.FS, path: filepath.Join(cfg.Root, "timerwheel"), step: t.step, places: javaPlaces}
	if settings.TimerWheelPlaces > 0 {
		t.wheel.places = settings.TimerWheelPlaces
	}
	t.wheel.crowds = &crowds{limit: int32(settings.TimerCongestNumEachSlot), counts: map[int64]int32{}}
	if widest := t.wheel.places/2 - blankSlots; t.window < 2 || t.window > widest {
		t.window = widest
	}
	t.window = min(t.window, math.MaxInt32/t.step) // a unit has 32 bits for its wait
	if err := t.load(); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// Grew says that the timer topic has more. It does not block.
func (t *Timers) Grew() {
	select {
	case t.grew <- struct{}{}:
	default:
	}
}

// Run takes messages in and, unless TimerStopDequeue is set, delivers them. When
// ctx ends it saves its progress and closes the files.
func (t *Timers) Run(ctx context.Context) error {
	defer t.close()
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	grew, savedAt := t.grew, time.Now()
	for {
		select {
		case <-ctx.Done():
			return t.save()
		case call := <-t.calls:
			call()
		case <-grew:
		case <-alarm.C:
		}
		err := t.work(ctx)
		if err == nil && t.dirty && !time.Now().Before(savedAt.Add(t.saveInterval())) {
			err = t.save()
			savedAt = time.Now()
		}
		grew = t.grew
		if err != nil {
			t.log.Error("timer messages are held up, and will be tried again", "error", err)
			grew = nil
			alarm.Reset(retryInterval)
			continue
		}
		// Slots end by the wall clock, which may be set while the alarm runs.
		wait := lookInterval
		slot, waiting := t.wheel.first()
		waiting = waiting && !t.settings.TimerStopDequeue && !t.following
		if waiting {
			wait = min(wait, time.UnixMilli(slot+t.step).Sub(t.clock.Now()))
		}
		if t.awaitsCopies() { // the topic's growth ends the wait
			wait = max(wait, retryInterval)
		}
		if t.dirty {
			wait = min(wait, time.Until(savedAt.Add(t.saveInterval())))
		}
		alarm.Stop()
		if waiting || t.dirty {
			alarm.Reset(wait)
		}
	}
}

func (t *Timers) saveInterval() time.Duration {
	if t.recall {
		return min(t.settings.TimerFlushInterval, recallInterval)
	}
	return t.settings.TimerFlushInterval
}

// work delivers at most one slot. Intake comes first, or the slot could miss a
// recall, or a message that has just rolled.
func (t *Timers) work(ctx context.Context) error {
	now := t.now()
	p := t.offered.Swap(nil)
	if p != nil {
		if err := t.adopt(ctx, p); err != nil {
			return err
		}
	}
	if t.following {
		return nil
	}
	if t.firing == nil && !t.rewinding {
		if err := t.intake(ctx, math.MaxInt64, nil); err != nil || ctx.Err() != nil {
			return err
		}
		if t.awaitsCopies() {
			return t.appender.WaitDurable()
		}
	}
	if t.settings.TimerStopDequeue || t.unused {
		return nil
	}
	if needed, err := t.needsRewind(); err != nil {
		return err
	} else if needed {
		return t.rewind(ctx)
	}
	if slot, waiting := t.wheel.first(); waiting && slot+t.step <= now {
		return t.deliver(slot)
	}
	return nil
}

// awaitsCopies reports whether records have rolled and are not back on the wheel. A copy
// cannot be read until it is synced, and a wheel that is behind would be past it by then.
func (t *Timers) awaitsCopies() bool {
	return t.next < t.rolled && t.next < t.store.Stored(queue())
}

func (t *Timers) slotOf(at int64) int64 { return at / t.step * t.step }

func (t *Timers) close() {
	t.units.close()
	t.wheel.close()
}
