package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/store/internal/index"
	"github.com/goddard-mq/goddard/store/internal/queue"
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

// currentState runs under the gate. It is true only once everything is synced.
func (s *Store) currentState(position *index.Position) state {
	maps.DeleteFunc(s.deleted, func(_ string, end int64) bool { return end <= s.log.Start() })
	s.timeline.Store(s.timeline.Load().within(s.log.Start(), math.MaxInt64))
	return state{
		LastClock: s.clockSeen(), Steps: s.timeline.Load().steps,
		Version: stateVersion, QueueFileSize: s.cfg.QueueFileSize, Geometry: s.geometry(),
		Start: s.log.Start(), Derived: s.whole.Load(), LastOffset: s.lastFrame, LastTime: s.lastTime,
		Digest: s.queues.Digest(), Index: position, Deleted: maps.Clone(s.deleted),
		Restarts: slices.Clone(s.restarts), RestartsFrom: new(max(s.restartsFrom, s.whole.Load())),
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

// takeCheckpoint runs under checkpointMu.
func (s *Store) takeCheckpoint() error {
	position, indexTime := s.indexState()
	s.gate.Lock()
	st := s.currentState(position)
	s.gate.Unlock()
	if err := s.syncDerived(position); err != nil {
		return err
	}
	if err := s.saveState(st); err != nil {
		return err
	}
	return s.saveCheckpoint(st.LastTime, st.Derived, indexTime)
}

func (s *Store) syncDerived(position *index.Position) error {
	if err := s.syncLog(); err != nil {
		return err
	}
	if err := s.queues.Write(); err != nil {
		return err
	}
	if err := s.queues.Sync(); err != nil {
		return err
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
	if s.stop != nil { // recovery shows everything, and leaves the old limit for Withdraw
		c.Confirmed = s.visible.Load()
	}
	if c.LogTime, c.QueueTime, c.QueueOffset, c.IndexTime = storeTime, storeTime, offset, indexTime; c == s.checkpoint {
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

// maxDeleted bounds the deleted topics that are remembered. The queues of a
// forgotten one come back if they are rebuilt from the whole log.
const maxDeleted = 16384

// DeleteTopic durably removes a topic's queues, so that its offsets start again
// at 0. Its records stay in the log. After an error the topic is gone all the
// same, but a crash may bring it back.
func (s *Store) DeleteTopic(name string) error {
	if !queue.SafeTopic(name) {
		return fmt.Errorf("%w: topic %q can't name a directory", ErrInvalid, name)
	}
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	s.gate.Lock()
	err := s.writable()
	if err == nil {
		s.queues.Drop(name)
		s.rememberDeleted(name, s.whole.Load())
	}
	s.gate.Unlock()
	if err == nil {
		err = errors.Join(s.takeCheckpoint(), s.cfg.FS.Remove(s.path(extensionDir, name)))
	}
	return s.classify(err)
}

// DeletedAt returns where the log ended when a topic was last deleted. A record
// before that which is in the topic, or waits to go there, went with it. It is 0
// if the log has nothing from before a deletion.
func (s *Store) DeletedAt(topic string) int64 {
	s.gate.Lock()
	defer s.gate.Unlock()
	return s.deleted[topic]
}

// DeletionCount changes whenever an answer of DeletedAt does: see Batch.Expect.
func (s *Store) DeletionCount() int64 { return s.deletions.Load() }

func (s *Store) rememberDeleted(name string, end int64) {
	s.deletions.Add(1)
	s.deleted[strings.Clone(name)] = end
	if len(s.deleted) > maxDeleted {
		oldest := ""
		for topic, end := range s.deleted {
			if topic != name && (oldest == "" || end < s.deleted[oldest]) {
				oldest = topic
			}
		}
		s.cfg.Log.Warn("too many topics were deleted to remember them all; messages that wait for this one will be delivered", "topic", oldest, "limit", maxDeleted)
		delete(s.deleted, oldest)
	}
}
