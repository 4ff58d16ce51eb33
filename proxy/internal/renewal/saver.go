package renewal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	// saveAfter keeps from the journal the messages that are settled promptly, which are nearly
	// all. One that a crash loses before then is still settled by its first handle, if that
	// happens before the handle expires.
	saveAfter = 2 * time.Second
	// saveRetry is the pause after a failed write.
	saveRetry = 5 * time.Second
	// slack is how many dead frames a journal may have, beyond one for each live one.
	slack = 4096
	// encodeBatch is how many entries are encoded before others get the table's lock.
	encodeBatch = 256
)

// A saver writes a table's journal, on a goroutine of its own, so that a slow disk delays
// no renewal and no ack.
//
// It appends each change as soon as it can, and does not sync: kill -9 loses next to nothing,
// and a power loss leaves the table as it was some seconds earlier. An entry that is missing
// or out of date makes a message return once more, and never loses one. The file is written
// whole and durably at the first change after Open, after a failed write, when most of it is
// dead, and at Close. A table with nothing to save has no file after any of these.
type saver struct {
	table *Table
	fs    vfs.FS
	path  string

	wake, stop, stopped chan struct{}

	exists bool     // the file is there, and is a journal
	file   vfs.File // nil if the next write must be of the whole
	size   int64
	frames int
	live   int // how many entries the file has
}

// restore fills a new table from its journal, and starts the saver.
func (t *Table) restore() {
	s := &saver{table: t, fs: t.cfg.FS, path: t.cfg.Path}
	s.wake, s.stop, s.stopped = make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	records, err := s.read()
	if err != nil {
		t.cfg.Log.Warn("could not read all of the renewed handles, so some messages may be delivered again", "file", s.path, "cause", err)
	}
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.saver = s
	for _, r := range records {
		left := r.expires.Sub(now)
		if left <= 0 {
			continue
		}
		e := &entry{record: *r, saved: true}
		// From here on the monotonic clock counts, which the times in a file lack.
		e.since = now.Add(min(r.since.Sub(now), 0))
		e.expires = now.Add(left)
		e.renewAt = e.expires.Add(-t.cfg.Ahead)
		t.add(e)
	}
	go s.run()
}

func (s *saver) read() ([]*record, error) {
	file, err := s.fs.Open(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	records, err := readJournal(io.NewSectionReader(file, 0, math.MaxInt64))
	s.exists = !errors.Is(err, errForeign)
	return records, err
}

// save has the journal get an entry as it is now.
func (t *Table) save(e *entry) {
	if t.saver != nil {
		e.young = false
		t.unsaved[e] = struct{}{}
		wakeup.Send(t.saver.wake)
	}
}

func (s *saver) run() {
	defer close(s.stopped)
	wake := s.wake
	var retry <-chan time.Time
	for {
		select {
		case <-s.stop:
			return
		case <-wake:
		case <-retry:
		}
		wake, retry = s.wake, nil
		if err := s.flush(); err != nil {
			s.table.cfg.Log.Warn("could not save the renewed handles, so a restart may deliver messages again", "file", s.path, "cause", err)
			s.closeFile()
			wake, retry = nil, time.After(saveRetry)
		}
	}
}

func (s *saver) flush() error {
	if s.file == nil || s.frames > 2*s.live+slack {
		return s.rewrite(false)
	}
	t := s.table
	t.mu.Lock()
	changed := t.unsaved
	t.unsaved = map[*entry]struct{}{}
	t.mu.Unlock()

	data := s.encode(nil, slices.Collect(maps.Keys(changed)), false)
	_, err := s.file.WriteAt(data, s.size)
	s.size += int64(len(data))
	return err
}

// rewrite replaces the file with one that has the table's entries, and no dead frame.
func (s *saver) rewrite(withYoung bool) error {
	s.closeFile()
	t := s.table
	t.mu.Lock()
	entries := make([]*entry, 0, len(t.entries))
	for _, e := range t.entries {
		if withYoung || !e.young {
			entries = append(entries, e)
		}
	}
	t.unsaved = map[*entry]struct{}{}
	t.mu.Unlock()

	s.frames, s.live = 0, 0
	data := s.encode([]byte(journalHeader), entries, true)
	if s.live == 0 {
		return s.remove()
	}
	if err := vfs.MkdirAll(s.fs, filepath.Dir(s.path)); err != nil {
		return err
	}
	s.exists = true // even a failed write may have put it there
	if err := vfs.WriteFile(s.fs, s.path, data); err != nil {
		return err
	}
	file, err := s.fs.Edit(s.path)
	if err != nil {
		return err
	}
	s.file, s.size = file, int64(len(data))
	return nil
}

// encode appends the frames that bring the file, or a new one, up to date on some entries.
func (s *saver) encode(data []byte, entries []*entry, newFile bool) []byte {
	t := s.table
	for batch := range slices.Chunk(entries, encodeBatch) {
		t.mu.Lock()
		for _, e := range batch {
			inFile := e.saved && !newFile
			gone := e.ended || e.abandoned
			e.saved = !gone
			if gone && !inFile {
				continue
			}
			data = appendFrame(data, &e.record, gone)
			s.frames++
			if gone {
				s.live--
			} else if !inFile {
				s.live++
			}
		}
		t.mu.Unlock()
	}
	return data
}

func (s *saver) remove() error {
	if !s.exists {
		return nil
	}
	if err := s.fs.Remove(s.path); err != nil {
		return err
	}
	s.exists = false
	return s.fs.SyncDir(filepath.Dir(s.path))
}

func (s *saver) closeFile() {
	if s.file != nil {
		_ = s.file.Close() // the next write replaces the file
		s.file = nil
	}
}

func (s *saver) close() error {
	close(s.stop)
	<-s.stopped
	defer s.closeFile()
	if err := s.rewrite(true); err != nil {
		return fmt.Errorf("save the renewed handles in %s: %w", s.path, err)
	}
	return nil
}
