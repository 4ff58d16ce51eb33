package store

// How old segments go. When they go is the broker's business.

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sort"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	extensionDir = "consumequeue_ext"
	// extensionSlack covers how far a mapped file's time may trail its last write.
	extensionSlack = time.Hour
)

// expirable returns how far the log's start may move. The newest record's
// segment stays, and so does any whose queue entries are not yet durable: with
// the records gone, only those tell where a queue has got to. They are durable below derived.
func (s *Store) expirable(derived int64) int64 {
	return max(s.log.Start(), s.log.Base(max(0, min(derived, s.visible.Load())-1)))
}

// hurryQueues writes the queues that hold the checkpoint back from passing start, without
// waiting for their turns. It runs under checkpointMu.
func (s *Store) hurryQueues(start int64) error {
	if start <= s.expirable(s.saved.Derived) {
		return nil
	}
	if err := s.Err(); err != nil {
		return err
	}
	if err := s.queues.WriteOldest(s.queues.DirtyBefore(s.log.RecordOffset(start) + 1)); err != nil {
		return err
	}
	return s.takeCheckpoint()
}

// Expired returns where the log would start without its oldest segments, up to
// most of them, that were last written no later than cutoff. As in Java, that is the file's
// time, but a step forward of the clock makes no segment older.
func (s *Store) Expired(cutoff time.Time, most int) (start int64, err error) {
	_, line := s.readClock()
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	start = s.log.Start()
	stat, ok := s.cfg.FS.(vfs.StatFS)
	if !ok {
		return start, errors.ErrUnsupported
	}
	for limit := s.expirable(s.saved.reach().End); start < limit && most > 0; start, most = start+s.cfg.SegmentSize, most-1 {
		written, err := stat.Modified(s.log.Path(start))
		stepped := time.Duration(max(0, line.since(start+s.cfg.SegmentSize-1))) * time.Millisecond
		if err != nil || written.Add(stepped).After(cutoff) {
			return start, err
		}
	}
	return start, nil
}

// Expire deletes the segments that end by offset, but never the newest, and then
// the queue and index files that point only into deleted ones. It needs no free
// space, and readers may be running. It also finishes what an earlier call left undone.
func (s *Store) Expire(offset int64) error {
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	start := min(s.log.Base(offset), s.expirable(s.saved.reach().End))
	// If the disk is too full for that, what can go without it makes room.
	hurryErr := s.classify(s.hurryQueues(start))
	start = max(s.log.Start(), min(start, s.expirable(s.saved.Derived)))
	if start == s.log.Start() && s.expiryDone {
		return hurryErr
	}
	err := s.expire(start)
	s.expiryDone = err == nil
	return errors.Join(hurryErr, s.classify(err))
}

func (s *Store) expire(start int64) error {
	if err := s.Err(); err != nil {
		return err
	}
	// One queue that can't be read must not let the disk fill up.
	minOffsets, queuesErr := s.queues.MinOffsetsFrom(start)
	s.appendMu.Lock()
	s.readers.Lock()
	if s.closed {
		s.readers.Unlock()
		s.appendMu.Unlock()
		return ErrClosed
	}
	s.indexMu.Lock()
	minOffsets.Apply()
	unmapErr := s.log.Expire(max(start, s.log.Start()))
	// A start forgives missing index files only if the log has lost segments since the checkpoint.
	if s.index != nil && s.saved.Index != nil && s.saved.Start < start {
		s.index.Expire(start, s.saved.Index.File)
	}
	s.indexMu.Unlock()
	s.readers.Unlock()
	s.appendMu.Unlock()

	if s.ledger != nil {
		unmapErr = errors.Join(unmapErr, s.ledger.expire())
	}
	// The log goes first: while it has a record, a start would miss that record's entry.
	if err := s.log.Purge(); err != nil {
		return err
	}
	err := errors.Join(queuesErr, unmapErr, s.queues.Purge(), s.purgeExtensions(), s.takeCheckpoint())
	if s.index != nil { // after the checkpoint, which counts its files
		err = errors.Join(err, s.index.Purge())
	}
	return err
}

// purgeExtensions deletes what enableConsumeQueueExt made Java write for records
// that have expired. Goddard neither reads nor writes those files.
func (s *Store) purgeExtensions() error {
	stat, ok := s.cfg.FS.(vfs.StatFS)
	earliest, known := s.segmentTime(s.log.Start())
	if !ok || !known {
		return nil
	}
	var walk func(dir string, depth int) error
	walk = func(dir string, depth int) error {
		entries, err := s.cfg.FS.List(dir)
		for i := 0; i < len(entries) && err == nil; i++ {
			path := filepath.Join(dir, entries[i].Name)
			if entries[i].Dir && depth < 2 {
				err = walk(path, depth+1)
				continue
			}
			// Java's next address follows from the last file's name.
			if _, named := vfs.ParseOffsetName(entries[i].Name); named && i+1 < len(entries) {
				var written time.Time
				written, err = stat.Modified(path)
				if err == nil && written.Add(extensionSlack).UnixMilli() < earliest {
					err = s.cfg.FS.Remove(path)
				}
			}
		}
		return err
	}
	if err := walk(s.path(extensionDir), 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// DeleteExpiredQueues durably removes the queues whose records have all expired,
// so that their offsets start again at 0, and returns them. It spares the topics
// for which keep, which must not call the store, is true.
func (s *Store) DeleteExpiredQueues(keep func(topic string) bool) (deleted []QueueID, err error) {
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	// A segment that a crash could bring back would bring its queues back too.
	if err := s.log.Purge(); err != nil {
		return nil, s.classify(err)
	}
	s.appendMu.Lock()
	if err = s.writable(); err == nil {
		for _, q := range s.queues.All() {
			if q.End() > 0 && q.Empty() && !keep(q.Topic) {
				s.queues.DropQueue(q)
				deleted = append(deleted, QueueID{q.Topic, q.ID})
			}
		}
	}
	s.appendMu.Unlock()
	if len(deleted) > 0 {
		err = s.takeCheckpoint()
	}
	for _, id := range deleted {
		err = errors.Join(err, s.cfg.FS.Remove(s.path(extensionDir, id.Topic, strconv.Itoa(int(id.Queue)))))
	}
	return deleted, s.classify(err)
}

// LogOffsetFrom returns where in the log a queue's first record at or after offset
// lies. If there is none, it is a place before which none will come.
func (s *Store) LogOffsetFrom(id QueueID, offset int64) (int64, error) {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return 0, ErrClosed
	}
	whole := s.wholeEnd.Load()
	q := s.queues.Get(id.Topic, id.Queue)
	if q == nil {
		return whole, nil
	}
	if at, found, err := q.LogOffset(offset); found || err != nil {
		return at, err
	}
	return whole, nil
}

// OffsetFrom returns a queue's first offset whose record lies at or after logOffset, or its end.
func (s *Store) OffsetFrom(id QueueID, logOffset int64) (offset int64, err error) {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return 0, ErrClosed
	}
	q := s.queues.Get(id.Topic, id.Queue)
	first, end := s.Bounds(id)
	return first + int64(sort.Search(int(end-first), func(i int) bool {
		e, readErr := s.entry(q, first+int64(i))
		if readErr != nil {
			err = readErr
		}
		return readErr != nil || e.Offset >= logOffset
	})), err
}
