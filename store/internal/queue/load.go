package queue

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/store/vfs"
)

// loaders is how many queues are read at once, to keep a cold disk busy.
const loaders = 8

// Window is the part of the log that queues are loaded for. Entries for records
// that end by End must be durable. Later ones may be missing or torn, and are ignored.
type Window struct {
	Start, End int64
	// SizeKnown says that the file size is the store's, so that another is damage and not a wrong setting.
	SizeKnown bool
}

// Load finds the bounds of every queue under dir and changes nothing. intact is
// false if a queue has lost a file in the window.
func Load(fsys vfs.FS, dir string, fileSize int64, w Window) (s *Set, intact bool, err error) {
	s = newSet(fsys, dir, fileSize)
	s.logStart.Store(w.Start)
	topics, err := fsys.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, false, err
	}
	for _, topic := range topics {
		if !topic.Dir || !SafeTopic(topic.Name) || topic.Name == "lost+found" {
			continue
		}
		queues, err := fsys.List(filepath.Join(dir, topic.Name))
		if err != nil {
			return nil, false, err
		}
		for _, e := range queues {
			if id, err := strconv.ParseUint(e.Name, 10, 31); err == nil && e.Dir && strconv.FormatUint(id, 10) == e.Name {
				s.put(topic.Name, int32(id), 0)
			}
		}
	}
	var damaged atomic.Bool
	err = each(s.All(), func(q *Queue) error {
		ok, err := q.load(w)
		if !ok {
			damaged.Store(true)
		}
		return err
	})
	s.sumDigest()
	return s, !damaged.Load(), err
}

func each(queues []*Queue, do func(*Queue) error) error {
	var group errgroup.Group
	var next atomic.Int64
	for range min(len(queues), loaders) {
		group.Go(func() error {
			for i := next.Add(1); i <= int64(len(queues)); i = next.Add(1) {
				if err := do(queues[i-1]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// load sets the bounds from the files, and notes the files that lie outside them.
func (q *Queue) load(w Window) (intact bool, err error) {
	starts, stale, err := q.listFiles(w)
	broken := len(stale) > 0
	if err != nil {
		return false, err
	}
	c := cursor{queue: q}
	defer c.close()

	// The queue ends in the newest file that starts within the window, and reaches back as far as no file is missing.
	last := len(starts) - 1
	for last >= 0 && !c.entry(starts[last]).endsBy(w.End) {
		last--
	}
	first := max(last, 0)
	for first > 0 && starts[first-1] == starts[first]-q.set.perFile {
		first--
	}
	var minOffset, end, logEnd int64
	if last >= 0 {
		end = c.search(starts[last], c.dataEnd(starts[last]), w.End)
		if e := c.entry(end - 1); e.Size != paddingSize {
			logEnd = e.recordEnd()
		}
		minOffset = starts[first]
		if c.entry(minOffset).endsBy(w.Start) {
			minOffset = c.search(minOffset, end, w.Start)
		}
	} else if len(starts) > 0 && starts[0] > 0 && w.Start > 0 {
		// The earlier files expired, and only this one's name says where the queue has got to.
		last, minOffset, end = 0, starts[0], starts[0]
	}
	for i, start := range starts {
		if i < first || i > last {
			stale = append(stale, q.Path(start))
		}
	}
	if len(stale) > 0 {
		q.set.filesMu.Lock()
		q.set.stale[q] = stale
		q.set.filesMu.Unlock()
	}
	q.mu.Lock()
	q.min, q.visible, q.written, q.end, q.logEnd = minOffset, end, end, end, logEnd
	q.firstEnd = 0
	q.loads++
	q.mu.Unlock()
	lostEarlier := last >= 0 && minOffset == starts[first] && (first > 0 || minOffset > 0 && w.Start == 0)
	return !broken && !lostEarlier, c.err
}

// listFiles returns the first offset of each file of the right size, and the paths of the others.
func (q *Queue) listFiles(w Window) (starts []int64, broken []string, err error) {
	files, err := q.set.fs.List(q.dir())
	if err != nil {
		return nil, nil, err
	}
	size := q.set.perFile * EntrySize
	for _, f := range files {
		at, ok := vfs.ParseOffsetName(f.Name)
		switch {
		case !ok || f.Dir:
		case f.Size == size && at%size == 0:
			starts = append(starts, at/EntrySize)
		case f.Size == 0 || w.SizeKnown:
			broken = append(broken, filepath.Join(q.dir(), f.Name))
		default:
			return nil, nil, fmt.Errorf("%s has %d bytes and does not fit a queue of %d-byte files: set mappedFileSizeConsumeQueue to "+
				"what the store was made with, or remove %s to have it rebuilt", filepath.Join(q.dir(), f.Name), f.Size, size, q.set.dir)
		}
	}
	return starts, broken, nil
}

// Trim erases what Load ignored, since Java would take it for entries, and
// leaves each queue for Sync. Nothing may have been added yet.
func (s *Set) Trim() error { return s.trim(s.All()) }

func (s *Set) trim(queues []*Queue) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	// Even what looks erased may be so only in the page cache.
	for _, q := range queues {
		s.touch(q, span{q.end, q.end + 1, true})
	}
	stale := s.stale
	s.stale = map[*Queue][]string{}
	return each(queues, func(q *Queue) error {
		for _, path := range slices.Backward(stale[q]) {
			if err := s.fs.Remove(path); err != nil {
				return err
			}
		}
		f, err := s.fs.Edit(q.Path(q.end))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		return errors.Join(vfs.Zero(f, q.end%s.perFile*EntrySize, s.perFile*EntrySize), f.Close())
	})
}

// Cut erases the entries for records that end after w.End. Every tail must have
// been written, and nobody may be reading.
func (s *Set) Cut(w Window) error {
	s.Close()
	queues := slices.DeleteFunc(s.All(), func(q *Queue) bool { return q.logEnd <= w.End })
	s.writeMu.Lock()
	err := each(queues, func(q *Queue) error {
		_, visible := q.Bounds()
		_, err := q.load(w)
		q.mu.Lock()
		defer q.mu.Unlock()
		q.visible = max(q.min, min(q.end, visible))
		return err
	})
	s.writeMu.Unlock()
	s.sumDigest()
	if err != nil {
		return err
	}
	return s.trim(queues)
}
