package store

// A follower whose log has no entry in common with its leader's starts anew, at the
// leader's oldest entry.

import (
	"fmt"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/store/internal/ledger"
)

// PlanRestart returns the log offset to which the log must be cut before Restart, which keeps
// the records after it in a file. Those before it have expired on the leader. It fails if the
// log must not start anew at first.
func (l *Ledger) PlanRestart(first dledger.Entry) (cutTo int64, err error) {
	log := l.store.log
	start := ledger.Start(log)
	switch {
	case first.Pos() != log.Base(first.Pos()):
		return 0, fmt.Errorf("%w: the leader's log begins at position %d, where no data file begins here: "+
			"give every member the same mappedFileSizeCommitLog", ErrInvalid, first.Pos())
	case start > log.Start() && (first.Pos() < start || first.Pos() > start && first.Index() == 0):
		// The group does not replicate an ordinary log, so this may be the only copy.
		return 0, fmt.Errorf("%w: this member has an ordinary commit log from before DLedger that ends at offset %d, and the leader's ends at %d: "+
			"stop the group, remove its ledgers, and copy the same ordinary store to every member; or start this member with an empty store",
			ErrInvalid, start, first.Pos())
	case first.Index() > l.Extent().Last.Index && first.Pos() > start:
		return max(start, l.store.visible.Load()), nil
	}
	return start, nil
}

// Restart makes first the only entry. The log must have been cut as PlanRestart said. ends
// are where the leader's queues stood before that entry. They are durable before it is, so a
// queue goes on from there even if the log has none of its records.
func (l *Ledger) Restart(first dledger.Entry, ends ...QueueEnd) error {
	s := l.store
	if first.Pos() != s.End() || !l.Extent().Empty() {
		if err := s.truncate(s.log.Start(), false); err != nil {
			return err
		}
		if err := s.moveEmptyLog(first.Pos()); err != nil {
			return err
		}
	}
	if err := s.beginQueues(ends); err != nil {
		return err
	}
	return l.Append(dledger.Entries(first))
}
