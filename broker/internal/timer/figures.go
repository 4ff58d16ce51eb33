package timer

import (
	"time"

	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/protocol/message"
)

// countEnqueued counts a message that has been given its first unit.
func (t *Timers) countEnqueued(record *message.Record, u unit, due int64) {
	if u.flags&flagMarker == 0 && record.Properties.Get(propRolls) == nil {
		t.meters.Observe(rate.Key{Topic: string(destination(record)), Kind: rate.TimersIn}, max(0, due-record.StoreTime)/1000)
	}
}

// countDelivered counts the records that have reached their topics.
func (t *Timers) countDelivered(records []*message.Record) {
	for _, record := range records {
		if record.Topic != message.TimerTopic {
			t.meters.Add(rate.Key{Topic: record.Topic, Kind: rate.TimersOut}, 1, 0)
		}
	}
}

// Figures describes the timers that wait.
type Figures struct {
	Waiting int64
	// DueIn holds those due within each of Horizons, and not within the one before.
	DueIn [8]int64
	// Overdue is how long ago the first slot that still waits was over.
	Overdue time.Duration
	// Untaken messages are stored and not yet on the wheel, the oldest for UntakenFor.
	Untaken    int64
	UntakenFor time.Duration
}

// Horizons returns the seconds by which Java sorts timers.
func Horizons() [8]int64 { return [...]int64{5, 60, 300, 900, 3600, 14400, 28800, 86400} }

// Figures may be called by any goroutine.
func (t *Timers) Figures() (f Figures) {
	now, slots := t.now(), t.wheel.counts
	slots.mu.Lock()
	for slot, count := range slots.bySlot {
		if slot+t.precision < now {
			f.Overdue = max(f.Overdue, time.Duration(now-slot-t.precision)*time.Millisecond)
		}
		f.Waiting += int64(count)
		for i, seconds := range Horizons() {
			if slot-now < seconds*1000 {
				f.DueIn[i] += int64(count)
				break
			}
		}
	}
	slots.mu.Unlock()
	first, end := t.store.Bounds(queue())
	next := max(t.publishedNext.Load(), first)
	f.Untaken = max(0, end-next)
	if stored, err := t.store.StoreTimeAt(queue(), next); err == nil {
		f.UntakenFor = time.Duration(max(0, now-stored)) * time.Millisecond
	}
	return f
}
