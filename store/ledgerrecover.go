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
	"github.com/goddard-mq/goddard/store/vfs"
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
			return fmt.Errorf("%w: %s shows that the store belongs to a DLedger group: set enableDLegerCommitLog=true, "+
				"or make it an ordinary store with goddard store convert --from dledger", ErrOtherLog, path)
		case member != c.Ledger.Member:
			return fmt.Errorf("%w: %s is the ledger of member %q, and dLegerSelfId is %s: correct dLegerSelfId or storePathRootDir, "+
				"or move that directory away if it is left over", ErrOtherLog, path, member, c.Ledger.Member)
		}
	}
	return err
}

// Names under the root that package convert keeps: during a conversion's last step, and after it.
const (
	ConvertingFile = "converting.json"
	ConvertedFile  = "converted.json"
)

// refuseConversions fails for a store that is neither a ledger nor an ordinary one for the
// moment, and for one that would begin a new ledger only because its settings are the old ones.
func (c *Config) refuseConversions(names []vfs.Entry) error {
	switch {
	case holds(names, ConvertingFile):
		return fmt.Errorf("%w: %s shows that a conversion of the store was interrupted: run goddard store convert --from dledger again",
			ErrOtherLog, filepath.Join(c.Root, ConvertingFile))
	case holds(names, ConvertedFile) && c.Ledger != nil:
		return fmt.Errorf("%w: %s shows that the store has been converted from DLedger to an ordinary one: set enableDLegerCommitLog=false",
			ErrOtherLog, filepath.Join(c.Root, ConvertedFile))
	}
	return nil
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
// committed, or at a clean stop as its last. Java flushes the log before it saves those.
func (r *recovery) lacksCommitted() (bool, error) {
	if r.lastWhole < r.log.FramingFrom() {
		return true, nil
	}
	last, err := ledger.HeaderAt(r.log, r.lastWhole)
	if err != nil {
		return false, err
	}
	saved := r.ledger.checkpoint
	if r.clean { // a truncation leaves Java's committed index where it was
		return last.Index() < saved.Last, nil
	}
	return last.Index() < min(saved.Committed, saved.Last), nil
}

// queuesEndRight reports whether the last entry of each of Java's queues leads to the record with
// that offset. After a crash, Java 5 cuts a ledger's queues short and then adds to them, so that
// later records stand at lower offsets than on the other members. No release takes out the
// entries of records that a leader has replaced.
func (r *recovery) queuesEndRight() (bool, error) {
	for _, q := range r.queues.All() {
		at, found, err := q.LogOffset(q.End() - 1)
		if err != nil {
			return false, err
		}
		if !found || at < ledger.Start(r.log) {
			continue
		}
		v, err := r.log.RecordAt(at, r.end)
		if err != nil && !errors.Is(err, commitlog.ErrNoRecord) {
			return false, err
		}
		if v == nil || string(v.Topic()) != q.Topic || v.Queue() != q.ID || v.QueueOffset() != q.End()-1 {
			return false, nil
		}
	}
	return true, nil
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

// indexed returns the boundary up to which the ledger's index should be durable.
func (r *recovery) indexed() int64 {
	if r.ownState != nil {
		return min(r.from, r.ownState.LastOffset)
	}
	return r.log.Base(max(0, r.from-1))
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
	err := r.openLedger(r.indexed())
	if errors.Is(err, ledger.ErrMisplaced) {
		r.cfg.Log.Warn("the ledger's index is damaged; reading the whole ledger to rebuild it", "dir", l.files.IndexDir())
		err = r.openLedger(0)
	}
	return err
}

// lostAcknowledged reports whether a log that ends with an entry once had later ones.
func (r *recovery) lostAcknowledged(last int64) bool {
	return r.lostSynced || last < min(r.ledger.checkpoint.Committed, r.ledger.checkpoint.Last)
}

// openLedger trusts the index up to a boundary.
func (r *recovery) openLedger(indexed int64) error {
	l := r.ledger
	if err := l.files.Recover(r.log, indexed); err != nil {
		return err
	}
	x := l.Extent()
	if r.lostAcknowledged(x.Last.Index) && !l.ballot.Refilling {
		r.cfg.Log.Warn("the ledger has lost entries that this member had acknowledged; it holds its vote back until a leader has refilled it",
			"lastIndex", x.Last.Index, "committedIndex", l.checkpoint.Committed)
		l.ballot.Refilling = true
		if err := l.SaveBallot(l.ballot); err != nil {
			return err
		}
	}
	r.checkpoint.Confirmed = ledger.Start(r.log) // for HideUnconfirmed
	if committed := min(l.checkpoint.Committed, x.Last.Index); x.Has(committed) {
		point, pos, err := l.files.Locate(committed)
		if err != nil {
			return err
		}
		if pos < r.log.Start() || pos >= r.end {
			return l.files.Misplaced(committed)
		}
		if e, err := ledger.HeaderAt(r.log, pos); err != nil || e.Point() != point {
			return l.files.Misplaced(committed)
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
