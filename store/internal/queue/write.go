package queue

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/goddard-mq/goddard/store/vfs"
)

// syncEach is the most queues that are synced one by one. For more, one sync of
// the file system is cheaper.
const syncEach = 64

// Write removes the files of dropped queues, then moves every tail to its
// files. What it fails to do stays for the next call.
func (s *Set) Write() error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	// Taken together, so that no queue writes into a directory that is still to go.
	s.dirtyMu.Lock()
	dirty, removals := s.dirty, s.removals
	s.dirty, s.removals = nil, nil
	s.dirtyMu.Unlock()

	var err error
	for _, dir := range slices.Sorted(maps.Keys(removals)) {
		if err == nil {
			err = s.removeDir(dir)
		}
		if err != nil {
			s.scheduleRemoval(dir)
		}
	}
	if err == nil {
		// One queue's failure must not hold the others' memory.
		dirty = slices.DeleteFunc(dirty, func(q *Queue) bool {
			idle, writeErr := q.write()
			if err == nil {
				err = writeErr
			}
			return idle
		})
	}
	s.list(dirty...)
	return err
}

// WriteOut is Write for one queue. It leaves the queue alone while files are still to be removed.
func (q *Queue) WriteOut() error {
	q.mu.Lock()
	idle := len(q.tail) == 0
	q.mu.Unlock()
	if idle {
		return nil
	}
	s := q.set
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.dirtyMu.Lock()
	waits := len(s.removals) > 0
	s.dirtyMu.Unlock()
	if waits {
		return nil
	}
	_, err := q.write()
	return err
}

func (s *Set) removeDir(dir string) error {
	if err := s.fs.Remove(dir); err != nil {
		return err
	}
	if err := s.fs.SyncDir(filepath.Dir(dir)); !errors.Is(err, fs.ErrNotExist) {
		return vfs.SyncError(err)
	}
	return nil
}

// write keeps the queue listed, with its buffer, until a round finds it idle.
func (q *Queue) write() (idle bool, err error) {
	q.mu.Lock()
	tail, from := q.tail, q.written
	if len(tail) == 0 {
		q.tail, q.listed = nil, false
	}
	q.mu.Unlock()
	if len(tail) == 0 {
		return true, nil
	}
	if q.unpadded {
		start := q.set.fileStart(from)
		if err := q.writeAt(bytes.Repeat(Entry{Size: paddingSize}.appendTo(nil), int(from-start)), start); err != nil {
			return false, err
		}
		q.unpadded = false
	}
	if err := q.writeAt(tail, from); err != nil {
		return false, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.dropped {
		rest := q.tail[len(tail):]
		if cap(q.tail) > 4*len(q.tail) { // a burst is over
			q.tail = nil
		}
		q.tail = append(q.tail[:0], rest...)
		q.written += int64(len(tail) / EntrySize)
		q.set.pending.Add(-int64(len(tail)))
	}
	return false, nil
}

func (q *Queue) writeAt(entries []byte, offset int64) error {
	s := q.set
	for len(entries) > 0 {
		n := min(int64(len(entries)/EntrySize), s.FileEnd(offset)-offset)
		path := q.Path(offset)
		f, err := s.fs.Edit(path)
		created := errors.Is(err, fs.ErrNotExist)
		if created {
			f, err = q.create(path)
		}
		if err != nil {
			return err
		}
		s.touch(q, span{offset, offset + n, created})
		_, err = f.WriteAt(entries[:n*EntrySize], offset%s.perFile*EntrySize)
		if err = errors.Join(err, f.Close()); err != nil {
			return err
		}
		entries, offset = entries[n*EntrySize:], offset+n
	}
	return nil
}

// create leaves the new names for Sync, which does thousands at once.
func (q *Queue) create(path string) (vfs.File, error) {
	s := q.set
	for _, dir := range []string{s.dir, filepath.Dir(q.dir()), q.dir()} {
		if err := s.fs.Mkdir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	return s.fs.Create(path, s.perFile*EntrySize)
}

func (s *Set) touch(q *Queue, next span) {
	if old, ok := s.unsynced[q]; ok {
		next = span{min(old.from, next.from), max(old.to, next.to), old.newNames || next.newNames}
	}
	s.unsynced[q] = next
}

// Sync makes what Write wrote durable. Calls must not overlap.
func (s *Set) Sync() error {
	s.writeMu.Lock()
	unsynced := s.unsynced
	s.unsynced = map[*Queue]span{}
	s.writeMu.Unlock()

	err := errors.ErrUnsupported
	if len(unsynced) > syncEach {
		err = vfs.SyncError(s.fs.SyncAll(s.dir))
		if err == nil { // the directory may be a mount or a link
			err = vfs.SyncError(s.fs.SyncDir(filepath.Dir(s.dir)))
		}
	}
	if errors.Is(err, errors.ErrUnsupported) {
		err = s.syncFiles(unsynced)
	}
	if err != nil {
		s.writeMu.Lock()
		defer s.writeMu.Unlock()
		for q, written := range unsynced {
			s.touch(q, written)
		}
	}
	return err
}

// syncFiles passes over what is missing, which was dropped or cut since it was written.
func (s *Set) syncFiles(unsynced map[*Queue]span) error {
	var files, dirs []string
	for q, written := range unsynced {
		for at := s.fileStart(written.from); at < written.to; at += s.perFile {
			files = append(files, q.Path(at))
		}
		if written.newNames {
			dirs = append(dirs, q.dir(), filepath.Dir(q.dir()), s.dir, filepath.Dir(s.dir))
		}
	}
	slices.Sort(files)
	for _, path := range files {
		if err := vfs.SyncFile(s.fs, path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		if err := s.fs.SyncDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return vfs.SyncError(err)
		}
	}
	return nil
}
