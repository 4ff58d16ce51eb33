// Package store owns a broker's messages, in Java's own files.
package store

import (
	"context"
	"errors"
	"time"

	"github.com/goddard-mq/goddard/protocol/message"
)

// QueueID names a consume queue.
type QueueID struct {
	Topic string
	Queue int32
}

// QueueEnd is the offset after a queue's last visible entry.
type QueueEnd struct {
	QueueID
	End int64
}

// Marks are offsets in the log. Readers stop at Visible.
type Marks struct{ Start, Written, Synced, Visible int64 }

// Placement is where and when a record was stored.
type Placement struct {
	QueueOffset, LogOffset, StoreTime int64
	Size                              int
}

// Condition is what a parked reply waits for.
type Condition struct{ Synced int64 }

// ReadRequest asks for a queue's records from Offset on. The first record is
// returned whatever the limits. The cold limits, unless zero, apply once a
// record has to come from the disk. A nil Match takes everything.
type ReadRequest struct {
	QueueID
	Offset                                         int64
	MaxCount, MaxBytes, ColdMaxCount, ColdMaxBytes int
	Match                                          func(tagsCode int64) bool
	ResidentOnly                                   bool
}

// ReadResult describes a read. For an offset outside [Min, Max], Next is the nearer bound.
type ReadResult struct {
	Count          int
	Next, Min, Max int64
}

// QueryRequest asks for the newest records of a topic that have a key or unique
// id (or, with Tag, a tag), stored from Begin to End inclusive.
type QueryRequest struct {
	Topic, Key         string
	Tag                bool
	Begin, End         int64
	MaxCount, MaxBytes int
}

// QueryResult describes a query. As in Java, the index's last update is zero when nothing was found.
type QueryResult struct {
	Count                  int
	IndexTime, IndexOffset int64
}

// Store is an open store.
type Store struct{}

// Batch is records to append together. The zero value is empty. Add copies the record.
type Batch struct{}

func (b *Batch) Reset()                    {}
func (b *Batch) Len() int                  { return 0 }
func (b *Batch) Size() int                 { return 0 }
func (b *Batch) Add(*message.Record)       {}
func (b *Batch) AddJoined(*message.Record) {}
func (b *Batch) Placed(int) Placement      { return Placement{} }

func Open(cfg Config) (*Store, error) {
	_, err := cfg.resolve()
	return nil, errors.Join(err, errors.ErrUnsupported)
}
func (s *Store) Close() error        { return errors.ErrUnsupported }
func (s *Store) Append(*Batch) error { return errors.ErrUnsupported }

// MaxJoinedSize is the most bytes that one record, or one run of joined records, may have.
func (s *Store) MaxJoinedSize() int { return 0 }

// Await calls done once: before it returns if the outcome is known, else from another goroutine. done must not block.
func (s *Store) Await(c Condition, timeout time.Duration, done func(error)) {}
func (s *Store) Read(dst []byte, req ReadRequest) ([]byte, ReadResult, error) {
	return dst, ReadResult{}, errors.ErrUnsupported
}
func (s *Store) Bounds(QueueID) (minOffset, maxOffset int64) { return 0, 0 }
func (s *Store) OffsetAt(id QueueID, timeMillis int64, upper bool) (int64, error) {
	return 0, errors.ErrUnsupported
}

// StoreTimeAt returns -1 and ErrNotFound for an offset outside the queue's bounds.
func (s *Store) StoreTimeAt(id QueueID, offset int64) (int64, error) { return 0, errors.ErrUnsupported }
func (s *Store) IsRecent(id QueueID, offset, window int64) bool      { return false }

// RecordAt returns ErrNotFound if no record starts at logOffset.
func (s *Store) RecordAt(dst []byte, logOffset int64) ([]byte, error) {
	return dst, errors.ErrUnsupported
}

// EarliestTime returns the store time of the oldest record, or -1.
func (s *Store) EarliestTime() int64 { return -1 }

// Query appends what it finds to dst in log order. ctx bounds the wait for the index.
func (s *Store) Query(ctx context.Context, dst []byte, req QueryRequest) ([]byte, QueryResult, error) {
	return dst, QueryResult{}, errors.ErrUnsupported
}
func (s *Store) DeleteTopic(name string) error { return errors.ErrUnsupported }

// Queues lists, by topic and number, every queue that has had a record.
func (s *Store) Queues() []QueueEnd { return nil }
func (s *Store) Marks() Marks       { return Marks{} }
