// Package commitlog owns the commit log's files: segments of one size, named by
// the offset of their first byte, that hold the records. Framing explains how
// those lie in a segment.
//
// Writes use pwrite, so a full disk is an error. Reads use read-only maps when
// the pages are resident, and pread when they are not.
package commitlog

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goddard-mq/goddard/store/vfs"
)

// maxOpen bounds the descriptors of segments that wait for a sync.
const maxOpen = 16

// Log is a commit log. It has one writer, who alone calls Write, WriteRecords,
// Advance, Cut, Rebase and Resync. Anyone may sync, and read below the written mark.
type Log struct {
	fs   vfs.FS
	dirs segmentDirs
	size int64

	framing Framing
	layout  Layout
	frames  []byte // the writer's buffer

	start, written, synced atomic.Int64

	bases           []int64 // of the segment files, in order; the writer's
	firstNameSynced bool
	spare           []string // files that a crash left without a size, and blank twins
	expired         []string // files that Purge deletes

	// syncMu admits one sync at a time, since the system reports a failure to only one caller.
	syncMu sync.Mutex
	failed error
	hinted int64 // StartWriteback has passed this

	mu       sync.Mutex // after syncMu
	open     []openSegment
	newNames bool
	maps     map[int64]vfs.Mapping

	resident [residentSlots]atomic.Uint64
}

type openSegment struct {
	base int64
	file vfs.File
}

func (l *Log) setMarks(offset int64) {
	l.start.Store(offset)
	l.written.Store(offset)
	l.synced.Store(offset)
}

// Start is the offset of the oldest byte.
func (l *Log) Start() int64 { return l.start.Load() }

// Written is the offset after the newest byte.
func (l *Log) Written() int64 { return l.written.Load() }

// Synced is the offset below which every byte is durable.
func (l *Log) Synced() int64 { return l.synced.Load() }

// Base returns the start of the segment that holds offset.
func (l *Log) Base(offset int64) int64 { return offset - offset%l.size }

// Room returns the bytes from offset to the end of its segment.
func (l *Log) Room(offset int64) int64 { return l.size - offset%l.size }

// Segments returns the start of each segment file. Only the writer may call it.
func (l *Log) Segments() []int64 { return l.bases }

// Contiguous returns the offset at which the segment files first break off.
func (l *Log) Contiguous() int64 {
	end := l.Start()
	for _, base := range l.bases {
		if base == end {
			end += l.size
		}
	}
	return end
}

// Write puts p at offset, which is at or past the written mark. The bytes count
// only after Advance. After a failure the caller must Cut.
func (l *Log) Write(p []byte, offset int64) error { return l.write(p, offset, true) }

// write may also write over bytes of the log, unless atEnd is set.
func (l *Log) write(p []byte, offset int64, atEnd bool) error {
	for len(p) > 0 {
		f, err := l.writable(l.Base(offset))
		if err != nil {
			return err
		}
		n := min(int64(len(p)), l.Room(offset))
		at := offset % l.size
		if atEnd {
			if err := l.prepare(f, at, at+n); err != nil {
				return err
			}
		}
		if _, err := f.WriteAt(p[:n], at); err != nil {
			return err
		}
		p, offset = p[n:], offset+n
	}
	return nil
}

// Advance moves the written mark up to end.
func (l *Log) Advance(end int64) { l.written.Store(end) }

func (l *Log) writable(base int64) (f vfs.File, err error) {
	l.mu.Lock()
	open := len(l.open)
	if open > 0 && l.open[open-1].base == base {
		f = l.open[open-1].file
	}
	l.mu.Unlock()
	if f != nil {
		return f, l.syncFirstName()
	}
	if open >= maxOpen {
		l.syncMu.Lock()
		err = l.syncOpen(base)
		l.syncMu.Unlock()
		if err != nil {
			return nil, err
		}
	}
	_, exists := slices.BinarySearch(l.bases, base)
	if exists {
		f, err = l.fs.Edit(l.Path(base))
	} else {
		f, err = l.create(base)
	}
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	l.open = append(l.open, openSegment{base, f})
	l.newNames = l.newNames || !exists
	l.mu.Unlock()
	return f, l.syncFirstName()
}

// syncFirstName makes the first segment's name durable before a second exists, or a
// crash could move the log's start.
func (l *Log) syncFirstName() error {
	if l.firstNameSynced {
		return nil
	}
	err := l.eachDir(func(dir string) error { return vfs.SyncDirAndName(l.fs, dir) })
	l.firstNameSynced = err == nil
	return err
}

// Sync raises the synced mark to the written mark. Once it has failed with
// vfs.ErrSync it never succeeds.
func (l *Log) Sync() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	written := l.Written()
	if l.failed != nil || written == l.Synced() {
		return l.failed
	}
	if err := l.syncOpen(written); err != nil {
		return err
	}
	l.synced.Store(written)
	return nil
}

// writebackStep keeps StartWriteback off the pages that the next append will touch.
const writebackStep = maxWindow

// StartWriteback sends what has been written towards the disk, and does not wait. A sync
// that finds tens of megabytes to write holds a processor, and so replies, for as long.
func (l *Log) StartWriteback() {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	written := l.Written()
	var last openSegment
	l.mu.Lock()
	if len(l.open) > 0 {
		last = l.open[len(l.open)-1]
	}
	l.mu.Unlock()
	from, to := max(min(l.hinted, written), l.Synced(), last.base)-last.base, min(written-last.base, l.size)
	to -= to % writebackStep
	if last.file != nil && to > from {
		last.file.StartWriteback(from, to-from)
		l.hinted = last.base + to
	}
}

// syncOpen syncs the open segments and closes those that end at or before done.
func (l *Log) syncOpen(done int64) (err error) {
	if l.failed != nil {
		return l.failed
	}
	var room [maxOpen + 1]openSegment
	l.mu.Lock()
	open, newNames := append(room[:0], l.open...), l.newNames
	l.newNames = false
	l.mu.Unlock()
	for i := 0; i < len(open) && err == nil; i++ {
		err = open[i].file.Sync()
	}
	if err == nil && newNames {
		err = l.eachDir(l.fs.SyncDir)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err = vfs.SyncError(err); err != nil {
		l.newNames = l.newNames || newNames
		if errors.Is(err, vfs.ErrSync) {
			l.failed = err
		}
		return err
	}
	for _, s := range open {
		if s.base+l.size <= done {
			err = errors.Join(err, s.file.Close())
			l.open = slices.Delete(l.open, 0, 1)
		}
	}
	return err
}

// Close releases descriptors and maps. It does not sync.
func (l *Log) Close() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.open {
		err = errors.Join(err, s.file.Close())
	}
	for _, m := range l.maps {
		err = errors.Join(err, m.Close())
	}
	l.open = nil
	clear(l.maps)
	return err
}
