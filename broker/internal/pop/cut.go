package pop

// Going back to the messages whose checkpoints, and to the checkpoints whose ends, are cut from the log.

import (
	"errors"
	"math"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// A Cut collects the pops of which records are to be cut from the log.
type Cut struct {
	pops      *Pops
	logOffset int64
	// starts has where the first pop began whose checkpoint is cut off. It has no more entries than the offsets.
	starts map[Place]int64
	// firstPop is the time of the earliest pop that those records may have closed.
	firstPop int64
}

// CutAt begins a cut of the log at an offset. Run must not be running, and Reload must follow the cut.
func (p *Pops) CutAt(logOffset int64) *Cut {
	p.awaitTakes() // so that no group moves past a checkpoint after Note has seen it
	return &Cut{pops: p, logOffset: logOffset, starts: map[Place]int64{}, firstPop: math.MaxInt64}
}

// Note takes a record that is to be cut off.
func (c *Cut) Note(record *message.Record) {
	if relay.Destination(record) != c.pops.ledger.topic {
		// Java revives a message without an ack.
		if popped, ok := protocol.ParseInt(record.Properties.Get(propFirstPop)); ok && retrytopic.Version(record.Topic) != 0 {
			c.firstPop = min(c.firstPop, max(popped, 0))
		}
		return
	}
	e, err := c.pops.ledger.decode(record)
	if err != nil {
		return // no replay could use it either
	}
	about := e.subject()
	c.firstPop = min(c.firstPop, max(about.PopTime, 0))
	isCopy := record.Properties.Get(message.PropPoppedAt) != nil || !record.IsParked() && leftWheel(record)
	if e.checkpoint == nil || isCopy || about.escaped {
		return
	}
	at := Place{offsets.Key{Topic: strings.Clone(about.Topic), Group: strings.Clone(about.Group)}, about.Queue}
	offset, noted := c.starts[at]
	if !noted {
		offset, _ = c.pops.cfg.Offsets.Get(at.Key, at.Queue)
	}
	if start := max(about.Start, 0); start < offset {
		c.starts[at] = start
	}
}

// Rewind takes each group back to its first pop that is cut off, and the revive queues back
// to the checkpoints that may be open again.
func (c *Cut) Rewind() error {
	cfg, l := &c.pops.cfg, c.pops.ledger
	for at, start := range c.starts {
		c.lower(at, start)
	}
	for id := range cfg.Offsets.Of(l.progressKey()) {
		queue := store.QueueID{Topic: l.topic, Queue: id}
		kept, keptErr := cfg.Store.OffsetFrom(queue, c.logOffset)
		open, openErr := cfg.Relay.OffsetAt(queue, c.firstPop-grace)
		if err := errors.Join(keptErr, openErr); err != nil {
			return err
		}
		c.lower(Place{l.progressKey(), id}, min(kept, open)-1)
	}
	return cfg.Offsets.Flush()
}

func (c *Cut) lower(at Place, offset int64) {
	table := c.pops.cfg.Offsets
	if saved, _ := table.Get(at.Key, at.Queue); saved > offset {
		_ = table.Advance(at.Key, at.Queue, saved, offset) // it has its entry
	}
}
