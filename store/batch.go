package store

import (
	"fmt"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/queue"
)

// Batch is records to append together. The zero value is empty. It belongs to
// one goroutine, and once it has grown it allocates nothing.
type Batch struct {
	data  []byte
	items []item
	head  int   // the item that the last run of joined records starts with
	err   error // of the first record that can't be encoded

	expects   bool
	deletions int64

	markedTerm *int64 // see Ledger.Mark

	storeTime int64
	end       int64
	hashes    []int32 // of each item's index keys
	touched   []*queue.Queue
	ends      []QueueEnd
}

type item struct {
	from, to int // in data
	run      int // bytes of the joined records that start here, else 0

	tags                   tagsCode
	keys                   int32
	queue                  *queue.Queue
	queueOffset, logOffset int64
}

// Placement is where and when a record was stored.
type Placement struct {
	QueueOffset, LogOffset, StoreTime int64
	Size                              int
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() { b.data, b.items, b.err, b.expects = b.data[:0], b.items[:0], nil, false }

// Expect makes Append fail with ErrDeleted unless DeletionCount is still this.
func (b *Batch) Expect(deletions int64) { b.expects, b.deletions = true, deletions }

// Len returns the number of records.
func (b *Batch) Len() int { return len(b.items) }

// Size returns the bytes of all the records.
func (b *Batch) Size() int { return len(b.data) }

// Add copies r into the batch. Append sets its offsets and its store time.
func (b *Batch) Add(r *message.Record) {
	b.head = len(b.items)
	b.add(r)
}

// AddJoined is Add for a record that belongs with the previous one, as those of a
// client's batch do. Java's ordinary log keeps them in one segment.
func (b *Batch) AddJoined(r *message.Record) {
	if len(b.items) == 0 {
		b.head = 0
	}
	b.add(r)
}

func (b *Batch) add(r *message.Record) {
	if b.err == nil && (len(r.Topic) > message.MaxTopicV2 || len(r.Properties) > message.MaxProperties) {
		b.err = fmt.Errorf("%w: a topic of %d bytes with properties of %d; the limits are %d and %d",
			ErrInvalid, len(r.Topic), len(r.Properties), message.MaxTopicV2, message.MaxProperties)
	}
	from := len(b.data)
	b.data = r.AppendTo(b.data)
	b.items = append(b.items, item{from: from, to: len(b.data)})
	b.items[b.head].run += len(b.data) - from
}

func (b *Batch) view(it *item) message.View { return b.data[it.from:it.to] }

// Placed describes record i after an Append that succeeded.
func (b *Batch) Placed(i int) Placement {
	it := &b.items[i]
	return Placement{QueueOffset: it.queueOffset, LogOffset: it.logOffset, StoreTime: b.storeTime, Size: it.to - it.from}
}

// End returns where the log ended after an Append that succeeded. It is the offset to
// wait for until the batch is synced or copied.
func (b *Batch) End() int64 { return b.end }
