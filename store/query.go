package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
)

// indexStep is how much log is indexed under one hold of the lock.
const indexStep = 1 << 20

// presentSpan is how long ago a client may have read its clock, and still mean now.
const presentSpan = time.Minute

// indexer follows the appenders by their notes, and reads the log where it has none.
// So little queues up for it in memory, and a lost index is rebuilt by the same path.
type indexer struct {
	scanner *commitlog.Scanner // nil once the store is closed
	hashes  []int32
	notes   notes
}

// catchUp indexes every record that is visible now.
func (s *Store) catchUp(ctx context.Context) error {
	for target := s.visible.Load(); ; {
		s.indexMu.Lock()
		// Truncate may have lowered the mark.
		target = min(target, s.visible.Load())
		done, err := s.indexSome(target)
		s.indexMu.Unlock()
		if done || err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("wait for the key index: %w", err)
		}
	}
}

func (s *Store) indexSome(target int64) (done bool, err error) {
	x, in := s.index, &s.indexer
	if in.scanner == nil {
		return true, ErrClosed
	}
	if err := s.flushIndex(); err != nil || x.Next() >= target {
		return true, err
	}
	if err := s.failed(); err != nil {
		return true, err
	}
	x.Advance(s.log.Start())
	// After a Truncate and more appends, the target may lie in mid-record.
	limit, from := s.visible.Load(), x.Next()
	if err := s.indexNoted(limit); err != nil {
		return true, s.classify(err)
	} else if x.Next() > from {
		return x.Next() >= target, x.Flush()
	}
	in.scanner.MoveTo(from)
	defer in.scanner.Close()
	for stop := min(target, x.Next()+indexStep); x.Next() < stop; {
		v, err := in.scanner.Next(limit)
		if v == nil && (errors.Is(err, commitlog.ErrNoRecord) || err == nil && in.scanner.Offset() < limit) {
			err = s.skipDamage(limit)
		}
		if err != nil {
			return true, err
		}
		if v != nil {
			d := derive(v)
			in.hashes = d.appendHashes(in.hashes[:0])
			if err := x.Add(s.log.FrameStart(v.LogOffset()), v.LogOffset(), v.StoreTime(), in.hashes); err != nil {
				return true, s.classify(err)
			}
		}
		x.Advance(in.scanner.Offset())
	}
	return x.Next() >= target, x.Flush()
}

// flushIndex runs under indexMu. A Truncate that failed may have rewound the index and
// not the checkpoint, and a flush would then erase entries that the checkpoint promises.
func (s *Store) flushIndex() error {
	if err := s.failed(); err != nil && !s.index.Flushed() {
		return err
	}
	return s.index.Flush()
}

// skipDamage moves the indexer to the next whole record, so that damage costs only its own keys.
func (s *Store) skipDamage(target int64) error {
	at := s.indexer.scanner.Offset()
	next, err := s.log.FindFrame(at+1, target)
	if err != nil {
		return err
	}
	s.cfg.Log.Error("the key index leaves out a damaged part of the log", "file", s.log.Path(at), "offset", at, "bytes", next-at)
	s.indexer.scanner.MoveTo(next)
	return nil
}

// QueryRequest asks for the newest records of a topic that have a key or unique
// id (or, with Tag, a tag), stored from Begin to End inclusive. As in Java, the
// index rounds a store time down by up to a second. The newest record is
// returned whatever MaxBytes is.
type QueryRequest struct {
	Topic, Key         string
	Tag                bool
	Begin, End         int64
	MaxCount, MaxBytes int
}

// QueryResult describes a query. As in Java, the store time and log offset of
// the index's last update are zero when nothing was found.
type QueryResult struct {
	Count                  int
	IndexTime, IndexOffset int64
}

// Query appends what it finds to dst, in log order. It first waits, as long as
// ctx allows, for the index to reach the visible mark. With the index off it finds nothing.
func (s *Store) Query(ctx context.Context, dst []byte, req QueryRequest) ([]byte, QueryResult, error) {
	if s.index == nil || req.MaxCount <= 0 {
		return dst, QueryResult{}, nil
	}
	// While the clock is behind the store times, a query up to the present includes them.
	if now := s.cfg.Clock.Now(); req.End >= now.Add(-presentSpan).UnixMilli() {
		if last := s.LastTime(); last > now.Add(clock.Tolerance).UnixMilli() {
			req.End = max(req.End, last)
		}
	}
	if err := s.catchUp(ctx); err != nil {
		return dst, QueryResult{}, s.classify(err)
	}
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return dst, QueryResult{}, ErrClosed
	}
	s.indexMu.Lock()
	err := s.flushIndex()
	search := s.index.Search(keyHash(message.Hash(req.Topic), req.Key, req.Tag), req.Begin, req.End)
	header := s.index.Position().Header
	s.indexMu.Unlock()
	if err != nil {
		return dst, QueryResult{}, s.classify(err)
	}

	var found []message.View
	var size int
	var readErr error
	err = search.Walk(ctx, func(offset int64) bool {
		v, err := s.log.RecordAt(offset, s.visible.Load())
		if errors.Is(err, message.ErrChecksum) {
			readErr = s.damagedLog(offset, err)
		} else if !errors.Is(err, commitlog.ErrNoRecord) { // Java leaves entries for records that it has cut
			readErr = err
		}
		if v == nil || !req.matches(v) {
			return readErr == nil && offset >= s.log.Start()
		}
		if size += len(v); size > req.MaxBytes && len(found) > 0 {
			return false
		}
		found = append(found, v)
		return len(found) < req.MaxCount
	})
	if err = errors.Join(err, readErr); err != nil || len(found) == 0 {
		return dst, QueryResult{}, err
	}
	for _, v := range slices.Backward(found) {
		dst = append(dst, v...)
	}
	return dst, QueryResult{Count: len(found), IndexTime: header.LastTime, IndexOffset: header.LastOffset}, nil
}

// matches tells keys with one hash apart. Java doesn't, and so can return another topic's record.
func (req *QueryRequest) matches(v message.View) (found bool) {
	if d := derive(v); string(d.topic) == req.Topic {
		d.eachKey(func(key []byte, tag bool) { found = found || tag == req.Tag && string(key) == req.Key })
	}
	return found
}
