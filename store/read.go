package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/internal/queue"
	"github.com/goddard-mq/goddard/store/vfs"
)

// scanLimit is how many entries Java looks at in one pull, unless more messages are asked for.
const scanLimit = 800

// skipLimit is how many bytes of records one read may look at and not keep.
const skipLimit = 16 << 20

// ReadRequest asks for a queue's records from Offset on. As in Java, the first
// record is returned whatever the limits, and a read ends with its queue file.
type ReadRequest struct {
	QueueID
	Offset             int64
	MaxCount, MaxBytes int
	// The cold limits, unless zero, hold back records that are neither in the page
	// cache nor within Recent bytes of the log's end.
	ColdMaxCount, ColdMaxBytes int
	Recent                     int64
	// Match filters on the tag's hash, before the log is touched. Nil takes everything.
	Match func(tagsCode int64) bool
	// Keep filters on the whole record, which is valid during the call. Nil takes everything.
	Keep func(message.View) bool
	// ResidentOnly ends the read rather than wait for the disk. At a recent record it
	// drops what it has, so that the page cache does not decide how many are returned.
	ResidentOnly bool
}

// ReadResult describes a read. For an offset outside [Min, Max], Next is the nearer bound.
type ReadResult struct {
	Count          int
	Next, Min, Max int64
}

var errEvicted = errors.New("a recent record has left the page cache")

var entryBuffers = sync.Pool{New: func() any { return new([scanLimit * queue.EntrySize]byte) }}

// Read is Locate for a caller that wants the records themselves, which it appends to dst.
func (s *Store) Read(dst []byte, req ReadRequest) ([]byte, ReadResult, error) {
	p := pull{store: s, copies: dst}
	err := p.read(&req)
	if p.Count == 0 {
		return dst, p.ReadResult, err
	}
	return p.copies, p.ReadResult, err
}

// Locate replaces found with the records that req asks for. It fails, with ErrCold among
// others, only when it has none: otherwise the next read meets the trouble.
func (s *Store) Locate(found *Records, req ReadRequest) (ReadResult, error) {
	found.Reset()
	p := pull{store: s, found: found}
	err := p.read(&req)
	if p.Count == 0 {
		found.Reset()
	}
	return p.ReadResult, err
}

// pull is one Read or Locate under way.
type pull struct {
	store *Store
	queue *queue.Queue
	log   commitlog.Reader
	ReadResult
	bytes, skipped int
	touched        byte // so that the compiler keeps the loads of fetchAhead

	found  *Records
	copies []byte // if found is nil
}

// read takes req as an argument because, kept in p, it and its Match would move to the heap.
func (p *pull) read(req *ReadRequest) (err error) {
	s := p.store
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return ErrClosed
	}
	p.queue = s.queues.Get(req.Topic, req.Queue)
	if p.queue == nil {
		return nil
	}
	p.Min, p.Max = p.queue.Bounds()
	p.Next = min(max(req.Offset, p.Min), p.Max)
	if p.Next != req.Offset || p.Next == p.Max {
		return nil
	}
	p.log = s.log.Reader()
	defer p.log.Close()
	p.log.Guard(func() { err = p.run(req) })
	switch {
	case errors.Is(err, errEvicted):
		p.ReadResult = ReadResult{Next: req.Offset, Min: p.Min, Max: p.Max}
		return ErrCold
	case p.Count > 0, err == nil:
		return nil
	case errors.Is(err, queue.ErrDropped):
		p.ReadResult = ReadResult{}
		return nil
	case errors.Is(err, vfs.ErrNotCached):
		return ErrCold
	}
	return s.reportReadError(p.queue, p.Next, err)
}

// run goes on from p.Next, so it may be broken off and repeated.
func (p *pull) run(req *ReadRequest) error {
	buf := entryBuffers.Get().(*[scanLimit * queue.EntrySize]byte)
	defer entryBuffers.Put(buf)
	first := req.Offset
	stop := first + min(p.Max-first, p.store.queues.FileEnd(first)-first, int64(max(scanLimit, req.MaxCount)))
	for p.Next < stop && (p.Count == 0 || p.Count < req.MaxCount) {
		n := min(stop-p.Next, scanLimit)
		if req.Match == nil && req.Keep == nil {
			n = min(n, int64(max(1, req.MaxCount-p.Count)))
		}
		entries, err := p.queue.Read(buf[:n*queue.EntrySize], p.Next, req.ResidentOnly)
		if err != nil {
			return err
		}
		p.fetchAhead(req, entries)
		for ; len(entries) > 0; entries, p.Next = entries[queue.EntrySize:], p.Next+1 {
			if full, err := p.take(req, queue.Decode(entries)); full || err != nil {
				return err
			}
		}
	}
	return nil
}

