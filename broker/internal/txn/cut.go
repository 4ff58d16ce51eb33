package txn

// Going back to the halves whose outcomes are cut from the log.

import (
	"bytes"
	"errors"
	"math"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// propPreparedOffset is on the copy by which Java puts off a half that is not yet due for a check.
const propPreparedOffset = "TRAN_PREPARED_QUEUE_OFFSET"

// A Cut collects the halves that records which are to be cut from the log have dealt with.
type Cut struct {
	cfg       *Config
	logOffset int64
	// firstHalf is the lowest offset that an op record names.
	firstHalf int64
	// firstBorn is the earliest birth of a half that was copied or abandoned, which Java does with no op record.
	firstBorn int64
}

// CutAt begins a cut of the log at an offset. Run must not be running, and Reload must follow the cut.
func (t *Transactions) CutAt(logOffset int64) *Cut {
	return &Cut{cfg: &t.cfg, logOffset: logOffset, firstHalf: math.MaxInt64, firstBorn: math.MaxInt64}
}

// Note takes a record that is to be cut off.
func (c *Cut) Note(record *message.Record) {
	p := record.Properties
	switch {
	case record.Topic == opQueue().Topic:
		for text := range bytes.SplitSeq(record.Body, []byte(",")) {
			if offset, ok := protocol.ParseInt(text); ok {
				c.firstHalf = min(c.firstHalf, max(offset, 0))
			}
		}
	case record.Topic == message.AbandonedTopic, record.Topic == halfQueue().Topic && (p.Get(propChecks) != nil || p.Get(propPreparedOffset) != nil):
		c.firstBorn = min(c.firstBorn, max(record.BornTime, 0))
	}
}

// Rewind takes the replay's start back to the first of those halves, and to the first op
// record that may name it or a later one.
func (c *Cut) Rewind() error {
	s := c.cfg.Store
	kept, keptErr := s.OffsetFrom(halfQueue(), c.logOffset)
	born, bornErr := c.cfg.Relay.OffsetAt(halfQueue(), c.firstBorn-maxTransit.Milliseconds())
	saved, _ := c.cfg.Offsets.Get(progressKey(halfQueue()), 0)
	first, _ := s.Bounds(halfQueue())
	firstHalf := min(max(saved, 0), kept, max(min(c.firstHalf, born), first))
	from := c.logOffset
	if firstHalf < saved {
		at, err := s.LogOffsetFrom(halfQueue(), firstHalf)
		if err != nil {
			return err
		}
		from = min(from, at)
	}
	firstOp, opErr := s.OffsetFrom(opQueue(), from)
	if err := errors.Join(keptErr, bornErr, opErr); err != nil {
		return err
	}
	c.lower(opQueue(), firstOp)
	c.lower(halfQueue(), firstHalf)
	return c.cfg.Offsets.Flush()
}

func (c *Cut) lower(queue store.QueueID, offset int64) {
	if saved, _ := c.cfg.Offsets.Get(progressKey(queue), 0); saved > offset {
		_ = c.cfg.Offsets.Advance(progressKey(queue), 0, saved, offset) // it has its entry
	}
}
