package commitlog

import (
	"errors"
	"slices"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Resync sets the marks to end, after making [from, end) durable. It writes
// those bytes again: after a failed sync the page cache shows bytes that the
// disk lacks, and only a new write makes the system try them again.
func (l *Log) Resync(from, end int64) error {
	if from < end {
		buf := make([]byte, min(end-from, scanChunk))
		r := l.Reader()
		defer r.Close()
		for at := from; at < end; {
			p := buf[:min(int64(len(buf)), end-at, l.Room(at))]
			if err := r.pread(p, at); err != nil {
				return err
			}
			if err := l.write(p, at, false); err != nil {
				return err
			}
			at += int64(len(p))
		}
	}
	// A killed process may have left the names unsynced too.
	if len(l.bases) > 0 {
		if err := l.syncFirstName(); err != nil {
			return err
		}
	}
	if err := l.syncOpen(end); err != nil {
		return err
	}
	l.written.Store(end)
	l.synced.Store(end)
	return nil
}

// Cut durably erases everything from the boundary end on, since Java would accept
// old records that lay past the end. It needs no free space. Nobody may be reading
// there. A failed Cut may be repeated.
func (l *Log) Cut(end int64) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.written.Store(min(l.Written(), end))
	l.synced.Store(min(l.Synced(), end))
	if err := l.framing.Truncate(end); err != nil {
		return err
	}
	for ; len(l.spare) > 0; l.spare = l.spare[1:] {
		l.mu.Lock()
		l.newNames = true
		l.mu.Unlock()
		if err := l.fs.Remove(l.spare[0]); err != nil {
			return err
		}
	}
	// The first segment stays, because its name is all that records the log's start.
	for n := len(l.bases) - 1; n > 0 && l.bases[n] >= end; n-- {
		if err := l.remove(l.bases[n]); err != nil {
			return err
		}
		l.bases = l.bases[:n]
	}
	if !slices.Contains(l.bases, l.Base(end)) {
		return l.syncOpen(end)
	}
	i := slices.IndexFunc(l.open, func(s openSegment) bool { return s.base == l.Base(end) })
	if i < 0 {
		f, err := l.fs.Edit(l.Path(end))
		if err != nil {
			return err
		}
		i, l.open = len(l.open), append(l.open, openSegment{l.Base(end), f})
	}
	if err := vfs.Zero(l.open[i].file, end%l.size, l.size); err != nil {
		return err
	}
	return l.syncOpen(end)
}

// Rebase moves the start of a log that holds nothing to the start of a segment.
func (l *Log) Rebase(start int64) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	for ; len(l.bases) > 0; l.bases = l.bases[1:] {
		if err := l.remove(l.bases[0]); err != nil {
			return err
		}
	}
	if err := l.syncOpen(0); err != nil {
		return err
	}
	l.setMarks(start)
	l.firstNameSynced = false
	return nil
}

func (l *Log) remove(base int64) (err error) {
	l.mu.Lock()
	if m := l.maps[base]; m != nil {
		err = m.Close()
		delete(l.maps, base)
	}
	if i := slices.IndexFunc(l.open, func(s openSegment) bool { return s.base == base }); i >= 0 {
		err = errors.Join(err, l.open[i].file.Close())
		l.open = slices.Delete(l.open, i, i+1)
	}
	l.newNames = true
	l.mu.Unlock()
	if err = errors.Join(err, l.fs.Remove(l.Path(base))); err == nil {
		l.dirs.move(base, "")
	}
	return err
}
