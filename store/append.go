package store

import (
	"errors"
	"fmt"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/store/internal/queue"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Limits on what appends leave in memory.
const (
	hiddenLimit = 1 << 18 // queue ends that are not yet visible, at which the appender syncs or fails
	indexWake   = 1 << 20 // log bytes at which the indexer runs, and writeback starts
)

// MaxJoinedSize is the most bytes that one record, or one run of joined records, may have.
func (s *Store) MaxJoinedSize() int { return s.log.MaxRecordSize() }

// CanHold reports whether a topic's name is one that the store can take.
func CanHold(topic string) bool { return queue.SafeTopic(topic) }

// Append stores all of b or none of it. When it returns, the records outlive
// the process; Await tells when they outlive a power loss. Only after
// ErrInDoubt may a restart find records of a call that failed.
func (s *Store) Append(b *Batch) error {
	if b.err != nil || len(b.items) == 0 {
		return b.err
	}
	seemsTorn := false
	b.hashes = b.hashes[:0]
	for i := range b.items {
		it := &b.items[i]
		if it.run > s.MaxJoinedSize() {
			return fmt.Errorf("%w: %d bytes must lie together, and a segment holds %d", ErrInvalid, it.run, s.MaxJoinedSize())
		}
		d := derive(b.view(it))
		it.tags = d.tagsCode(s.cfg.DelayLevels)
		if s.index != nil {
			before := len(b.hashes)
			b.hashes = d.appendHashes(b.hashes)
			it.keys = int32(len(b.hashes) - before)
		}
		seemsTorn = seemsTorn || looksTorn(b.view(it), 1)
	}
	if err := s.throttle(); err != nil {
		return err
	}
	err := s.appendLocked(b, seemsTorn)
	for errors.Is(err, errClockStepped) {
		s.saveClockStep()
		err = s.appendLocked(b, seemsTorn)
	}
	if err != nil {
		return s.classify(err)
	}
	s.notifyVisible(b.ends)
	return nil
}

func (s *Store) appendLocked(b *Batch, seemsTorn bool) error {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	err := s.append(b, seemsTorn)
	for _, q := range b.touched {
		q.Release()
	}
	b.touched = b.touched[:0]
	return err
}

// throttle makes the appender do the work that has fallen too far behind.
func (s *Store) throttle() error {
	if err := s.boundTails(); err != nil {
		return err
	}
	capped := s.capped.Load()
	switch {
	case !capped && !s.cfg.SyncFlush, s.waits.hiddenCount() < hiddenLimit:
		return nil
	case capped:
		return fmt.Errorf("%d appends are waiting for the replicas, which is the limit", hiddenLimit)
	}
	return s.classify(s.syncLog())
}

func (s *Store) append(b *Batch, seemsTorn bool) error {
	if err := s.writable(); err != nil {
		return err
	}
	if err := s.admit(b); err != nil {
		return err
	}
	if b.expects && b.deletions != s.deletions.Load() {
		return ErrDeleted
	}
	start := s.wholeEnd.Load()
	if s.log.Written() != start {
		return fmt.Errorf("%w: the log ends in part of a record; truncate it first", ErrInvalid)
	}
	end, err := s.assignOffsets(b, start)
	if err != nil {
		return err
	}
	err = s.log.WriteRecords(b.data, start)
	if err == nil {
		s.log.Advance(end)
		if seemsTorn {
			err = s.syncAndMark(end)
		}
	}
	if err != nil {
		if err = s.classify(s.undo(start, err)); s.dirtyTail || errors.Is(err, ErrFailed) {
			return fmt.Errorf("%w: %w", ErrInDoubt, err)
		}
		return err
	}
	for i := range b.items {
		if it := &b.items[i]; it.queue != nil {
			it.queue.Add(it.tags.entry(b.view(it)))
		}
	}
	if s.index != nil {
		s.pendingKeys.add(b, start, end)
	}
	s.lastFrame = s.log.FrameStart(b.items[len(b.items)-1].logOffset)
	s.lastTime, b.end = b.storeTime, end
	b.ends = s.commit(b.ends[:0], b.touched, end)
	return nil
}

// writable runs under appendMu before each write.
func (s *Store) writable() error {
	if s.closed {
		return ErrClosed
	}
	if err := s.failed(); err != nil || !s.dirtyTail {
		return err
	}
	return s.undo(s.log.Written(), nil)
}

// assignOffsets gives each record its place. It changes nothing but reservations.
func (s *Store) assignOffsets(b *Batch, at int64) (end int64, err error) {
	now, step := s.cfg.Clock.Read(s.timeline.Load().offset)
	if step != 0 {
		return 0, errClockStepped
	}
	s.lastClock = now.UnixMilli()
	// Recovery and searches by time rely on times that never fall.
	b.storeTime = max(s.lastClock, s.lastTime)
	// Among very many queues, finding one and reserving in it each miss the processor's
	// cache. In short loops of their own, a batch's misses overlap.
	for i := range b.items {
		it := &b.items[i]
		v := b.view(it)
		it.queue, it.queueOffset = nil, 0
		if b.markedTerm != nil {
			continue
		}
		it.queue = s.queues.Ensure(v.Topic(), v.Queue())
		if it.queue == nil {
			return 0, fmt.Errorf("%w: topic %q, queue %d can't name a directory", ErrInvalid, v.Topic(), v.Queue())
		}
		if !v.SysFlag().Queued() {
			it.queue = nil
		}
	}
	for i := range b.items {
		if it := &b.items[i]; it.queue != nil {
			var first bool
			it.queueOffset, first = it.queue.Reserve()
			if first {
				b.touched = append(b.touched, it.queue)
			}
		}
	}
	for i := range b.items {
		it := &b.items[i]
		v := b.view(it)
		it.logOffset, at = s.log.Place(at, len(v), it.run)
		v.SetStoreFields(it.queueOffset, it.logOffset, b.storeTime)
	}
	return at, nil
}

// undo erases a failed write, durably, so that no crash can mix its sectors with the next one's.
func (s *Store) undo(start int64, cause error) error {
	if errors.Is(cause, vfs.ErrSync) {
		return s.fail(cause) // nothing more can be made durable, and the synced mark may cover the write
	}
	err := s.log.Cut(start)
	s.dirtyTail = err != nil
	return errors.Join(cause, err)
}

// commit ends an append under appendMu, and adds to ends what became visible.
func (s *Store) commit(ends []QueueEnd, touched []*queue.Queue, end int64) []QueueEnd {
	if s.cfg.SyncFlush || s.capped.Load() {
		s.waits.hide(touched, end)
		s.wholeEnd.Store(end)
		if s.cfg.SyncFlush {
			wakeup.Send(s.wakeSync)
		}
	} else {
		s.wholeEnd.Store(end)
		s.visible.Store(end)
		for _, q := range touched {
			ends = show(ends, q, q.End())
		}
	}
	if s.ledger != nil { // after the end has moved, so that its entries can be read
		s.ledger.files.Publish()
	}
	if s.cfg.OnAppend != nil {
		s.cfg.OnAppend()
	}
	if s.tailsAreLong() {
		wakeup.Send(s.wakeQueues)
	}
	if end-s.indexWoken >= indexWake {
		s.indexWoken = end
		wakeup.Send(s.wakeIndex)
		wakeup.Send(s.wakeWriteback)
	}
	return ends
}

func show(ends []QueueEnd, q *queue.Queue, end int64) []QueueEnd {
	if q.Show(end) {
		ends = append(ends, QueueEnd{QueueID{q.Topic, q.ID}, end})
	}
	return ends
}

func (s *Store) notifyVisible(ends []QueueEnd) {
	if len(ends) > 0 && s.cfg.OnVisible != nil {
		s.cfg.OnVisible(ends)
	}
}
