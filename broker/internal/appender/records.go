package appender

// The records that the broker makes or moves itself.

import (
	"errors"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// maxPooledBytes is the size beyond which a batch's memory is not kept for reuse.
const maxPooledBytes = 2 << 20

// Conditions are what an append asks for beyond its records. The zero value asks nothing.
type Conditions struct {
	// Joined asks for one write, so that a crash leaves no record without those before it.
	Joined bool
	// With Undeleted, the append fails with store.ErrDeleted unless the store's count of
	// deleted topics is still Deletions.
	Undeleted bool
	Deletions int64
}

// Append writes all of the records or none, and fills in their offsets and store time.
func (a *Appender) Append(records ...*message.Record) error {
	return a.AppendIf(Conditions{}, records)
}

// AppendIf is Append under conditions.
func (a *Appender) AppendIf(conditions Conditions, records []*message.Record) error {
	if len(records) == 0 {
		return nil
	}
	for _, record := range records {
		a.Trim(record) // the store refuses one that is still too large
	}
	if escape := a.target.Load().escape; escape != nil {
		return escape(records)
	}
	batch := a.batches.Get().(*store.Batch)
	defer a.recycle(batch)
	for _, record := range records {
		if conditions.Joined {
			batch.AddJoined(record)
		} else {
			batch.Add(record)
		}
	}
	if conditions.Undeleted {
		batch.Expect(conditions.Deletions)
	}
	switch err := a.cfg.Store.Append(batch); {
	case errors.Is(err, store.ErrDeleted):
		return err
	case errors.Is(err, store.ErrInvalid):
		return protocol.Errorf(protocol.MessageIllegal, "%v", err)
	case err != nil:
		return NotStored(err)
	}
	for i, record := range records {
		placed := batch.Placed(i)
		record.QueueOffset, record.LogOffset, record.StoreTime = placed.QueueOffset, placed.LogOffset, placed.StoreTime
		a.cfg.Meters.Observe(rate.Key{Topic: record.Topic, Kind: kindOf(record)}, int64(record.Size()))
	}
	return nil
}

// NotStored is the refusal of a message that the store cannot take. It has clients try another broker.
// If a restart may yet find the message, it is MayBeLost.
func NotStored(cause error) error {
	if errors.Is(cause, store.ErrInDoubt) {
		return MayBeLost(cause)
	}
	return protocol.Errorf(protocol.ServiceNotAvailable, "the message was not stored: %v", cause)
}

// MayBeLost is the refusal of a message that may or may not be delivered.
func MayBeLost(cause error) error {
	return protocol.Errorf(protocol.ServiceNotAvailable, "the message may be lost: %v", cause)
}

func (a *Appender) recycle(batch *store.Batch) {
	if batch.Size() <= maxPooledBytes {
		batch.Reset()
		a.batches.Put(batch)
	}
}

// Fits reports whether a record is small enough to store.
func (a *Appender) Fits(record *message.Record) bool {
	return len(record.Properties) <= message.MaxProperties && record.Size() <= a.cfg.Store.MaxJoinedSize()
}

// Trim is for a message that has outgrown the store's limits since it was accepted.
// It removes the properties that brokers add, as few as it must, and reports whether
// the record then fits.
func (a *Appender) Trim(record *message.Record) bool {
	if a.Fits(record) {
		return true
	}
	added := []string{message.PropWaitsSince, message.PropTraceOn, message.PropRegion, message.PropCluster, message.PropWait}
	if !record.IsParked() {
		added = append([]string{message.PropRealTopic, message.PropRealQueue}, added...)
	}
	for _, name := range added {
		record.Properties = record.Properties.Without(name)
		if a.Fits(record) {
			return true
		}
	}
	return false
}

// kindOf tells a producer's message that has reached its topic from one that the
// broker only moves about.
func kindOf(record *message.Record) rate.Kind {
	p := record.Properties
	switch {
	case strings.HasPrefix(record.Topic, "rmq_sys_"), strings.HasPrefix(record.Topic, "RMQ_SYS_TRANS"), record.Topic == message.ScheduleTopic:
		return rate.PutRelayed
	case record.SysFlag&message.RolledBack == message.Committed:
		return rate.PutTransactional
	case p.Get(message.PropTransaction) != nil && p.Get(message.PropRealTopic) != nil:
		return rate.PutRelayed // a half that was set aside
	case p.Get(message.PropRealTopic) != nil:
		return rate.PutDelayed
	}
	return rate.PutNormal
}