// fetchAhead brings the records that are likely to be taken into the processor's cache. A
// queue's records lie far apart, and a miss for each in turn would be a third of a pull's cost.
func (p *pull) fetchAhead(req *ReadRequest, entries []byte) {
	var room [32][]byte
	ahead, visible, bytes := room[:0], p.store.visible.Load(), p.bytes
	entries = entries[:min(len(entries), 4*len(room)*queue.EntrySize)]
	for ; len(entries) > 0 && len(ahead) < min(len(room), req.MaxCount) && bytes < req.MaxBytes; entries = entries[queue.EntrySize:] {
		e := queue.Decode(entries)
		if req.Match != nil && !req.Match(e.TagsCode) {
			continue
		}
		if !p.store.log.CanHold(e.Offset, int(e.Size), visible) || !p.log.KnownResident(e.Offset, int(e.Size)) {
			break
		}
		ahead, bytes = append(ahead, p.log.Mapped(e.Offset, int(e.Size))), bytes+int(e.Size)
	}
	p.touched += touch(ahead)
}

// touch loads a byte from each cache line at the start of some records. No load depends on
// another, so the misses overlap.
func touch(records [][]byte) (sum byte) {
	const line, most = 64, 2 << 10
	for _, record := range records {
		sum += record[0] + record[len(record)-1]
	}
	for _, record := range records {
		record = record[:min(len(record), most)]
		for at := line; at < len(record); at += line {
			sum += record[at]
		}
	}
	return sum
}

func (p *pull) exceeds(size, maxCount, maxBytes int) bool {
	return p.Count > 0 && (p.Count >= maxCount || p.bytes+size > maxBytes)
}

func (p *pull) take(req *ReadRequest, e queue.Entry) (full bool, err error) {
	size := int(e.Size)
	// Java tests the limits first, so a record that the filter would skip can still end the read.
	if p.exceeds(size, req.MaxCount, req.MaxBytes) || p.skipped >= skipLimit {
		return true, nil
	}
	if err := p.store.checkEntry(p.queue, p.Next, e); err != nil {
		return false, err
	}
	// With enableConsumeQueueExt Java wrote an address here, and only the record has the tag.
	extended := e.TagsCode < math.MinInt32
	if req.Match != nil && !extended && !req.Match(e.TagsCode) {
		return false, nil
	}
	resident := p.log.Resident(e.Offset, size)
	switch {
	case resident:
	case p.store.within(req.Recent, e):
		if req.ResidentOnly {
			return false, errEvicted
		}
	case req.ResidentOnly:
		return false, ErrCold
	case p.exceeds(size, cmp.Or(req.ColdMaxCount, math.MaxInt), cmp.Or(req.ColdMaxBytes, math.MaxInt)):
		return true, nil
	}
	stored, err := p.log.View(e.Offset, size, resident)
	if err != nil {
		return false, err
	}
	v, err := commitlog.Check(stored, e.Offset, true)
	if err != nil {
		return false, fmt.Errorf("%w, where entry %d of %s points", p.store.damagedLog(e.Offset, err), p.Next, p.queue.Path(p.Next))
	}
	if len(v) != size || v.Queue() != p.queue.ID || string(v.Topic()) != p.queue.Topic {
		return false, damagedEntry(p.queue, p.Next)
	}
	if req.Match != nil && extended && !req.Match(message.TagsCode(derive(v).tag)) {
		return false, nil
	}
	if req.Keep != nil && !req.Keep(v) {
		p.skipped += size
		return false, nil
	}
	if p.found != nil {
		p.found.add(p.store, v)
	} else {
		p.copies = append(p.copies, v...)
	}
	p.Count++
	p.bytes += size
	return false, nil
}

func (s *Store) within(recent int64, e queue.Entry) bool { return s.log.Written()-e.Offset <= recent }

func (s *Store) checkEntry(q *queue.Queue, offset int64, e queue.Entry) error {
	if !s.log.CanHold(e.Offset, int(e.Size), s.visible.Load()) {
		return damagedEntry(q, offset)
	}
	return nil
}

func damagedEntry(q *queue.Queue, offset int64) error {
	return fmt.Errorf("%w: entry %d in %s does not point at its record", ErrDamaged, offset, q.Path(offset))
}

func (s *Store) damagedLog(offset int64, cause error) error {
	return fmt.Errorf("%w: %s at byte %d (log offset %d): %w", ErrDamaged, s.log.Path(offset), offset-s.log.Base(offset), offset, cause)
}
