package store

// A clean stop with many queues saves their bounds in one file, so that the next start
// need open none of them. The file is stamped with the state that the stop saved. Whoever
// serves the store in between changes that state or, being Java, makes it void.

import (
	"context"
	"errors"
	"hash/crc32"
	"math"

	"github.com/goddard-mq/goddard/store/internal/queue"
	"github.com/goddard-mq/goddard/store/vfs"
)

func (st *state) stamp() uint32 { return crc32.ChecksumIEEE(st.encode()) }

// saveBounds follows the last checkpoint. The next start can do without the file.
func (s *Store) saveBounds() {
	if s.queues.Len() <= s.cfg.FewQueues {
		return
	}
	if err := vfs.WriteFile(s.cfg.FS, s.path(ownDir, boundsFile), s.queues.EncodeBounds(s.saved.stamp())); err != nil {
		s.cfg.Log.Warn("the queues' bounds cannot be saved, so the next start will read every queue", "error", err)
	}
}

// loadBounds reports whether the file has served in place of the queues' own.
func (r *recovery) loadBounds() bool {
	st := r.ownState
	if st == nil || !r.clean || r.cfg.readQueues || st.Derived != r.from || r.from != r.end ||
		st.Start != r.log.Start() || st.QueueFileSize != r.cfg.QueueFileSize {
		return false
	}
	data, err := vfs.ReadFile(r.cfg.FS, r.path(ownDir, boundsFile))
	if err != nil {
		return false
	}
	queues := queue.LoadBounds(r.cfg.FS, r.path(queueDir), r.cfg.QueueFileSize, st.Start, data, st.stamp())
	if queues == nil || queues.Digest() != st.Digest {
		return false
	}
	r.queues = queues
	return true
}

// checkQueues compares some more queues' files with the saved bounds, and rebuilds those
// that fall short. Until it has, checkpoints tell the next start to rebuild: see saveState.
func (s *Store) checkQueues(ctx context.Context) error {
	err := s.queues.Check(s.idleTurns())
	if !s.queues.Damaged() {
		return err
	}
	// A rebuild reads much of the log, so it should have all the damage at once.
	err = errors.Join(err, s.queues.Check(math.MaxInt))
	var files []queueFile
	damaged := s.queues.TakeDamage()
	for q, starts := range damaged {
		for _, start := range starts {
			files = append(files, queueFile{q, s.queues.FileEnd(start) - 1})
		}
	}
	if len(files) == 0 {
		return err
	}
	s.cfg.Log.Warn("consume queue files are missing or cut short; reading the log to rebuild them", "files", len(files))
	failed := map[*queue.Queue]bool{}
	rebuildErr := s.rebuildQueueFiles(ctx, files, func(file queueFile, rebuilt bool) {
		failed[file.queue] = failed[file.queue] || !rebuilt
	})
	if rebuildErr != nil {
		s.queues.ReturnDamage(damaged)
		return errors.Join(err, rebuildErr)
	}
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	for q := range damaged {
		if !failed[q] {
			err = errors.Join(err, q.Mended())
		}
	}
	return err
}
