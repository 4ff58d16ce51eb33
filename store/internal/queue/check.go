package queue

// A Set that came from a bounds file knows what each queue should hold, but has seen no
// queue's files. Each queue is checked once: in the background, or before its files are
// first changed, since later entries would hide that earlier ones are gone.

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// checkers is how many queues are checked at once.
const checkers = 2

// Check checks up to n queues that are still unchecked, less as many as writes have
// checked since the last call.
func (s *Set) Check(n int) error {
	for n -= int(s.checks.Swap(0)); n > 0; n -= step {
		if more, err := s.checkStep(min(n, step)); !more || err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) checkStep(n int) (more bool, err error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	n = min(n, len(s.unchecked))
	var places []dirtyQueue
	for _, q := range s.unchecked[:n] {
		if q.unchecked {
			places = append(places, dirtyQueue{queue: q})
		}
	}
	s.unchecked = s.unchecked[n:]
	for i, failure := range inParallel(places, checkers, (*Queue).check) {
		if failure != nil { // it goes last, so that it holds up no other
			s.unchecked, err = append(s.unchecked, places[i].queue), cmp.Or(err, failure)
		}
	}
	if len(s.unchecked) == 0 {
		s.unchecked = nil
	}
	return s.unchecked != nil, err
}

// CheckAfter fails unless the queues that a Cut at offset would read have their files.
// It is for the appender.
func (s *Set) CheckAfter(offset int64) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	for _, q := range s.All() {
		if q.logEnd <= offset {
			continue
		}
		if err := q.check(); err != nil {
			return err
		}
		s.dirtyMu.Lock()
		_, damaged := s.damaged[q]
		s.dirtyMu.Unlock()
		if damaged {
			return fmt.Errorf("a file in %s is lost or cut short, and must first be rebuilt", q.dir())
		}
	}
	return nil
}

// check runs under writeMu. An error means that it cannot tell.
func (q *Queue) check() error {
	if !q.unchecked {
		return nil
	}
	files, err := q.damagedFiles()
	if err != nil {
		return err
	}
	q.unchecked = false
	if len(files) == 0 {
		return nil
	}
	s := q.set
	s.dirtyMu.Lock()
	s.damaged[q] = files
	s.dirtyMu.Unlock()
	if q.isDropped() {
		s.forgetDamage(q)
	}
	return nil
}

// damagedFiles returns the first offset of each file that is missing, has another size, or
// lacks its first or last entry.
func (q *Queue) damagedFiles() (starts []int64, err error) {
	q.mu.Lock()
	first, written := q.min, q.written
	q.mu.Unlock()
	for start := q.set.fileStart(first); start < written; start += q.set.perFile {
		whole, err := q.isWhole(start, min(written-start, q.set.perFile))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if !whole {
			starts = append(starts, start)
		}
	}
	return starts, nil
}

func (q *Queue) isWhole(start, entries int64) (bool, error) {
	f, err := q.set.fs.Open(q.Path(start))
	if err != nil {
		return false, err
	}
	defer f.Close() //nolint:errcheck // only read
	if size, err := f.Size(); err != nil || size != q.set.perFile*EntrySize {
		return false, err
	}
	var b [EntrySize]byte
	for _, i := range slices.Compact([]int64{0, entries - 1}) {
		if _, err := f.ReadAt(b[:], i*EntrySize); err != nil || Decode(b[:]).Size <= 0 {
			return false, err
		}
	}
	return true, nil
}

// Damaged reports whether a check has found damage that is still there.
func (s *Set) Damaged() bool {
	s.dirtyMu.Lock()
	defer s.dirtyMu.Unlock()
	return len(s.damaged) > 0
}

// TakeDamage returns, by their first offsets, the damaged files that checks have found
// since the last call. Their queues count as damaged until Mended.
func (s *Set) TakeDamage() map[*Queue][]int64 {
	s.dirtyMu.Lock()
	defer s.dirtyMu.Unlock()
	found := map[*Queue][]int64{}
	for q, files := range s.damaged {
		if files != nil {
			found[q], s.damaged[q] = files, nil
		}
	}
	return found
}

// ReturnDamage undoes TakeDamage, so that the files are tried again.
func (s *Set) ReturnDamage(found map[*Queue][]int64) {
	s.dirtyMu.Lock()
	defer s.dirtyMu.Unlock()
	for q, files := range found {
		if _, damaged := s.damaged[q]; damaged {
			s.damaged[q] = files
		}
	}
}

// Mended is told of a queue whose damaged files have been patched. It looks for itself.
func (q *Queue) Mended() error {
	q.set.writeMu.Lock()
	defer q.set.writeMu.Unlock()
	files, err := q.damagedFiles()
	if err == nil && len(files) == 0 {
		q.set.forgetDamage(q)
	}
	return err
}

func (s *Set) forgetDamage(q *Queue) {
	s.dirtyMu.Lock()
	defer s.dirtyMu.Unlock()
	delete(s.damaged, q)
}
