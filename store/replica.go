package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/internal/index"
	"github.com/goddard-mq/goddard/store/internal/queue"
)

// maxQueueOffset keeps an entry's byte offset within what a file name holds.
const maxQueueOffset = 1 << 56

// maxLogStart does the same for the log.
const maxLogStart = 1 << 61

// dispatch adds the queue entries of a record that got its offsets earlier, or elsewhere,
// and appends their queues to touched. gap says that a queue lacks entries before the
// record's, which then goes to the queue's end all the same, as in Java.
func (s *Store) dispatch(v message.View, touched []*queue.Queue) (_ []*queue.Queue, gap bool) {
	s.lastFrame, s.lastTime = s.log.FrameStart(v.LogOffset()), max(s.lastTime, v.StoreTime())
	d := derive(v)
	entry := d.tagsCode(s.cfg.DelayLevels).entry(v)
	eachQueue(v, func(ref queueRef) {
		if q := s.queueFor(ref, entry.Offset); q != nil {
			gap = gap || ref.offset != q.End()
			q.Add(entry)
			touched = append(touched, q)
		}
	})
	return touched, gap
}

// queueFor returns the queue that takes an entry of the record at logOffset, or nil.
func (s *Store) queueFor(ref queueRef, logOffset int64) *queue.Queue {
	if logOffset < s.deleted[string(ref.topic)] {
		return nil
	}
	q, offset := s.queues.Ensure(ref.topic, ref.queue), ref.offset
	switch {
	case q != nil && offset == q.End():
	case q == nil || offset < 0 || offset > maxQueueOffset || offset > 0 && offset < q.End() && !q.Empty():
		s.cfg.Log.Warn("a record fits no consume queue and stays only in the log",
			"offset", logOffset, "topic", string(ref.topic), "queue", ref.queue, "queueOffset", offset)
		return nil
	case offset == 0 || q.Empty(): // the topic was deleted and made again, or the log starts in mid-queue
		s.recordRestart(q, offset, logOffset)
		s.noteRestart(q, logOffset)
		return s.queues.Restart(q, offset)
	}
	return q
}

// AppendRaw continues the log with bytes of another log, which may be split
// anywhere. offset is the written mark or, in an empty log, the start of any
// segment. Records become visible as they become whole. If the bytes are not
// records, the log goes back to its last whole record.
func (s *Store) AppendRaw(offset int64, data []byte) error {
	if err := s.throttle(); err != nil {
		return err
	}
	s.appendMu.Lock()
	ends, err := s.appendRaw(offset, data)
	s.appendMu.Unlock()
	err = errors.Join(err, s.SettleRestarts())
	s.notifyVisible(ends)
	return s.classify(err)
}

func (s *Store) appendRaw(offset int64, data []byte) ([]QueueEnd, error) {
	if err := s.writable(); err != nil {
		return nil, err
	}
	if written := s.log.Written(); offset != written {
		if written != s.log.Start() || offset < 0 || offset > maxLogStart || offset != s.log.Base(offset) {
			return nil, fmt.Errorf("%w: bytes for log offset %d, and the log ends at %d", ErrInvalid, offset, written)
		}
		if len(data) == 0 {
			return nil, nil
		}
		if err := s.rebase(offset); err != nil {
			return nil, err
		}
	}
	if err := s.log.Write(data, offset); err != nil {
		return nil, s.undo(offset, err)
	}
	whole, written := s.wholeEnd.Load(), offset+int64(len(data))
	var records []message.View
	end, err := s.scan(whole, written, func(v message.View) error {
		records = append(records, slices.Clone(v))
		return nil
	})
	if errors.Is(err, commitlog.ErrNoRecord) {
		err = fmt.Errorf("%w: at log offset %d: %w", ErrInvalid, end, err)
	}
	if err != nil {
		return nil, s.undo(whole, err)
	}
	return s.finishCopy(records, whole, end, written)
}

// finishCopy makes bytes of another log count, which have been written up to an offset and
// complete the records between two boundaries. It runs under appendMu.
func (s *Store) finishCopy(records []message.View, start, end, written int64) ([]QueueEnd, error) {
	s.log.Advance(written)
	if slices.ContainsFunc(records, func(v message.View) bool { return looksTorn(v, 1) }) {
		if err := s.syncAndMark(end); err != nil {
			return nil, s.undo(start, err)
		}
	}
	var touched []*queue.Queue
	for _, v := range records {
		s.copiedRecords.Add(1)
		s.copiedBytes.Add(int64(len(v)))
		var gap bool
		touched, gap = s.dispatch(v, touched)
		if gap {
			s.warnGap(v)
		}
	}
	return s.commit(nil, touched, end), nil
}

// Copied returns how many records AppendRaw has completed, and their bytes.
func (s *Store) Copied() (records, bytes int64) { return s.copiedRecords.Load(), s.copiedBytes.Load() }

func (s *Store) warnGap(v message.View) {
	s.cfg.Log.Warn("the log lacks earlier records of a queue, so this one gets a lower offset than it states",
		"offset", v.LogOffset(), "topic", string(v.Topic()), "queue", v.Queue(), "queueOffset", v.QueueOffset())
}

// scan visits the verified records from the boundary start to limit, and returns the
// boundary at which it stopped.
func (s *Store) scan(start, limit int64, visit func(message.View) error) (end int64, err error) {
	scanner := s.log.Scanner(start, true)
	defer scanner.Close()
	for {
		v, err := scanner.Next(limit)
		if v == nil {
			return scanner.Offset(), err
		}
		if err := visit(v); err != nil {
			return s.log.FrameStart(v.LogOffset()), err
		}
	}
}

