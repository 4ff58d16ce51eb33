package role

import (
	"errors"
	"fmt"

	"github.com/goddard-mq/goddard/protocol/message"
)

// A cut is one service's part in a cut of the log.
type cut interface {
	// Note takes each record that is to be cut off. It keeps no part of it, and does not call the store.
	Note(*message.Record)
	// Rewind durably takes back the progress that rests on those records.
	Rewind() error
}

// Rewind implements Services.
//
// Progress says that some work need not be done again, and the proof is a later record: a
// delayed message's delivered copy, a transaction's outcome, a pop's checkpoint. A cut may take
// the proof and leave the work, so it is not enough to bring each offset within its queue. This
// broker may have such progress because it was the master, or because it copied it from one.
// The new master's replaces it, but only after a while, and the broker can be elected before that.
//
// So each service reads the records that are about to go, and goes back to the work that they
// were the result of. That is on disk before the log is cut. A crash in between leaves progress
// that is too old, which only repeats work.
func (s *MessageServices) Rewind(logOffset int64) error {
	if logOffset >= s.Store.End() {
		return nil
	}
	cuts := []cut{s.Delays.CutAt(logOffset), s.Timers.BeginCut(), s.Transactions.CutAt(logOffset), s.Pops.CutAt(logOffset)}
	err := s.Store.VisitTail(logOffset, func(record *message.Record) {
		for _, c := range cuts {
			c.Note(record)
		}
	})
	for _, c := range cuts {
		err = errors.Join(err, c.Rewind())
	}
	if err != nil {
		return fmt.Errorf("take back the progress that rests on the log after offset %d: %w", logOffset, err)
	}
	return nil
}
