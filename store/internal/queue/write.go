package queue

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	// syncEach is the most queues that are synced one by one. For more, one sync of
	// the file system is cheaper.
	syncEach = 64
	// writers is the most queues that are written at once, as each may wait for a cold disk.
	writers = 8
	// busyTail is the length from which a tail that is written keeps its buffer.
	busyTail = 128
	// writeEntries is the most entries in one write.
	writeEntries = 4096
)

var writeBuffers = sync.Pool{New: func() any { return new([writeEntries * EntrySize]byte) }}

// write moves the tail to the files, under writeMu. inTurn says that the queue's place in
// the dirty list goes if this succeeds.
func (q *Queue) write(inTurn bool) error {
	q.mu.Lock()
	t, from := q.tail, q.written
	if inTurn {
		q.listed = false
	}
	q.mu.Unlock()
	n := t.len()
	if n == 0 {
		return nil
	}
	err := q.writeTail(&t, from)
	s := q.set
	q.mu.Lock()
	defer q.mu.Unlock()
	if err != nil {
		q.listed = true
		return err
	}
	if q.dropped {
		return nil
	}
	q.tail.discard(n)
	q.written += int64(n)
	s.removed.Add(int64(n))
	if n < busyTail {
		q.tail.shrink()
		return nil
	}
	s.filesMu.Lock()
	defer s.filesMu.Unlock()
	s.buffered = append(s.buffered, q)
	return nil
}

// Shrink frees the buffers of the queues that were busy when they were written, and are no longer.
func (s *Set) Shrink() {
	s.filesMu.Lock()
	buffered := s.buffered
	s.buffered = nil
	s.filesMu.Unlock()
	for _, q := range buffered {
		q.mu.Lock()
		if q.tail.len() < busyTail {
			q.tail.shrink()
		}
		q.mu.Unlock()
	}
}

func (q *Queue) writeTail(t *tail, from int64) error {
	if q.unchecked {
		if err := q.check(); err != nil {
			return err
		}
		q.set.checks.Add(1)
	}
	if q.unpadded {
		start := q.set.fileStart(from)
		if err := q.writeAt(bytes.Repeat(Entry{Size: paddingSize}.appendTo(nil), int(from-start)), start); err != nil {
			return err
		}
		q.unpadded = false
	}
	buf := writeBuffers.Get().(*[writeEntries * EntrySize]byte)
	defer writeBuffers.Put(buf)
	for i := 0; i < t.len(); i += writeEntries {
		if err := q.writeAt(t.appendTo(buf[:0], i, min(i+writeEntries, t.len())), from+int64(i)); err != nil {
			return err
		}
	}
	return nil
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
	if err := s.makeDir(filepath.Dir(path), 2); err != nil {
		return nil, err
	}
	return s.fs.Create(path, s.perFile*EntrySize)
}

// makeDir makes dir if it is missing, and up to so many of its parents.
func (s *Set) makeDir(dir string, parents int) error {
	err := s.fs.Mkdir(dir)
	if errors.Is(err, fs.ErrNotExist) && parents > 0 {
		if err = s.makeDir(filepath.Dir(dir), parents-1); err == nil {
			err = s.fs.Mkdir(dir)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (s *Set) touch(q *Queue, next span) {
	s.filesMu.Lock()
	defer s.filesMu.Unlock()
	if old, ok := s.unsynced[q]; ok {
		next = span{min(old.from, next.from), max(old.to, next.to), old.newNames || next.newNames}
	}
	s.unsynced[q] = next
}

// Sync makes what Write wrote durable. Calls must not overlap.
func (s *Set) Sync() error {
	s.writeMu.Lock()
	s.filesMu.Lock()
	unsynced := s.unsynced
	s.unsynced = map[*Queue]span{}
	s.filesMu.Unlock()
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