func (s *Store) rebase(start int64) error {
	s.readers.Lock()
	defer s.readers.Unlock()
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	if err := s.log.Rebase(start); err != nil {
		return err
	}
	s.setEnd(start)
	if s.index == nil {
		return nil
	}
	return s.index.Rewind(start, s.timeAt)
}

// setEnd moves every mark of the store to end, where the log is synced, and
// returns the replies that were parked for what lay past it. The caller shows the queues.
func (s *Store) setEnd(end int64) []parked {
	s.dropPendingKeys()
	s.cuts = logCuts{s.cuts.count + 1, end}
	w := &s.waits
	w.mu.Lock()
	defer w.mu.Unlock()
	s.wholeEnd.Store(end)
	if !s.capped.Load() || end < s.visible.Load() || end == s.log.Start() {
		s.visible.Store(end)
	}
	w.confirmed = min(w.confirmed, end)
	s.lastFrame, s.indexWoken, w.released, w.hidden = end, end, end, nil
	return w.take(nil, func(p *parked) bool { return p.Synced > end })
}

// Truncate durably cuts the log, the queues and the index back to offset, which
// is a place where the log has ended, such as End or EndAfter gives. Cutting at the written
// mark drops a record that AppendRaw left unfinished. Whole records are first kept in a
// cutFile, and nothing is cut if that fails. Readers wait meanwhile. If the disk fails
// later on the way, the store takes no more writes.
func (s *Store) Truncate(offset int64) error { return s.truncate(offset, true) }

func (s *Store) truncate(offset int64, keep bool) error {
	var cutOff []parked
	var ends []QueueEnd
	defer func() {
		s.notifyVisible(ends)
		answer(cutOff, ErrTruncated)
	}()
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	if err := s.writable(); err != nil {
		return s.classify(err)
	}
	if whole := s.wholeEnd.Load(); offset >= whole && offset <= s.log.Written() {
		return s.classify(s.undo(whole, nil))
	}
	if err := s.checkBoundary(offset, s.wholeEnd.Load()); err != nil {
		return err
	}
	if err := s.queues.CheckAfter(offset); err != nil {
		return err
	}
	position, _ := s.indexState()
	if err := s.syncDerived(position); err != nil {
		return s.classify(err)
	}
	last, err := s.lastRecordBefore(offset)
	if err == nil && keep {
		err = s.keepCut(offset, offset, s.wholeEnd.Load(), "the master's log does not have them, or differs near them")
	}
	if err != nil {
		return s.classify(err)
	}
	s.readers.Lock()
	defer s.readers.Unlock()
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	cutOff = s.setEnd(offset)
	// The records that go may be from a clock that was ahead.
	if storeTime, known := s.timeAt(last); known {
		s.lastTime = storeTime
	}
	if err := s.cut(offset); err != nil {
		return s.fail(err)
	}
	if s.visible.Load() < offset {
		s.hideTails()
		return nil
	}
	for _, q := range s.queues.All() {
		ends = show(ends, q, q.End())
	}
	return nil
}

// checkBoundary fails unless a frame, or an end marker, starts at offset before limit.
func (s *Store) checkBoundary(offset, limit int64) error {
	err := commitlog.ErrNoRecord
	if offset >= s.log.Start() && offset < limit {
		scanner := s.log.Scanner(offset, true)
		defer scanner.Close()
		_, err = scanner.Next(limit)
		if scanner.Offset() > offset {
			return nil
		}
	}
	if err == nil || errors.Is(err, commitlog.ErrNoRecord) {
		return fmt.Errorf("%w: no record starts at log offset %d", ErrInvalid, offset)
	}
	return err
}

// cut first takes back what the checkpoints promise, so that a crash on the way is an ordinary one.
func (s *Store) cut(end int64) error {
	var position *index.Position
	indexTime := int64(0)
	if s.index != nil {
		if err := s.index.Flush(); err != nil {
			return err
		}
		if err := s.index.Rewind(end, s.timeAt); err != nil {
			return err
		}
		p := s.index.Position()
		position, indexTime = &p, s.index.FullTime()
		if err := s.index.Sync(p); err != nil {
			return err
		}
	}
	st := s.currentState(position)
	st.Digest = 0 // not known until the queues are cut
	dropped := restartedFrom(s.restarted, end)
	late := s.lateStarts(end)
	if len(dropped)+len(late) > 0 {
		st.Digest = unmatchedDigest
	}
	if err := errors.Join(s.saveState(st), s.saveCheckpoint(0, 0, indexTime)); err != nil {
		return err
	}
	if s.ledger != nil {
		if err := s.ledger.saveCheckpoint(min(end, s.visible.Load())); err != nil {
			return err
		}
	}
	if err := s.dropQueues(late); err != nil { // before the log, or a start would keep their offsets
		return err
	}
	s.syncMu.Lock()
	err := s.mark.save(end)
	s.syncMu.Unlock()
	if err != nil {
		return err
	}
	if err := s.log.Cut(end); err != nil {
		return err
	}
	if s.index != nil {
		if err := s.index.RemoveStale(); err != nil {
			return err
		}
	}
	if err := s.queues.Cut(queue.Window{Start: s.log.Start(), End: end, SizeKnown: true}); err != nil {
		return err
	}
	if err := s.queues.Sync(); err != nil {
		return err
	}
	s.timeline.Store(s.timeline.Load().within(s.log.Start(), end))
	for topic, at := range s.deleted {
		if at > end {
			s.rememberDeleted(topic, end)
		}
	}
	if err := s.requeue(dropped); err != nil {
		return err
	}
	return s.saveState(s.currentState(position))
}
