package txn

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"strconv"
	"time"
	"unique"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// identity is what all the copies of one half message share.
type identity [16]byte

func identify(record *message.Record) identity {
	b, _ := record.BornHost.AppendBinary(make([]byte, 0, 256)) // it never fails
	b = binary.BigEndian.AppendUint64(b, uint64(record.BornTime))
	b = binary.BigEndian.AppendUint32(b, uint32(message.CRC(record.Body)))
	for _, name := range [...]string{message.PropUniqKey, message.PropRealTopic, message.PropRealQueue} {
		b = append(append(b, record.Properties.Get(name)...), 0)
	}
	sum := sha256.Sum256(b)
	return identity(sum[:16])
}

// half is the latest copy of an open transaction's message.
type half struct {
	queueOffset, logOffset int64
	// opFloor is an offset of the outcome queue before which none names this copy or a later one.
	opFloor  int64
	checkDue int64                 // in milliseconds of steady time
	topic    unique.Handle[string] // that it is for
}

// ledger is which transactions are open, as the two queues tell it: those whose
// latest copy no outcome names.
type ledger struct {
	open map[identity]half // nil until the queues have been replayed
	next int64             // the first half that it has not seen
	// replayed is the first half that came after the replay.
	replayed int64
}

func progressKey(queue store.QueueID) offsets.Key {
	return offsets.Key{Topic: queue.Topic, Group: progressGroup}
}

// clampProgress is for a Java that saved its offsets and lost the end of its log.
// A replay would pass over the records that take the lost ones' place.
func (t *Transactions) clampProgress() {
	for _, queue := range []store.QueueID{halfQueue(), opQueue()} {
		saved, _ := t.cfg.Offsets.Get(progressKey(queue), 0)
		if end := t.cfg.Store.Stored(queue); saved > end {
			_ = t.cfg.Offsets.Advance(progressKey(queue), 0, saved, end) // it has its entry
			if err := t.cfg.Offsets.Flush(); err != nil {
				t.cfg.Log.Error("cannot save the progress of transactions", "error", err)
			}
		}
	}
}

// catchUp brings the ledger up to date. t.mu is held.
func (t *Transactions) catchUp() (err error) {
	if t.open == nil {
		return t.replay()
	}
	_, opEnd := t.cfg.Store.Bounds(opQueue())
	t.next, err = t.cfg.Relay.Scan(halfQueue(), t.next, math.MaxInt64, func(record *message.Record) { t.addHalf(t.open, record, opEnd) }, t.dropUnread)
	t.backlog.Store(int64(len(t.open)) - t.next)
	return err
}

func (t *Transactions) addHalf(open map[identity]half, record *message.Record, opFloor int64) {
	if _, addedEarly := t.addedEarly[record.QueueOffset]; addedEarly {
		delete(t.addedEarly, record.QueueOffset)
		return
	}
	wait := t.immunity(record) - t.age(record)
	if record.Properties.Get(propChecks) != nil { // a check's copy, which is younger than the half
		wait = min(wait, time.UnixMilli(record.BornTime).Add(t.immunity(record)).Sub(t.cfg.Clock.Now()))
	}
	checkDue := t.cfg.Clock.Steady().Add(wait).UnixMilli()
	topic := unique.Make(string(record.Properties.Get(message.PropRealTopic)))
	open[identify(record)] = half{record.QueueOffset, record.LogOffset, opFloor, checkDue, topic}
}

