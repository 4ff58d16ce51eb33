package store

// A ledger's part in recovery, in checkpoints and in a clean stop.

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/internal/ledger"
	"github.com/goddard-mq/goddard/store/internal/queue"
)

// refuseOtherLedgers fails if the store has a ledger that its settings would pass over. The
// queues would then point into another log.
func (c *Config) refuseOtherLedgers() error {
	entries, err := c.FS.List(c.Root)
	for _, e := range entries {
		member, isLedger := strings.CutPrefix(e.Name, ledger.DirPrefix)
		switch path := filepath.Join(c.Root, e.Name); {
		case !isLedger || !e.Dir:
		case c.Ledger == nil:
			return fmt.Errorf("%s shows that the store belongs to a DLedger group: set enableDLegerCommitLog=true, "+
				"or make it an ordinary store with goddard store convert --from dledger", path)
		case member != c.Ledger.Member:
			return fmt.Errorf("%s is the ledger of member %q, and dLegerSelfId is %s: correct dLegerSelfId or storePathRootDir, "+
				"or move that directory away if it is left over", path, member, c.Ledger.Member)
		}
	}
	return err
}

// loadLedger reads the two small files of a store in DLedger's format.
func (s *Store) loadLedger() error {
	files, isLedger := s.log.Framing().(*ledger.Ledger)
	if !isLedger {
		return nil
	}
	ballot, found, ballotErr := files.ReadBallot()
	checkpoint, checkpointErr := files.ReadCheckpoint()
	// Nothing tells a new member from one whose disk was replaced.
	ballot.Refilling = ballot.Refilling || !found && checkpoint.Last < 0
	s.ledger = &Ledger{store: s, files: files, ballot: ballot, checkpoint: checkpoint}
	return errors.Join(ballotErr, checkpointErr)
}

// lacksCommitted reports whether the log ends before the entry that Java last saved as
// committed. Java flushes the log before it saves that.
func (r *recovery) lacksCommitted() (bool, error) {
	if r.lastWhole < r.log.FramingFrom() {
		return true, nil
	}
	last, err := ledger.HeaderAt(r.log, r.lastWhole)
	if err != nil {
		return false, err
	}
	return last.Index() < r.ledger.checkpoint.Committed, nil
}

// sealPlainLog closes the last segment of an ordinary log, and begins the ledger at the next,
// as Java does. The name of that segment is all that records the place.
func (r *recovery) sealPlainLog() error {
	if r.end >= r.log.FramingFrom() {
		return nil
	}
	if r.end < r.log.Contiguous() {
		if err := r.log.Write(r.log.AppendEndMarker(nil, r.end), r.end); err != nil {
			return err
		}
		r.end += r.log.Room(r.end)
	}
	// The marker must be durable before the ledger is, or a crash would leave a gap.
	if err := r.log.Resync(r.end, r.end); err != nil {
		return err
	}
	r.log.BeginFraming(r.end)
	if err := r.log.Write(make([]byte, commitlog.MarkerSize), r.end); err != nil {
		return err
	}
	r.cfg.Log.Info("the ordinary commit log is sealed, and the ledger begins after it", "offset", r.end)
	return r.log.Resync(r.end, r.end)
}

// recoverLedger runs once the log has been cut.
func (r *recovery) recoverLedger() error {
	l := r.ledger
	if l == nil {
		return nil
	}
	if err := r.sealPlainLog(); err != nil {
		return err
	}
	indexed := r.log.Base(max(0, r.from-1))
	if r.ownState != nil {
		indexed = min(r.from, r.ownState.LastOffset)
	}
	if err := l.files.Recover(r.log, indexed); err != nil {
		return err
	}
	x := l.Extent()
	if (r.lostSynced || x.Last.Index < l.checkpoint.Committed) && !l.ballot.Refilling {
		r.cfg.Log.Warn("the ledger has lost entries that this member had acknowledged; it holds its vote back until a leader has refilled it",
			"lastIndex", x.Last.Index, "committedIndex", l.checkpoint.Committed)
		l.ballot.Refilling = true
		if err := l.SaveBallot(l.ballot); err != nil {
			return err
		}
	}
	r.checkpoint.Confirmed = ledger.Start(r.log) // for HideUnconfirmed
	if committed := min(l.checkpoint.Committed, x.Last.Index); x.Has(committed) {
		point, err := l.Locate(committed)
		if err != nil {
			return err
		}
		r.checkpoint.Confirmed = point.End
	}
	return l.saveCheckpoint(r.checkpoint.Confirmed)
}

// saveCheckpoint records the entries that end by a log offset as committed. A store that has
// crashed is not left to Java, but even then the queues must have those, since Java adds only later ones.
func (l *Ledger) saveCheckpoint(committedTo int64) error {
	committed, err := l.files.LastBefore(committedTo)
	next := ledger.Checkpoint{Last: l.files.Extent().Last.Index, Committed: committed.Index}
	if err != nil || next == l.checkpoint {
		return err
	}
	if err := l.files.SaveCheckpoint(next); err != nil {
		return fmt.Errorf("save the ledger's checkpoint: %w", err)
	}
	l.checkpoint = next
	return nil
}

// expire follows the log's start.
func (l *Ledger) expire() error {
	if l.Extent().Empty() {
		return nil
	}
	first, err := ledger.HeaderAt(l.store.log, ledger.Start(l.store.log))
	if err != nil {
		return err
	}
	return l.files.Expire(first.Index())
}

// withdrawUncommitted follows the last checkpoint of a clean stop, and takes the entries that
// are not committed out of the queues. A leader may yet replace them, and Java would then keep
// their queue entries. Our next start derives them again.
func (s *Store) withdrawUncommitted() error {
	end := s.visible.Load()
	if s.ledger == nil || end >= s.saved.Derived || len(restartedFrom(s.restarted, end)) > 0 {
		return nil
	}
	st := s.saved
	st.Derived, st.LastOffset, st.Digest = end, end, 0
	if err := errors.Join(s.queues.CheckAfter(end), s.saveState(st)); err != nil {
		return err
	}
	if err := s.queues.Cut(queue.Window{Start: s.log.Start(), End: end, SizeKnown: true}); err != nil {
		return err
	}
	if err := s.queues.Sync(); err != nil {
		return err
	}
	st.Digest = s.queues.Digest()
	return s.saveState(st)
}
