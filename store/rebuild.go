package store

// Damage to a queue or the index that shows while the store serves is rebuilt from the log.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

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
		wake(m.wake)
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
	err := s.rebuildIndex()
	for _, file := range s.rebuilds.waiting() {
		if rebuilt, failure := s.rebuildQueueFile(ctx, file); failure != nil {
			err = failure
		} else {
			s.rebuilds.done(file, rebuilt)
		}
	}
	return err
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
		wake(s.wakeIndex)
	}
	return errors.Join(err, s.index.RemoveStale())
}

// rebuildQueueFile changes the file only if the log has a record for every entry.
func (s *Store) rebuildQueueFile(ctx context.Context, file queueFile) (rebuilt bool, err error) {
	q, patch := file.queue, file.queue.Patch(file.last)
	from, to := patch.Span()
	at, limit := s.frameOf(q, from-1, 0), s.frameOf(q, to, s.wholeEnd.Load())
	for at < limit && from < to {
		at, err = s.scanSome(at, limit, func(v message.View) {
			eachQueue(v, func(ref queueRef) {
				if ref.offset >= from && ref.offset < to && ref.isIn(q) {
					d := derive(v)
					patch.Put(ref.offset, d.tagsCode(s.cfg.DelayLevels).entry(v))
				}
			})
		})
		if err != nil || ctx.Err() != nil {
			return false, errors.Join(err, ctx.Err())
		}
	}
	if !patch.Whole() || s.isOfEarlierTopic(q, patch) {
		if first, _ := q.Bounds(); first > from { // they have expired meanwhile
			return s.rebuildQueueFile(ctx, file)
		}
		s.cfg.Log.Error("a queue's file cannot be rebuilt, as the log lacks some of its records", "file", q.Path(file.last))
		return false, nil
	}
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	if err := patch.Apply(); err != nil {
		return false, err
	}
	s.cfg.Log.Warn("a damaged queue file was rebuilt from the log", "file", q.Path(file.last))
	return true, nil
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
