// Package relay parks messages in the system topics where they wait for a delay level, a
// timer or a transaction's outcome, and forwards them to their own topics afterwards.
//
// Whoever forwards a message must not save its progress before the appender's
// WaitDurable, or a power cut could keep the progress and lose the copy.
package relay

import (
	"errors"
	"log/slog"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

const (
	// readBytes limits one Read, but for its first record.
	readBytes = 1 << 20
	// scanCount is how many records Scan reads at once.
	scanCount = 256
)

// Config is what a Relay needs.
type Config struct {
	Store    *store.Store
	Appender *appender.Appender
	Clock    *clock.Clock
	Log      *slog.Logger
	Skips    *skips.Counter
}

// Relay reads and forwards parked records. It has no state of its own.
type Relay struct{ cfg Config }

// New returns a Relay.
func New(cfg Config) *Relay { return &Relay{cfg} }

// Read returns some records of a queue from an offset, or from its first if
// those before it have expired.
func (r *Relay) Read(queue store.QueueID, offset int64, count int) ([]message.Record, error) {
	first, _ := r.cfg.Store.Bounds(queue)
	data, _, err := r.cfg.Store.Read(nil, store.ReadRequest{QueueID: queue, Offset: max(offset, first), MaxCount: count, MaxBytes: readBytes})
	if err != nil {
		return nil, err
	}
	return message.DecodeAll(data)
}

// Scan visits a queue's records from one offset on, until it has reached another or the
// queue's end, and returns how far it came. It passes the offsets of records that can
// never be read to damaged, and stops if that fails.
func (r *Relay) Scan(queue store.QueueID, from, before int64, visit func(*message.Record), damaged func(offset int64, cause error) error) (int64, error) {
	for {
		first, end := r.cfg.Store.Bounds(queue)
		end = min(end, before)
		if from >= end {
			return end, nil
		}
		from = max(from, first)
		records, err := r.Read(queue, from, scanCount)
		if IsDamage(err) {
			if err := damaged(from, err); err != nil {
				return from, err
			}
			from++
			continue
		}
		if len(records) == 0 {
			return from, err
		}
		for i := range records {
			visit(&records[i])
			from = records[i].QueueOffset + 1
		}
	}
}

// OffsetAt returns a queue's first offset that was stored at or after a time. If damage
// hides that, it returns the queue's first.
func (r *Relay) OffsetAt(queue store.QueueID, millis int64) (int64, error) {
	offset, err := r.cfg.Store.OffsetAt(queue, millis, false)
	if errors.Is(err, store.ErrDamaged) {
		first, _ := r.cfg.Store.Bounds(queue)
		return first, nil
	}
	return offset, err
}

// IgnoreDamage is for a Scan of a queue whose damage another reader reports.
func IgnoreDamage(int64, error) error { return nil }
