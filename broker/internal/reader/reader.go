// Package reader reads stored messages for clients, within the limits that the
// broker's settings put on one reply.
package reader

import (
	"bytes"
	"context"
	"errors"

	"golang.org/x/sync/semaphore"

	"github.com/goddard-mq/goddard/broker/internal/filter"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// Requests hold copies of at most maxBorrowed bytes of records at a time, not counting those
// of up to smallRecord.
const maxBorrowed, smallRecord = 16 << 20, 32 << 10

// Reader serves the reads of pulls, pops and look-ups.
type Reader struct {
	store    *store.Store
	live     func() *conf.Broker
	memory   int64
	borrowed *semaphore.Weighted // bytes
}

// New returns a Reader. live returns the settings as they are now, and memory is the
// bytes in the machine or the container.
func New(s *store.Store, live func() *conf.Broker, memory int64) *Reader {
	return &Reader{store: s, live: live, memory: memory, borrowed: semaphore.NewWeighted(maxBorrowed)}
}

// Request is one read of a queue.
type Request struct {
	Queue    store.QueueID
	Offset   int64
	MaxCount int // the settings may lower it, and less than 1 counts as 1
	// Filter tests the tag's hash in each queue entry. Its test of a whole record
	// applies only if the caller has made that part of Keep.
	Filter *filter.Filter
	// Keep tests a whole record, which is valid during the call. Nil takes everything.
	Keep func(message.View) bool
	// ResidentOnly has the read fail with store.ErrCold rather than wait for the disk.
	ResidentOnly bool
}

// Read replaces found with some of a queue's records.
func (r *Reader) Read(found *store.Records, req Request) (store.ReadResult, error) {
	settings := r.live()
	return r.store.Locate(found, store.ReadRequest{
		QueueID:      req.Queue,
		Offset:       req.Offset,
		MaxCount:     max(1, min(req.MaxCount, settings.MaxTransferCountOnMessageInMemory)),
		MaxBytes:     settings.MaxTransferBytesOnMessageInMemory,
		ColdMaxCount: settings.MaxTransferCountOnMessageInDisk,
		ColdMaxBytes: settings.MaxTransferBytesOnMessageInDisk,
		Recent:       r.recent(settings),
		Match:        req.Filter.Matcher(),
		Keep:         req.Keep,
		ResidentOnly: req.ResidentOnly,
	})
}

// IsYoung reports whether a queue still has its very first message, and that message
// counts as being in memory. Java starts a new group at the front of such a queue.
func (r *Reader) IsYoung(queue store.QueueID) bool {
	return r.store.IsYoung(queue, r.recent(r.live()))
}

// recent is how many bytes at the log's end clients see as being in memory. The page
// cache must not decide what is delivered: the system may drop a page at any time.
func (r *Reader) recent(settings *conf.Broker) int64 {
	return r.memory / 100 * int64(settings.AccessMessageInMemoryMaxRatio)
}

// Locate returns the record that starts at an offset of the log.
func (r *Reader) Locate(logOffset int64) (store.Records, error) {
	found, err := r.store.LocateRecord(logOffset)
	return found, explain(err, logOffset)
}

func explain(err error, logOffset int64) error {
	if errors.Is(err, store.ErrNotFound) {
		return protocol.Errorf(protocol.SystemError, "no message starts at offset %d of the log", logOffset)
	}
	return err
}

// Bodiless returns all of the record at an offset of the log but its body.
func (r *Reader) Bodiless(logOffset int64) (record message.Record, err error) {
	err = r.store.VisitRecord(logOffset, func(v message.View) {
		record = v.Record()
		record.Body, record.Properties = nil, bytes.Clone(record.Properties)
	})
	return record, explain(err, logOffset)
}

// Borrow returns a copy of the record at an offset of the log. It waits while requests
// hold too many large ones. Unless it fails, done must be called when the copy has served.
func (r *Reader) Borrow(logOffset int64) (copied message.View, done func(), err error) {
	found, err := r.Locate(logOffset)
	if err != nil {
		return nil, nil, err
	}
	done = func() {}
	if size := min(int64(found.Len()), maxBorrowed); size > smallRecord {
		_ = r.borrowed.Acquire(context.Background(), size) // every holder ends by a timeout
		done = func() { r.borrowed.Release(size) }
	}
	data, err := found.Bytes()
	if err == nil {
		copied, err = message.Parse(data)
	}
	if err != nil {
		done()
		return nil, nil, err
	}
	return copied, done, nil
}

// At returns the record at an offset of the log, for work of which little runs at a time.
func (r *Reader) At(logOffset int64) (record message.Record, err error) {
	err = r.store.VisitRecord(logOffset, func(v message.View) { record = message.View(bytes.Clone(v)).Record() })
	return record, explain(err, logOffset)
}
