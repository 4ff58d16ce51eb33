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

// QueryResult is what a query has found. As in Java, the store time and log offset of
// the index's last update are zero when nothing was found.
type QueryResult struct {
	Records                Records
	IndexTime, IndexOffset int64
}

// Query returns what it finds, in log order. It first waits, as long as ctx allows, for the
// index to reach the visible mark. With the index off it finds nothing.
func (s *Store) Query(ctx context.Context, req QueryRequest) (result QueryResult, _ error) {
	if s.index == nil || req.MaxCount <= 0 {
		return QueryResult{}, nil
	}
	// While the clock is behind the store times, a query up to the present includes them.
	if now := s.cfg.Clock.Now(); req.End >= now.Add(-presentSpan).UnixMilli() {
		if last := s.LastTime(); last > now.Add(clock.Tolerance).UnixMilli() {
			req.End = max(req.End, last)
		}
	}
	if err := s.catchUpIndex(ctx); err != nil {
		return QueryResult{}, s.classify(err)
	}
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return QueryResult{}, ErrClosed
	}
	s.indexMu.Lock()
	err := s.flushIndex()
	search := s.index.Search(keyHash(message.Hash(req.Topic), req.Key, req.Tag), req.Begin, req.End)
	header := s.index.Position().Header
	s.indexMu.Unlock()
	if err != nil {
		return QueryResult{}, s.classify(err)
	}

	found := &result.Records
	var readErr error
	err = search.Walk(ctx, func(offset int64) bool {
		more := offset >= s.log.Start()
		err := s.log.Visit(offset, s.visible.Load(), func(v message.View) {
			if !req.matches(v) {
				return
			}
			if more = found.Count() == 0 || found.Len()+len(v) <= req.MaxBytes; more {
				found.add(s, v)
			}
		})
		if errors.Is(err, message.ErrChecksum) {
			readErr = s.damagedLog(offset, err)
		} else if !errors.Is(err, commitlog.ErrNoRecord) { // Java leaves entries for records that it has cut
			readErr = err
		}
		return more && readErr == nil && found.Count() < req.MaxCount
	})
	err = errors.Join(err, readErr)
	if err != nil || found.Count() == 0 {
		return QueryResult{}, err
	}
	slices.Reverse(found.refs)
	result.IndexTime, result.IndexOffset = header.LastTime, header.LastOffset
	return result, nil
}

// matches tells keys with one hash apart. Java doesn't, and so can return another topic's record.
func (req *QueryRequest) matches(v message.View) (found bool) {
	if d := derive(v); string(d.topic) == req.Topic {
		d.eachKey(func(key []byte, tag bool) { found = found || tag == req.Tag && string(key) == req.Key })
	}
	return found
}
