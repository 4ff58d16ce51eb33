package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
)

// presentSpan is how long ago a client may have read its clock, and still mean now.
const presentSpan = time.Minute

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
	if err := s.catchUpIndex(ctx); err != nil {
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
		size += len(v)
		if size > req.MaxBytes && len(found) > 0 {
			return false
		}
		found = append(found, v)
		return len(found) < req.MaxCount
	})
	err = errors.Join(err, readErr)
	if err != nil || len(found) == 0 {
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
