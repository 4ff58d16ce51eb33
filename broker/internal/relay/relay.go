// Package relay parks messages in the system topics where they wait for a delay level, a
// timer or a transaction's outcome, and forwards them to their own topics afterwards.
//
// Whoever forwards a message must not save its progress before the appender's
// WaitDurable, or a power cut could keep the progress and lose the copy.
package relay

import (
	"log/slog"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// readBytes limits one Read, but for its first record.
const readBytes = 1 << 20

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
