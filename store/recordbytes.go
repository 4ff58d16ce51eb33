package store

// Getting at the bytes of Records.

import (
	"fmt"
	"iter"
)

// logCuts is how often the log's end has moved back, and to where the last time. It
// changes only while readers are excluded.
type logCuts struct{ count, last int64 }

// A part is a run of the bytes of Records: own, or else size bytes at an offset of the log.
type part struct {
	own    []byte
	offset int64
	size   int
}

// parts yields the bytes from an offset on. Neighbours are joined, which never lie in two
// segments, since a segment ends in a marker.
func (r *Records) parts(skip int) iter.Seq[part] {
	return func(yield func(part) bool) {
		var run part
		flush := func() bool {
			p, skipped := run, min(skip, run.size)
			run, skip = part{}, skip-skipped
			if p.own != nil {
				p.own = p.own[skipped:]
			}
			p.offset, p.size = p.offset+int64(skipped), p.size-skipped
			return p.size == 0 || yield(p)
		}
		own := func(from, to int32) bool {
			if from == to {
				return true
			}
			if run.own == nil || run.offset+int64(run.size) != int64(from) {
				if !flush() {
					return false
				}
				run.offset = int64(from)
			}
			run.own = r.own[run.offset:to]
			run.size = len(run.own)
			return true
		}
		for i := range r.refs {
			ref := &r.refs[i]
			if !own(ref.from, ref.split) {
				return
			}
			if ref.span > 0 {
				if run.own != nil || run.offset+int64(run.size) != ref.spanAt {
					if !flush() {
						return
					}
					run.offset = ref.spanAt
				}
				run.size += int(ref.span)
			}
			if !own(ref.split, ref.to) {
				return
			}
		}
		flush()
	}
}

// check runs under Store.readers.
func (r *Records) check() error {
	switch s := r.store; {
	case s.closed:
		return ErrClosed
	case r.lowest < s.log.Start():
		return fmt.Errorf("%w: log offset %d has expired", ErrGone, r.lowest)
	case s.cuts.count > r.cuts+1, s.cuts.count > r.cuts && s.cuts.last < r.highest:
		return fmt.Errorf("%w: the log has been cut back to offset %d", ErrGone, s.cuts.last)
	}
	return nil
}

// Copy fills dst with the bytes from an offset on, which must be there. It may wait for the disk.
func (r *Records) Copy(dst []byte, from int) error {
	if len(dst) == 0 {
		return nil
	}
	s := r.store
	if r.highest > 0 {
		s.readers.RLock()
		defer s.readers.RUnlock()
		if err := r.check(); err != nil {
			return err
		}
	}
	log := s.log.Reader()
	defer log.Close()
	for p := range r.parts(from) {
		n := min(p.size, len(dst))
		if p.own != nil {
			copy(dst, p.own)
		} else if _, err := log.Append(dst[:0], p.offset, n, log.Resident(p.offset, n)); err != nil {
			return err
		}
		if dst = dst[n:]; len(dst) == 0 {
			break
		}
	}
	return nil
}

// Lend appends to dst the bytes from an offset on, where they lie, as far as dst has
// capacity and they are in memory. Only the kernel may read them, since a fault would
// end the process. If Lend has appended any, Return must follow soon: until then the log
// can neither expire nor be cut. Unless first is set, the caller may hold another loan.
func (r *Records) Lend(dst [][]byte, from int, first bool) [][]byte {
	s, before := r.store, len(dst)
	if r.highest > 0 {
		if first {
			s.readers.RLock()
		} else if !s.readers.TryRLock() { // a writer would wait for the other loan, and this for the writer
			return dst
		}
		r.pinned = true
		if r.check() != nil { // Copy says why
			r.Return()
			return dst
		}
	}
	log := s.log.Reader()
	for p := range r.parts(from) {
		if p.own == nil && log.Resident(p.offset, p.size) {
			p.own = log.Mapped(p.offset, p.size)
		}
		if p.own == nil || len(dst) == cap(dst) {
			break
		}
		dst = append(dst, p.own)
	}
	if len(dst) == before {
		r.Return()
	}
	return dst
}

// Return ends a loan.
func (r *Records) Return() {
	if r.pinned {
		r.pinned = false
		r.store.readers.RUnlock()
	}
}
