// Package queue owns the consume queues: for each topic and queue number, a
// series of files of 20-byte entries that point into the commit log.
//
// New entries go to a tail in memory, and a Set writes the tails out in bulk. A
// queue has no goroutine, map or descriptor of its own.
package queue

import (
	"encoding/binary"
	"math"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/goddard-mq/goddard/store/vfs"
)

// EntrySize is the size of an Entry in a file.
const EntrySize = 20

// Entry locates one record.
type Entry struct {
	Offset   int64
	Size     int32
	TagsCode int64
}

// paddingSize marks the entries before the first of a queue that starts past 0.
const paddingSize = math.MaxInt32

// Decode reads the entry that starts b.
func Decode(b []byte) Entry {
	be := binary.BigEndian
	return Entry{int64(be.Uint64(b)), int32(be.Uint32(b[8:])), int64(be.Uint64(b[12:]))}
}

func (e Entry) appendTo(dst []byte) []byte {
	be := binary.BigEndian
	return be.AppendUint64(be.AppendUint32(be.AppendUint64(dst, uint64(e.Offset)), uint32(e.Size)), uint64(e.TagsCode))
}

// recordEnd returns the offset after the record's last byte. It is only for comparing:
// the log's framing decides where the next record starts.
func (e Entry) recordEnd() int64 { return e.Offset + int64(e.Size) }

// endsBy reports whether e is padding, or a record that ends by offset in the log.
func (e Entry) endsBy(offset int64) bool {
	return e.Offset == 0 && e.Size == paddingSize || e.Offset >= 0 && e.Size > 0 && e.Offset <= offset-int64(e.Size)
}

// Queue is one consume queue. Offsets count entries.
type Queue struct {
	Topic string
	ID    int32

	reserved int32 // the appender's

	set    *Set
	serial uint64 // a hash of the name
	logEnd int64  // the newest entry's recordEnd, which the appender may read without mu

	mu sync.Mutex
	// min <= visible <= end, and tail holds the entries from written to end.
	min, visible, written, end int64
	tail                       tail
	listed                     bool // a place in set.dirty stands for the next entry too
	dropped                    bool

	// Under set.writeMu.
	unpadded  bool // the padding before written is still to write
	unchecked bool // see Set.Check

	loads    int32 // how often the bounds were read from the files, under mu
	firstEnd int64 // the recordEnd of the entry at min, or 0 if not known, under mu
	purged   int64 // no file is left before this offset, under set.writeMu
}

// Bounds returns the first offset whose record the log still holds, and the visible end.
func (q *Queue) Bounds() (minOffset, maxOffset int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.min, q.visible
}

// End returns the offset that the next entry gets. It is for the appender.
func (q *Queue) End() int64 { return q.end }

// Empty reports whether no entry points into the log. It is for the appender.
func (q *Queue) Empty() bool { return q.min == q.end }

// Reserve returns the next offset that is neither used nor reserved, and
// whether it is the first reserved since Release.
func (q *Queue) Reserve() (offset int64, first bool) {
	q.reserved++
	return q.end + int64(q.reserved) - 1, q.reserved == 1
}

// Release forgets the reservations.
func (q *Queue) Release() { q.reserved = 0 }

// Add appends an entry, which stays hidden until Show.
func (q *Queue) Add(e Entry) {
	s := q.set
	s.added.Add(1)
	q.mu.Lock()
	s.digest -= q.term()
	q.tail.add(e)
	q.end++
	q.logEnd = e.recordEnd()
	s.digest += q.term()
	listed := q.listed
	q.listed = true
	q.mu.Unlock()
	if !listed {
		s.list(q, e.Offset)
	}
}

// unwritten returns how many entries the tail has.
func (q *Queue) unwritten() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return int64(q.tail.len())
}

// Show makes the entries before end visible, and reports whether that is news.
func (q *Queue) Show(end int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.dropped || end <= q.visible {
		return false
	}
	q.visible = end
	return true
}

// Hide takes back the showing of the entries from end on.
func (q *Queue) Hide(end int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.visible = max(q.min, min(q.visible, end))
}

func (q *Queue) dir() string {
	return filepath.Join(q.set.dir, q.Topic, strconv.Itoa(int(q.ID)))
}

// Path names the file that holds the entry at offset.
func (q *Queue) Path(offset int64) string {
	return filepath.Join(q.dir(), vfs.OffsetName(q.set.fileStart(offset)*EntrySize))
}