func (t *Transactions) replay() error {
	saved := func(queue store.QueueID) int64 {
		offset, _ := t.cfg.Offsets.Get(progressKey(queue), 0)
		_, end := t.cfg.Store.Bounds(queue)
		return max(0, min(offset, end))
	}
	firstHalf, firstOp := saved(halfQueue()), saved(opQueue())
	named, endedAt, err := t.readOutcomes(firstOp, firstHalf)
	if err != nil {
		return err
	}
	open := map[identity]half{}
	next, err := t.cfg.Relay.Scan(halfQueue(), firstHalf, math.MaxInt64, func(record *message.Record) {
		id := identify(record)
		// An op record that is older than the half is of another that had its offset. A slave
		// that began to copy in mid-log may have the one and not the other.
		ops := named[record.QueueOffset]
		if ops.ended > record.LogOffset {
			endedAt[id] = ops.ended
		}
		if ops.last > record.LogOffset || record.LogOffset < endedAt[id] {
			delete(open, id)
		} else {
			t.addHalf(open, record, firstOp)
		}
	}, func(offset int64, cause error) error {
		if _, isNamed := named[offset]; isNamed {
			return nil
		}
		return t.dropUnread(offset, cause)
	})
	if err == nil {
		t.ledger = ledger{open, next, next}
		t.backlog.Store(int64(len(open)) - next)
	}
	return err
}

// naming is where in the log the op records are that name one half.
type naming struct {
	last  int64
	ended int64 // 0 for a copy that was only replaced
}

// readOutcomes returns where in the log each half ended: by offset for those from
// firstHalf on, and by identity for the earlier. Java names the copy that the producer
// answered for, and not the latest, so an outcome ends every copy that the log has before it.
func (t *Transactions) readOutcomes(firstOp, firstHalf int64) (named map[int64]naming, earlier map[identity]int64, err error) {
	named, earlier = map[int64]naming{}, map[identity]int64{}
	_, err = t.cfg.Relay.Scan(opQueue(), firstOp, math.MaxInt64, func(op *message.Record) {
		at := op.LogOffset
		if op.Properties.Get(propReplaced) != nil {
			at = 0
		}
		// 5.x lists several, with a comma after each.
		for text := range bytes.SplitSeq(op.Body, []byte(",")) {
			switch offset, ok := protocol.ParseInt(text); {
			case !ok || string(op.Properties.Get(message.PropTags)) != endedTag:
			case offset >= firstHalf:
				named[offset] = naming{op.LogOffset, max(named[offset].ended, at)}
			case at > 0:
				// A half that can't be read only has its producer asked again.
				if found, _ := t.cfg.Relay.Read(halfQueue(), offset, 1); len(found) > 0 && found[0].QueueOffset == offset {
					earlier[identify(&found[0])] = at
				}
			}
		}
	}, func(offset int64, cause error) error {
		t.cfg.Log.Error("the outcome of a transaction cannot be read, so its producer may be asked again", "offset", offset, "error", cause)
		return nil
	})
	return named, earlier, err
}

// outcome returns the record which says that a half has ended. It names one,
// with no comma, which both Javas read.
func (t *Transactions) outcome(h half) *message.Record {
	return &message.Record{
		Topic: opQueue().Topic, BornTime: t.cfg.Clock.Now().UnixMilli(), BornHost: t.cfg.Host, StoreHost: t.cfg.Host,
		Body:       strconv.AppendInt(nil, h.queueOffset, 10),
		Properties: message.Properties{}.With(message.PropTags, endedTag).With(message.PropWait, "true"),
	}
}

// saveProgress moves the two offsets from which a replay starts, here or on Java.
func (t *Transactions) saveProgress() error {
	t.mu.Lock()
	if err := t.catchUp(); err != nil {
		t.mu.Unlock()
		return err
	}
	firstHalf := t.next
	_, firstOp := t.cfg.Store.Bounds(opQueue())
	for _, h := range t.open {
		firstHalf, firstOp = min(firstHalf, h.queueOffset), min(firstOp, h.opFloor)
	}
	t.mu.Unlock()
	if saved, _ := t.cfg.Offsets.Get(progressKey(halfQueue()), 0); firstHalf == max(saved, 0) {
		return nil
	}
	if err := t.cfg.Appender.WaitDurable(); err != nil {
		return err
	}
	// The half offset goes first: a file with only that one moved is still true.
	if err := t.cfg.Offsets.Commit(progressKey(halfQueue()), 0, firstHalf); err != nil {
		return err
	}
	return t.cfg.Offsets.Commit(progressKey(opQueue()), 0, firstOp)
}
