package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/goddard-mq/goddard/store/internal/index"
	"github.com/goddard-mq/goddard/store/vfs"
)

const checkpointSize = 4096

// javaCheckpoint starts Java's checkpoint file. 4.x has the first three fields.
type javaCheckpoint struct {
	LogTime, QueueTime int64 // store times that are durable
	IndexTime          int64 // the last in the newest full index file

	MasterFlushed int64 // kept as found
	Confirmed     int64 // how far readers may go in controller mode
	QueueOffset   int64 // the log offset that the queues durably reach
}

func decodeCheckpoint(b []byte) (c javaCheckpoint) {
	_, _ = binary.Decode(b, binary.BigEndian, &c) // a short file is all zeros, which promise nothing
	return c
}

// currentState runs under appendMu. It is true only once everything is synced.
func (s *Store) currentState(position *index.Position) state {
	maps.DeleteFunc(s.deleted, func(_ string, end int64) bool { return end <= s.log.Start() })
	maps.DeleteFunc(s.restarted, func(_ string, at int64) bool { return at <= s.log.Start() })
	s.timeline.Store(s.timeline.Load().within(s.log.Start(), math.MaxInt64))
	return state{
		LastClock: s.clockSeen(), Steps: s.timeline.Load().steps,
		Version: stateVersion, QueueFileSize: s.cfg.QueueFileSize, Geometry: s.geometry(),
		Start: s.log.Start(), Derived: s.wholeEnd.Load(), LastOffset: s.lastFrame, LastTime: s.lastTime,
		Digest: s.queues.Digest(), Index: position, Deleted: maps.Clone(s.deleted), Restarted: maps.Clone(s.restarted),
		Restarts: slices.Clone(s.restarts), RestartsFrom: new(max(s.restartsFrom, s.wholeEnd.Load())),
	}
}

func (s *Store) geometry() index.Geometry {
	return index.Geometry{Slots: s.cfg.IndexSlots, Entries: s.cfg.IndexEntries}
}

// indexState returns the index's position and its time for Java's checkpoint.
// An index that can't be written keeps the old ones, and holds up nothing else.
func (s *Store) indexState() (*index.Position, int64) {
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	if s.index == nil || s.flushIndex() != nil {
		return s.saved.Index, s.checkpoint.IndexTime
	}
	position := s.index.Position()
	return &position, s.index.FullTime()
}

// takeCheckpoint runs under checkpointMu. It leaves many dirty queues to wait for their turns.
func (s *Store) takeCheckpoint() error {
	position, indexTime := s.indexState()
	s.appendMu.Lock()
	st := s.currentState(position)
	dirty := s.queues.Dirty()
	s.appendMu.Unlock()
	if err := s.syncLog(); err != nil {
		return err
	}
	s.queues.Shrink()
	if dirty > s.cfg.FewQueues {
		dirty = 0
	}
	if err := s.queues.WriteOldest(dirty); err != nil {
		return err
	}
	if err := s.holdBack(&st); err != nil {
		return err
	}
	if err := s.syncWritten(position); err != nil {
		return err
	}
	if err := s.saveState(st); err != nil {
		return err
	}
	if s.ledger != nil && s.stop != nil { // recovery shows everything
		if err := s.ledger.saveCheckpoint(min(st.Derived, s.visible.Load())); err != nil {
			return err
		}
	}
	return s.saveCheckpoint(st.LastTime, st.Derived, indexTime)
}

// holdBack takes a checkpoint's promise about the queues back to the oldest record whose
// entry is not written. Java and Goddard both replay the log from there. The rest of the
// state stays current, and so does the digest, which a recovery compares once its replay
// has come that far. A Goddard that does not know Latest sees no digest, and only replays.
func (s *Store) holdBack(st *state) error {
	oldest, found := s.queues.Unwritten()
	if !found || oldest >= st.Derived {
		return nil
	}
	st.Latest = new(st.reach())
	st.Derived, st.Digest = s.log.FrameStart(oldest), 0
	st.LastOffset = st.Derived
	st.LastTime, _ = s.timeAt(oldest) // 0 has Java replay everything
	// Java's replay would give a new queue's offsets to the records of an earlier one of
	// that name, unless the new one's file already points past them.
	for _, replaced := range []map[string]int64{st.Deleted, st.Restarted} {
		for topic := range replaced {
			if err := s.queues.WriteNew(topic); err != nil {
				return err
			}
		}
	}
	return nil
}

// syncDerived writes every queue, and syncs the log and all that is derived from it.
func (s *Store) syncDerived(position *index.Position) error {
	if err := s.syncLog(); err != nil {
		return err
	}
	if err := s.queues.Write(); err != nil {
		return err
	}
	return s.syncWritten(position)
}

func (s *Store) syncWritten(position *index.Position) error {
	if err := s.queues.Sync(); err != nil {
		return err
	}
	if s.ledger != nil {
		if err := s.ledger.files.Sync(); err != nil {
			return err
		}
	}
	if position != nil && (s.saved.Index == nil || *position != *s.saved.Index) {
		if err := s.index.Sync(*position); err != nil {
			return err
		}
	}
	// Another goroutine's sync may have taken the error that was due here.
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	return s.failed()
}

func (s *Store) saveState(st state) error {
	if s.queues.Damaged() {
		st.Digest = unmatchedDigest
	}
	data := st.encode()
	if bytes.Equal(data, s.saved.encode()) {
		return nil
	}
	if err := vfs.WriteFile(s.cfg.FS, s.path(ownDir, stateFile), data); err != nil {
		s.saved.Version = 0 // the file may hold either, so no state counts as saved
		return err
	}
	s.saved = st
	return nil
}

// saveCheckpoint writes within one sector, which a crash leaves old or new.
func (s *Store) saveCheckpoint(storeTime, offset, indexTime int64) error {
	c := s.checkpoint
	if s.stop != nil { // recovery shows everything, and leaves the old limit for HideUnconfirmed
		c.Confirmed = s.visible.Load()
	}
	c.LogTime, c.QueueTime, c.QueueOffset, c.IndexTime = storeTime, storeTime, offset, indexTime
	if c == s.checkpoint {
		return nil
	}
	f, err := editOrCreate(s.cfg.FS, s.path(checkpointFile), checkpointSize)
	if err != nil {
		return err
	}
	page := make([]byte, checkpointSize)
	_, _ = binary.Encode(page, binary.BigEndian, c) // it fits
	if _, err = f.WriteAt(page, 0); err == nil {
		err = vfs.SyncError(f.Sync())
	}
	if err = errors.Join(err, f.Close()); err == nil {
		s.checkpoint = c
	}
	return err
}
