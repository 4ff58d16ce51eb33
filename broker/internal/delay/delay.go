// Package delay owns messages with a delay level, and config/delayOffset.json.
//
// Each level has a queue of SCHEDULE_TOPIC_XXXX. All its messages wait equally
// long, so only the first is ever watched, and one offset is the level's whole
// state. A crash delivers again what was delivered since that was last saved.
package delay

import (
	"context"
	"log/slog"
	"maps"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/mailbox"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/internal/statefile"
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	saveInterval  = time.Second
	retryInterval = time.Second
	batchCount    = 256
)

// Config is what Levels needs.
type Config struct {
	FS       vfs.FS
	Log      *slog.Logger
	Root     string // of the store
	Store    *store.Store
	Clock    *clock.Clock
	Appender *appender.Appender
	Relay    *relay.Relay
	Delays   []time.Duration // of each level; there is at least one
}

// Levels delivers delayed messages.
type Levels struct {
	fs        vfs.FS
	path      string
	log       *slog.Logger
	store     *store.Store
	clock     *clock.Clock
	appender  *appender.Appender
	relay     *relay.Relay
	delays    []time.Duration
	grew      chan struct{}
	calls     mailbox.Mailbox
	published atomic.Pointer[map[int32]int64]   // a copy of next
	file      atomic.Pointer[body.DelayOffsets] // as it is on disk

	// These are by level, and belong to Run.
	next     map[int32]int64
	observed map[int32]observedEnd
}

// Open loads the saved progress.
func Open(cfg Config) (*Levels, error) {
	l := &Levels{
		fs: cfg.FS, path: filepath.Join(cfg.Root, "config", "delayOffset.json"), log: cfg.Log,
		store: cfg.Store, clock: cfg.Clock, appender: cfg.Appender, relay: cfg.Relay, delays: cfg.Delays,
		grew: make(chan struct{}, 1), calls: make(mailbox.Mailbox),
	}
	var file body.DelayOffsets
	if _, err := statefile.Load(l.fs, l.log, l.path, func(data []byte) error { return fastjson.Unmarshal(data, &file) }); err != nil {
		return nil, err
	}
	l.file.Store(&file)
	return l, l.Reload()
}

func queueOf(level int32) store.QueueID {
	return store.QueueID{Topic: message.ScheduleTopic, Queue: level - 1}
}

// Park makes a record wait at a level, or at the highest if it is beyond that.
func (l *Levels) Park(record *message.Record, level int32) {
	level = min(level, int32(len(l.delays)))
	record.Properties = record.Properties.
		Without(message.PropTimerDelaySec, message.PropTimerDelayMs, message.PropTimerDeliverMs). // a level beats a timer
		With(message.PropDelayLevel, strconv.Itoa(int(level)))
	relay.Park(record, queueOf(level))
	l.relay.BeginWait(record)
}

// Grew says that a message has been parked. It does not block.
func (l *Levels) Grew() {
	wakeup.Send(l.grew)
}

// Run delivers messages as they fall due, until ctx ends.
func (l *Levels) Run(ctx context.Context) error {
	// A shortened messageDelayLevel must not strand the messages of the levels it dropped.
	count := int32(len(l.delays))
	for _, queue := range l.store.QueuesOf(message.ScheduleTopic) {
		count = max(count, queue.Queue+1)
	}
	due := make([]time.Time, count) // when each level is next worth a look
	timer, saved := time.NewTimer(0), time.Now()
	defer timer.Stop()
	for {
		wake := time.Now().Add(time.Hour)
		for i := range count {
			// After kill -9, 4.x derives a missing entry without its due time, and delivers
			// it at once. The store reports a failure when it tries again.
			_ = l.store.WriteOut(queueOf(i + 1))
			if !due[i].After(time.Now()) {
				due[i] = l.deliver(i + 1)
			}
			if !due[i].IsZero() && due[i].Before(wake) {
				wake = due[i]
			}
		}
		l.publish()
		if !maps.Equal(l.next, l.Saved().Offsets) {
			if time.Since(saved) >= saveInterval {
				if err := l.save(); err != nil {
					l.log.Error("cannot save the progress of delayed messages", "error", err)
				}
				saved = time.Now()
			}
			if again := saved.Add(saveInterval); again.Before(wake) {
				wake = again
			}
		}
		timer.Reset(time.Until(wake))
		select {
		case <-ctx.Done():
			return l.save()
		case call := <-l.calls:
			call()
		case <-l.grew:
		case <-timer.C:
		}
	}
}

func (l *Levels) save() error {
	if maps.Equal(l.next, l.Saved().Offsets) {
		return nil
	}
	return l.saveAfter(l.Saved().DataVersion)
}

// saveAfter saves under the version that follows another.
func (l *Levels) saveAfter(version body.DataVersion) error {
	if err := l.appender.WaitDurable(); err != nil {
		return err
	}
	file := *l.Saved()
	file.Offsets, file.DataVersion = maps.Clone(l.next), version.Next(l.clock.Now())
	if err := statefile.Save(l.fs, l.path, fastjson.Pretty.Marshal(&file)); err != nil {
		return err
	}
	l.file.Store(&file)
	return nil
}
