package store

// Damage to a queue or the index that shows while the store serves is rebuilt from the log.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/internal/queue"
)

// ErrRebuilding comes with ErrDamaged while a queue's file is being rebuilt. A later read may succeed.
var ErrRebuilding = errors.New("the queue's file is being rebuilt from the log")

const (
	// rebuildRetryDelay is how long a file is left alone after a try, which reads much of the log.
	rebuildRetryDelay = time.Hour
	// maxRebuilds bounds the files that wait or are left alone.
	maxRebuilds = 4096
	// maxPatchBytes bounds the memory of the files that are rebuilt together, each of
	// which takes patchOverhead besides its entries.
	maxPatchBytes, patchOverhead = 64 << 20, 200
)

type queueFile struct {
	queue *queue.Queue
	last  int64 // the offset of its last entry
}

// rebuilds is the damaged files that are known.
type rebuilds struct {
	mu    sync.Mutex
	tried map[queueFile]rebuildAttempt // zero while one waits
	wake  chan struct{}
}

type rebuildAttempt struct {
	at      time.Time
	rebuilt bool
}

// reportReadError takes the error of reading a queue's record. If the entry may be at
// fault, it has the file rebuilt.
func (s *Store) reportReadError(q *queue.Queue, offset int64, err error) error {
	if lost := errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF); !errors.Is(err, ErrDamaged) {
		if !lost {
			return err
		}
		err = fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	m, file := &s.rebuilds, queueFile{q, s.queues.FileEnd(offset) - 1}
	m.mu.Lock()
	defer m.mu.Unlock()
	tried, known := m.tried[file]
	// A read may have begun before its file was rebuilt.
	if !tried.at.IsZero() && (!tried.rebuilt || time.Since(tried.at) > time.Minute) {
		return err
	}
	if !known && len(m.tried) < maxRebuilds {
		m.tried[file] = rebuildAttempt{}
		wakeup.Send(m.wake)
	}
	return fmt.Errorf("%w; %w", err, ErrRebuilding)
}

func (m *rebuilds) waiting() (files []queueFile) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for file, tried := range m.tried {
		if tried.at.IsZero() {
			files = append(files, file)
		} else if time.Since(tried.at) > rebuildRetryDelay {
			delete(m.tried, file)
		}
	}
	return files
}

func (m *rebuilds) done(file queueFile, rebuilt bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tried[file] = rebuildAttempt{time.Now(), rebuilt}
}

func (s *Store) rebuildDamaged(ctx context.Context) error {
	if err := s.failed(); err != nil {
		return err
	}
	return errors.Join(s.rebuildIndex(), s.checkQueues(ctx), s.rebuildQueueFiles(ctx, s.rebuilds.waiting(), s.rebuilds.done))
}

func (s *Store) rebuildIndex() error {
	if s.index == nil {
		return nil
	}
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	intact, err := s.index.Intact()
	if !intact {
		s.cfg.Log.Warn("a key index file is missing or damaged; rebuilding the index from the log")
		// The saved position must not outlive its files, whose names may come again.
		s.saved.Index = nil
		err = s.index.Discard()
		wakeup.Send(s.wakeIndex)
	}
	return errors.Join(err, s.index.RemoveStale())
}

// A filePatch is a file that is being rebuilt.
type filePatch struct {
	queueFile
	*queue.Patch
}

// rebuildQueueFiles reads the log once for as many files as fit in maxPatchBytes, and tells
// done of each file's outcome. A file for which the disk fails has none.
func (s *Store) rebuildQueueFiles(ctx context.Context, files []queueFile, done func(file queueFile, rebuilt bool)) (err error) {
	for len(files) > 0 {
		var patches []filePatch
		for size := 0; len(files) > 0 && size < maxPatchBytes; files = files[1:] {
			patch := files[0].queue.Patch(files[0].last)
			patches, size = append(patches, filePatch{files[0], patch}), size+patch.Size()+patchOverhead
		}
		if err := s.gather(ctx, patches); err != nil {
			return err
		}
		for _, p := range patches {
			from, _ := p.Span()
			first, _ := p.queue.Bounds()
			switch {
			case p.Stale(): // the queue was dropped, or cut and read again
				done(p.queueFile, true)
			case p.Whole() && !s.isOfEarlierTopic(p.queue, p.Patch):
				if failure := s.applyPatch(p); failure != nil {
					err = failure
				} else {
					done(p.queueFile, true)
				}
			case first > from: // they have expired meanwhile
				files = append(files, p.queueFile)
			default:
				s.cfg.Log.Error("a queue's file cannot be rebuilt, as the log lacks some of its records", "file", p.queue.Path(p.last))
				done(p.queueFile, false)
			}
		}
	}
	return err
}

// gather fills patches from the part of the log that their records lie in.
func (s *Store) gather(ctx context.Context, patches []filePatch) (err error) {
	wanted := map[queueFile]*queue.Patch{}
	at, limit := int64(math.MaxInt64), int64(0)
	for _, p := range patches {
		if from, to := p.Span(); from < to {
			wanted[p.queueFile] = p.Patch
			at, limit = min(at, s.frameOf(p.queue, from-1, 0)), max(limit, s.frameOf(p.queue, to, s.wholeEnd.Load()))
		}
	}
	for at < limit && err == nil {
		at, err = s.scanSome(at, limit, func(v message.View) {
			eachQueue(v, func(ref queueRef) {
				patch := wanted[queueFile{s.queues.Get(string(ref.topic), ref.queue), s.queues.FileEnd(ref.offset) - 1}]
				if patch == nil {
					return
				}
				if from, to := patch.Span(); ref.offset >= from && ref.offset < to {
					d := derive(v)
					patch.Put(ref.offset, d.tagsCode(s.cfg.DelayLevels).entry(v))
				}
			})
		})
		err = errors.Join(err, ctx.Err())
	}
	return err
}

func (s *Store) applyPatch(p filePatch) error {
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	if err := p.Apply(); err != nil {
		return err
	}
	s.cfg.Log.Warn("a damaged queue file was rebuilt from the log", "file", p.queue.Path(p.last))
	return nil
}

// isOfEarlierTopic keeps a deleted topic's record from standing in for a damaged one.
func (s *Store) isOfEarlierTopic(q *queue.Queue, patch *queue.Patch) bool {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	return patch.Before(s.deleted[q.Topic])
}

// frameOf returns the boundary before a queue's record if its entry is sound, or else otherwise.
func (s *Store) frameOf(q *queue.Queue, offset, otherwise int64) int64 {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if at, found, err := q.LogOffset(offset); found && err == nil && !s.closed {
		v, err := s.log.RecordAt(at, s.wholeEnd.Load())
		if err == nil && v.QueueOffset() == offset && v.Queue() == q.ID && string(v.Topic()) == q.Topic {
			return s.log.FrameStart(at)
		}
	}
	return otherwise
}

// scanSome visits whole records under one hold of the readers' lock, and returns where to go on.
func (s *Store) scanSome(at, limit int64, visit func(message.View)) (next int64, err error) {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return at, ErrClosed
	}
	scanner, end := s.log.Scanner(max(at, s.log.Start()), true), min(limit, s.wholeEnd.Load())
	defer scanner.Close()
	for stop := scanner.Offset() + indexStep; scanner.Offset() < stop; {
		v, err := scanner.Next(end)
		if errors.Is(err, commitlog.ErrNoRecord) {
			next, err = s.log.FindFrame(scanner.Offset()+1, end)
			if next < end {
				return next, nil
			}
		}
		if v == nil {
			return limit, err
		}
		visit(v)
	}
	return scanner.Offset(), nil
}
