package store

import (
	"errors"
	"io/fs"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/index"
	"github.com/goddard-mq/goddard/store/internal/queue"
	"github.com/goddard-mq/goddard/store/vfs"
)

var errGap = errors.New("a queue lacks entries")

// run carries the plan out. A crash at any point leaves a store that the next plan can take.
func (r *recovery) run() error {
	began := time.Now()
	if r.created {
		r.cfg.Log.Warn("creating a new, empty store; if messages were expected here, stop and check storePathRootDir",
			"path", r.cfg.Root, "commitLog", r.cfg.LogDirs().Writable[0])
	}
	if err := r.markRunning(); err != nil {
		return err
	}
	if err := r.truncateLog(); err != nil {
		return err
	}
	if err := r.recoverLedger(); err != nil {
		return err
	}
	r.loadRestarts()
	noteDeleted := r.deletedTopics()
	err := r.replay(noteDeleted)
	if errors.Is(err, errGap) {
		if err = r.planRebuild(); err == nil {
			err = r.replay(noteDeleted)
		}
	}
	if err != nil {
		return err
	}
	r.restartsFrom = 0
	r.resumeClock()
	// A full disk must not keep consumers from what is there.
	if err := r.takeCheckpoint(); err != nil && (!vfs.IsFull(err) || errors.Is(err, vfs.ErrSync)) {
		return err
	}
	r.indexer.scanner = r.log.Scanner(0, false)
	wakeup.Send(r.wakeIndex)
	if !r.created {
		r.cfg.Log.Info("opened the store", "path", r.cfg.Root, "cleanStop", r.clean, "logStart", r.log.Start(), "logEnd", r.end,
			"replayedBytes", r.end-r.from, "took", time.Since(began))
	}
	return nil
}

// markRunning creates abort, durably, before anything else changes.
func (r *recovery) markRunning() error {
	fsys := r.cfg.FS
	for _, file := range []vfs.Entry{{Name: abortFile}, {Name: checkpointFile, Size: checkpointSize}} {
		f, err := editOrCreate(fsys, r.path(file.Name), file.Size)
		if err != nil {
			return err
		}
		if err := f.Close(); err != nil {
			return err
		}
	}
	if err := fsys.Mkdir(r.path(ownDir)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := vfs.SyncDirAndName(fsys, r.cfg.Root); err != nil {
		return err
	}
	var err error
	if r.mark.file, err = editOrCreate(fsys, r.path(ownDir, markFile), int64(len(r.mark.buf))); err != nil {
		return err
	}
	if err := fsys.Remove(r.path(ownDir, boundsFile)); err != nil {
		return err
	}
	if r.ownState != nil {
		// The state that was read may have been renamed into place and no more.
		r.saved = *r.ownState
		return fsys.SyncDir(r.path(ownDir))
	}
	if r.fresh {
		return nil
	}
	// Our checkpoint is about to say that what Java wrote is durable.
	for _, dir := range append(r.cfg.LogDirs().All(), r.path(queueDir), r.path(indexDir)) {
		if err := fsys.SyncAll(dir); err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// truncateLog leaves the log durable up to its end, and blank after it.
func (r *recovery) truncateLog() error {
	unsynced := r.end
	if r.ownState != nil {
		unsynced = max(r.log.Start(), min(r.synced, r.end))
	}
	if err := r.cfg.FS.Remove(r.path(ownDir, cutDraft)); err != nil {
		return err
	}
	if r.orphans > 0 {
		// Nothing was promised of them, so a full disk does not stop the start.
		if err := r.keepCut(r.end, r.end+1, r.orphansEnd, "they follow a torn write, in a part that had not been synced"); err != nil {
			r.cutRecords.Add(int64(r.orphans))
			r.cfg.Log.Error("messages are cut from the log because they follow a torn write, and they are lost", "messages", r.orphans,
				"fromOffset", r.end, "toOffset", r.orphansEnd, "error", err)
		}
	}
	if err := r.log.Resync(unsynced, r.end); err != nil {
		return err
	}
	if err := r.log.Cut(r.end); err != nil {
		return err
	}
	return r.mark.save(r.end)
}

// replay takes the checkpoints back to from, erases what the queues and the
// index hold past them, and replays the log into the queues.
func (r *recovery) replay(noteDeleted func(message.View)) error {
	if err := r.rewindCheckpoints(); err != nil {
		return err
	}
	if r.ownState == nil || !r.clean || r.rebuild || r.from != r.end || r.from != r.ownState.Derived {
		if err := r.queues.Trim(); err != nil {
			return err
		}
	}
	if r.index != nil {
		if err := r.index.RemoveStale(); err != nil {
			return err
		}
	}
	from := r.from
	if r.latest != nil {
		if err := r.dispatchAll(from, r.latest.End, noteDeleted); err != nil {
			return err
		}
		if r.queues.Digest() != r.latest.Digest && r.from > r.log.Start() {
			return errGap
		}
		from = r.latest.End
	}
	if err := r.dispatchAll(from, r.end, noteDeleted); err != nil {
		return err
	}
	last := r.lastFrame
	r.setEnd(r.end)
	r.lastFrame, r.lastTime = last, max(r.lastTime, r.endTime)
	for _, q := range r.queues.All() {
		q.Show(q.End())
	}
	return nil
}

func (r *recovery) dispatchAll(from, to int64, noteDeleted func(message.View)) error {
	var touched []*queue.Queue
	_, err := r.scan(from, to, func(v message.View) error {
		noteDeleted(v)
		var gap bool
		touched, gap = r.dispatch(v, touched[:0])
		if gap && r.from > r.log.Start() {
			return errGap
		}
		if gap {
			r.warnGap(v)
		}
		if r.tailsAreFull() {
			return r.queues.Write()
		}
		return nil
	})
	return err
}

func (r *recovery) rewindCheckpoints() error {
	r.wholeEnd.Store(r.from)
	r.lastFrame = r.from
	if st := r.ownState; st != nil {
		r.lastTime = st.LastTime
		if st.Derived == r.from {
			r.lastFrame = st.LastOffset
		}
		r.lastClock = st.LastClock
		r.timeline.Store(timeline{st.Steps, r.timeline.Load().offset}.within(r.log.Start(), r.end))
		for topic, end := range st.Deleted {
			r.deleted[topic] = min(end, r.end)
		}
		for topic, at := range st.Restarted {
			if at < r.from || r.latest != nil { // the replay finds the others
				r.restarted[topic] = at
			}
		}
	}
	var position *index.Position
	indexTime := r.checkpoint.IndexTime
	if r.index != nil {
		p := r.index.Position()
		position, indexTime = &p, min(indexTime, p.Header.LastTime)
	}
	rewound := r.currentState(position)
	if r.latest != nil { // the queues have yet to prove whole
		rewound.Digest, rewound.Latest = 0, r.latest
	}
	if err := r.saveState(rewound); err != nil {
		return err
	}
	// A killed process may have left the token, or Java's checkpoint, unsynced.
	if r.ownState != nil && !r.clean {
		r.checkpoint.LogTime = -1 // differs from any that is saved next
	}
	if r.ownState == nil || !r.clean {
		if _, err := r.lock.WriteAt([]byte(lockToken), 0); err != nil {
			return err
		}
		if err := r.lock.Sync(); err != nil {
			return err
		}
	}
	if r.ownState != nil && r.ownState.Derived == r.from {
		return r.saveCheckpoint(r.ownState.LastTime, r.from, indexTime)
	}
	return r.saveCheckpoint(0, 0, indexTime)
}
