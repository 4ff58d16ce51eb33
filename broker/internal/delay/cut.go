package delay

// Going back to the messages whose deliveries are cut from the log.

import (
	"maps"
	"net/netip"

	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/protocol/message"
)

// maxCopies limits the deliveries that a Cut remembers. Beyond it, all that the log has is repeated.
const maxCopies = 1_000_000

// fingerprint is what a message and its delivered copy share. The copy does not say which
// message it is, and Java's does not even say which level it comes from.
type fingerprint struct {
	bornHost netip.AddrPort
	bornTime int64
	bodyCRC  int32
}

func fingerprintOf(record *message.Record) fingerprint {
	return fingerprint{record.BornHost, record.BornTime, message.CRC(record.Body)}
}

// A Cut collects the deliveries that are to be cut from the log.
type Cut struct {
	levels    *Levels
	logOffset int64
	copies    map[fingerprint]bool
}

// CutAt begins a cut of the log at an offset. Run must not be running until it is done.
func (l *Levels) CutAt(logOffset int64) *Cut { return &Cut{l, logOffset, map[fingerprint]bool{}} }

// Note takes a record that is to be cut off.
func (c *Cut) Note(record *message.Record) {
	p := record.Properties
	mayBeCopy := p.Get(message.PropRealTopic) != nil || p.Get(message.PropDelayLevel) != nil
	if mayBeCopy && record.Topic != message.ScheduleTopic && len(c.copies) < maxCopies {
		c.copies[fingerprintOf(record)] = true
	}
}

// Rewind takes each level back to its first message whose delivery is cut off.
func (c *Cut) Rewind() (err error) {
	file := *c.levels.Saved()
	file.Offsets = maps.Clone(file.Offsets)
	for level, next := range file.Offsets {
		file.Offsets[level], err = c.firstUndelivered(level, next)
		if err != nil {
			return err
		}
	}
	return c.levels.Adopt(&file)
}

// firstUndelivered walks back from a level's next offset. A level delivers in order, so the
// walk ends at the first message whose delivery stays in the log.
func (c *Cut) firstUndelivered(level int32, next int64) (int64, error) {
	l, queue := c.levels, queueOf(level)
	kept, err := l.store.OffsetFrom(queue, c.logOffset)
	if err != nil {
		return 0, err
	}
	next = min(next, kept)
	first, _ := l.store.Bounds(queue)
	if len(c.copies) >= maxCopies {
		return min(next, first), nil
	}
	for offset := next - 1; offset >= first && len(c.copies) > 0; offset-- {
		records, err := l.relay.Read(queue, offset, 1)
		switch {
		case relay.IsDamage(err): // it may never have been delivered, and then says nothing
		case err != nil || len(records) == 0:
			return next, err
		case c.copies[fingerprintOf(&records[0])]:
			next = offset
		case l.relay.Deleted(&records[0]) == nil:
			return next, nil
		}
	}
	return next, nil
}
