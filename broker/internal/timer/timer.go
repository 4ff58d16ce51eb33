// Package timer owns messages that wait for a time of their own, and Java's three
// files that index them: timerlog/, timerwheel and config/timercheck.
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
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	retryInterval = time.Second
	// clockCheckInterval is how soon a step of the clock is noticed.
	clockCheckInterval = time.Second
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
	// ReviveTopic is where the checkpoints and acks of pops go.
	ReviveTopic string
}

// Timers parks timer messages, and delivers each when its time has come. All times are
// in milliseconds since the epoch.
//
// The messages themselves wait in queue 0 of the timer topic, in the order in which they
// were sent. Three files, all in Java's formats, index them by time:
//
//   - The timer log has a unit for each message. The unit points at the record, and at the
//     previous unit of the same slot, so that each slot is a chain.
//   - The wheel has a place for each slot, which points at the ends of its chain. A slot
//     lasts for timerPrecisionMs, and goes by the time at which it begins.
//   - The checkpoint says how far the topic has been enqueued, how far the timer log is on
//     the wheel, and which slot is the first that may not have been delivered.
//
// A message is parked once it is in the topic, and enqueued once it has its unit. When
// its slot is over, one of three things happens to it:
//
//   - It is delivered: appended to its own topic.
//   - It rolls. A message that is due beyond the wheel's window is given an earlier slot,
//     from which it is appended to the timer topic again, and so starts over.
//   - It is cancelled. A recall is a marker that travels like a message to the same slot,
//     and names the message's key.
//
// A unit can also be void, because its message has been copied forward: see void.go. For
// what happens when the wall clock is set, see clockstep.go. A slave delivers nothing, and
// follows its master's checkpoint: see follow.go and rolls.go. For an acting master see acting.go, and for
// a cut of the log, cut.go.
//
// Run's goroutine owns the wheel, and keeps these invariants:
//
//   - All that is visible in the topic is enqueued before a slot's delivery begins, so a
//     message meets every recall that was in time.
//   - Every waiting slot is less than one turn of the wheel after the saved checkpoint's,
//     so no two share a place.
//   - Units and slots reach the files in a save, which makes the commit log, the timer log,
//     the wheel and the checkpoint durable in that order. So no file points at anything
//     that a power cut can take.
//
// A crash leaves the last checkpoint, and perhaps a timer log and a wheel that are ahead
// of it. Open links those units again and enqueues the rest of the topic, so the only
// effect is to repeat what was delivered or rolled since the last save. If the files do
// not match each other, Open rebuilds them from the topic.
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

	reviveTopic string
	precision   int64 // the length of a slot
	window      int64 // in slots
	grew        chan struct{}
	calls       mailbox.Mailbox
	counts      topicCounts

	published     atomic.Pointer[published]
	publishedNext atomic.Int64             // a copy of next
	offered       atomic.Pointer[Progress] // for Run to adopt
	stood         atomic.Pointer[standIn]  // or nil

	// The rest belongs to Run.
	units         unitLog
	wheel         wheel
	scan          logScan
	read          int64 // the first slot that may have something to deliver
	passed        int64 // not 0 while read stays behind for pops: the first slot that may have anything else
	next          int64 // the first offset of the topic that has not been enqueued
	rolled        int64 // the offset after the last record that has rolled
	rolls         rolls
	saved         checkpoint
	dirty         bool            // there is progress to save
	unsavedRecall bool            // some of it is a marker
	unused        bool            // the store has never had a timer, and no file is open
	following     bool            // on a slave, which delivers nothing
	delivering    *slotDelivery   // the slot at read, if a failure left it half delivered
	recalls       map[recall]bool // all that the wheel had when the rewind began
	rewinding     bool            // slots are emptied into the topic, and nothing is enqueued
	overdue       map[int64]int64 // by waiting slot, the earliest that one of its units was due in, if that is another
	checkedStep   store.Step      // the last step of the clock that is known to need no rewind
}

// Open loads the timer files, and repairs what a crash left.
func Open(cfg Config) (*Timers, error) {
	settings := cfg.Settings
	t := &Timers{
		settings: settings, fs: cfg.FS, root: cfg.Root, log: cfg.Log,
		store: cfg.Store, clock: cfg.Clock, meters: cfg.Meters, appender: cfg.Appender, relay: cfg.Relay,
		precision: settings.TimerPrecision.Milliseconds(), window: int64(settings.TimerRollWindowSlot),
		grew: make(chan struct{}, 1), calls: make(mailbox.Mailbox), reviveTopic: cfg.ReviveTopic, overdue: map[int64]int64{},
	}
	t.counts.clock = cfg.Clock
	t.units = unitLog{fs: cfg.FS, dir: filepath.Join(cfg.Root, "timerlog"), fileSize: settings.MappedFileSizeTimerLog}
	t.wheel = wheel{fs: cfg.FS, path: filepath.Join(cfg.Root, "timerwheel"), precision: t.precision, places: javaPlaces}
	if settings.TimerWheelPlaces > 0 {
		t.wheel.places = settings.TimerWheelPlaces
	}
	t.wheel.counts = &slotCounts{limit: int32(settings.TimerCongestNumEachSlot), bySlot: map[int64]int32{}}
	if widest := t.wheel.places/2 - blankSlots; t.window < 2 || t.window > widest {
		t.window = widest
	}
	t.window = min(t.window, math.MaxInt32/t.precision) // a unit has 32 bits for its wait
	if err := t.load(); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// Grew says that the timer topic has more. It does not block.
func (t *Timers) Grew() {
	wakeup.Send(t.grew)
}

// Run enqueues messages and, unless TimerStopDequeue is set, delivers them. When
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
		wait := clockCheckInterval
		slot, waiting := t.wheel.first()
		waiting = waiting && !t.settings.TimerStopDequeue && !t.following
		if waiting {
			wait = min(wait, time.UnixMilli(slot+t.precision).Sub(t.clock.Now()))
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
	if t.unsavedRecall {
		return min(t.settings.TimerFlushInterval, recallInterval)
	}
	return t.settings.TimerFlushInterval
}

// work delivers at most one slot. It enqueues first, or the slot could miss a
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
	if t.delivering == nil && !t.rewinding {
		if err := t.enqueue(ctx, math.MaxInt64, nil); err != nil || ctx.Err() != nil {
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
	slot, waiting := t.wheel.first()
	switch {
	case !waiting || slot+t.precision > now:
		return nil
	case t.appender.Escapes():
		return t.deliver(slot, allButPops)
	}
	return t.deliver(slot, allUnits)
}

// awaitsCopies reports whether records have rolled and are not back on the wheel. A copy
// cannot be read until it is synced, and a wheel that is behind would be past it by then.
func (t *Timers) awaitsCopies() bool {
	return t.next < t.rolled && t.next < t.store.Stored(queue())
}

func (t *Timers) slotOf(at int64) int64 { return at / t.precision * t.precision }

func (t *Timers) close() {
	t.units.close()
	t.wheel.close()
}
