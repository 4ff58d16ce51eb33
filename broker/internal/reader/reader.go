// Package reader reads stored messages for clients, within the limits that the
// broker's settings put on one reply.
package reader

import (
	"errors"

	"github.com/goddard-mq/goddard/broker/internal/filter"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// Reader serves the reads of pulls, pops and look-ups.
type Reader struct {
	store  *store.Store
	live   func() *conf.Broker
	memory int64
}

// New returns a Reader. live returns the settings as they are now, and memory is the
// bytes in the machine or the container.
func New(s *store.Store, live func() *conf.Broker, memory int64) *Reader {
	return &Reader{store: s, live: live, memory: memory}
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

// Read appends a queue's records to dst, end to end.
func (r *Reader) Read(dst []byte, req Request) ([]byte, store.ReadResult, error) {
	settings := r.live()
	return r.store.Read(dst, store.ReadRequest{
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

// Raw returns the bytes of the record that starts at an offset of the log.
func (r *Reader) Raw(logOffset int64) ([]byte, error) {
	data, err := r.store.RecordAt(nil, logOffset)
	if errors.Is(err, store.ErrNotFound) {
		err = protocol.Errorf(protocol.SystemError, "no message starts at offset %d of the log", logOffset)
	}
	return data, err
}

// At is Raw, decoded.
func (r *Reader) At(logOffset int64) (message.Record, error) {
	data, err := r.Raw(logOffset)
	if err != nil {
		return message.Record{}, err
	}
	record, _, err := message.Decode(data)
	return record, err
}
