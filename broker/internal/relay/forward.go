package relay

// Moving messages that have waited, and counting those that cannot be moved.

import (
	"errors"
	"fmt"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// PropCancels makes a timer record a marker, which cancels a message and is none itself.
const PropCancels = "TIMER_DEL_UNIQKEY"

// PropOriginGroup names the group whose pop a retry comes of.
const PropOriginGroup = "ORIGIN_GROUP"

// A Loss is why a message can never reach its topic. Any other error may pass.
type Loss struct {
	Reason skips.Reason
	Cause  error
}

func (l *Loss) Error() string { return l.Cause.Error() }

// IsDamage reports whether an error of Read will last.
func IsDamage(err error) bool {
	return errors.Is(err, store.ErrDamaged) && !errors.Is(err, store.ErrRebuilding)
}

// Waiting returns a record that is known to have been stored at a log offset.
// It fails with a *Loss if the record is gone for good.
func (r *Relay) Waiting(logOffset int64) (*message.Record, error) {
	visible := r.cfg.Store.Marks().Visible
	data, err := r.cfg.Store.RecordAt(nil, logOffset)
	switch missing := errors.Is(err, store.ErrNotFound); {
	case missing && logOffset < r.cfg.Store.Marks().Start:
		return nil, &Loss{skips.Expired, err}
	case missing && logOffset >= visible && logOffset < r.cfg.Store.End():
		return nil, fmt.Errorf("the record at offset %d of the log is not yet synced or confirmed", logOffset)
	case missing, errors.Is(err, store.ErrDamaged):
		return nil, &Loss{skips.Damaged, err}
	case err != nil:
		return nil, err
	}
	record, _, err := message.Decode(data)
	if err != nil {
		return nil, &Loss{skips.Damaged, err}
	}
	return &record, nil
}

// Deleted returns a Loss if a stored record's destination has been deleted since.
func (r *Relay) Deleted(record *message.Record) *Loss {
	topic := Destination(record)
	deletedAt := r.cfg.Store.DeletedAt(topic)
	// Only a retry topic of version 1 can be shared, and so outlive the topic that was popped.
	if group := record.Properties.Get(PropOriginGroup); group != nil && retrytopic.Version(topic) == 1 {
		deletedAt = max(deletedAt, retrytopic.PoppedDeletedAt(r.cfg.Store, topic, string(group)))
	}
	if record.LogOffset < deletedAt {
		return &Loss{skips.Deleted, errors.New("its topic was deleted while it waited")}
	}
	return nil
}

// vet returns why a stored record cannot be appended again, if so, and trims it.
func (r *Relay) vet(record *message.Record) *Loss {
	if loss := r.Deleted(record); loss != nil {
		return loss
	}
	if !r.cfg.Appender.Trim(record) {
		return &Loss{skips.Damaged, fmt.Errorf("a record of %d bytes with properties of %d is too large to store", record.Size(), len(record.Properties))}
	}
	return nil
}

// Forward appends stored records that are delivered, or copied to wait on.
// Each still has its old log offset. It leaves out and counts those that can never
// reach their topics, and returns the others.
func (r *Relay) Forward(records []*message.Record) (kept []*message.Record, err error) {
	type lost struct {
		topic  string
		reason skips.Reason
	}
	for {
		deletions := r.cfg.Store.DeletionCount()
		counts, details := map[lost]int64{}, map[lost][]any{}
		kept = kept[:0]
		for _, record := range records {
			if loss := r.vet(record); loss == nil {
				kept = append(kept, record)
			} else if isMessage(record) {
				key := lost{Destination(record), loss.Reason}
				counts[key]++
				details[key] = []any{"lastLogOffset", record.LogOffset, "cause", loss}
			}
		}
		err = r.cfg.Appender.AppendIf(appender.Conditions{Undeleted: true, Deletions: deletions}, kept)
		if errors.Is(err, store.ErrDeleted) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for key, count := range counts {
			r.Skip(key.topic, key.reason, count, details[key]...)
		}
		return kept, nil
	}
}

// ForwardWith forwards one record and then a note about it, in one write if a
// segment can hold both. It appends neither if it fails with a *Loss.
func (r *Relay) ForwardWith(record *message.Record, notes ...*message.Record) error {
	for {
		deletions := r.cfg.Store.DeletionCount()
		if loss := r.vet(record); loss != nil {
			return loss
		}
		size := record.Size()
		for _, note := range notes {
			size += note.Size()
		}
		conditions := appender.Conditions{Joined: size <= r.cfg.Store.MaxJoinedSize(), Undeleted: true, Deletions: deletions}
		err := r.cfg.Appender.AppendIf(conditions, append([]*message.Record{record}, notes...))
		if !errors.Is(err, store.ErrDeleted) {
			return err
		}
	}
}

func isMessage(record *message.Record) bool {
	return record.Topic != message.TimerTopic || record.Properties.Get(PropCancels) == nil
}

// Skip counts messages that were dropped while they waited to go to a topic. The
// checkpoints and acks of pops wait too, and are no messages.
func (r *Relay) Skip(topic string, reason skips.Reason, count int64, details ...any) {
	if strings.HasPrefix(topic, topics.RevivePrefix) {
		r.cfg.Log.Error("records of pops in flight are lost, so their messages may come again or not at all", append(details, "records", count)...)
		return
	}
	r.cfg.Skips.Add(skips.Series{Topic: topic, Reason: reason}, count, details...)
}
