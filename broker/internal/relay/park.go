package relay

import (
	"fmt"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// Park readdresses a record to a queue of the broker's, noting where it was going.
func Park(record *message.Record, in store.QueueID) {
	p := record.Properties.Without(message.PropRealTopic, message.PropRealQueue, message.PropWaitsSince)
	p = message.AppendProperty(p, message.PropRealTopic, record.Topic)
	record.Properties = message.AppendProperty(p, message.PropRealQueue, strconv.Itoa(int(record.Queue)))
	record.Topic, record.Queue = in.Topic, in.Queue
}

// Unpark gives a parked record its address back. The address was accepted once, so
// any that the store can hold will do.
func Unpark(record *message.Record) error {
	topic := string(record.Properties.Get(message.PropRealTopic))
	queue, err := strconv.ParseUint(string(record.Properties.Get(message.PropRealQueue)), 10, 31)
	if err != nil || !store.CanHold(topic) {
		return fmt.Errorf("the message at offset %d of the log does not say where it is going", record.LogOffset)
	}
	record.Topic, record.Queue = topic, int32(queue)
	if record.Properties.Get(message.PropWaitsSince) != nil {
		record.Properties = record.Properties.Without(message.PropWaitsSince)
	}
	return nil
}

// Destination returns the topic that a record is for, parked or not.
func Destination(record *message.Record) string {
	if topic := record.Properties.Get(message.PropRealTopic); record.IsParked() && len(topic) > 0 {
		return string(topic)
	}
	return record.Topic
}

// BeginWait is for a record that has just been parked. Store times stand still
// while the clock is behind the last of them, so then the record takes the time along.
func (r *Relay) BeginWait(record *message.Record) {
	last := r.cfg.Store.LastTime()
	if now := r.cfg.Clock.Now().UnixMilli(); now < last {
		r.noteBegan(record, now)
	}
}

// KeepWait is for a stored record whose copy is to go on with the same wait.
func (r *Relay) KeepWait(record *message.Record) {
	began, _ := r.Began(record)
	r.noteBegan(record, began)
}

// RestartWait is for a stored record whose copy is to wait from now.
func (r *Relay) RestartWait(record *message.Record) {
	record.Properties = record.Properties.Without(message.PropWaitsSince)
	r.BeginWait(record)
}

func (r *Relay) noteBegan(record *message.Record, millis int64) {
	plain := record.Properties
	record.Properties = plain.With(message.PropWaitsSince, strconv.FormatInt(millis, 10))
	if !r.cfg.Appender.Fits(record) {
		record.Properties = plain
	}
}

// Began returns when a stored record began to wait, by the clock as it is set now,
// and that clock's time. The first is later only if the record is from a clock whose
// steps are not known: another broker's, or Java's.
func (r *Relay) Began(record *message.Record) (millis int64, now time.Time) {
	millis, err := strconv.ParseInt(string(record.Properties.Get(message.PropWaitsSince)), 10, 64)
	if err != nil {
		millis = record.StoreTime
	}
	now, stepped := r.cfg.Store.Stepped(record.LogOffset)
	return millis + stepped, now
}
