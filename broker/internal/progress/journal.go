package progress

// goddard/readers.log. Each line is the CRC-32 of a JSON object, in 8 hex digits,
// a space and the object. The first gives the version. Each later one sets a
// reader's fields and some of its cursors, so a change costs one append and one
// sync however large the table is. The file is written afresh when a reader goes,
// and when it has doubled.

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	journalVersion = 1
	// journalSlack is how far the file may grow past twice its fresh size.
	journalSlack = 1 << 20
)

type line struct {
	Version int `json:",omitempty"`

	Topic    string                `json:",omitempty"`
	Group    string                `json:",omitempty"`
	Tracked  bool                  `json:",omitempty"`
	Deletion int64                 `json:",omitempty"`
	Queues   map[int32]savedCursor `json:",omitempty"`
}

type savedCursor struct {
	Start int64
	Stale *stale `json:",omitempty"`
}

type journal struct {
	// These belong to Table.mu.
	pending []byte
	changes int64

	saved atomic.Int64 // the last change that nobody need wait for

	mu          sync.Mutex
	size, fresh int64 // of the file, now and when it was last written whole
	// torn says that the file cannot be appended to, and behind that it lacks changes.
	torn, behind bool
}

func (t *Table) path() string { return filepath.Join(t.cfg.Root, "goddard", "readers.log") }

func appendLine(text []byte, l *line) []byte {
	object, _ := json.Marshal(l) // numbers and strings
	return fmt.Appendf(text, "%08x %s\n", crc32.ChecksumIEEE(object), object)
}

// parseLines returns the lines that are intact, and whether all are.
func parseLines(data []byte) (lines []line, whole bool) {
	whole = true
	for text := range bytes.Lines(data) {
		text, ended := bytes.CutSuffix(text, []byte("\n"))
		sum, object, _ := bytes.Cut(text, []byte(" "))
		var l line
		if !ended || string(sum) != fmt.Sprintf("%08x", crc32.ChecksumIEEE(object)) || json.Unmarshal(object, &l) != nil {
			whole = false
			continue
		}
		lines = append(lines, l)
	}
	return lines, whole
}

func (t *Table) load() error {
	j := &t.journal
	j.torn = true
	data, err := vfs.ReadFile(t.cfg.FS, t.path())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !t.cfg.Store.LastRun().Ours:
		return errors.Join(t.cfg.FS.Remove(t.path()), t.cfg.FS.SyncDir(filepath.Dir(t.path())))
	}
	lines, whole := parseLines(data)
	if len(lines) > 0 && lines[0].Version > journalVersion {
		return fmt.Errorf("%s has format %d and this Goddard reads %d: use a newer one", t.path(), lines[0].Version, journalVersion)
	}
	if !whole {
		t.cfg.Log.Warn("left out a line that a crash or damage has spoilt", "file", t.path())
	}
	for i := range lines {
		t.apply(&lines[i])
	}
	// kill -9 may have left the last lines unsynced, so the next change writes them again.
	j.torn = !whole || len(lines) == 0 || !t.cfg.Store.LastRun().Clean
	j.size, j.fresh = int64(len(data)), int64(len(data))
	return nil
}

func (t *Table) apply(l *line) {
	if l.Version != 0 {
		return
	}
	key := offsets.Key{Topic: l.Topic, Group: l.Group}
	r := t.find(key)
	if r == nil {
		r = t.add(key)
	}
	r.tracked, r.deletion = l.Tracked, l.Deletion
	t.deletions = max(t.deletions, l.Deletion)
	for id, saved := range l.Queues {
		c := t.cursor(r, id)
		c.start, c.stale = saved.Start, saved.Stale
	}
}

func (r *reader) line() *line {
	return &line{Topic: r.key.Topic, Group: r.key.Group, Tracked: r.tracked, Deletion: r.deletion, Queues: map[int32]savedCursor{}}
}

// add queues a line for the file. Table.mu is held.
func (j *journal) add(l *line) {
	j.pending = appendLine(j.pending, l)
	j.changes++
}

// record queues a reader's fields and some of its cursors for the file. t.mu is held.
func (t *Table) record(r *reader, queues ...int32) {
	l := r.line()
	for _, id := range queues {
		if c := r.cursors[id]; c != nil {
			l.Queues[id] = savedCursor{c.start, c.stale}
		}
	}
	t.journal.add(l)
	r.change = t.journal.changes
	t.cfg.Changes.Record(Key(r.key))
}

// save waits until a change is durable. Consumers must go on when the disk is
// full, so a failure is only logged, and Flush tries again.
func (t *Table) save(change int64) {
	j := &t.journal
	if j.saved.Load() >= change {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.saved.Load() >= change {
		return
	}
	var err error
	switch {
	case j.behind:
		_, last := t.takePending()
		j.saved.Store(last)
	case j.torn || j.size > 2*j.fresh+journalSlack:
		err = t.writeAll()
	default:
		err = t.writePending()
	}
	if err != nil {
		t.cfg.Log.Error("cannot save where groups start, and will try again", "error", err)
	}
}

func (t *Table) takePending() (text []byte, last int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	text, t.journal.pending = t.journal.pending, nil
	return text, t.journal.changes
}

func (t *Table) writePending() error {
	j := &t.journal
	text, last := t.takePending()
	defer j.saved.Store(last)
	file, err := t.cfg.FS.Edit(t.path())
	if err == nil {
		if _, err = file.WriteAt(text, j.size); err == nil {
			err = file.Sync()
		}
		err = errors.Join(err, file.Close())
	}
	j.size += int64(len(text))
	j.behind = err != nil
	return err
}

func (t *Table) writeAll() error {
	j := &t.journal
	text := appendLine(nil, &line{Version: journalVersion})
	t.mu.Lock()
	for r := range t.all() {
		l := r.line()
		for id, c := range r.cursors {
			if c.start != 0 || c.stale != nil {
				l.Queues[id] = savedCursor{c.start, c.stale}
			}
		}
		text = appendLine(text, l)
	}
	j.pending = nil
	defer j.saved.Store(j.changes)
	t.mu.Unlock()

	err := vfs.MkdirAll(t.cfg.FS, filepath.Dir(t.path()))
	if err == nil {
		err = vfs.WriteFile(t.cfg.FS, t.path(), text)
	}
	j.size, j.fresh = int64(len(text)), int64(len(text))
	j.torn, j.behind = false, err != nil
	if err != nil {
		return fmt.Errorf("save %s: %w", t.path(), err)
	}
	return nil
}

// rewrite writes the file afresh.
func (t *Table) rewrite() error {
	t.journal.mu.Lock()
	defer t.journal.mu.Unlock()
	return t.writeAll()
}

// Flush writes the file if an earlier write failed.
func (t *Table) Flush() error {
	t.journal.mu.Lock()
	defer t.journal.mu.Unlock()
	if !t.journal.behind {
		return nil
	}
	return t.writeAll()
}
