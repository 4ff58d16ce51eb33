package queue

import (
	"errors"
	"io/fs"

	"github.com/goddard-mq/goddard/store/vfs"
)

// A Patch is the entries of one file, gathered again from the log.
type Patch struct {
	queue           *Queue
	loads           int32
	start, from, to int64 // the file's first offset, and those that count
	entries         []byte
}

// Patch begins one for the file that holds offset.
func (q *Queue) Patch(offset int64) *Patch {
	q.mu.Lock()
	defer q.mu.Unlock()
	p := &Patch{queue: q, loads: q.loads, start: q.set.fileStart(offset)}
	p.to = max(p.start, min(q.written, q.set.FileEnd(offset)))
	p.from = min(max(p.start, q.min), p.to)
	p.entries = make([]byte, (p.to-p.start)*EntrySize)
	for at := p.start; at < p.from; at++ {
		p.Put(at, Entry{Size: paddingSize})
	}
	return p
}

// Size returns the bytes that it holds.
func (p *Patch) Size() int { return len(p.entries) }

// Span returns the offsets whose entries it needs.
func (p *Patch) Span() (from, to int64) { return p.from, p.to }

// Put sets an entry, in place of any that an earlier topic of that name left.
func (p *Patch) Put(offset int64, e Entry) {
	at := (offset - p.start) * EntrySize
	e.appendTo(p.entries[at:at])
}

// Whole reports whether it has every entry, in the log's order.
func (p *Patch) Whole() bool {
	var end int64
	for b := p.entries[(p.from-p.start)*EntrySize:]; len(b) > 0; b = b[EntrySize:] {
		e := Decode(b)
		if e.Size == 0 || e.Offset < end {
			return false
		}
		end = e.recordEnd()
	}
	return true
}

// Stale reports whether the queue was dropped or cut since the patch began.
func (p *Patch) Stale() bool {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	return p.queue.dropped || p.queue.loads != p.loads
}

// Apply writes the entries, for Sync to make durable, unless it is stale.
// It must not overlap a Cut.
func (p *Patch) Apply() error {
	q, s := p.queue, p.queue.set
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if p.Stale() {
		return nil
	}
	// A kept descriptor may be of a file that has been removed.
	defer s.Close()
	f, err := s.fs.Edit(q.Path(p.start))
	if err == nil {
		err = errors.Join(restoreSize(f, s.perFile*EntrySize), f.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return q.writeAt(p.entries, p.start)
}

func restoreSize(f vfs.File, size int64) error {
	has, err := f.Size()
	if err == nil && has < size {
		_, err = f.WriteAt([]byte{0}, size-1)
	}
	return err
}

// Before reports whether an entry points before a log offset.
func (p *Patch) Before(logOffset int64) bool {
	return p.from < p.to && Decode(p.entries[(p.from-p.start)*EntrySize:]).Offset < logOffset
}
