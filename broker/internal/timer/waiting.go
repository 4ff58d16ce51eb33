package timer

// Finding the messages that wait to go to one topic, which pops need for their checkpoints.

import (
	"context"
	"errors"
	"slices"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Waiting visits the messages that wait to go to a topic, which is the same at
// every call. visit runs on Run's goroutine.
func (t *Timers) Waiting(ctx context.Context, topic string, visit func(*message.Record)) error {
	if err := t.appender.WaitDurable(); err != nil { // which shows all that has been parked
		return err
	}
	if _, end := t.store.Bounds(queue()); end == 0 {
		return nil
	}
	hash := message.Hash(topic)
	return t.onRun(ctx, func() (bool, error) {
		if err := t.appender.WaitDurable(); err != nil { // a message may just have rolled
			return false, err
		}
		s := &t.scan
		s.scanned = max(s.scanned, s.live)
		if more, err := t.walk(&s.scanned, func(u unit, position int64) bool {
			if u.topicHash == hash && t.waits(u) {
				s.watched = append(s.watched, position)
			}
			return true
		}); more || err != nil {
			return more, err
		}
		return false, errors.Join(t.visitWatched(topic, visit), t.visitNotEnqueued(topic, visit))
	})
}

func (t *Timers) visitWatched(topic string, visit func(*message.Record)) (failure error) {
	t.scan.watched = slices.DeleteFunc(t.scan.watched, func(position int64) bool {
		u, err := t.units.at(position)
		if errors.Is(err, errNoUnit) || err == nil && !t.waits(u) {
			return true
		}
		var record *message.Record
		if err == nil {
			record, err = t.recordOf(u)
		}
		if err != nil {
			failure = err
		} else if record != nil && string(destination(record)) == topic {
			visit(record)
		}
		return false
	})
	return failure
}

func (t *Timers) visitNotEnqueued(topic string, visit func(*message.Record)) error {
	_, end := t.store.Bounds(queue())
	_, err := t.relay.Scan(queue(), t.next, end, func(record *message.Record) {
		if string(destination(record)) == topic {
			visit(record)
		}
	}, relay.IgnoreDamage)
	return err
}
